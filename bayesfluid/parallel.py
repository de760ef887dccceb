"""Run independent jobs, here or on any executor, with the same results, and keep BLAS to one thread."""

import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from importlib import import_module
from typing import Any

from bayesfluid.errors import InputError, import_extra


def watched() -> bool:
    """Whether a person would see a progress bar."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


@lru_cache(maxsize=1)
def _thread_pools(_n_modules: int) -> Any:
    """Find the loaded thread pools. That takes milliseconds, so it is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _ThreadLimit:
    """The process has one setting, so the first to enter limits it and the last to leave restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limits = ExitStack()
        self._limited = None

    def enter(self) -> None:
        with self._lock:
            pools = _thread_pools(len(sys.modules))
            if pools is not self._limited:
                self._limits.enter_context(pools.limit(limits=1, user_api="blas"))
                self._limited = pools
            self._holders += 1

    def leave(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limits.close()
                self._limited = None


_LIMIT = _ThreadLimit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, in a `with` block or as the decorator `@one_blas_thread()`, then restore its setting.

    Our matrices are small. More threads would only spin, above all on a busy machine, and change the order of sums.
    Uses may nest, and may overlap between threads.
    """
    _LIMIT.enter()
    try:
        yield
    finally:
        _LIMIT.leave()


def _on_one_thread[Job, Out](function: Callable[[Job], Out], job: Job) -> Out:
    with one_blas_thread():
        return function(job)


def run_all[Job, Out](
    function: Callable[[Job], Out],
    jobs: Iterable[Job],
    executor: Executor | None = None,
    label: str | None = None,
) -> list[Out]:
    """`function` of each job, in order. With a `label`, show progress on standard error."""
    from rich.console import Console
    from rich.progress import track

    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            "executor must be a concurrent.futures.Executor, such as a Dask client's get_executor()."
        )
    jobs = list(jobs)
    results = (executor.map if executor else map)(partial(_on_one_thread, function), jobs)
    if label and watched():
        return list(track(results, label, total=len(jobs), console=Console(stderr=True), transient=True))
    return list(results)


class LocalCores(Executor):
    """Shares the jobs of a `map` between this process and others, up to `most` in all and one for each core.

    The others start at once, and import the `module` that the jobs will need while this one is still busy. joblib's
    can start from a notebook, and from a script that has no `__main__` guard. A worker starts none of its own.
    """

    def __init__(self, most: int, module: str) -> None:
        from joblib import cpu_count
        from joblib.externals.loky import get_reusable_executor

        self._count = 1 if multiprocessing.parent_process() else min(most, cpu_count())
        if self._count > 1:
            self._others = get_reusable_executor(
                self._count - 1, initializer=import_module, initargs=(module,)
            )
            self._others.submit(int)

    def map(self, fn: Callable[..., Any], *iterables: Iterable[Any], **_: Any) -> Iterator[Any]:
        jobs = list(zip(*iterables, strict=True))
        futures = {at: self._others.submit(fn, *job) for at, job in enumerate(jobs) if at % self._count}
        try:
            own = {at: fn(*jobs[at]) for at in range(0, len(jobs), self._count)}
            yield from (own[at] if at in own else futures[at].result() for at in range(len(jobs)))
        finally:
            for future in futures.values():
                future.cancel()


@contextmanager
def cluster(address: str | None) -> Iterator[Executor | None]:
    """An executor on the Dask scheduler at `address`, or None without one."""
    if address is None:
        yield None
        return
    try:
        client = import_extra("distributed", "dask").Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield client.get_executor(pure=False)
