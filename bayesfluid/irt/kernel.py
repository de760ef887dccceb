"""The binomial-logit log likelihood and its gradients, in one vectorised pass over the cells.

With logit = theta . a + d and odds = exp(-|logit|), a cell of y right in n trials adds

    y logit - n max(logit, 0) - n log(1 + odds)        and has the gradient  y - n p  in its logit.

Cells are worked in float32, a tile of items at a time so that the tile stays in cache, and tiles are
summed in float64. Rows multiply their terms together and share one `log`.
`exp` and `log1p` are polynomials, because LLVM cannot vectorise the library calls.
"""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial

from bayesfluid.arrays import Array
from bayesfluid.irt.versions import untested

TILE = 4096
MOST_FACTORS = 120  # Each is at most 2, and float32 reaches 2 ** 128.
LANES = 16  # Packed rows are padded to whole vectors of so many cells.
SPARSE = 6  # A row of a tile with under one cell in this many is packed.
# Without "nsz", LLVM cannot reorder the sums again each time that it links this code into more.
_JIT = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
# Two speed-ups use private names of numba and llvmlite. Other releases get the same results without them.
TUNED = not untested("numba", "llvmlite")
# Inner functions allocate nothing and are not called from Python. Counting references doubles a short row's cost.
_INNER = _JIT | ({"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True} if TUNED else {})
f32 = np.float32


def _on_unit_interval(function: Any, degree: int) -> tuple[np.float32, ...]:
    """Near-minimax coefficients on [0, 1], highest power first."""
    fit = Chebyshev.interpolate(function, degree, domain=[0, 1])
    return tuple(fit.convert(kind=Polynomial).coef[::-1].astype(f32))


_HALF_TO_THE = _on_unit_interval(lambda x: 0.5**x, 5)
_LOG1P_OVER = _on_unit_interval(lambda x: np.log1p(x) / x, 7)


@intrinsic
def _use_widest_vectors(_: Any) -> tuple[Any, Any]:
    """Let LLVM use 512-bit registers in the calling function, where the processor has them."""

    def mark(context: Any, builder: Any, *_: Any) -> Any:
        if TUNED:
            # llvmlite's own `add` knows only the attributes that have no value.
            set.add(builder.function.attributes, '"prefer-vector-width"="512"')
            builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.void(), mark


@njit(inline="always", **_JIT)
def _odds(logit: Any) -> Any:
    """exp(-|logit|), the odds of the less likely answer."""
    power = abs(logit) * f32(1.4426950408889634)
    power = power if power < f32(60) else f32(60)
    whole = np.int32(power)
    x = power - f32(whole)
    c = _HALF_TO_THE
    square = x * x  # In pairs, so that fewer steps wait for each other.
    fraction = ((c[0] * x + c[1]) * square + (c[2] * x + c[3])) * square + (c[4] * x + c[5])
    return fraction * np.int32((127 - whole) << 23).view(f32)


@njit(inline="always", **_JIT)
def _log1p(x: Any) -> Any:
    c = _LOG1P_OVER
    return x * (((((((c[0] * x + c[1]) * x + c[2]) * x + c[3]) * x + c[4]) * x + c[5]) * x + c[6]) * x + c[7])


@njit(**_JIT)
def softplus(values: Array) -> tuple[Array, Array]:
    """log(1 + exp(value)) and its derivative, to about six digits, for a matrix of values."""
    _use_widest_vectors()
    flat = np.ascontiguousarray(values).reshape(-1)
    result = np.empty(len(flat))
    derivative = np.empty(len(flat))
    for j in range(len(flat)):
        odds = _odds(f32(flat[j]))
        result[j] = (flat[j] if flat[j] > 0 else 0.0) + _log1p(odds)
        derivative[j] = (f32(1) if flat[j] > 0 else odds) / (f32(1) + odds)
    return result.reshape(values.shape), derivative.reshape(values.shape)


@njit(**_INNER)
def _dense_row(
    correct: Array, trials: Array, theta: Array, tile: Array, work: Array, d_theta: Array, repeats: bool
) -> float:
    """One model on `len(correct)` items, less the binomial coefficients and the log of what joins `work[2]`.

    `tile[0]` holds a row of slopes a dimension, then the intercepts; `tile[1]` gathers their gradients.
    """
    _use_widest_vectors()
    size = len(correct)
    last = len(theta)
    total = f32(0)
    position = f32(theta[0])
    for j in range(size):
        work[0, j] = tile[0, last, j] + position * tile[0, 0, j]
    for k in range(1, last):
        position = f32(theta[k])
        for j in range(size):
            work[0, j] += position * tile[0, k, j]
    for j in range(size):
        work[1, j] = _odds(work[0, j])
    if repeats:
        for j in range(size):
            total -= f32(max(trials[j] - 1, 0)) * _log1p(work[1, j])
    for j in range(size):
        logit = work[0, j]
        odds = work[1, j]
        y = f32(correct[j])
        n = f32(trials[j])
        divisor = f32(1) + (odds if odds < n else n)  # The odds are at most 1, so this is 1 without trials.
        total += (y - n if logit > 0 else y) * logit
        work[0, j] = y - (n if logit > 0 else n * odds) / divisor
        work[2, j] *= divisor
    for j in range(size):
        tile[1, last, j] += work[0, j]
    for k in range(last):
        position = f32(theta[k])
        pull = f32(0)
        for j in range(size):
            pull += work[0, j] * tile[0, k, j]
            tile[1, k, j] += work[0, j] * position
        d_theta[k] += pull
    return float(total)


@njit(**_INNER)
def _sparse_row(cells: Array, row: Array, theta: Array, d_theta: Array, scratch: Any) -> float:
    """As `_dense_row`, on a row of packed cells, whose items are gathered from the tile."""
    tile, few, work = scratch
    first = row[0]
    last = row[1]
    repeats = row[2] > 1
    places = cells[0, first:last]
    correct = cells[1, first:last]
    trials = cells[2, first:last]
    for k in range(tile.shape[1]):
        for j in range(len(places)):
            few[0, k, j] = tile[0, k, np.uint16(places[j])]
            few[1, k, j] = 0
    total = _dense_row(correct, trials, theta, few, work, d_theta, repeats)
    for k in range(tile.shape[1]):
        for j in range(len(places)):
            tile[1, k, np.uint16(places[j])] += few[1, k, j]
    return total


@njit(**_INNER)
def _take_logs(products: Array) -> float:
    """The sum of the products' logs, eight to a `log`. They start again from 1."""
    total = 0.0
    for start in range(0, len(products), 8):
        whole = 1.0
        for j in range(start, start + 8):
            whole = whole * products[j]
            products[j] = 1
        total += np.log(whole)
    return total


@njit(**_INNER)
def _tile(answers: Any, start: int, theta: Array, d_theta: Array, scratch: Any) -> float:
    """Every model on the tile of items that begins at `start`."""
    correct, trials, rows, cells = answers
    total = 0.0
    (tile, _, work) = scratch
    longest = 0
    for i in range(len(theta)):
        row = rows[start // TILE, i]
        if row[1] > row[0]:
            total += _sparse_row(cells, row, theta[i], d_theta[i], scratch)
            longest = max(longest, row[1] - row[0])
        elif row[2]:
            y = correct[i, start : start + TILE]
            n = trials[i, start : start + TILE]
            total += _dense_row(y, n, theta[i], tile, work, d_theta[i], row[2] > 1)
            longest = work.shape[1]
        if (i + 1) % MOST_FACTORS == 0:
            total -= _take_logs(work[2, :longest])
    return total - _take_logs(work[2, :longest])


@njit(**_JIT)
def log_likelihood(
    correct: Array, trials: Array, rows: Array, cells: Array, theta: Array, a: Array, d: Array
) -> tuple[Array, Array, Array, Array]:
    """The log likelihood of `logit = theta @ a.T + d` less its constant, and its gradients in theta, a and d.

    `rows` and `cells` come from `pack`.
    """
    contiguous = np.ascontiguousarray
    answers = contiguous(correct), contiguous(trials), contiguous(rows), contiguous(cells)
    n_items, dims = a.shape
    total = np.zeros(())
    d_theta = np.zeros(theta.shape)
    d_a = np.zeros(a.shape)
    d_d = np.zeros(n_items)
    room = min(TILE, n_items) // 64 * 64 + 80  # With padding, and rows that do not collide in cache.
    tile = np.zeros((2, dims + 1, room), f32)
    scratch = tile, np.zeros((2, dims + 1, room), f32), np.ones((3, room), f32)
    for start in range(0, n_items, TILE):
        size = min(TILE, n_items - start)
        for k in range(dims + 1):
            for j in range(size):
                tile[0, k, j] = a[start + j, k] if k < dims else d[start + j]
                tile[1, k, j] = 0
        total[()] += _tile(answers, start, theta, d_theta, scratch)
        for j in range(size):
            d_d[start + j] = tile[1, dims, j]
            for k in range(dims):
                d_a[start + j, k] = tile[1, k, j]
    return total, d_theta, d_a, d_d


@njit(**_JIT)
def pack(correct: Array, trials: Array, log_factorial: Array) -> tuple[Array, Array, Array]:
    """What the kernel needs of the answers, which no parameter changes.

    Returns:
        rows: By tile and model, the start and the end of its cells, and the most trials of any.
        cells: The place in the tile, correct and trials of the answered cells of nearly empty rows.
        constant: The sum of the binomial coefficients' logs.
    """
    correct = np.ascontiguousarray(correct)
    trials = np.ascontiguousarray(trials)
    rows = np.zeros((-(-trials.shape[1] // TILE), len(trials), 3), np.int64)
    end = 0
    constant = np.zeros(())
    for tile, i in np.ndindex(rows.shape[:2]):
        n = trials[i, tile * TILE : (tile + 1) * TILE]
        asked = np.int16(0)
        most = np.int16(0)
        for j in range(len(n)):
            asked = np.int16(asked + (n[j] != 0))
            most = max(most, np.int16(n[j]))
        # Whole vectors, with a spare cell: the loop below writes each unanswered cell after the last answer.
        size = (asked // LANES + 1) * LANES if 0 < asked * SPARSE < len(n) else 0
        rows[tile, i, 0] = end
        rows[tile, i, 1] = end + size
        rows[tile, i, 2] = most
        end += int(size)
    cells = np.zeros((3, end), np.int16)
    for tile, i in np.ndindex(rows.shape[:2]):
        y = correct[i, tile * TILE : (tile + 1) * TILE]
        n = trials[i, tile * TILE : (tile + 1) * TILE]
        at = rows[tile, i, 0]
        if rows[tile, i, 1] > at:
            for j in range(len(n)):
                cells[0, at] = j
                cells[1, at] = y[j]
                cells[2, at] = n[j]
                at += n[j] != 0
        if rows[tile, i, 2] > 1:
            for j in range(len(n)):
                constant[()] += log_factorial[n[j]] - log_factorial[y[j]] - log_factorial[n[j] - y[j]]
    return rows, cells, constant
