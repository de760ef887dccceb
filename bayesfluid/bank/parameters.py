"""The quantities that people read: discrimination, difficulty and the pool's abilities."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesfluid.arguments import check_prob
from bayesfluid.arrays import Array
from bayesfluid.bank.bank import BankLike, ItemBank, use_bank
from bayesfluid.kinds import PARAMETERS

ALL = slice(None)
SMALL_POOL = 20  # Fewer models say little about each item.
LOW_CORRELATION = 0.7  # Below this correlation with accuracy, ability is not what people take it for.


def _unit_directions(scoring: xr.Dataset) -> xr.DataArray:
    direction = scoring["direction"]
    return (direction / np.sqrt((direction**2).sum("dimension"))).astype("f4")


def _along_ability(scoring: xr.Dataset, slope: Array) -> Array:
    """Slopes (..., item, dimension) along each item's own benchmark, which are discriminations (..., item)."""
    along = _unit_directions(scoring).sel(scale=scoring["benchmark"].to_numpy()).to_numpy()
    return np.einsum("...ik,ik->...i", slope, along)


def with_reported(posterior: xr.Dataset, scoring: xr.Dataset) -> xr.Dataset:
    """Add each draw's `discrimination` (item) and `ability` (model, and scale if there are several)."""
    sample = ("chain", "draw")
    discrimination = _along_ability(scoring, posterior["slope"].to_numpy())
    ability = posterior["latent"].to_numpy() @ _unit_directions(scoring).to_numpy().T
    reported = posterior.drop_dims("scale", errors="ignore")
    reported = reported.assign(discrimination=((*sample, "item"), discrimination))
    if ability.shape[-1] == 1:
        return reported.assign(ability=((*sample, "model"), ability[..., 0]))
    reported = reported.assign(ability=((*sample, "model", "scale"), ability))
    return reported.assign_coords(scale=scoring["scale"])


def _normal_item_draws(bank: ItemBank, items: Array | slice, size: int) -> tuple[Array, Array]:
    """From the bivariate normal of each item's discrimination and intercept, by its Cholesky factor."""
    scoring = bank.scoring.isel(item=items)
    covariance = scoring["covariance"].to_numpy().astype(float)
    with_discrimination = _along_ability(scoring, covariance[:, :-1].transpose(2, 0, 1))  # (parameter, item)
    sd = np.sqrt(_along_ability(scoring, with_discrimination[:-1].T).clip(0))
    shared_sd = with_discrimination[-1] / sd.clip(1e-12)
    own_sd = np.sqrt((covariance[:, -1, -1] - shared_sd**2).clip(0))

    noise = np.random.default_rng(0).standard_normal((2, size // 2, 1))
    shared, own = np.concatenate([noise, -noise], axis=1)
    discrimination = bank.curves.discrimination[items] + sd * shared
    intercept = scoring["intercept"].to_numpy() + shared_sd * shared + own_sd * own
    positive = (sd > 0) & bank.curves.unidimensional[items]  # As their prior has them.
    return np.where(positive, discrimination.clip(1e-3), discrimination), intercept


def item_draws(bank: ItemBank, size: int = 1000, items: Array | slice = ALL) -> tuple[Array, Array]:
    """Discriminations and intercepts over (draw, item). A compact bank gives `size` from its normal summary."""
    if "posterior" not in bank.groups:
        return _normal_item_draws(bank, items, size)
    return draws_of(bank, "discrimination")[:, items], draws_of(bank, "intercept")[:, items]


def draws_of(bank: ItemBank, name: str) -> Array:
    """Return a parameter of the items over (draw, item). A compact bank has only its mean, as one draw."""
    return bank.groups.get("posterior", bank.scoring)[name].to_numpy().reshape(-1, len(bank.items))


def difficulty(discrimination: Array, intercept: Array) -> Array:
    """The ability at which the chance is one half, or halfway from a guessing floor to 1."""
    return -intercept / np.where(np.abs(discrimination) < 1e-6, 1e-6, discrimination)


def item_parameters(bank: BankLike, *, prob: float = 0.9) -> pd.DataFrame:
    """Each item's discrimination, difficulty and intercept, as posterior medians with central intervals.

    With several dimensions, `slope_0`, `slope_1` and so on give the mean slope on each. A 3PL adds `guessing`, and
    graded scores or repeated trials add `dispersion` and `dependence`.

    Examples
    --------
    >>> bf.item_parameters("arc_challenge").nlargest(3, "discrimination")
    """
    bank = use_bank(bank)
    tail = (1 - check_prob(prob)) / 2
    slope, intercept = item_draws(bank)
    table: dict[str, Any] = {name: bank.scoring[name].to_numpy() for name in ("item", "benchmark")}
    drawn = {"discrimination": slope, "difficulty": difficulty(slope, intercept), "intercept": intercept}
    drawn |= {name: draws_of(bank, name) for name in bank.curves.kind.sampled()}
    for name, draws in drawn.items():
        ends = np.quantile(draws, [0.5, tail, 1 - tail], axis=0).astype(float)
        table |= dict(zip([name, f"{name}_lower", f"{name}_upper"], ends, strict=True))
    table |= {
        name: bank.scoring[name].to_numpy()
        for name in PARAMETERS
        if name in bank.scoring and name not in drawn
    }
    table["n_models"] = bank.scoring["n_models"].to_numpy()
    if bank.dimensions > 1:
        table |= {f"slope_{k}": column for k, column in enumerate(bank.scoring["slope"].to_numpy().T)}
    return pd.DataFrame(table)
