"""What every engine must do, and the run of nutpie that they share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import nutpie
import pymc as pm
import xarray as xr

from bayesfluid.arguments import number, whole_number
from bayesfluid.arrays import Array
from bayesfluid.errors import InputError
from bayesfluid.parallel import watched

FULL_DEPTH = 10  # The usual limit of NUTS.
# In posterior sds. On a normal posterior any step is accepted, and one of half a period would only mirror each draw.
LONGEST_EXACT_STEP = 0.6


@dataclass(frozen=True, kw_only=True)
class Nuts:
    """The settings of one run. `thin` is the number of transitions for each draw that is kept.

    A transition takes at most 2^`max_depth` gradients, and all of them unless it `stops_at_turn`. Thousands of quick
    parameters make a U-turn long before a slow one has crossed its range, so that one would move by a random walk.

    For a posterior that is `near_normal`, the integrator follows a normal's trajectory exactly and corrects for the
    rest, which allows longer steps.

    References
    ----------
    Shahbaba, Lan, Johnson and Neal (2014), Split Hamiltonian Monte Carlo, Statistics and Computing 24(3).
    """

    draws: int
    tune: int
    chains: int
    target_accept: float
    seed: int
    progressbar: bool = False
    thin: int = 1
    max_depth: int = FULL_DEPTH
    stops_at_turn: bool = True
    near_normal: bool = False

    def __post_init__(self) -> None:
        for name, least in (("draws", 10), ("tune", 10), ("chains", 1), ("seed", 0)):
            whole_number(name, getattr(self, name), least)
        if not 0 < number("target_accept", self.target_accept) < 1:
            raise InputError(f"target_accept must lie between 0 and 1, not {self.target_accept}.")


class Run(NamedTuple):
    """float32 draws of a model's named variables, and the sampler's statistics. Both are over (chain, draw)."""

    posterior: xr.Dataset
    sample_stats: xr.Dataset


class Engine(Protocol):
    """A compiled model."""

    def __init__(self, model: pm.Model, start: Mapping[str, Array]) -> None:
        """`start` holds typical values of some free variables, by their names and on their own scales."""

    def sample(self, nuts: Nuts) -> Run:
        """Run NUTS from near the start."""


def run_nutpie(compiled: Any, nuts: Nuts) -> xr.DataTree:
    """Return every transition after tuning."""
    # A blocking call would answer Ctrl-C by returning the draws so far as though they were all.
    running = nutpie.sample(
        compiled,
        draws=nuts.draws * nuts.thin,
        tune=nuts.tune,
        chains=nuts.chains,
        target_accept=nuts.target_accept,
        seed=nuts.seed,
        check_turning=nuts.stops_at_turn,
        maxdepth=nuts.max_depth,
        exact_normal_trajectory=nuts.near_normal,
        max_step_size=LONGEST_EXACT_STEP if nuts.near_normal else np.pi,
        save_warmup=False,
        progress_bar=nuts.progressbar and watched(),
        blocking=False,
    )
    try:
        return running.wait()
    except BaseException:
        running.cancel()
        raise


def thinned_stats(trace: xr.DataTree, nuts: Nuts) -> xr.Dataset:
    """The statistics of the draws that are kept. A draw diverged if any of its transitions did."""
    stats = trace["sample_stats"].to_dataset().drop_attrs()
    diverging = stats["diverging"].to_numpy().reshape(nuts.chains, -1, nuts.thin).any(axis=-1)
    stats = stats.thin(draw=nuts.thin).assign(diverging=(("chain", "draw"), diverging))
    return stats.assign_coords(draw=np.arange(nuts.draws))


def labelled_draws(draws: Mapping[str, Array], model: pm.Model) -> xr.Dataset:
    """Draws over (chain, draw, ...), with each dimension named and labelled as in the model, or else by position."""
    variables = {}
    for name, values in draws.items():
        given = model.named_vars_to_dims.get(name) or [None] * (values.ndim - 2)
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(given)]
        variables[name] = (("chain", "draw", *dims), values)
    group = xr.Dataset(variables)
    coords = {dim: np.array(model.coords.get(dim) or range(size)) for dim, size in group.sizes.items()}
    return group.assign_coords({dim: labels for dim, labels in coords.items() if labels.ndim == 1})
