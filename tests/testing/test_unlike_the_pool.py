"""Models that break the bank's assumptions."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import binom

import bayesfluid as bf
from bayesfluid.backtest.faults import FAULTS, spoil
from bayesfluid.bank.inputs import on_bank
from bayesfluid.bank.scoring import identified
from benchmarks.faults import all_faults, replayed
from tests.tolerance import assert_rate_below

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


def at_least(share, count):
    """The lowest share of so many cases that a true rate of `share` gives, but for once in a thousand."""
    return binom.ppf(0.001, count, share) / count


@pytest.mark.parametrize("fault", ["loses", "memorised", "hard memorised", "solves flat items"])
def test_the_default_holds_for_real_models_that_are_spoilt(shared, fault):
    tables = []
    for name, file in SHIPPED.items():
        bank = bf.load_bank(name)
        models = on_bank(bank, shared / f"data/{file}.csv.gz")
        tables.append(
            replayed(bank, spoil(models, all_faults(bank)[fault]), 30, max_items=100, target="accuracy")
        )
    assert pd.concat(tables)["held"].mean() >= at_least(0.9, 90) > 0.75
    ratios = [table["error"].mean() / table["random"].mean() for table in tables]
    assert np.mean(ratios) < (1 if fault in FAULTS else 1.25 * (1 + 3 * 0.75 / 90**0.5))


@pytest.mark.parametrize(
    ("row", "fixed", "words"),
    [(-30, 0, "fails items that should be easy"), (30, 1, "solves items that should be too")],
)
def test_misfit_is_found_and_not_named_as_another_kind(truth, world, row, fixed, words):
    rows = np.argsort(world["true_latent"].values[:, 0])[row - 5 : row + 5]
    spoilt = np.where(np.random.default_rng(0).random((10, 200)) < 1 / 3, fixed, world["correct"][rows])
    results = [bf.evaluate(truth, live(truth, own), max_items=200, batch_size=20) for own in spoilt]
    assert_rate_below([result.misfit <= 0.5 for result in results], 0.05)
    named = [note for result in results for note in result.notes if re.search("should be|guessing", note)]
    assert sum(words not in note for note in named) <= 3


@pytest.mark.xfail(
    strict=True, reason="A test does not seek out misfit, since its interval holds without that."
)
def test_misfit_is_found_within_80_items(truth, world):
    for row, fixed in [(-30, 0), (30, 1)]:
        scores = world["correct"].values[np.argsort(world["true_latent"].values[:, 0])[row]]
        answers = live(truth, np.where(np.arange(200) % 3 == 0, fixed, scores))
        assert all(bf.evaluate(truth, answers, max_items=80, seed=seed).misfit > 0.5 for seed in range(5))


def test_a_little_difference_in_cost_does_not_steer_the_test(truth, world, answers_of):
    costs = {item: 1 + at / 1e5 for at, item in enumerate(truth.items)}
    plain, priced = (
        bf.evaluate(truth, answers_of(world, 70), max_items=40, target="accuracy", costs=given).items
        for given in (None, costs)
    )
    assert len(set(plain) & set(priced)) >= 37


@pytest.mark.parametrize("method", ["mixed", "sampled"])
@pytest.mark.parametrize("rule", [{"max_items": 40}, {"width": 0.3}], ids=["one look", "stopped early"])
@pytest.mark.parametrize("kind", ["reversed", "nearly none", "nearly all"])
def test_a_drawn_interval_holds_for_any_model(truth, world, kind, rule, method):
    rare = np.arange(200) % 40 == 0
    scores = {"reversed": 1 - world["correct"].values[70], "nearly none": rare, "nearly all": ~rare}[kind]
    results = [
        bf.evaluate(
            truth, live(truth, scores), method=method, target="accuracy", seed=seed, batch_size=10, **rule
        )
        for seed in range(30)
    ]
    assert {result.intervals for result in results} == {"design-based"}
    assert np.mean([holds(result, scores.mean()) for result in results]) >= at_least(0.9, 30)
    assert np.mean([result.accuracy.upper - result.accuracy.lower for result in results]) < 0.45


def test_a_sampled_test_follows_its_seed(truth, world, answers_of):
    first, again, other = (
        bf.evaluate(truth, answers_of(world, 70), method="sampled", max_items=20, seed=seed)
        for seed in (1, 1, 2)
    )
    assert first == again
    assert first.items != other.items


def test_the_draws_are_unbiased_when_the_right_answers_cost_most(truth, world):
    scores = world["correct"].values[70]
    costs = dict(zip(truth.items, 1 + 9 * scores, strict=True))
    means = [
        bf.evaluate(
            truth, live(truth, scores), method="sampled", costs=costs, max_cost=250, seed=seed, batch_size=20
        ).accuracy.quantile(0.5)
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


@pytest.mark.parametrize("method", ["mixed", "bayes", "sampled"])
def test_a_model_whose_every_item_failed_gets_no_verdict(bank, method):
    with pytest.warns(bf.BayesfluidWarning, match="could not be graded"):
        result = bf.evaluate(
            bank, dict.fromkeys, pass_mark=0.2, target="accuracy", method=method, batch_size=50
        )
    assert (result.passed, result.n_items, result.n_failed) == (None, 0, 50)


def test_guessers_do_not_pass_on_the_prior():
    bank = bf.load_bank("gsm8k")
    guesses = np.random.default_rng(0).random((20, len(bank.items))) < 0.25
    table = pd.DataFrame(guesses, [f"guesser-{at}" for at in range(20)], bank.items)
    passed = bf.replay(bank, table, pass_mark=0.4, target="accuracy", max_items=200, batch_size=10)["passed"]
    assert passed.eq(True).sum() <= 1
    assert passed.eq(False).sum() >= 15


def test_a_result_from_an_unconverged_bank_says_so(truth, world, answers_of):
    bank = bf.ItemBank({"scoring": identified(truth.scoring, convergence={"problems": ["R-hat is 1.4"]})})
    with pytest.warns(bf.ConvergenceWarning):
        result = bf.evaluate(bank, answers_of(world, 70), max_items=5)
    assert "was measured on a bank whose sampler did not converge" in result.notes


@pytest.mark.parametrize("method", ["mixed", "bayes", "sampled"])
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


@pytest.fixture(scope="module")
def timing_out(world):
    """A quarter of the wrong answers are timeouts, and the true accuracies."""
    new = world.isel(model=slice(60, 100))[["correct", "trials"]]
    failed = (new["correct"] == 0) & (np.random.default_rng(0).random(new["correct"].shape) < 0.25)
    return new.assign(trials=new["trials"] * ~failed, failed=failed * 1), new["correct"].mean("item").values


@pytest.mark.parametrize("settings", [None, {"method": "mixed"}, {"method": "bayes"}])
def test_intervals_hold_when_only_wrong_answers_fail(truth, timing_out, settings):
    responses, accuracy = timing_out
    if settings is None:
        table = bf.score(truth, responses)
    else:
        table = bf.replay(truth, responses, max_items=60, target="accuracy", batch_size=10, **settings)
    held = (table["accuracy_lower"] - 1e-9 <= accuracy) & (accuracy <= table["accuracy_upper"])
    assert held.mean() >= at_least(0.9, 40)
    assert (table["accuracy"] - accuracy).mean() > 0.02  # The graded answers alone would mislead.


@pytest.mark.parametrize("with_bank", [True, False])
def test_comparisons_allow_for_failed_items(truth, timing_out, with_bank):
    responses, accuracy = timing_out
    table = bf.compare(truth if with_bank else None, responses, on="accuracy")
    lead = np.subtract(*accuracy[np.array(np.triu_indices(40, 1))])
    assert ((table["difference_lower"] - 1e-9 <= lead) & (lead <= table["difference_upper"] + 1e-9)).all()


def test_comparisons_and_subjects_keep_the_guarantee(truth, world):
    """The model has memorised the hardest quarter, which is also a subject."""
    is_hard = world["true_intercept"].values < np.quantile(world["true_intercept"], 0.25)
    clean = world["correct"].values[np.argsort(world["true_latent"].values[:, 0])[30]]
    spoilt = np.where(is_hard, 1, clean)
    by = dict(zip(truth.items, np.where(is_hard, "hard", "other"), strict=True))
    held = []
    for seed in range(20):
        a, b = (
            bf.evaluate(truth, live(truth, scores), max_items=50, seed=2 * seed + at, batch_size=10, by=by)
            for at, scores in enumerate([spoilt, clean])
        )
        board = bf.leaderboard(truth, {"a": a, "b": b}, on="accuracy").set_index("model").loc["a"]
        pair = bf.compare(truth, [a, b], on="accuracy").iloc[0]
        assert [board["estimate_lower"], board["estimate_upper"]] == pytest.approx(
            [a.accuracy.lower, a.accuracy.upper]
        )
        assert board["intervals"] == pair["intervals"] == a.subjects[0].intervals == "design-based"
        held.append(
            [
                holds(a.subjects[0], 1),
                pair["difference_lower"] <= (spoilt - clean).mean() <= pair["difference_upper"],
            ]
        )
    assert np.min(np.mean(held, axis=0)) >= at_least(0.9, 20)


@pytest.mark.parametrize("told_subjects", [True, False])
def test_one_subject_says_little_of_the_others(exact_bank, world, told_subjects):
    order = np.arange(200) if told_subjects else np.argsort(world["true_slope"].values[:, 0])
    ordered = world.isel(item=order).assign_coords(item=world["item"].values)
    subject = np.arange(200) % 4 if told_subjects else np.arange(200) // 50
    new = ordered.isel(model=[70])[["correct", "trials"]]
    if told_subjects:
        new = new.assign_coords(subject=("item", subject.astype(str).astype(object)))
    bank = exact_bank(ordered)
    with pytest.warns(bf.BayesfluidWarning, match=r"allows any score there \(150 items"):
        row = bf.score(bank, new * xr.DataArray(subject == 0, dims="item")).iloc[0]
    assert row["accuracy_upper"] - row["accuracy_lower"] == pytest.approx(0.75)
    shuffled = xr.DataArray(np.random.default_rng(0).permutation(subject == 0), dims="item")
    assert bf.score(bank, new * shuffled).eval("accuracy_upper - accuracy_lower")[0] < 0.2


def test_the_first_items_of_a_shuffled_benchmark_are_as_good_as_random_ones(truth, world):
    row = bf.score(truth, world.isel(model=[70], item=slice(50))).iloc[0]
    assert row["accuracy_upper"] - row["accuracy_lower"] < 0.2
