import re

import pandas as pd
from typer.testing import CliRunner

from bayesfluid.cli import app, demo


def test_the_demo_does_the_whole_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = CliRunner().invoke(app, ["demo"])
    assert ran.exit_code == 0, ran.output
    assert "SIMULATED" in ran.stdout.splitlines()[0]
    assert {path.name for path in (tmp_path / "bayesfluid-demo").iterdir()} == set(demo.FILES)
    assert int(re.search(r"Wrong keys found: (\d+) of 8", ran.stdout)[1]) >= 7
    results = pd.read_csv("bayesfluid-demo/results.csv")
    assert results["true_ability"].between(results["ability_lower"], results["ability_upper"]).mean() >= 0.75
    assert results["n_items"].median() < demo.ITEMS / 4
    suggested = ran.stdout.splitlines()[-1].split()[1:]
    assert CliRunner().invoke(app, suggested).exit_code == 0


def test_a_file_in_the_folders_place_is_refused_at_once(tmp_path):
    (tmp_path / "taken").write_text("mine")
    ran = CliRunner().invoke(app, ["demo", "-o", str(tmp_path / "taken")])
    assert ran.exit_code == 2
    assert "Cannot make the folder" in ran.stderr
