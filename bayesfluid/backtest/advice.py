"""Say how many items a backtest shows to be needed."""

import numpy as np
import pandas as pd
from scipy.stats import chi2

from bayesfluid.arrays import Array
from bayesfluid.backtest.faults import without_faults
from bayesfluid.responses.table import OVERALL

# The mean error of n models is known to about 0.75 / sqrt(n) of itself, and the items needed to twice that.
FEWEST_TESTED = 10
UNLIKELY = 0.001  # So seldom are runs of one model taken for different models.


def may_be_reruns(scores: Array) -> bool:
    """Test whether the means of the rows of `scores` (model, item) differ only by noise, by Cochran's Q."""
    seen = ~np.isnan(scores)
    known = np.nan_to_num(scores)
    leads = (known - known.sum(axis=0) / seen.sum(axis=0).clip(1)) * seen
    freedom = len(scores) - 1
    return bool(freedom * (leads.sum(axis=1) ** 2).sum() <= chi2.isf(UNLIKELY, freedom) * (leads**2).sum())


def advice(table: pd.DataFrame, error: float) -> list[str]:
    """A sentence for each benchmark, on the method that needs the fewest items for a mean error of `error`."""
    sentences = []
    table = without_faults(table)
    n_tested = table[table["benchmark"] != OVERALL].groupby("benchmark")["n_models"].max()
    for name, count in n_tested[n_tested < FEWEST_TESTED].items():
        sentences.append(
            f"Only {count} models were tested on {name!r}, which cannot show how many items you need, or which "
            f"method is best. That takes at least {FEWEST_TESTED} different models. For a gate on one model, use plan."
        )
    for name, rows in table[table["benchmark"] != OVERALL].dropna(subset="items_needed").groupby("benchmark"):
        best = rows.sort_values(["items_needed", "n_items", "error"]).iloc[0]
        count = int(best["items_needed"])
        tried = rows["n_items"][rows["method"] == best["method"]]
        sentence = f"For a mean error of {error * 100:g} points on {name!r}, you need {count:,} items"
        if best["method"] != "all":
            sentence += " or fewer" if count <= tried.min() else ""
            sentence += " (extrapolated past the largest budget)" if count > tried.max() else ""
            sentence += f", with {best['method']}"
        if best["method"] != "random" and len(random := rows["items_needed"][rows["method"] == "random"]):
            sentence += f". Random items need {random.iloc[0]:,.0f}"
            if random.iloc[0] > rows["n_items"][rows["method"] == "random"].max():
                sentence += " (extrapolated)"
        sentences.append(sentence + ".")
    return sentences
