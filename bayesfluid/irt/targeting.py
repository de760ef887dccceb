"""Notice a targeted design: one in which models were asked the items nearest their own level, as by adaptive tests.

Every model and every item then scores about a half. A prior that takes all items to come from one population
concludes that they are all alike, and so are the models. What tells items apart is who was asked them. So an
item's *respondent ability*, the mean ability of the models that answered it, becomes a covariate of its intercept.

One population of models does the same harm: it expects those that were asked easy items to be as able as the rest.
So a model's *form level*, the mean respondent ability of the items in its test form, becomes a covariate of its
position. With both, only shared items and models say how far apart the levels lie.

An adaptive test asks its sharpest items of many models. It asks others rarely, and often far from their level, to look
for misfit. So an item's *exposure* bears on its slope, and on how much its respondents tell of it.
"""

from typing import NamedTuple

import numpy as np

from bayesfluid.arrays import Array
from bayesfluid.kinds.logistic import sigmoid
from bayesfluid.responses.cells import Cells

PRIOR_PRECISION = 1 / 9  # Of the plain Rasch fit, whose priors must be too wide to flatten the items.
MOST_STEPS = 60
SETTLED = 1e-3  # In logits. The fit ends once no model moves this far from another in a step.
# A design is targeted if respondent abilities vary by so many times what chance gives, plus this share of the pool's.
TIMES_CHANCE = 1.5
LEAST_VARIANCE = 0.05
INTERCEPT_TERMS = ("respondent_ability", "exposure", "respondent_ability:exposure")


class Targeting(NamedTuple):
    """The covariates of a targeted design.

    Attributes
    ----------
    ability, form_level : (model,)
        Each model's rough ability, in sd of the pool, and the mean respondent ability of its items. Both are centred.
    respondent_ability, exposure : (item,)
        The mean ability of the models that answered each item, and half the log of their number. Both are centred.
    unseen : (item,)
        The share of the pool's variance in ability that the respondents lack: 1 for one model, and 0 for all.
    """

    ability: Array
    respondent_ability: Array
    form_level: Array
    exposure: Array
    unseen: Array

    @property
    def intercept_terms(self) -> Array:
        """The values of `INTERCEPT_TERMS`, over (item, term)."""
        return np.column_stack(
            [self.respondent_ability, self.exposure, self.respondent_ability * self.exposure]
        )


def _rasch_abilities(models: Array, items: Array, scores: Array, shape: tuple[int, ...]) -> Array:
    """Fit abilities (model,) to each answered cell's model, item and score, by Newton steps on each side in turn."""
    sides = [(models, np.zeros(shape[0])), (items, np.zeros(shape[1]))]
    for _ in range(MOST_STEPS):
        before = sides[0][1].copy()
        for rows, values in sides:
            chance = sigmoid(sides[0][1][models] + sides[1][1][items])
            gradient = np.bincount(rows, scores - chance, len(values)) - PRIOR_PRECISION * values
            curvature = np.bincount(rows, chance * (1 - chance), len(values)) + PRIOR_PRECISION
            values += (gradient / curvature).clip(-1, 1)
        if np.ptp(sides[0][1] - before) < SETTLED:
            break
    return sides[0][1]


def _targeting(models: Array, items: Array, ability: Array, n_items: int) -> Targeting:
    """Compute the covariates from the model and the item of each answered cell, and each model's ability."""
    ability = (ability - ability.mean()) / max(ability.std(), 1e-9)
    counts = np.bincount(items, minlength=n_items)
    answered = counts > 0
    counts = counts.clip(1)
    respondent_ability = np.bincount(items, ability[models], n_items) / counts
    spread = np.bincount(items, (ability[models] - respondent_ability[items]) ** 2, n_items) / counts
    respondent_ability = np.where(answered, respondent_ability - respondent_ability[answered].mean(), 0)
    exposure = np.log(counts) / 2
    n_answers = np.bincount(models, minlength=len(ability)).clip(1)
    form_level = np.bincount(models, respondent_ability[items], len(ability)) / n_answers
    return Targeting(
        ability,
        respondent_ability,
        form_level - form_level.mean(),
        exposure - exposure.mean(),
        (1 - spread).clip(0),
    )


def find_targeting(cells: Cells, placed: Array | None = None) -> Targeting | None:
    """Return the covariates, or None if items' respondents differ about as random ones would, as in a full table.

    `placed` (model,) holds any abilities that other items have given. They are used if they sort the items more.
    """
    # The squared mean ability of a share s of the pool is at most (1 - s) / s.
    counts = cells.sum_by_item(cells.answered)
    answered = counts > 0
    shares = counts[answered] / cells.shape[0]
    if (1 / shares - 1).mean() < LEAST_VARIANCE:
        return None
    values = np.broadcast_arrays(cells.model, cells.item, cells.scores)
    models, items, scores = (value[cells.answered] for value in values)
    abilities = [_rasch_abilities(models, items, scores, cells.shape)]
    if placed is not None:
        abilities.append(placed)
    candidates = [_targeting(models, items, ability, len(counts)) for ability in abilities]
    targeting = max(candidates, key=lambda candidate: candidate.respondent_ability.var())
    by_chance = ((1 - shares) / counts[answered]).mean()
    variance = targeting.respondent_ability[answered].var()
    return targeting if variance >= TIMES_CHANCE * by_chance + LEAST_VARIANCE else None
