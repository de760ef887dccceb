"""Several models' estimates, and how far their errors cancel in a difference."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayesfluid.arguments import number, one_of
from bayesfluid.arrays import Array
from bayesfluid.errors import InputError
from bayesfluid.measure.belief import DIGITS, Belief
from bayesfluid.measure.link_error import link_loadings
from bayesfluid.measure.measurement import Measurement
from bayesfluid.measure.position import Position
from bayesfluid.measure.subjects import Subject, subject_beliefs, subject_widening
from bayesfluid.measure.targets import item_weights, with_overall
from bayesfluid.measure.widening import QUANTITIES, SCORES, Widening

DEFAULT_MARGIN = {"ability": 0.1, "accuracy": 0.02, "expected_accuracy": 0.02}
# What each quantity's interval is about.
ABOUT = {
    "ability": "the bank's scale",
    "accuracy": "these items",
    "expected_accuracy": "other items like these",
}
UNRELATED = 2.0  # A prior for the correlation of two models' residuals: eight even items that show none.
_SCORES = np.array([0, *SCORES, 8])


def check_margin(on: str, margin: float | None) -> float:
    one_of("on", on, QUANTITIES)
    margin = DEFAULT_MARGIN[on] if margin is None else number("margin", margin, 0)
    if on != "ability" and margin >= 1:
        raise InputError(f"Accuracy runs from 0 to 1, so margin cannot be {margin:g}. Two points is 0.02.")
    return margin


class Joint(NamedTuple):
    """One quantity of several models, on one benchmark or overall.

    `sd` is the widened standard deviation over (model, normal score), and `correlation` (model, model) that of
    the errors it stands for. `external` (model, model) is the covariance of the errors that are never widened.
    `least` and `most` are hard bounds, and `n_shared` (model, model) counts the items that both answered.
    """

    mean: Array
    sd: Array
    correlation: Array
    external: Array
    least: Array
    most: Array
    n_shared: Array

    @classmethod
    def normal(cls, mean: Array, covariance: Array, least: Array, most: Array, n_shared: Array) -> "Joint":
        """With nothing to widen."""
        return cls(
            mean, np.zeros((len(mean), len(_SCORES))), np.eye(len(mean)), covariance, least, most, n_shared
        )

    def covariance(self, score: float) -> Array:
        """That of the normal whose intervals at this normal score are the widened ones."""
        sd = np.array([np.interp(score, _SCORES, row) for row in self.sd])
        return np.outer(sd, sd) * self.correlation + self.external

    def difference(self, a: Array, b: Array) -> "Difference":
        """For the pairs of models at these positions."""
        own = self.sd[a] ** 2 + self.sd[b] ** 2 - 2 * self.correlation[a, b, None] * self.sd[a] * self.sd[b]
        external = self.external[a, a] + self.external[b, b] - 2 * self.external[a, b]
        sd = np.sqrt((own + external[:, None]).clip(0))
        return Difference(
            (self.mean[a] - self.mean[b]).round(DIGITS),
            np.maximum.accumulate(_SCORES * sd, axis=1),
            (self.least[a] - self.most[b]).round(DIGITS),
            (self.most[a] - self.least[b]).round(DIGITS),
        )


class Difference(NamedTuple):
    """A minus B for some pairs. `reach` is half the width of the interval, over (pair, normal score)."""

    mean: Array
    reach: Array
    least: Array
    most: Array

    def interval(self, score: float, stretch: Array | float = 1.0) -> tuple[Array, Array]:
        half = stretch * self.half_width(score)
        return np.maximum(self.mean - half, self.least), np.minimum(self.mean + half, self.most)

    def half_width(self, score: float) -> Array:
        return self.reach @ [np.interp(score, _SCORES, row) for row in np.eye(len(_SCORES))]

    def above(self, value: float) -> Array:
        """The probability of lying above `value`. An exact tie counts half."""
        lead = self.mean - value
        passed = (np.abs(lead)[:, None] - self.reach[:, :-1]) / np.diff(self.reach).clip(1e-200)
        chance = ndtr(np.sign(lead) * (passed.clip(0, 1) @ np.diff(_SCORES)))
        return np.select([value < self.least, value > self.most], [1.0, 0.0], chance)

    def within(self, margin: float) -> Array:
        return (self.above(-margin - 1e-9) - self.above(margin + 1e-9)).clip(0)


def _residual_correlation(seen: Array, residual: Array) -> Array:
    """Of two models' departures from the bank's forecast, on the items that both answered: (model, model)."""
    squares = residual**2 @ seen.T + UNRELATED
    correlation = residual @ residual.T / np.sqrt(squares * squares.T)
    np.fill_diagonal(correlation, 1)
    return correlation


def _drawing_covariance(filled: Array, unseen_sd: Array, correlation: Array) -> Array:
    """Of mean scores on as many new items. Half an item is added to each side, as by Jeffreys' prior."""
    n_models, n_items = filled.shape
    centred = filled - filled.mean(axis=1, keepdims=True)
    products = centred @ centred.T + correlation * (unseen_sd @ unseen_sd.T) + np.eye(n_models) / 2
    return products / (n_items * (n_items + 1))


def _link_covariance(models: Sequence[Measurement], scale: int) -> Array:
    """Of the errors in ability that come from linking. They cancel as far as models rest on the same items."""
    positions = [now.for_ability for now in models]
    loadings = np.array(
        [with_overall(link_loadings(at.curves, at.answers, at.posterior.mean))[scale] for at in positions]
    )
    sd = np.array([now.belief("ability")[scale].external_sd for now in models])
    scaled = loadings * (sd / np.linalg.norm(loadings, axis=1).clip(1e-12))[:, None]
    return scaled @ scaled.T


def _shared_covariance(models: Sequence[Measurement], scale: int) -> Array:
    """Of the errors in accuracy that come from extrapolated curves. They cancel between models of one level.

    Their correlation is exp(-d^2 / 2), for abilities that lie d apart.
    """
    sd = np.array([now.belief("accuracy")[scale].external_sd for now in models])
    if not sd.any():
        return np.zeros((len(models), len(models)))
    ability = np.array([now.belief("ability")[scale].mean for now in models])
    return np.outer(sd, sd) * np.exp(-(np.subtract.outer(ability, ability) ** 2) / 2)


def _influence(position: Position, quantity: str, scale: int, weights: Array) -> Array:
    """How much each item's residual adds to the error of an estimate, as a unit vector (item,).

    An answered item acts through the model's position. Any other is part of the accuracy itself.
    """
    curves = position.curves
    items = position.answers.items
    if quantity == "ability":
        influence = np.zeros(len(weights))
        gradient = with_overall(curves.ability)[scale]
    else:
        influence = weights.copy()
        influence[items] = 0
        gradient = influence * position.forecast.rise @ curves.slope
    weight = position.answers.weight(curves.kind)
    influence[items] = -curves.slope[items] @ (position.posterior.covariance @ gradient) * weight
    influence *= np.sqrt(position.forecast.variance)
    return influence / (np.linalg.norm(influence) or 1)


class _Filled(NamedTuple):
    """Over (model, item): whether an item was `seen`, its `chance`, and its score if seen or else that chance.

    `dispersion` is a score's variance as a share of a right-or-wrong answer's.
    """

    seen: Array
    chance: Array
    scores: Array
    dispersion: Array

    @classmethod
    def of(cls, models: Sequence[Measurement], quantity: str) -> "_Filled":
        chance = np.array([now.position_for(quantity).forecast.chance for now in models], float)
        seen = np.zeros_like(chance)
        scores = chance.copy()
        dispersion = np.ones_like(chance)
        for row, now in enumerate(models):
            forecast = now.position_for(quantity).forecast
            if forecast.dispersion is not None:
                dispersion[row] = forecast.variance / forecast._replace(dispersion=None).variance
            seen[row, now.answers.items] = 1
            scores[row, now.answers.items] = now.answers.scores
        return cls(seen, chance, scores, dispersion)

    def take(self, items: Array) -> "_Filled":
        return _Filled(*(values[:, items] for values in self))

    @property
    def related(self) -> Array:
        return _residual_correlation(self.seen, self.scores - self.chance)

    @property
    def drawing_covariance(self) -> Array:
        unseen_sd = (1 - self.seen) * np.sqrt(self.dispersion * self.chance * (1 - self.chance))
        return _drawing_covariance(self.scores, unseen_sd, self.related)

    @property
    def n_shared(self) -> Array:
        return (self.seen @ self.seen.T).astype(int)


def _gather(
    beliefs: list[Belief], widenings: list[Widening], correlation: Array, external: Array, own: _Filled
) -> Joint:
    mean = np.array([belief.mean for belief in beliefs])
    sd = np.array(
        [widening.at(_SCORES) * belief.sd for belief, widening in zip(beliefs, widenings, strict=True)]
    )
    least, most = np.array([belief.bounds for belief in beliefs]).T
    return Joint(mean, sd, correlation, external, least, most, own.n_shared)


def joint_by_subject(models: Sequence[Measurement], quantity: str, subjects: list[Subject]) -> list[Joint]:
    """On each subject. The errors of the predicted parts are taken as unrelated, which errs on the wide side."""
    filled = _Filled.of(models, quantity)
    by_model = [subject_beliefs(now, subjects) for now in models]
    found = []
    for subject, *beliefs in zip(subjects, *by_model, strict=True):
        own = filled.take(subject.items)
        external = np.diag([belief.external_sd**2 for belief in beliefs])
        if quantity == "expected_accuracy":
            external += own.drawing_covariance
            beliefs = [belief._replace(known=0.0, rest=1.0) for belief in beliefs]
        widenings = [subject_widening(now, subject) for now in models]
        found.append(_gather(beliefs, widenings, np.eye(len(models)), external, own))
    return found


def joint(models: Sequence[Measurement], quantity: str) -> list[Joint]:
    """On each scale.

    Related models, such as two checkpoints, surprise the bank on the same items. Their errors are then
    correlated, as far as the same items bear on both.
    """
    curves = models[0].curves
    filled = _Filled.of(models, quantity)
    found = []
    drawing: list[Array] = []
    for scale, weights in enumerate(item_weights(curves)):
        own = filled.take(weights > 0)
        influence = np.array(
            [_influence(now.position_for(quantity), quantity, scale, weights) for now in models]
        )
        correlation = own.related * (influence @ influence.T)
        np.fill_diagonal(correlation, 1)

        if quantity == "ability":
            external = _link_covariance(models, scale)
        else:
            external = _shared_covariance(models, scale)
        if quantity == "expected_accuracy":
            is_overall = scale == len(curves.benchmarks)
            drawing.append(np.mean(drawing, axis=0) / len(drawing) if is_overall else own.drawing_covariance)
            external += drawing[-1]

        beliefs = [now.belief(quantity)[scale] for now in models]
        widenings = [now.widening(quantity, scale) for now in models]
        found.append(_gather(beliefs, widenings, correlation, external, own))
    return found
