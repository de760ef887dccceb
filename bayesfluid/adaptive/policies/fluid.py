"""Fluid Benchmarking's rule (Hofmann et al., arXiv 2509.11106): the most Fisher information at the mode."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from bayesfluid.adaptive.ledger import Ledger, Pick
from bayesfluid.adaptive.policies.base import Aim, Chooser
from bayesfluid.bank.answers import Answers
from bayesfluid.bank.bank import ItemBank
from bayesfluid.errors import InputError
from bayesfluid.measure.fluid import FluidMeasurement
from bayesfluid.measure.measurement import Measurement


class Fluid:
    """As in the paper, it ignores costs and pending items."""

    targets: ClassVar[tuple[str, ...]] = ("ability",)
    draws: ClassVar[bool] = False

    def __init__(self, bank: ItemBank, ledger: Ledger, aim: Aim) -> None:
        if bank.curves.slope.shape[1] > 1:
            raise InputError("Fluid's rule needs a bank of one benchmark and one dimension.")
        if aim.target not in self.targets:
            raise InputError(f"Fluid's rule aims at ability, so its target cannot be {aim.target}.")
        self._bank = bank
        self._ledger = ledger

    def measure(self, answers: Answers, prob: float, earlier: Measurement | None) -> Measurement:
        return FluidMeasurement(self._bank, answers, prob=prob, earlier=earlier)

    def plan(self, models: Sequence[Measurement]) -> Chooser:
        slope = self._bank.point_curves.slope[:, 0]
        forecasts = [now.for_ability.forecast for now in models]
        information = sum((slope * forecast.rise) ** 2 / forecast.variance for forecast in forecasts)

        def choose(benchmarks: list[int]) -> Pick:
            return Pick(int(np.where(self._ledger.affordable(benchmarks[0]), information, -1).argmax()))

        return choose
