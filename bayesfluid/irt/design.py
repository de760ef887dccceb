"""What a model is to fit, described apart from its PyMC graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesfluid.arrays import Array
from bayesfluid.bank.scatter import is_fractional
from bayesfluid.bank.scoring import Moments
from bayesfluid.errors import InputError, some
from bayesfluid.irt.audience import Audience, find_audience
from bayesfluid.responses.cells import Cells

CENTRED_FROM = 50  # Answers an item. With fewer, slopes are sampled non-centred.
CENTRED_FROM_WITH_FLOORS = 150  # An answer that may be a guess says less about its item.
CUT_FROM = 150  # Answers an item. See `irt/positive.py`.
MOST_GUESSED = 0.5  # Of an item's right answers, before its floor has been sampled.
USUAL_FLOOR = 0.2  # The prior's guessing rate for an item whose number of options is not known.


@dataclass(frozen=True)
class Design:
    """The latent dimensions of one fit: those carried from an earlier bank, then `free` new ones.

    The earlier bank gives each model a normal prior on the carried dimensions.
    """

    responses: xr.Dataset
    free: int
    kind: str = "2pl"
    priors: Mapping[str, Any] = field(default_factory=dict)
    carried: Moments | None = None
    item_terms: xr.DataArray | None = (
        None  # Centred covariates (item, item_term), whose effects are to be fitted.
    )
    model_terms: xr.DataArray | None = None
    # What known effects add to the prior of each item's `intercept`, and of its `discrimination`.
    item_shifts: Mapping[str, Array] = field(default_factory=dict)
    frozen: bool = False  # For users: PyMC's predictive sampling warns of values that could have changed.
    predictive: bool = False  # For users too: the answers are an observed variable over (model, item).
    fitted_floors: Array | None = None  # A 3PL's guessing rates (item,), once they have been sampled.
    may_be_sorted: bool = True  # Whether to look for items that were given by level.

    @cached_property
    def cells(self) -> Cells:
        return Cells.of(self.responses)

    @property
    def packed(self) -> bool:
        """Whether the graph holds only the answered cells."""
        return self.cells.is_thin and not self.predictive

    @cached_property
    def benchmark_names(self) -> Array:
        return pd.unique(self.responses["benchmark"].to_numpy())

    @cached_property
    def benchmark(self) -> Array:
        """Each item's position in `benchmark_names`."""
        return pd.factorize(self.responses["benchmark"].to_numpy())[0]

    @property
    def rasch(self) -> bool:
        return self.kind == "rasch"

    @cached_property
    def fractional(self) -> bool:
        return is_fractional(self.cells)

    @cached_property
    def options(self) -> Array:
        """Each item's number of options, from the responses' coordinate `options`. NaN where it is unknown."""
        items = self.responses["item"].to_numpy()
        if "options" not in self.responses.coords:
            return np.full(len(items), np.nan)
        given = np.broadcast_to(self.responses["options"].to_numpy(), len(items))
        options = pd.to_numeric(pd.Series(given), errors="coerce").to_numpy(float)
        bad = pd.notna(given) & (given != "") & ~((options >= 2) & (options < np.inf))
        if bad.any():
            raise InputError(
                f"'options' must be a number of at least 2, or empty, and is {given[bad][0]} for {some(items[bad], 3)}."
            )
        return options

    @property
    def prior_floors(self) -> Array:
        """The centre of the prior of each item's guessing rate."""
        return np.where(np.isnan(self.options), USUAL_FLOOR, 1 / self.options)

    @cached_property
    def floors(self) -> Array | None:
        """A 3PL's guessing rates (item,): as fitted, or else a first guess. None for other kinds.

        Models often do worse than chance on an item, so the guess stays well below its share of right answers.
        """
        if self.kind != "3pl" or self.fitted_floors is not None:
            return self.fitted_floors
        right, trials = map(self.cells.sum_by_item, (self.cells.correct, self.cells.trials))
        return np.minimum(self.prior_floors, MOST_GUESSED * (right + 0.5) / (trials + 1)).astype("f4")

    def with_floors_of(self, posterior: xr.Dataset) -> "Design":
        """With the mean of a 3PL's sampled guessing rates."""
        if self.floors is None:
            return self
        return replace(self, fitted_floors=posterior["guessing"].to_numpy().mean(axis=(0, 1)))

    @property
    def n_carried(self) -> int:
        return 0 if self.carried is None else self.carried.mean.shape[1]

    @property
    def free_dimensions(self) -> slice:
        return slice(self.n_carried, self.n_dimensions)

    @property
    def n_dimensions(self) -> int:
        return self.n_carried + self.free

    @property
    def positive(self) -> bool:
        """Sign-free slopes in one dimension can settle on an ability that is not performance."""
        return self.n_dimensions == 1

    @property
    def rotates(self) -> bool:
        """Whether the likelihood is the same under a rotation or a reflection of the free dimensions."""
        return self.free > 0 and not self.positive

    @cached_property
    def answers_an_item(self) -> float:
        """How many models answered the median item."""
        return float(np.median(self.cells.sum_by_item(self.cells.answered)))

    @cached_property
    def centred(self) -> bool:
        """A first bank's rotated draws are centred at any size, so that they remain draws of its model."""
        least = CENTRED_FROM_WITH_FLOORS if self.kind == "3pl" else CENTRED_FROM
        return (self.rotates and self.carried is None) or self.answers_an_item >= least

    @property
    def cut(self) -> bool:
        """Whether positive slopes come from a normal that is cut off at 0, and not squashed."""
        return self.positive and not self.rasch and self.answers_an_item >= CUT_FROM

    @cached_property
    def audience(self) -> Audience | None:
        """Who was asked each item, if that tells of its difficulty. A link's first dimension is ability."""
        if not self.may_be_sorted:
            return None
        return find_audience(self.cells, None if self.carried is None else self.carried.mean[:, 0])

    def scaled_terms(self, terms: xr.DataArray) -> tuple[Array, Array]:
        """The covariates (row, term) of these items or models in their units, and the units (term,).

        The unit of a term with two values is their distance, and that of any other is two standard deviations,
        so that one prior suits both (Gelman, 2008, Statistics in Medicine 27).
        """
        dim = terms.dims[0]
        units = np.array([np.ptp(x) if len(np.unique(x)) == 2 else 2 * x.std() for x in terms.to_numpy().T])
        return terms.sel({dim: self.responses[dim].to_numpy()}).to_numpy() / units, units

    def data(self) -> dict[str, Array]:
        """The answers, in the types that the kernel reads fastest."""
        trials = self.responses["trials"].to_numpy()
        dtype = np.int8 if trials.max() < 2**7 else np.int16
        return {
            "answers": self.responses["correct"]
            .to_numpy()
            .astype("f4" if self.fractional else dtype, order="C"),
            "trials": trials.astype(dtype, order="C"),
        }
