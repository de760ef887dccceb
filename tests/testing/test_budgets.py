"""One budget for a whole suite, and costs that differ by model."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesfluid as bf

METHODS = ["mixed", "bayes", "sampled"]


@pytest.fixture(scope="module")
def lopsided(world_suite):
    """A suite in which nearly every model solves nearly all of `math`, so that little is to be learnt there."""
    intercept = world_suite["true_intercept"] + 6 * (world_suite["benchmark"] == "math")
    chance = expit(world_suite["true_latent"].values @ world_suite["true_slope"].values.T + intercept.values)
    correct = np.random.default_rng(0).random(chance.shape) < chance
    return world_suite.assign(true_intercept=intercept, correct=world_suite["correct"].copy(data=correct * 1))


@pytest.fixture(scope="module")
def suite(exact_bank, lopsided):
    return exact_bank(lopsided)


def by_benchmark(table, column):
    return table.pivot(index="model", columns="benchmark", values=column)


@pytest.mark.parametrize("method", METHODS)
def test_a_total_budget_goes_where_it_helps_and_every_interval_holds(suite, lopsided, method):
    new = lopsided.isel(model=slice(60, 120))
    table = bf.replay(suite, new, total_items=40, target="accuracy", method=method, batch_size=4)
    counts = by_benchmark(table, "n_items")
    assert (counts["overall"] == 40).all()
    assert counts["math"].min() >= 5
    assert counts["code"].mean() > (1.3 if method == "bayes" else 1) * counts["math"].mean()
    assert set(table["stop_reason"]) == {"total_items"}

    truth = new["correct"].groupby("benchmark").mean().to_pandas()
    truth = truth.assign(overall=truth.mean(axis=1)).reindex_like(counts)
    lower, upper = (by_benchmark(table, f"accuracy_{end}") for end in ("lower", "upper"))
    assert ((lower - 1e-9 <= truth) & (truth <= upper + 1e-9)).mean().min() >= 0.8


@pytest.mark.parametrize(("method", "ratio"), [("bayes", 0.95), ("mixed", 1.05), ("sampled", 1.05)])
def test_a_total_budget_against_an_even_split(suite, lopsided, method, ratio):
    """Draws gain little, since even a benchmark that seems sure needs enough of them to rule out surprises."""

    def width(**budget):
        table = bf.replay(
            suite, lopsided.isel(model=slice(60, 80)), target="accuracy", method=method, **budget
        )
        return by_benchmark(table.eval("width = accuracy_upper - accuracy_lower"), "width")["overall"].mean()

    assert width(total_items=40) < ratio * width(max_items=20)


def test_under_a_total_budget_the_width_is_overalls(suite, lopsided, answers_of):
    result = bf.evaluate(
        suite, answers_of(lopsided, 70), total_items=150, width=0.1, target="accuracy", method="bayes"
    )
    code = result.benchmarks["code"].accuracy
    assert result.stop_reason == "width"
    assert result.accuracy.upper - result.accuracy.lower <= 0.1 < code.upper - code.lower


def test_a_total_budget_must_reach_every_benchmark(suite):
    with pytest.raises(bf.InputError, match="each of 2 benchmarks"):
        bf.AdaptiveTest(suite, total_items=1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rate", [0.2, 5.0])
def test_a_budget_is_spent_at_the_models_own_rate(truth, world, answers_of, method, rate):
    listed = dict(zip(truth.items, np.linspace(0.5, 1.5, 200), strict=True))
    answers = answers_of(world, 70)

    def priced(ids):
        return {item: {"answer": right, "cost": rate * listed[item]} for item, right in answers(ids).items()}

    result = bf.evaluate(truth, priced, costs=listed, max_cost=20, method=method)
    assert result.stop_reason == "max_cost"
    assert result.cost == pytest.approx(rate * sum(listed[item] for item in result.items))
    assert 20 - 1.5 * rate <= result.cost <= 20


def test_a_saved_test_keeps_its_total_budget_and_what_was_paid(suite, lopsided, answers_of, tmp_path):
    answers = answers_of(lopsided, 70)

    def go_on(test, steps):
        for _ in range(steps):
            for item, right in answers(test.ask()).items():
                test.tell(item, right, cost=3.0)
        return test

    def begin():
        return bf.AdaptiveTest(suite, total_items=24, costs=1.0, target="accuracy")

    go_on(begin(), 13).save(tmp_path / "test.json")
    resumed = go_on(bf.AdaptiveTest.resume(suite, tmp_path / "test.json"), 20).result()
    assert (resumed.n_items, resumed.cost) == (24, 72)
    pd.testing.assert_frame_equal(resumed.to_frame(), go_on(begin(), 24).result().to_frame(), atol=1e-6)


def test_a_budget_below_every_cost_says_that_the_estimate_is_the_prior(truth):
    with pytest.warns(bf.BayesfluidWarning, match="only the prior"):
        result = bf.evaluate(truth, dict, costs=dict.fromkeys(truth.items, 2.0), max_cost=1)
    assert (result.n_items, result.stop_reason) == (0, "max_cost")


def test_a_free_answer_does_not_make_every_item_free(truth):
    test = bf.AdaptiveTest(truth, costs=1.0, max_cost=10)
    test.tell(test.ask()[0], True, cost=0)
    assert len(test.ask(200)) == 20
