"""What a method may learn from, and what it must give back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr

from bayesfluid.arrays import Array
from bayesfluid.bank.answers import Answers, Recorded, each_model
from bayesfluid.bank.bank import ItemBank
from bayesfluid.bank.scoring import rates
from bayesfluid.estimate.estimators import FLUID
from bayesfluid.estimate.interval import Estimate
from bayesfluid.estimate.measurement import Measurement
from bayesfluid.estimate.posterior import fit_posterior


class Guess(NamedTuple):
    """A model's score from some items, at one budget.

    `score` is what the method reports, and `pool_scores` the pool on the same scale. `interval` is the method's
    own for `accuracy`, before any widening. `repeat` numbers the runs of a random method.
    """

    budget: int
    items: Array
    accuracy: float
    score: float
    pool_scores: Array
    interval: Estimate | None = None
    repeat: int = 0


@dataclass
class Pool:
    """One benchmark's known models, and two banks fitted to them. All three list the items in one order.

    `line` has one dimension, for the methods that are defined so. It may be `bank` itself.
    """

    responses: xr.Dataset
    bank: ItemBank
    line: ItemBank
    seed: int = 0

    @cached_property
    def models(self) -> list[Recorded]:
        return list(each_model(self.responses))

    @cached_property
    def matrix(self) -> Array:
        """Shares of right answers over (model, item). The bank's prediction fills each gap."""
        shares = rates(self.responses).astype(float)
        for row in np.flatnonzero(np.isnan(shares).any(axis=1)):
            shares[row] = self.filled(self.models[row].answers)
        return shares

    def filled(self, answers: Answers) -> Array:
        """Return a model's scores (item,), with the bank's prediction from `answers` wherever they have none."""
        scores = self.bank.curves.chance(fit_posterior(self.bank.curves, answers).mean).astype(float)
        scores[answers.items] = answers.scores
        return scores

    @cached_property
    def accuracy(self) -> Array:
        return self.matrix.mean(axis=1)

    @cached_property
    def fluid_ability(self) -> Array:
        return np.array([self.mode(model.answers) for model in self.models])

    def mode(self, answers: Answers) -> float:
        """Fluid's estimate of ability."""
        return float(Measurement(self.line, answers, estimator=FLUID).fit("ability").posterior.mean[0])


type Tester = Callable[[list[Recorded]], list[list[Guess]]]
type Method = Callable[[Pool, Sequence[int]], Tester]


def one_by_one(test: Callable[[Recorded], list[Guess]]) -> Tester:
    """Make a tester of a function that takes one model at a time."""
    return lambda models: list(map(test, models))


def mean_answer(model: Recorded, items: Array, weights: Array | float = 1.0) -> float:
    """The weighted mean of its answers to `items`, or one half if there are none."""
    weights = weights * (model.trials[items] > 0)
    total = np.sum(weights * model.right[items] / model.trials[items].clip(1))
    return float(total / np.sum(weights)) if np.any(weights) else 0.5
