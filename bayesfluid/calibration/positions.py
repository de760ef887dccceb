"""Where linking models stand on a bank's scale, and how surely."""

import numpy as np
import xarray as xr

from bayesfluid.adaptive.inputs import each_model
from bayesfluid.adaptive.posterior import fit_posterior
from bayesfluid.bank.bank import ItemBank
from bayesfluid.bank.curves import Curves
from bayesfluid.bank.scoring import Array

COHORT_SD = 1.5  # How far the mean of a cohort of new models may lie from the pool's, before any answer.


def laid_on(scoring: xr.Dataset, responses: xr.Dataset) -> xr.Dataset:
    """Responses with a column for each of the bank's items and for no other."""
    counts = responses[["correct", "trials"]].drop_vars(
        [n for n, c in responses.coords.items() if c.dims == ("item",) and n != "item"]
    )
    return counts.reindex(item=scoring["item"].to_numpy(), fill_value=0)


def main_direction(curves: Curves) -> Array:
    """The unit vector of overall ability, within the bank's dimensions."""
    mean = curves.ability[:, : curves.dimensions].mean(axis=0)
    return mean / np.linalg.norm(mean)


def cohort(scoring: xr.Dataset, responses: xr.Dataset) -> tuple[Array, Array]:
    """Posterior means and covariances of new models, under a prior moved to their own estimated mean.

    The pool's prior would pull a stronger cohort back, and make the items that it links look too easy.
    """
    answers = [recorded.answers for recorded in each_model(laid_on(scoring, responses))]
    along, shift = main_direction(Curves(scoring)), 0.0
    centre, pull = (
        scoring["latent_mean"].to_numpy(),
        np.linalg.solve(scoring["latent_covariance"].to_numpy(), along),
    )
    for _ in range(5):
        curves = Curves(scoring.assign(latent_mean=("dimension", centre + shift * along)))
        fits = [fit_posterior(curves, own) for own in answers]
        mean, covariance = np.array([fit.mean for fit in fits]), np.array([fit.covariance for fit in fits])
        own = slice(curves.dimensions)
        gradient = ((mean - curves.prior_mean)[:, own] @ pull).sum() - shift / COHORT_SD**2
        step = gradient / (
            (along @ pull - pull @ covariance[:, own, own] @ pull).clip(0).sum() + COHORT_SD**-2
        )
        if abs(step) < 0.01:
            break
        shift += step
    return mean, covariance


def positions(bank: ItemBank, responses: xr.Dataset) -> tuple[Array, Array]:
    """Each model's latent mean and covariance: from the bank for its pool, and from their answers for others."""
    curves, size = bank.curves, bank.dimensions
    row = bank.scoring.indexes["model"].get_indexer(responses.indexes["model"])
    mean, covariance = (
        np.zeros((len(row), len(curves.prior_mean))),
        np.zeros((len(row), *curves.prior_covariance.shape)),
    )
    mean[row >= 0] = curves.pool[row[row >= 0]]
    covariance[row >= 0, :size, :size] = bank.scoring["pool_covariance"].to_numpy()[row[row >= 0]]
    if (row < 0).any():
        mean[row < 0], covariance[row < 0] = cohort(bank.scoring, responses.isel(model=row < 0))
    return mean, covariance


def without_offsets(curves: Curves, mean: Array, covariance: Array) -> tuple[Array, Array]:
    """The nearest positions in the bank's own dimensions that have about the same abilities."""
    size = curves.dimensions
    fold = np.hstack([np.eye(size), np.linalg.pinv(curves.ability[:, :size], 0.1) @ curves.ability[:, size:]])
    return mean @ fold.T, fold @ covariance @ fold.T


def normal_draws(mean: Array, covariance: Array, sample: tuple[int, ...], seed: int) -> Array:
    """Draws over (chain, draw, model, dimension)."""
    noise = np.random.default_rng(seed).standard_normal((*sample, *mean.shape))
    return (mean + np.matvec(np.linalg.cholesky(covariance + 1e-9 * np.eye(mean.shape[1])), noise)).astype(
        "f4"
    )
