import json

import pytest

from bayesfluid.errors import BayesfluidWarning, InputError
from bayesfluid.responses import read_responses, summarize


@pytest.fixture(scope="module", params=["eval", "json"])
def fresh(extra, tmp_path_factory, request):
    """A log written by the real Inspect: three samples, two epochs, two scorers. Sample 3 fails."""
    inspect_ai = extra("inspect_ai")
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput
    from inspect_ai.scorer import Score, match, mean, scorer
    from inspect_ai.solver import solver

    @solver
    def fake():
        async def solve(state, generate):
            if state.sample_id == 3:
                raise RuntimeError("The server is down.")
            right = state.sample_id == 1 or state.epoch == 1
            state.output = ModelOutput.from_content("mockllm", "yes" if right else "no")
            return state

        return solve

    @scorer(metrics={"*": [mean()]})
    def rubric():
        async def score(state, target):
            return Score(value={"style": "P", "facts": state.sample_id == 2})

        return score

    samples = [Sample(f"Q{i}", target="yes", id=i) for i in (1, 2, 3)]
    task = inspect_ai.Task(samples, solver=fake(), scorer=[match(), rubric()], name="pack/quiz", epochs=2)
    folder = tmp_path_factory.mktemp("inspect")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("home")))
        settings = {
            "log_format": request.param,
            "display": "none",
            "fail_on_error": False,
            "ctl_server": False,
        }
        inspect_ai.eval(task, model="mockllm/model", log_dir=str(folder), **settings)
    (path,) = folder.glob(f"*.{request.param}")
    return path


def test_epochs_are_trials_and_failures_are_counted(fresh):
    with pytest.warns(BayesfluidWarning, match="2 of 6 samples failed"):
        data = read_responses(fresh.parent, scorer="match")
    assert list(data.item) == ["quiz/1", "quiz/2", "quiz/3"]
    assert list(data.text) == ["Q1", "Q2", "Q3"]
    assert (data.correct.values.tolist(), data.trials.values.tolist()) == ([[2, 1, 0]], [[2, 2, 0]])
    assert json.loads(data.protocol) == {"quiz": {"task": "pack/quiz", "metric": "match"}}
    table = summarize(read_responses(fresh, scorer="match", on_error="wrong"))
    assert table.to_numpy().tolist() == [["mockllm/model", "quiz", 3, 3, 6, 0.5, 2]]


def test_scorers_and_their_parts_must_be_chosen(fresh):
    with pytest.raises(InputError, match="'match', 'rubric' with --scorer"):
        read_responses(fresh)
    with pytest.raises(InputError, match="'style', 'facts' with --metric"):
        read_responses(fresh, scorer="rubric")
    with pytest.raises(InputError, match=r"0.5 is neither.*--threshold"):
        read_responses(fresh, scorer="rubric", metric="style")
    data = read_responses(fresh, scorer="rubric", metric="facts", on_error="skip")
    assert data.correct.values.tolist() == [[0, 2, 0]]


def test_a_mismatch_with_inspect_s_score_warns(fresh, tmp_path):
    from inspect_ai.log import read_eval_log, write_eval_log

    log = read_eval_log(fresh)
    log.results.scores[0].metrics["accuracy"].value = 0.9
    write_eval_log(log, tmp_path / fresh.name)
    with pytest.warns(BayesfluidWarning, match=r"0.75, but the tool's own result is 0.9"):
        read_responses(tmp_path, scorer="match", on_error="skip")


def test_a_cut_log_is_refused(fresh, write):
    with pytest.raises(InputError, match=r"Cannot read|not valid JSON"):
        read_responses(write(fresh.name, fresh.read_bytes()[:900]))
