"""The cells of a table of responses, held so that work on them follows the number of answers.

A *value* is an array with an entry for each cell. In a full table that is over (model, item). In a thin one it is
over (answer,), a model's after another's. Formulas are written once for both: they combine values cell by cell,
spread a vector with `vector[cells.item]`, and sum through `cells.table`.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from bayesfluid.arrays import Array

THIN_BELOW = 0.1  # The share of cells with an answer. Above it, matrix products over all cells are quicker.


@dataclass(frozen=True, eq=False)
class Cells:
    """The values `correct` and `trials`, and each cell's `model` and `item` in a form that broadcasts with them."""

    shape: tuple[int, int]
    model: Array
    item: Array
    correct: Array
    trials: Array

    @classmethod
    def of(cls, responses: xr.Dataset) -> "Cells":
        return cls.from_tables(responses["correct"].to_numpy(), responses["trials"].to_numpy())

    @classmethod
    def from_tables(cls, correct: Array, trials: Array) -> "Cells":
        """From arrays over (model, item)."""
        n_models, n_items = shape = trials.shape[0], trials.shape[1]
        if np.count_nonzero(trials) >= THIN_BELOW * trials.size:
            return cls(shape, np.arange(n_models)[:, None], np.arange(n_items)[None], correct, trials)
        answered = [np.flatnonzero(row != 0) for row in trials]
        model = np.repeat(np.arange(n_models), [len(items) for items in answered])
        item = np.concatenate(answered)
        return cls(shape, model, item, correct[model, item], trials[model, item])

    @property
    def is_thin(self) -> bool:
        return self.trials.ndim == 1

    @property
    def answered(self) -> Array:
        return self.trials > 0

    @property
    def scores(self) -> Array:
        """The share of each cell's trials that were right, or 0 where it had none."""
        return self.correct / np.maximum(self.trials, 1).astype("f4")

    @cached_property
    def _starts(self) -> Array:
        """Where each model's answers begin in a thin table, and then their end."""
        return np.searchsorted(self.model, np.arange(self.shape[0] + 1))

    def table(self, value: Array) -> Any:
        """A value as a matrix over (model, item), dense or sparse, for sums and products."""
        if not self.is_thin:
            return value
        from scipy.sparse import csr_array  # Only now, as testing a model must load quickly.

        return csr_array((value, self.item, self._starts), self.shape)

    def dense(self, value: Array) -> Array:
        """A value over (model, item), with 0 where a thin table has no answer."""
        return self.table(value).toarray() if self.is_thin else value

    def sum_by_item(self, value: Array) -> Array:
        return self.table(value).sum(axis=0)

    def sum_by_model(self, value: Array) -> Array:
        return self.table(value).sum(axis=1)

    def dots(self, of_models: Array, of_items: Array) -> Array:
        """The value that is the dot product of a cell's rows in these, over (model, k) and (item, k)."""
        of_models = of_models.astype("f4")
        of_items = of_items.astype("f4", order="C")
        if not self.is_thin:
            return of_models @ of_items.T
        rows = zip(of_models, pairwise(self._starts), strict=True)
        return np.concatenate([of_items.take(self.item[a:b], axis=0) @ own for own, (a, b) in rows])

    def mean_by_group(self, value: Array, membership: Array) -> Array:
        """Each model's mean over its answers (model, group), or NaN. `membership` is 0 or 1 over (group, item)."""
        groups = membership.T.astype("f4")
        counts = self.table(self.answered.astype("f4")) @ groups
        return self.table(value * self.answered) @ groups / np.where(counts > 0, counts, np.float32("nan"))
