import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, t

import bayesfluid as bf
from bayesfluid.estimate.estimand import whole_bank
from bayesfluid.estimate.interval import SCORES
from bayesfluid.estimate.widening import NOT_ADAPTIVE, conformal_factors, find_widening
from tests.tolerance import assert_coverage, assert_mean_below


def covered(table, name, truth):
    return ((table[f"{name}_lower"] <= truth + 1e-9) & (truth - 1e-9 <= table[f"{name}_upper"])).mean()


@pytest.mark.parametrize("rule", [{"max_items": 20}, {"width": 1.0}, {"width": 0.12, "target": "accuracy"}])
def test_intervals_hold_where_the_model_is_true(truth, world, rule):
    table = bf.replay(truth, world, batch_size=4, method="bayes", **rule)
    assert 0.85 < covered(table, "ability", world["true_latent"].values[:, 0]) < 0.97
    assert 0.85 < covered(table, "accuracy", world["correct"].mean("item").values) < 0.98


def test_a_fitted_bank_beats_random_items_and_its_intervals_hold(bank_3d, world_3d):
    new = world_3d.isel(model=slice(60, None))
    table, score = (
        bf.replay(bank_3d, new, max_items=40, target="accuracy", batch_size=4),
        new["correct"].mean("item"),
    )
    random = np.mean([np.abs(new["correct"][:, at::5].mean("item") - score) for at in range(5)], axis=0)
    error = np.abs(table["accuracy"] - score)
    assert error.mean() < random.mean()
    assert_mean_below(error - 0.75 * random, 0)
    assert_coverage(
        score.to_series().reset_index(drop=True).between(table["accuracy_lower"], table["accuracy_upper"])
    )


def test_every_answer_right_ranks_first_and_none_last(bank, world):
    table = pd.DataFrame(world["correct"].values[60:80], columns=world["item"].values).rename(
        index="m{}".format
    )
    table.loc["all"], table.loc["none"] = 1, 0
    for scores in (bf.score(bank, table), bf.replay(bank, table, max_items=10)):
        assert scores.sort_values("ability")["model"].iloc[[0, -1]].tolist() == ["none", "all"]
        assert np.isfinite(scores.filter(like="ability")).all(axis=None)


@pytest.mark.parametrize("quantity", ["ability", "accuracy", "expected_accuracy"])
@pytest.mark.parametrize("prob", [0.5, 0.95])
def test_draws_agree_with_the_interval(bank, world, answers_of, quantity, prob):
    result = bf.evaluate(bank, answers_of(world, 70), max_items=20, prob=prob, method="bayes")
    estimate, draws = getattr(result, quantity), result.draws(4000, quantity)
    ends = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2])
    assert [*ends, draws.mean(), draws.std()] == pytest.approx(
        [estimate.lower, estimate.upper, estimate.mean, estimate.sd], abs=0.008
    )


def test_two_models_draws_are_independent(truth, world, answers_of):
    draws = [bf.evaluate(truth, answers_of(world, row), max_items=9).draws(2000) for row in (0, 1)]
    assert abs(np.corrcoef(*draws)[0, 1]) < 0.1


def test_a_result_places_the_model_in_the_pool(truth, world, answers_of):
    ability = world["true_latent"].to_pandas()[0]
    with pytest.warns(bf.BayesfluidWarning) as caught:
        result = bf.evaluate(truth, answers_of(world, 3), max_items=50, model=ability.index[3])
    assert ["raw" in str(caught[0].message), "own models" in str(caught[1].message)] == [True, True]
    assert result.percentile == pytest.approx(100 * (ability < result.ability.mean).mean())
    assert result.nearest == (ability - result.ability.mean).abs().nsmallest(3).index.tolist()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["ability_lower"] == result.ability.lower
    with pytest.warns(bf.BayesfluidWarning, match="lies above every model"):
        bf.evaluate(truth, lambda ids: dict.fromkeys(ids, True), max_items=60)


@pytest.mark.parametrize(("rate", "symptom"), [(0, "broken prompt"), (1, "contamination"), (0.4, "guessing")])
def test_misfit_is_reported_and_allowed_for(exact_bank, rate, symptom):
    world, rng = bf.simulate(40, 1500, seed=4), np.random.default_rng(0)
    world = world.assign(true_intercept=world["true_intercept"] * 2, true_slope=world["true_slope"] * 2)
    bank = exact_bank(world)
    sound = rng.random(1500) < bank.curves.chance(np.zeros(1))
    reruns = rng.random((40, 1500)) < bank.curves.chance(np.zeros(1))
    strayed = np.where(rng.random(reruns.shape) < 0.4, rng.random(reruns.shape) < rate, reruns)
    table = pd.DataFrame([sound, *strayed], ["sound", *(f"strayed{at}" for at in range(40))], bank.items)
    with pytest.warns(bf.BayesfluidWarning, match=rf"^Each of 'strayed.* and [23]\d more .*{symptom}"):
        scores = bf.score(bank, table.iloc[:, :300]).set_index("model")
    assert scores["misfit"]["sound"] < 0.05
    held = table.mean(axis=1).between(scores["accuracy_lower"], scores["accuracy_upper"])
    assert_coverage(held[1:], at_least=True)


def test_a_fall_on_one_benchmark_shows_while_another_rises(bank_suite):
    rng, curves = np.random.default_rng(0), bank_suite.curves
    chance = curves.chance(np.zeros(len(curves.prior_mean)))
    odds = chance / (1 - chance) * np.exp(np.outer([0, 1], np.where(curves.benchmark == 0, 1.5, -1.5)))
    table = pd.DataFrame(rng.random(odds.shape) < odds / (1 + odds), ["before", "after"], curves.ids)
    rows = bf.replay(bank_suite, table, max_items=40).set_index(["model", "benchmark"])
    assert rows["n_items"].tolist() == [40, 40, 80] * 2
    for name in ("ability", "accuracy"):
        assert rows.loc[("after", "math"), f"{name}_upper"] < rows.loc[("before", "math"), name]
        assert rows.loc[("after", "code"), f"{name}_lower"] > rows.loc[("before", "code"), name]
        assert rows[name].iloc[2] == pytest.approx(rows[name].iloc[:2].mean())


def test_an_unanswered_benchmark_is_predicted_with_a_wide_interval(bank_suite, world_suite):
    new = world_suite.isel(model=slice(60, None))
    rows = bf.score(bank_suite, new.isel(item=slice(80))).query("benchmark == 'math'")
    assert rows["predicted"].all()
    assert covered(rows, "accuracy", new["correct"][:, 80:].mean("item").values) > 0.83
    assert 0.2 < (rows["accuracy_upper"] - rows["accuracy_lower"]).mean() < 0.6


def test_conformal_factors_recover_known_errors():
    even = (np.arange(4000) + 0.5) / 4000
    np.testing.assert_allclose(conformal_factors(2 * norm.ppf(even))[:30], 2, rtol=0.02)
    assert (conformal_factors(0.3 * norm.ppf(even)) == 1).all()
    few = t.ppf((1 + np.arange(1, 20) / 20) / 2, 4)
    np.testing.assert_allclose(
        (conformal_factors(few) * SCORES)[20:], t.ppf(norm.cdf(SCORES), 4)[20:], rtol=1e-6
    )


def test_widening_is_looked_up_by_selection_target_and_length(bank, world):
    validation = bank.group("validation").copy(deep=True)
    validation["z"].loc["anchors", "accuracy", :, 50:] *= 4
    bent = bf.ItemBank(bank.groups | {"validation": validation})

    def ratio(method, target, length):
        selection = NOT_ADAPTIVE if method is None else (method,)
        key = selection, target, whole_bank(bank.curves), np.array([length])
        factors = [find_widening(b, *key).at(1.64) for b in (bent, bank)]
        return factors[0] / factors[1]

    assert min(ratio("anchors", "accuracy", 100), ratio(None, "accuracy", 100)) > 2.5
    others = [
        ("anchors", "accuracy", 5),
        ("anchors", "ability", 99),
        ("random", "accuracy", 99),
    ]
    assert [ratio(*key) for key in others] == [1, 1, 1]
    new = world.isel(model=[70], item=slice(100))
    widths = [np.ptp(bf.score(b, new)[["accuracy_lower", "accuracy_upper"]].values) for b in (bank, bent)]
    assert widths[1] > 2 * widths[0]


def test_a_tail_past_the_held_out_models_says_so(bank, world):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        new = world.isel(model=[70], item=slice(40))
        for prob in (0.9, 0.995):
            bf.score(bank, new, prob=prob)
    assert ["extrapolated" in str(warning.message) for warning in caught] == [True]
