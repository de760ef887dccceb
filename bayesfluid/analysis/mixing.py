"""How well each parameter's chains have mixed, and the limits that a bank is held to."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pandas as pd
import xarray as xr
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import ndtri

from bayesfluid.arrays import Array
from bayesfluid.bank.bank import ItemBank
from bayesfluid.bank.schema import DRAWS, INNER, REPORTED
from bayesfluid.errors import some

MAX_RHAT = 1.05
LEAST_ESS = 100  # Of the item parameters, which are what a test uses.
BLOCK = 128  # Parameters that are diagnosed at once.
THREADS = 2  # The cores that the default two chains have just left.


def _normal_ranks(draws: Array) -> Array:
    """Blom's normal scores of each parameter's ranks, over (parameter, chain, draw). Ties share their mean rank."""
    flat = draws.reshape(len(draws), -1)
    n_draws = flat.shape[1]
    order = flat.argsort(axis=1)
    differs = np.diff(np.take_along_axis(flat, order, axis=1)) != 0
    places = np.arange(1, n_draws, dtype="i4")
    first = np.maximum.accumulate(np.pad(differs * places, ((0, 0), (1, 0))), axis=1)
    from_end = np.maximum.accumulate(np.pad(differs[:, ::-1] * places, ((0, 0), (1, 0))), axis=1)[:, ::-1]
    ranks = 1 + np.arange(2 * n_draws - 1) / 2
    scores = np.empty(flat.shape, "f4")
    table = ndtri((ranks - 3 / 8) / (n_draws + 1 / 4)).astype("f4")
    np.put_along_axis(scores, order, table[first + n_draws - 1 - from_end], axis=1)
    return scores.reshape(draws.shape)


def _variances(draws: Array) -> tuple[Array, Array]:
    """Each parameter's mean variance within chains, and the estimate that adds their spread."""
    n_draws = draws.shape[2]
    within = draws.var(axis=2, ddof=1).mean(axis=1, dtype=float)
    return within, within * (n_draws - 1) / n_draws + draws.mean(axis=2).var(axis=1, ddof=1)


def _rhat(draws: Array) -> Array:
    within, total = _variances(draws)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(total / within)


def _ess(draws: Array) -> Array:
    """By Geyer's initial monotone sequence: autocorrelations are summed in pairs, while those stay positive."""
    _, n_chains, n_draws = draws.shape
    within, total = _variances(draws)
    padded = next_fast_len(2 * n_draws, real=True)
    spectrum = rfft(draws - draws.mean(axis=2, keepdims=True), padded)
    covariance = irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), padded)[:, :n_draws] / n_draws
    correlation = 1 - (within[:, None] - covariance) / total[:, None]
    correlation[:, 0] = 1

    even = correlation[:, : n_draws - 2 : 2]
    pairs = even + correlation[:, 1 : n_draws - 1 : 2]
    counted = np.logical_and.accumulate(pairs > 0, axis=1)
    counted[:, -1] = False
    after = np.arange(len(even)), counted.sum(axis=1)
    next_even = np.where(pairs[after] >= 0, even[after], even[after].clip(0))
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * counted).sum(axis=1) + next_even - 1
    return n_chains * n_draws / np.maximum(time, 1 / np.log10(n_chains * n_draws))


def _rhat_and_ess(draws: Array) -> tuple[Array, Array]:
    """Each parameter's rank R-hat and bulk ESS, from draws over (chain, draw, parameter).

    They are ArviZ's. It works one parameter at a time, which for a large bank takes as long as half the sampling.

    References
    ----------
    Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), Rank-normalization, folding, and localization,
    Bayesian Analysis 16(2).
    """
    half = draws.shape[1] // 2
    split = np.ascontiguousarray(np.concatenate([draws[:, :half], draws[:, -half:]]).transpose(2, 0, 1))
    bulk = _normal_ranks(split)
    tail = _normal_ranks(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    return np.maximum(_rhat(bulk), _rhat(tail)), _ess(bulk)


def _rows(name: str, draws: Array, at: Array) -> list[tuple[str, int, float, float]]:
    return list(zip([name] * len(at), at, *_rhat_and_ess(draws[..., at]), strict=True))


def mixing(posterior: xr.Dataset) -> pd.DataFrame:
    """A row for each parameter that varies: its `variable`, its flat position `at` in that, its `rhat` and `ess`."""
    blocks = []
    for name, variable in posterior.drop_vars(INNER, errors="ignore").items():
        if variable.dtype.kind not in "fiu":
            continue
        draws = variable.to_numpy().reshape(*variable.shape[:2], -1)
        varying = np.flatnonzero(np.ptp(draws, axis=(0, 1)) != 0)  # A model can fix some of its parameters.
        blocks += [(str(name), draws, varying[at : at + BLOCK]) for at in range(0, len(varying), BLOCK)]
    with ThreadPoolExecutor(THREADS) as threads:
        rows = list(chain.from_iterable(threads.map(lambda block: _rows(*block), blocks)))
    return pd.DataFrame(rows, columns=["variable", "at", "rhat", "ess"])


def comparable_draws(bank: ItemBank) -> xr.Dataset:
    """The posterior without copies, and without a user's variables that have another rotation in each draw."""
    posterior = bank.group("posterior")
    if bank.dimensions == 1:
        return posterior.drop_vars(["slope", "latent"])
    if not _is_own(bank):
        return posterior
    return posterior[[name for name in posterior if name in DRAWS or "dimension" not in posterior[name].dims]]


def _is_own(bank: ItemBank) -> bool:
    return bool(json.loads(bank.scoring.attrs["settings"]).get("model") == "own")


def describe_unmixed(bank: ItemBank) -> str:
    """Which further variables of a user's model have too large an R-hat, if any. `bank.convergence` omits them."""
    if not _is_own(bank) or "posterior" not in bank.groups:
        return ""
    table = mixing(comparable_draws(bank).drop_vars([*DRAWS, *REPORTED], errors="ignore"))
    unmixed = table[table["rhat"] > MAX_RHAT].sort_values("rhat", ascending=False)
    if unmixed.empty:
        return ""
    names = some(unmixed["variable"].unique(), 3)
    return f"Your model's {names} has an R-hat above {MAX_RHAT}, of up to {unmixed['rhat'].max():.2f}"
