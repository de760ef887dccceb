import contextlib
import gc
import importlib
import os
import shutil
from dataclasses import replace
from functools import wraps
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from scipy.special import expit
from threadpoolctl import threadpool_limits

import bayesfluid as bf
from bayesfluid.bank.scoring import identified, make_scoring
from bayesfluid.bank.simulate import draw_answers

pytest.register_assert_rewrite("tests.examples", "tests.tolerance")


def pytest_addoption(parser):
    parser.addoption(
        "--shift-seeds",
        type=int,
        default=0,
        metavar="N",
        help="Give every simulation and every fit another seed.",
    )


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """Run the whole suite on two cores. Tests that are named run in this process, unless -n says otherwise."""
    is_whole_suite = not config.option.file_or_dir and not config.option.keyword
    if is_whole_suite and config.option.numprocesses is None and "PYTEST_XDIST_WORKER" not in os.environ:
        config.option.numprocesses = 2
    return (yield)


def pytest_configure(config):
    # Each worker has one core. The variables serve the libraries that load later, and the tests' own processes.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MPLBACKEND="Agg")
    threadpool_limits(1)
    gc.set_threshold(50_000)  # By default, a tenth of a compilation goes on collecting garbage.
    config.addinivalue_line(
        "markers", "fixed_seeds: compares with a run whose seeds --shift-seeds cannot reach"
    )
    if shift := 1000 * config.getoption("--shift-seeds"):
        from bayesfluid.calibration.settings import Settings

        simulate, nuts = bf.simulate, Settings.nuts

        @wraps(simulate)
        def shifted_simulate(*sizes, seed=0, **settings):
            return simulate(*sizes, seed=seed + shift * (seed >= 0), **settings)

        bf.simulate = shifted_simulate
        Settings.nuts = lambda self, *given: replace(nuts(self, *given), seed=self.seed + shift)


def pytest_collection_modifyitems(config, items):
    """A target that the usual seeds miss may be met by luck under others."""
    for item in items if config.getoption("--shift-seeds") else ():
        if mark := item.get_closest_marker("xfail"):
            item.add_marker(pytest.mark.xfail(**mark.kwargs | {"strict": False}), append=False)


def pytest_runtest_setup(item):
    is_fixed = item.get_closest_marker("fixed_seeds") or item.path.parent.name == "released"
    if is_fixed and item.config.getoption("--shift-seeds"):
        pytest.skip("It needs the usual seeds")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds the real `data/` and `logs/`."""
    if not os.environ.get("BAYESFLUID_DATA"):
        pytest.skip("BAYESFLUID_DATA is not set")
    return Path(os.environ["BAYESFLUID_DATA"]).resolve()


@pytest.fixture(scope="session")
def extra():
    """Import an optional module. Without it a test skips, except in CI, where it fails."""
    return importlib.import_module if os.environ.get("CI") else pytest.importorskip


@pytest.fixture(scope="session")
def exact_bank():
    """Make a bank of a simulation's true parameters, without sampling. Its intervals are raw."""

    def make(simulated, item_sd=0.0, offset_sd=0.0):
        items = np.column_stack([simulated["true_slope"], simulated["true_intercept"]])
        latent, size = simulated["true_latent"].to_numpy(), items.shape[1]
        covariance = np.eye(size) * item_sd**2 * (items != 0)[:, None, :]
        pool = (latent, np.zeros((len(latent), size - 1, size - 1)))
        offsets = np.full(len(set(simulated["benchmark"].to_numpy())), offset_sd)
        scoring = make_scoring(simulated, (items, covariance), pool, offset_sd=offsets)
        first = {"step": "calibrate", "n_models": len(latent), "n_items": len(items)}
        return bf.ItemBank({"scoring": identified(scoring, ancestry=[first])})

    return make


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    """Run a real fit once, however many pytest workers ask for it."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if os.environ.get("PYTEST_XDIST_WORKER") else folder

    def once(name, fit):
        path = folder / f"{name}.nc"
        with FileLock(f"{path}.lock"):
            if not path.exists():
                fit().save(path)
        return bf.load_bank(path)

    return once


@pytest.fixture(scope="session")
def world():
    """One dimension and 200 items. Banks are fitted to the first 60 models; the other 100 are new."""
    return bf.simulate(160, 200, seed=1)


@pytest.fixture(scope="session")
def world_3d():
    return bf.simulate(160, 200, dimensions=3, seed=2)


@pytest.fixture(scope="session")
def world_suite():
    return bf.simulate(160, 80, benchmarks=("code", "math"), seed=3)


def _calibrate(world, **settings):
    return bf.calibrate(world.isel(model=slice(60)), **{"folds": 2} | settings)


@pytest.fixture(scope="session")
def bank(fitted, world):
    return fitted("bank", lambda: _calibrate(world))


@pytest.fixture(scope="session")
def bank_rasch(fitted, world):
    return fitted("bank_rasch", lambda: _calibrate(world, kind="rasch"))


@pytest.fixture(scope="session")
def bank_3d(fitted, world_3d):
    return fitted("bank_3d", lambda: _calibrate(world_3d, dimensions=3))


@pytest.fixture(scope="session")
def bank_suite(fitted, world_suite):
    return fitted("bank_suite", lambda: _calibrate(world_suite))


def _from_the_prior(world, seed):
    """Draw the items again from the prior's own family, under which a posterior's intervals must hold exactly."""
    rng = np.random.default_rng(seed)
    size = world.sizes["item"]
    world["true_slope"][:, 0] = np.logaddexp(0, 2 * rng.normal(1.2, 0.5, size)) / 2
    world["true_intercept"][:] = rng.normal(0, 1.4, size)
    logit = world["true_latent"].values @ world["true_slope"].values.T + world["true_intercept"].values
    floors = np.asarray(world.get("true_guessing", np.zeros(size)))
    is_graded = np.full(size, "score_low" in world.coords)
    world["correct"][:] = draw_answers(rng, logit, world["trials"].values, floors, is_graded)
    return world


@pytest.fixture(scope="session")
def world_binary():
    return _from_the_prior(bf.simulate(60, 200, seed=7), 107)


@pytest.fixture(scope="session")
def world_graded():
    return _from_the_prior(bf.simulate(160, 120, score_range=(1, 10), seed=4), 104)


@pytest.fixture(scope="session")
def world_trials():
    return _from_the_prior(bf.simulate(160, 120, trials=5, seed=5), 105)


@pytest.fixture(scope="session")
def world_3pl():
    return _from_the_prior(bf.simulate(160, 120, options=4, seed=6), 106)


@pytest.fixture(scope="session")
def bank_binary(fitted, world_binary):
    return fitted("bank_binary", lambda: _calibrate(world_binary, folds=0))


@pytest.fixture(scope="session")
def bank_graded(fitted, world_graded):
    return fitted("bank_graded", lambda: _calibrate(world_graded))


@pytest.fixture(scope="session")
def bank_trials(fitted, world_trials):
    return fitted("bank_trials", lambda: _calibrate(world_trials))


@pytest.fixture(scope="session")
def bank_3pl(fitted, world_3pl):
    return fitted("bank_3pl", lambda: _calibrate(world_3pl, kind="3pl"))


@pytest.fixture(scope="session")
def bank_own(fitted, world):
    """Of a model in plain PyMC, on 60 items."""
    from tests.calibration.test_own_models import plain

    return fitted("bank_own", lambda: _calibrate(world.isel(item=slice(60)), model=plain))


@pytest.fixture(scope="session")
def world_covariates():
    from benchmarks.workbench import simulate_covariates

    return simulate_covariates(120, 240, seed=0)


@pytest.fixture(scope="session")
def bank_covariates(fitted, world_covariates):
    """Of the first 150 items, with both formulas."""
    from benchmarks.workbench import FORMULAS

    return fitted("bank_covariates", lambda: _calibrate(world_covariates.isel(item=slice(150)), **FORMULAS))


@pytest.fixture(scope="session")
def second(world):
    """Every model's answers to a second benchmark, which also measures a skill of its own."""
    rng = np.random.default_rng(5)
    latent = world["true_latent"].values[:, 0]
    ability = 0.8 * (latent - latent[:60].mean()) / latent[:60].std() + 0.6 * rng.normal(size=160)
    chance = expit(np.outer(ability, rng.lognormal(0.4, 0.3, 80)) + rng.normal(size=80))
    right = np.random.default_rng(0).random(chance.shape) < chance
    return pd.DataFrame(right, world["model"].values, [f"two/{at}" for at in range(80)])


@pytest.fixture(scope="session")
def extended(fitted, bank, second):
    """`bank`, grown by the second benchmark."""
    return fitted("extended", lambda: bf.extend(bank, second.iloc[:60].iloc[::-1][:20], folds=2))


@pytest.fixture(scope="session")
def world_extended(world, second):
    return bf.read_responses([world[["correct", "trials"]], second])


def _write_example_files(bank, bank_rasch, world):
    bank.save("bank.nc")
    bank_rasch.save("rasch.nc")
    table = world["correct"].to_pandas()
    rng = np.random.default_rng(0)
    table.iloc[:50, :90].to_csv("pool.csv")
    table[60:68].to_csv("new.csv")
    table[70:71].to_csv("baseline.csv")
    logit = (
        np.linspace(-1.5, 1, 12)[:, None] * world["true_slope"].values[:, 0] + world["true_intercept"].values
    )
    steps = pd.Index([f"step-{1000 * at}" for at in range(12)], name="model")
    pd.DataFrame(rng.random(logit.shape) < expit(logit), steps, table.columns).astype(int).to_csv(
        "checkpoints.csv"
    )
    more = rng.random((60, 30)) < expit(world["true_latent"].values[:60] + rng.normal(size=30))
    pd.DataFrame(more, table.index[:60], [f"more/{at}" for at in range(30)]).astype(int)[:12].to_csv(
        "more.csv"
    )
    (1 - table[:60][["sim/7"]]).to_csv("regraded.csv")


@pytest.fixture(scope="session")
def example_folder(bank, bank_rasch, world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    with contextlib.chdir(folder):
        _write_example_files(bank, bank_rasch, world)
    return folder


@pytest.fixture
def example_files(example_folder, world, tmp_path, monkeypatch):
    """Work in a folder with the files that the manual and the docstrings name. Yields one new model's answers."""
    import matplotlib.pyplot as plt

    monkeypatch.chdir(shutil.copytree(example_folder, tmp_path, dirs_exist_ok=True))
    yield world["correct"].to_pandas().iloc[70]
    plt.close("all")
