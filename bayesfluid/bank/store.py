"""A bank's groups in one netCDF file."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import h5netcdf
import xarray as xr
from xarray.backends import H5NetCDFStore

from bayesfluid.bank.checksum import append_checksums, start_file, verify_checksums
from bayesfluid.bank.schema import FORMAT_VERSION, check_scoring
from bayesfluid.bank.scoring import identified
from bayesfluid.errors import InputError, warn
from bayesfluid.files import PathLike, replacing

MAX_BYTES = 16 * 10**9
COMPRESSED_FROM = 1000  # Values. Smaller variables, and draws, gain nothing from it.


def write_groups(groups: Mapping[str, xr.Dataset], path: PathLike) -> None:
    """Write the file whole or not at all."""
    plain = {name: group.drop_encoding() for name, group in groups.items()}
    encoding = {
        f"/{name}": {key: {"zlib": True} for key, values in group.items() if values.size > COMPRESSED_FROM}
        for name, group in plain.items()
        if name not in ("posterior", "prior")
    }
    # HDF5 can crash on a full disk, so it writes to memory and Python writes the file.
    content = start_file()
    xr.DataTree.from_dict(plain).to_netcdf(content, mode="a", engine="h5netcdf", encoding=encoding)
    append_checksums(content)
    with replacing(path) as scratch:
        # Not `getbuffer`: Python 3.12 crashes when it collects such a view that an exception has kept.
        scratch.write_bytes(content.getvalue())


def _load_group(opened: xr.Dataset) -> xr.Dataset:
    group = opened.load()
    text = {name: c.astype(object) for name, c in group.coords.variables.items() if c.dtype.kind in "UT"}
    return group.assign_coords(text).drop_encoding()


def _load_groups(file: Path, names: Sequence[str], where: object) -> dict[str, xr.Dataset]:
    """Open only the groups that are wanted, since opening one takes longer than reading it."""
    with h5netcdf.File(file, "r", phony_dims="sort", decode_vlen_strings=True) as root:
        if "scoring" not in root.groups or "format_version" not in root["scoring"].attrs:
            raise InputError(f"{where} is a netCDF file, but not a bayesfluid bank.")
        opened = {
            name: xr.open_dataset(H5NetCDFStore(root[name]), engine="store", decode_times=False)
            for name in names
            if name in root.groups
        }
        size = sum(group.nbytes for group in opened.values())
        if size > MAX_BYTES:
            raise InputError(f"{where} holds {size / 1e9:,.0f} GB. The limit is {MAX_BYTES / 1e9:.0f} GB.")
        groups = {name: _load_group(group) for name, group in opened.items()}
    check_scoring(groups["scoring"], where)
    return groups | {"scoring": groups["scoring"].assign_attrs(format_version=FORMAT_VERSION)}


def _check_id(scoring: xr.Dataset, where: object) -> None:
    """Warn if the bank's id is not the hash of its items. That shows some damage in a file without checksums."""
    steps = json.loads(scoring.ancestry)
    is_whole = bool(steps) and steps[-1].get("n_items") == scoring.sizes["item"]  # Not a subset made by hand.
    if is_whole and identified(scoring).bank_id != scoring.bank_id:
        warn(f"The items of {where} are not those that it was saved with: it was damaged or edited.")


def read_groups(file: Path, names: Sequence[str], where: object) -> dict[str, xr.Dataset]:
    """Those of the groups `names` that the file has. `where` is what messages call it."""
    try:
        with file.open("rb") as content:
            is_verified = verify_checksums(content, where, with_draws="posterior" in names)
        groups = _load_groups(file, names, where)
        if not is_verified:
            _check_id(groups["scoring"], where)
        return groups
    except (InputError, Warning, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {where}: {error.strerror}.") from error
    except Exception as error:  # On damage, h5py and xarray raise errors of many types.
        raise InputError(f"{where} is not a bank, or is truncated or damaged: {error}") from error
