"""Compile a PyMC model's log density for nutpie, once for all sizes of data.

`nutpie.compile_pymc_model` writes the data's shapes into the machine code, so each new table would pay
the whole compilation. Here shapes stay arguments, and PyTensor's disk cache serves every later fit.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.initial_point import make_initial_point_expression
from pytensor.compile.mode import NUMBA, Mode
from pytensor.graph import ancestors, graph_replace, rewrite_graph
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key, numba_njit
from pytensor.link.numba.linker import NumbaLinker

from bayesfluid.bank.scoring import Array
from bayesfluid.irt.likelihood import Pack

_INTERPRETED = Mode(linker="py", optimizer="fast_compile")


class _ThreadedLinker(NumbaLinker):  # type: ignore[misc]
    """Releases the GIL, so that chains run side by side. It compiles the graph once, where its parent does twice."""

    def fgraph_convert(self, fgraph: Any, **kwargs: Any) -> Any:
        return numba_funcify_and_cache_key(fgraph, **kwargs)

    def jit_compile(self, fn_and_cache: tuple[Any, str | None]) -> Any:
        function, key = fn_and_cache
        if cache := key is not None and pytensor.config.numba__cache:
            # Numba names a cache entry after the source file, and this code's is a temporary one.
            function.py_func.__code__ = function.py_func.__code__.replace(co_filename="bayesfluid")
            CACHED_SRC_FUNCTIONS[function.py_func] = key
        return numba_njit(function.py_func, final_function=True, cache=cache, nogil=True)


def _shared(function: Any, data: Mapping[str, Array]) -> list[Array]:
    return [data.get(variable.name, variable.get_value()) for variable in function.get_shared()]


class Density:
    """A model's log density and gradient as a function of one unconstrained vector."""

    def __init__(self, model: pm.Model, data: Mapping[str, Array]) -> None:
        """Compile for arrays of the types in `data`. `pm.Data` would widen the answers to 32 bits."""
        self._model = model
        values = [model.rvs_to_values[variable] for variable in model.free_RVs]
        support = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies={},
            return_transformed=True,
        )
        point = pm.compile([], support, mode=_INTERPRETED)()
        self._point = {value.name: start for value, start in zip(values, point, strict=True)}
        ends = np.cumsum([start.size for start in point])
        self._parts = [(slice(end - p.size, end), p.shape) for end, p in zip(ends, point, strict=True)]
        logp = rewrite_graph(
            model.logp(), include=["canonicalize", "stabilize", "local_remove_check_parameter"]
        )
        packed = next(v.owner.outputs for v in ancestors([logp]) if v.owner and isinstance(v.owner.op, Pack))
        given = [variable.type() for variable in packed]
        logp = graph_replace(logp, dict(zip(packed, given, strict=True)))
        mode = Mode(_ThreadedLinker(), NUMBA.provided_optimizer)
        # With fast math, fresh and cached code round differently, and one seed would give two banks.
        with pytensor.config.change_flags(numba__fastmath=False):
            self._pack = pm.compile([], packed, mode=mode)
            self._function = pm.compile([*values, *given], [logp, *pt.grad(logp, values)], mode=mode)
            self.bind(data)(self.vector({}))
        self._reported = [variable for variable in model.unobserved_value_vars if variable.name in model]
        self._constrain = pm.compile(values, self._reported, mode=_INTERPRETED, on_unused_input="ignore")

    def _split(self, vector: Array) -> list[Array]:
        return [vector[part].reshape(shape) for part, shape in self._parts]

    def vector(self, values: Mapping[str, Array]) -> Array:
        """Join unconstrained values, taking the prior's centre for those not given."""
        return np.concatenate([np.ravel(values.get(name, point)) for name, point in self._point.items()])

    def bind(self, data: Mapping[str, Array]) -> Callable[[Array], tuple[float, Array]]:
        """The log density and its gradient, with `data` in place of the `pm.Data` of those names."""
        function = self._function.vm.jit_fn
        fixed = [*self._pack.vm.jit_fn(*_shared(self._pack, data)), *_shared(self._function, data)]

        def density(vector: Array) -> tuple[float, Array]:
            logp, *gradients = function(*self._split(vector), *fixed)
            return float(logp), np.concatenate(gradients, axis=None)

        return density

    def posterior(self, vectors: Array, data: Mapping[str, Array]) -> xr.Dataset:
        """The model's named variables, in float32, at vectors over (chain, draw). Not for two threads at once."""
        for variable in self._constrain.get_shared():
            variable.set_value(data.get(variable.name, variable.get_value()))
        sample = vectors.shape[:2]
        draws = [np.empty(sample + x.shape, "f4") for x in self._constrain(*self._split(self.vector({})))]
        for at in np.ndindex(sample):
            for store, value in zip(
                draws, self._constrain(*self._split(vectors[at].astype(float))), strict=True
            ):
                store[at] = value
        dims = self._model.named_vars_to_dims
        posterior = xr.Dataset(
            {
                v.name: (("chain", "draw", *dims[v.name]), x)
                for v, x in zip(self._reported, draws, strict=True)
            }
        )
        return posterior.assign_coords(
            {dim: np.array(self._model.coords.get(dim, range(size))) for dim, size in posterior.sizes.items()}
        )
