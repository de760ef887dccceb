import json
import shutil

import pytest

from bayesfluid.errors import BayesfluidWarning, InputError
from bayesfluid.responses import read_responses
from bayesfluid.responses.lm_eval import model_name

TIME = "2025-01-01T00-00-00.5"
FILTERS = ["strict", "loose"]


@pytest.fixture(scope="module")
def offline(extra):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extra("datasets").config, "HF_HUB_OFFLINE", True)
        yield


@pytest.fixture(scope="module")
def fresh(extra, offline, tmp_path_factory):
    """Two checkpoints of a fake model, run by the real lm-eval on a group and on a task with two filters."""
    lm_eval = extra("lm_eval")
    from lm_eval.api.model import LM
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    root = tmp_path_factory.mktemp("lm_eval")
    (root / "docs.jsonl").write_text("".join(f'{{"question": "Q{i}", "gold": {i % 2}}}\n' for i in range(4)))
    base = {
        "dataset_path": "json",
        "dataset_kwargs": {
            "data_files": {"test": str(root / "docs.jsonl")},
            "cache_dir": str(root / "cache"),
        },
        "test_split": "test",
        "doc_to_text": "question",
    }
    choice = base | {
        "output_type": "multiple_choice",
        "doc_to_choice": ["no", "yes"],
        "doc_to_target": "gold",
    }
    filters = [
        {
            "name": name,
            "filter": [{"function": "regex", "regex_pattern": pattern}, {"function": "take_first"}],
        }
        for name, pattern in zip(FILTERS, [r"#### (\d)", r"(\d)"], strict=True)
    ]
    for config in (
        choice | {"task": "quiz_a"},
        choice | {"task": "quiz_b"},
        {"group": "quiz", "task": ["quiz_a", "quiz_b"], "aggregate_metric_list": [{"metric": "acc"}]},
        base
        | {
            "task": "sums",
            "output_type": "generate_until",
            "doc_to_target": "{{gold}}",
            "filter_list": filters,
        }
        | {"metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}]},
        {"group": "suite", "task": ["quiz", "sums"]},
    ):
        (root / f"{config.get('group') or config['task']}.yaml").write_text(json.dumps(config))

    class Fake(LM):
        def loglikelihood(self, requests):
            return [(-1.0 if "yes" in request.args[1] else -9.0, False) for request in requests]

        def generate_until(self, requests):
            return ["It is 0"] * len(requests)

        loglikelihood_rolling = None

    manager = TaskManager(include_path=str(root), include_defaults=False)
    for step in "step1", "step2":
        tracker = EvaluationTracker(output_path=str(root / "out"))
        results = lm_eval.simple_evaluate(
            Fake(),
            model_args=f"pretrained=acme/fake,revision={step}",
            tasks=["suite"],
            task_manager=manager,
            evaluation_tracker=tracker,
            bootstrap_iters=0,
            torch_random_seed=None,
        )
        (root / "whole.json").write_text(json.dumps(results, default=str))
        samples = results.pop("samples")
        tracker.save_results_aggregated(results, samples)
        for task, rows in samples.items():
            tracker.save_results_samples(task, rows)
    return root


def test_fresh_logs(fresh):
    options = {"metric": ["acc", "exact_match"], "filter": "loose"}
    data = read_responses(fresh / "out", **options)
    assert list(data.model) == ["acme/fake@step1", "acme/fake@step2"]
    assert list(data.item) == [f"{task}/{i}" for task in ("quiz_a", "quiz_b", "sums") for i in range(4)]
    assert list(data.benchmark) == ["quiz"] * 8 + ["sums"] * 4
    assert data.correct.values.tolist() == [[0, 1, 0, 1, 0, 1, 0, 1, 1, 0, 1, 0]] * 2
    assert (data.text.values[1], len(data.prompt_hash.values[1])) == ("Q1", 64)
    assert json.loads(data.protocol)["sums"] == {
        "task": "sums",
        "metric": "exact_match",
        "filter": "loose",
        "shots": 0,
    }
    assert read_responses(sorted(fresh.glob("out/*/*")), **options).identical(data)
    for last in max(fresh.glob("out/*/results_*")), fresh / "whole.json":
        assert read_responses(last, **options).sortby("item").identical(data.isel(model=[1]))


def test_ambiguity_lists_the_choices(fresh):
    with pytest.raises(InputError, match="'acc', 'acc_norm' with --metric"):
        read_responses(fresh / "out")
    with pytest.raises(InputError, match="'strict', 'loose' with --filter"):
        read_responses(fresh / "out", metric=["acc", "exact_match"])
    with pytest.raises(InputError, match="no metric 'acc'"):
        read_responses(fresh / "out", metric="acc")


def results(args="pretrained=acme/m", score=0.5):
    return {
        "results": {"sums": {"em,strict": score, "em_stderr,strict": 0.1, "em,loose": 1.0, "alias": "sums"}},
        "n-shot": {"sums": 5},
        "config": {"model": "hf", "model_args": args},
    }


def old_rows():
    return [{"doc_id": at % 2, "doc": {}, "resps": [], "em": em} for at, em in enumerate([1, 0, 1, 1])]


@pytest.fixture
def run(write):
    """Write a run as versions 0.4.3 to 0.4.6 do: rows name neither filter nor metrics."""

    def run(time=TIME, **changes):
        write(f"acme__m/results_{time}.json", results(**changes))
        return write(f"acme__m/samples_sums_{time}.jsonl", [row | {"doc_hash": "x"} for row in old_rows()])

    return run


@pytest.mark.parametrize(("name", "expected"), [("strict", [[1, 0]]), ("loose", [[1, 1]])])
def test_old_versions(run, write, name, expected):
    write("old/results.json", results())
    oldest = write("old/pretrained__acme__m_sums.jsonl", json.dumps(old_rows(), indent=2))
    for folder in run().parent, oldest.parent:
        data = read_responses(folder, filter=name)
        assert (list(data.model), list(data.item)) == (["acme/m"], ["sums/0", "sums/1"])
        assert data.correct.values.tolist() == expected


def test_several_runs_of_one_model(run, tmp_path):
    run()
    run("2025-02-02T00-00-00")
    run("2025-03-03T00-00-00", args="pretrained=acme/other")
    with pytest.raises(InputError, match=r"2025-01-01.*2025-02-02.*--run.*--repeats"):
        read_responses(tmp_path, filter="strict")
    assert read_responses(tmp_path, filter="strict", run="2025-02-02").trials.values.tolist() == [[1, 1]] * 2
    assert read_responses(tmp_path, filter="strict", repeats=True).trials.values.tolist() == [[2, 2], [1, 1]]
    with pytest.raises(InputError, match="No run has '1999-01'"):
        read_responses(tmp_path, filter="strict", run="1999-01")


def test_a_mismatch_with_the_results_warns(run):
    with pytest.warns(BayesfluidWarning, match=r"em 0.5, but the tool's own result is 0.75"):
        read_responses(run(score=0.75), filter="strict")


def test_results_without_samples(run, tmp_path):
    run().unlink()
    with pytest.raises(InputError, match="--log_samples"):
        read_responses(tmp_path)


def test_samples_without_results(write, tmp_path):
    path = write(f"acme__m/samples_sums_{TIME}.jsonl", old_rows()[:2])
    with pytest.warns(BayesfluidWarning, match="named after the folder"):
        assert read_responses(path).model == "acme/m"
    (tmp_path / "plain").mkdir()
    moved = shutil.move(path, tmp_path / "plain")
    with pytest.raises(InputError, match="--name"):
        read_responses(moved)
    assert read_responses(moved, name="mine").model == "mine"


def test_a_cut_line_is_refused(run):
    path = run()
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="line 4, is not valid JSON"):
        read_responses(path, filter="strict")


@pytest.mark.parametrize(
    ("args", "name"),
    [
        ("pretrained=a/b,revision=main,dtype=float16", "a/b"),
        ({"pretrained": "a/b", "revision": "step7"}, "a/b@step7"),
        ("pretrained=a/b,subfolder=ckpt-2", "a/b/ckpt-2"),
        ("pretrained=a/b,peft=c/d", "c/d"),
        (None, "dummy"),
    ],
)
def test_model_name(args, name):
    assert model_name(args, "dummy") == name
