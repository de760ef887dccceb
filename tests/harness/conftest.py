import importlib
import json
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from typer.testing import CliRunner

import bayesfluid as bf
from bayesfluid.cli import app
from bayesfluid.identity.documents import find_documents, list_documents
from bayesfluid.responses.align import list_items

N = 30
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def make_bank(exact_bank):
    """A bank with these ids. Other arguments are facts about its items."""

    def make(ids, protocol=None, benchmark=None, **facts):
        groups = benchmark or [item.partition("/")[0] for item in ids]
        names = list(dict.fromkeys(groups))
        world = bf.simulate(20, len(ids) // len(names), benchmarks=names, seed=4)
        facts = {name: ("item", values) for name, values in (facts | {"benchmark": groups}).items()}
        world = world.assign_coords(item=ids, **facts)
        return exact_bank(world.assign_attrs(protocol=json.dumps(protocol or {})))

    return make


@pytest.fixture(scope="session")
def find(make_bank):
    """Find the items of a bank that has these texts, by id, among some documents."""

    def find(texts, documents, protocol=None):
        scoring = make_bank(list(texts), protocol, ["t"] * len(texts), text=list(texts.values())).scoring
        bank = list_items(scoring)
        return find_documents(bank, bank.questions, list_documents(bank, documents))

    return find


@pytest.fixture(scope="session")
def fake(extra):
    """The module of the fake lm-eval model."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extra("datasets").config, "HF_HUB_OFFLINE", True)
        extra("lm_eval")
        yield importlib.import_module("tests.harness.fake_lm")


@pytest.fixture(scope="session")
def tasks(fake, tmp_path_factory):
    return fake.write_tasks(tmp_path_factory.mktemp("tasks"), N)


@pytest.fixture(scope="session")
def sums_bank(make_bank):
    protocol = {"sums": {"metric": "exact_match", "filter": "loose", "shots": 2}}
    return make_bank([f"sums/{at}" for at in range(N)], protocol)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))


@pytest.fixture(autouse=True)
def _without_doubts_about_the_measurement():
    """The banks are not cross-validated, and the models' answers have nothing to do with them."""
    warnings.filterwarnings("ignore", "These intervals are raw|.* every model that the bank|.* probably ")


@pytest.fixture
def ai2_copy(tmp_path):
    """The layout of Ai2's data set. Its ids count down the documents of the local tasks."""
    data = tmp_path / "copy" / "data"
    ids = [f"arc_challenge_{at}" for at in range(N)]
    questions = {
        item: {"example": f"Question: Is {N - 1 - at} odd?\nAnswer:", "choices": ["no", "yes"]}
        for at, item in enumerate(ids)
    }
    files = {
        "id_to_item_map.json": [json.dumps(questions)],
        "irt_models/arc_challenge.csv": [",a,b", *(f"{i},1.5,{at / 10 - 1.5}" for at, i in enumerate(ids))],
        "lm_eval_results/pythia-7b.csv": [
            ",step2,step10",
            *(f"{item},{at < 5:d},{at < 25:d}" for at, item in enumerate(ids)),
            *("truthfulqa_mc2_0,0.49,0.5", "mmlu_anatomy_0,0.0,1.0", "mmlu_virology_0,1.0,1.0"),
        ],
    }
    for name, lines in files.items():
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).write_text("\n".join(lines) + "\n")
    return data.parent


@pytest.fixture
def local_hub(extra, ai2_copy, monkeypatch):
    """Serve that copy in place of the Hub. Gives the revisions that were asked for."""
    revisions = []

    def download(repo_id, filename, *, repo_type, revision):
        assert (repo_id, repo_type) == ("allenai/fluid-benchmarking", "dataset")
        revisions.append(revision)
        return str((ai2_copy / filename).resolve(strict=True))

    monkeypatch.setattr(extra("huggingface_hub"), "hf_hub_download", download)
    return revisions


@pytest.fixture
def cli():
    def invoke(*arguments, code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.stderr
        return result

    return invoke


@pytest.fixture
def killed():
    """Run Python in another process, which must die of SIGKILL."""

    def run(*arguments, **variables):
        variables |= {"PYTHONPATH": str(ROOT), "HF_HUB_OFFLINE": "1"}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == -signal.SIGKILL, done.stderr

    return run
