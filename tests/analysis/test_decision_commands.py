import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from bayesfluid.cli import app


@pytest.fixture(scope="module")
def folder(tmp_path_factory, exact_bank, world):
    path = tmp_path_factory.mktemp("decisions")
    exact_bank(world).save(path / "bank.nc")
    order = world["true_latent"][:, 0].to_numpy().argsort()[[20, 80, 150, 150, 150, 20, 20]]
    world["correct"].to_pandas().iloc[order].set_axis(pd.Index(list("abcdefg"), name="model")).to_csv(
        path / "run.csv"
    )
    return path


@pytest.fixture
def command(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda line: CliRunner().invoke(app, line)


def written(done):
    assert done.exit_code == 0, done.output
    assert "Warning" not in done.stdout
    return pd.read_csv("out.csv")


def test_compare(command):
    table = written(command("compare bank.nc run.csv --on accuracy -o out.csv"))
    assert list(table)[:8] == [
        *("model_a", "model_b", "benchmark", "quantity"),
        *("difference", "difference_lower", "difference_upper", "prob_a_better"),
    ]
    assert table.query("model_a == 'c'")["prob_a_better"].tolist() == [0.5, 0.5, 1, 1]


def test_leaderboard(command):
    table = written(command("leaderboard bank.nc run.csv -o out.csv"))
    assert table.groupby("group")["model"].sum().tolist() == ["cde", "b", "afg"]


def test_head_to_head(command):
    row = written(command("head-to-head bank.nc run.csv --pair c a --batch-size 4 -o out.csv")).iloc[0]
    assert row[["model_a", "verdict", "stop_reason"]].tolist() == ["c", "better", "decided"]


def test_curve(command):
    done = command("curve bank.nc run.csv --max-items 30 --width 0.1 -o out.csv")
    assert len(json.loads(written(done)["items"][0])) <= 30
    assert done.stdout.splitlines()[-1].endswith("Regression alarm at f.")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare bank.nc run.csv --margin 5", "Two points is 0.02"),
        ("head-to-head bank.nc run.csv", "--pair"),
        ("head-to-head bank.nc run.csv --pair a z", "not 'z'"),
        ("curve bank.nc run.csv --width narrow", "a number or 'gap'"),
        ("backtest run.csv --budgets ten", "whole numbers"),
        ("backtest run.csv -o run.csv", "one of the inputs"),
    ],
)
def test_bad_input_exits_2_with_one_message(command, line, message):
    done = command(line)
    assert (done.exit_code, done.stdout, done.stderr.count("Error:")) == (2, "", 1)
    assert message in done.stderr
