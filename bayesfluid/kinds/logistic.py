"""The logistic link, and its average over a normal logit."""

import numpy as np

from bayesfluid.arrays import Array

LOWEST_LOGIT = -60  # exp(60) still fits in a float32.


def sigmoid(logit: Array) -> Array:
    """1 / (1 + exp(-logit))."""
    return 1 / (1 + np.exp(-np.maximum(logit, LOWEST_LOGIT)))


def log_sigmoids(logit: Array) -> tuple[Array, Array]:
    """log sigmoid(logit) and log sigmoid(-logit)."""
    shared = np.log1p(np.exp(-np.abs(logit)))
    return np.minimum(logit, 0) - shared, np.minimum(-logit, 0) - shared


def log_odds(chance: Array) -> Array:
    """The inverse of `sigmoid`."""
    return np.log(chance) - np.log1p(-chance)


def attenuation(variance: Array) -> Array:
    """The factor by which uncertainty about a logit flattens its curve.

    For x ~ Normal(mean, variance), E[sigmoid(x)] is within 0.02 of sigmoid(attenuation * mean), where

        attenuation = 1 / sqrt(1 + pi * variance / 8)

    References
    ----------
    MacKay (1992), The evidence framework applied to classification networks, Neural Computation 4(5).
    """
    return 1 / np.sqrt(1 + np.pi / 8 * variance)


def averaged(mean: Array, variance: Array) -> tuple[Array, Array]:
    """The log odds of E[sigmoid(x)] for x ~ Normal(mean, variance), and their derivative in the mean.

    Near even odds they are `attenuation` times the mean. Far out they are variance / 2 nearer to 0 than the mean, as
    a log-normal's mean shows. A tanh joins the two:

        log odds = mean - variance / 2 * tanh(rate * mean),    rate = 2 (1 - attenuation) / variance

    Up to a variance of 3, that is within about 0.1 of the truth. `attenuation` alone overstates rare answers several
    times over, which biases accuracy over many easy items, and makes a variational fit's slopes grow without end.
    """
    stretch = np.sqrt(1 + np.pi / 8 * variance)
    rate = np.pi / 4 / (stretch * (stretch + 1))
    half = variance / 2
    bend = np.tanh(rate * mean)
    return mean - half * bend, 1 - half * rate * (1 - bend**2)
