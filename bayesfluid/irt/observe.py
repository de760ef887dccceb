"""The PyMC half of each kind of answer: its observed variable `correct`, over (model, item)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayesfluid.arrays import Array
from bayesfluid.errors import InputError
from bayesfluid.irt.design import Design
from bayesfluid.irt.fractional import observe_guessing, observe_packed, observe_weighted
from bayesfluid.irt.likelihood import fused_logp
from bayesfluid.kinds import kind_named
from bayesfluid.kinds.base import Kind
from bayesfluid.kinds.binomial import BINOMIAL, Binomial
from bayesfluid.kinds.fractional import Fractional
from bayesfluid.kinds.guessing import Guessing

DIMS = ("model", "item")


def add_labels(responses: xr.Dataset, dim: str) -> None:
    """Label a dimension of the current model as the responses do."""
    model = pm.modelcontext(None)
    ids = responses[dim].to_numpy()
    if dim not in model.coords:
        model.add_coord(dim, ids)
    elif [str(label) for label in model.coords[dim] or ()] != ids.tolist():
        raise InputError(
            f"The model's coordinate {dim!r} differs from the responses', or is in another order. "
            f"Give it responses[{dim!r}].values."
        )


def _draw_binomial(
    trials: Array, latent: Array, slope: Array, intercept: Array, rng: np.random.Generator, size: Any = None
) -> Array:
    logit = latent @ slope.swapaxes(-1, -2) + intercept[..., None, :]
    if size:
        logit = np.broadcast_to(logit, (*size, *trials.shape[-2:]))
    return BINOMIAL.sample(rng, trials, logit)


def _observe_binomial(design: Design, latent: Any, slope: Any, intercept: Any) -> None:
    if design.packed:
        observe_packed(design, latent, slope, intercept)
        return
    data = design.data()
    correct = pm.Data("answers", data["answers"], dims=DIMS)
    trials = pm.Data("trials", data["trials"], dims=DIMS)
    pm.CustomDist(
        "correct",
        trials,
        latent,
        slope,
        intercept,
        logp=fused_logp,
        random=_draw_binomial,
        signature="(m,i),(m,k),(i,k),(i)->(m,i)",
        dtype=trials.dtype,
        observed=correct,
        dims=DIMS,
    )


OBSERVERS: dict[type[Kind], Callable[[Design, Any, Any, Any], None]] = {
    Binomial: _observe_binomial,
    Fractional: observe_weighted,
    Guessing: observe_guessing,
}


def add_answers(design: Design, latent: Any, slope: Any, intercept: Any) -> None:
    """Add the design's answers, and any parameters of their kind, to the current model."""
    for dim in DIMS:
        add_labels(design.responses, dim)
    OBSERVERS[kind_named(design.kind, design.fractional)](design, latent, slope, intercept)
