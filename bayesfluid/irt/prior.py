"""What a bank keeps of its model's prior, since it cannot keep the model: some draws, and the log density."""

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pytensor.graph import ancestors

from bayesfluid.bank.schema import INNER
from bayesfluid.irt.engines.base import labelled_draws
from bayesfluid.irt.interpreted import INTERPRETED

PRIOR_DRAWS = 100
LOG_PRIOR = "log_prior_"  # The prefix under which a run's statistics hold each variable's.
# Draws are float32, in which a constraint such as a sum of zero holds only roughly.
_UNCHECKED = INTERPRETED.including("local_remove_check_parameter")


def log_priors(model: pm.Model, posterior: xr.Dataset) -> xr.Dataset:
    """The log density over (chain, draw) of each top-level prior, which is one that has no random parameter.

    Only those are for a sensitivity analysis to scale: the others belong to the model's structure.

    References
    ----------
    Kallioinen, Paananen, Bürkner and Vehtari (2024), Detecting and diagnosing prior and likelihood sensitivity
    with power-scaling, Statistics and Computing 34.
    """
    terms = {}
    for variable in model.free_RVs:
        if variable.name in INNER or set(ancestors(variable.owner.inputs)) & set(model.free_RVs):
            continue
        logp = pm.logp(variable, posterior[variable.name].to_numpy().astype(float))
        terms[LOG_PRIOR + variable.name] = logp.sum(axis=tuple(range(2, logp.ndim)))
    values = pytensor.function([], list(terms.values()), mode=_UNCHECKED)()
    return xr.Dataset({name: (("chain", "draw"), value) for name, value in zip(terms, values, strict=True)})


def draw_prior(model: pm.Model, names: list[str], seed: int) -> xr.Dataset | None:
    """One chain of draws of these variables. None if the prior cannot be drawn from, as a flat one cannot."""
    function = pm.compile([], [model[name] for name in names], mode=INTERPRETED, random_seed=seed)
    try:
        draws = [[np.array(value, "f4") for value in function()] for _ in range(PRIOR_DRAWS)]
    except NotImplementedError:
        return None
    by_name = zip(names, zip(*draws, strict=True), strict=True)
    return labelled_draws({name: np.stack(values)[None] for name, values in by_name}, model)


def split_statistics(statistics: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset | None]:
    """A run's statistics as the groups `sample_stats` and `log_prior`."""
    names = {
        name: str(name).removeprefix(LOG_PRIOR) for name in statistics if str(name).startswith(LOG_PRIOR)
    }
    return statistics.drop_vars(names), statistics[list(names)].rename(names) if names else None
