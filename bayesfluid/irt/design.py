"""What a model is to fit, described apart from its PyMC graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

type Array = NDArray[Any]

CENTRED_FROM = 50  # Answers an item. With fewer, slopes are sampled non-centred.


@dataclass(frozen=True)
class Design:
    """The latent dimensions of one fit, in the order: carried, free, one a benchmark.

    Carried dimensions belong to an earlier bank, which gives each model a normal prior on them. Free
    dimensions are new, and every item loads on them. With `own_terms`, each benchmark also has a dimension
    on which only its items load.
    """

    responses: xr.Dataset
    free: int
    rasch: bool = False
    priors: Mapping[str, Any] = field(default_factory=dict)
    carried: tuple[Array, Array] | None = None  # Means (model, k) and covariances (model, k, k).
    own_terms: bool = False

    @cached_property
    def benchmarks(self) -> tuple[Array, Array]:
        """Each item's benchmark as a number, and the benchmarks' names."""
        return pd.factorize(self.responses["benchmark"].to_numpy())

    @property
    def n_carried(self) -> int:
        return 0 if self.carried is None else self.carried[0].shape[1]

    @property
    def n_shared(self) -> int:
        return self.n_carried + self.free

    @property
    def n_own(self) -> int:
        return len(self.benchmarks[1]) if self.own_terms else 0

    @property
    def n_dimensions(self) -> int:
        return self.n_shared + self.n_own

    @property
    def n_terms(self) -> int:
        """The slopes that one item has."""
        return self.n_shared + bool(self.n_own)

    @property
    def loads(self) -> Array:
        """Whether each item has a slope on each dimension."""
        own = self.benchmarks[0][:, None] == np.arange(self.n_own)
        return np.hstack([np.ones((len(own), self.n_shared), bool), own])

    @property
    def positive(self) -> bool:
        """Sign-free slopes in one dimension can settle on an ability that is not performance."""
        return self.n_dimensions == 1

    @property
    def rotates(self) -> bool:
        """Whether the likelihood is the same under a rotation or a reflection of the free dimensions."""
        return self.free > 0 and self.n_shared > 1

    @cached_property
    def centred(self) -> bool:
        """Draws that will be rotated are centred at any size, so that they remain draws of this model."""
        answers = np.median((self.responses["trials"].to_numpy() > 0).sum(axis=0))
        return self.rotates or bool(answers >= CENTRED_FROM)

    def data(self, left_out: Array | None = None) -> dict[str, Array]:
        """The values of the model's `pm.Data`, with the answers of some models hidden."""
        correct, trials = (self.responses[name].to_numpy() for name in ("correct", "trials"))
        kept = np.ones(len(trials), bool) if left_out is None else ~left_out
        dtype = np.int8 if trials.max() < 2**7 else np.int16
        return {
            "answers": (correct * kept[:, None]).astype(dtype),
            "trials": (trials * kept[:, None]).astype(dtype),
            "pool_weight": kept / kept.sum(),
        }
