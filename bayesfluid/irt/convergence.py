"""ArviZ's diagnostics, and sampling again until they pass."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayesfluid.analysis.mixing import LEAST_ESS, MAX_RHAT, mixing
from bayesfluid.irt.design import Design
from bayesfluid.irt.engines.base import FULL_DEPTH, Nuts
from bayesfluid.irt.sampling import Sampler, available_memory

WANTED_ESS = 200  # Of every parameter in one dimension. With several, a few pool models mix too slowly.
MAX_THIN = 6
MOST_DOUBLINGS = 2  # Of the trajectories' length, from one run to the next.
MOST_REPEATS = 2  # And one more if the last diverged, as a long run may where a short one did not.
SAFETY = 1.6  # Chains are made this much longer than their shortfall asks.
MAX_RETRY_BYTES = 4e9


class Fit(NamedTuple):
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    convergence: dict[str, Any]


def _record(rhat: float, worst: str, ess: float, item_ess: float, divergences: int) -> dict[str, Any]:
    problems = []
    if not rhat <= MAX_RHAT:
        shown = max(rhat, MAX_RHAT + 0.001)  # Rounding must not make it look good enough.
        problems.append(f"R-hat is {shown:.3f} for {worst} (at most {MAX_RHAT} is wanted)")
    if not item_ess >= LEAST_ESS:
        problems.append(
            f"an item's bulk ESS is {min(item_ess, LEAST_ESS - 1):.0f} (at least {LEAST_ESS} is wanted)"
        )
    if divergences:
        problems.append(f"{divergences} transitions diverged")
    return {
        "max_rhat": rhat,
        "worst": worst,
        "min_ess": ess,
        "min_item_ess": item_ess,
        "divergences": divergences,
        "problems": problems,
    }


def diagnose(posterior: xr.Dataset, sample_stats: xr.Dataset) -> dict[str, Any]:
    """The largest R-hat, the smallest bulk ESS and the divergences, with any problems in words."""
    table = mixing(posterior)
    names, rhat, ess = (table[column].to_numpy() for column in ("variable", "rhat", "ess"))
    of_items = np.isin(names, [str(name) for name in posterior if "item" in posterior[name].dims])
    item_ess = ess[of_items].min(initial=ess.max())
    divergences = int(sample_stats["diverging"].sum()) if "diverging" in sample_stats else 0
    return _record(float(rhat.max()), names[rhat.argmax()], float(ess.min()), float(item_ess), divergences)


def worst_of(records: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """One record for several fits."""
    known = [record for record in records if record]
    worst = max(known, key=lambda record: record["max_rhat"])
    combined = _record(
        worst["max_rhat"],
        worst["worst"],
        min(record["min_ess"] for record in known),
        min(record["min_item_ess"] for record in known),
        sum(record["divergences"] for record in known),
    )
    folds = [record["folds"] for record in known if "folds" in record]
    if folds:
        combined["folds"] = max(folds, key=lambda record: record["last_step"])
    return combined


def _shortfall(design: Design, record: dict[str, Any]) -> float:
    """How many times as long the chains should have been. It is at most 1 if they will do."""
    ratios = [(record["max_rhat"] - 1) / (MAX_RHAT - 1), LEAST_ESS / max(record["min_item_ess"], 1)]
    if design.n_dimensions == 1:
        ratios.append(WANTED_ESS / max(record["min_ess"], 1))
    return max(ratios)


def _next_run(
    nuts: Nuts, stats: xr.Dataset, shortfall: float, wanted_draws: int, may_lengthen: bool
) -> Nuts | None:
    """Return the run that follows `nuts`, whose draws have these statistics, or None if none would help.

    Its draws are further apart, and as many as join the earlier ones to make `wanted_draws`. Longer trajectories are
    the cheaper way to part them, as a slow parameter's ESS grows with the square of their length. They do not help
    one that needs fresh momentum, so a run that may not lengthen them keeps fewer of its transitions instead.

    Runs that diverged are not kept, so the next one stands alone, with longer tuning and smaller steps.
    """
    following = replace(nuts, seed=nuts.seed + 1)
    spacing = 1.0
    if shortfall > 1 and may_lengthen:
        depth = round(np.log2(float(stats["n_steps"].mean()) + 1))
        longer = min(depth + math.ceil(math.log2(SAFETY * shortfall)), depth + MOST_DOUBLINGS, FULL_DEPTH)
        following = replace(following, max_depth=longer, stops_at_turn=False)
        spacing = 2.0 ** (longer - depth)
    if shortfall > 1 and spacing == 1:
        following = replace(following, thin=min(math.ceil(SAFETY * shortfall * nuts.thin), MAX_THIN))
        spacing = following.thin / nuts.thin
    if stats["diverging"].any():
        return replace(
            following,
            draws=wanted_draws,
            tune=2 * nuts.tune,
            target_accept=1 - (1 - nuts.target_accept) / 3,
            max_depth=FULL_DEPTH if following.stops_at_turn else min(following.max_depth + 1, FULL_DEPTH),
            near_normal=False,
        )
    return None if spacing == 1 else replace(following, draws=wanted_draws - int(wanted_draws / spacing))


def _append(earlier: xr.Dataset, later: xr.Dataset, n_draws: int) -> xr.Dataset:
    """`later`, after as many evenly spaced draws of `earlier` as make `n_draws`."""
    kept = np.linspace(0, earlier.sizes["draw"] - 1, n_draws - later.sizes["draw"]).round().astype(int)
    return xr.concat([earlier[list(later)].isel(draw=kept), later], "draw").assign_coords(
        draw=np.arange(n_draws)
    )


def converge(
    sampler: Sampler,
    nuts: Nuts,
    persist: bool,
    derive: Callable[[xr.Dataset], xr.Dataset] = lambda posterior: posterior,
) -> Fit:
    """Sample and diagnose. With `persist`, add to the draws while they fall short and more would fit in memory.

    `derive` adds derived quantities to the draws before they are diagnosed.
    """
    sampler.check_memory(nuts)
    n_draws = nuts.draws
    posterior, stats = sampler.sample(nuts)
    for n_repeats in count():
        posterior = sampler.align(posterior)
        record = diagnose(derive(posterior), stats)
        if not persist or n_repeats >= MOST_REPEATS + bool(record["divergences"]):
            break
        following = _next_run(nuts, stats, _shortfall(sampler.design, record), n_draws, not n_repeats)
        if following is None or sampler.memory(following) > min(MAX_RETRY_BYTES, available_memory()):
            break
        nuts = following
        run = sampler.sample(nuts)
        posterior = _append(posterior, sampler.align(run.posterior), n_draws)
        stats = _append(stats, run.sample_stats, n_draws)
    return Fit(posterior, stats, record)
