"""Answers summed over bands of models of like ability. An audit needs no more, so a compact bank keeps these."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesfluid.arrays import Array
from bayesfluid.bank.curves import Curves
from bayesfluid.responses.cells import Cells

N_BANDS = 16


class Bands(NamedTuple):
    """Some models' answers to all of a bank's items. Repeated trials count as one answer.

    Attributes
    ----------
    ability : (band, benchmark)
        The mean ability of the band's models.
    right, asked : (band, item)
        The band's right answers and all its answers, each weighted by `family_weights`.
    n_models, n_right : (item,)
        The same over all bands, without weights.
    pattern : (item,)
        A number that items share if every model answered them alike.
    """

    ability: Array
    right: Array
    asked: Array
    n_models: Array
    n_right: Array
    pattern: Array

    def only(self, items: Array) -> "Bands":
        """Without the answers to the items outside this mask."""
        return Bands(self.ability, *(values * items for values in self[1:]))


STORED = {
    "ability": (("band", "scale"), "f4"),
    "right": (("band", "item"), "f4"),
    "asked": (("band", "item"), "f4"),
    "n_models": (("item",), "i4"),
    "n_right": (("item",), "f4"),
    "pattern": (("item",), "i4"),
}


def family_weights(cells: Cells, residual: Array, family: Array) -> Array:
    """What each model counts for, given that relatives err together: Kish's design effect, inverted.

        weight = 1 / (1 + correlation * (size of the family - 1))

    `residual` is a value of the cells, and 0 where there is no answer.
    """
    from scipy.sparse import csr_array  # Only now, as testing a model must load quickly.

    codes = pd.factorize(family)[0]
    members = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    squares = cells.sum_by_model(residual**2)
    size = (members @ (squares > 0))[codes].clip(1)
    shared = ((members @ cells.table(residual)) ** 2).sum() - squares.sum()
    correlation = np.clip(shared / max(squares @ (size - 1), 1e-9), 0, 1)
    return 1 / (1 + correlation * (size - 1))


def _number_patterns(cells: Cells) -> Array:
    """By a 64-bit hash of each item's scores: their bits, times a random number for each model, summed."""
    of_model = np.random.default_rng(0).integers(2**64, size=cells.shape[0], dtype="u8")
    bits = cells.scores.astype("f4").view("u4") + cells.answered
    return pd.factorize(cells.sum_by_item(bits * of_model[cells.model]))[0]


def sum_bands(curves: Curves, latent: Array, family: Array, correct: Array, trials: Array) -> Bands:
    """Cut the models that took each benchmark into `N_BANDS` equal bands, and sum their answers.

    `latent` is over (model, latent), and `correct` and `trials` are over (model, item).
    """
    band_ability = np.zeros((N_BANDS, len(curves.benchmarks)))
    right = np.zeros((N_BANDS, len(curves.ids)))
    asked = np.zeros_like(right)
    for benchmark, (items, along) in enumerate(zip(curves.members, curves.ability, strict=True)):
        models = np.flatnonzero(trials.take(items, axis=1).any(axis=1))
        if not len(models):
            continue
        cells = Cells.from_tables(*(table[models].take(items, axis=1) for table in (correct, trials)))
        item = items[cells.item]
        ability = latent[models] @ along
        slope = curves.slope @ along / (along @ along)
        expected = curves.kind.take(item).mean(ability[cells.model] * slope[item] + curves.intercept[item])
        weight = family_weights(cells, cells.answered * (cells.scores - expected), family[models])
        rank = np.argsort(np.argsort(ability, kind="stable"))
        share = weight * (rank * N_BANDS // len(models) == np.arange(N_BANDS)[:, None])  # (band, model)
        band_ability[:, benchmark] = share @ ability / share.sum(axis=1).clip(1e-12)
        right[:, items] = share @ cells.table(cells.scores)
        asked[:, items] = share @ cells.table(cells.answered)
    cells = Cells.from_tables(correct, trials)
    totals = [cells.sum_by_item(value) for value in (cells.answered, cells.scores.astype(float))]
    # Rounded as they are stored, so that a compact bank is audited exactly as the whole one.
    arrays = zip((band_ability, right, asked, *totals, _number_patterns(cells)), STORED.values(), strict=True)
    return Bands(*(values.astype(dtype) for values, (_, dtype) in arrays))


def join_bands(parts: list[Bands]) -> Bands:
    """The bands of several sets of answers, of which no two hold the same cell."""
    patterns = np.array([part.pattern for part in parts])
    return Bands(
        np.vstack([part.ability for part in parts]).astype(float),
        np.vstack([part.right for part in parts]).astype(float),
        np.vstack([part.asked for part in parts]).astype(float),
        np.sum([part.n_models for part in parts], axis=0),
        np.sum([part.n_right for part in parts], axis=0, dtype=float),
        np.unique(patterns, axis=1, return_inverse=True)[1].ravel(),
    )


def bands_to_group(bands: Bands, curves: Curves) -> xr.Dataset:
    """As a bank's file holds them."""
    variables = {name: (STORED[name][0], values) for name, values in bands._asdict().items()}
    coords = {"item": np.array(curves.ids, object), "scale": np.array(curves.benchmarks, object)}
    return xr.Dataset(variables, coords)


def bands_from_group(group: xr.Dataset, curves: Curves) -> Bands:
    """On the bank's items as they are now. One that came later has no answers."""
    laid = group.reindex(item=curves.ids, scale=curves.benchmarks, fill_value=0)
    return Bands(*(laid[name].to_numpy() for name in Bands._fields))
