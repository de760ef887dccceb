"""One contract over every kind and policy. A new one is tested by being registered."""

import numpy as np
import pandas as pd
import pytest

import bayesfluid as bf
from bayesfluid.bank.schema import FORMAT_VERSION
from bayesfluid.bank.scoring import rates
from bayesfluid.calibration.first import FITTED_KINDS
from bayesfluid.irt.observe import OBSERVERS
from bayesfluid.testing.policies import METHODS
from tests.tolerance import assert_correlation_above, assert_mean_below

pytestmark = pytest.mark.filterwarnings("ignore:.*(are raw|calibrated on|as with|as when)")
# Each kind's shared fit, and the simulation whose first 60 models it was fitted to.
SHARED_FITS = {
    "2pl": ("bank", "world"),
    "rasch": ("bank_rasch", "world"),
    "graded": ("bank_graded", "world_graded"),
    "trials": ("bank_trials", "world_trials"),
    "3pl": ("bank_3pl", "world_3pl"),
}


@pytest.fixture(scope="module", params=SHARED_FITS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def reference(request, kind):
    """The kind's bank under the default engine."""
    return request.getfixturevalue(SHARED_FITS[kind][0])


@pytest.fixture(scope="module")
def truth(request, kind):
    return request.getfixturevalue(SHARED_FITS[kind][1])


@pytest.fixture(scope="module")
def new(truth):
    return truth.isel(model=slice(60, 100))


def outcomes(responses, row):
    """One model's answers, as a callback would give them."""
    right, trials = (responses[name][row].to_series() for name in ("correct", "trials"))
    if "score_low" in responses.coords:
        return (1 + 9 * right.astype(float)).astype(object)
    if trials.max() > 1:
        return pd.Series(list(zip(right, trials, strict=True)), right.index)
    return right.astype(object)


def covered(table, name, truth):
    return ((table[f"{name}_lower"] <= truth + 1e-6) & (truth - 1e-6 <= table[f"{name}_upper"])).mean()


def test_every_registered_kind_has_a_case(request):
    banks = [request.getfixturevalue(name) for name, _ in SHARED_FITS.values()]
    assert {bank.scoring.kind for bank in banks} == set(FITTED_KINDS)
    assert {type(bank.curves.kind) for bank in banks} == set(OBSERVERS)


def test_a_kinds_moments_and_probabilities_are_those_of_its_draws(reference):
    kind = reference.curves.kind.take(np.arange(4))
    logit = np.array([-2.0, -0.3, 0.8, 3.0])
    trials = np.array([1, 3, 1, 5])
    right = kind.sample(np.random.default_rng(0), trials, np.tile(logit, (40_000, 1)))
    mean = kind.mean(logit)
    np.testing.assert_allclose((right / trials).mean(axis=0), mean, atol=0.01)
    np.testing.assert_allclose(
        (right / trials).var(axis=0), mean * (1 - mean) / kind.weight(trials), rtol=0.08
    )
    np.testing.assert_allclose(np.exp(kind.log_means(logit)), [mean, 1 - mean], rtol=1e-6)
    rise = (kind.mean(logit + 1e-4) - kind.mean(logit - 1e-4)) / 2e-4
    np.testing.assert_allclose(kind.sensitivity(mean) * mean * (1 - mean), rise, rtol=1e-3)
    # The likelihood's slope has a mean of 0 and the information as its variance, as any true likelihood's does.
    slope = (kind.log_prob(right, trials, logit + 1e-3) - kind.log_prob(right, trials, logit - 1e-3)) / 2e-3
    np.testing.assert_allclose(slope.mean(axis=0), 0, atol=0.02)
    np.testing.assert_allclose(
        slope.var(axis=0), kind.weight(trials) * rise**2 / (mean * (1 - mean)), rtol=0.08
    )
    if not reference.curves.fractional:
        exact = (trials == 1) | (
            reference.scoring.kind != "3pl"
        )  # A 3PL leaves out the binomial coefficient.
        of_one_right = np.exp(kind.log_prob(np.ones(4), trials, logit))
        np.testing.assert_allclose(of_one_right[exact], (right == 1).mean(axis=0)[exact], atol=0.01)


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


def test_a_policy_measures_new_models(reference, method, new):
    truth = rates(new).mean(axis=1)
    table = bf.replay(reference, new, method=method, max_items=40, batch_size=4)
    assert {len(set(items)) for items in table["items"]} == {40}
    assert_mean_below(np.abs(table["accuracy"] - truth), 0.045)
    assert ((table["accuracy_lower"] <= truth) & (truth <= table["accuracy_upper"])).mean() >= 0.75
    assert_correlation_above(table["ability"], new["true_latent"][:, 0], 0.92)


def test_a_policy_keeps_the_ledger_and_resumes(reference, method, truth, tmp_path):
    answers = outcomes(truth, 70)
    answers.iloc[::9] = None
    costs = {item: 1 + at % 3 for at, item in enumerate(reference.items)}
    settings = {"method": method, "costs": costs, "max_cost": 60, "exclude": reference.items[:20]}

    def play(test, rounds):
        for _ in range(rounds):
            for item in test.ask(3):
                test.tell(item, answers[item])
        return test

    whole = play(bf.AdaptiveTest(reference, **settings), 99)
    result = whole.result(warn=False)
    assert (whole.done, whole.pending, result.stop_reason) == (True, [], "max_cost")
    assert 57 <= result.cost <= 60
    assert not set(result.items) & {*reference.items[:20], *reference.items[::9]}

    stopped = play(bf.AdaptiveTest(reference, **settings), 3)
    stopped.ask(3)
    stopped.save(tmp_path / "test.json")
    resumed = play(bf.AdaptiveTest.resume(reference, tmp_path / "test.json"), 99).result(warn=False)
    assert resumed.items == result.items
    assert resumed.to_dict() == pytest.approx(result.to_dict(), abs=1e-3)


def test_a_callback_gives_what_its_recorded_answers_do(reference, new):
    answers = outcomes(new, 0)
    live = bf.evaluate(reference, lambda ids: answers[ids], max_items=12, batch_size=4)
    replayed = bf.replay(reference, new.isel(model=[0]), max_items=12, batch_size=4).iloc[0]
    assert live.items == replayed["items"]
    assert live.accuracy.upper == pytest.approx(replayed["accuracy_upper"], abs=1e-5)


def test_all_answers_give_the_exact_accuracy_and_anchors_predict_it(reference, new):
    truth = rates(new).mean(axis=1)
    whole = bf.score(reference, new.isel(model=slice(3)))
    np.testing.assert_allclose(
        whole[["accuracy", "accuracy_lower", "accuracy_upper"]].T, [truth[:3]] * 3, atol=1e-6
    )
    table = bf.score(reference, new, anchors=bf.select_anchors(reference, 30))
    assert covered(table, "accuracy", truth) >= 0.75


ONE_SLOPE = pytest.mark.xfail(strict=True, reason="One slope misfits these items: it is 0.062.")


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[ONE_SLOPE] * (kind == "rasch")) for kind in SHARED_FITS], indirect=True
)
def test_30_anchors_predict_accuracy_within_6_points(reference, truth):
    new = truth.isel(model=slice(60, None))
    table = bf.score(reference, new, anchors=bf.select_anchors(reference, 30))
    assert np.abs(table["accuracy"] - rates(new).mean(axis=1)).mean() < 0.06


@pytest.mark.parametrize("with_bank", [True, False])
def test_the_gate_fails_a_fall_and_passes_a_rise(reference, new, with_bank):
    accuracy = rates(new).mean(axis=1)
    weak, strong = (new.isel(model=[row]) for row in np.argsort(accuracy)[[4, -5]])
    bank = reference if with_bank else None
    fall = bf.gate(bank, strong, weak, max_items=999, batch_size=4)
    assert (fall.verdict, bf.gate(bank, weak, strong, batch_size=4).verdict) == ("fail", "pass")
    assert fall.n_items < 60
    assert fall.difference_lower <= rates(weak).mean() - rates(strong).mean() <= fall.difference_upper


def test_comparisons_and_curves_follow_the_truth(reference, new):
    accuracy = rates(new).mean(axis=1)
    rows = np.argsort(accuracy)[::-8]
    falling = new.isel(model=rows)
    pairs = bf.compare(reference, falling.isel(item=slice(60)), on="accuracy")
    first, second = np.triu_indices(len(rows), 1)
    assert covered(pairs, "difference", accuracy[rows][first] - accuracy[rows][second]) >= 0.6
    assert (
        bf.leaderboard(reference, falling, on="accuracy")["model"].tolist()
        == falling["model"].values.tolist()
    )
    assert bf.curve(reference, falling, max_items=30, batch_size=10)["alarm"].tolist()[::4] == [False, True]
    duel = bf.HeadToHead(reference)
    best, worst = outcomes(falling, 0), outcomes(falling, -1)
    while not duel.done:
        for item in duel.ask(8):
            duel.tell(item, best[item], worst[item])
    assert duel.result().verdict == "better"


def test_the_audit_and_drift_find_a_swapped_key(reference, truth):
    swapped = truth.copy(deep=True)
    easy = int((truth["true_intercept"] * truth["true_slope"][:, 0]).argmax("item"))
    swapped["correct"][:, easy] = swapped["trials"][:, easy] - swapped["correct"][:, easy]
    drifted = bf.drift(reference, swapped.isel(model=slice(60, None)))
    assert drifted.iloc[0][["item", "flagged"]].tolist() == [f"sim/{easy}", True]
    assert bf.audit(reference, swapped)["item"][0] == f"sim/{easy}"


def test_loo_prefers_a_bank_to_one_with_its_items_shuffled(reference):
    posterior = reference.group("posterior")
    shuffled = posterior.assign(intercept=posterior["intercept"].roll(item=1))
    banks = {"shuffled": bf.ItemBank(reference.groups | {"posterior": shuffled}), "fitted": reference}
    table = bf.compare_banks(banks, max_cells=300)
    assert table.index[0] == "fitted"
    assert 0.35 < table["log_loss"].iloc[0] < 0.6


def test_the_current_format_is_written(reference):
    assert reference.scoring.format_version == FORMAT_VERSION


def test_arviz_gets_replicates_that_look_like_the_answers(reference):
    tree = reference.to_arviz("answer", max_cells=600)
    observed = tree["observed_data"]["answer"].values
    replicated = tree["posterior_predictive"]["answer"].values
    assert [replicated.mean(), replicated.std()] == pytest.approx([observed.mean(), observed.std()], abs=0.05)
