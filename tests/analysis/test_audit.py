import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from typer.testing import CliRunner

import bayesfluid as bf
from bayesfluid.analysis import flaws
from bayesfluid.analysis.evidence import family_weights
from bayesfluid.cli import app


@pytest.fixture(scope="module")
def whole(exact_bank):
    """A bank of true parameters that also holds its answers."""

    def make(world):
        answers = world[["correct", "trials"]].reset_coords(drop=True).drop_attrs()
        return bf.ItemBank(exact_bank(world).groups | {"observed_data": answers})

    return make


@pytest.fixture(scope="module")
def spoilt():
    return bf.simulate(80, 400, flawed=0.05, seed=7)


def by_item(bank, *more, **options):
    return bf.audit(bank, *more, **options).set_index("item").loc[bank.items]


def test_wrong_keys_are_flagged_first_with_few_false_flags(whole, spoilt):
    table = bf.audit(whole(spoilt))
    wrong = table["item"].map(spoilt["true_flawed"].to_series())
    assert table["suspicion"].is_monotonic_decreasing
    assert table["flagged"][wrong].mean() >= 0.9
    assert wrong[table["flagged"]].mean() >= 0.8
    assert table["reason"][0].startswith("stronger models do worse")
    assert table["prob_low_discrimination"][wrong].median() > 0.99
    assert table["prob_low_discrimination"][~wrong].median() < 0.01


def test_slopes_of_either_sign_are_recovered(whole, spoilt):
    truth = spoilt["true_slope"][:, 0] * np.where(spoilt["true_flawed"], -1, 1)
    assert np.abs(by_item(whole(spoilt))["discrimination"] - truth.to_numpy()).mean() < 0.33


@pytest.mark.parametrize("models", [14, 100])
def test_under_one_percent_of_sound_items_are_flagged(whole, models):
    assert bf.audit(whole(bf.simulate(models, 600, seed=models)))["flagged"].mean() < 0.01


def test_the_false_flags_allowed_and_the_prior_both_count(whole):
    bank = whole(bf.simulate(14, 400, flawed=0.05, seed=1))
    strict, loose = (bf.audit(bank, false_flags=share).query("flagged") for share in (0.2, 0.7))
    assert 0 < len(strict) < len(loose)
    assert 1 - strict["suspicion"].mean() <= 0.2
    assert bf.audit(bank, flawed_share=0.005)["suspicion"].sum() < bf.audit(bank)["suspicion"].sum() / 2


@pytest.mark.parametrize(("shift", "verdict"), [(3.0, "suspect"), (-4.0, "hard")])
def test_an_item_that_all_fail_is_suspect_only_among_easy_items(whole, shift, verdict):
    world = bf.simulate(60, 200, seed=2)
    world["true_intercept"] += shift
    logit = world["true_latent"].values @ world["true_slope"].values.T + world["true_intercept"].values
    world["correct"][:] = np.random.default_rng(0).logistic(size=logit.shape) < logit
    world["correct"][:, 0] = 0
    assert by_item(whole(world))["verdict"].iloc[0] == verdict


def test_too_few_answers_are_never_suspect(whole, spoilt):
    world, (first, second, *_) = spoilt.copy(deep=True), np.flatnonzero(spoilt["true_flawed"])
    ends = np.argsort(world["true_latent"].values[:, 0])
    for name in ("correct", "trials"):
        world[name][ends[4:-5], first] = world[name][:, second] = 0
    rows = by_item(whole(world)).iloc[[first, second]]
    assert rows["reason"].tolist() == ["too few answers to tell (9)", "too few answers to tell (0)"]
    assert not rows["flagged"].any()
    assert rows["suspicion"].iloc[0] > 0.5
    assert rows["suspicion"].iloc[1] == pytest.approx(0.05)


def test_copies_of_a_model_count_once():
    residual = np.random.default_rng(0).normal(size=(6, 5000))
    family = np.array(list("aaaabc"))
    assert family_weights(residual, family) == pytest.approx(1, abs=0.05)
    residual[:4] = residual[0]
    assert family_weights(residual, family) == pytest.approx([0.25] * 4 + [1, 1])


def test_the_gradient_of_the_population_is_exact():
    likelihood, at = np.random.default_rng(0).random((5, 55**2)) ** 20, np.array([0.5, 0.3, -0.4, -0.7, 0.1])
    numerical = approx_fprime(at, lambda values: flaws._loss(values, likelihood, 0.2)[0])
    assert flaws._loss(at, likelihood, 0.2)[1] == pytest.approx(numerical, abs=1e-4)


def test_duplicates_share_text_or_an_improbable_pattern(whole):
    world = bf.simulate(120, 100, seed=3)
    middling = int(np.abs(world["correct"].mean("model").values[:50] - 0.5).argmin())
    world["correct"][:, 60] = world["correct"][:, middling]
    world["correct"][:, [70, 71]] = 1
    text = np.full(100, "", object)
    text[[80, 81, 82]] = "Two  plus two?", "two plus two?", "Two plus three?"
    table = by_item(whole(world.assign_coords(text=("item", text))))
    assert table["duplicate_of"][lambda ids: ids != ""].to_dict() == {
        "sim/60": f"sim/{middling}",
        "sim/81": "sim/80",
    }
    assert table["reason"]["sim/81"].endswith("the same text as sim/80")


def test_a_compact_bank_warns_until_it_is_given_its_answers(exact_bank, whole, spoilt):
    with pytest.warns(bf.BayesfluidWarning, match="compact"):
        alone = by_item(exact_bank(spoilt))
    assert np.corrcoef(alone["discrimination"], spoilt["true_slope"][:, 0])[0, 1] > 0.85
    shuffled = spoilt.isel(model=slice(None, None, -1), item=slice(None, None, -1))
    pd.testing.assert_frame_equal(bf.audit(exact_bank(spoilt), shuffled), bf.audit(whole(spoilt)))


def test_new_models_add_evidence(whole, spoilt):
    bank = whole(spoilt.isel(model=slice(8)))
    table = by_item(bank, spoilt.isel(model=slice(8, None)))
    assert set(bf.audit(bank)["verdict"]) == {"too few answers"}
    assert set(table["n_models"]) == {80}
    assert table["flagged"][spoilt["true_flawed"].values].mean() >= 0.9


def test_each_benchmark_is_judged_along_its_own_ability(whole):
    world = bf.simulate(80, 100, dimensions=2, benchmarks=["a", "b"], flawed=0.05, seed=4)
    flagged, wrong = by_item(whole(world))["flagged"], world["true_flawed"].values
    assert flagged[wrong].mean() >= 0.8
    assert flagged[~wrong].mean() < 0.02


@pytest.mark.parametrize("options", [{"false_flags": 0}, {"false_flags": "few"}, {"flawed_share": 5}])
def test_bad_shares_are_refused(whole, spoilt, options):
    with pytest.raises(bf.InputError, match=next(iter(options))):
        bf.audit(whole(spoilt), **options)


def test_the_command_shows_text_safely_and_writes_what_exclude_takes(whole, spoilt, tmp_path):
    bank = whole(spoilt.assign_coords(text=("item", [f"=Question {at}\x1b[2J" for at in range(400)])))
    bank.save(tmp_path / "bank.nc")
    ran = CliRunner().invoke(app, ["audit", str(tmp_path / "bank.nc"), "-o", str(tmp_path / "audit.csv")])
    table = pd.read_csv(tmp_path / "audit.csv")
    assert ran.exit_code == 0
    assert f"=Question {table['item'][0][4:]}\\x1b" in ran.stdout
    assert table["text"].str.startswith("'=").all()
    test = bf.AdaptiveTest(bank, max_items=400, exclude=tmp_path / "audit.csv")
    assert set(test.ask(400)) == set(table["item"][~table["flagged"]]) != set(bank.items)


def test_the_command_takes_text_from_an_items_table(whole, spoilt, tmp_path):
    whole(spoilt).save(tmp_path / "bank.nc")
    wrong = spoilt["item"].values[spoilt["true_flawed"].values]
    pd.DataFrame({"item": wrong, "text": "Why is the sky green?"}).to_csv(tmp_path / "items.csv", index=False)
    ran = CliRunner().invoke(
        app, ["audit", str(tmp_path / "bank.nc"), "--items", str(tmp_path / "items.csv")]
    )
    assert "Why is the sky green?" in ran.stdout
