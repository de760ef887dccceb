"""Estimates for each subject, from the answers of one test."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import bayesfluid as bf
from bayesfluid.cli import app
from tests.tolerance import assert_mean_below

NAMES = ["algebra", "biology", "chemistry", "drama"]


@pytest.fixture(scope="module")
def labelled(world):
    return world.isel(model=slice(60, 120)).assign_coords(subject=("item", np.tile(NAMES, 50)))


def with_truth(table, responses):
    truth = responses["correct"].groupby("subject").mean().to_series().rename("truth")
    rows = table.query("subject != ''").join(
        truth.reorder_levels(["model", "subject"]), on=["model", "subject"]
    )
    return rows.eval("held = accuracy_lower - 1e-9 <= truth <= accuracy_upper + 1e-9")


def test_with_every_answer_a_subjects_accuracy_is_exact(truth, labelled):
    some = labelled.isel(model=slice(3))
    rows = with_truth(bf.score(truth, some, by="subject"), some)
    assert len(rows) == 12
    for column in ("accuracy", "accuracy_lower", "accuracy_upper"):
        np.testing.assert_allclose(rows[column], rows["truth"], atol=1e-6)


def test_subjects_are_pooled_and_their_intervals_hold(truth, labelled):
    rows = with_truth(bf.replay(truth, labelled, max_items=40, batch_size=8, by="subject"), labelled)
    assert 0.87 <= rows["held"].mean() < 1
    # The plain mean of a subject's ten answers would have a mean error of about 0.11.
    assert (rows["accuracy"] - rows["truth"]).abs().mean() < 0.06


def test_a_subject_that_collapses_is_not_hidden_by_the_pooling(truth, labelled):
    broken = labelled.assign(correct=labelled["correct"].where(labelled["subject"] != "drama", 0))
    broken = broken.isel(model=labelled["correct"].mean("item") > 0.5)
    rows = with_truth(bf.replay(truth, broken, max_items=80, batch_size=8, by="subject"), broken)
    means = rows.groupby("subject")[["accuracy", "truth"]].mean()
    assert means["accuracy"]["drama"] < 0.15
    for _, own in rows.query("subject != 'drama'").groupby("subject"):
        error = own["accuracy"] - own["truth"]
        assert_mean_below(error * np.sign(error.mean()), 0.05)


def test_items_that_were_not_asked_need_a_subject_too(truth, labelled):
    with pytest.raises(bf.InputError, match="100 of the bank's items have no subject"):
        bf.score(truth, labelled.isel(item=slice(100)), by="subject")


@pytest.mark.parametrize("with_bank", [True, False])
def test_comparisons_by_subject_give_the_exact_differences(truth, labelled, with_bank):
    pair = labelled.isel(model=[0, 1])
    table = bf.compare(truth if with_bank else None, pair, on="accuracy", by="subject").set_index("subject")
    scores = pair["correct"].groupby("subject").mean().transpose("model", "subject").values
    np.testing.assert_allclose(table["difference"][NAMES], scores[0] - scores[1], atol=1e-6)


@pytest.mark.parametrize("command", ["evaluate", "score", "compare"])
def test_the_commands_take_subjects_from_an_items_table(example_files, command):
    pd.DataFrame({"item": example_files.index, "subject": np.tile(NAMES, 50)}).to_csv(
        "items.csv", index=False
    )
    arguments = [command, "bank.nc", "new.csv", "--items", "items.csv", "--by", "subject", "-o", "out.csv"]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert sorted(pd.read_csv("out.csv")["subject"].dropna().unique()) == NAMES
