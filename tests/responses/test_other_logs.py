import json

import pandas as pd
import pytest

from bayesfluid.errors import BayesfluidWarning, InputError
from bayesfluid.responses import read_responses


@pytest.fixture
def helm(write):
    def stat(value, **more):
        return {"name": {"name": "exact_match", "split": "test", **more}, "mean": value}

    def run(subject, stated=0.5):
        typos = {"perturbation": {"name": "typos"}}
        instances = [
            {"instance_id": "id0", "train_trial_index": 0, "stats": [stat(1), stat(7, name="num_bytes")]},
            {"instance_id": "id0", "train_trial_index": 1, "stats": [stat(0)]},
            {"instance_id": "id0", "train_trial_index": 0, "stats": [stat(0, **typos)], **typos},
        ]
        spec = {
            "name": f"mmlu:subject={subject},model=a_b",
            "scenario_spec": {"args": {"subject": subject}},
            "adapter_spec": {"model": "a/b", "max_train_instances": 5},
        }
        write(f"{subject}/run_spec.json", spec)
        write(f"{subject}/stats.json", json.dumps([stat(stated)]))
        return write(f"{subject}/per_instance_stats.json", json.dumps(instances))

    return run


def test_helm_keeps_scenarios_apart_and_drops_perturbations(helm, cells, tmp_path):
    helm("law")
    helm("art")
    data = read_responses(tmp_path)
    assert cells(data) == {("a/b", "mmlu_art/id0"): (1, 2), ("a/b", "mmlu_law/id0"): (1, 2)}
    assert list(data.benchmark) == ["mmlu", "mmlu"]
    assert read_responses(sorted(tmp_path.glob("*/*"))).identical(data)
    with pytest.raises(InputError, match="no split 'valid', only 'test'"):
        read_responses(tmp_path, split="valid")


def test_helm_faults(helm):
    path = helm("law", stated=1.0)
    with pytest.warns(BayesfluidWarning, match="own result is 1"):
        read_responses(path)
    path.with_name("run_spec.json").write_text("{}")
    with pytest.raises(InputError, match="as a HELM run: it lacks 'name'"):
        read_responses(path)
    path.with_name("run_spec.json").unlink()
    with pytest.raises(InputError, match="needs its run_spec"):
        read_responses(path)


@pytest.mark.parametrize(("on_error", "trials"), [(None, [1, 1, 1, 0]), ("skip", [1, 1, 0, 0])])
def test_swebench_report(write, on_error, trials):
    report = {
        "submitted_ids": ["a", "b", "c"],
        "resolved_ids": ["a"],
        "error_ids": ["c"],
        "incomplete_ids": ["d"],
    }
    data = read_responses(write("gpt-4.1.run.json", report), on_error=on_error)
    assert data.model == "gpt-4.1.run"
    assert [data[name].values[0].tolist() for name in data] == [[1, 0, 0, 0], trials, [0, 0, 1, 0]]


def test_swebench_leaderboard_needs_the_items(write, cells):
    path = write(
        "20250101_agent/results/results.json", {"no_generation": [], "no_logs": [], "resolved": ["a"]}
    )
    with pytest.raises(InputError, match="--items"):
        read_responses(path)
    with pytest.raises(InputError, match="does not list"):
        read_responses(path, items=write("ids.txt", "b\n"))
    data = read_responses(path, items=write("ids.txt", "a\nb\n"))
    assert cells(data) == {("20250101_agent", "a"): (1, 1), ("20250101_agent", "b"): (0, 1)}


def test_py_irt(write, cells):
    lines = [
        {"subject_id": "a", "responses": {"item": 1, "q": 0}},
        {"subject_id": 7, "responses": {"q": True}},
    ]
    data = read_responses(write("a.jsonlines", lines))
    assert cells(data) == {("a", "item"): (1, 1), ("a", "q"): (0, 1), ("7", "q"): (1, 1)}
    with pytest.raises(InputError, match="'q' is repeated"):
        read_responses(write("b.jsonl", '{"subject_id": "a", "responses": {"q": 1, "q": 0}}'))


def test_lighteval(extra, write, cells, tmp_path):
    extra("pyarrow")
    time = "2025-07-01T10-00-00.123456"
    path = write(f"details/acme/m/{time}/details_mmlu:art|5_{time}.parquet", b"")
    docs = [{"id": str(i), "query": f"Q{i}", "choices": ["a"]} for i in (10, 2)]
    pd.DataFrame({"doc": docs, "metric": [{"em": 1, "f1": 0.3}, {"em": 0, "f1": 0.1}]}).to_parquet(path)
    general = {"model_config": {"revision": "step2"}}
    results = {"config_general": general, "results": {"mmlu:art|5": {"em": 0.5, "f1": 0.9}}}
    write(f"results/acme/m/results_{time}.json", results)
    data = read_responses(tmp_path, metric="em")
    assert cells(data) == {("acme/m@step2", "mmlu:art/2"): (0, 1), ("acme/m@step2", "mmlu:art/10"): (1, 1)}
    assert json.loads(data.protocol) == {"mmlu": {"task": "mmlu", "metric": "em", "shots": 5}}
    with pytest.warns(BayesfluidWarning, match=r"own result is 0.9"):
        read_responses(path, metric="f1", threshold=0.2)
    pd.DataFrame({"example": ["Q"], "metrics": [{"em": 1}]}).to_parquet(path)
    with pytest.raises(InputError, match="since June 2025"):
        read_responses(path)


def test_unknown_json_and_pickles_are_refused(write):
    with pytest.raises(InputError, match="Its keys are 'seed'"):
        read_responses(write("a.json", {"seed": 0}))
    with pytest.raises(InputError, match="Tables are CSV"):
        read_responses(write("a.pkl", b"\x80\x04N."))
