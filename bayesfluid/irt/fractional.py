"""The PyMC half of graded scores, repeated trials and guessing floors."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor

from bayesfluid.arrays import Array
from bayesfluid.errors import InputError, some
from bayesfluid.irt.design import Design
from bayesfluid.irt.likelihood import packed_logp, weighted_logp
from bayesfluid.irt.start import rough_fit, rough_variables
from bayesfluid.irt.weighted import pack_thin
from bayesfluid.kinds.fractional import RIGHT_OR_WRONG, Fractional
from bayesfluid.kinds.guessing import Guessing
from bayesfluid.kinds.logistic import log_odds

DIMS = ("model", "item")

# A floor stays below twice its prior's centre. Else an easy item could also pass for a hard one that is often guessed.
CEILING = 2.0
# The prior of a floor's share of that, in log odds. A benchmark's may shift together, more so if options are unknown.
FLOOR_SHIFT_SD = 0.5
UNKNOWN_FLOOR_SHIFT_SD = 1.5
MOST_FLOOR_SPREAD = (
    1.5  # Of the items' sd. With more, floors gather at both ends, and NUTS cannot pass between them.
)


def _logp(
    correct: Any, trials: Any, weight: Any, _dispersion: Any, _dependence: Any, *parameters: Any
) -> Any:
    return weighted_logp(correct, trials, weight, *parameters)


def _draw(
    trials: Array, _weight: Array, *parameters: Array, rng: np.random.Generator, size: Any = None
) -> Array:
    dispersion, dependence, latent, slope, intercept, *guessing = parameters
    logit = latent @ slope.swapaxes(-1, -2) + intercept[..., None, :]
    if size:
        logit = np.broadcast_to(logit, (*size, *trials.shape[-2:]))
    by_item = (values[..., None, :] for values in (dispersion, dependence, *guessing))
    kind = Guessing if guessing else Fractional
    return kind(*by_item).sample(rng, trials, logit)


def observe_packed(design: Design, *parameters: Any) -> None:
    """Add the likelihood of a thin table, with no array over (model, item). No answer can be predicted from it."""
    weight = rough_fit(design).weight if design.fractional else design.cells.trials
    packed = [pytensor.shared(part) for part in pack_thin(design.cells, weight)]
    pm.Potential("correct", packed_logp(packed, *parameters))


def observe_weighted(design: Design, *parameters: Any) -> None:
    """Observe `correct`, given latent, slope, intercept and any floors.

    The cells' weights are data, which the rough fit has learnt. They rest on thousands of cells, so NUTS can take
    them as known, and a gradient then costs what a binomial's does.
    """
    if design.packed:
        observe_packed(design, *parameters)
        return
    data = design.data()
    weight = data["trials"].astype("f4")
    stored = {name: np.full(weight.shape[1], value, "f4") for name, value in RIGHT_OR_WRONG.items()}
    if design.fractional:
        rough = rough_fit(design)
        weight = design.cells.dense(rough.weight)
        stored = rough_variables(design.responses, rough, design.floors)
    pm.CustomDist(
        "correct",
        pm.Data("trials", data["trials"], dims=DIMS),
        pm.Data("weight", weight, dims=DIMS),
        *(pm.Data(name, stored[name], dims="item") for name in RIGHT_OR_WRONG),
        *parameters,
        logp=_logp,
        random=_draw,
        signature="(m,i),(m,i),(i),(i),(m,k),(i,k)" + ",(i)" * (len(parameters) - 2) + "->(m,i)",
        observed=pm.Data("answers", data["answers"].astype(float), dims=DIMS),
        dims=DIMS,
    )


def observe_guessing(design: Design, latent: Any, slope: Any, intercept: Any) -> None:
    """Add each item's floor, then observe.

    log odds of guessing / ceiling ~ Normal(their value at 1 / options + the benchmark's shift, its spread)
    """
    graded = design.cells.sum_by_item(design.cells.correct % 1) > 0
    if graded.any():
        raise InputError(
            "A guessing floor is for right-or-wrong answers, and there are graded scores on "
            f"{some(design.responses['item'].to_numpy()[graded], 3)}. Calibrate them with kind='2pl'."
        )
    constant = pytensor.tensor.constant if design.frozen else pytensor.shared
    benchmark = constant(design.benchmark)
    ceiling = np.minimum(CEILING * design.prior_floors, (1 + design.prior_floors) / 2)
    centre = constant(log_odds(design.prior_floors / ceiling))
    shift_sd = constant(np.where(np.isnan(design.options), UNKNOWN_FLOOR_SHIFT_SD, FLOOR_SHIFT_SD))
    shift = pm.Normal("guessing_shift", dims="benchmark")
    spread = MOST_FLOOR_SPREAD / (1 + pm.math.exp(-pm.Normal("guessing_spread", dims="benchmark")))
    standard = pm.Normal("standard_guessing", dims="item")
    share_logit = centre + shift_sd * shift[benchmark] + spread[benchmark] * standard
    guessing = pm.Deterministic("guessing", constant(ceiling) / (1 + pm.math.exp(-share_logit)), dims="item")
    observe_weighted(design, latent, slope, intercept, guessing)
