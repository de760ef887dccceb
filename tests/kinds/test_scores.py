"""Graded scores, repeated trials and guessing floors, as users meet them."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from typer.testing import CliRunner

import bayesfluid as bf
from bayesfluid.bank.scoring import rates
from bayesfluid.cli import app
from tests.tolerance import Z

pytestmark = pytest.mark.filterwarnings("ignore:.*(are raw|calibrated on|as with|as when)")


@pytest.fixture(scope="module")
def grades(world_graded):
    """New models' scores from 1 to 10, in a table that does not say so."""
    return 1 + 9 * world_graded["correct"][60:66].to_pandas().astype(float)


@pytest.fixture(scope="module")
def judged():
    """A second benchmark, graded from 0 to 5, of the models of `world`."""
    return bf.simulate(160, 40, benchmarks=("judge",), score_range=(0, 5), seed=7)


@pytest.fixture(scope="module")
def mixed(fitted, bank, world, judged):
    logit = world["true_latent"].values @ judged["true_slope"].values.T + judged["true_intercept"].values
    mean = 1 / (1 + np.exp(-logit))
    scores = judged[["correct", "trials"]].copy(deep=True)
    scores["correct"][:] = np.random.default_rng(0).beta(4 * mean, 4 * (1 - mean))
    grown = fitted(
        "mixed",
        lambda: bf.extend(
            bank, 5 * scores["correct"][:14].to_pandas(), score_range={"judge": (0, 5)}, folds=2
        ),
    )
    return grown, bf.read_responses([world[["correct", "trials"]], scores]).isel(model=slice(60, 80))


def test_results_are_also_in_the_users_units(bank_graded, grades):
    table = bf.score(bank_graded, grades)
    np.testing.assert_allclose(table["score"], grades.mean(axis="columns"), atol=1e-5)
    tables = {
        ("accuracy", "score", 1): [
            bf.replay(bank_graded, grades, max_items=8),
            bf.curve(bank_graded, grades, max_items=8),
        ],
        ("estimate", "score", 1): [bf.leaderboard(bank_graded, grades)],
        ("difference", "score_difference", 0): [
            bf.compare(bank_graded, grades),
            bf.compare(None, bf.read_responses(grades, score_range=(1, 10))),
            bf.gate(bank_graded, grades[:1], grades[1:], max_items=8).to_frame(),
        ],
    }
    for (source, name, low), found in tables.items():
        for table in found:
            for end in ("", "_lower", "_upper"):
                np.testing.assert_allclose(table[name + end], low + 9 * table[source + end], atol=1e-9)
    assert "score" not in bf.leaderboard(bank_graded, grades, on="ability")


@pytest.mark.parametrize(
    ("name", "answer", "cell"),
    [
        ("graded", 10, (1, 1)),
        ("graded", 1, (0, 1)),
        ("graded", np.float32(5.5), (0.5, 1)),
        ("graded", [10, None, 5.5], (1.5, 2)),
        ("graded", (21, 3), (2, 3)),
        ("trials", 0.6, (3, 5)),
        ("trials", True, (1, 1)),
        ("trials", 1.0, (1, 1)),
        ("trials", 0.0, (0, 1)),
        ("trials", (2, 7), (2, 7)),
        ("trials", np.array([True, False, True]), (2, 3)),
    ],
)
def test_each_form_of_an_outcome_is_read_and_saved(request, name, answer, cell, tmp_path):
    bank = request.getfixturevalue(f"bank_{name}")
    test = bf.AdaptiveTest(bank)
    test.tell("sim/0", answer)
    test.save(tmp_path / "test.json")
    assert bf.AdaptiveTest.resume(bank, tmp_path / "test.json").result(warn=False).answers == [cell]


@pytest.mark.parametrize(
    ("name", "answer", "message"),
    [
        ("bank_graded", 0.5, "'sim/0' must be a score from 1 to 10, not 0.5"),
        ("bank_graded", "7", "from 1 to 10"),
        ("bank_graded", [7, 11], "from 1 to 10, not 11"),
        ("bank_graded", (7, 3), "could be two scores"),
        ("bank_trials", (6, 5), "a count from 0 to 5"),
        ("bank_trials", 1.5, "True, False or None"),
        ("bank", 0.6, "calibrated with their range"),
    ],
)
def test_an_outcome_that_does_not_fit_is_refused(request, name, answer, message):
    with pytest.raises(bf.InputError, match=message):
        bf.AdaptiveTest(request.getfixturevalue(name)).tell("sim/0", answer)


def test_rescaled_scores_that_fit_the_range_are_noted(exact_bank, judged):
    with pytest.warns(bf.BayesfluidWarning, match="no score above 1"):
        bf.evaluate(exact_bank(judged), lambda ids: dict.fromkeys(ids, 0.8), max_items=6)


def test_a_binary_bank_grows_by_a_graded_benchmark(bank, mixed):
    grown, new = mixed
    assert (grown.scale_id, grown.scoring.format_version) == (bank.scale_id, 2)
    dispersion = grown.scoring["dispersion"].groupby("benchmark").mean().to_series()
    assert dispersion.to_dict() == pytest.approx({"sim": 1, "judge": 0.2}, abs=0.04)
    table = bf.replay(grown, new, max_items=15, batch_size=6, target="accuracy").set_index("benchmark")
    truth = 5 * rates(new)[:, new["benchmark"] == "judge"].mean(axis=1)
    own = table.loc["judge"]
    assert ((own["score_lower"] <= truth) & (truth <= own["score_upper"])).mean() >= 0.75
    assert table.loc[["sim", "overall"], "score"].isna().all()


@pytest.mark.parametrize("name", ["graded", "trials", "3pl"])
def test_a_bank_keeps_its_kind_as_it_is_refreshed(request, name):
    bank, world = (request.getfixturevalue(f"{part}_{name}") for part in ("bank", "world"))
    fresh = bf.refresh(bank, world.isel(model=slice(60, 100)), folds=0)
    assert (type(fresh.curves.kind), fresh.curves.ranges) == (type(bank.curves.kind), bank.curves.ranges)
    before, after = bf.item_parameters(bank), bf.item_parameters(fresh)
    assert list(after) == list(before)
    own = [column for column in ("dispersion", "dependence") if column in before]
    assert after[own].mean().tolist() == pytest.approx(before[own].mean().tolist(), abs=0.05)
    if name == "3pl":
        floor = fresh.group("posterior")["guessing"].mean("item")
        assert abs(after["guessing"].mean() - world["true_guessing"].mean()) < Z * floor.std()
    later = world.isel(model=slice(100, 120))
    assert np.abs(bf.score(fresh, later)["ability"] - bf.score(bank, later)["ability"]).mean() < 0.12


def test_floors_are_exported_and_imported(bank_3pl, tmp_path):
    bf.export_bank(bank_3pl, tmp_path / "abc.csv")
    back = bf.import_bank(tmp_path / "abc.csv")
    at = np.array([-3.0])
    np.testing.assert_allclose(back.curves.chance(at), bank_3pl.point_curves.chance(at), atol=1e-5)
    assert back.curves.chance(at).min() > 0.1
    table = pd.DataFrame({"a": [1.0, 1.2], "b": [0.0, 1.0], "c": [0.0, 0.0]}, ["q1", "q2"])
    assert "guessing" not in bf.import_bank(table).scoring
    with pytest.raises(bf.InputError, match="'q2' has c = '25"):
        bf.import_bank(table.assign(c=[0.2, 25]))


def test_what_a_kind_cannot_do_is_said(bank_graded, world_graded, world_3pl, tmp_path):
    with pytest.raises(bf.InputError, match="floor is for right-or-wrong answers"):
        bf.calibrate(world_graded, kind="3pl")
    with pytest.raises(bf.InputError, match="'options' must be a number of at least 2"):
        bf.calibrate(world_3pl.assign_coords(options=world_3pl["options"] * 0), kind="3pl")
    with pytest.raises(bf.InputError, match="are graded"):
        bf.pass_at_k(bank_graded, world_graded, 2)
    with pytest.warns(bf.BayesfluidWarning, match="no range of scores"):
        bf.export_bank(bank_graded, tmp_path / "ab.csv")


def test_a_bank_with_an_impossible_dispersion_is_damaged(bank_graded, tmp_path):
    scoring = bank_graded.scoring
    bf.ItemBank({"scoring": scoring.assign(dispersion=-scoring["dispersion"])}).save(tmp_path / "bad.nc")
    with pytest.raises(bf.InputError, match="'dispersion' is missing or invalid"):
        bf.load_bank(tmp_path / "bad.nc")


def test_the_prior_predicts_scores_of_the_right_kind(world_graded):
    with bf.build_model(world_graded.isel(model=slice(25), item=slice(10))):
        drawn = pm.sample_prior_predictive(5, random_seed=0, compile_kwargs={"mode": "FAST_COMPILE"})
    scores = drawn["prior_predictive"]["correct"].values
    assert scores.shape == (1, 5, 25, 10)
    assert 0 <= scores.min() < np.median(scores) < scores.max() <= 1


def test_commands_take_a_range_once(bank_graded, grades, tmp_path):
    bank_graded.save(tmp_path / "bank.nc")
    grades.to_csv(tmp_path / "new.csv")
    paths = [str(tmp_path / name) for name in ("bank.nc", "new.csv", "out.csv")]
    done = CliRunner().invoke(app, ["score", *paths[:2], "-o", paths[2]])
    assert done.exit_code == 0, done.output
    np.testing.assert_allclose(pd.read_csv(paths[2])["score"], grades.mean(axis="columns"), atol=1e-4)


@pytest.mark.parametrize("name", ["graded", "3pl"])
def test_a_report_is_written(request, name, tmp_path):
    bank, world = (request.getfixturevalue(f"{part}_{name}") for part in ("bank", "world"))
    bf.write_report(bank, tmp_path / "report.html", responses=world.isel(model=slice(60, 64)))
    assert bank.bank_id in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_model_of_ones_own_observes_graded_scores(bank_graded):
    def builder(responses):
        with pm.Model() as model:
            bf.observe(responses, bf.latent_prior(responses), *bf.item_prior(responses))
        return model

    own = bf.calibrate(bank_graded.responses.sortby(["model", "item"]), model=builder, folds=0)
    assert own.curves.ranges == bank_graded.curves.ranges
    ours, theirs = (
        bank.group("posterior")["intercept"].std(["chain", "draw"]).mean() for bank in (own, bank_graded)
    )
    assert ours / theirs == pytest.approx(1, abs=0.05)
