"""Live gates and sampled tests, through both harnesses, and a suite under one budget."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import bayesfluid as bf
from bayesfluid.harness.loop import LiveTest
from bayesfluid.responses.journal import VERSION, read_journal
from bayesfluid.responses.options import Options

QUIET = {"ctl_server": False, "log_realtime": False}


@pytest.fixture(params=["lm-eval", "Inspect"])
def harness(request, extra, make_bank, cli):
    """The flags that name a model and its task. Its bank is bank.nc, and all of its answers are in own.jsonl."""
    if request.param == "lm-eval":
        request.getfixturevalue("sums_bank").save("bank.nc")
        flags = ["--model", "fake", "--include-path", request.getfixturevalue("tasks")]
    else:
        extra("inspect_ai")
        make_bank([f"quiz/{at}" for at in range(1, 13)], {"quiz": {"metric": "match"}}).save("bank.nc")
        shutil.copy(Path(__file__).with_name("quiz_task.py"), "quiz.py")
        flags = ["--inspect", "quiz.py", "--model", "mockllm/model", "--eval-args", json.dumps(QUIET)]
    cli("run", "bank.nc", *flags, "--max-items", 99, "--batch-size", 30, "--journal", "own.jsonl")
    return flags


def test_a_live_gate_exits_with_its_verdict_and_agrees_with_a_replay(harness, cli):
    own = bf.read_responses("own.jsonl")["correct"].to_pandas().sort_index(axis=1)
    (own * 0 + 1).set_axis(["perfect"]).to_csv("perfect.csv")
    for bank, baseline, budget, verdict, code in [
        ("bank.nc", "own.jsonl", [], "pass", 0),
        ("none", "own.jsonl", [], "pass", 0),
        ("bank.nc", "perfect.csv", [], "fail", 1),
        ("bank.nc", "own.jsonl", ["--max-items", 2], "undecided", 3),
    ]:
        flags = ["--max-items", 99, *budget, "--seed", 3, "--batch-size", 2, "--on", "accuracy"]
        cli("run", bank, *harness, "--baseline", baseline, *flags, "-o", "live.csv", code=code)
        cli("gate", bank, baseline, "own.jsonl", *flags, "-o", "replayed.csv", code=code)
        live = pd.read_csv("live.csv")
        assert live["verdict"].tolist() == [verdict]
        pd.testing.assert_frame_equal(live, pd.read_csv("replayed.csv"))
        lost = json.loads(live["lost"][0])
        assert (bool(lost), own[lost].sum().sum()) == (verdict == "fail", 0)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_a_sampled_run_resumes_from_its_journal(harness, cli, batch_size):
    flags = ["--method", "sampled", "--max-items", 8, "--batch-size", batch_size, "--seed", 5]
    cli("run", "bank.nc", *harness, *flags, "--journal", "whole.jsonl", "-o", "whole.csv")
    lines = Path("whole.jsonl").read_text().splitlines(keepends=True)
    fifth = [at for at, line in enumerate(lines) if line.startswith('{"item"')][4]
    Path("cut.jsonl").write_text(
        "".join(lines[:fifth]) + lines[fifth][:20]
    )  # As a kill leaves it, within a batch.
    resumed = cli("run", "bank.nc", *harness, *flags, "--journal", "cut.jsonl", "-o", "resumed.csv")
    assert "holds 4 items" in resumed.stderr
    assert sorted(read_journal("cut.jsonl")[1]) == sorted(read_journal("whole.jsonl")[1])
    assert Path("resumed.csv").read_text() == Path("whole.csv").read_text()

    cli("evaluate", "bank.nc", "own.jsonl", *flags, "-o", "replayed.csv")
    whole = pd.read_csv("whole.csv")
    pd.testing.assert_frame_equal(whole, pd.read_csv("replayed.csv"))
    assert whole["intervals"].tolist() == ["design-based"]
    cli("evaluate", "bank.nc", "own.jsonl", *flags, "--seed", 6, "-o", "other.csv")
    assert pd.read_csv("other.csv")["items"][0] != whole["items"][0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--baseline", "own.csv", "--by", "subject"], "--by does not go with --baseline"),
        (["--margin", 0.1], "--margin needs --baseline"),
        (["--baseline", "own.csv", "--width", 1], "--width does not go with --baseline"),
    ],
)
def test_a_gate_s_flags_are_not_mixed_with_a_test_s(cli, flags, message):
    assert message in cli("run", "gsm8k", "--model", "fake", *flags, code=2).stderr


def test_a_suite_shares_one_budget_and_has_rows_for_subjects(tasks, make_bank, cli):
    ids = [f"{task}/{at}" for task in ("quiz_a", "quiz_b") for at in range(30)]
    make_bank(ids).save("bank.nc")
    pd.DataFrame({"item": ids, "subject": ["even", "odd"] * 30}).to_csv("subjects.csv", index=False)
    flags = ["--total-items", 14, "--by", "subjects.csv"]
    live = ["--model", "fake", "--include-path", tasks, "--metric", "acc"]
    cli("run", "bank.nc", *live, *flags, "-o", "live.csv")
    table = pd.read_csv("live.csv")
    assert table.set_index("benchmark").loc["overall", "n_items"] == 14
    assert table["subject"].dropna().tolist() == ["even", "odd"] * 2
    assert [len(json.loads(items)) for items in table["items"]] == table["n_items"].tolist()


def test_a_live_run_journals_scores_in_the_bank_s_range(tasks, make_bank, cli):
    ids = [f"sums/{at}" for at in range(30)]
    make_bank(ids, score_low=[0.0] * 30, score_high=[1.0] * 30).save("bank.nc")
    live = [
        "run",
        "bank.nc",
        "--model",
        "fake",
        "--include-path",
        tasks,
        "--filter",
        "loose",
        "--max-items",
        9,
    ]
    cli(*live, "--journal", "own.jsonl", "-o", "live.csv")
    header, entries = read_journal("own.jsonl")
    assert (header["bayesfluid_journal"], header["score_range"]) == (VERSION, {"sums": [0, 1]})
    assert {entry.score for entry in entries} == {0, 1}
    cli("evaluate", "bank.nc", "own.jsonl", "--max-items", 9, "-o", "replayed.csv")
    assert pd.read_csv("live.csv")["ability"][0] == pytest.approx(pd.read_csv("replayed.csv")["ability"][0])
    refused = cli(*live, "--score-range", "1:5", code=2).stderr
    assert "range 0:1, and these 1:5" in refused
    assert "0 lies outside the range" in refused


def test_a_journal_keeps_its_chances(make_bank, tmp_path):
    ids = [f"quiz/{at}" for at in range(120)]
    bank = make_bank(ids, {})
    results = {}
    for name, every in {"a": 2, "b": 5}.items():
        live = LiveTest(bank, Options(), max_items=40, target="accuracy", batch_size=8, seed=every)
        live.found = dict(zip(ids, ids, strict=True))
        with live.running(tmp_path / f"{name}.jsonl", name, {}, {}):
            while trials := live.ask():
                for item, _ in trials:
                    live.record(item, ids.index(item) % every > 0)
        results[name] = live.result()
    journals = [tmp_path / f"{name}.jsonl" for name in results]
    columns = ["accuracy", "accuracy_lower", "accuracy_upper", "intervals"]
    rescored = bf.score(bank, journals)[columns]
    assert set(rescored["intervals"]) == {"design-based"}
    pd.testing.assert_frame_equal(
        rescored,
        pd.concat([one.to_frame() for one in results.values()], ignore_index=True)[columns],
        atol=1e-4,
    )
    pd.testing.assert_frame_equal(bf.compare(bank, journals), bf.compare(bank, results), atol=1e-4)


def test_a_journal_without_chances_goes_on_as_bayes_and_loses_no_answer(make_bank, tmp_path):
    ids = [f"quiz/{at}" for at in range(60)]
    bank = make_bank(ids, {})
    header = {"bayesfluid_journal": 2, "bank_id": bank.bank_id, "model": "m", "protocol": {}, "setup": {}}
    lines = [
        header,
        *({"item": item, "benchmark": "quiz", "correct": True, "failed": False} for item in ids[::6]),
    ]
    (tmp_path / "old.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    for n_asked in (5, 0):  # The second run resumes the first, which never marked itself finished.
        live = LiveTest(bank, Options(), max_items=15, target="accuracy", batch_size=20, reuse=True)
        live.found = dict(zip(ids, ids, strict=True))
        with live.running(tmp_path / "old.jsonl", "m", {}, {}):
            trials = live.ask()
            for item, _ in trials:
                live.record(item, False)
            assert (len(trials), live.ask()) == (n_asked, [])
    result = live.result()
    assert result.items[:10] == ids[::6]
    assert result.intervals != "design-based"
