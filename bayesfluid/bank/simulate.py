"""Simulated leaderboards, with the truth behind them."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from bayesfluid.arguments import whole_number
from bayesfluid.arrays import Array
from bayesfluid.errors import InputError
from bayesfluid.kinds.guessing import Guessing
from bayesfluid.kinds.logistic import sigmoid
from bayesfluid.responses.ranges import ScoreRange, parse_ranges, range_facts
from bayesfluid.responses.table import make_responses

TRIAL_DEPENDENCE = 0.3
GRADED_DISPERSION = 0.2
GRADED_DEPENDENCE = 0.1
FLOOR_SPREAD = 0.4  # In log odds.


def draw_answers(
    rng: np.random.Generator, logit: Array, trials: Array, floors: Array, graded: Array
) -> Array:
    """Draw the sum of each cell's scores. `floors` and `graded` are over (item,)."""
    dispersion = np.where(graded, GRADED_DISPERSION, 1)
    kind = Guessing(dispersion, np.where(graded, GRADED_DEPENDENCE, TRIAL_DEPENDENCE), floors)
    if graded.any() or trials.max() > 1:
        return kind.sample(rng, trials, logit)
    return (rng.random(logit.shape) < kind.mean(logit)).astype(int)


def simulate(
    n_models: int = 100,
    n_items: int = 300,
    *,
    dimensions: int = 1,
    benchmarks: Sequence[str] = ("sim",),
    flawed: float = 0.0,
    seed: int = 0,
    trials: int = 1,
    score_range: ScoreRange | None = None,
    options: int | None = None,
) -> xr.Dataset:
    """Simulate responses from a 2PL, or with `options` from a 3PL.

    Parameters
    ----------
    n_models, n_items : int
        Models come in families of four. There are `n_items` in each benchmark.
    dimensions : int
        Dimensions that all items share. With several benchmarks, each also has its own.
    benchmarks : sequence of str
    flawed : float
        The share of items whose answer key is wrong, so that right and wrong are swapped.
    seed : int
    trials : int
        Of each model on each item. Two trials correlate by 0.3.
    score_range : pair, or a dict of them by benchmark, optional
        These benchmarks' scores are graded, with a fifth of the variance of right-or-wrong answers.
    options : int, optional
        Items are multiple choice, with guessing floors around one over this number.

    Returns
    -------
    xarray.Dataset
        Responses, with `true_latent`, `true_slope`, `true_intercept` and `true_flawed`, and any `true_guessing`.

    Examples
    --------
    >>> bf.simulate(40, 200, flawed=0.02)["true_flawed"].sum().item()
    4
    """
    if min(n_models, n_items, dimensions, len(benchmarks)) < 1 or not 0 <= flawed <= 1 or seed < 0:
        raise InputError("Sizes must be at least 1, the seed at least 0, and flawed a share from 0 to 1.")
    rng = np.random.default_rng(seed)
    total = n_items * len(benchmarks)
    slope = np.column_stack([rng.lognormal(0.3, 0.35, total), rng.normal(0, 0.7, (total, dimensions - 1))])
    if len(benchmarks) > 1:
        own = np.repeat(np.eye(len(benchmarks)), n_items, axis=0) * rng.normal(0.6, 0.15, (total, 1))
        slope = np.hstack([slope, own])
    intercept = -slope[:, 0] * rng.normal(-0.1, 1, total)
    latent = rng.normal(size=(n_models, slope.shape[1]))
    if n_models > 1:
        latent = (latent - latent.mean(axis=0)) / latent.std(axis=0)
    wrong_key = rng.permutation(total) < round(flawed * total)
    models = [f"lab-{at // 4}/model-{at}" for at in range(n_models)]
    items = [f"{name}/{at}" for name in benchmarks for at in range(n_items)]
    stated = parse_ranges(score_range)
    ranges = [stated.get(name, stated.get(None)) for name in benchmarks for _ in range(n_items)]
    floors = np.zeros(total)
    if options is not None:
        floors = sigmoid(rng.normal(-np.log(whole_number("options", options, 2) - 1), FLOOR_SPREAD, total))
    counts = np.full((n_models, total), whole_number("trials", trials, 1))
    correct = draw_answers(
        rng, latent @ slope.T + intercept, counts, floors, np.array(list(map(bool, ranges)))
    )
    correct = np.where(wrong_key, counts - correct, correct)
    responses = make_responses(correct, counts, models, items, facts=range_facts(ranges)).assign(
        true_latent=(("model", "dimension"), latent),
        true_slope=(("item", "dimension"), slope),
        true_intercept=("item", intercept),
        true_flawed=("item", wrong_key),
    )
    if options is None:
        return responses
    return responses.assign(true_guessing=("item", floors)).assign_coords(
        options=("item", np.full(total, float(options)))
    )
