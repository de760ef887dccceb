import operator
import os

import pytest
from joblib import cpu_count
from threadpoolctl import threadpool_info, threadpool_limits

import bayesfluid as bf
from bayesfluid.calibration import first
from bayesfluid.parallel import LocalCores, one_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def users_threads():
    with threadpool_limits(2):
        if blas_threads() != {2}:
            pytest.skip("This BLAS has no threads to set")
        yield


def test_overlapping_uses_hold_one_thread_until_the_last_has_left(users_threads):
    earlier, later = one_blas_thread(), one_blas_thread()
    earlier.__enter__()
    later.__enter__()
    earlier.__exit__(None, None, None)
    assert blas_threads() == {1}
    later.__exit__(None, None, None)
    assert blas_threads() == {2}


def test_a_fit_has_one_thread_and_restores_the_users_setting_when_it_fails(users_threads, world, monkeypatch):
    def refuse(design):
        raise bf.InputError(str(blas_threads()))

    monkeypatch.setattr(first, "check_pool", refuse)
    with pytest.raises(bf.InputError, match=r"^\{1\}$"):
        bf.calibrate(world)
    assert blas_threads() == {2}


def test_local_cores_share_jobs_with_this_process_and_keep_their_order():
    cores = LocalCores(2, "json")
    assert list(cores.map(pow, range(5), [2] * 5)) == [0, 1, 4, 9, 16]
    processes = list(cores.map(operator.call, [os.getpid] * 4))
    assert processes[::2] == [os.getpid()] * 2
    assert len(set(processes)) == min(cpu_count(), 2)
    with pytest.raises(ZeroDivisionError):
        list(cores.map(operator.truediv, [1, 1], [1, 0]))
