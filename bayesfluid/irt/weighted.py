"""Lay out graded cells, repeated ones and those of a thin table for the kernel, as fractional counts."""

import numpy as np
from numba import njit

from bayesfluid.arrays import Array
from bayesfluid.irt.kernel import LANES, TILE, pack
from bayesfluid.responses.cells import Cells


@njit(error_model="numpy")
def pack_weighted(correct: Array, trials: Array, weight: Array) -> tuple[Array, Array, Array, Array]:
    """Each cell's score as so many right of its `weight`, then that weight and `kernel.pack`'s rows and cells.

    The kernel needs a weight of at least 1 wherever there is an answer.
    """
    right = np.zeros(trials.shape, np.float32)
    counts = np.zeros(trials.shape, np.float32)
    marks = np.zeros(trials.shape, np.int8)  # More than one trial tells the kernel that weights vary.
    for i, j in np.ndindex(trials.shape):
        if trials[i, j] > 0:
            counts[i, j] = np.maximum(weight[i, j], 1)
            right[i, j] = counts[i, j] * correct[i, j] / trials[i, j]
            marks[i, j] = 2
    rows, places, _ = pack(marks, marks, np.zeros(3))
    cells = np.zeros(places.shape, np.float32)
    for tile, i in np.ndindex(rows.shape[:2]):
        for at in range(rows[tile, i, 0], rows[tile, i, 1]):
            if places[2, at]:
                cells[0, at] = places[0, at]
                cells[1, at] = right[i, tile * TILE + places[0, at]]
                cells[2, at] = counts[i, tile * TILE + places[0, at]]
    return right, counts, rows, cells


def pack_thin(cells: Cells, weight: Array) -> tuple[Array, Array, Array, Array]:
    """The same from a thin table's cells. Every row is packed, so the two tables are empty."""
    n_models, n_items = cells.shape
    n_tiles = -(-n_items // TILE)
    tile, place = np.divmod(cells.item, TILE)
    row = tile * n_models + cells.model
    asked = np.bincount(row, minlength=n_tiles * n_models)
    sizes = -(-asked // LANES) * LANES
    ends = sizes.cumsum()
    most = np.where(asked > 0, 1 if (weight == 1).all() else 2, 0)
    rows = np.column_stack([ends - sizes, ends, most]).reshape(n_tiles, n_models, 3)

    order = np.argsort(row, kind="stable")
    padding_before = (ends - sizes) - (asked.cumsum() - asked)
    packed = np.zeros((3, ends[-1]), "f4")
    values = np.array([place, weight * cells.scores, weight])
    packed[:, np.arange(len(row)) + padding_before[row[order]]] = values[:, order]
    return np.zeros((0, 0), "f4"), np.zeros((0, 0), "f4"), rows, packed
