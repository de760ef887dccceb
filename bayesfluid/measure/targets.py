"""Ability, accuracy and expected accuracy, each as a function of the posterior.

A *scale* is one benchmark, or with several their plain mean, `overall`, which comes last.
"""

import numpy as np

from bayesfluid.arrays import Array
from bayesfluid.bank.answers import Answers
from bayesfluid.bank.curves import Curves
from bayesfluid.measure.belief import DIGITS, Belief
from bayesfluid.measure.link_error import link_sd
from bayesfluid.measure.misfit import Mixture
from bayesfluid.measure.position import Position


def with_overall(rows: Array) -> Array:
    """From a row a benchmark to a row a scale."""
    return np.concatenate([rows, rows.mean(axis=0, keepdims=True)]) if len(rows) > 1 else rows


def item_weights(curves: Curves, counted: Array | bool = True) -> Array:
    """Each item's share of each scale's accuracy, over (scale, item). Only `counted` items have one."""
    member = curves.membership & counted
    return with_overall(member / member.sum(axis=1, keepdims=True).clip(1))


def _mixture_sd(weight: Array, means: Array, variances: Array, centre: Array) -> Array:
    """The root mean square distance from `centre`, given (hypothesis, scale). Misfit never narrows it."""
    mean_square = weight @ (variances + (means - centre) ** 2)
    return np.sqrt(np.maximum(mean_square, variances[0]))


def abilities(curves: Curves, answers: Answers, mixture: Mixture) -> list[Belief]:
    """On each scale. A misfit widens ability, and leaves it where the bank's own hypothesis puts it."""
    along = with_overall(curves.ability)
    means = mixture.mean @ along.T
    variances = np.vecdot(along @ mixture.covariance, along)
    sds = _mixture_sd(mixture.weight, means, variances, means[0])
    link_sds = with_overall(link_sd(curves, answers, mixture.mean[0]))
    rows = zip(means[0].tolist(), sds.tolist(), link_sds.tolist(), strict=True)
    return [Belief(mean, sd, external_sd=linking) for mean, sd, linking in rows]


def score_steps(position: Position, weights: Array) -> Array:
    """What one item moves each weighted mean by. It is 0 where graded scores or repeats can move it by less."""
    dispersion = position.forecasts.dispersion
    step = weights.max(axis=1)
    if dispersion is None:
        return step
    is_partial = (dispersion < 1).reshape(-1, weights.shape[1]).any(axis=0)
    is_partial[position.answers.items] |= position.answers.trials > 1
    return np.where(weights @ is_partial > 0, 0, step)


def accuracies(position: Position, weights: Array, cautious: bool = True) -> list[Belief]:
    """The scores seen plus those still to come, for each row of `weights` (scale, item).

    With w the weights of the unanswered items, each hypothesis gives

        mean     = known + sum of w chance
        variance = g' covariance g + sum of w^2 residual,    where g = sum of w rise slope

    The estimate weighs the hypotheses by their posterior. Its sd takes the `cautious` weights, so that the interval
    also holds for a misfit that the answers have only hinted at.
    """
    curves = position.curves
    answers = position.answers
    mixture = position.mixture
    forecast = position.forecasts
    known = weights[:, answers.items] @ answers.scores
    unseen = weights.copy()
    unseen[:, answers.items] = 0
    rows = unseen.astype(curves.dtype)

    means = forecast.chance @ unseen.T
    gradient = np.stack([(forecast.rise * row) @ curves.slope for row in rows], axis=1)
    variances = np.vecdot(gradient @ mixture.covariance, gradient) + forecast.residual @ rows.T**2
    mean = mixture.weight @ means
    sd = _mixture_sd(mixture.cautious_weight if cautious else mixture.weight, means, variances, mean)

    step = score_steps(position, weights)
    step[len(curves.benchmarks) :] = 0  # Overall accuracy mixes steps of several sizes.
    shared = unseen @ curves.shared_error
    columns = np.column_stack([(known + mean).round(DIGITS), sd, known, unseen.sum(axis=1), step, shared])
    return [Belief(*row) for row in columns.tolist()]


def _drawing_variance(accuracy: float, inner: Array) -> tuple[float, float]:
    """The mean on new items like these under Jeffreys' prior, and its variance from having drawn these ones.

    Of N items with a mean m, that is (m (1 - m) - the mean of their `inner_variances`) / N.
    """
    n_items = len(inner)
    mean = (accuracy * n_items + 0.5) / (n_items + 1)
    within = float(inner.sum()) / (n_items + 1)
    return mean, max(mean * (1 - mean) - within, 0.25 / (n_items + 1)) / n_items


def with_drawing_error(accuracy: Belief, inner: Array) -> Belief:
    """From the accuracy on some items to that on new ones like them."""
    mean, variance = _drawing_variance(accuracy.mean, inner)
    external_sd = (variance + accuracy.external_sd**2) ** 0.5
    return Belief(mean, accuracy.sd, rest=1.0, external_sd=external_sd, quantiles=accuracy.quantiles)


def inner_variances(position: Position) -> Array:
    """Each item's score (1 - score), as seen or as expected. It is 0 for one right-or-wrong answer."""
    answers = position.answers
    inner = np.zeros(len(position.curves.ids))
    if position.curves.fractional or answers.own_weight is not None:
        forecast = position.forecast
        inner[:] = (forecast.chance * (1 - forecast.chance) - forecast.variance).clip(0)
    inner[answers.items] = answers.scores * (1 - answers.scores)
    return inner


def expected_accuracies(position: Position, accuracy: list[Belief]) -> list[Belief]:
    """The same on each scale."""
    inner = inner_variances(position)
    found = [
        with_drawing_error(accuracy[at], inner[items]) for at, items in enumerate(position.curves.members)
    ]
    if len(found) == 1:
        return found
    mean = float(np.mean([belief.mean for belief in found]))
    drawing = sum(new.external_sd**2 - own.external_sd**2 for new, own in zip(found, accuracy, strict=False))
    overall = accuracy[-1]
    external_sd = (drawing / len(found) ** 2 + overall.external_sd**2) ** 0.5
    return [*found, Belief(mean, overall.sd, rest=1.0, external_sd=external_sd, quantiles=overall.quantiles)]


def least_ability_sd(position: Position, scale: int, remaining: Array) -> float:
    """The sd of ability that would be left after answers to all `remaining` items."""
    forecast = position.forecast
    information = position.curves.information(remaining * forecast.rise**2 / (forecast.residual + 1e-12))
    precision = np.linalg.inv(position.posterior.covariance) + information
    along = with_overall(position.curves.ability)[scale]
    return float(along @ np.linalg.solve(precision, along)) ** 0.5
