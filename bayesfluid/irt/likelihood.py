"""The fused kernel as a PyTensor Op, and as an observed PyMC distribution."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_undefined
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key
from scipy.special import expit, gammaln

from bayesfluid.irt import kernel


class FusedLikelihood(Op):  # type: ignore[misc]
    """(correct, trials, latent, slope, intercept) to the log likelihood and its three gradients."""

    __props__ = ()

    def make_node(self, correct: Any, trials: Any, *parameters: Any) -> Apply:
        trials = pt.as_tensor(trials)
        floats = [pt.as_tensor(parameter).astype("float64") for parameter in parameters[:3]]
        log_factorial = pt.as_tensor(gammaln(np.arange(2**7 if trials.dtype == "int8" else 2**15) + 1.0))
        inputs = [pt.as_tensor(correct).astype(trials.dtype), trials, *floats, log_factorial]
        return Apply(self, inputs, [pt.dscalar(), *(parameter.type() for parameter in floats)])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: Any) -> None:
        for output, value in zip(outputs, kernel.log_likelihood(*inputs), strict=True):
            output[0] = value

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [(), *arguments[-1][2:5]]

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        if not all(isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents[1:]):
            raise NotImplementedError("The fused likelihood has no second derivatives.")
        correct, trials, table = (grad_undefined(self, at, inputs[at]) for at in (0, 1, 5))
        return [correct, trials, *(cotangents[0] * gradient for gradient in outputs[1:]), table]


@register_funcify_default_op_cache_key(FusedLikelihood)  # type: ignore[untyped-decorator]
def _compile(op: FusedLikelihood, **_: Any) -> tuple[Any, int]:
    # PyTensor caches the machine code on disk under this number.
    return kernel.log_likelihood, zlib.crc32(Path(kernel.__file__).read_bytes())


def _logp(correct: Any, trials: Any, latent: Any, slope: Any, intercept: Any) -> Any:
    return FusedLikelihood()(correct, trials, latent, slope, intercept)[0]


def _random(trials: Any, latent: Any, slope: Any, intercept: Any, rng: Any, size: Any = None) -> Any:
    chance = expit(latent @ slope.swapaxes(-1, -2) + intercept[..., None, :])
    return rng.binomial(trials, chance, size=(*size, *trials.shape[-2:]) if size else None)


def observe(correct: Any, trials: Any, latent: Any, slope: Any, intercept: Any) -> Any:
    """Add the answers to the current model as one observed variable over (model, item)."""
    return pm.CustomDist(
        "correct",
        trials,
        latent,
        slope,
        intercept,
        logp=_logp,
        random=_random,
        signature="(m,i),(m,k),(i,k),(i)->(m,i)",
        dtype=trials.dtype,
        observed=correct,
        dims=("model", "item"),
    )
