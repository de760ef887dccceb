"""The posterior of tested models' latent vectors, given their answers. Many models are fitted at once, as arrays."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesfluid.arrays import Array
from bayesfluid.bank.answers import Answers
from bayesfluid.bank.curves import Curves
from bayesfluid.estimate.grid import grid_log_likelihood
from bayesfluid.kinds.logistic import averaged

LONGEST_STEP = 1.5  # In logits. Newton's method can overshoot where answers are nearly certain.
SLOWING = 0.8  # Steps shrink by this factor whenever they stop getting shorter.
LEAST_CHANCE = 2e-7  # So near 1, single precision still tells a chance from certainty.
LEAST_LOG_DENSITY = -200  # Below its peak. Smaller densities would be denormal numbers, which are slow.
RESOLVED = 0.3  # The least variance, in squared steps of the grid, that the grid can represent.
BATCH_CELLS = (
    30_000  # A batch has about so many of (model, hypothesis, answer), so that it stays in the cache.
)


class Posterior(NamedTuple):
    """The mean (..., latent) and covariance (..., latent, latent) of a model's latent vector.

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
        return (1 - self.share).astype(chance.dtype) * chance + (self.share * self.rate).astype(chance.dtype)


class Effort(NamedTuple):
    """The most steps of a fit, and the change in any logit at which it stops."""

    steps: int
    tolerance: float


PRECISE = Effort(200, 1e-4)


def prior(curves: Curves) -> Posterior:
    return Posterior(curves.prior_mean, curves.prior_covariance)


def _grid_fits(curves: Curves, answers: Sequence[Answers], starts: Sequence[Posterior]) -> list[Posterior]:
    """Update each start exactly, for answers on the first dimension alone. The others follow by regression."""
    grid = curves.grid
    prior_variance = curves.prior_covariance[0, 0]
    log_prior = -((grid - curves.prior_mean[0]) ** 2) / (2 * prior_variance)
    new = [own.take(slice(start.n_answers, None)) for own, start in zip(answers, starts, strict=True)]
    log_density = grid_log_likelihood(curves, new)
    log_density += [log_prior if start.log_density is None else start.log_density for start in starts]

    weight = np.exp(np.maximum(log_density - log_density.max(axis=1, keepdims=True), LEAST_LOG_DENSITY))
    weight /= weight.sum(axis=1, keepdims=True)
    mean = (weight @ grid)[:, None]
    variance = np.vecdot(weight, (grid - mean) ** 2)[:, None, None]
    regression = curves.prior_covariance[0] / prior_variance
    means = curves.prior_mean + regression * (mean - curves.prior_mean[0])
    covariances = curves.prior_covariance + np.outer(regression, regression) * (variance - prior_variance)
    return list(map(Posterior, means, covariances, log_density, [len(own.items) for own in answers]))


class Batch:
    """Some models' answers over (model, 1, answer), and the parameters of their items, in the curves' precision.

    The second axis is for hypotheses. Shorter rows are padded with answers of no weight. Models that all answered
    the same items share one row of parameters.
    """

    def __init__(self, curves: Curves, answers: Sequence[Answers]) -> None:
        self.curves = curves
        shape = len(answers), max(len(own.items) for own in answers)
        items = np.zeros(shape, np.intp)
        self.weight, self.right = np.zeros((2, len(answers), 1, shape[1]), curves.dtype)
        for row, own in enumerate(answers):
            count = len(own.items)
            items[row, :count] = own.items
            self.weight[row, 0, :count] = weight = own.weight(curves.kind)
            self.right[row, 0, :count] = weight * own.scores
        if (items == items[0]).all():
            items = items[:1]
        self.kind = curves.kind.take(items[:, None])
        self.slope, self.packed_slopes, self.packed_item_covariance = curves.rows(items)
        self.intercept = curves.intercept[items[:, None]]

    def moves(self, step: Array) -> Array:
        """Return what a step (model, hypothesis, latent) adds to each logit."""
        return step.astype(self.curves.dtype) @ self.slope.mT

    def logits(self, mean: Array) -> Array:
        return self.moves(mean) + self.intercept

    def item_variances(self, mean: Array, covariance: Array) -> Array:
        """Return the variance that each logit has from its item, over (model, hypothesis, answer)."""
        moments = self.curves.second_moments(mean, covariance)
        return moments.astype(self.curves.dtype) @ self.packed_item_covariance.mT

    def model_variances(self, covariance: Array) -> Array:
        """Return the variance that each logit has from the model's position."""
        return self.curves.packed(covariance).astype(self.curves.dtype) @ self.packed_slopes.mT


def _without_lapses(right: Array, wrong: Array, chance: Array, lapses: Lapses) -> tuple[Array, Array]:
    """Take the E step: how many of the right answers, and of all, are expected not to be lapses."""
    odds = lapses.share / (1 - lapses.share)
    lucky, unlucky = (own.astype(chance.dtype) for own in (odds * lapses.rate, odds * (1 - lapses.rate)))
    earned = right * chance / (chance + lucky)
    failing = 1 - chance
    return earned, earned + wrong * failing / (failing + unlucky)


def _normal_fit(
    batch: Batch, mean: Array, covariance: Array, lapses: Lapses | None, effort: Effort
) -> Posterior:
    """Find the normal whose expected gradient is zero and whose precision is its expected information.

    `mean` is over (model, hypothesis, latent). With p an answer's chance under the current normal, w its weight
    and a its slopes, each step takes

        precision = prior precision + sum of w p (1 - p) a a'
        mean     += precision^-1 (sum of w (score - p) a - prior precision (mean - prior mean))

    where uncertainty about the item and the model attenuates a. Hypotheses with `lapses` are fitted by EM. A
    model that has converged stays put, so that its fit does not depend on the others in the batch.

    References
    ----------
    Opper and Archambeau (2009), The variational Gaussian approximation revisited, Neural Computation 21(3).
    """
    curves = batch.curves
    right = batch.right
    weight = batch.weight
    answered = np.sign(weight)
    pace = np.ones((len(mean), 1, 1))
    last_change = np.full_like(pace, np.inf)
    for _ in range(effort.steps):
        logits = batch.logits(mean)
        from_item = batch.item_variances(mean, covariance)
        _, item_flatten = averaged(logits, from_item)
        logits, flatten = averaged(logits, from_item + batch.model_variances(covariance))
        chance = np.minimum(batch.kind.mean(logits), 1 - LEAST_CHANCE)
        if lapses is not None:
            right, weight = _without_lapses(batch.right, batch.weight - batch.right, chance, lapses)
        sensitivity = batch.kind.sensitivity(chance)
        expected = weight * chance

        information = (item_flatten * flatten * sensitivity**2) * expected * (1 - chance)
        precision = curves.prior_precision + curves.unpacked(information @ batch.packed_slopes)
        covariance = np.where(pace[..., None] > 0, np.linalg.inv(precision), covariance)
        gradient = (item_flatten * sensitivity * (right - expected)) @ batch.slope
        step = np.matvec(covariance, gradient - (mean - curves.prior_mean) @ curves.prior_precision)

        change = (np.abs(batch.moves(step)) * answered).max(axis=-1, initial=0, keepdims=True)
        largest_change = change.max(axis=1, keepdims=True)
        pace[largest_change >= last_change] *= SLOWING
        last_change = largest_change
        mean = mean + pace * step * LONGEST_STEP / np.maximum(change, LONGEST_STEP)
        pace[pace * last_change < effort.tolerance] = 0
        if not pace.any():
            break
    return Posterior(mean, covariance)


def normal_fits(
    curves: Curves,
    answers: Sequence[Answers],
    starts: Sequence[Posterior],
    lapses: Lapses | None = None,
    effort: Effort = PRECISE,
) -> Iterator[tuple[Batch, Posterior]]:
    """Yield each batch of models in order, with its normal posteriors over (model, hypothesis, ...)."""
    longest = max((len(own.items) for own in answers), default=0)
    n_hypotheses = 1 if lapses is None else len(lapses.share)
    size = max(BATCH_CELLS // max(longest * n_hypotheses, 1), 1)
    for first in range(0, len(answers), size):
        batch = Batch(curves, answers[first : first + size])
        own = starts[first : first + size]
        mean = np.array([[start.mean] * n_hypotheses for start in own])
        covariance = np.array([[start.covariance] * n_hypotheses for start in own])
        yield batch, _normal_fit(batch, mean, covariance, lapses, effort)


def normal_posteriors(
    curves: Curves, answers: Sequence[Answers], starts: Sequence[Posterior], effort: Effort = PRECISE
) -> list[Posterior]:
    """Return each model's normal posterior, if the bank explains all its answers."""
    fits = normal_fits(curves, answers, starts, effort=effort)
    return [one for _, fit in fits for one in map(Posterior, fit.mean[:, 0], fit.covariance[:, 0])]


def fit_posteriors(
    curves: Curves, answers: Sequence[Answers], earlier: Sequence[Posterior | None] | None = None
) -> list[Posterior]:
    """Return each model's posterior. `earlier` ones, given the first of the same answers, save work.

    It is exact, on a grid, where the answers bear on one dimension and the grid can resolve it. Otherwise it is normal.
    """
    found = [start or prior(curves) for start in earlier or [None] * len(answers)]
    unsolved = {row for row, own in enumerate(answers) if len(own.items)}
    if rows := [row for row in sorted(unsolved) if curves.unidimensional[answers[row].items].all()]:
        fits = _grid_fits(curves, [answers[row] for row in rows], [found[row] for row in rows])
        for row, fit in zip(rows, fits, strict=True):
            found[row] = fit
            if fit.covariance[0, 0] > RESOLVED * (curves.grid[1] - curves.grid[0]) ** 2:
                unsolved.remove(row)
    rows = sorted(unsolved)
    fits = normal_posteriors(curves, [answers[row] for row in rows], [found[row] for row in rows])
    for row, fit in zip(rows, fits, strict=True):
        found[row] = fit
    return found


def fit_posterior(curves: Curves, answers: Answers, earlier: Posterior | None = None) -> Posterior:
    """Return one model's posterior, as a batch of one."""
    return fit_posteriors(curves, [answers], [earlier])[0]
