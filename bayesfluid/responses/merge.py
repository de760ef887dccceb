"""Join the responses of several sources by model and item."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesfluid.errors import InputError, some, warn
from bayesfluid.responses import limits
from bayesfluid.responses.options import Options, flag, listed
from bayesfluid.responses.protocol import combine, protocols_of
from bayesfluid.responses.table import ITEM_FACTS, benchmark_of, family_of, make_responses


class Part(NamedTuple):
    """The responses of one source, and its name for messages."""

    where: str
    data: xr.Dataset


def _chosen_runs(parts: Sequence[Part], runs: list[str]) -> list[Part]:
    """Drop the runs that repeat a chosen one. Those that repeat nothing stay."""
    if unmatched := [run for run in runs if not any(run in part.where for part in parts)]:
        raise InputError(
            f"No run has {some(unmatched)} in its path. The runs are {some(p.where for p in parts)}."
        )
    chosen = [any(run in part.where for run in runs) for part in parts]
    covered: defaultdict[str, set[str]] = defaultdict(set)
    for _, data in compress(parts, chosen):
        for model in data["model"].to_numpy():
            covered[model].update(data["item"].to_numpy())

    def superseded(data: xr.Dataset) -> bool:
        model, *others = data["model"].to_numpy()
        return not others and not covered[model].isdisjoint(data["item"].to_numpy())

    return [part for part, kept in zip(parts, chosen, strict=True) if kept or not superseded(part.data)]


def _given_twice(parts: Sequence[Part], model: str, item: str) -> InputError:
    sources = [
        where
        for where, data in parts
        if model in data.indexes["model"] and item in data.indexes["item"] and data["trials"].loc[model, item]
    ]
    return InputError(
        f"Model {model!r} answers item {item!r} in more than one source: {some(sources, 10)}. Keep one by "
        f"giving part of its path to {flag('run')}, or count all as trials with {flag('repeats', True)}."
    )


def _fact(
    name: str, blank: NDArray[Any], parts: Sequence[Part], places: list[NDArray[np.intp]]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The first value other than `blank` that the parts give a coordinate, and where they disagree."""
    values, known, clash = blank.copy(), np.zeros(len(blank), dtype=bool), np.zeros(len(blank), dtype=bool)
    for (_, data), at in zip(parts, places, strict=True):
        if name in data.coords:
            given = data[name].to_numpy()
            stated = (given != blank[at]) & pd.notna(given)
            clash[at] |= stated & known[at] & (given != values[at])
            values[at] = np.where(stated & ~known[at], given, values[at])
            known[at] |= stated
    return values, clash


def _union(parts: Sequence[Part], dim: str) -> tuple[NDArray[np.object_], list[NDArray[np.intp]]]:
    """All ids in first-seen order, and where each part's lie among them."""
    ids = [part.data[dim].to_numpy() for part in parts]
    codes, distinct = pd.factorize(np.concatenate(ids))
    return distinct, np.split(codes, np.cumsum([len(part) for part in ids])[:-1])


def merge(parts: Sequence[Part], options: Options) -> xr.Dataset:
    """Make one table of several. A cell given twice is an error unless repeats were declared."""
    parts = _chosen_runs(parts, listed(options.run)) if options.run else parts
    if len(parts) == 1:
        return parts[0].data
    (models, rows), (items, columns) = _union(parts, "model"), _union(parts, "item")
    limits.check_cells(len(models), len(items), "These sources together")
    counts = {
        name: np.zeros((len(models), len(items)), dtype=np.int32)
        for name in ("correct", "trials", "failed")
        if any(name in part.data for part in parts)
    }
    for (_, data), row, column in zip(parts, rows, columns, strict=True):
        block = np.ix_(row, column)
        if (
            not options.repeats
            and (twice := (counts["trials"][block] > 0) & (data["trials"].to_numpy() > 0)).any()
        ):
            first = np.argwhere(twice)[0]
            raise _given_twice(parts, models[row[first[0]]], items[column[first[1]]])
        for name in data.data_vars:
            counts[str(name)][block] += data[name].to_numpy()

    groups = {}
    for name, ids, places, implied in (
        ("benchmark", items, columns, benchmark_of),
        ("family", models, rows, family_of),
    ):
        groups[name], clash = _fact(name, np.array([implied(i) for i in ids], dtype=object), parts, places)
        if clash.any():
            raise InputError(f"The sources disagree on the {name} of {some(ids[clash])}.")
    facts = {}
    for name, unknown in ITEM_FACTS.items():
        if any(name in part.data.coords for part in parts):
            facts[name], clash = _fact(name, np.full(len(items), unknown, dtype=object), parts, columns)
            if name == "prompt_hash" and clash.any():
                facts[name][clash] = unknown
                warn(
                    f"The runs used different prompts for {clash.sum():,} of {len(items):,} items "
                    f"({some(items[clash], 3)}). Chat templates and few-shot examples can cause that."
                )
    stated = [
        (now, protocols[before])
        for (_, data), column in zip(parts, columns, strict=True)
        if (protocols := protocols_of(data))
        for before, now in dict.fromkeys(
            zip(data["benchmark"].to_numpy(), groups["benchmark"][column], strict=True)
        )
        if before in protocols
    ]
    return make_responses(
        counts["correct"],
        counts["trials"],
        models,
        items,
        benchmarks=groups["benchmark"],
        families=groups["family"],
        failed=counts.get("failed"),
        facts=facts,
        protocols=combine(stated),
    )
