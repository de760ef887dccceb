"""Ranks, with what is unknown about them."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from bayesfluid.analysis.scale import Scale, on_scale, parse_scale
from bayesfluid.analysis.score_tables import default_quantity, score_table
from bayesfluid.arguments import check_prob, one_of
from bayesfluid.arrays import Array
from bayesfluid.bank.bank import BankLike, use_bank
from bayesfluid.bank.blank import is_none
from bayesfluid.bank.inputs import Items
from bayesfluid.errors import InputError, some, warn
from bayesfluid.estimate.estimand import ABOUT, QUANTITIES, Estimand, all_scopes
from bayesfluid.estimate.joint import Joint, joint
from bayesfluid.estimate.judges.judged import Judges
from bayesfluid.estimate.measured import Models, measure_several
from bayesfluid.estimate.paired import ScoreTable
from bayesfluid.estimate.units import with_units
from bayesfluid.parallel import one_blas_thread
from bayesfluid.responses.read import Table

DRAWS = 4000
FEWEST_RANKED = 0.5  # Without a bank, a model needs this share of the items that the median model was given.


def _ranks(own: Array, others: Array) -> Array:
    """Rank each model at its `own` value among the rest at theirs in `others`. All are over (draw, model)."""
    own, others = own.round(10), others.round(10)
    higher = [
        len(row) - row.searchsorted(mine, "right") for row, mine in zip(np.sort(others), own, strict=True)
    ]
    return 1 + np.array(higher) - (others > own)


def _groups(together: Joint, order: Array) -> Array:
    """Going down the ranks, open a group at each model that is clearly below one of the current group."""
    groups = np.ones(len(order), int)
    start = 0
    for place in range(1, len(order)):
        if (together.difference(order[start:place], np.full(place - start, order[place])).lower > 0).any():
            groups[order[place:]] += 1
            start = place
    return groups


def _ranking(
    names: Array, what: Estimand, together: Joint, rescale: Callable[..., Array] | None = None
) -> pd.DataFrame:
    """Make one benchmark's rows, best first. `rescale` is `on_scale`, given its values and its bank."""
    each = together.each()
    rank = _ranks(each.mean[None], each.mean[None])[0]
    order = np.argsort(rank, kind="stable")
    worst, best = draws = together.draws(DRAWS, np.random.default_rng(0))
    highest = _ranks(best, worst)
    lowest = highest if (best == worst).all() else _ranks(worst, best)
    lower = np.quantile(highest, (1 - each.prob) / 2, axis=0, method="nearest")
    upper = np.quantile(lowest, (1 + each.prob) / 2, axis=0, method="nearest")
    # Each model's unknown answers are as likely to be at their worst as at their best.
    drawn = np.where(np.random.default_rng(1).random(best.shape) < 0.5, worst, best).round(10)
    first = drawn == drawn.max(axis=1, keepdims=True)
    columns = {
        "model": names,
        "benchmark": what.scope.benchmark,
        "quantity": what.quantity,
        "n_items": together.n_shared.diagonal(),
        "estimate": each.mean,
        "estimate_lower": each.lower,
        "estimate_upper": each.upper,
        "rank": rank,
        "rank_lower": np.minimum(lower, rank),
        "rank_upper": np.maximum(upper, rank),
        "prob_best": (first / first.sum(axis=1, keepdims=True)).mean(axis=0),
        "group": _groups(together, order),
        "intervals": together.bases,
    }
    if rescale is not None:
        scaled = rescale(what.scope, names, each.mean, draws, each.prob)
        columns |= dict(zip(("estimate", "estimate_lower", "estimate_upper"), scaled, strict=True))
    if together.sampling is not None and np.isfinite(together.sampling.freedom):
        columns["effective_items"] = together.sampling.effective_items(np.arange(len(names)))
    return pd.DataFrame(columns).iloc[order]


def _rankable(table: ScoreTable) -> tuple[Array, Array]:
    """Return the rows of the models that can be ranked without a bank, by name, and a mask of the items to use."""
    counts = table.given.sum(axis=1)
    enough = (counts >= FEWEST_RANKED * np.quantile(counts, 0.5, method="lower")) & np.isfinite(
        table.scores
    ).any(axis=1)
    if not enough.all():
        warn(f"{some(table.names[~enough])} answered under half as many items as most, and will be left out.")
    rows = np.flatnonzero(enough)
    given = table.given[rows]
    items = given.mean(axis=0) > 0.5
    if len(rows) < 2 or not items.any():
        raise InputError(f"{some(table.names)} share no item, so only a bank can compare them.")
    if not given[:, given.any(axis=0)].all():
        warn(
            f"Models are ranked on the {items.sum():,} of the {given.any(axis=0).sum():,} items that most of them "
            "answered. The interval of a model that lacks some of those allows any score on them."
        )
    return rows[np.argsort(table.names[rows], kind="stable")], items


@one_blas_thread()
def leaderboard(
    bank: BankLike | None,
    responses: Models,
    *,
    on: str = "expected_accuracy",
    scale: Scale | None = None,
    prob: float = 0.9,
    selection: str | None = None,
    exclude: Items | None = None,
    regraded: bool = False,
    labels: Table | None = None,
    judges: Judges | None = None,
) -> pd.DataFrame:
    """Rank models on each benchmark, best first. Takes what `compare` takes, less the margin.

    Without a bank, models are ranked on the items that most of them answered. A model with very few answers is left
    out, with a warning. In a suite where some model did not run some benchmark, `overall` comes first.

    Parameters
    ----------
    on : {"expected_accuracy", "accuracy", "ability"}
        With a `scale`, or on a bank of published scores, ability takes the place of expected accuracy.
    scale : dict, optional
        The values of two models, as in ``{"Claude 3.5 Sonnet": 130, "GPT-5": 150}``. `estimate` is then ability on
        the scale that they fix. They may be among the responses, or in the bank's pool.

    Returns
    -------
    pandas.DataFrame
        `model`, `benchmark`, `quantity`, `n_items`, `estimate` and `rank` (each with `_lower` and `_upper`; 1
        is best), `prob_best`, `group`, `intervals`, `scale_id` and `about`. Groups are numbered from 1, and
        `compare`'s interval holds 0 for any two models of one group. Graded scores also get `score`: the estimate in
        their own units.

    Examples
    --------
    >>> bf.leaderboard(bank, "new.csv").query("group == 1")
    """
    one_of("on", on, QUANTITIES)
    check_prob(prob)
    values = None if scale is None else parse_scale(scale)
    bank = None if bank is None or is_none(bank) else use_bank(bank, compact=True)
    if values is not None and (bank is None or on == "accuracy"):
        raise InputError(
            "A scale is one of ability, so it needs a bank and no other quantity. To make a bank from a table of "
            "scores, use calibrate."
        )
    on = default_quantity(bank, on, labels) if values is None else "ability"
    scores = score_table(bank, responses, on, exclude, regraded, labels, judges)
    if scores is not None:
        rows, items = _rankable(scores)
        ranges, scale_id = scores.catalogue.ranges, ""
        estimands = [Estimand(on, scope) for scope in scores.scopes(items)]
        tables = [_ranking(scores.names[rows], what, scores.joint(rows, what, prob)) for what in estimands]
    else:
        assert bank is not None
        rescale = None if values is None else partial(on_scale, values, bank)
        fewest = 2 if values is None else 1  # A scale gives one model's place a meaning.
        measured, _ = measure_several(bank, responses, on, prob, selection, exclude, regraded, fewest)
        found = dict(sorted(measured.items()))
        ranges, scale_id = bank.curves.ranges, bank.scale_id
        estimands = [Estimand(on, scope) for scope in all_scopes(bank.curves)]
        tables = [
            _ranking(np.array(list(found), object), what, joint(list(found.values()), what), rescale)
            for what in estimands
        ]
        if not all(now.lengths.all() for now in found.values()):
            tables.insert(0, tables.pop())  # Some rows of the single benchmarks are only predicted.
    about = ABOUT[on]
    if values is not None:
        about = "the scale on which " + " and ".join(f"{name} is {value:g}" for name, value in values.items())
    table = pd.concat(tables, ignore_index=True).assign(scale_id=scale_id, about=about)
    return table if on == "ability" else with_units(table, ranges, "estimate", "score")
