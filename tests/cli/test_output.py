import io
import sys

import numpy as np
import pandas as pd

from bayesfluid.cli.output import note, say, show


def test_intervals_share_a_cell(capsys):
    frame = pd.DataFrame(
        {
            "model": ["a", "模型"],
            "n_items": [5, np.nan],
            "ability": [-0.0001, 1.5],
            "ability_lower": [-1.0, 1.25],
            "ability_upper": [1.0, 2.0],
            "flagged": [True, False],
            "hidden": 0,
        }
    )
    show(frame, None, ["model", "n_items", "ability", "flagged", "absent"], "Title")
    assert capsys.readouterr().out.splitlines() == [
        "Title",
        "model  n_items  ability                flagged",
        "-----  -------  ---------------------  -------",
        "a            5  0.000 [-1.000, 1.000]  yes",
        "模型         -  1.500 [ 1.250, 2.000]  no",
    ]


def test_ids_are_whole_and_inert(capsys):
    long = "org/" + "x" * 200
    show(pd.DataFrame({"model": [long, "[red]:smile:\x1b[2J\r\n\u202e"]}), None)
    note("\x1b]0;title\x07")
    out, err = capsys.readouterr()
    assert out.splitlines()[2:] == [long, r"[red]:smile:\x1b[2J\r\n\u202e"]
    assert err == "\\x1b]0;title\\x07\n"


def test_a_long_table_is_cut_on_screen_only(capsys, tmp_path):
    frame = pd.DataFrame({"item": [f"q{i}" for i in range(5000)], "value": -0.123456789})
    show(frame, tmp_path / "a.csv", ["item"])
    assert "The first 200 of 5,000 rows" in capsys.readouterr().out.splitlines()[-1]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "a.csv"), frame)


def test_an_empty_table(capsys, tmp_path):
    show(pd.DataFrame({"item": [], "x": [], "x_lower": [], "x_upper": []}), tmp_path / "a.csv")
    assert capsys.readouterr().out.split()[:2] == ["item", "x"]
    assert (tmp_path / "a.csv").read_text() == "item,x,x_lower,x_upper\n"


def test_a_terminal_without_unicode(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", stream)
    say("é")
    assert stream.buffer.getvalue() == b"\\xe9\n"
