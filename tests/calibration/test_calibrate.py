import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

import bayesfluid as bf
from bayesfluid.calibration.dimensions import choose_dimensions
from bayesfluid.calibration.pool import check_ability, check_pool, family_folds
from bayesfluid.irt import sampling
from bayesfluid.irt.design import Design
from bayesfluid.parallel import cluster
from tests.tolerance import assert_intervals_hold

SHORT = {"draws": 30, "tune": 40}
short_chains = pytest.mark.filterwarnings(
    "ignore::bayesfluid.ConvergenceWarning", "ignore:.*no better than random"
)


@pytest.fixture(scope="module")
def little(world):
    return world.isel(model=slice(52), item=slice(24))


@pytest.mark.parametrize("name", ["bank", "bank_rasch", "bank_3d", "bank_suite"])
def test_default_fits_converge(request, name):
    record = request.getfixturevalue(name).convergence
    assert (record["divergences"], record["problems"]) == (0, [])
    assert record["max_rhat"] <= 1.05


def test_parameters_are_recovered_and_the_table_has_their_quantiles(bank, world):
    latent = world["true_latent"].values[:60, 0]
    slope = world["true_slope"].values[:, 0]
    intercept, table = world["true_intercept"].values + slope * latent.mean(), bf.item_parameters(bank)
    posterior = bank.group("posterior")
    truths = {"discrimination": slope * latent.std(), "intercept": intercept}
    posterior = posterior.assign(difficulty=-posterior["intercept"] / posterior["discrimination"])
    for name, truth in (truths | {"difficulty": -intercept / truths["discrimination"]}).items():
        ends = posterior[name].quantile([0.05, 0.95], ["chain", "draw"]).T
        np.testing.assert_allclose(table[[f"{name}_lower", f"{name}_upper"]], ends, atol=1e-4)
        assert np.corrcoef(table[name], truth)[0, 1] > (0.55 if name == "discrimination" else 0.93)
    assert_intervals_hold(posterior["ability"], (latent - latent.mean()) / latent.std())


def test_three_dimensions_are_recovered_and_ability_is_performance(bank_3d, world_3d):
    found, true = bank_3d.scoring["pool_latent"].values, world_3d["true_latent"].values[:60]
    residual = np.linalg.lstsq(found, true - true.mean(axis=0))[1]
    assert (residual / (60 * true.var(axis=0)) < 0.2).all()
    ability = bank_3d.trace["posterior"]["ability"].mean(["chain", "draw"])
    assert np.corrcoef(ability, bank_3d.responses["correct"].mean("item"))[0, 1] > 0.97


def test_a_suite_recovers_what_sets_each_benchmark_apart(bank_suite, world_suite):
    true = world_suite["true_latent"].values[:60]
    code, math = (bank_suite.curves.pool @ bank_suite.curves.ability.T).T
    assert np.corrcoef(code - math, true[:, 1] - true[:, 2])[0, 1] > 0.7


def test_rasch_has_one_slope(bank_rasch):
    assert np.ptp(bank_rasch.scoring["slope"].values) == 0


def test_auto_finds_the_number_of_dimensions(world, world_3d):
    assert choose_dimensions(Design(world, 1), "auto").free == 1
    assert choose_dimensions(Design(world_3d, 1), "auto").free in (3, 5)
    with pytest.warns(bf.BayesfluidWarning, match="cannot support 5 dimensions. The bank will have 2"):
        assert choose_dimensions(Design(world.isel(model=slice(10)), 1), 5).free == 2


def test_cross_validation_predicts_the_error_on_new_models(bank, world):
    row = bf.expected_errors(bank).query("selection == 'ability' and n_items == 25").iloc[0]
    new = world.isel(model=slice(60, None))
    score = new["correct"].mean("item").values
    with warnings.catch_warnings(action="ignore"):
        error = np.abs(bf.replay(bank, new, max_items=25, batch_size=3)["accuracy"] - score).mean()
    sample = np.random.default_rng(0).permuted(new["correct"].values, axis=1)[:, :25]
    assert row["error"] == pytest.approx(error, rel=0.3)
    assert row["random_error"] == pytest.approx(np.abs(sample.mean(axis=1) - score).mean(), rel=0.2)


def test_a_bank_no_better_than_random_says_so(bank):
    from bayesfluid.calibration.first import review

    validation = bank.group("validation")
    with pytest.warns(bf.BayesfluidWarning, match="no better than random items"):
        review(bf.ItemBank(bank.groups | {"validation": validation.assign(error=validation["error"] * 9)}))


def test_folds_hold_whole_families():
    families = np.array(list("aaaabbbccdef"))
    masks = family_folds(families, 3)
    assert (np.sum(masks, axis=0) == 1).all()
    assert all(not set(families[mask]) & set(families[~mask]) for mask in masks)


@short_chains
def test_order_and_executor_change_nothing_and_folds_compile_once(little, extra, monkeypatch):
    compiled = []
    build_graph = sampling.build_graph
    monkeypatch.setattr(sampling, "build_graph", lambda *given: compiled.append(given) or build_graph(*given))
    serial = bf.calibrate(little, folds=2, **SHORT)
    assert len(compiled) == 1
    rng = np.random.default_rng(0)
    shuffled = little.isel(model=rng.permutation(52), item=rng.permutation(24))
    with ThreadPoolExecutor(2) as threads:
        threaded = bf.calibrate(shuffled, folds=2, executor=threads, **SHORT)
    assert (threaded.bank_id, threaded.items) == (serial.bank_id, shuffled["item"].values.tolist())
    xr.testing.assert_identical(threaded.group("validation"), serial.group("validation"))
    local = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with extra("distributed").LocalCluster(**local) as dask, cluster(dask.scheduler_address) as executor:
        remote = bf.calibrate(little, folds=2, executor=executor, **SHORT)
    xr.testing.assert_identical(remote.group("validation"), serial.group("validation"))


@short_chains
@pytest.mark.fixed_seeds
def test_the_command_gives_the_same_bank_under_another_hash_seed(little, tmp_path):
    little["correct"].to_pandas().to_csv(tmp_path / "a.csv")
    flags = ["a.csv", "-o", "a.nc", "--folds", "0", "--draws", "30", "--tune", "40", "--seed", "5"]
    command = [sys.executable, "-c", "from bayesfluid.cli import main; main()", "calibrate", *flags]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": "77"}, capture_output=True, text=True
    )
    assert "intervals are raw" in done.stdout
    assert "did not converge" in done.stderr
    assert bf.load_bank(tmp_path / "a.nc").bank_id == bf.calibrate(little, folds=0, seed=5, **SHORT).bank_id


@pytest.mark.parametrize("seed", [0, 1])
def test_five_models_calibrate_with_wide_intervals_and_a_warning(bank, world, seed):
    five = world.isel(model=slice(0, 20, 4), item=slice(40)).copy(deep=True)
    five["correct"][0], five["correct"][1] = 1, 0
    with pytest.warns(bf.BayesfluidWarning) as caught:
        small = bf.calibrate(five, seed=seed)
    assert "A pool of 5 models" in str(caught[0].message)
    assert "Cross-validation needs" in str(caught[1].message)
    assert small.scoring["pool_latent"].values[:, 0].argsort()[[-1, 0]].tolist() == [0, 1]
    widths = [bf.item_parameters(b).eval("intercept_upper - intercept_lower").mean() for b in (small, bank)]
    assert widths[0] > 1.5 * widths[1]


def test_blocks_that_share_no_item_are_refused_and_thin_links_warn(world):
    def split(shared):
        asked = (np.arange(160)[:, None] < 80) == (np.arange(200) < 100)
        asked[:, :shared] = True
        return world.assign(correct=world["correct"] * asked, trials=world["trials"] * asked)

    with pytest.raises(bf.InputError, match="2 blocks that share no item"):
        bf.calibrate(split(0))
    with pytest.warns(bf.BayesfluidWarning, match="Only 20 items link"):
        check_pool(Design(split(20), 1))
    check_pool(Design(split(80), 1))
    scattered = np.random.default_rng(0).random((160, 200)) < 0.1
    check_pool(Design(world[["correct", "trials"]] * scattered, 1))


def test_an_ability_that_is_not_performance_warns(exact_bank, world):
    with pytest.warns(bf.BayesfluidWarning, match="Ability correlates only"):
        check_ability(exact_bank(world), world.isel(model=slice(None, None, -1)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dimensions": 0}, "dimensions"),
        ({"dimensions": "many"}, "'auto'"),
        ({"kind": "rasch", "dimensions": 2}, "one dimension"),
        ({"kind": "4pl"}, "kind"),
        ({"folds": 1}, "folds"),
        ({"seed": -1}, "seed"),
        ({"target_accept": 1}, "target_accept"),
        ({"draws": 10**9}, "GB"),
    ],
)
def test_bad_settings_fail_before_sampling(little, settings, message):
    with pytest.raises(bf.InputError, match=message):
        bf.calibrate(little, **settings)


def test_pools_that_define_no_scale(little):
    with pytest.raises(bf.InputError, match="at least 3 models"):
        bf.calibrate(little.isel(model=[0]))
    with pytest.raises(bf.InputError, match="nothing to calibrate"):
        bf.calibrate(little.assign(correct=little["trials"]))
