"""Every pair of models."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayesfluid.analysis.score_tables import default_quantity, score_table
from bayesfluid.arguments import check_prob
from bayesfluid.arrays import Array
from bayesfluid.bank.bank import BankLike, use_bank
from bayesfluid.bank.blank import is_none
from bayesfluid.bank.inputs import Items
from bayesfluid.bank.subjects import By, subjects_of
from bayesfluid.errors import InputError, some, warn
from bayesfluid.estimate.estimand import ABOUT, Estimand, all_scopes, check_margin, subject_scopes
from bayesfluid.estimate.interval import BASES, Estimate, score_of
from bayesfluid.estimate.joint import Joint, joint
from bayesfluid.estimate.judges.judged import Judges
from bayesfluid.estimate.measured import Models, measure_several
from bayesfluid.estimate.paired import ScoreTable
from bayesfluid.estimate.units import with_units
from bayesfluid.parallel import one_blas_thread
from bayesfluid.responses.read import Table

PAIRS_AT_ONCE = 2000  # Their intervals then stay in the cache.
TIE = 1e-9


def _above(difference: Estimate, value: float) -> Array:
    """Return the probability of lying above `value`. An exact tie counts half, and so does a value within the gap."""
    least, most = difference.bounds
    return np.select(
        [value < least - TIE / 2, value > most + TIE / 2], [1.0, 0.0], ndtr(-score_of(difference, value))
    )


def _pairs(
    together: Joint, what: Estimand, rows: Array, pairs: Array, margin: float
) -> Iterator[pd.DataFrame]:
    """Yield a row for each of the `pairs` (2, pair) of the joint's models, whose places among all are `rows`."""
    grounds = np.array([BASES.index(basis) for basis in together.bases])
    for first in range(0, pairs.shape[1], PAIRS_AT_ONCE):
        a, b = pairs[:, first : first + PAIRS_AT_ONCE]
        difference = together.difference(a, b)
        columns = {
            "model_a": rows[a],
            "model_b": rows[b],
            "benchmark": what.scope.benchmark,
            "subject": what.scope.subject,
            "quantity": what.quantity,
            "difference": difference.mean,
            "difference_lower": difference.lower,
            "difference_upper": difference.upper,
            "prob_a_better": _above(difference, 0),
            "prob_equivalent": (_above(difference, -margin - TIE) - _above(difference, margin + TIE)).clip(0),
            "margin": margin,
            "n_shared": together.n_shared[a, b],
            "intervals": np.array(BASES, object)[np.minimum(grounds[a], grounds[b])],
        }
        if together.sampling is not None and np.isfinite(together.sampling.freedom):
            columns["effective_items"] = together.sampling.effective_items(a, b)
        yield pd.DataFrame(columns)


def _without_bank(table: ScoreTable, on: str, margin: float, prob: float) -> Iterator[pd.DataFrame]:
    """Compare each pair on the items that both were given. Models that were given the same ones go together."""
    n_shared, n_items = (int(given(axis=0).sum()) for given in (table.given.all, table.given.any))
    if n_shared < n_items:
        warn(
            f"Only {n_shared:,} of the {n_items:,} items were answered by every model. Without a bank, "
            "each pair is compared on the items that both models answered."
        )
    pattern = pd.factorize(pd.Index([row.tobytes() for row in table.given]))[0]
    for first, second in combinations_with_replacement(range(pattern.max() + 1), 2):
        rows = np.flatnonzero((pattern == first) | (pattern == second))
        pairs = np.array(np.triu_indices(len(rows), 1))
        pairs = pairs[:, (first == second) | (pattern[rows[pairs[0]]] != pattern[rows[pairs[1]]])]
        shared = table.given[rows].all(axis=0)
        if pairs.size and not shared.any():
            warn(f"{some(table.names[rows], 3)} share no item, so only a bank can compare them.")
        for scope in table.scopes(shared) if pairs.size else []:
            what = Estimand(on, scope)
            yield from _pairs(table.joint(rows, what, prob), what, rows, pairs, margin)


@one_blas_thread()
def compare(
    bank: BankLike | None,
    responses: Models,
    *,
    on: str = "expected_accuracy",
    margin: float | None = None,
    prob: float = 0.9,
    selection: str | None = None,
    exclude: Items | None = None,
    regraded: bool = False,
    by: By | None = None,
    labels: Table | None = None,
    judges: Judges | None = None,
) -> pd.DataFrame:
    """Compare each model, A, with each that is given after it, B.

    Parameters
    ----------
    bank : ItemBank, path, name or None
        With a bank, models need not share any item. Without one, each pair is compared on those that it shares.
    responses : anything that `read_responses` takes, a list of `Result`, or a dict of them by name
        Results must have the bank's `scale_id`.
    on : {"expected_accuracy", "accuracy", "ability"}
        Expected accuracy is about other items like these, so its interval remains when all items are answered.
        Accuracy is about these very items, and is then exact.
        On a bank of published scores, ability replaces the default, unless `margin` or `by` is given.
    margin : float, optional
        The largest difference that counts as none: 0.02 by default, or 0.1 for ability.
    prob, selection, exclude, regraded, by
        As for `score`. A result or a journal knows its own selection, and keeps its design-based intervals.
    labels, judges
        As for `score`. Models are then compared on what the person would say, on the items that they share.

    Returns
    -------
    pandas.DataFrame
        A row for each pair and benchmark: `model_a`, `model_b`, `benchmark`, `quantity`, `difference` (A minus
        B) with `_lower` and `_upper`, `prob_a_better` (an exact tie counts half), `prob_equivalent`, `margin`,
        `n_shared` (items that both answered), `intervals` (the weaker ground of the two models'), `scale_id`, and
        `about`: what the interval is about. Graded scores also get `score_difference`, in their own units, and
        clustered items `effective_items`: how many independent items they are worth.

    Examples
    --------
    >>> bf.compare(bank, "new.csv").query("prob_a_better > 0.95")
    """
    bank = None if bank is None or is_none(bank) else use_bank(bank, compact=True)
    on = default_quantity(bank, on, labels) if margin is None and by is None else on
    margin = check_margin(on, margin)
    check_prob(prob)
    if by is not None and on == "ability":
        raise InputError("A subject has no ability of its own. Compare on accuracy or expected_accuracy.")
    scores = score_table(bank, responses, on, exclude, regraded, labels, judges, by)
    if scores is not None:
        names, ranges, scale_id = scores.names, scores.catalogue.ranges, ""
        tables = list(_without_bank(scores, on, margin, prob))
        if not tables:
            raise InputError(f"{some(names)} share no item, so only a bank can compare them.")
    else:
        assert bank is not None
        found, aligned = measure_several(bank, responses, on, prob, selection, exclude, regraded)
        names, ranges, scale_id = np.array(list(found), object), bank.curves.ranges, bank.scale_id
        pairs = np.array(np.triu_indices(len(names), 1))
        tables = []
        for scope in all_scopes(bank.curves) + subject_scopes(bank.curves, subjects_of(bank, by, aligned)):
            what = Estimand(on, scope)
            tables += _pairs(joint(list(found.values()), what), what, np.arange(len(names)), pairs, margin)
    table = pd.concat(tables).sort_values(["model_a", "model_b"], kind="stable", ignore_index=True)
    table = table.assign(model_a=names[table["model_a"]], model_b=names[table["model_b"]], scale_id=scale_id)
    if on != "ability":
        table = with_units(table, ranges, "difference", "score_difference", is_difference=True)
    return table.drop(columns="subject" if by is None else []).assign(about=ABOUT[on])
