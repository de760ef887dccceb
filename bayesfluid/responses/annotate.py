"""Apply the user's tables of items and of models."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesfluid.errors import InputError, some, warn
from bayesfluid.responses.outcomes import cost_rule
from bayesfluid.responses.protocol import combine, dump_protocols, protocols_of
from bayesfluid.responses.table import ITEM_FACTS, checked

_COLUMNS = {"item": ("benchmark", *ITEM_FACTS), "model": ("family",)}


def annotate(data: xr.Dataset, dim: str, table: pd.DataFrame) -> xr.Dataset:
    """Override the coordinates along `dim` with the cells of `table` that are not empty."""
    columns = [name for name in _COLUMNS[dim] if name in table]
    if not columns and table.shape[1] > 1:
        warn(
            f"The {dim}s table has none of the columns {some(_COLUMNS[dim])}, only {some(table.columns, 10)}."
        )
    rows = table[[dim, *columns]].drop_duplicates().set_index(dim)
    if rows.index.has_duplicates:
        raise InputError(
            f"The {dim}s table has different rows for {some(rows.index[rows.index.duplicated()])}."
        )
    ids = data.indexes[dim]
    if not ids.isin(rows.index).any():
        raise InputError(
            f"The {dim}s table names none of the {dim}s read. It has {some(rows.index, 3) or 'no rows'}; "
            f"the responses have {some(ids, 3)}."
        )
    rows, updated = rows.reindex(ids, fill_value=""), data
    for name in columns:
        cells = rows[name].to_numpy(dtype=object)
        values = (
            data[name].to_numpy().astype(object)
            if name in data
            else np.full(len(ids), ITEM_FACTS[name], object)
        )
        rule = cost_rule(cells) if name == "cost" else str
        for at in np.flatnonzero(cells != "").tolist():
            try:
                values[at] = rule(cells[at])
            except InputError as error:
                raise InputError(f"The items table, item {ids[at]!r}, column 'cost': {error}") from None
        updated = updated.assign_coords({name: (dim, values)})
    protocols = protocols_of(data)
    moves = dict.fromkeys(zip(data["benchmark"].to_numpy(), updated["benchmark"].to_numpy(), strict=True))
    moved = combine((now, protocols[before]) for before, now in moves if before in protocols)
    return checked(updated.assign_attrs(protocol=dump_protocols(moved)))
