"""Work out a small graph a few times, where compiling it would take far longer."""

from collections.abc import Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.basic import in2out, node_rewriter

from bayesfluid.arrays import Array

AFTER_SIMPLIFYING = 5  # In PyTensor's order of rewrites. Earlier ones could make a softplus again.


def _softplus_in_numpy(_: Any, node: Any) -> list[Any]:
    """Uncompiled, PyTensor's softplus would be worked one number at a time."""
    (value,) = node.inputs
    value = value.astype(node.out.dtype)
    return [pt.maximum(value, 0) + pt.log1p(pt.exp(-abs(value)))]


INTERPRETED = Mode(linker="py", optimizer="fast_compile").register(
    (in2out(node_rewriter([pt.softplus])(_softplus_in_numpy)), AFTER_SIMPLIFYING)
)
# This one also finds shapes without drawing the variables that have them.
_WITH_SHAPES = INTERPRETED.including("ShapeOpt")


def evaluate(outputs: Sequence[Any]) -> list[Array]:
    """The values of tensors that need no inputs."""
    return pm.compile([], list(outputs), mode=_WITH_SHAPES)()
