"""ArviZ's diagnostics, and sampling again until they pass."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from bayesfluid.irt.design import Array
from bayesfluid.irt.sampling import Sampler

MAX_RHAT = 1.05
WANTED_ESS, LEAST_ESS = 200, 100  # Draw more below the first, and warn below the second.
MAX_DRAWS = 4000
MAX_RETRY_BYTES = 4e9
_REPEATED = ("raw_slope", "raw_latent", "standard_slope", "latent_error")  # What others are computed from.


class Fit(NamedTuple):
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    convergence: dict[str, Any]


def _extremes(draws: Array) -> tuple[float, float]:
    if len(draws) == 1:  # R-hat needs two chains, and the halves of one are the next best.
        draws = draws[0, : draws.shape[1] // 2 * 2].reshape(2, draws.shape[1] // 2, -1)
    axes = {"chain_axis": 0, "draw_axis": 1}
    return array_stats.rhat(draws, **axes).max(), array_stats.ess(draws, method="bulk", **axes).min()


def _described(rhat: float, ess: float, divergences: int, worst: str) -> dict[str, Any]:
    problems = [f"R-hat is {rhat:.3f} for {worst} (at most {MAX_RHAT} is wanted)"] * (not rhat <= MAX_RHAT)
    problems += [f"the smallest bulk ESS is {ess:.0f} (at least {LEAST_ESS} is wanted)"] * (
        not ess >= LEAST_ESS
    )
    problems += [f"{divergences} transitions diverged"] * (divergences > 0)
    return {
        "max_rhat": rhat,
        "worst": worst,
        "min_ess": ess,
        "divergences": divergences,
        "problems": problems,
    }


def diagnose(posterior: xr.Dataset, sample_stats: xr.Dataset) -> dict[str, Any]:
    """The largest R-hat, the smallest bulk ESS and the divergences, with any problems in words."""
    names, blocks = [], []
    for name, variable in posterior.drop_vars(_REPEATED, errors="ignore").items():
        draws = variable.to_numpy().reshape(*variable.shape[:2], -1)
        varying = np.flatnonzero(draws.any(axis=(0, 1)))  # Slopes on other benchmarks' own terms are all 0.
        for start in range(0, len(varying), 512):
            names.append(str(name))
            blocks.append((draws, varying[start : start + 512]))
    with ThreadPoolExecutor(2) as threads:
        rhat, ess = np.array(list(threads.map(lambda block: _extremes(block[0][..., block[1]]), blocks))).T
    divergences = int(sample_stats["diverging"].sum())
    return _described(float(rhat.max()), float(ess.min()), divergences, names[rhat.argmax()])


def worst_of(records: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """One record for a bank whose items come from several fits."""
    if not (known := [record for record in records if record]):
        return {}
    worst = max(known, key=lambda record: record["max_rhat"])
    ess, divergences = min(r["min_ess"] for r in known), sum(r["divergences"] for r in known)
    return _described(worst["max_rhat"], ess, divergences, worst["worst"])


def converge(
    sampler: Sampler, persist: bool, report: Callable[[xr.Dataset], xr.Dataset] = lambda posterior: posterior
) -> Fit:
    """Sample and diagnose. With `persist`, try up to twice more, longer or with smaller steps as needed.

    `report` adds derived quantities to the draws before they are diagnosed.
    """
    for tries_left in (2, 1, 0):
        posterior, stats = sampler.sample()
        posterior = report(posterior)
        record = diagnose(posterior, stats)
        short = max(WANTED_ESS / max(record["min_ess"], 1), (record["max_rhat"] - 1) / (MAX_RHAT - 1))
        if not (persist and tries_left and (short > 1 or record["divergences"])):
            break
        growth = min(np.ceil(1.5 * short), 4, MAX_DRAWS // sampler.draws, MAX_RETRY_BYTES // sampler.memory)
        if growth < 2 and not record["divergences"]:
            break
        sampler = replace(
            sampler,
            draws=sampler.draws * (max(int(growth), 1) if short > 1 else 1),
            target_accept=1 - (1 - sampler.target_accept) / (3 if record["divergences"] else 1),
        )
    return Fit(posterior, stats, record)
