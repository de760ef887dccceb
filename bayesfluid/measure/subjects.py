"""Each subject's accuracy, partly pooled with its benchmark's.

A model may be better or worse at a subject than its position predicts, by a *shift* of all its logits there:

    shift ~ (1 - OUTLYING) Normal(0, spread) + OUTLYING Normal(0, OUTLYING_SD)

The spread is shared by a benchmark's subjects, and learnt from them. Both are summed over on a grid.
"""

from math import hypot
from typing import NamedTuple

import numpy as np

from bayesfluid.arrays import Array
from bayesfluid.kinds.binomial import BINOMIAL
from bayesfluid.kinds.logistic import log_odds
from bayesfluid.measure.belief import DIGITS, Belief, Estimate
from bayesfluid.measure.measurement import Measurement
from bayesfluid.measure.result import SubjectResult
from bayesfluid.measure.targets import accuracies, inner_variances, score_steps, with_drawing_error
from bayesfluid.measure.widening import Widening, find_widening

SHIFTS = np.linspace(-8, 8, 161)
SPREADS = {0.15: 0.25, 0.3: 0.35, 0.6: 0.3, 1.2: 0.1}  # Each with its prior probability.
OUTLYING = 0.02  # As when one subject's prompt is broken.
OUTLYING_SD = 3.0
SUREST = 1 - 1e-6


class Subject(NamedTuple):
    """A subject of the benchmark at a position, with the positions of its items."""

    benchmark: int
    name: str
    items: Array


def list_subjects(benchmark: Array, labels: Array) -> list[Subject]:
    """By benchmark, and then by name."""
    pairs = sorted(set(zip(benchmark.tolist(), labels, strict=True)))
    return [
        Subject(at, name, np.flatnonzero((benchmark == at) & (labels == name))) for at, name in pairs if name
    ]


def _normal(sd: Array | float) -> Array:
    density = np.exp(-((SHIFTS / sd) ** 2) / 2)
    return density / density.sum(axis=-1, keepdims=True)


_PRIOR = (1 - OUTLYING) * _normal(np.array(list(SPREADS))[:, None]) + OUTLYING * _normal(OUTLYING_SD)


def _shift_posterior(log_likelihood: Array) -> Array:
    """From the log likelihood of one benchmark's subjects to their posteriors, both over (subject, shift)."""
    joint = _PRIOR[:, None] * np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    evidence = joint.sum(axis=2)  # (spread, subject)
    log_spread = np.log(list(SPREADS.values())) + np.log(evidence).sum(axis=1)
    spread = np.exp(log_spread - log_spread.max())
    return np.einsum("t,tsu->su", spread / spread.sum(), joint / evidence[:, :, None])


def subject_beliefs(now: Measurement, subjects: list[Subject]) -> list[Belief]:
    """The shift moves the predicted part of each accuracy, and its spread is an error that is never widened."""
    position = now.for_accuracy
    answers = now.answers
    logit = log_odds((position.mixture.weight @ position.forecasts.chance).clip(1 - SUREST, SUREST))
    weight, scores = np.zeros((2, len(logit)))
    weight[answers.items] = position.answers.weight(now.curves.kind)
    scores[answers.items] = answers.scores

    shares = np.zeros((len(subjects), len(logit)))
    log_likelihood, predicted = np.zeros((2, len(subjects), len(SHIFTS)))
    for row, (_, _, items) in enumerate(subjects):
        shares[row, items] = 1 / len(items)
        shifted = SHIFTS[:, None] + logit[items]
        log_right, log_wrong = BINOMIAL.log_means(shifted)
        log_likelihood[row] = (scores[items] * log_right + (1 - scores[items]) * log_wrong) @ weight[items]
        predicted[row] = BINOMIAL.mean(shifted) @ (weight[items] == 0) / len(items)

    benchmarks = np.array([subject.benchmark for subject in subjects])
    posterior = np.concatenate(
        [_shift_posterior(log_likelihood[benchmarks == at]) for at in np.unique(benchmarks)]
    )
    mean = np.vecdot(posterior, predicted)
    sd = np.sqrt(np.vecdot(posterior, (predicted - mean[:, None]) ** 2))
    rows = zip(
        accuracies(position, shares),
        mean.tolist(),
        sd.tolist(),
        score_steps(position, shares).tolist(),
        strict=True,
    )
    return [
        belief._replace(
            mean=round(belief.known + rest, DIGITS), external_sd=hypot(spread, belief.external_sd), step=step
        )
        for belief, rest, spread, step in rows
    ]


def subject_widening(now: Measurement, subject: Subject) -> Widening:
    """Cross-validation tried whole benchmarks, so a subject borrows its benchmark's factors."""
    selection = now.selection._replace(borrowed=True)
    return find_widening(
        now.bank, selection, "accuracy", now.scales[subject.benchmark], now.lengths[subject.benchmark]
    )


def subject_results(now: Measurement, labels: Array) -> list[SubjectResult]:
    """`labels` (item,) holds each item's subject."""
    subjects = list_subjects(now.curves.benchmark, labels)
    inner = inner_variances(now.for_accuracy)
    results = []
    for subject, belief in zip(subjects, subject_beliefs(now, subjects), strict=True):
        widening = subject_widening(now, subject)
        answers = now.answers.take(np.isin(now.answers.items, subject.items))
        expected = with_drawing_error(belief, inner[subject.items])
        units = now.curves.ranges.get(now.scales[subject.benchmark])
        results.append(
            SubjectResult(
                benchmark=now.scales[subject.benchmark],
                subject=subject.name,
                accuracy=Estimate(belief, widening, now.prob),
                expected_accuracy=Estimate(expected, widening, now.prob),
                score=None if units is None else Estimate(belief, widening, now.prob, units),
                items=now.curves.names(answers.items),
                intervals=widening.label(now.prob),
            )
        )
    return results
