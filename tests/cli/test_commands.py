import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import bayesfluid as bf
from bayesfluid.cli import app
from bayesfluid.responses import read_table


def run(line, code=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def starred(*names):
    return [name + end for name in names for end in ("", "_lower", "_upper")]


@pytest.fixture(autouse=True)
def files(bank, world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bank.save("bank.nc")
    world["correct"].to_pandas()[60:63].set_axis(["=1+1", "[red]b", "NA"]).rename_axis("model").to_csv(
        "new.csv"
    )


@pytest.mark.parametrize(
    ("line", "columns", "rows"),
    [
        ("items bank.nc", ["item", "benchmark", *starred("discrimination", "difficulty", "intercept")], 200),
        (
            "evaluate bank.nc new.csv --width 0.9",
            ["model", "benchmark", "n_items", "stop_reason", "scale_id"],
            3,
        ),
        (
            "score bank.nc new.csv",
            ["model", "benchmark", "n_items", *starred("ability", "accuracy"), "scale_id"],
            3,
        ),
        ("anchors bank.nc -n 7", ["item", "benchmark", "weight"], 7),
        ("drift bank.nc new.csv", ["item", *starred("shift"), "flagged"], 200),
    ],
)
def test_columns_written(line, columns, rows):
    run(f"{line} -o out.csv")
    assert pd.read_csv("out.csv", keep_default_na=False)[columns].shape == (rows, len(columns))


def test_evaluate_is_replay_and_ids_stay_text(bank):
    printed = run("evaluate bank.nc new.csv --max-items 9 --target accuracy --prob 0.8 -o out.csv").stdout
    table, written = (
        bf.replay(bank, "new.csv", max_items=9, target="accuracy", prob=0.8),
        read_table("out.csv"),
    )
    assert written["model"].tolist() == ["=1+1", "[red]b", "NA"]
    assert written["accuracy_upper"].astype(float).tolist() == pytest.approx(table["accuracy_upper"].tolist())
    assert list(map(json.loads, written["items"])) == table["items"].tolist()
    assert "[red]b" in printed
    assert "80% intervals" in printed


def test_anchors_feed_score_and_a_list_feeds_exclude_and_drop():
    run("anchors bank.nc -n 12 -o anchors.csv")
    run("score bank.nc new.csv --anchors anchors.csv -o a.csv")
    run("score bank.nc new.csv --exclude anchors.csv -o b.csv")
    assert [set(pd.read_csv(name)["n_items"]) for name in ("a.csv", "b.csv")] == [{12}, {188}]
    kept = next(
        item for item in bf.load_bank("bank.nc").items if item not in set(read_table("anchors.csv")["item"])
    )
    assert "calibrate > revise" in run(f"revise bank.nc --drop anchors.csv --drop {kept} -o less.nc").stdout
    assert len(bf.load_bank("less.nc").items) == 187


def test_info_prints_the_cross_validation():
    printed = run("info bank.nc").stdout
    assert all(words in printed for words in ("Converged", "random items", "held the truth"))


def test_export_then_import():
    run("export bank.nc -o fluid.csv")
    assert "raw" in run("import fluid.csv -o fluid.nc").stdout
    assert "intervals are raw" in run("evaluate fluid.nc new.csv --method fluid --max-items 5").stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("calibrate new.csv -o nowhere/a.nc", "Cannot write"),
        ("calibrate new.csv -o a.nc --dimensions two", "'auto'"),
        ("extend bank.nc new.csv -o bank.nc", "one of the inputs"),
        ("score new.csv new.csv", "not a bank"),
        ("score missing.nc new.csv", "no bank file"),
        ("evaluate bank.nc new.csv --width -1", "width"),
        ("revise bank.nc --drop nope -o a.nc", "Cannot drop 'nope'"),
    ],
)
def test_bad_input_exits_2_with_one_message(line, message):
    result = run(line, 2)
    assert result.stdout == ""
    assert message in result.stderr.splitlines()[-1]
    assert result.stderr.count("Error:") == 1
