"""Simulate the gate's verdicts on a model that reruns noisily, and that may have lost some items.

The gate sees only the mean and the variance of the items' differences. So a simulation counts how many items take each
of a few differences, whose first two moments are the model's, and its cost does not grow with the items.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit
from scipy.stats import norm

from bayesfluid.arrays import Array
from bayesfluid.estimate.item_sampling import difference_arms
from bayesfluid.testing.rules import NonInferiority

SIMULATIONS = 4000


class Reruns(NamedTuple):
    """How one benchmark's scores vary.

    One trial's score has this `mean` and `mean_square`. Two trials differ on the share `flips` of the items, by `step`
    in root mean square. That share was seen on `n_pairs`, which is infinite if it was stated. `freedom` is the degrees
    of freedom of the clusters of the `n_items`, or infinite without clusters.
    """

    n_items: int
    mean: float
    mean_square: float
    flips: float
    step: float
    n_pairs: float
    freedom: float


def _differences(reruns: Reruns, trials: int, fall: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the values (value,) that an item's difference can take, and their chances (simulation, value)."""
    flips = np.full((SIMULATIONS, 1), reruns.flips)
    if np.isfinite(reruns.n_pairs):  # Jeffreys's posterior: a few runs leave the share in doubt.
        flips = rng.beta(flips * reruns.n_pairs + 0.5, (1 - flips) * reruns.n_pairs + 0.5)
    chances = np.zeros((SIMULATIONS, 2 * trials + 1))
    chances[:, trials] = 1
    for _ in range(trials):
        chances = (1 - flips) * chances + flips / 2 * (np.roll(chances, 1, 1) + np.roll(chances, -1, 1))
    values = reruns.step * np.linspace(-1, 1, 2 * trials + 1)

    # A lost item scores 0 in every trial, so its difference is minus the baseline's score: a `size`, or else 0.
    lost = min(fall / reruns.mean, 1) if reruns.mean else 0.0
    averaged_out = reruns.flips * reruns.step**2 / 2 * (1 - 1 / trials)
    size = max((reruns.mean_square - averaged_out) / reruns.mean, reruns.mean) if reruns.mean else 1.0
    share = min(reruns.mean / size, 1)
    of_lost = np.tile([lost * share, lost * (1 - share)], (SIMULATIONS, 1))
    return np.append(values, [-size, 0]), np.hstack([(1 - lost) * chances, of_lost])


def simulate_verdicts(
    reruns: Reruns,
    n_items: int,
    trials: int,
    fall: float,
    rule: NonInferiority,
    prob: float,
    rng: np.random.Generator,
) -> Array:
    """Return the verdicts (simulation,) of gates whose two sides each have `trials` on `n_items` like these."""
    values, chances = _differences(reruns, trials, fall, rng)
    shares = rng.multinomial(n_items, chances) / n_items
    mean = shares @ values
    variance = (shares @ values**2 - mean**2).clip(0)
    tails = (1 - prob) / 2 * np.array(rule.error_shares)
    scores, effective_items = norm.isf(tails), np.full(SIMULATIONS, n_items)
    if np.isfinite(reruns.freedom):
        # More items come in more clusters. The gate estimates their variance from the clusters' totals.
        freedom = max((reruns.freedom + 1) * n_items / reruns.n_items - 1, 1)
        scores = -stdtrit(freedom, tails)
        effective_items = n_items * freedom / rng.chisquare(freedom, SIMULATIONS).clip(1e-3)
    reach = difference_arms(mean, variance, effective_items, scores)
    lower, upper = (mean - reach[:, 0, 0]).tolist(), (mean + reach[:, 1, 1]).tolist()
    return np.array(list(map(rule.verdict_of, lower, upper)))
