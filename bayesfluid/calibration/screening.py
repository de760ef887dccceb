"""Find the lines of a pool that are not what they seem.

Those are near-copies of one model, answers unrelated to the items, and published scores of which lower is better.
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from bayesfluid.arrays import Array
from bayesfluid.bank.scoring import rates
from bayesfluid.errors import some, warn
from bayesfluid.responses.cells import Cells
from bayesfluid.responses.index import index_ranges, is_index, with_ranges
from bayesfluid.responses.ranges import Range

# Models are near-copies from this concordance, which for right-or-wrong answers is Cohen's kappa. Unrelated models of
# one level reach about 0.7, and reruns that change 5% of their answers 0.9.
NEAR_COPY = 0.85
COMPARED_ITEMS = 1000  # The most answered ones.
FEWEST_SHARED = 50
N_WEAKER = 10  # A row is judged beside so many of the next weaker models, and at least three.
UNRELATED_SHARE = (
    1 / 3
)  # It is unrelated if it surely follows the items' easiness less than this share as well.
STANDARD_ERRORS = 3
FEWEST_PAIRED = 5  # Models that two benchmarks must share, for their correlation to count.


def _concordance(scores: Array) -> Array:
    """Return Lin's concordance (model, model) of `scores` (model, item), on the items that each pair shares.

    It is 1 - E[(a - b)^2] / (what that would be if a and b were independent), and 0 where too few are shared.
    """
    seen = np.isfinite(scores).astype("f4")
    known = np.nan_to_num(scores).astype("f4")
    count = seen @ seen.T
    mean, square, product = (
        sums / count.clip(1) for sums in (known @ seen.T, known**2 @ seen.T, known @ known.T)
    )
    chance = mean * mean.T
    independent = square + square.T - 2 * chance
    return np.where(count >= FEWEST_SHARED, 2 * (product - chance) / independent.clip(1e-3), 0)


def families_by_answers(responses: xr.Dataset) -> Array:
    """Return each model's family (model,), after every group of near-copies has taken its commonest one.

    Cross-validation leaves out whole families, and a copy that stayed behind would give a model's answers away.
    """
    families = responses["family"].to_numpy()
    if len(families) < 2:
        return families
    items = np.argsort(-np.count_nonzero(responses["trials"].to_numpy(), axis=0), kind="stable")[
        :COMPARED_ITEMS
    ]
    distance = (1 - _concordance(rates(responses.isel(item=items)))).clip(0)
    group = fcluster(linkage(squareform(distance, checks=False), "average"), 1 - NEAR_COPY, "distance")
    counts = pd.DataFrame({"group": group, "family": families}).groupby(["group", "family"]).size()
    commonest = dict(counts.groupby("group").idxmax().tolist())
    return np.array([commonest[own] for own in group], object)


def _is_unrelated(cells: Cells) -> Array:
    """Mask the models whose scores on one benchmark do not follow the other models' mean scores.

    Guessers do not either, but they are the weakest. So a model is judged only beside weaker ones that do follow them.
    """
    answered = cells.answered
    scores = cells.scores
    n_others = cells.sum_by_item(answered)[cells.item].astype("f4") - 1
    easiness = answered * (cells.sum_by_item(scores)[cells.item].astype("f4") - scores) / n_others.clip(1)
    count = cells.sum_by_model(answered).clip(1)
    accuracy, mean, square, own_square, product = (
        cells.sum_by_model(value) / count
        for value in (scores, easiness, easiness**2, scores**2, scores * easiness)
    )
    spread = np.sqrt(((square - mean**2) * (own_square - accuracy**2)).clip(0))
    correlation = (product - accuracy * mean) / np.where(spread > 1e-3, spread, np.nan)
    ordered = pd.Series(correlation).dropna().sort_index(key=lambda rows: pd.Index(accuracy[rows]))
    usual = ordered.shift().rolling(N_WEAKER, min_periods=3).median().reindex(range(len(count))).to_numpy()
    error = STANDARD_ERRORS / np.sqrt(count)
    return (correlation + error < UNRELATED_SHARE * usual) & (usual > error)


def drop_unrelated_models(responses: xr.Dataset) -> xr.Dataset:
    """Leave out, with a warning, the models whose answers to some benchmark are unrelated to its items."""
    if is_index(responses):  # A model has too few scores to tell.
        return responses
    benchmarks = responses["benchmark"].to_numpy()
    unrelated = np.zeros(responses.sizes["model"], bool)
    for name in dict.fromkeys(benchmarks):
        part = responses if (benchmarks == name).all() else responses.isel(item=benchmarks == name)
        unrelated |= _is_unrelated(Cells.of(part))
    if not unrelated.any():
        return responses
    warn(
        f"The answers of {some(responses['model'].to_numpy()[unrelated])} are unrelated to the items' difficulty, "
        "although weaker models' follow it. They will be left out. Check that their columns are in the right order."
    )
    return responses.isel(model=~unrelated)


def _runs_backwards(scores: Array) -> Array:
    """Mask the benchmarks (benchmark,) whose `scores` (model, benchmark) surely fall as the others' rise.

    A benchmark's evidence is its mean rank correlation with the others, on Fisher's scale and weighted by the models
    that they share. Its standard error is that of one correlation, as the others mostly tell the same story. The
    clearest benchmark is turned first, and under half of them are turned.
    """
    seen = np.isfinite(scores).astype(float)
    correlation = pd.DataFrame(scores).corr("spearman", min_periods=FEWEST_PAIRED).to_numpy()
    weight = np.isfinite(correlation) * (seen.T @ seen - 3) * (1 - np.eye(len(correlation)))
    total = weight.sum(axis=1).clip(1)
    evidence = weight * np.arctanh(np.nan_to_num(correlation).clip(-0.99, 0.99))
    evidence *= (np.sqrt((weight**2).sum(axis=1) / total) / total)[:, None]
    sign = np.ones(len(correlation))
    for _ in range((len(sign) - 1) // 2):
        z = np.where(sign > 0, evidence @ sign, 0)
        if z.min() > -STANDARD_ERRORS:
            break
        sign[z.argmin()] = -1
    return sign < 0


def turn_backward_benchmarks(responses: xr.Dataset) -> xr.Dataset:
    """Reverse, with a warning, the range of each published benchmark on which stronger models score lower."""
    if not is_index(responses):
        return responses
    names = responses["item"].to_numpy()[_runs_backwards(rates(responses))]
    if not len(names):
        return responses
    ranges = index_ranges(responses)
    turned = {name: Range(ranges[name].high, ranges[name].low) for name in names}
    warn(
        f"Scores on {some(names)} fall as those on the other benchmarks rise, so the bank reads them the other way "
        f"round. Say so with --score-range, as in '{names[0]}={turned[names[0]]}'."
    )
    return with_ranges(responses, turned)
