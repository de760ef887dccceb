"""Each kind recovers what was simulated, and a new model's fast posterior is the one that NUTS finds."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesfluid as bf
from bayesfluid.bank import simulate
from bayesfluid.bank.answers import each_model
from bayesfluid.estimate.measurement import Measurement
from tests.tolerance import assert_coverage, assert_intervals_hold

pytestmark = pytest.mark.filterwarnings("ignore:.*(are raw|calibrated on|as with|as when)")
POOL = 60


@pytest.fixture(scope="module", params=["binary", "graded", "trials", "3pl"])
def case(request):
    return request.getfixturevalue(f"bank_{request.param}"), request.getfixturevalue(f"world_{request.param}")


def test_90_percent_intervals_hold_the_true_parameters(case):
    bank, world = case
    posterior = bank.group("posterior")
    latent = world["true_latent"].values[:POOL, 0]
    slope = world["true_slope"].values[:, 0]
    truth = {
        "discrimination": slope * latent.std(),
        "intercept": world["true_intercept"].values + slope * latent.mean(),
        "ability": (latent - latent.mean()) / latent.std(),
    }
    truth["difficulty"] = -truth["intercept"] / truth["discrimination"]
    posterior = posterior.assign(difficulty=-posterior["intercept"] / posterior["discrimination"])
    if "true_guessing" in world:
        truth["guessing"] = world["true_guessing"].values
    for name, values in truth.items():
        assert_intervals_hold(posterior[name], values)


@pytest.mark.xfail(
    strict=True, reason="They hold about 83%: the prior takes intercepts to spread alike at any slope."
)
def test_they_hold_discriminations_where_intercepts_grow_with_the_slope():
    held = []
    for seed in range(100, 105):
        world = bf.simulate(160, 120, seed=seed).isel(model=slice(POOL))
        table = bf.item_parameters(bf.calibrate(world, folds=0))
        truth = pd.Series(world["true_slope"].values[:, 0] * world["true_latent"].values.std())
        held += truth.between(table["discrimination_lower"], table["discrimination_upper"]).tolist()
    assert_coverage(held)


def test_dispersion_and_dependence_are_recovered(bank_graded, bank_trials):
    assert bank_graded.scoring["dispersion"].mean() == pytest.approx(simulate.GRADED_DISPERSION, rel=0.06)
    assert bank_trials.scoring["dependence"].mean() == pytest.approx(simulate.TRIAL_DEPENDENCE, rel=0.08)
    assert (bank_trials.scoring["dispersion"] == 1).all()


def test_the_fast_posterior_of_a_model_is_that_of_nuts(case):
    """NUTS placed the pool's models with the items unknown, and a test places them with the items summarised."""
    bank, _ = case
    fits = [Measurement(bank, model.answers).fit("ability").posterior for model in each_model(bank.responses)]
    draws = bank.group("posterior")["latent"][..., 0]
    sd = draws.std(["chain", "draw"]).values
    apart = (np.array([fit.mean[0] for fit in fits]) - draws.mean(["chain", "draw"]).values) / sd
    assert np.sqrt((apart**2).mean()) < 0.35
    assert np.median(np.sqrt([fit.covariance[0, 0] for fit in fits]) / sd) == pytest.approx(1, abs=0.1)


def test_a_pool_of_copies_is_as_unsure_as_one_of_single_answers(bank, world):
    copies = bf.calibrate(world.isel(model=slice(POOL))[["correct", "trials"]] * 12, folds=0)
    assert (copies.scoring["dependence"] == 1).all()
    once, twelve = (
        one.group("posterior")["intercept"].std(["chain", "draw"]).mean() for one in (bank, copies)
    )
    assert twelve / once == pytest.approx(1, abs=0.04)


def test_a_tested_models_repeats_count_as_far_as_they_differ(bank_trials, world_trials):
    few = world_trials.isel(model=slice(POOL, POOL + 20), item=slice(40))[["correct", "trials"]]
    first = np.random.default_rng(0).random(few["trials"].shape) < few["correct"] / few["trials"]
    once = xr.Dataset({"correct": first.astype(int), "trials": xr.ones_like(few["trials"])})

    def width(responses):
        table = bf.score(bank_trials, responses)
        return (table["ability_upper"] - table["ability_lower"]).mean()

    assert width(once * 5) == pytest.approx(width(once), rel=1e-4)
    # Five trials that correlate by 0.3 are worth 2.3 answers.
    assert width(few) / width(once) == pytest.approx(2.3**-0.5, abs=0.1)


def test_selection_prefers_items_that_get_more_trials(bank_trials):
    usual = np.where(np.arange(120) % 2, 20, 1).astype("f4")
    uneven = bf.ItemBank({"scoring": bank_trials.scoring.assign(usual_trials=("item", usual))})
    asked = bf.AdaptiveTest(uneven, method="bayes").ask(20)
    assert sum(int(item.partition("/")[2]) % 2 for item in asked) >= 17
