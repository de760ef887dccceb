import pandas as pd
import pytest

from bayesfluid.errors import BayesfluidWarning, InputError
from bayesfluid.responses import read_responses, read_table, summarize

EXACT = {"metric": "exact_match"}


def counts(data):
    return data.sizes["model"], data.sizes["item"], int(data.correct.sum()), int(data.trials.sum())


@pytest.fixture
def log(shared, extra):
    def find(pattern):
        if pattern.startswith("inspect"):
            extra("inspect_ai")
        (path,) = (shared / "logs").glob(pattern)
        return path

    return find


@pytest.mark.parametrize(
    ("pattern", "options", "expected", "model"),
    [
        ("inspect/data_arc_qwen.json", {}, (1, 3, 1, 3), "ollama/qwen2.5:0.5b"),
        ("inspect/data_arc_sonnet.json", {}, (1, 5, 5, 5), None),
        ("inspect/data_pubmedqa_gpt4o_mini.json", {}, (1, 2, 2, 2), None),
        ("inspect/*15-18-04*.eval", {}, (1, 10, 8, 10), "openai/gpt-4o-mini"),
        ("inspect/log_streaming.eval", {}, (1, 2, 3, 4), None),
        ("inspect/log_read_sample.eval", {}, (1, 1, 1, 1), None),
        ("inspect/mmlu-summary-choices.eval", {}, (1, 1, 0, 1), None),
        ("helm/commonsense", EXACT, (1, 10, 3, 10), None),
        ("helm/mmlu", EXACT, (1, 10, 1, 10), "openai/gpt2"),
        ("helm/mmlu", EXACT | {"split": "test"}, (1, 9, 1, 9), None),
        ("helm/mmlu", EXACT | {"split": "valid"}, (1, 1, 0, 1), None),
        ("helm/narrative_qa", EXACT, (1, 5, 0, 5), None),
        ("helm/narrative_qa", {"metric": "f1_score", "threshold": 0.0}, (1, 5, 5, 5), None),
        ("swebench/*verified.json", {}, (1, 500, 60, 300), None),
        ("swebench/*verified.json", {"on_error": "skip"}, (1, 500, 60, 197), None),
        ("swebench/*modules.json", {}, (1, 300, 10, 55), None),
        ("py_irt/minitest.jsonlines", {}, (4, 4, 8, 16), "pedro"),
        ("py_irt/gso_responses.jsonl", {}, (15, 102, 191, 1530), None),
    ],
)
def test_logs(log, pattern, options, expected, model):
    data = read_responses(log(pattern), **options)
    assert counts(data) == expected
    assert model in (None, data.model.values[0])


@pytest.mark.parametrize(
    ("folder", "found", "run"), [("gsm8k_truncated", 3, "1,319"), ("math_perturbed", 10, "5,000")]
)
def test_truncated_lm_eval_logs(log, folder, found, run):
    with pytest.warns(BayesfluidWarning, match=f"its run had {run}"):
        data = read_responses(log(f"lm_eval/{folder}"))
    assert counts(data) == (1, found, 0, found)
    assert (data.model == "tinyllama").all() == ("strict-match" in data.protocol) == (found == 3)


@pytest.mark.parametrize(
    ("pattern", "options", "message"),
    [
        ("inspect/*15-17-00*.eval", {}, "10 samples and no scores"),
        ("inspect/*no-samples.json", {}, "has no samples"),
        ("helm/mmlu", {}, "'exact_match'.*--metric"),
        ("helm/narrative_qa", {"metric": "f1_score"}, "--threshold"),
    ],
)
def test_refused_logs(log, pattern, options, message):
    with pytest.raises(InputError, match=message):
        read_responses(log(pattern), **options)


def test_a_folder_of_inspect_logs(log):
    with pytest.warns(BayesfluidWarning, match="left out"):
        assert counts(read_responses(log("inspect")))[2:] == (20, 26)


def test_swebench_ids_are_the_leaderboard_s(log, shared):
    report = read_responses(log("swebench/*verified.json"))
    assert set(report.item.values) == set(read_responses(shared / "data/swebench/new").item.values)
    assert summarize(report)["n_failed"].tolist() == [103]


@pytest.mark.parametrize("pattern", ["helm/new/*", "checkpoints/*.gz", "lsat/lsat6.csv", "swebench/pool/*"])
def test_tables_agree_with_pandas(shared, pattern):
    path = min((shared / "data").glob(pattern))
    data = read_responses(path)
    assert (data.correct.to_pandas() == pd.read_csv(path, index_col=0)).all(axis=None)


def test_ai2_parameters(shared):
    table = read_table(shared / "data/leaderboard/fluid_fit/arc_challenge.csv", ["item", "a", "b"])
    assert table.shape == (1172, 3)
