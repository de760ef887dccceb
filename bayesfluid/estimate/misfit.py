"""Hypotheses under which some answers are lapses, weighed against the bank's own.

A *lapse* is an answer that has nothing to do with ability. Lapses that are always wrong put a ceiling on every
item's chance, and lapses that are always right put a floor under it.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from bayesfluid.arrays import Array
from bayesfluid.bank.answers import Answers
from bayesfluid.bank.curves import Curves, Forecast
from bayesfluid.estimate.posterior import LEAST_CHANCE, Batch, Effort, Lapses, Posterior, normal_fits
from bayesfluid.kinds.logistic import averaged

# Each share of lapses with its prior probability, which is split evenly over the rates at which they are right.
SHARES = {0.05: 0.045, 0.15: 0.03, 0.4: 0.02, 0.8: 0.005}
RATES = (0.0, 0.4, 1.0)
# Models that do little but guess among four options, or two: (share, rate, prior probability).
GUESSERS = ((0.9, 0.25, 0.001), (0.9, 0.5, 0.001))
SERIOUS = 0.15  # Healthy models often have a few lapses. From this share, they are a misfit.
NEGLIGIBLE = 1e-4  # Hypotheses that are less probable than this are dropped.
ROUGH = Effort(8, 0.05)  # Weighing hypotheses needs no more.
SCREENED_FROM = 150  # Answers. With fewer, the large shares are too seldom ruled out to save time.

_MISFITS = [*((share, rate, SHARES[share] / len(RATES)) for share, rate in product(SHARES, RATES)), *GUESSERS]
_HYPOTHESES = np.array([(0.0, 0.0, 1 - sum(prior for *_, prior in _MISFITS)), *_MISFITS])
_LAPSES = Lapses(_HYPOTHESES[:, :1], _HYPOTHESES[:, 1:2])
_LOG_PRIOR = np.log(_HYPOTHESES[:, 2])
_N_MILD = int((_LAPSES.share <= SERIOUS).sum())


class Mixture(NamedTuple):
    """The probability of each hypothesis, and the model's posterior under it. The first has no lapses.

    `log_evidence` is the log probability of the answers, over all hypotheses.
    """

    weight: Array
    mean: Array
    covariance: Array
    lapses: Lapses
    log_evidence: float = np.nan

    @property
    def _serious_weight(self) -> Array:
        return np.where(self.lapses.share[:, 0] >= SERIOUS, self.weight, 0)

    @property
    def misfit(self) -> float:
        """The probability that a serious share of the answers are lapses."""
        return float(self._serious_weight.sum())

    @property
    def likeliest_misfit(self) -> int:
        return int(self._serious_weight.argmax())

    def agreement_with(self, hypothesis: int) -> float:
        """Return the probability, given a misfit, that lapses are like a hypothesis's: wrong, right or at random."""
        rate = self.lapses.rate[:, 0]
        kind = np.where(rate % 1, 0.5, rate)
        return float(self._serious_weight @ (kind == kind[hypothesis])) / self.misfit


def without_misfit(posterior: Posterior) -> Mixture:
    """Make a mixture of the bank's own hypothesis alone."""
    lapses = Lapses(_LAPSES.share[:1], _LAPSES.rate[:1])
    return Mixture(np.ones(1), posterior.mean[None], posterior.covariance[None], lapses)


def _log_evidence(batch: Batch, fits: Posterior, lapses: Lapses) -> Array:
    """Return the log probability of the answers, over (model, hypothesis), by Laplace's method.

    It is log likelihood(mean) + log prior(mean) + log det(2 pi covariance) / 2.
    """
    curves = batch.curves
    logits, _ = averaged(batch.logits(fits.mean), batch.item_variances(fits.mean, fits.covariance))
    chance = lapses.applied(batch.kind.mean(logits)).clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
    wrong = batch.weight - batch.right
    log_likelihood = np.vecdot(np.log(chance), batch.right) + np.vecdot(np.log1p(-chance), wrong)
    away = fits.mean - curves.prior_mean
    log_prior = -np.vecdot(away @ curves.prior_precision, away) / 2
    return log_likelihood + log_prior + np.linalg.slogdet(fits.covariance @ curves.prior_precision)[1] / 2


class _Fitted(NamedTuple):
    """Each model's posterior under each hypothesis, and the log probability of its answers. Untried ones have none."""

    mean: Array
    covariance: Array
    log_evidence: Array


def _fit(curves: Curves, answers: Sequence[Answers], fitted: _Fitted, rows: Array, tried: slice) -> None:
    """Fit some hypotheses to the models at `rows`, from their posteriors under the first. It works in place."""
    lapses = Lapses(_LAPSES.share[tried], _LAPSES.rate[tried])
    starts = list(map(Posterior, fitted.mean[rows, 0], fitted.covariance[rows, 0]))
    n_done = 0
    for batch, fits in normal_fits(curves, [answers[row] for row in rows], starts, lapses, ROUGH):
        at = rows[n_done : n_done + len(fits.mean)], tried
        fitted.mean[at], fitted.covariance[at] = fits.mean, fits.covariance
        fitted.log_evidence[at] = _log_evidence(batch, fits, lapses)
        n_done += len(fits.mean)


def _may_lapse_more(log_evidence: Array) -> Array:
    """Mask the models (model,) whose evidence (model, hypothesis) on the mild hypotheses does not rule out the rest.

    At any one position, the log likelihood is concave in the share of lapses. So at each rate, the line through the
    two mild shares lies above it at the larger ones.
    """
    smallest, second, third = list(SHARES)[:3]
    first, last = np.split(log_evidence[:, 1:_N_MILD], 2, axis=1)
    bound = last + (last - first) * (third - second) / (second - smallest)
    total = np.logaddexp.reduce(log_evidence + _LOG_PRIOR, axis=1)
    return bound.max(axis=1) + _LOG_PRIOR[_N_MILD] - total > np.log(NEGLIGIBLE)


def weigh_hypotheses(
    curves: Curves, answers: Sequence[Answers], posteriors: Sequence[Posterior]
) -> list[Mixture]:
    """Return each model's mixture over the hypotheses that remain plausible."""
    own_mean = np.array([posterior.mean for posterior in posteriors])
    own_covariance = np.array([posterior.covariance for posterior in posteriors])
    fitted = _Fitted(
        own_mean[:, None].repeat(len(_HYPOTHESES), axis=1),
        own_covariance[:, None].repeat(len(_HYPOTHESES), axis=1),
        np.full((len(answers), len(_HYPOTHESES)), -np.inf),
    )
    is_screened = np.array([len(own.items) >= SCREENED_FROM for own in answers])
    _fit(curves, answers, fitted, np.flatnonzero(~is_screened), slice(None))
    if len(rows := np.flatnonzero(is_screened)):
        _fit(curves, answers, fitted, rows, slice(_N_MILD))
        _fit(curves, answers, fitted, rows[_may_lapse_more(fitted.log_evidence[rows])], slice(_N_MILD, None))
    fitted.mean[:, 0], fitted.covariance[:, 0] = own_mean, own_covariance

    log_weights = fitted.log_evidence + _LOG_PRIOR
    totals = np.logaddexp.reduce(log_weights, axis=1)
    mixtures = []
    for row, weight in enumerate(np.exp(log_weights - totals[:, None])):
        kept = weight > NEGLIGIBLE
        kept[0] = True
        moments = fitted.mean[row, kept], fitted.covariance[row, kept]
        lapses = Lapses(_LAPSES.share[kept], _LAPSES.rate[kept])
        mixtures.append(Mixture(weight[kept] / weight[kept].sum(), *moments, lapses, totals[row]))
    return mixtures


def with_lapses(forecast: Forecast, lapses: Lapses) -> Forecast:
    """Apply each hypothesis's lapses to the forecast (hypothesis, item) from its latent vector."""
    kept = (1 - lapses.share).astype(forecast.rise.dtype)
    return forecast._replace(chance=lapses.applied(forecast.chance), rise=kept * forecast.rise)
