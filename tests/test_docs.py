"""Every ```python and ```sh block of the manual, a page at a time. tests/harness runs docs/live.md."""

import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from typer.testing import CliRunner

import bayesfluid as bf
from bayesfluid.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *(page for page in sorted(ROOT.glob("docs/*.md")) if page.name != "live.md")]


def examples(page):
    return re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.fixture
def folder(bank, bank_rasch, world, tmp_path, monkeypatch):
    """The files that the examples name."""
    monkeypatch.chdir(tmp_path)
    bank.save("bank.nc")
    bank_rasch.save("rasch.nc")
    table, rng = world["correct"].to_pandas(), np.random.default_rng(0)
    table.iloc[:50, :90].to_csv("pool.csv")
    table[60:68].to_csv("new.csv")
    logit = (
        np.linspace(-1.5, 1, 12)[:, None] * world["true_slope"].values[:, 0] + world["true_intercept"].values
    )
    steps = pd.Index([f"step-{1000 * at}" for at in range(12)], name="model")
    pd.DataFrame(rng.random(logit.shape) < expit(logit), steps, table.columns).astype(int).to_csv(
        "checkpoints.csv"
    )
    more = rng.random((60, 30)) < expit(world["true_latent"].values[:60] + rng.normal(size=30))
    pd.DataFrame(more, table.index[:60], [f"more/{at}" for at in range(30)]).astype(int)[:12].to_csv(
        "more.csv"
    )
    (1 - table[:60][["sim/7"]]).to_csv("regraded.csv")
    yield table.iloc[70]
    plt.close("all")


@pytest.mark.filterwarnings("ignore::bayesfluid.BayesfluidWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, folder):
    names = {"bf": bf, "run_my_model": lambda item: bool(folder.get(item, True))}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert (program, result.exit_code) == ("bayesfluid", 0), result.output


@pytest.mark.parametrize("page", [*PAGES, ROOT / "docs/live.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_loads_and_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in [*PAGES, ROOT / "docs/live.md"])
    assert [name for name in bf.__all__ if not (getattr(bf, name).__doc__ and name in manual)] == []
