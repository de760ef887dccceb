"""The fused kernel as a PyTensor Op."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_undefined
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key
from scipy.special import gammaln

from bayesfluid.irt import floored, kernel, weighted


class KernelOp(Op):  # type: ignore[misc]
    """An Op that calls one function of the kernel."""

    __props__ = ()
    function: Any

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: Any) -> None:
        for output, value in zip(outputs, self.function(*inputs), strict=True):
            output[0] = value


class Pack(KernelOp):
    """(correct, trials) to `kernel.pack`'s rows, cells and constant. Our sampler runs it once a fit."""

    function = staticmethod(kernel.pack)

    def make_node(self, correct: Any, trials: Any) -> Apply:
        log_factorial = pt.as_tensor(gammaln(np.arange(2**7 if trials.dtype == "int8" else 2**15) + 1.0))
        return Apply(
            self,
            [correct, trials, log_factorial],
            [pt.tensor3(dtype="int64"), pt.matrix(dtype="int16"), pt.dscalar()],
        )


class PackWeighted(Pack):
    """(correct, trials, weight) to fractional counts, their weights, rows and cells."""

    function = staticmethod(weighted.pack_weighted)

    def make_node(self, *cells: Any) -> Apply:
        counts = [pt.fmatrix(), pt.fmatrix()]
        return Apply(self, list(map(pt.as_tensor, cells)), [*counts, pt.tensor3(dtype="int64"), pt.fmatrix()])


class FusedLikelihood(KernelOp):
    """(correct, trials, rows, cells, latent, slope, intercept) to the log likelihood and its three gradients."""

    function = staticmethod(kernel.log_likelihood)

    def make_node(self, *inputs: Any) -> Apply:
        floats = [pt.as_tensor(parameter).astype("float64") for parameter in inputs[4:]]
        return Apply(
            self,
            [*inputs[:4], *floats],
            [pt.dscalar(), *(parameter.type() for parameter in floats)],
        )

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [(), *arguments[-1][4:]]

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        if not all(isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents[1:]):
            raise NotImplementedError("The fused likelihood has no second derivatives.")
        answers = (grad_undefined(self, at, inputs[at]) for at in range(4))
        return [*answers, *(cotangents[0] * gradient for gradient in outputs[1:])]


class FlooredLikelihood(FusedLikelihood):
    """The same with guessing floors as a last input, and their gradient as a last output."""

    function = staticmethod(floored.log_likelihood)


class QuickSoftplus(KernelOp):
    """A matrix to its softplus, and the derivative of that. PyTensor's own is worked one number at a time."""

    function = staticmethod(kernel.softplus)

    def make_node(self, values: Any) -> Apply:
        return Apply(self, [values], [values.type(), values.type()])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return 2 * list(arguments[-1])

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        return [cotangents[0] * outputs[1]]


@register_funcify_default_op_cache_key(KernelOp)  # type: ignore[untyped-decorator]
def _compile(op: KernelOp, **_: Any) -> tuple[Any, int]:
    # PyTensor caches the machine code on disk under this number.
    files = dict.fromkeys([kernel.__file__, op.function.py_func.__code__.co_filename])
    return op.function, zlib.crc32(b"".join(Path(file).read_bytes() for file in files), kernel.TUNED)


def fused_logp(correct: Any, trials: Any, latent: Any, slope: Any, intercept: Any) -> Any:
    """The log likelihood of all the answers."""
    trials = pt.as_tensor(trials)
    correct = pt.as_tensor(correct).astype(trials.dtype)
    rows, cells, constant = Pack()(correct, trials)
    return FusedLikelihood()(correct, trials, rows, cells, latent, slope, intercept)[0] + constant


def packed_logp(packed: Sequence[Any], *parameters: Any) -> Any:
    """The sum over the cells of weight (score log p + (1 - score) log(1 - p)).

    `packed` is what `irt/weighted.py` gives. The parameters are latent, slope, intercept and any floors under p.
    """
    _latent, _slope, _intercept, *floors = parameters
    likelihood = FlooredLikelihood() if floors else FusedLikelihood()
    return likelihood(*packed, *parameters)[0]


def weighted_logp(correct: Any, trials: Any, weight: Any, *parameters: Any) -> Any:
    """The same from tables over (model, item)."""
    return packed_logp(PackWeighted()(correct, trials, weight), *parameters)
