"""`Measurement`: from one model's answers to each quantity's estimate."""

from dataclasses import InitVar, dataclass, field
from functools import cached_property

import numpy as np

from bayesfluid.arrays import Array
from bayesfluid.bank.answers import Answers
from bayesfluid.bank.bank import ItemBank
from bayesfluid.bank.curves import Curves
from bayesfluid.measure.belief import Belief, Estimate
from bayesfluid.measure.position import Position
from bayesfluid.measure.posterior import Posterior
from bayesfluid.measure.targets import abilities, accuracies, expected_accuracies, item_weights
from bayesfluid.measure.widening import NOT_ADAPTIVE, Selection, Widening, find_widening, widest
from bayesfluid.responses.table import OVERALL

NOTED_SHARED_ERROR = 0.01  # An sd of accuracy.


@dataclass
class Measurement:
    """The Bayesian estimates from one set of answers, each worked out when first needed.

    Another estimator is a subclass that replaces one step. `earlier`, a measurement from the first of the
    answers, saves work. A scale is named by its position in `scales`.
    """

    bank: ItemBank
    answers: Answers
    selection: Selection = NOT_ADAPTIVE
    prob: float = 0.9
    earlier: InitVar["Measurement | None"] = None
    _positions: dict[Curves, Position] = field(default_factory=dict, init=False)
    _beliefs: dict[str, list[Belief]] = field(default_factory=dict, init=False)

    def __post_init__(self, earlier: "Measurement | None") -> None:
        self._starts: dict[Curves, Posterior | None] = {}
        if earlier is not None:
            known = {curves: position.latest_posterior for curves, position in earlier._positions.items()}
            self._starts = earlier._starts | known

    @property
    def curves(self) -> Curves:
        return self.bank.curves

    @property
    def scales(self) -> list[str]:
        names = self.curves.benchmarks
        return [*names, OVERALL] if len(names) > 1 else names

    @cached_property
    def lengths(self) -> Array:
        """The number of answers on each benchmark."""
        return np.bincount(self.curves.benchmark[self.answers.items], minlength=len(self.curves.benchmarks))

    def position(self, curves: Curves) -> Position:
        """On one view of the bank."""
        if curves not in self._positions:
            self._positions[curves] = Position(curves, self.answers, self._starts.get(curves))
        return self._positions[curves]

    @property
    def for_ability(self) -> Position:
        return self.position(self.bank.ability_curves)

    @property
    def for_accuracy(self) -> Position:
        return self.position(self.bank.accuracy_curves)

    def position_for(self, quantity: str) -> Position:
        return self.for_ability if quantity == "ability" else self.for_accuracy

    def accuracy(self, weights: Array) -> list[Belief]:
        """The raw posterior of each weighted mean of scores. `weights` is over (scale, item)."""
        return accuracies(self.for_accuracy, weights)

    def belief(self, quantity: str) -> list[Belief]:
        """The raw posterior on each scale, as the bank has it."""
        if quantity not in self._beliefs:
            if quantity == "ability":
                found = abilities(self.for_ability.curves, self.for_ability.answers, self.for_ability.mixture)
            elif quantity == "accuracy":
                found = self.accuracy(item_weights(self.curves))
            else:
                accuracy = [self.belief_on("accuracy", scale) for scale in range(len(self.scales))]
                found = expected_accuracies(self.for_accuracy, accuracy)
            self._beliefs[quantity] = found
        return self._beliefs[quantity]

    def belief_on(self, quantity: str, scale: int) -> Belief:
        """What is reported on one scale, before widening."""
        return self.belief(quantity)[scale]

    def notes(self) -> list[str]:
        """What a result should say of this estimator."""
        if self.curves.shared_error.any() and self.belief("accuracy")[-1].external_sd >= NOTED_SHARED_ERROR:
            return ["has an accuracy that is extrapolated, because the bank's pool was asked items by level"]
        return []

    def widening(self, quantity: str, scale: int) -> Widening:
        target = quantity.removeprefix("expected_")
        lengths = self.lengths
        if scale < len(lengths):
            return find_widening(self.bank, self.selection, target, self.scales[scale], lengths[scale])
        overall = find_widening(self.bank, self.selection, target, OVERALL, lengths.mean())
        if overall.source == "raw" or not lengths.all():
            return widest([self.widening(target, benchmark) for benchmark in range(len(lengths))])
        return overall

    def estimate(self, quantity: str, scale: int = -1) -> Estimate:
        scale %= len(self.scales)
        return Estimate(self.belief_on(quantity, scale), self.widening(quantity, scale), self.prob)

    def score(self, scale: int) -> Estimate | None:
        """Accuracy in the user's units, if the scale's scores have a range."""
        units = self.curves.ranges.get(self.scales[scale])
        if units is None:
            return None
        return Estimate(self.belief_on("accuracy", scale), self.widening("accuracy", scale), self.prob, units)
