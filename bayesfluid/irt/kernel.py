"""The binomial-logit log likelihood and its gradients, in one vectorised pass over the cells.

Cells are worked in float32, a tile of items at a time so that the tile stays in cache, and tiles are
summed in float64. Rows multiply their terms together and share one `log`. `exp` and `log1p` are polynomials, because LLVM cannot vectorise the library calls.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

type Array = NDArray[Any]

TILE = 4096
MOST_FACTORS = 120  # Each is at most 2, and float32 reaches 2 ** 128.
SPARSE = 8  # A row of a tile with under one cell in this many is gathered before it is worked.
# Without "nsz", LLVM cannot reorder the sums again each time that it links this code into more.
_JIT = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
# These allocate nothing and are never called from Python. Counting references would double a short row's cost.
_INNER = _JIT | {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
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
    x, c = power - f32(whole), _HALF_TO_THE
    square = x * x  # In pairs, so that fewer steps wait for each other.
    fraction = ((c[0] * x + c[1]) * square + (c[2] * x + c[3])) * square + (c[4] * x + c[5])
    return fraction * np.int32((127 - whole) << 23).view(f32)


@njit(inline="always", **_JIT)
def _log1p(x: Any) -> Any:
    c = _LOG1P_OVER
    return x * (((((((c[0] * x + c[1]) * x + c[2]) * x + c[3]) * x + c[4]) * x + c[5]) * x + c[6]) * x + c[7])


@njit(**_INNER)
def _dense_row(
    correct: Array, trials: Array, theta: Array, tile: Array, work: Array, d_theta: Array, repeats: bool
) -> float:
    """One model on `len(correct)` items, less the binomial coefficients and the log of what joins `work[2]`.

    `tile[0]` holds a row of slopes a dimension, then the intercepts; `tile[1]` gathers their gradients.
    """
    _use_widest_vectors()
    size, last = len(correct), len(theta)
    total, position = f32(0), f32(theta[0])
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
        logit, odds, y, n = work[0, j], work[1, j], f32(correct[j]), f32(trials[j])
        divisor = f32(1) + (odds if odds < n else n)  # The odds are at most 1, so this is 1 without trials.
        total += (y - n if logit > 0 else y) * logit
        work[0, j] = y - (n if logit > 0 else n * odds) / divisor
        work[2, j] *= divisor
    for j in range(size):
        tile[1, last, j] += work[0, j]
    for k in range(last):
        position, pull = f32(theta[k]), f32(0)
        for j in range(size):
            pull += work[0, j] * tile[0, k, j]
            tile[1, k, j] += work[0, j] * position
        d_theta[k] += pull
    return float(total)


@intrinsic
def _nonzero_bits(_: Any, cells: Any, start: Any) -> tuple[Any, Any]:
    """A bit for each of the 64 cells from `start`, set where the cell is not zero: one vector comparison."""

    def compare(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(cells)(context, builder, arguments[0]).data
        vector = ir.VectorType(context.get_data_type(cells.dtype), 64)
        loaded = builder.load(
            builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer()), align=1
        )
        return builder.bitcast(builder.icmp_signed("!=", loaded, vector(None)), ir.IntType(64))

    return types.uint64(cells, start), compare


@intrinsic
def _count_bits(_: Any, bits: Any) -> tuple[Any, Any]:
    return types.uint64(bits), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@njit(**_INNER)
def _sparse_row(
    correct: Array, trials: Array, theta: Array, d_theta: Array, scratch: Any, repeats: bool
) -> float:
    """As `_dense_row`, on a packed copy of the cells that have trials."""
    tile, few, answers, found, work = scratch
    count, one = np.uint64(0), np.uint64(1)
    whole = len(trials) // 64 * 64
    for start in range(0, whole, 64):
        bits = _nonzero_bits(trials, start)
        at, count = count, count + _count_bits(bits)
        # Eight at a time, needed or not: a branch on each bit would be mispredicted, and cost more.
        while True:
            for k in range(8):
                found[at + np.uint64(k)] = start + np.int64(trailing_zeros(bits))
                bits &= bits - one
            at += np.uint64(8)
            if not bits:
                break
    for j in range(whole, len(trials)):
        found[count] = j
        count += np.uint64(trials[j] != 0)
    size = np.int64(count)
    for j in range(size):
        answers[0, j], answers[1, j] = correct[found[j]], trials[found[j]]
    for k in range(tile.shape[1]):
        for j in range(size):
            few[0, k, j] = tile[0, k, found[j]]
        for j in range(size):
            few[1, k, j] = 0
    padded = (size + 15) // 16 * 16  # Whole vectors; the padding has no trials.
    for j in range(size, padded):
        answers[0, j] = answers[1, j] = 0
    total = _dense_row(answers[0, :padded], answers[1, :padded], theta, few, work, d_theta, repeats)
    for k in range(tile.shape[1]):
        for j in range(size):
            tile[1, k, found[j]] += few[1, k, j]
    return total


@njit(**_INNER)
def _take_logs(products: Array) -> float:
    """The sum of the products' logs, eight to a `log`. They start again from 1."""
    total = 0.0
    for start in range(0, len(products), 8):
        whole = 1.0
        for j in range(start, start + 8):
            whole, products[j] = whole * products[j], 1
        total += np.log(whole)
    return total


@njit(**_INNER)
def _tile(
    correct: Array,
    trials: Array,
    start: int,
    theta: Array,
    d_theta: Array,
    log_factorial: Array,
    scratch: Any,
) -> float:
    """Every model on the tile of items that begins at `start`."""
    total = 0.0
    for i in range(len(theta)):
        y, n = correct[i, start : start + TILE], trials[i, start : start + TILE]
        asked, bits = len(n) % 64, n.dtype.type(0)  # A rough count, which only chooses the faster way.
        for j in range(0, len(n) - 63, 64):
            asked += np.int64(_count_bits(_nonzero_bits(n, j)))
        for j in range(len(n)):
            bits = n.dtype.type(bits | n[j])
        if asked * SPARSE > len(n):
            total += _dense_row(y, n, theta[i], scratch[0], scratch[-1], d_theta[i], bits > 1)
        elif bits:
            total += _sparse_row(y, n, theta[i], d_theta[i], scratch, bits > 1)
        if bits > 1:
            for j in range(len(n)):
                total += log_factorial[n[j]] - log_factorial[y[j]] - log_factorial[n[j] - y[j]]
        if (i + 1) % MOST_FACTORS == 0:
            total -= _take_logs(scratch[-1][2])
    return total - _take_logs(scratch[-1][2])


@njit(**_JIT)
def log_likelihood(
    correct: Array, trials: Array, theta: Array, a: Array, d: Array, log_factorial: Array
) -> tuple[Array, Array, Array, Array]:
    """Return the log likelihood of `logit = theta @ a.T + d`, and its gradients in theta, a and d."""
    correct, trials = np.ascontiguousarray(correct), np.ascontiguousarray(trials)
    n_items, dims = a.shape
    total, d_theta, d_a, d_d = np.zeros(()), np.zeros(theta.shape), np.zeros(a.shape), np.zeros(n_items)
    room = min(TILE, n_items) // 64 * 64 + 80  # With padding, and rows that do not collide in cache.
    tile = np.zeros((2, dims + 1, room), f32)
    scratch = (
        tile,
        np.zeros((2, dims + 1, room), f32),
        np.zeros((2, room), correct.dtype),
        np.zeros(room, np.uint32),
        np.ones((3, room), f32),
    )
    for start in range(0, n_items, TILE):
        size = min(TILE, n_items - start)
        for k in range(dims + 1):
            for j in range(size):
                tile[0, k, j], tile[1, k, j] = a[start + j, k] if k < dims else d[start + j], 0
        total[()] += _tile(correct, trials, start, theta, d_theta, log_factorial, scratch)
        for j in range(size):
            d_d[start + j] = tile[1, dims, j]
            for k in range(dims):
                d_a[start + j, k] = tile[1, k, j]
    return total, d_theta, d_a, d_d
