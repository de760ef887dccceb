"""Compile a PyMC model's log density for nutpie, once for all sizes of data.

`nutpie.compile_pymc_model` writes the data's shapes into the machine code, so each new table would pay
the whole compilation. Here shapes stay arguments, and PyTensor's disk cache serves every later fit.
"""

from functools import lru_cache, partial
from typing import Any

import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.mode import NUMBA, Mode
from pytensor.graph import graph_inputs
from pytensor.graph.fg import FrozenFunctionGraph
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key, numba_njit
from pytensor.link.numba.linker import NumbaLinker

from bayesfluid.irt.engines.native.bridge import for_nutpie
from bayesfluid.irt.engines.native.ops import fused_likelihood, with_quick_softplus
from bayesfluid.irt.engines.unconstrained import Unconstrained
from bayesfluid.irt.likelihood import stabilised, swap_likelihoods

KEPT_DENSITIES = 32  # A process that meets the same graph again need not rewrite it.
# With fast math, fresh and cached code round differently, and one seed would give two banks.
_exact_math = partial(pytensor.config.change_flags, numba__fastmath=False)


class _Linker(NumbaLinker):  # type: ignore[misc]
    """Compiles the graph once, where its parent does so twice."""

    def fgraph_convert(self, fgraph: Any, **kwargs: Any) -> Any:
        return numba_funcify_and_cache_key(fgraph, **kwargs)

    def jit_compile(self, fn_and_cache: tuple[Any, str | None]) -> Any:
        function, key = fn_and_cache
        if cache := key is not None and pytensor.config.numba__cache:
            # Numba names a cache entry after the source file, and this code's is a temporary one.
            function.py_func.__code__ = function.py_func.__code__.replace(co_filename="bayesfluid")
            CACHED_SRC_FUNCTIONS[function.py_func] = key
        return numba_njit(function.py_func, final_function=True, cache=cache)


@lru_cache(KEPT_DENSITIES)
def _compile(graph: FrozenFunctionGraph, n_values: int) -> Any:
    """Return a numba function of a log density's inputs, which gives it and its gradient in the first `n_values`."""
    thawed = graph.unfreeze()
    inputs = thawed.inputs
    logp = with_quick_softplus(stabilised(thawed.outputs[0]))
    gradient = pt.concatenate([part.ravel() for part in pt.grad(logp, inputs[:n_values])])
    mode = Mode(_Linker(), NUMBA.provided_optimizer)
    return pm.compile(inputs, [logp, gradient], mode=mode, on_unused_input="ignore").vm.jit_fn


def compile_density(model: pm.Model, space: Unconstrained) -> Any:
    """Compile the log density and its gradient in the vector, as a model for nutpie. Not for two threads at once."""
    logp = swap_likelihoods(model.logp(), fused_likelihood)
    data = [variable for variable in graph_inputs([logp]) if isinstance(variable, SharedVariable)]
    graph = FrozenFunctionGraph.from_io([*space.values, *data], [logp])
    with _exact_math():
        function = _compile(graph, len(space.values))
        fixed = [variable.get_value(borrow=True) for variable in data]
        return for_nutpie(function, space.shapes, fixed, space.first_vector)
