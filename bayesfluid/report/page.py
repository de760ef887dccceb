"""Gather what is known about a bank, and write the page."""

import warnings
from importlib.metadata import version
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr

from bayesfluid import plots
from bayesfluid.analysis.audit import audit
from bayesfluid.arguments import check_prob
from bayesfluid.bank.bank import BankLike, ItemBank, use_bank
from bayesfluid.bank.layout import read_for
from bayesfluid.errors import BayesfluidWarning
from bayesfluid.files import PathLike, check_writable, replacing
from bayesfluid.measure.expected import expected_errors
from bayesfluid.measure.scores import score
from bayesfluid.measure.targets import with_overall
from bayesfluid.measure.widening import normal_score
from bayesfluid.plots.predictive import predict_answers
from bayesfluid.report import figures
from bayesfluid.report.checks import HEADLINES, checks
from bayesfluid.responses.read import Source
from bayesfluid.responses.table import OVERALL

FEWEST_ITEMS = 10  # On a hard benchmark no item is very suspect, but the first are still the ones to read.
MOST_ITEMS = 50
MOST_MODELS = 1000


def _pool(bank: ItemBank, prob: float) -> pd.DataFrame:
    """The bank's own models, as they were fitted."""
    along = with_overall(bank.curves.ability)[-1, : bank.dimensions]
    scoring = bank.scoring
    mean = scoring["pool_latent"].to_numpy() @ along
    reach = normal_score(prob) * np.sqrt(scoring["pool_covariance"].to_numpy() @ along @ along)
    columns = {
        "model": scoring["model"].to_numpy(),
        "benchmark": bank.benchmarks[0] if len(bank.benchmarks) == 1 else OVERALL,
        "ability": mean,
        "ability_lower": mean - reach,
        "ability_upper": mean + reach,
        "accuracy": scoring["pool_accuracy"].to_numpy().mean(axis=1),
    }
    return pd.DataFrame(columns)


def _errors(bank: ItemBank, prob: float) -> pd.DataFrame:
    """The held-out error by length: of `overall` where that was measured, or else of each benchmark."""
    if "validation" not in bank.groups or (table := expected_errors(bank, prob=prob)).empty:
        return pd.DataFrame()
    table = table[table["n_items"] >= min(10, table["n_items"].max())]
    keys = ["benchmark", "n_items"]
    if (table["benchmark"] == OVERALL).any():
        table = table[table["benchmark"] == OVERALL]
    errors = table.pivot_table("error", keys, "selection", sort=False)
    errors = errors.reindex(columns=["ability", "accuracy", "anchors"])
    return errors.join(table.groupby(keys)["random_error"].first()).reset_index()


def _item_lists(
    bank: ItemBank, audited: pd.DataFrame, data: xr.Dataset | None, prob: float, regraded: bool
) -> dict[str, Any]:
    """The items to read, those of the rest that discriminate least, and the curves of the first of each."""
    is_first = (audited.index < FEWEST_ITEMS) & audited["verdict"].isin(["weak", "hard"])
    is_listed = is_first | audited["verdict"].isin(["suspect", "unclear"])
    suspects = audited[is_listed]
    flat = audited[audited["low_discrimination"] & ~is_listed].nsmallest(FEWEST_ITEMS, "discrimination")
    caption = "Points are the share right in groups of models, which is what the sentences below describe."
    curves = {}
    for title, rows in {
        "The most suspect items": suspects,
        "The items that discriminate least": flat,
    }.items():
        if len(rows):
            drawn = plots.item_curves(bank, rows["item"][:6], responses=data, prob=prob, regraded=regraded)
            curves[title] = figures.image(drawn, title, caption)
    duplicates = audited[audited["duplicate_of"] != ""]
    return {"suspects": suspects, "flat": flat, "duplicates": duplicates, "curves": curves}


def _contents(
    bank: ItemBank,
    data: xr.Dataset | None,
    items: PathLike | pd.DataFrame | None,
    prob: float,
    regraded: bool,
) -> dict[str, Any]:
    scores = None if data is None else score(bank, data, prob=prob, regraded=regraded)
    models = _pool(bank, prob) if scores is None else scores.groupby("model", sort=False).tail(1)
    audited = audit(bank, data, items=items, regraded=regraded) if len(models) else None
    has_answers = data is not None or "observed_data" in bank.groups
    predictions = predict_answers(bank, data, regraded) if has_answers else None
    found = checks(bank, prob, audited, scores, predictions)
    contents = {
        "checks": found,
        "headline": HEADLINES[found[0].status],
        "errors": _errors(bank, prob),
        "figures": figures.of_bank(bank, audited, predictions),
        "models": models.sort_values("ability", ascending=False, kind="stable"),
        "scored": scores is not None,
        "audit": audited,
    }
    if audited is not None:
        contents |= _item_lists(bank, audited, data, prob, regraded)
        caption = f"Points are estimates, and lines {prob:.0%} intervals."
        contents["forest"] = figures.image(plots.leaderboard(models), "Abilities", caption)
    return contents


def write_report(
    bank: BankLike,
    path: PathLike,
    responses: Source | None = None,
    *,
    items: PathLike | pd.DataFrame | None = None,
    prob: float = 0.9,
    regraded: bool = False,
) -> None:
    """Write one HTML page: whether the bank can be trusted, its figures, its suspect items and the models.

    Parameters
    ----------
    bank : ItemBank, path or name
    path : path
    responses : anything that `read_responses` takes, optional
        Models to score, in place of the bank's pool. Their answers also test the bank's predictions.
    items : path or pandas.DataFrame, optional
        A table of `item` and `text`, to show the questions of a bank that lacks them.
    prob, regraded
        As for `score`.

    Examples
    --------
    >>> bf.write_report(bank, "report.html", "new.csv")
    """
    check_writable(path)
    with warnings.catch_warnings(record=True) as caught, plt.ioff():
        warnings.simplefilter("always", UserWarning)
        bank = use_bank(bank)
        data = None if responses is None else read_for(bank, responses)
        contents = _contents(bank, data, items, check_prob(prob), regraded)
    notes = {str(warning.message): warning.category for warning in caught}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesfluid.report", "."), autoescape=True, trim_blocks=True
    )
    page = environment.get_template("page.html").render(
        contents,
        bank=bank,
        prob=prob,
        notes=[text for text, kind in notes.items() if issubclass(kind, BayesfluidWarning)],
        version=version("bayesfluid"),
        most_items=MOST_ITEMS,
        most_models=MOST_MODELS,
    )
    with replacing(path) as scratch:
        scratch.write_text(page, "utf-8", "backslashreplace")
    for text, kind in notes.items():
        warnings.warn(text, kind, stacklevel=2)
