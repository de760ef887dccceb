"""Work out a small graph a few times, where compiling it would take far longer."""

from collections.abc import Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph import rewrite_graph
from pytensor.graph.rewriting.basic import in2out, node_rewriter

from bayesfluid.arrays import Array

INTERPRETED = Mode(linker="py", optimizer="fast_compile")
# This one also finds shapes without drawing the variables that have them.
_WITH_SHAPES = INTERPRETED.including("ShapeOpt")


def _softplus_in_numpy(_: Any, node: Any) -> list[Any]:
    (value,) = node.inputs
    value = value.astype(node.out.dtype)
    return [pt.maximum(value, 0) + pt.log1p(pt.exp(-abs(value)))]


def without_softplus(outputs: list[Any]) -> list[Any]:
    """A copy of a graph in functions that NumPy has. Uncompiled, softplus would be worked one number at a time."""
    rewrite = in2out(node_rewriter([pt.softplus])(_softplus_in_numpy))
    return list(rewrite_graph(outputs, include=(), custom_rewrite=rewrite, clone=True))


def evaluate(outputs: Sequence[Any]) -> list[Array]:
    """The values of tensors that need no inputs."""
    return pm.compile([], list(outputs), mode=_WITH_SHAPES)()
