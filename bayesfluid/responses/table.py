"""The responses Dataset: how it is built and what makes it valid."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from bayesfluid.errors import InputError, some
from bayesfluid.responses import limits
from bayesfluid.responses.protocol import Protocols, dump_protocols, protocols_of

OVERALL = "overall"
DIMS = ("model", "item")
# The optional facts about an item, each with the value that means unknown.
ITEM_FACTS: dict[str, Any] = {"text": "", "cost": np.nan, "prompt_hash": ""}


_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # HDF5 holds neither NUL nor half a surrogate pair.


def benchmark_of(item: str) -> str:
    """The benchmark that an item's id implies."""
    prefix, slash, _ = item.partition("/")
    return prefix if slash and prefix else "default"


def family_of(model: str) -> str:
    """The family that a model's name implies."""
    return model.partition("/")[0] or model


def _strings(values: Iterable[object]) -> NDArray[np.object_]:
    plain = np.asarray(values).tolist() if hasattr(values, "__array__") else values
    texts = [v if type(v) is str else "" if v is None or v != v else str(v) for v in plain]
    if _UNSTORABLE.search("".join(texts)):
        texts = [_UNSTORABLE.sub("\ufffd", text) for text in texts]
    return np.array(texts, dtype=object)


def _ids(values: Iterable[object], kind: str) -> NDArray[np.object_]:
    ids = _strings(values)
    distinct = set(ids)
    if not distinct:
        raise InputError(f"The responses have no {kind}.")
    if "" in distinct:
        raise InputError(f"Every {kind} needs a name, and number {list(ids).index('') + 1} has none.")
    if len(distinct) < len(ids):
        raise InputError(
            f"The {kind} {some(i for i, n in Counter(ids).items() if n > 1)} is listed more than once."
        )
    return ids


def _groups(given: Iterable[object] | None, ids: NDArray[np.object_], kind: str) -> NDArray[np.object_]:
    groups = np.full(len(ids), "", dtype=object) if given is None else _strings(given)
    if len(groups) != len(ids):
        raise InputError(f"There are {len(groups):,} {kind} names where {len(ids):,} are needed.")
    unknown = groups == ""
    groups[unknown] = list(map(family_of if kind == "family" else benchmark_of, ids[unknown]))
    return groups


def _counts(values: ArrayLike, name: str, models: NDArray[Any], items: NDArray[Any]) -> NDArray[np.int16]:
    counts = np.asarray(values)
    if counts.shape != (len(models), len(items)) or counts.dtype.kind not in "biuf":
        raise InputError(
            f"'{name}' must be numbers for {len(models):,} models by {len(items):,} items, "
            f"not {counts.dtype} of shape {counts.shape}."
        )
    if counts.dtype.kind == "f":
        counts = np.where(np.isnan(counts), 0, counts)
    if (
        counts.min() < 0
        or counts.max().item() > limits.MAX_TRIALS
        or (counts.dtype.kind == "f" and (counts % 1).any())
    ):
        row, column = np.argwhere((counts != counts.round()) | (counts < 0) | (counts > limits.MAX_TRIALS))[0]
        raise InputError(
            f"'{name}' is {counts[row, column]} for model {models[row]!r} on item {items[column]!r}. "
            f"It must be a whole number from 0 to {limits.MAX_TRIALS:,}."
        )
    return counts.astype(np.int16, order="C", copy=False)


def make_responses(
    correct: ArrayLike,
    trials: ArrayLike,
    models: Iterable[object],
    items: Iterable[object],
    *,
    benchmarks: Iterable[object] | None = None,
    families: Iterable[object] | None = None,
    failed: ArrayLike | None = None,
    facts: Mapping[str, Any] | None = None,
    protocols: Protocols | None = None,
) -> xr.Dataset:
    """Build and check a responses Dataset from arrays of models by items.

    Benchmarks and families that are left out or empty follow from the ids. `facts` holds
    any of `ITEM_FACTS`, with one value an item.
    """
    rows, columns = _ids(models, "model"), _ids(items, "item")
    limits.check_cells(len(rows), len(columns), "The responses")
    given = {"correct": correct, "trials": trials, "failed": failed}
    counts = {
        name: _counts(values, name, rows, columns) for name, values in given.items() if values is not None
    }
    impossible = counts["correct"] > counts["trials"]
    if np.asarray(correct).dtype.kind == "f":
        impossible |= np.isnan(correct) & (counts["trials"] > 0)
    if impossible.any():
        row, column = np.argwhere(impossible)[0]
        raise InputError(
            f"Model {rows[row]!r} has {np.asarray(correct)[row, column]} correct of "
            f"{counts['trials'][row, column]} trials on item {columns[column]!r}."
        )
    groups = _groups(benchmarks, columns, "benchmark")
    if (groups == OVERALL).any():
        raise InputError(
            f"'{OVERALL}' is reserved for the mean of all benchmarks. "
            f"Give {some(columns[groups == OVERALL], 3)} another benchmark."
        )
    coords = {
        "model": rows,
        "item": columns,
        "family": ("model", _groups(families, rows, "family")),
        "benchmark": ("item", groups),
    }
    for name, values in (facts or {}).items():
        coords[name] = ("item", np.asarray(values, dtype=float) if name == "cost" else _strings(values))
    variables = {name: (DIMS, values) for name, values in counts.items()}
    return xr.Dataset(variables, coords, {"protocol": dump_protocols(protocols or {})})


def no_answers(items: Collection[object], **known: Any) -> xr.Dataset:
    """Responses of no model, with what `make_responses` takes about the items."""
    nothing = np.zeros((1, len(items)), int)
    return make_responses(nothing, nothing, ["none"], items, **known).isel(model=[])


def checked(data: xr.Dataset) -> xr.Dataset:
    """Check a Dataset made elsewhere and fill in what it lacks, sharing its arrays where possible."""
    if missing := [name for name in ("correct", "trials") if name not in data]:
        raise InputError(f"A responses Dataset needs the variable {some(missing)}.")
    data = data.expand_dims([dim for dim in DIMS if dim in data.coords and dim not in data.dims])
    sizes = {dim: data.sizes.get(dim, 0) for dim in DIMS}
    if set(data["correct"].dims) != set(DIMS):
        raise InputError(
            f"'correct' must have the dimensions {some(DIMS)}, not {some(data['correct'].dims)}."
        )

    def over(name: str, *dims: str) -> Any:
        if name not in data.variables:
            return None
        if not set(data.variables[name].dims) <= set(dims):
            raise InputError(f"'{name}' must vary only by {some(dims)}, not {some(data[name].dims)}.")
        variable: Any = data.variables[name]
        return np.require(variable.set_dims({dim: sizes[dim] for dim in dims}).to_numpy(), requirements="W")

    return make_responses(
        over("correct", *DIMS),
        over("trials", *DIMS),
        data["model"].to_numpy(),
        data["item"].to_numpy(),
        benchmarks=over("benchmark", "item"),
        families=over("family", "model"),
        failed=over("failed", *DIMS),
        facts={name: over(name, "item") for name in ITEM_FACTS if name in data.variables},
        protocols=protocols_of(data),
    ).assign_attrs({key: value for key, value in data.attrs.items() if key != "protocol"})
