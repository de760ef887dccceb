"""Find the files in a folder, and the reader for each."""

from pathlib import Path

import pandas as pd

from bayesfluid.responses.grid import TABLE_SUFFIXES, read_grid
from bayesfluid.responses.merge import Part
from bayesfluid.responses.options import Options
from bayesfluid.responses.tabular import KNOWN_COLUMNS, from_grid
from bayesfluid.responses.text import plain_name


def find_files(folder: Path) -> list[Path]:
    """The files under `folder` that may hold responses."""
    return sorted(path for path in folder.rglob("*") if plain_name(path).suffix.lower() in TABLE_SUFFIXES)


def read_path(path: Path, options: Options, items: pd.DataFrame | None, skip: set[Path]) -> list[Part]:
    """Read a file, or every file of responses under a folder but those in `skip`."""
    files = [file for file in find_files(path) if file.resolve() not in skip] if path.is_dir() else [path]
    grids = (read_grid(file, KNOWN_COLUMNS, options.encoding, options.sheet) for file in files)
    return [Part(grid.where, from_grid(grid, options)) for grid in grids]
