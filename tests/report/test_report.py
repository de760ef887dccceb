import base64
import json
import warnings
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import bayesfluid as bf
from bayesfluid.cli import app
from bayesfluid.plots.predictive import predict_answers
from bayesfluid.report.checks import checks

MARKUP = "<script>alert('$\\frac{$')</script>{{ 7 * 7 }}\"><img src=x>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))
        self.images = {attrs["alt"]: attrs["src"] for tag, attrs in self.tags if tag == "img"}

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def statuses(bank, scores=None):
    return {check.name: check.status for check in checks(bank, 0.9, None, scores)}


def test_a_whole_bank_gets_every_figure_in_one_file(bank, tmp_path):
    bank.save(tmp_path / "bank.nc")
    opened = plt.get_fignums()
    ran = CliRunner().invoke(app, ["report", str(tmp_path / "bank.nc"), "-o", str(tmp_path / "page.html")])
    assert ran.exit_code == 0, ran.output
    page = Page(tmp_path / "page.html")
    assert {"Items", "Information", "Calibration", "Fit", "Convergence", "Energy", "Chains"} < set(
        page.images
    )
    assert all(base64.b64decode(source.split(",")[1])[1:4] == b"PNG" for source in page.images.values())
    sections = [attrs["id"] for tag, attrs in page.tags if tag == "h2"]
    assert sections == ["health", "items", "models", "measures", "checks"]
    assert all(item in page.text for item in bank.items)
    assert all(attrs["href"].startswith(("#", "data:text/csv")) for _, attrs in page.tags if "href" in attrs)
    assert all(model in page.text for model in bank.scoring["model"].values)
    assert "What error to expect" in page.text
    assert plt.get_fignums() == opened


def test_ids_and_text_stay_text(exact_bank, tmp_path):
    world = bf.simulate(30, 40, benchmarks=[MARKUP.replace("/", "")], flawed=0.05)
    world = world.assign_coords(
        model=[f"{at}{MARKUP}" for at in range(30)], text=("item", [f"{at}? {MARKUP}" for at in range(40)])
    )
    with pytest.warns(bf.BayesfluidWarning):
        bf.write_report(exact_bank(world), tmp_path / "page.html", world)
    page = Page(tmp_path / "page.html")
    assert [tag for tag, _ in page.tags].count("script") == 1  # The page's own.
    assert all(source.startswith("data:") for source in page.images.values())
    assert f"29{MARKUP}" in page.text
    assert f"{world['true_flawed'].values.argmax()}? {MARKUP}" in page.text


def test_the_questions_of_an_items_table_are_shown(exact_bank, tmp_path):
    world = bf.simulate(30, 40, flawed=0.05)
    answers = world[["correct", "trials"]].reset_coords(drop=True).drop_attrs()
    bf.ItemBank(exact_bank(world).groups | {"observed_data": answers}).save(tmp_path / "b.nc", compact=True)
    world["item"].to_dataframe().assign(text=[f"Question {at}?" for at in range(40)]).to_csv(
        tmp_path / "i.csv", index=False
    )
    files = [str(tmp_path / name) for name in ("b.nc", "i.csv", "page.html")]
    ran = CliRunner().invoke(app, ["report", files[0], "--items", files[1], "-o", files[2]])
    assert ran.exit_code == 0, ran.output
    assert f"Question {world['true_flawed'].values.argmax()}?" in Page(tmp_path / "page.html").text


@pytest.mark.filterwarnings("ignore::bayesfluid.BayesfluidWarning")
def test_a_large_suite_is_listed_and_earlier_verdicts_are_marked(exact_bank, tmp_path):
    world = bf.simulate(14, 20, benchmarks=list("abcd"))
    bf.write_report(exact_bank(world), tmp_path / "page.html", verdicts={"a/1": True, "b/2": False})
    page = Page(tmp_path / "page.html")
    assert "of 4 benchmarks are saturated" in page.text
    assert "Dimensions" in page.images
    marks = {json.loads(own["data-id"]): own["data-key"] for _, own in page.tags if "data-id" in own}
    assert {item: mark for item, mark in marks.items() if mark} == {"a/1": "true", "b/2": "false"}


def test_items_of_one_benchmark_of_a_compact_suite_are_drawn(exact_bank):
    world = bf.simulate(14, 20, benchmarks=list("abc"))
    figure = bf.plots.item_curves(exact_bank(world, item_sd=0.2), ["b/3", "b/1"], responses=world)
    assert [axes.get_title().split()[0] for axes in figure.axes if axes.get_title()] == ["b/3", "b/1"]


def test_predictions_that_miss_get_a_caution(bank, world):
    new = world.isel(model=slice(60, 80))
    noisy = new.assign(correct=new["correct"].copy(data=new["correct"].values[:, ::-1]))
    for answers, status in ((new, "pass"), (new.isel(model=[0]), "pass"), (noisy, "caution")):
        with warnings.catch_warnings(action="ignore"):
            found = checks(bank, 0.9, None, None, predict_answers(bank, answers, False))
        assert {check.name: check.status for check in found}["Predictions"] == status


def test_an_unconverged_bank_says_so_first_and_still_warns(bank, tmp_path):
    record = json.dumps(bank.convergence | {"problems": ["9 transitions diverged"]})
    with pytest.warns(bf.BayesfluidWarning) as caught:
        bf.write_report(
            bf.ItemBank({"scoring": bank.scoring.assign_attrs(convergence=record)}), tmp_path / "p.html"
        )
    text = Page(tmp_path / "p.html").text
    assert (
        text.index("Do not rely") < text.index("9 transitions diverged") < text.index("not cross-validated")
    )
    assert "more draws" in text
    assert [warning.category for warning in caught].count(bf.ConvergenceWarning) == 1


def test_an_imported_bank_says_what_it_lacks(tmp_path):
    bf.write_report(
        bf.import_bank(pd.DataFrame({"a": [1.0], "b": [0.0]}, index=["q"])), tmp_path / "page.html"
    )
    assert "holds no answers to audit" in Page(tmp_path / "page.html").text


def test_each_check_can_pass_and_can_fail(bank):
    scores = pd.DataFrame({"model": ["new"], "benchmark": "sim", "ability": 0.0})
    assert set(statuses(bank, scores).values()) == {"pass"}
    assert statuses(bank, scores.assign(ability=9.0))["Range"] == "caution"
    scoring, validation = bank.scoring, bank.groups["validation"]
    answers = bank.groups["observed_data"]
    in_two_blocks = (np.arange(60)[:, None] < 30) == (np.arange(answers.sizes["item"]) % 2 == 0)
    in_two_blocks[:, 0] = True
    for name, groups in {
        "Pool": {"scoring": scoring.isel(model=slice(10)), "observed_data": None},
        "Meaning": {"scoring": scoring.assign(pool_accuracy=1 - scoring["pool_accuracy"])},
        "Savings": {"validation": validation.assign(error=10 * validation["error"])},
        "Design": {"observed_data": answers * in_two_blocks},
        "Intervals": {"validation": None},
    }.items():
        assert statuses(bf.ItemBank(bank.groups | groups))[name] == "caution"


def test_bad_input_leaves_an_earlier_page_alone(bank, tmp_path):
    bank.save(tmp_path / "bank.nc", compact=True)
    (tmp_path / "new.csv").write_text("model,other/1\nm,1\n")
    (page := tmp_path / "page.html").write_text("earlier")
    ran = CliRunner().invoke(
        app, ["report", str(tmp_path / "bank.nc"), str(tmp_path / "new.csv"), "-o", str(page)]
    )
    assert (ran.exit_code, page.read_text()) == (2, "earlier")
    assert "other/1" in ran.stderr
