import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from typer.testing import CliRunner

import bayesfluid as bf
from bayesfluid.bank.inputs import item_ids
from bayesfluid.cli import app
from benchmarks.leaks import count_flags, plant, shuffled_flags
from tests.tolerance import assert_rate_below


@pytest.fixture(scope="module")
def clean():
    return bf.simulate(96, 400, seed=11).assign_coords(family=("model", list("abcdef") * 16))


def shifted(world, effects):
    """With family a's answers drawn again, at these shifts of the items' logits."""
    logit = world["true_latent"].values @ world["true_slope"].values.T + world["true_intercept"].values
    logit += (world["family"].values == "a")[:, None] * effects
    right = np.random.default_rng(0).random(logit.shape) < expit(logit)
    return world.assign(correct=world["correct"].copy(data=right.astype("i1")))


def test_leaks_are_flagged_with_the_stated_share_of_false_flags(whole, clean):
    pool, leaked = plant(clean, "a", 0, 0.5, 1)
    table = bf.audit(whole(pool), by="family")
    assert list(table)[:2] == ["item", "family"]
    assert table["suspicion"].is_monotonic_decreasing
    counts = count_flags(table, "a", leaked)
    assert counts["found"] >= 16
    assert counts["other in family"] + counts["elsewhere"] <= 0.2 * table["flagged"].sum()
    assert (table["effect_lower"].head(16) > 2).all()
    assert sum(shuffled_flags(whole(pool), seed) for seed in range(3)) <= 1


def test_the_quirks_that_relatives_share_are_not_leaks_and_are_estimated(whole, clean):
    effects = np.random.default_rng(1).normal(0, 1.2, 400)
    table = bf.audit(whole(shifted(clean, effects)), by="family")
    assert table["flagged"].sum() <= 2
    own = table[table["family"] == "a"].set_index("item").loc[clean["item"].values]
    held = (own["effect_lower"] < effects) & (effects < own["effect_upper"])
    assert held.mean() == pytest.approx(0.9, abs=3 * np.sqrt(0.09 / 400))
    assert np.corrcoef(own["effect"], effects)[0, 1] > 0.7


def test_items_that_break_for_one_group_have_negative_effects(whole, clean):
    is_broken = clean["correct"].mean("model").to_series().rank(method="first").to_numpy() > 390
    flagged = bf.audit(whole(shifted(clean, -20.0 * is_broken)), by="family", false_flags=0.01).query(
        "flagged"
    )
    found = flagged["item"].isin(clean["item"].values[is_broken]) & (flagged["family"] == "a")
    assert found.sum() == 10
    assert_rate_below(~found, 0.01)
    assert (flagged["effect_upper"][found] < -3).all()


def test_a_group_of_strong_models_is_not_suspect(whole, clean):
    is_strong = clean["true_latent"].values[:, 0] > 0.8
    models = pd.DataFrame({"model": clean["model"], "Size Class": np.where(is_strong, "large", "")})
    table = bf.audit(whole(clean), by="Size Class", models=models)
    assert set(table["Size Class"]) == {"large"}
    assert_rate_below(table["flagged"], 0.001)


def test_a_group_of_new_models_is_judged_against_the_pool(whole, clean):
    pool, leaked = plant(clean, "a", 0, 0.5, 1)
    is_new = pool["family"].values == "a"
    table = bf.audit(whole(pool.isel(model=~is_new)), pool.isel(model=is_new), by="family")
    assert count_flags(table, "a", leaked)["found"] >= 16


def test_the_command_takes_a_compact_bank_with_its_answers(exact_bank, whole, clean, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pool, leaked = plant(clean, "a", 0, 0.5, 1)
    exact_bank(pool).save("bank.nc")
    pool["correct"].to_pandas().iloc[::-1, ::-1].to_csv("pool.csv")
    pool["family"].to_series().rename("lab").to_csv("models.csv")
    flags = ["--by", "lab", "--models", "models.csv", "-o", "leaks.csv"]
    assert "Give the models' responses" in CliRunner().invoke(app, ["audit", "bank.nc", *flags]).stderr
    ran = CliRunner().invoke(app, ["audit", "bank.nc", "pool.csv", *flags])
    assert ran.exit_code == 0, ran.output
    written = pd.read_csv("leaks.csv").query("flagged")
    assert set(leaked) <= set(written["item"])
    assert f"a: {(written['effect'] > 0).sum()} items are easier" in ran.stdout
    assert item_ids("leaks.csv") == written["item"].unique().tolist()  # What --exclude and --drop take.


@pytest.mark.parametrize("design", [{"trials": 4}, {"score_range": (1, 10)}, {"benchmarks": ("x", "y")}])
def test_other_kinds_of_bank_with_gaps_raise_no_flags(whole, design):
    world = bf.simulate(48, 100, seed=3, **design)
    asked = np.random.default_rng(0).random(world["trials"].shape) < 0.9
    world = world.assign(correct=world["correct"] * asked, trials=world["trials"] * asked)
    table = bf.audit(whole(world), by="family")
    assert table["n_models"].min() == 3
    assert_rate_below(table["flagged"], 0.001)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "size"}, "They have 'family'"),
        ({"by": "family", "verdicts": {"sim/1": True}}, "takes neither"),
        ({"by": "lab", "models": pd.DataFrame({"model": ["x"], "lab": ["y"]})}, "names none"),
        ({"models": pd.DataFrame({"model": ["x"]})}, "Name its column"),
    ],
)
def test_bad_groupings_are_refused(whole, clean, options, message):
    with pytest.raises(bf.InputError, match=message):
        bf.audit(whole(clean), **options)


def test_groups_too_small_to_judge_are_refused(whole, clean):
    with pytest.raises(bf.InputError, match="3 of its models"):
        bf.audit(whole(clean.assign_coords(family=("model", clean["model"].values))), by="family")
