"""Where the ready-made banks are."""

from pathlib import Path

# A wheel has them inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parents[1]
_FOLDER = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"


def shipped_paths() -> dict[str, Path]:
    """Each shipped bank's file, by the bank's name."""
    return {path.stem: path for path in sorted(_FOLDER.glob("*.nc"))}
