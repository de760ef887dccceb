"""Benchmarks of a suite that a model did not run."""

import numpy as np
import pandas as pd
import pytest

import bayesfluid as bf
from bayesfluid.estimate.unasked import fit_normal
from benchmarks.index import helm_answers, judge_unasked, rough_bank, two_each
from tests.tolerance import Z

pytestmark = pytest.mark.filterwarnings("ignore:These intervals are raw")


@pytest.fixture(scope="module")
def suite():
    whole = bf.simulate(100, 150, benchmarks=list("abcd"), seed=7)
    partial = two_each(whole, 0)
    return rough_bank(partial), partial, whole


def assert_no_worse_than_regression(cells):
    excess = cells["error"] - cells["regression"]
    assert excess.mean() < Z * excess.sem()
    # A model's two cells share its errors.
    assert abs(cells["coverage"].mean() - 0.9) < Z * np.sqrt(0.09 / (len(cells) / 2))


def test_they_are_predicted_as_well_as_by_regression(suite):
    assert_no_worse_than_regression(judge_unasked(*suite))


def test_so_they_are_on_helm(shared):
    whole = helm_answers()
    partial = two_each(whole, 0)
    cells = judge_unasked(rough_bank(partial), partial, whole)
    assert_no_worse_than_regression(cells)
    assert_no_worse_than_regression(cells.xs("math", level="benchmark"))


@pytest.mark.filterwarnings("ignore:.*own models")
def test_items_subjects_and_overall_agree_with_the_benchmarks(suite):
    bank, partial, _ = suite
    model = partial.isel(model=[0])
    subjects = {item: f"half {at % 2}" for at, item in enumerate(bank.items)}
    table = bf.score(bank, model, by=subjects)
    whole = table[table["subject"].fillna("") == ""].set_index("benchmark")
    unasked = whole["accuracy"][whole["predicted"].astype(bool)]
    by_items = bf.predict(bank, model).iloc[0].groupby(bank.scoring["benchmark"].values).mean()
    by_subjects = table[table["subject"].fillna("") != ""].groupby("benchmark")["accuracy"].mean()
    assert len(unasked) == 2
    np.testing.assert_allclose(by_items[unasked.index], unasked, atol=1e-4)
    np.testing.assert_allclose(by_subjects[unasked.index], unasked, atol=0.03)
    assert whole["accuracy"]["overall"] == pytest.approx(whole["accuracy"].drop("overall").mean())


def test_overall_comes_first_and_the_bank_s_own_models_give_no_warning(suite):
    bank, partial, whole = suite
    assert bf.leaderboard(bank, partial)["benchmark"].unique().tolist() == ["overall", *"abcd"]
    assert bf.leaderboard(bank, whole.isel(model=slice(3)))["benchmark"].iloc[-1] == "overall"


def test_the_normal_is_recovered_where_only_strong_rows_have_a_column():
    values = np.random.default_rng(0).multivariate_normal([0, 1], [[1, 0.8], [0.8, 1]], 4000)
    values[values[:, 0] < 0, 1] = np.nan
    mean, covariance = fit_normal(values)
    assert pd.Series(values[:, 1]).mean() > 1.5
    assert [mean[1], covariance[0, 1]] == pytest.approx([1, 0.8], abs=0.08)  # Three standard errors.
