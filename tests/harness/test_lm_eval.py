import json
import random
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesfluid as bf
from bayesfluid.responses.journal import read_journal

CHAT = {"apply_chat_template": True, "system_instruction": "Be brief.", "gen_kwargs": "max_gen_toks=9"}


@pytest.fixture(scope="module")
def full_run(fake, tasks, tmp_path_factory):
    """Run every document through lm-eval itself. Gives the answers, and each item's requests."""
    import lm_eval
    from lm_eval.tasks import TaskManager

    def run(**settings):
        results = lm_eval.simple_evaluate(
            fake.Fake(),
            tasks=["quiz", "sums"],
            task_manager=TaskManager(include_path=tasks, include_defaults=False),
            bootstrap_iters=0,
            **settings,
        )
        path = tmp_path_factory.mktemp("full") / "results.json"
        path.write_text(json.dumps(results, default=str))
        requests = {
            f"{task}/{sample['doc_id']}": list(map(repr, sample["arguments"]))
            for task, samples in results["samples"].items()
            for sample in samples
        }
        return bf.read_responses(path, metric=["acc_norm", "exact_match"], filter="loose"), requests

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)
        yield run


@pytest.fixture(scope="module")
def bank_of(make_bank):
    """A bank that remembers what a calibration on these logs would: protocol, prompts and text."""

    def make(logs):
        logs = logs.isel(item=[at for at, item in enumerate(logs.item.values) if "sums" in item or at % 2])
        facts = {name: logs[name].values.tolist() for name in ("benchmark", "prompt_hash", "text")}
        return make_bank(logs.item.values.tolist(), json.loads(logs.protocol), **facts), logs

    return make


@pytest.fixture
def run(fake, tasks, sums_bank):
    def run(model=None, bank=sums_bank, **settings):
        return bf.run_lm_eval(
            bank, model or fake.Fake(), **{"include_path": tasks, "max_items": 8} | settings
        )

    return run


@pytest.mark.parametrize(
    ("prompting", "batch_size"),
    [({}, 1), (CHAT, 4), (CHAT | {"num_fewshot": 1, "fewshot_as_multiturn": False}, 3)],
)
def test_a_live_run_is_a_replay_of_a_full_run(fake, full_run, bank_of, run, prompting, batch_size):
    logs, requests = full_run(**prompting)
    (bank, logs), model = bank_of(logs), fake.Fake()
    live = run(model, bank, batch_size=batch_size, name="Fake", journal="run.jsonl", **prompting)
    replayed = bf.replay(bank, logs, max_items=8, batch_size=batch_size)
    assert live.items == replayed["items"].iloc[-1]
    assert {item.partition("/")[0] for item in live.items} == {"quiz_a", "quiz_b", "sums"}
    assert Counter(model.sent) == Counter(request for item in live.items for request in requests[item])
    assert len(model.calls) <= 2 * np.ceil(16 / batch_size)
    pd.testing.assert_frame_equal(live.to_frame(), replayed.drop(columns="items"))
    journal = bf.read_responses("run.jsonl")
    assert journal.correct.values.tolist() == logs.correct.sel(item=journal.item).values.tolist()


def test_another_protocol_or_prompt_warns_before_anything_is_asked(fake, full_run, bank_of, make_bank, run):
    bank, model = bank_of(full_run()[0])[0], fake.Fake()
    with pytest.raises(bf.BayesfluidWarning, match="with shots 2, but these answers used shots 1"):
        run(model, bank, num_fewshot=1, benchmarks=["sums"])
    with pytest.raises(bf.BayesfluidWarning, match="metric 'acc_norm', but these answers used metric 'acc'"):
        run(model, bank, metric="acc", benchmarks=["quiz"])
    with pytest.raises(bf.BayesfluidWarning, match="30 of 30 prompts of 'sums' differ"):
        run(model, bank, system_instruction="Hello. ", benchmarks=["sums"])
    with pytest.raises(bf.BayesfluidWarning, match="does not record how 'sums' was run"):
        run(model, make_bank(["sums/1", "sums/2"]), filter="loose")
    assert not model.calls


def test_a_run_killed_within_a_batch_resumes_to_the_same_result(fake, tasks, sums_bank, cli, killed):
    sums_bank.save("bank.nc")
    command = ["run", "bank.nc", "--model", "fake", "--model-args", "pretrained=acme/small,api_key=hush"]
    command += ["--include-path", tasks, "--max-items", 12, "--batch-size", 4, "--device", "cpu"]
    fake.Fake.made.clear()
    whole = cli(*command, "--journal", "whole.jsonl", "-o", "whole.csv")
    killed(fake.__file__, *command, KILL_AFTER="6")
    (journal,) = Path("bayesfluid-runs").glob("*.jsonl")
    assert len(read_journal(journal)[1]) == 6
    resumed = cli(*command, "-o", "resumed.csv")
    cli(*command, "--reuse")
    first, second, third = fake.Fake.made
    assert first.arguments == {
        "pretrained": "acme/small",
        "api_key": "hush",
        "batch_size": 4,
        "device": "cpu",
    }
    assert (list(map(len, first.calls)), second.sent, third.sent) == ([4, 4, 4], first.sent[6:], [])
    assert Path("resumed.csv").read_text() == Path("whole.csv").read_text()
    assert read_journal(journal) == read_journal("whole.jsonl")
    assert "hush" not in journal.read_text()
    assert "holds 6 items" in resumed.stderr
    assert resumed.stdout == whole.stdout
    assert "acme/small" in whole.stdout
    assert "Models print" not in whole.stdout


def test_a_longer_test_reuses_the_journal(fake, run):
    run(name="m", journal="run.jsonl")
    model = fake.Fake()
    assert run(model, name="m", journal="run.jsonl", max_items=11, reuse=True) == run(name="m", max_items=11)
    assert len(model.sent) == 3


def test_a_journal_refuses_another_run(run, make_bank, sums_bank):
    weights = Path("latest/model.safetensors")
    weights.parent.mkdir()
    weights.write_bytes(b"step 1")
    same = {"model": "fake", "model_args": "pretrained=latest", "journal": "run.jsonl", "max_items": 2}
    run(**same)
    before = Path("run.jsonl").read_bytes()
    other = make_bank(sums_bank.items[:9], json.loads(sums_bank.scoring.protocol))
    for change, message in [
        ({"bank": other}, "its bank_id is"),
        ({"model_args": "pretrained=latest,revision=step2"}, "its model is 'latest', not 'latest@step2'"),
        ({"model_args": "pretrained=latest,dtype=int8"}, "differs in 'dtype'"),
        ({"gen_kwargs": {"max_gen_toks": 3}}, "differs in 'prompts'"),
    ]:
        with pytest.raises(bf.InputError, match=message):
            run(**same | change)
    run(**same | {"model_args": "pretrained=latest,batch_size=64"})
    weights.write_bytes(b"step 2")
    with pytest.raises(bf.InputError, match="differs in 'weights'"):
        run(**same)
    assert Path("run.jsonl").read_bytes() == before


def test_a_passing_failure_is_retried(fake, run):
    failures = iter([False, True, True])
    assert run(fake.Fake(lambda _: next(failures, False)), name="m") == run(name="m")


@pytest.mark.parametrize(("batch_size", "retries", "tries"), [(1, 2, 3), (4, 0, 2)])
def test_an_item_that_keeps_failing_is_skipped_and_counted(fake, run, batch_size, retries, tries):
    bad = run().items[0]
    question = f"Question: Is {bad.removeprefix('sums/')} odd?"
    model = fake.Fake(question.__eq__)
    settings = {"batch_size": batch_size, "retries": retries, "name": "m", "journal": "run.jsonl"}
    with pytest.warns(bf.BayesfluidWarning, match="The server is down.*allow for any answers"):
        result = run(model, **settings)
    assert (result.n_items, result.n_failed, bad in result.items) == (8, 1, False)
    assert model.sent.count(model.sent[0]) == tries
    with pytest.warns(bf.BayesfluidWarning, match="failed"):
        wrong = run(model, on_error="wrong", reuse=True, **settings)
    assert (wrong.items[0], wrong.answers[0], wrong.n_failed) == (bad, (0, 1), 1)
    assert model.sent.count(model.sent[0]) == tries


def test_many_failures_stop_the_run_and_are_tried_again_on_resuming(fake, run):
    down = fake.Fake(lambda _: len(down.calls) > 3)
    with pytest.raises(bf.BayesfluidError, match=r"10 items failed.*TimeoutError: The server is down"):
        run(down, name="m", journal="run.jsonl")
    assert len(down.calls) == 3 + 10 * 3
    model = fake.Fake()
    assert run(model, name="m", journal="run.jsonl") == run(name="m")
    assert len(model.calls) == 5
    with pytest.raises(bf.BayesfluidError, match="2 items failed"):
        run(fake.Fake(lambda _: True), items=["sums/1", "sums/2"])


class Layer:
    """What bayesfluid uses of a `torch.nn.Module`. test_hugging_face.py has real ones."""

    def __init__(self, training, *parts):
        self.training, self.parts = training, parts

    def modules(self):
        return [self, *self.parts]

    def eval(self):
        for part in self.modules():
            part.training = False


def test_a_training_loop_is_left_as_it_was(fake, run, make_bank, sums_bank, monkeypatch):
    quiz = make_bank([f"quiz_a/{at}" for at in range(20)], {"quiz_a": {"metric": "acc", "shots": 0}})
    modes = []
    model = fake.Fake(lambda _: modes.append(model.model.training))
    model.model = Layer(True, Layer(False))

    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2:]  # noqa: NPY002

    before = states()
    results = run(model, [sums_bank, quiz])
    assert states() == before
    assert (set(modes), [part.training for part in model.model.modules()]) == ({False}, [True, False])
    flat = json.loads(json.dumps(results.to_dict(), allow_nan=False))
    assert flat["sums/ability"] == run().ability.mean
    assert flat["quiz_a/n_items"] == 8
    assert results.to_frame()["benchmark"].tolist() == ["sums", "quiz_a"]

    monkeypatch.setattr("lm_eval.tasks.TaskManager.load", None)  # The next step builds nothing.
    model._rank, model._world_size = 1, 2
    again = run(model, [sums_bank, quiz], name="step2", journal="runs/")
    assert [result.items for result in again.values()] == [result.items for result in results.values()]
    assert not list(Path().iterdir())


def test_ai2s_ids_are_asked_by_their_text(fake, run, make_bank, sums_bank):
    order = np.random.default_rng(0).permutation(30)
    texts = [f"Question: Is {at} odd?\nAnswer:" for at in order]
    protocol, model = json.loads(sums_bank.scoring.protocol), fake.Fake()
    result = run(model, make_bank([f"sums_{at}" for at in range(30)], protocol, ["sums"] * 30, text=texts))
    assert len(model.sent) == 8
    for item, request in zip(result.items, model.sent, strict=True):
        assert f"Is {order[int(item.removeprefix('sums_'))]} odd?\\nAnswer:', " in request


def test_exported_samples_are_what_lm_eval_runs(full_run, sums_bank, cli):
    from lm_eval.config.evaluate_config import EvaluatorConfig

    Path("anchors.csv").write_text("item,weight\nsums/17,.2\nquiz_b/9,.5\nsums/3,.3\nquiz_a/2,1\nsums/3,1\n")
    assert "--tasks quiz_a,quiz_b,sums" in cli("samples", "anchors.csv", "-o", "samples.json").stderr
    logs, _ = full_run(samples=EvaluatorConfig(samples="samples.json")._process_arguments().samples)
    expected = {"quiz_a/2": 2, "quiz_b/9": 9, "sums/3": 3, "sums/17": 17}
    assert logs.text.to_pandas().to_dict() == {item: f"Is {at} odd?" for item, at in expected.items()}


@pytest.mark.parametrize(
    ("ids", "settings", "message"),
    [
        (["ifeval/c0", "ifeval/c1"], {}, "only column numbers"),
        (["gsm8k_0"], {}, "load_ai2_bank"),
        (["sums/1", "sums/30"], {}, "1 of the bank's 2 items are not in the task: 'sums/30'"),
        (["sums/1"], {"tasks": "quiz_a"}, "The task's ids are 'quiz_a/0'"),
        (["sums/1"], {}, "Choose among 'strict', 'loose' with --filter"),
        (["quiz_a/1"], {}, "Choose among 'acc', 'acc_norm' with --metric"),
        (["sums/1"], {"include_path": "nowhere"}, "no folder of tasks"),
        (["sums/1"], {"num_fewshot": 99}, "cannot prepare 'sums'"),
        (["sums/1"], {"model": "fakes", "filter": "loose"}, "cannot load the model.*fakes"),
        (["sums/1"], {"model": len}, "not a value of type"),
        (["sums/1"], {"model": len, "journal": "run.jsonl"}, "Name this one"),
        (["sums/1"], {"retries": -1}, "retries must be"),
    ],
)
def test_bad_input_is_refused_before_a_model_is_loaded(fake, run, make_bank, ids, settings, message):
    fake.Fake.made.clear()
    with pytest.raises(bf.InputError, match=message):
        run(**{"model": "fake", "bank": make_bank(ids)} | settings)
    assert not fake.Fake.made


def test_tasks_that_are_not_local_are_looked_up_among_lm_evals_own(fake, tasks, run, make_bank, monkeypatch):
    from lm_eval.tasks import TaskManager

    own = TaskManager(include_path=tasks, include_defaults=False)  # The real index takes seconds.
    monkeypatch.setattr("bayesfluid.harness.lm_eval_tasks._full_index", lambda *_: own)
    bank = make_bank(["sums/1", "quiz_a/2"], {"mix": {"shots": 1}}, ["mix", "mix"])
    with pytest.warns(bf.BayesfluidWarning, match="differ in metric|differ in filter"):
        result = run(
            bank=bank, include_path=None, metric=["acc", "exact_match"], filter="loose", num_fewshot=1
        )
    assert sorted(result.items) == ["quiz_a/2", "sums/1"]
    with pytest.raises(bf.InputError, match="lm-eval has no task 'other'"):
        run(bank=make_bank(["other/1"]))


def test_a_task_that_runs_the_models_code_needs_consent(tasks, run):
    Path("sums.yaml").write_text(
        json.dumps(json.loads((tasks / "sums.yaml").read_text()) | {"unsafe_code": True})
    )
    with pytest.raises(bf.InputError, match="--confirm-run-unsafe-code"):
        run(include_path=".")
    assert run(include_path=".", confirm_run_unsafe_code=True).n_items == 8


@pytest.mark.parametrize(
    ("arguments", "missing", "message"),
    [
        (["--model", "hf"], "lm_eval.tasks", 'pip install ".[lm-eval]"'),
        (["--inspect", "quiz.py"], "inspect_ai", 'pip install ".[inspect]"'),
        ([], "", "Name the model"),
        (["--model", "hf", "--scorer", "match"], "", "--scorer needs --inspect"),
        (["--inspect", "quiz.py", "--num-fewshot", 2], "", "--num-fewshot does not go with --inspect"),
        (["--inspect", "quiz.py", "--task-args", "fast"], "", "key=value"),
        (["--model", "hf", "--model-args", "{a}"], "", "must be JSON"),
        (["--model", "hf", "--journal", "a.csv", "-o", "a.csv"], "", "it is the journal"),
    ],
)
def test_the_command_says_what_is_wrong(sums_bank, cli, monkeypatch, arguments, missing, message):
    sums_bank.save("bank.nc")
    if missing:
        monkeypatch.setitem(sys.modules, missing, None)
    assert message in cli("run", "bank.nc", *arguments, code=2).stderr
