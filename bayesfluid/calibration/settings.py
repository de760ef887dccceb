"""The sampling settings as the user gave them, and the first run of NUTS that follows from them."""

import math
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from bayesfluid.arguments import one_of, whole_number
from bayesfluid.errors import InputError
from bayesfluid.irt.design import Design
from bayesfluid.irt.engines import check_device
from bayesfluid.irt.engines.base import Nuts

DRAWS = 500
TUNE = 300
# With one slope an item, the posterior is nearly normal and the start lies near it. So tuning is short, and a
# transition needs 31 gradients at most, or twice that in a user's model.
QUICK_TUNE = 120
QUICK_DEPTH = 5
# In posterior sds, NUTS's step is about this over the fourth root of the number of parameters.
USUAL_STEP = 2.2
# Trajectories are doubled so many more times in several dimensions, and for a kind with sampled parameters.
ROTATING_DOUBLINGS = 2
SAMPLED_KIND_DOUBLINGS = 3
SLOW_TUNE = 150


def _depth_of_half_a_period(design: Design) -> int:
    """Return the depth at which a trajectory crosses a normal posterior of this size, which takes a time of pi."""
    n_models, n_items = design.cells.shape
    n_parameters = n_items * (design.n_slopes + 1) + n_models * design.n_dimensions
    return math.ceil(math.log2(math.pi * n_parameters**0.25 / USUAL_STEP))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords that `calibrate` and the functions that grow a bank have in common."""

    folds: int = 4
    seed: int = 0
    draws: int | None = None
    tune: int | None = None
    chains: int = 2
    target_accept: float = 0.8
    device: str = "auto"
    executor: Executor | None = None
    progressbar: bool = True

    def __post_init__(self) -> None:
        if whole_number("folds", self.folds, 0) == 1:
            raise InputError("folds must be at least 2, or 0 to skip cross-validation.")
        check_device(self.device)
        self.nuts()  # Refuses bad settings before any long work.

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        for name in given:
            one_of("A sampling keyword", name, [field.name for field in fields(cls)])
        return cls(**given)

    @property
    def persist(self) -> bool:
        """Whether to sample again, for longer, if the first try falls short."""
        return self.draws is None

    def nuts(self) -> Nuts:
        return Nuts(
            draws=DRAWS if self.draws is None else self.draws,
            tune=TUNE if self.tune is None else self.tune,
            chains=self.chains,
            target_accept=self.target_accept,
            seed=self.seed,
            progressbar=self.progressbar,
        )

    def nuts_for(self, design: Design, is_built_in: bool = True) -> Nuts:
        """The first run. One that cannot be followed by another takes no short cut."""
        if not self.persist:
            return self.nuts()
        nuts = replace(self.nuts(), near_normal=is_built_in)
        depth = _depth_of_half_a_period(design)
        if design.item_kind.sampled() or (design.rotates and design.carried is None):
            depth += SAMPLED_KIND_DOUBLINGS if design.item_kind.sampled() else ROTATING_DOUBLINGS
            return replace(nuts, tune=self.tune or SLOW_TUNE, max_depth=depth, stops_at_turn=False)
        if not design.positive or self.tune is not None:
            return nuts
        most = max(QUICK_DEPTH if is_built_in else QUICK_DEPTH + 1, depth)
        return replace(nuts, tune=QUICK_TUNE, max_depth=most, stops_at_turn=depth < most)
