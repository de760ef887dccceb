"""A suite in which each benchmark is a one-dimensional model, and the models' abilities are correlated.

    logit[model, item] = own slope[item] * ability[model, the item's benchmark] + own intercept[item]

Free slopes on every dimension would leave NUTS to wander among the patterns that a weak dimension could take. This
*between-item* model has one mode, and mixes as quickly as a single benchmark.

References
----------
Adams, Wilson and Wang (1997), The multidimensional random coefficients multinomial logit model, Applied Psychological
Measurement 21(1).
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesfluid.arrays import Array
from bayesfluid.bank.scatter import membership_of
from bayesfluid.irt.coordinates import along_benchmarks, standardised
from bayesfluid.irt.design import Design
from bayesfluid.irt.items import add_items
from bayesfluid.irt.latent import INFORMATION_AN_ANSWER
from bayesfluid.irt.observe import add_dimensions, add_labels, as_data
from bayesfluid.irt.start import Rough

JITTER = 1e-9  # Keeps the correlations of a draw from the prior positive definite.


def _information_weights(design: Design) -> Array:
    """Return each model's share (model, benchmark) of n p (1 - p), for its n answers and its smoothed accuracy p."""
    count = design.answers_by_benchmark
    right = design.cells.table(design.cells.scores) @ membership_of(design.responses).T
    accuracy = (right + 0.5) / (count + 1)
    information = count * accuracy * (1 - accuracy)
    return information / information.sum(axis=0)


def _add_abilities(design: Design, start: Array) -> Any:
    """Add abilities (model, benchmark), on the scale of `start`.

    They are normal, with the mean and the covariance integrated out under Jeffreys' prior. With S their centred sums
    of products, that leaves

        logp = -(models - 1) / 2 * log det(S + I)

    where the identity, which is worth one model, keeps benchmarks of one skill from making a funnel.

    Each benchmark's mean and spread are held at those of `start`, with a penalty as in `irt/latent.py`. Both weigh a
    model by what its answers tell. One that scores 0 can wander far, and at full weight it would carry the scale, and
    so every item, along with it.
    """
    weights = _information_weights(design)
    centre = (weights * start).sum(axis=0)
    spread = np.sqrt((weights * (start - centre) ** 2).sum(axis=0))
    tightness = as_data(design, INFORMATION_AN_ANSWER * design.answers_by_benchmark.sum(axis=0))
    n_models, size = start.shape

    def logp(raw: Any, _: Any) -> Any:
        standard = (raw - as_data(design, centre)) / as_data(design, spread)
        weighted = as_data(design, weights) * standard
        penalty = weighted.sum(axis=0) ** 2 + ((weighted * standard).sum(axis=0) - 1) ** 2 / 4
        centred = raw - raw.mean(axis=0)
        products = (centred[:, :, None] * centred[:, None, :]).sum(axis=0) + as_data(design, np.eye(size))
        return -((raw.shape[0] - 1) * pt.log(pt.linalg.det(products)) + (tightness * penalty).sum()) / 2

    def random(start: Array, rng: np.random.Generator, size: Any = None) -> Array:
        """Take each correlation as uniform, by an inverse Wishart with one degree of freedom to spare."""
        leading, n_benchmarks = tuple(size or ()), start.shape[-1]
        factor = np.linalg.pinv(rng.normal(size=(*leading, n_benchmarks, n_benchmarks + 1)))
        draws = rng.normal(size=(*leading, n_models, n_benchmarks + 1)) @ factor
        return centre + spread * standardised(draws, weights)

    raw = pm.CustomDist(
        "raw_latent",
        as_data(design, start),
        logp=logp,
        random=random,
        support_point=lambda rv, size, start: start,
        signature="(m,k)->(m,k)",
        dims=("model", "benchmark"),
    )
    return as_data(design, centre) + as_data(design, spread) * standardised(raw, as_data(design, weights))


def _name_on_common_axes(design: Design, ability: Any, slope: Any, intercept: Any) -> None:
    """Add `latent`, `slope` and `intercept` with the same logits, on axes that are standard normal over the pool.

    The first axis is the sum of the abilities. Each further one is what a benchmark adds to those before it.
    """
    size = design.n_dimensions
    mixing = np.eye(size, k=1)
    mixing[:, 0] = 1
    centre = ability.mean(axis=0)
    mixed = (ability - centre) @ as_data(design, mixing)
    root = pt.linalg.cholesky(mixed.T @ mixed / mixed.shape[0] + as_data(design, JITTER * np.eye(size)))
    pm.Deterministic("latent", mixed @ pt.linalg.inv(root).T, dims=("model", "dimension"))
    pm.Deterministic(
        "slope", slope @ (as_data(design, np.linalg.inv(mixing).T) @ root), dims=("item", "dimension")
    )
    pm.Deterministic("intercept", intercept + slope @ centre, dims="item")


def add_suite(design: Design, rough: Rough) -> tuple[Any, Any, Any]:
    """Add the models and the items. Returns abilities (model, benchmark), slopes (item, benchmark) and intercepts."""
    add_labels(design.responses, "model")
    add_dimensions(benchmark=design.benchmark_names, dimension=np.arange(design.n_dimensions))
    own = along_benchmarks(design, rough)
    ability = _add_abilities(design, own.latent)
    slope, intercept = add_items(design, rough=None if design.predictive else own)
    slope = slope.sum(axis=1, keepdims=True) * as_data(design, np.eye(design.n_dimensions)[design.benchmark])
    _name_on_common_axes(design, ability, slope, intercept)
    return ability, slope, intercept
