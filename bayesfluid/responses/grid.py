"""Any table, from a file or from memory, as a header and cells of text."""

import csv
import re
import warnings
import zipfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import batched, chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesfluid.errors import InputError, import_extra, some, warn
from bayesfluid.files import PathLike
from bayesfluid.responses import limits
from bayesfluid.responses.escaping import tidy, unescape
from bayesfluid.responses.options import choose
from bayesfluid.responses.text import (
    JSON_SUFFIXES,
    as_path,
    not_text,
    open_text,
    plain_name,
    read_records,
    reading,
    understood,
)

TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".xlsx", ".xlsm"}
FOREIGN_SUFFIXES = {".xls", ".ods", ".numbers", ".pkl", ".pickle", ".npy", ".npz", ".nc", ".zst", ".tar"}
_HEAD = 50
# A last line that ends up inside a cell only if a quote was left open.
_END = "\0end"


@dataclass(frozen=True)
class Grid:
    """A table whose cells are positions in `texts`, so that each distinct text is parsed once.

    Position 0 is the empty text. `rows` holds the number by which the user knows each row.
    """

    where: str
    header: list[str]
    cells: NDArray[np.int32]
    texts: NDArray[np.object_]
    rows: NDArray[np.intp]
    in_memory: bool = False

    def column(self, position: int) -> NDArray[np.object_]:
        """The text of one column."""
        return self.texts[self.cells[:, position]]


def header_key(name: str) -> str:
    """A column's name as it is matched: "Model ID" is `model_id`, and pandas' "Unnamed: 0" is no name."""
    return "" if re.fullmatch(r"Unnamed: \d+(\.\d+)?", name) else re.sub(r"[\s-]+", "_", name.lower())


def _has_known(row: Iterable[object], known: Collection[str]) -> bool:
    return any(header_key(tidy(cell)) in known for cell in islice(row, _HEAD))


def _recode(cells: NDArray[np.int32], values: Iterable[str]) -> tuple[NDArray[np.int32], NDArray[np.object_]]:
    positions = defaultdict(count(1).__next__, {"": 0})
    codes = np.array([positions[value] for value in values], dtype=np.int32)
    return codes[cells], np.array(list(positions), dtype=object)


def _header_row(cells: NDArray[np.int32], texts: NDArray[np.object_], known: Collection[str]) -> int:
    """Find the header below any title: the first row with a known name, else the first of full width."""
    filled = cells[:_HEAD] != 0
    reach = cells.shape[1] - filled[:, ::-1].argmax(axis=1)
    usual = max(np.sort(reach)[len(reach) // 2], min(2, reach.max()))
    for at, row in enumerate(cells[:_HEAD]):
        names = texts[row[row != 0]]
        if len(set(names)) == len(names) >= min(2, usual) and _has_known(names, known):
            return at
    return int((reach >= usual).argmax())


def _from_rows(
    rows: Iterable[Sequence[str]], where: str, known: Collection[str]
) -> tuple[Grid, NDArray[np.intp]]:
    """Make a grid of rows as people save them. Also gives the numbers of rows shorter than the header."""
    positions: defaultdict[str, int] = defaultdict(count(1).__next__, {"": 0})
    flat, sizes, width = array("i"), array("i"), 0
    for batch in batched(rows, 64):
        sizes.extend(map(len, batch))
        width = max(width, *sizes[-64:])
        limits.check_cells(len(sizes), width, where)
        flat.fromlist(list(map(positions.__getitem__, chain.from_iterable(batch))))
    if any(text.endswith(_END) and text != _END for text in positions):
        raise InputError(f"{where}, row {len(sizes)}, opens a quote that is never closed.")
    lengths = np.asarray(sizes)
    cells = np.zeros((len(lengths), width), dtype=np.int32)
    cells[np.arange(width) < lengths[:, None]] = flat
    cells, texts = _recode(cells, ("" if text == _END else unescape(tidy(text)) for text in positions))
    used = np.flatnonzero(cells.any(axis=1))
    if not used.size:
        raise InputError(f"{where} is empty.")
    used = used[_header_row(cells[used[:_HEAD]], texts, known) :]
    top, cells = used[0], cells[used]
    columns = np.flatnonzero(cells.any(axis=0))
    cells = cells[:, columns]
    repeated = (cells == cells[0]).all(axis=1)
    rows_kept = used[~repeated]
    short = rows_kept[lengths[rows_kept] < min(lengths[top], columns[-1] + 1)] + 1
    return Grid(where, list(texts[cells[0]]), cells[~repeated], texts, rows_kept + 1), short


def _delimiter(head: list[str], known: Collection[str]) -> str:
    """The delimiter that sets off a known name, or else splits the most lines into equally many cells."""
    for delimiter in ",\t;|":
        if _has_known(next(csv.reader(head, delimiter=delimiter), ()), known):
            return delimiter

    def agreement(delimiter: str) -> int:
        widths = Counter(
            len(row) for row in csv.reader(head, delimiter=delimiter, skipinitialspace=True) if row
        )
        most = max((lines for width, lines in widths.items() if width > 1), default=0)
        return most if 3 * (widths.total() - widths[1]) > widths.total() else 0

    scores = {delimiter: agreement(delimiter) for delimiter in "\t;,|"}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _from_delimited(path: Path, known: Collection[str], encoding: str | None) -> Grid:
    csv.field_size_limit(max(csv.field_size_limit(), 2**26))
    with open_text(path, encoding) as stream:
        head = list(islice(stream, _HEAD))
        if any("\0" in line for line in head):
            raise not_text(path, encoding)
        try:
            rows = csv.reader(
                chain(head, stream, [_END]), delimiter=_delimiter(head, known), skipinitialspace=True
            )
            grid, short = _from_rows(rows, str(path), known)
        except csv.Error as error:
            raise InputError(f"Cannot read {path} as a table: {error}.") from error
    if short.size:
        warn(
            f"{path} has rows with fewer cells than its header ({some(short)}). The rest are taken as empty."
        )
    return grid


def _from_workbook(path: Path, known: Collection[str], sheet: str | None) -> Grid:
    openpyxl = import_extra("openpyxl", "xlsx")
    with reading(path), understood(path, "a workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        limits.check_bytes(sum(member.file_size for member in zipfile.ZipFile(file).infolist()), path)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for page in book.worksheets:
            page.reset_dimensions()
        filled = [
            page.title
            for page in book.worksheets
            if (sheet or page.sheet_state == "visible") and any(cell for row in page.values for cell in row)
        ]
        tables = [
            name for name in filled if any(_has_known(row, known) for row in islice(book[name].values, _HEAD))
        ]
        rows = book[choose("sheet", sheet, filled if sheet else tables or filled, path)].values
        return _from_rows((["" if v is None else tidy(v) for v in row] for row in rows), str(path), known)[0]


def read_parquet(path: Path, columns: list[str] | None = None) -> Any:
    """Read a Parquet file as an Arrow table."""
    parquet = import_extra("pyarrow.parquet", "parquet")
    with reading(path), understood(path, "Parquet"), parquet.ParquetFile(path) as file:
        about = file.metadata
        limits.check_cells(about.num_rows, about.num_columns, path)
        limits.check_bytes(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)), path)
        return file.read(columns)


def from_frame(frame: pd.DataFrame, where: str | None = None) -> Grid:
    """Make a grid of a DataFrame. An index that is more than row numbers becomes the first columns."""
    in_memory, where = where is None, where or "The table"
    if frame.columns.nlevels > 1:
        raise InputError(f"{where} has several levels of column names. Keep one.")
    limits.check_cells(*frame.shape, where)
    header = [tidy(name) for name in frame.columns]
    blocks = [frame]
    if not (isinstance(frame.index, pd.RangeIndex) and frame.index.name is None):
        names = ["" if name is None or tidy(name) in header else tidy(name) for name in frame.index.names]
        header, blocks = (
            names + header,
            [frame.index.set_names([None] * len(names)).to_frame(), frame],
        )
    cells = np.zeros((len(frame), len(header)), dtype=np.int32)
    values, start = [""], 0
    for block in blocks:
        kinds = np.array([str(dtype) for dtype in block.dtypes])
        for kind in np.unique(kinds):
            columns = np.flatnonzero(kinds == kind)
            data = block.iloc[:, columns].to_numpy().ravel(order="F")
            try:
                codes, distinct = pd.factorize(data)
            except TypeError:
                codes, distinct = pd.factorize(pd.Series(data).map(str, na_action="ignore").to_numpy())
            codes = np.where(codes < 0, 0, codes + len(values))
            cells[:, start + columns] = codes.reshape(len(frame), len(columns), order="F")
            values += [tidy(float(str(v)) if isinstance(v, np.floating) else v) for v in distinct]
        start += block.shape[1]
    cells, texts = _recode(cells, values)
    # Among numbers alone, an empty row is a model that gave no answers.
    used = np.flatnonzero(cells.any(axis=1) | all(dtype.kind in "biuf" for dtype in frame.dtypes))
    return Grid(where, header, cells[used], texts, used + 1, in_memory)


def from_records(records: Iterable[Any], where: str) -> Grid:
    """Make a grid of JSON objects, one a row."""
    rows = list(records)
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{where} is not a list of JSON objects.")
    limits.check_cells(len(rows), len(set(chain.from_iterable(rows))), where)
    return from_frame(pd.DataFrame(rows, dtype=object), where)


def read_grid(
    path: Path, known: Collection[str], encoding: str | None = None, sheet: str | None = None
) -> Grid:
    """Read a table from a file. `known` column names help to find the header."""
    suffix = plain_name(path).suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return _from_workbook(path, known, sheet)
    if suffix == ".parquet":
        return from_frame(read_parquet(path).to_pandas(), str(path))
    if suffix in JSON_SUFFIXES:
        return from_records(read_records(path, encoding), str(path))
    if suffix in FOREIGN_SUFFIXES:
        raise InputError(f"Cannot read {path} as a table. Tables are CSV, TSV, xlsx, Parquet or JSON lines.")
    return _from_delimited(path, known, encoding)


def read_table(
    source: PathLike | pd.DataFrame, required: Sequence[str] = (), *, encoding: str | None = None
) -> pd.DataFrame:
    """Read a side table, such as items, models or item parameters, with every cell as text.

    Parameters
    ----------
    source : path or pandas.DataFrame
    required : sequence of str
        Columns that must be there. If the first is missing, an unnamed first column stands in for it.
        If only one is required, a bare list without a header will do.
    encoding : str, optional
        The file's encoding, if it is not UTF-8.

    Returns
    -------
    pandas.DataFrame
        Column names are in lower case, with ``_`` for spaces. An empty cell is ``""``.

    Examples
    --------
    >>> read_table(pd.DataFrame({"A": [1.5]}, index=["q1"]), required=["item", "a"]).to_dict("records")
    [{'item': 'q1', 'a': '1.5'}]
    """
    if isinstance(source, pd.DataFrame):
        grid = from_frame(source)
    else:
        grid = read_grid(as_path(source), required, encoding)
    names, cells = [header_key(name) for name in grid.header], grid.texts[grid.cells]
    if required and names and required[0] not in names:
        if names[0] in ("", f"{required[0]}_id", "id"):
            names[0] = required[0]
        elif f"{required[0]}_id" in names:
            names[names.index(f"{required[0]}_id")] = required[0]
        elif len(names) == len(required) == 1 and not grid.in_memory:
            names, cells = [required[0]], np.vstack([np.array([grid.header], dtype=object), cells])
    if missing := [name for name in required if name not in names]:
        raise InputError(
            f"{grid.where} needs the column {some(missing)}, and has {some(grid.header, 10) or 'none'}."
        )
    if twice := [name for name, times in Counter(names).items() if name and times > 1]:
        raise InputError(f"{grid.where} has the column {some(twice)} more than once.")
    named = [at for at, name in enumerate(names) if name]
    return pd.DataFrame(cells[:, named], columns=[names[at] for at in named], dtype=str)
