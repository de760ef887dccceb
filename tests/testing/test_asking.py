import json

import numpy as np
import pandas as pd
import pytest

import bayesfluid as bf
from tests.tolerance import assert_rate_below


def always(answer):
    return lambda ids: dict.fromkeys(ids, answer)


def finish(test, answer, size=1):
    while not test.done:
        for item, right in answer(test.ask(size)).items():
            test.tell(item, right)
    return test.result()


@pytest.mark.parametrize(("target", "width"), [("ability", 0.8), ("accuracy", 0.1)])
def test_it_stops_at_the_first_interval_that_is_narrow_enough(bank, world, answers_of, target, width):
    result = bf.evaluate(bank, answers_of(world, 70), width=width, target=target)
    shorter = bf.evaluate(
        bank, answers_of(world, 70), width=width, max_items=result.n_items - 1, target=target
    )
    assert (result.stop_reason, shorter.stop_reason) == ("width", "max_items")
    assert shorter.items == result.items[:-1]
    now, before = getattr(result, target), getattr(shorter, target)
    assert now.upper - now.lower <= width < before.upper - before.lower


@pytest.mark.parametrize("size", [1, 8, 500])
def test_a_budget_alone_asks_exactly_that_many(truth, world, answers_of, size):
    result = finish(bf.AdaptiveTest(truth, max_items=30), answers_of(world, 0), size)
    assert len(set(result.items)) == result.n_items == 30


@pytest.mark.parametrize("method", ["mixed", "bayes", "fluid"])
def test_identical_items_and_a_huge_budget_ask_nothing_twice(method):
    bank = bf.import_bank(pd.DataFrame({"a": 1.0, "b": 0.0}, index=list("abcdefg")))
    result = bf.evaluate(
        bank, lambda ids: {i: i < "d" for i in ids}, max_items=99, batch_size=3, method=method
    )
    assert (sorted(result.items), result.stop_reason) == (list("abcdefg"), "exhausted")
    assert [result.accuracy.lower, result.accuracy.mean, result.accuracy.upper] == pytest.approx([3 / 7] * 3)
    assert result.expected_accuracy.upper - result.expected_accuracy.lower > 0.4


def test_pending_items_are_not_asked_again_and_hold_the_test_open(truth):
    test = bf.AdaptiveTest(truth, max_items=6)
    asked = test.ask(4) + test.ask(4)
    assert len(set(asked)) == 6
    assert (test.ask(), test.done, test.pending) == ([], False, asked)
    for item in reversed(asked):
        test.tell(item, True)
    assert test.done


@pytest.mark.filterwarnings("ignore:These intervals are raw")
@pytest.mark.parametrize("sharpest", [1, 1.6])
def test_an_unreachable_width_is_given_up_near_the_banks_best(exact_bank, world, sharpest):
    is_sharp = world["true_slope"] > world["true_slope"].quantile(0.975).item()
    factor = 1 + (sharpest - 1) * is_sharp[:, 0]
    bank = exact_bank(
        world.assign({name: world[name] * factor for name in ("true_slope", "true_intercept")}), 0.2
    )
    new = world.isel(model=slice(70, 90))
    tested, best = bf.replay(bank, new, width=0.05), bf.score(bank, new)
    assert set(tested["stop_reason"]) == {"unreachable"}
    assert tested["n_items"].max() < 120
    ratio = tested.eval("ability_upper - ability_lower") / best.eval("ability_upper - ability_lower")
    assert ratio.mean() < 1.4
    assert ratio.max() < 2


SEEKS_NO_GUESSER = pytest.mark.xfail(strict=True, reason="Picks for ability say little against a guesser.")


@pytest.mark.parametrize(
    ("target", "mark", "method", "most"),
    [
        ("accuracy", 0.5, "bayes", 15),
        pytest.param("ability", 0, "bayes", 15, marks=SEEKS_NO_GUESSER),
        ("accuracy", 0.5, "mixed", 60),
        ("ability", 0, "mixed", 60),
    ],
)
def test_a_pass_mark_decides_clear_cases_quickly(truth, world, answers_of, target, mark, method, most):
    ability = world["true_latent"].values[:, 0]
    for level in (-1.2, 1.2):
        results = [
            bf.evaluate(
                truth, answers_of(world, row), pass_mark=mark, target=target, method=method, seed=seed
            )
            for seed, row in enumerate(np.argsort(np.abs(ability - level))[:8])
        ]
        assert {(result.stop_reason, result.passed) for result in results} == {("decided", level > 0)}
        assert_rate_below([result.n_items >= most for result in results], 0.2)


def test_costs_buy_information_and_keep_the_budget(truth, world, answers_of):
    dear = bf.evaluate(truth, answers_of(world, 0), max_items=10, method="bayes").items
    costs = {item: 50 if item in dear else 1 for item in truth.items}
    result = bf.evaluate(
        truth, answers_of(world, 0), costs=costs, max_cost=60.5, batch_size=7, method="bayes"
    )
    assert (result.stop_reason, result.cost, set(result.items) & set(dear)) == ("max_cost", 60, set())


def test_a_failed_item_is_never_wrong_and_widens_the_interval(truth, world, answers_of):
    answer, broken = answers_of(world, 0), set(truth.items[::2])
    with pytest.warns(bf.BayesfluidWarning, match="could not be graded on many items"):
        result = bf.evaluate(
            truth, lambda ids: answer(ids) | dict.fromkeys(broken, None), max_items=20, method="bayes"
        )
    assert result.n_failed > 5
    without = bf.evaluate(truth, answer, max_items=20, exclude=broken, method="bayes").ability
    assert result.ability.mean == pytest.approx(without.mean)
    assert result.ability.lower < without.lower < without.upper < result.ability.upper
    with pytest.warns(bf.BayesfluidWarning, match=r"\(50 of 50\)"):
        assert bf.evaluate(truth, always(None), batch_size=50).predicted


def test_an_audit_excludes_only_its_flagged_items(truth):
    audit = pd.DataFrame({"item": truth.items, "flagged": np.arange(200) >= 10})
    with pytest.warns(bf.BayesfluidWarning, match=r"any score there \(190 items"):
        result = bf.evaluate(truth, always(True), exclude=audit, max_items=50)
    assert set(result.items) == set(truth.items[:10])


@pytest.mark.filterwarnings("ignore:.*was not asked a part")
@pytest.mark.parametrize("name", ["bank", "bank_suite"])
def test_a_saved_test_resumes_to_the_same_result(request, name, answers_of, tmp_path):
    bank, world = request.getfixturevalue(name), request.getfixturevalue(name.replace("bank", "world"))
    settings = {
        "max_items": np.int64(20),
        "target": "accuracy",
        "exclude": bank.items[:9],
        "costs": {bank.items[20]: 3},
    }
    test, answer = bf.AdaptiveTest(bank, **settings), answers_of(world, 70)
    for _ in range(3):
        for item, right in answer(test.ask(4)).items():
            test.tell(item, right)
    test.ask(4)
    test.save(tmp_path / "test.json")
    resumed = finish(bf.AdaptiveTest.resume(bank, tmp_path / "test.json"), answer, 4)
    whole = bf.evaluate(bank, answer, batch_size=4, **settings)
    assert resumed.items == whole.items
    assert resumed.to_dict() == pytest.approx(whole.to_dict(), abs=1e-3)


def test_a_saved_test_refuses_another_bank_and_damage(bank, truth, tmp_path):
    path = tmp_path / "test.json"
    bf.AdaptiveTest(bank).save(path)
    with pytest.raises(bf.InputError, match="begun with the bank"):
        bf.AdaptiveTest.resume(truth, path)
    state = json.loads(path.read_text())
    for text in ("", "[]", "[" * 10**5, json.dumps(state | {"told": [1]})):
        path.write_text(text)
        with pytest.raises(bf.InputError, match="damaged"):
            bf.AdaptiveTest.resume(bank, path)
    path.write_text(json.dumps(state | {"format_version": 99}))
    with pytest.raises(bf.InputError, match="newer"):
        bf.AdaptiveTest.resume(bank, path)


def test_a_bad_answer_is_refused_and_loses_nothing(truth):
    test = bf.AdaptiveTest(truth)
    first, second = test.ask(2)
    test.tell(first, np.True_)
    for item, answer in [
        (first, True),
        ("nope", True),
        (second, 0.37),
        (second, 2),
        (second, -1),
        (second, "yes"),
    ]:
        with pytest.raises(bf.InputError, match=item):
            test.tell(item, answer)
    assert (test.pending, test.result().items) == ([second], [first])


@pytest.mark.parametrize(
    "settings",
    [
        {"width": 0},
        {"width": float("nan")},
        {"width": 5, "target": "accuracy"},
        {"pass_mark": 70, "target": "accuracy"},
        {"max_items": 0},
        {"max_items": 2.5},
        {"max_cost": 3},
        {"costs": {"sim/0": 0}},
        {"prob": 90},
        {"target": "score"},
        {"method": "fluid", "target": "accuracy"},
        {"benchmarks": ["other"]},
        {"items": ["other/1"]},
        {"batch_size": 0},
    ],
)
def test_bad_settings_are_refused(truth, settings):
    with pytest.raises(bf.InputError):
        bf.evaluate(truth, always(True), **settings)


@pytest.mark.parametrize("answer", [lambda ids: [True], lambda ids: {}, "answers.csv"])
def test_a_bad_answer_function_is_refused(truth, answer):
    with pytest.raises(bf.InputError, match="answer"):
        bf.evaluate(truth, answer)


def test_no_step_of_a_test_takes_an_item_for_being_cheap_alone(exact_bank, answers_of):
    world = bf.simulate(8, 1000, seed=6)
    bank = exact_bank(world)
    costs = pd.Series(np.random.default_rng(0).lognormal(0, 0.2, 1000), bank.items)
    tests = [
        bf.evaluate(
            bank, answers_of(world, row), max_items=48, target="accuracy", costs=costs, method="bayes"
        )
        for row in range(8)
    ]
    ranks = np.mean([costs.rank(pct=True)[test.items] for test in tests], axis=0)
    assert ranks[7::8].mean() > 0.6 * ranks.mean()


def test_a_function_that_keeps_failing_stops_the_test(truth):
    asked = []
    with pytest.warns(bf.BayesfluidWarning, match="could not be graded"):
        result = bf.evaluate(truth, lambda ids: asked.extend(ids) or dict.fromkeys(ids), max_items=20)
    assert (result.stop_reason, len(asked)) == ("failures", 20)
    assert (result.accuracy.lower, result.accuracy.upper) == (0, 1)


def test_a_function_that_raises_loses_no_answer(truth, world, answers_of):
    answer = answers_of(world, 70)
    calls = []

    def flaky(ids):
        calls.append(ids)
        if len(calls) == 4:
            raise ConnectionError("The server has gone.")
        return answer(ids)

    with pytest.raises(ConnectionError) as caught:
        bf.evaluate(truth, flaky, max_items=30, batch_size=4)
    assert caught.value.test.result().n_items == 12
    assert finish(caught.value.test, answer, 4) == bf.evaluate(truth, answer, max_items=30, batch_size=4)


def test_the_usable_part_of_a_batch_is_kept(truth):
    with pytest.raises(bf.InputError, match="returned nothing") as caught:
        bf.evaluate(truth, lambda ids: dict.fromkeys(ids[1:], True), batch_size=4)
    assert caught.value.test.result().n_items == 3


def test_repeats_count_as_trials(truth):
    runs = iter([True, False, True] * 5)
    result = bf.evaluate(truth, lambda ids: dict.fromkeys(ids, next(runs)), max_items=5, repeats=3)
    assert result.answers == [(2, 3)] * 5


@pytest.mark.parametrize("answer", [True, False])
def test_with_no_rule_a_model_beyond_the_pool_is_not_asked_half_the_bank(truth, answer):
    result = bf.evaluate(truth, always(answer))
    assert result.stop_reason == "unreachable"
    assert result.n_items < 100


def test_more_answers_narrow_the_ability_of_a_model_that_misfits(truth, world):
    scores = np.where(np.arange(200) % 3, world["correct"].values[np.argmax(world["true_latent"].values)], 0)
    answers = dict(zip(truth.items, scores.astype(bool), strict=True))
    found = [
        bf.evaluate(truth, lambda ids: answers, max_items=n, batch_size=5).ability for n in (25, 70, 200)
    ]
    assert (np.diff([ability.upper - ability.lower for ability in found]) < 0).all()


def test_a_width_that_failures_put_out_of_reach_is_given_up(truth, world, answers_of):
    answer, broken = answers_of(world, 70), set(truth.items[::3])
    with pytest.warns(bf.BayesfluidWarning, match="could not be graded"):
        result = bf.evaluate(
            truth, lambda ids: answer(ids) | dict.fromkeys(broken), width=0.05, target="accuracy"
        )
    assert result.stop_reason == "unreachable"
    assert result.n_items + result.n_failed < 100


def test_a_pass_mark_judges_the_model_unless_told_to_judge_these_answers(truth):
    answers = {item: at % 50 < 26 for at, item in enumerate(truth.items)}
    settings = {"pass_mark": 0.5, "target": "accuracy", "batch_size": 20}
    verdicts = [
        bf.evaluate(truth, lambda ids: answers, **settings, **on).passed for on in ({}, {"on": "accuracy"})
    ]
    assert verdicts == [None, True]
