"""`ItemBank`, and its file."""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from bayesfluid.bank.curves import Curves
from bayesfluid.bank.scoring import FORMAT_VERSION, JSON_ATTRS, LAYOUT
from bayesfluid.bank.shipped import shipped_paths
from bayesfluid.errors import ConvergenceWarning, InputError, some, warn
from bayesfluid.files import PathLike, expanded, replacing

COMPACT = ("scoring", "validation")
GROUPS = (*COMPACT, "posterior", "sample_stats", "observed_data")
MAX_BYTES = 16 * 10**9


class ItemBank:
    """Calibrated items on one scale. Make one with `calibrate` or `load_bank`.

    Attributes
    ----------
    scoring : xarray.Dataset
        All that a test needs. docs/formats.md lists its variables.

    Examples
    --------
    >>> bank = bf.load_bank("arc_challenge")
    >>> bank.save("copy.nc", compact=True)
    """

    def __init__(self, groups: Mapping[str, xr.Dataset | None]) -> None:
        self.groups = {name: group for name, group in groups.items() if group is not None}
        self.scoring = self.groups["scoring"]

    def __repr__(self) -> str:
        sizes = self.scoring.sizes
        return (
            f"<ItemBank {self.bank_id}: {sizes['item']:,} items of {some(self.benchmarks)}, "
            f"{sizes['dimension']} dimension(s), {sizes['model']:,} models>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Send the groups to another process, and none of the caches."""
        return type(self), (self.groups,)

    @property
    def bank_id(self) -> str:
        """Names these item parameters. Any change to them gives another."""
        return str(self.scoring.attrs["bank_id"])

    @property
    def scale_id(self) -> str:
        """Shared by all banks whose abilities can be compared."""
        return str(self.scoring.attrs["scale_id"])

    @property
    def items(self) -> list[str]:
        return self.scoring["item"].to_numpy().tolist()

    @property
    def benchmarks(self) -> list[str]:
        return self.scoring["scale"].to_numpy().tolist()

    @property
    def dimensions(self) -> int:
        """The number of latent dimensions, counting those that belong to one benchmark."""
        return self.scoring.sizes["dimension"]

    @property
    def convergence(self) -> dict[str, Any]:
        """The worst R-hat and ESS, the divergences, and `problems` in words. Empty for imported parameters."""
        return json.loads(self.scoring.attrs["convergence"])

    @property
    def ancestry(self) -> list[dict[str, Any]]:
        """The steps from the scale's first bank to this one, oldest first."""
        return json.loads(self.scoring.attrs["ancestry"])

    @property
    def trace(self) -> xr.DataTree:
        """The draws, the sampler's statistics and the answers, as ArviZ takes them."""
        self.group("posterior")
        return xr.DataTree.from_dict({name: g for name, g in self.groups.items() if name not in COMPACT})

    @property
    def responses(self) -> xr.Dataset:
        """The answers that the bank was fitted to, as `read_responses` gives them."""
        known = {name: c.variable for name, c in self.scoring.coords.items() if name != "scale"}
        return self.group("observed_data").assign_coords(known).assign_attrs(protocol=self.scoring.protocol)

    @cached_property
    def curves(self) -> Curves:
        return Curves(self.scoring)

    @cached_property
    def point_curves(self) -> Curves:
        return Curves(self.scoring, points=True)

    def group(self, name: str) -> xr.Dataset:
        """One of the bank's groups, or an error that says why it is missing."""
        if name not in self.groups:
            why = "it was not cross-validated" if name == "validation" else "it is compact, or was imported"
            raise InputError(f"This needs the bank's '{name}' group, which it lacks: {why}.")
        return self.groups[name]

    def save(self, path: PathLike, *, compact: bool = False) -> None:
        """Write one netCDF file, whole or not at all. `compact` leaves out the draws and the answers."""
        kept = {name: g.drop_encoding() for name, g in self.groups.items() if name in COMPACT or not compact}
        encoding = {
            f"/{name}": {key: {"zlib": True} for key, values in group.data_vars.items() if values.size > 1000}
            for name, group in kept.items()
            if name != "posterior"
        }
        # HDF5 can crash on a full disk, so it writes to memory and Python writes the file.
        content = xr.DataTree.from_dict(kept).to_netcdf(engine="h5netcdf", encoding=encoding)
        with replacing(path) as scratch:
            scratch.write_bytes(content)


type BankLike = ItemBank | PathLike


def _check(scoring: xr.Dataset, path: PathLike) -> None:
    if int(version := scoring.attrs["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{path} is a bank of format {version}, and this bayesfluid reads up to {FORMAT_VERSION}. Upgrade it."
        )
    broken = [name for name, dims in LAYOUT.items() if name not in scoring or scoring[name].dims != dims]
    broken += [
        name for name in ("item", "benchmark", "scale", "model", "family") if name not in scoring.coords
    ]
    broken += [name for name in ("bank_id", "scale_id", "kind", *JSON_ATTRS) if name not in scoring.attrs]
    broken = broken or [
        name for name in LAYOUT if name != "pool_accuracy" and not np.isfinite(scoring[name]).all()
    ]
    if broken:
        raise InputError(f"{path} is damaged: {some(broken)} is missing or invalid.")
    for name in JSON_ATTRS:
        json.loads(scoring.attrs[name])


def load_bank(path: PathLike, *, compact: bool = False) -> ItemBank:
    """Read a bank from a file, or a shipped bank by its name.

    Parameters
    ----------
    path : path or str
    compact : bool, default False
        Skip the draws and the answers, which testing a model does not need.

    Examples
    --------
    >>> bf.load_bank("arc_challenge").benchmarks
    ['arc_challenge']
    """
    file = expanded(path)
    if not os.path.isfile(file):  # noqa: PTH113  Unlike Path.is_file, it never raises.
        if str(path) not in (shipped := shipped_paths()):
            raise InputError(f"There is no bank file {path}. The shipped banks are {some(shipped)}.")
        file = shipped[str(path)]
    groups = {}
    try:
        with xr.open_datatree(file, engine="h5netcdf", phony_dims="sort", decode_times=False) as tree:
            if "format_version" not in getattr(tree.children.get("scoring"), "attrs", {}):
                raise InputError(f"{path} is a netCDF file, but not a bayesfluid bank.")
            wanted = [name for name in (COMPACT if compact else GROUPS) if name in tree.children]
            if (size := sum(tree[name].nbytes for name in wanted)) > MAX_BYTES:
                raise InputError(f"{path} holds {size / 1e9:,.0f} GB. The limit is {MAX_BYTES / 1e9:.0f} GB.")
            for name in wanted:
                group = tree.children[name].to_dataset().load()
                text = {
                    key: c.astype(object) for key, c in group.coords.variables.items() if c.dtype.kind in "UT"
                }
                groups[name] = group.assign_coords(text).drop_encoding()
        _check(groups["scoring"], path)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError, TypeError) as error:
        raise InputError(f"{path} is not a bank, or is truncated or damaged: {error}") from error
    return ItemBank(groups)


def use_bank(bank: BankLike) -> ItemBank:
    """The bank that a public function was given, with a warning if its sampler did not converge."""
    if isinstance(bank, str | os.PathLike):
        bank = load_bank(bank)
    if not isinstance(bank, ItemBank):
        raise InputError(f"Expected a bank or its path, not a value of type {type(bank).__name__}.")
    if problems := bank.convergence.get("problems"):
        warn(
            f"The sampler that made this bank did not converge: {'; '.join(problems)}. "
            "Calibrate again with more draws and tuning steps, or with fewer dimensions.",
            ConvergenceWarning,
        )
    return bank
