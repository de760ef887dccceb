"""Covariates by formula: their effects, their use as priors, and their design as plain data."""

import formulaic
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import bayesfluid as bf
from bayesfluid.analysis.effects import _references
from bayesfluid.bank.lookup import Lookup, design_at, dump_lookups, load_lookups
from bayesfluid.calibration.formulas import covariates_of, read_formula
from bayesfluid.cli import app
from bayesfluid.irt.align import align
from bayesfluid.irt.design import Design
from benchmarks.workbench import FORMULAS, recovered
from tests.tolerance import assert_coverage, assert_mean_below

SAMPLE = ["chain", "draw"]


def test_effects_are_recovered_with_their_stated_coverage():
    found = pd.concat([recovered(seed) for seed in range(1, 8)])
    assert len(found) == 56
    assert found["holds"].mean() >= 0.78  # Three standard errors below 0.9.
    z = (found["effect"] - found["truth"]) / (found["effect_upper"] - found["effect_lower"]) * 2 * 1.645
    assert 0.7 < np.sqrt((z**2).mean()) < 1.3  # So the intervals are not too wide either.


def test_a_compact_bank_gives_the_table_the_plot_and_the_command(bank_covariates, tmp_path):
    assert bank_covariates.convergence["problems"] == []
    bank_covariates.save(tmp_path / "small.nc", compact=True)
    table = bf.effects(tmp_path / "small.nc")
    assert table["quantity"].tolist() == ["difficulty"] * 3 + ["discrimination"] * 3 + ["ability"] * 2
    assert table["prob_positive"][[0, 4, 6]].min() > 0.99
    assert "80% intervals" in bf.plots.effects(bf.effects(bank_covariates, prob=0.8)).get_supxlabel()
    assert "subject = art" in bf.plots.effects(table).get_supxlabel()
    assert [len(axes.get_yticks()) for axes in bf.plots.effects(table).axes] == [3, 3, 2]
    plt.close("all")
    assert "np.log(parameters)" in CliRunner().invoke(app, ["effects", str(tmp_path / "small.nc")]).stdout


def test_the_command_hands_on_its_formulas(example_files):
    for flag in ("--item-formula", "--model-formula"):
        result = CliRunner().invoke(app, ["calibrate", "pool.csv", "-o", "x.nc", flag, "colour"])
        assert result.exit_code == 2
        assert f"{flag[2:].replace('-', '_')} 'colour'" in result.output


@pytest.mark.parametrize(
    "formula",
    ["subject * np.log(length)", "C(subject, contr.sum) + C(options)", "bs(length, df=4) + scale(options)"],
)
def test_the_stored_tables_give_new_rows_what_the_formula_would(world_covariates, formula):
    world = world_covariates.assign_coords(options=("item", np.resize([4.0, 5, 10], 240))).sortby("length")
    is_new = np.arange(240) % 7 == 3
    old, new = (covariates_of(world.isel(item=rows), "item") for rows in (~is_new, is_new))
    terms = read_formula(formula, world.isel(item=~is_new), "item")
    matrix = formulaic.model_matrix(formula, old)
    wanted = (matrix.model_spec.get_model_matrix(new) - matrix.mean())[terms.columns["item_term"].values]
    np.testing.assert_allclose(design_at(load_lookups(dump_lookups(terms.lookups)), new), wanted, atol=2e-3)


def test_models_that_lack_a_covariate_share_an_effect_of_their_own(world_covariates):
    sizes = world_covariates["parameters"].where(np.arange(120) >= 10)
    with pytest.warns(bf.BayesfluidWarning, match="10 models .* lack a value of 'parameters'"):
        terms = read_formula("np.log(parameters)", world_covariates.assign_coords(parameters=sizes), "model")
    assert terms.columns["model_term"].values.tolist() == ["np.log(parameters)", "unknown"]
    assert not terms.columns[:10, 0].any()
    rows = design_at(terms.lookups, pd.DataFrame({"parameters": sizes[10:]}))
    np.testing.assert_allclose(rows, terms.columns[10:], atol=0.01)


def test_only_an_incomplete_covariate_is_named_as_lacking(world_covariates):
    gappy = world_covariates.assign_coords(
        parameters=world_covariates["parameters"].where(np.arange(120) > 0)
    )
    with pytest.warns(bf.BayesfluidWarning, match=r"lack a value of 'parameters'\. "):
        read_formula("parameters + tuned", gappy, "model")


@pytest.mark.filterwarnings("ignore:.*lack a value")
@pytest.mark.parametrize(
    ("formula", "wanted"),
    [
        ("subject * length", ["subject = art"] * 2 + [""] + ["subject = art"] * 2),
        ("C(subject, contr.treatment(base='law'))", ["subject = law"] * 2),
        ("C(subject, contr.sum)", ["the mean over subject"] * 2),
        ("C(options)", ["options = 4.0", "those with every covariate"]),
    ],
)
def test_each_level_knows_its_reference(world_covariates, formula, wanted):
    world = world_covariates.assign_coords(options=("item", np.resize([4.0, 10, np.nan, 4], 240)))
    terms = read_formula(formula, world, "item")
    group = terms.columns.to_dataset(name="design").assign_attrs(item_lookups=dump_lookups(terms.lookups))
    assert _references(group, "item") == wanted


@pytest.mark.parametrize("levels", [["False", "True"], ["no", "yes"], [False, True], [0.0, 1.0]])
def test_a_truth_is_one_level_however_it_is_spelt(levels):
    lookup = Lookup({"open": levels}, [], np.array([[-1.0], [1.0]]))
    given = pd.DataFrame({"open": [True, np.True_, "true", 1, False, "No", "maybe", 2, None]})
    np.testing.assert_array_equal(lookup.at(given)[:, 0], [1, 1, 1, 1, -1, -1, np.nan, np.nan, np.nan])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("colour", "names 'colour', and the items have .*'subject'"),
        ("difficulty ~ subject", "no left side"),
        ("subject +", "cannot be used"),
        ("np.log(subject)", "cannot be used"),
        ("np.log(length - 100)", "not finite"),
        ("benchmark", "0 columns that vary"),
        ("1", "no covariate"),
        (["subject"], "must be text"),
    ],
)
def test_a_bad_formula_is_explained(world_covariates, formula, message):
    with pytest.raises(bf.InputError, match=message):
        bf.calibrate(world_covariates, item_formula=formula)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("length + I(2 * length)", "cannot be told from each other"),
        ("np.cumsum(length)", "no smooth function"),
    ],
)
def test_a_doubtful_formula_warns(world_covariates, formula, message):
    with pytest.warns(bf.BayesfluidWarning, match=message):
        read_formula(formula, world_covariates, "item")


@pytest.fixture
def stored(bank_covariates, monkeypatch):
    """The bank as read from its file, where no formula can be parsed."""
    monkeypatch.setattr(formulaic.parser.DefaultFormulaParser, "parse", None)
    with pytest.raises(TypeError):
        formulaic.Formula("x")
    return bank_covariates


@pytest.mark.filterwarnings("ignore:The link of")
def test_covariates_are_the_prior_of_new_items_and_no_formula_is_evaluated(stored, world_covariates):
    more = world_covariates.isel(model=[0, 20, 40], item=slice(150, None))
    errors = []
    for bank in (stored, bf.ItemBank(stored.groups | {"covariates": None})):
        grown = bf.extend(bank, more, folds=0)
        errors.append((grown.scoring["intercept"].values[150:] - more["true_intercept"].values) ** 2)
        if bank is stored:
            pd.testing.assert_frame_equal(bf.effects(grown), bf.effects(stored))
            assert grown.group("covariates").sizes["item"] == 240
    assert errors[0].mean() < 0.9**2 * errors[1].mean()
    assert_mean_below(errors[0] - 0.8**2 * errors[1], 0)


def test_a_new_level_gets_the_average_prior(stored, world_covariates):
    more = world_covariates.isel(model=slice(60), item=slice(150, 180))
    more = more.assign_coords(subject=more["subject"].where(np.arange(30) > 0, "music"))
    with pytest.warns(bf.BayesfluidWarning, match="1 new items .'sim/150'. lack a covariate"):
        design = bf.extend(stored, more, folds=0).group("covariates")["item_design"]
    assert design[150:].any("item_term").values.tolist() == [False] + [True] * 29


@pytest.mark.filterwarnings("ignore:.*(calibrated on|nearer end|as with|as when)")
def test_covariates_are_the_prior_of_a_new_model(stored, world_covariates):
    new = world_covariates.sel(item=stored.items).isel(model=slice(60, None))
    rows = []
    for model in new["model"].values:
        one = new.sel(model=[model])
        given = stored.given(parameters=one["parameters"].item(), tuned=one["tuned"].item())
        rows.append(bf.score(given, one.isel(item=[0, 1])))
    tables = {"given": pd.concat(rows, ignore_index=True), "plain": bf.score(stored, new.isel(item=[0, 1]))}
    assert set(tables["given"]["intervals"]) == {"cross-validated"}
    assert given.bank_id != stored.bank_id
    assert given.scale_id == stored.scale_id
    for name, truth in {
        "ability": new["true_ability"].values,
        "accuracy": new["correct"].mean("item").values,
    }.items():
        errors = {key: np.abs(table[name] - truth).mean() for key, table in tables.items()}
        assert errors["given"] < 0.8 * errors["plain"]
        held = (tables["given"][f"{name}_lower"] <= truth) & (truth <= tables["given"][f"{name}_upper"])
        assert_coverage(held, at_least=True)


def test_a_prior_that_cannot_be_given_is_refused(bank, bank_covariates):
    with pytest.raises(bf.InputError, match="without a model_formula"):
        bank.given(parameters=7)
    with pytest.raises(bf.InputError, match="has no effects"):
        bf.effects(bank)
    with pytest.raises(bf.InputError, match="needs 'parameters', 'tuned'"):
        bank_covariates.given(size=7)
    with pytest.raises(bf.InputError, match=r"cannot be applied: parameters='large' is not a number, [^;]*$"):
        bank_covariates.given(parameters="large", tuned=1)
    with pytest.warns(bf.BayesfluidWarning, match="nearer end"):
        bank_covariates.given(parameters=1e6, tuned=1)
    with pytest.raises(bf.InputError, match="leave out 'item_formula', 'model_formula'"):
        bf.calibrate(bank.responses, model=print, **FORMULAS)


def test_effects_turn_with_the_draws(bank_3d):
    """Two rows of the slopes and of the positions must move as the matrices that they came from."""
    draws = bank_3d.group("posterior").isel(draw=slice(20)).copy(deep=True)
    turns = np.linalg.qr(np.random.default_rng(0).normal(size=(2, 20, 3, 3)))[0].astype("f4") * np.float32(
        [1, 2, 3]
    )
    draws["slope"].values[...] = draws["slope"].values @ turns
    draws["latent"].values[...] = draws["latent"].values @ np.linalg.inv(turns).mT
    for name in ("slope", "latent"):
        draws[f"{name}_effect"] = ((*SAMPLE, "term", "dimension"), draws[name].values[:, :, :2].copy())
    after = align(Design(bank_3d.responses, 3), draws)
    for name in ("slope", "latent"):
        np.testing.assert_allclose(after[f"{name}_effect"], after[name].values[:, :, :2], atol=1e-4)
