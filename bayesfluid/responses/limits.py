"""How much input is read."""

from bayesfluid.errors import InputError

MAX_BYTES = 2 * 2**30
MAX_CELLS = 250_000_000
MAX_DEPTH = 100
MAX_TRIALS = 2**15 - 1


def check_bytes(size: int, where: object) -> None:
    """Refuse a file of `size` bytes, counted after decompression, if that is too many."""
    if size > MAX_BYTES:
        raise InputError(
            f"{where} holds more than {MAX_BYTES:,} bytes, the limit for one file. Split it into several."
        )


def check_cells(rows: int, columns: int, where: object) -> None:
    """Refuse a table that is too large, before it is allocated."""
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{where} would need {rows:,} x {columns:,} cells, and the limit is {MAX_CELLS:,}. "
            "Read fewer models or one benchmark at a time."
        )
