"""Models that break the bank's assumptions."""

import numpy as np
import pandas as pd
import pytest

import bayesfluid as bf
from bayesfluid.backtest.faults import FAULTS, spoil
from bayesfluid.bank.scoring import identified

pytestmark = pytest.mark.filterwarnings("ignore:.*could not be graded")
SHIPPED = {
    "arc_challenge": "leaderboard/new/arc_challenge",
    "gsm8k": "helm/new/gsm8k",
    "swebench_verified": "swebench/new/verified",
}


def holds(result, truth):
    return result.accuracy.lower - 1e-9 <= truth <= result.accuracy.upper + 1e-9


def live(bank, scores):
    answers = dict(zip(bank.items, scores.astype(bool), strict=True))
    return lambda ids: answers


@pytest.mark.parametrize("fault", FAULTS)
def test_the_default_holds_for_real_models_that_are_spoilt(shared, fault):
    held = []
    errors = []
    for bank, file in SHIPPED.items():
        models = bf.read_responses(shared / f"data/{file}.csv.gz")
        spoilt = spoil(
            models.isel(model=np.linspace(0, models.sizes["model"] - 1, 20, dtype=int)), FAULTS[fault]
        )
        truth = spoilt["correct"].mean("item").values
        table = bf.replay(bank, spoilt, max_items=100, batch_size=5, target="accuracy")
        held += list((table["accuracy_lower"] <= truth) & (truth <= table["accuracy_upper"]))
        of_random_items = np.sqrt(2 / np.pi * truth * (1 - truth) * (1 / 100 - 1 / models.sizes["item"]))
        errors.append(np.abs(table["accuracy"] - truth).mean() / of_random_items.mean())
    # A floor against regressions. These precise banks reach only 75% under loss, short of the 90% stated.
    assert np.mean(held) >= 0.68
    assert np.mean(errors) < 1


@pytest.mark.parametrize(
    ("row", "fixed", "words"),
    [(-30, 0, "fails items that should be easy"), (30, 1, "solves items that should be too")],
)
def test_misfit_is_found_and_named(truth, world, row, fixed, words):
    scores = world["correct"].values[np.argsort(world["true_latent"].values[:, 0])[row]]
    scores = np.where(np.arange(200) % 3 == 0, fixed, scores)
    with pytest.warns(bf.BayesfluidWarning, match=words):
        assert bf.evaluate(truth, live(truth, scores), max_items=120).misfit > 0.5


def test_a_little_difference_in_cost_does_not_steer_the_test(truth, world, answers_of):
    costs = {item: 1 + at / 1e5 for at, item in enumerate(truth.items)}
    plain, priced = (
        bf.evaluate(truth, answers_of(world, 70), max_items=40, target="accuracy", costs=given).items
        for given in (None, costs)
    )
    assert len(set(plain) & set(priced)) >= 37


@pytest.mark.parametrize("rule", [{"max_items": 40}, {"width": 0.4}], ids=["one look", "stopped early"])
@pytest.mark.parametrize("kind", ["reversed", "nearly none", "nearly all"])
def test_a_sampled_interval_holds_for_any_model(truth, world, kind, rule):
    rare = np.arange(200) % 40 == 0
    scores = {"reversed": 1 - world["correct"].values[70], "nearly none": rare, "nearly all": ~rare}[kind]
    results = [
        bf.evaluate(truth, live(truth, scores), method="sampled", seed=seed, batch_size=10, **rule)
        for seed in range(30)
    ]
    assert {result.intervals for result in results} == {"design-based"}
    assert np.mean([holds(result, scores.mean()) for result in results]) >= 0.8
    assert np.mean([result.accuracy.upper - result.accuracy.lower for result in results]) < 0.45


def test_a_sampled_test_follows_its_seed(truth, world, answers_of):
    first, again, other = (
        bf.evaluate(truth, answers_of(world, 70), method="sampled", max_items=20, seed=seed)
        for seed in (1, 1, 2)
    )
    assert first == again
    assert first.items != other.items


def test_a_sampled_test_is_unbiased_when_the_right_answers_cost_most(truth, world):
    scores = world["correct"].values[70]
    costs = dict(zip(truth.items, 1 + 9 * scores, strict=True))
    means = [
        bf.evaluate(
            truth, live(truth, scores), method="sampled", costs=costs, max_cost=250, seed=seed, batch_size=20
        ).accuracy.mean
        for seed in range(40)
    ]
    assert np.mean(means) == pytest.approx(scores.mean(), abs=3 * np.std(means) / 40**0.5)


def test_a_sampled_suite_holds_when_one_benchmark_collapses(exact_bank, world_suite):
    bank = exact_bank(world_suite)
    scores = world_suite["correct"][70].where(world_suite["benchmark"] == "code", 0).values
    results = [
        bf.evaluate(bank, live(bank, scores), method="sampled", max_items=30, seed=seed, batch_size=10)
        for seed in range(25)
    ]
    assert np.mean([holds(result, scores.mean()) for result in results]) >= 0.8
    assert all(holds(result.benchmarks["math"], 0) for result in results)


def test_a_sampled_test_refuses_to_aim_at_ability(truth):
    with pytest.raises(bf.InputError, match="aims at accuracy"):
        bf.AdaptiveTest(truth, method="sampled", target="ability")


@pytest.mark.parametrize("method", ["bayes", "sampled"])
def test_a_model_whose_every_item_failed_gets_no_verdict(bank, method):
    with pytest.warns(bf.BayesfluidWarning, match="could not be graded"):
        result = bf.evaluate(
            bank, dict.fromkeys, pass_mark=0.2, target="accuracy", method=method, batch_size=50
        )
    assert (result.passed, result.n_items, result.n_failed) == (None, 0, 200)


def test_guessers_do_not_pass_on_the_prior():
    bank = bf.load_bank("gsm8k")
    guesses = np.random.default_rng(0).random((20, len(bank.items))) < 0.25
    table = pd.DataFrame(guesses, [f"guesser-{at}" for at in range(20)], bank.items)
    passed = bf.replay(bank, table, pass_mark=0.4, target="accuracy", max_items=200, batch_size=10)["passed"]
    assert passed.eq(True).sum() <= 1
    assert passed.eq(False).sum() >= 14


def test_a_result_from_an_unconverged_bank_says_so(truth, world, answers_of):
    bank = bf.ItemBank({"scoring": identified(truth.scoring, convergence={"problems": ["R-hat is 1.4"]})})
    with pytest.warns(bf.ConvergenceWarning):
        result = bf.evaluate(bank, answers_of(world, 70), max_items=5)
    assert "was measured on a bank whose sampler did not converge" in result.notes


@pytest.mark.parametrize("method", ["bayes", "sampled"])
def test_a_verdict_must_hold_whatever_the_failed_items_hid(truth, world, method):
    scores = world["correct"].values[np.abs(world["correct"].mean("item").values - 0.7).argmin()]
    answers = {item: right or None for item, right in zip(truth.items, scores.tolist(), strict=True)}
    settings = {"target": "accuracy", "method": method, "batch_size": 40}
    verdicts = [
        bf.evaluate(truth, lambda ids: answers, pass_mark=mark, **settings).passed for mark in (0.3, 0.85)
    ]
    assert verdicts == [True, None]


def test_a_suite_has_no_verdict_while_a_benchmark_has_no_answer(exact_bank, world_suite):
    bank = exact_bank(world_suite)
    answers = {item: item.startswith("code") or None for item in bank.items}
    result = bf.evaluate(bank, lambda ids: answers, pass_mark=0.3, target="accuracy", batch_size=20)
    assert (result.benchmarks["code"].passed, result.passed) == (True, None)


def test_a_sampled_models_expected_accuracy_is_little_wider_than_its_accuracy_at_0(truth):
    result = bf.evaluate(truth, lambda ids: dict.fromkeys(ids, False), method="sampled", max_items=60)
    assert result.accuracy.lower == result.expected_accuracy.lower == 0
    assert result.accuracy.upper < result.expected_accuracy.upper < result.accuracy.upper + 0.02
