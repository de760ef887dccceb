"""A tested model's posterior over the bank's latent space."""

from typing import NamedTuple

import numpy as np

from bayesfluid.arrays import Array
from bayesfluid.bank.answers import Answers
from bayesfluid.bank.curves import Curves, flat_outer
from bayesfluid.kinds.logistic import averaged
from bayesfluid.measure.grid import grid_log_likelihood

LONGEST_STEP = 1.5  # In logits. Newton's method can overshoot where answers are nearly certain.
SLOWING = 0.8  # Steps shrink by this factor whenever they stop getting shorter.
LEAST_CHANCE = 1e-12
LEAST_LOG_DENSITY = -200  # Below its peak. Smaller densities would be denormal numbers, which are slow.
RESOLVED = 0.3  # The least variance, in squared steps of the grid, that the grid can represent.


class Posterior(NamedTuple):
    """The mean (..., latent) and covariance (..., latent, latent) of a model's position.

    A posterior on the grid keeps its `log_density` after `n_answers`, so that it can be updated.
    """

    mean: Array
    covariance: Array
    log_density: Array | None = None
    n_answers: int = 0


class Lapses(NamedTuple):
    """Hypotheses under which a `share` of the answers ignores the item, and is right at a fixed `rate`.

    Both are (hypothesis, 1). An item's chance p becomes (1 - share) p + share rate.
    """

    share: Array
    rate: Array

    def applied(self, chance: Array) -> Array:
        return (1 - self.share) * chance + self.share * self.rate


class Effort(NamedTuple):
    """The most steps of a fit, and the change in any logit at which it stops."""

    steps: int
    tolerance: float


PRECISE = Effort(200, 1e-4)


def prior(curves: Curves) -> Posterior:
    return Posterior(curves.prior_mean, curves.prior_covariance)


def _grid_fit(curves: Curves, answers: Answers, earlier: Posterior) -> Posterior:
    """Exact, when the answers bear on the first dimension alone. The others follow by regression."""
    grid = curves.grid
    prior_variance = curves.prior_covariance[0, 0]
    log_density = earlier.log_density
    if log_density is None:
        log_density = -((grid - curves.prior_mean[0]) ** 2) / (2 * prior_variance)
    log_density = log_density + grid_log_likelihood(curves, answers.take(slice(earlier.n_answers, None)))

    weight = np.exp(np.maximum(log_density - log_density.max(), LEAST_LOG_DENSITY))
    weight /= weight.sum()
    mean = weight @ grid
    variance = weight @ (grid - mean) ** 2
    regression = curves.prior_covariance[0] / prior_variance
    return Posterior(
        curves.prior_mean + regression * (mean - curves.prior_mean[0]),
        curves.prior_covariance + regression[:, None] * regression * (variance - prior_variance),
        log_density,
        len(answers.items),
    )


def _without_lapses(right: Array, wrong: Array, chance: Array, lapses: Lapses) -> tuple[Array, Array]:
    """The E step: how many of the right answers, and of all, are expected not to be lapses."""
    kept = 1 - lapses.share
    by_ability = kept * chance
    observed = by_ability + lapses.share * lapses.rate
    earned = right * by_ability / observed
    return earned, earned + wrong * (kept - by_ability) / (1 - observed)


class _Asked:
    """The answered items, laid out for quick products with any number of positions (..., latent)."""

    def __init__(self, curves: Curves, items: Array) -> None:
        self.slope = curves.slope[items].astype(float)
        self.intercept = curves.intercept[items]
        self.outer = flat_outer(self.slope)
        # The item's variance of a logit at x is x' A x + b' x + c. Offsets have none.
        covariance = curves.item_covariance[items].astype(float)
        n_offsets = self.slope.shape[1] - curves.dimensions
        if n_offsets:
            covariance = np.insert(covariance, [-1] * n_offsets, 0, axis=1)
            covariance = np.insert(covariance, [-1] * n_offsets, 0, axis=2)
        self._quadratic = covariance[:, :-1, :-1].reshape(self.outer.shape).T
        self._linear = 2 * covariance[:, :-1, -1].T
        self._constant = covariance[:, -1, -1]

    def logit(self, mean: Array) -> Array:
        return mean @ self.slope.T + self.intercept

    def variances(self, mean: Array, covariance: Array) -> Array:
        """Of each logit, over (2, ..., answer): from the item, and from both it and the model's position."""
        flat = covariance.reshape(*mean.shape[:-1], -1)
        from_item = (flat_outer(mean) + flat) @ self._quadratic + mean @ self._linear + self._constant
        return np.array([from_item, from_item + flat @ self.outer.T])


def normal_fit(
    curves: Curves,
    answers: Answers,
    start: Posterior,
    lapses: Lapses | None = None,
    effort: Effort = PRECISE,
) -> tuple[Posterior, Array]:
    """The normal whose expected gradient is zero and whose precision is its expected information.

    With p an answer's chance under the current normal, w its weight and a its slopes, each step takes

        precision = prior precision + sum of w p (1 - p) a a'
        mean     += precision^-1 (sum of w (score - p) a - prior precision (mean - prior mean))

    where uncertainty about the item and the model attenuates a. With `lapses`, all hypotheses are fitted at
    once by EM, and `start` has a first axis of hypotheses. Also returns each answer's chance at the mean.

    References
    ----------
    Opper and Archambeau (2009), The variational Gaussian approximation revisited, Neural Computation 21(3).
    """
    kind = curves.kind.take(answers.items)
    asked = _Asked(curves, answers.items)
    given_weight = answers.weight(curves.kind)
    given_right = given_weight * answers.scores
    given_wrong = given_weight - given_right

    mean = start.mean
    covariance = start.covariance
    right = given_right
    weight = given_weight
    pace = 1.0
    last_change = np.inf
    for _ in range(effort.steps):
        variances = asked.variances(mean, covariance)
        logits, (item_flatten, flatten) = averaged(asked.logit(mean), variances)
        chance = np.minimum(kind.mean(logits[1]), 1 - LEAST_CHANCE)
        if lapses is not None:
            right, weight = _without_lapses(given_right, given_wrong, chance, lapses)
        sensitivity = kind.sensitivity(chance)
        expected = weight * chance

        information = (item_flatten * flatten * sensitivity**2) * expected * (1 - chance)
        covariance = np.linalg.inv(
            curves.prior_precision + (information @ asked.outer).reshape(covariance.shape)
        )
        gradient = (item_flatten * sensitivity * (right - expected)) @ asked.slope
        gradient -= (mean - curves.prior_mean) @ curves.prior_precision
        step = np.matvec(covariance, gradient)

        change = np.abs(step @ asked.slope.T).max(axis=-1, initial=0, keepdims=True)
        largest_change = change.max()
        if largest_change >= last_change:
            pace *= SLOWING
        last_change = largest_change
        mean = mean + pace * step * LONGEST_STEP / np.maximum(change, LONGEST_STEP)
        if pace * last_change < effort.tolerance:
            break
    return Posterior(mean, covariance), kind.mean(averaged(asked.logit(mean), variances[0])[0])


def log_evidence(curves: Curves, answers: Answers, fits: Posterior, chance: Array) -> Array:
    """The log probability of the answers under each hypothesis, by Laplace's method.

    It is log likelihood(mean) + log prior(mean) + log det(2 pi covariance) / 2. `chance` is over (hypothesis, answer).
    """
    weight = answers.weight(curves.kind)
    right = weight * answers.scores
    chance = chance.clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
    log_likelihood = np.log(chance) @ right + np.log1p(-chance) @ (weight - right)
    away = fits.mean - curves.prior_mean
    log_prior = -np.vecdot(away @ curves.prior_precision, away) / 2
    return log_likelihood + log_prior + np.linalg.slogdet(fits.covariance @ curves.prior_precision)[1] / 2


def fit_posterior(curves: Curves, answers: Answers, earlier: Posterior | None = None) -> Posterior:
    """The posterior given `answers`. `earlier`, the posterior given the first of them, saves work."""
    if not len(answers.items):
        return prior(curves)
    start = earlier or prior(curves)
    if curves.unidimensional[answers.items].all():
        start = _grid_fit(curves, answers, start)
        if start.covariance[0, 0] > RESOLVED * (curves.grid[1] - curves.grid[0]) ** 2:
            return start
    return normal_fit(curves, answers, start)[0]
