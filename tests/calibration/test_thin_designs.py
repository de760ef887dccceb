"""Tables in which each model answered only some of the items."""

import numpy as np
import pytest

import bayesfluid as bf
from bayesfluid.irt.audience import find_audience
from bayesfluid.responses.cells import Cells


@pytest.fixture(scope="module")
def sorted_by_level():
    """Each of 60 models answers the 50 of 150 items whose difficulty is nearest its ability."""
    world = bf.simulate(60, 150, seed=0)
    difficulty = -world["true_intercept"] / world["true_slope"][:, 0]
    distance = np.abs(world["true_latent"].values - difficulty.values)
    return world, world[["correct", "trials"]] * (distance.argsort(axis=1).argsort(axis=1) < 50)


def test_models_that_answered_only_items_at_their_own_level_are_still_told_apart(sorted_by_level):
    world, thin = sorted_by_level
    bank = bf.calibrate(thin, folds=0)
    truth = world["true_latent"].values[:, 0]
    truth = (truth - truth.mean()) / truth.std()
    draws = bank.trace["posterior"]["latent"].values[..., 0]
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    assert np.corrcoef(draws.mean(axis=(0, 1)), truth)[0, 1] > 0.93
    assert ((lower <= truth) & (truth <= upper)).mean() >= 0.8


@pytest.mark.parametrize("share", [1.0, 0.9, 0.3, 0.08])
def test_cells_that_are_missing_at_random_give_items_no_audience(sorted_by_level, share):
    world, _ = sorted_by_level
    kept = np.random.default_rng(0).random(world["trials"].shape) < share
    assert find_audience(Cells.of(world[["correct", "trials"]] * kept)) is None
