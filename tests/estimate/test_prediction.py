"""The long table of `predict`, on banks of answers."""

import numpy as np
import pytest

import bayesfluid as bf
from bayesfluid.estimate.prediction import score_quantiles
from tests.tolerance import Z


def test_quantiles_are_a_beta_s_or_those_of_one_answer():
    mean, variance = np.array([0.5, 0.02, 0.5, 0.98]), np.array([1 / 12, 0.02 * 0.98, 0.25, 0.02 * 0.98])
    assert score_quantiles(mean, variance, 0.05) == pytest.approx([0.05, 0, 0, 1])
    assert score_quantiles(mean, variance, 0.95) == pytest.approx([0.95, 0, 1, 1])


@pytest.mark.parametrize(("kind", "low", "high"), [("", 0, 1), ("_graded", 1, 10), ("_trials", 0, 1)])
def test_intervals_hold_the_scores_of_items_that_were_not_run(request, kind, low, high):
    bank, world = (request.getfixturevalue(name + kind) for name in ("bank", "world"))
    new = world.isel(model=slice(60, 100))
    given = new.isel(item=slice(0, None, 3))
    table = bf.predict(bank, given, long=True)
    truth = low + (high - low) * (new["correct"] / new["trials"]).to_numpy().ravel()
    is_run = table["item"].isin(given["item"].to_numpy())
    np.testing.assert_allclose(table["observed"], np.where(is_run, truth, np.nan), atol=1e-5)
    np.testing.assert_allclose(
        table["score"], low + (high - low) * bf.predict(bank, given).to_numpy().ravel()
    )
    held = ((table["score_lower"] - 1e-6 <= truth) & (truth <= table["score_upper"] + 1e-6))[~is_run]
    error = Z * np.hypot(*(held.groupby(table[dim]).mean().sem() for dim in ("model", "item")))
    assert 0.9 - error < held.mean() < (0.9 + error if kind == "_graded" else 1)
