"""Tolerances that come from a statistic's own standard error, so that a test holds under any seed and processor."""

import numpy as np
from arviz_stats.base import array_stats
from scipy.stats import binom, norm

Z = 3.3  # Standard errors. A true claim then fails once in 2,000 on each side.


def assert_coverage(held, prob=0.9, *, at_least=False):
    """Check that independent intervals, of which `held` says whether each holds its truth, cover at `prob`."""
    held = np.asarray(held, bool)
    least, most = binom.ppf(norm.cdf([-Z, Z]), held.size, prob) / held.size
    assert least <= held.mean() <= (1 if at_least else most), (held.mean(), least, most)


def assert_rate_below(events, rate):
    """Check that independent events, each true or false, do not show a rate above `rate`."""
    assert_coverage(~np.asarray(events, bool), 1 - rate, at_least=True)


def standard_error(values):
    """Return that of the mean of independent values."""
    return np.std(np.asarray(values), ddof=1) / np.sqrt(np.size(values))


def assert_mean_below(values, bound):
    """Check that independent values do not show an expectation above `bound`."""
    assert np.mean(values) - Z * standard_error(values) <= bound, (np.mean(values), standard_error(values))


def assert_correlation_above(first, second, bound):
    """Check that independent pairs do not show a correlation below `bound`, on Fisher's scale."""
    found = np.corrcoef(first, second)[0, 1]
    assert np.arctanh(found) + Z / np.sqrt(len(first) - 3) >= np.arctanh(bound), found


def assert_intervals_hold(draws, truth, prob=0.9):
    """Check that the central intervals of draws over (chain, draw, parameter) hold the truth at their rate.

    Parameters share the error of their hyperparameters, so the count is not binomial. Under a right model the truth
    is like one more draw, so the standard error is the sd of the share of intervals that hold a draw.
    """
    draws = np.asarray(draws)
    lower, upper = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=(0, 1))
    error = ((lower <= draws) & (draws <= upper)).mean(axis=-1).std()
    share = ((lower <= truth) & (truth <= upper)).mean()
    assert abs(share - prob) <= Z * error, (share, error)


def _with_error(draws, statistic):
    """Return each parameter's "mean" or "sd", and its Monte Carlo standard error."""
    values = np.moveaxis(draws.to_numpy().astype(float).reshape(*draws.shape[:2], -1), -1, 0)
    values = values[
        np.sort(np.unique(values[:, 0, :5], axis=0, return_index=True)[1])
    ]  # Rasch slopes are one.
    found = values.mean(axis=(1, 2)) if statistic == "mean" else values.std(axis=(1, 2))
    return found, array_stats.mcse(values, method=statistic)


def assert_same_posterior(ours, theirs, names=("slope", "intercept", "latent")):
    """Check that two runs' means and sds differ by Monte Carlo error alone.

    Each parameter is held to a Bonferroni bound. Together, their squared z-scores must average about 1. Neighbours
    share some of their error, so that average is given the spread of a chi-squared with ten degrees of freedom.
    """
    for statistic in ("mean", "sd"):
        scores = []
        for name in names:
            (first, first_error), (second, second_error) = (
                _with_error(run[name], statistic) for run in (ours, theirs)
            )
            scores.append((first - second) / np.hypot(first_error, second_error))
        z = np.concatenate(scores)
        assert np.abs(z).max() < norm.isf(norm.sf(Z) / z.size), (statistic, np.abs(z).max())
        assert 0 < (z**2).mean() < 1 + Z * np.sqrt(2 / 10), (statistic, (z**2).mean())
