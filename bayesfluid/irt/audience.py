"""Notice a design in which models were asked the items nearest their own level, as adaptive tests ask them.

Every model and every item then scores about a half. A prior that takes all items to come from one population
concludes that they are all alike, and so are the models. What tells items apart is who was asked them. So an
item's *audience*, the mean ability of the models that answered it, becomes a covariate of its intercept.

One population of models does the same harm: it expects those that were asked easy items to be as able as the rest.
So a model's *syllabus*, the mean audience of its items, becomes a covariate of its position. With both, only shared
items and models say how far apart the levels lie.

An adaptive test asks its sharpest items of many models. It asks others rarely, and often far from their level, to look
for misfit. So an item's *popularity* bears on its slope, and on how much its audience tells of it.
"""

from typing import NamedTuple

import numpy as np

from bayesfluid.arrays import Array
from bayesfluid.kinds.binomial import BINOMIAL
from bayesfluid.responses.cells import Cells

PRIOR_PRECISION = 1 / 9  # Of the plain Rasch fit, whose priors must be too wide to flatten the items.
STEPS = 60
# Audiences count if their variance exceeds so many times what chance gives, by this share of the pool's.
TIMES_CHANCE = 1.5
LEAST_VARIANCE = 0.05
INTERCEPT_TERMS = ("audience", "popularity", "audience:popularity")


class Audience(NamedTuple):
    """Each model's rough `ability`, in sd of the pool, each item's audience `of_item`, and each model's `syllabus`.

    `popularity` is half the log of an item's number of answers. All four are centred. `unseen` is the share of the
    pool's variance in ability that an item's audience lacks: 1 if one model answered it, and 0 if all did.
    """

    ability: Array
    of_item: Array
    syllabus: Array
    popularity: Array
    unseen: Array

    @property
    def intercept_terms(self) -> Array:
        """The values of `INTERCEPT_TERMS`, over (item, term)."""
        return np.column_stack([self.of_item, self.popularity, self.of_item * self.popularity])


def _rasch_abilities(models: Array, items: Array, scores: Array, shape: tuple[int, ...]) -> Array:
    """From the model, item and score of each answered cell, by Newton's steps for each side in turn."""
    sides = [(models, np.zeros(shape[0])), (items, np.zeros(shape[1]))]
    for _ in range(STEPS):
        for rows, values in sides:
            chance = BINOMIAL.mean(sides[0][1][models] + sides[1][1][items])
            gradient = np.bincount(rows, scores - chance, len(values)) - PRIOR_PRECISION * values
            curvature = np.bincount(rows, chance * (1 - chance), len(values)) + PRIOR_PRECISION
            values += (gradient / curvature).clip(-1, 1)
    return sides[0][1]


def _audience(models: Array, items: Array, ability: Array, n_items: int) -> Audience:
    """From the model and the item of each answered cell, and each model's ability."""
    ability = (ability - ability.mean()) / max(ability.std(), 1e-9)
    counts = np.bincount(items, minlength=n_items)
    answered = counts > 0
    counts = counts.clip(1)
    of_item = np.bincount(items, ability[models], n_items) / counts
    spread = np.bincount(items, (ability[models] - of_item[items]) ** 2, n_items) / counts
    of_item = np.where(answered, of_item - of_item[answered].mean(), 0)
    popularity = np.log(counts) / 2
    n_answers = np.bincount(models, minlength=len(ability)).clip(1)
    syllabus = np.bincount(models, of_item[items], len(ability)) / n_answers
    return Audience(
        ability, of_item, syllabus - syllabus.mean(), popularity - popularity.mean(), (1 - spread).clip(0)
    )


def find_audience(cells: Cells, placed: Array | None = None) -> Audience | None:
    """None if the items' audiences differ little more than random ones would, as in a table that is nearly full.

    `placed` (model,) holds any abilities that other items have given. They are used if they sort the items more.
    """
    # An audience of a share s of the pool has a squared mean of at most (1 - s) / s.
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
    candidates = [_audience(models, items, ability, len(counts)) for ability in abilities]
    audience = max(candidates, key=lambda candidate: candidate.of_item.var())
    by_chance = ((1 - shares) / counts[answered]).mean()
    return audience if audience.of_item[answered].var() >= TIMES_CHANCE * by_chance + LEAST_VARIANCE else None
