"""Run each notebook's cells in this process, with real sampling, and check what they find."""

import hashlib
import json
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import bayesfluid as bf

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
FINDINGS = {
    "1_calibration": [
        "not bank.convergence['problems']",
        "ranking.loc['2PL', 'elpd'] > ranking.loc['Rasch', 'elpd']",
    ],
    "2_adaptive_testing": ["result.stop_reason == 'width'", "error < 0.05", "coverage >= 0.7"],
    "3_model_comparison": [
        "quick['group'].max() < board['group'].max()",
        "outcomes[0].n_items < outcomes[-1].n_items",
    ],
    "4_training_run": [
        "curve['alarm'][24:].any() and not curve['alarm'][:24].any()",
        "errors['adaptive'] < errors['random subset']",
    ],
    "5_finding_mislabels": [
        "wrong_key[audit['flagged']].sum() >= 8",
        "len(mended.items) == 300 - audit['flagged'].sum()",
    ],
    "6_growing_a_suite": ["suite.scale_id == bank.scale_id", "moved < 0.05", "check['error'].mean() < 0.06"],
}
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(path):
    return [cell for cell in json.loads(path.read_text("utf-8"))["cells"] if cell["cell_type"] == "code"]


@pytest.fixture
def sampled_once(fitted, monkeypatch):
    """Several notebooks begin with the same fit, which is run for the first of them."""
    calibrate = bf.calibrate

    def remembered(responses, **settings):
        key = hashlib.sha256(responses["correct"].to_numpy().tobytes() + repr(settings).encode())
        return fitted(key.hexdigest()[:16], lambda: calibrate(responses, **settings))

    monkeypatch.setattr(bf, "calibrate", remembered)


def test_every_notebook_is_checked():
    assert [path.stem for path in NOTEBOOKS] == list(FINDINGS)


@each_notebook
def test_is_valid_and_has_no_outputs_and_one_cell_for_data(path, extra):
    nbformat, cells = extra("nbformat"), code_cells(path)
    nbformat.validate(nbformat.read(path, 4))
    assert not any(cell["outputs"] or cell["execution_count"] for cell in cells)
    assert sum("DATA" in "".join(cell["source"]) for cell in cells) == 1


@each_notebook
@pytest.mark.filterwarnings("ignore::bayesfluid.errors.BayesfluidWarning", "ignore:Numba will use object")
@pytest.mark.usefixtures("sampled_once")
def test_runs_and_finds_what_it_says(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {}
    for number, cell in enumerate(code_cells(path), 1):
        exec(compile("".join(cell["source"]), f"{path.name}, code cell {number}", "exec"), names)
        plt.close("all")
    assert not [finding for finding in FINDINGS[path.stem] if not eval(finding, names)]
    assert not list(tmp_path.iterdir())
