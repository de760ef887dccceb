import pickle
from concurrent.futures import Executor

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import bayesfluid as bf
from bayesfluid.backtest import run
from bayesfluid.backtest.advice import advice
from bayesfluid.backtest.methods import METHODS
from bayesfluid.cli import app
from tests.tolerance import Z

QUICK = {"budgets": [10], "folds": 2, "methods": ["random", "ridge", "bayesfluid-anchors"]}


class Elsewhere(Executor):
    """Pickles each job and runs the last first, as a cluster might."""

    def map(self, function, jobs):
        return [pickle.loads(pickle.dumps(function))(pickle.loads(pickle.dumps(job))) for job in jobs[::-1]][
            ::-1
        ]


@pytest.fixture
def fits(monkeypatch, exact_bank, world_suite):
    """Put the true parameters in the sampler's place, and list what each fit was shown."""
    shown = []

    def fit(responses, *_):
        shown.append(responses)
        return exact_bank(
            world_suite.sel(model=responses["model"], item=responses["item"]).isel(dimension=[0])
        )

    monkeypatch.setattr(run, "fit_bank", fit)
    return shown


@pytest.fixture
def suite(world_suite):
    return world_suite[["correct", "trials"]].isel(model=slice(24))


def test_a_real_backtest_from_the_command_line(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    right = world["correct"].to_pandas()
    right[:112].to_csv("pool.csv")
    right[112:].iloc[np.argsort(world["true_latent"][112:, 0].to_numpy())[::6]].to_csv("run.csv")
    pd.DataFrame({"item": right.columns[:20]}).to_csv("some.csv", index=False)
    flags = "--budgets 20 --folds 2 --checkpoints run.csv --item-list some.csv --flawed some.csv --error 0.05"
    done = CliRunner().invoke(app, f"backtest pool.csv {flags} --draws 100 --tune 150 -o out.csv")
    assert done.exit_code == 0, done.output
    assert done.stdout.splitlines()[-1].startswith("For a mean error of 5 points on 'sim', you need")
    table = pd.read_csv("out.csv", index_col="method")
    assert list(table.index) == [*METHODS, "list:some.csv"]
    assert (table["n_models"] == 112).all()
    # The mean of n absolute normal errors has a relative standard error of 0.75 / sqrt(n).
    assert table["error"]["bayesfluid-accuracy"] < 0.72 * table["error"]["random"] * (1 + Z * 0.75 / 112**0.5)
    assert table["items_needed"]["bayesfluid-accuracy"] < table["items_needed"]["random"]
    assert table["coverage"]["bayesfluid-accuracy"] > 0.8
    assert table["variance"]["all"] < table["variance"]["random"]
    assert table["saturation"]["all"] > 0.95
    assert table["mislabels"]["list:some.csv"] == 20


def test_each_family_is_held_out_whole_and_each_benchmark_alone(fits, suite):
    table = bf.run_backtest(suite, **QUICK)
    assert [set(fit["benchmark"].to_numpy()) for fit in fits] == [{"code"}] * 2 + [{"math"}] * 2
    assert not set(fits[0]["family"].to_numpy()) & set(fits[1]["family"].to_numpy())
    errors = table.pivot(index="method", columns="benchmark", values="error")
    np.testing.assert_allclose(errors["overall"], (errors["code"] + errors["math"]) / 2)
    assert table["validity"].notna().all()
    assert table["variance"].isna().all()


def test_neither_an_executor_nor_the_order_of_the_table_changes_anything(fits, suite):
    turned = suite.isel(model=slice(None, None, -1), item=slice(None, None, -1))
    pd.testing.assert_frame_equal(
        bf.run_backtest(suite, **QUICK),
        bf.run_backtest(turned, executor=Elsewhere(), **QUICK),
        check_exact=True,
    )


def test_a_model_without_a_full_score_is_not_tested(fits, suite):
    asked = np.ones(suite["trials"].shape, bool)
    asked[0, :40] = False
    with pytest.warns(bf.BayesfluidWarning, match="'lab-0/model-0' answered under 90% of 'code'"):
        table = bf.run_backtest(suite * asked, **QUICK)
    assert table.groupby("benchmark")["n_models"].max().to_dict() == {"code": 23, "math": 24, "overall": 24}


def test_bad_input_is_refused_before_any_fit(fits, suite):
    for responses, settings, message in [
        (suite.isel(model=slice(4)), {}, "every model is of 'lab-0'"),
        (suite.isel(model=slice(5)), {}, "needs more models"),
        (suite, {"budgets": [80]}, "smallest budget"),
        (suite, {"budgets": []}, "at least one budget"),
        (suite, {"budgets": [2.5]}, "whole number"),
        (suite, {"methods": ["magic"]}, "method must be one of"),
        (suite, {"methods": []}, "at least one method"),
        (suite, {"item_lists": {"random": ["code/1"]}}, "not a method's"),
        (suite, {"item_lists": {"mine": ["other/1"]}}, "No id in the list 'mine'"),
        (suite, {"item_lists": {"mine": []}}, "is empty"),
        (suite, {"checkpoints": suite.isel(model=[0])}, "at least three"),
        (suite, {"error": 2}, "Two points is 0.02"),
        (suite, {"folds": 1}, "folds"),
        (suite, {"budget": 10}, "budget"),
    ]:
        with pytest.raises(bf.InputError, match=message):
            bf.run_backtest(responses, **settings)
    assert not fits


def test_spoilt_models_get_rows_of_their_own(fits, suite):
    settings = {"budgets": [30], "folds": 2, "methods": ["ridge", "bayesfluid-sampled"]}
    table = bf.run_backtest(suite, spoilt=True, **settings)
    real = table.query("fault == 'none'").drop(columns="fault")
    pd.testing.assert_frame_equal(real, bf.run_backtest(suite, **settings))
    overall = table.query("benchmark == 'overall'").set_index(["method", "fault"])
    assert overall.loc["ridge", "error"].nunique() == 3
    assert (overall.loc["bayesfluid-sampled", "coverage"] > 0.75).all()


def test_a_few_models_give_no_advice(fits, suite):
    table = bf.run_backtest(
        suite.isel(model=slice(8)).assign_coords(family=("model", list("abcdefgh"))), **QUICK
    )
    assert table["error"].notna().all()
    assert table["items_needed"].isna().all()
    assert {sentence[:13] for sentence in advice(table, 0.02)} == {"Only 8 models"}


def test_runs_of_one_model_are_sent_to_plan(fits, suite):
    chance = suite["correct"].mean("model").to_numpy()
    reruns = np.random.default_rng(0).random(suite["correct"].shape) < chance
    with pytest.warns(bf.BayesfluidWarning, match="use plan"):
        table = bf.run_backtest(suite.assign(correct=suite["correct"].copy(data=reruns.astype(int))), **QUICK)
    assert table["items_needed"].isna().all()
    assert advice(table, 0.02) == []
