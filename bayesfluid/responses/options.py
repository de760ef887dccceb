"""What the caller may say about how to read."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from bayesfluid.errors import InputError, some


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options that readers consult. `read_responses` describes them."""

    threshold: float | None = None
    repeats: bool = False
    metric: str | Sequence[str] | None = None
    filter: str | Sequence[str] | None = None
    scorer: str | Sequence[str] | None = None
    split: str | Sequence[str] | None = None
    run: str | Sequence[str] | None = None
    on_error: Literal["skip", "wrong"] | None = None
    layout: Literal["wide", "long", "transposed"] | None = None
    encoding: str | None = None
    sheet: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        for option, allowed in ("on_error", ("skip", "wrong")), ("layout", ("wide", "long", "transposed")):
            if (value := getattr(self, option)) not in (None, *allowed):
                raise InputError(f"{option} must be one of {some(allowed)}, not {value!r}.")
        if self.threshold is not None and not (
            isinstance(self.threshold, int | float) and math.isfinite(self.threshold)
        ):
            raise InputError(f"threshold must be a finite number, not {self.threshold!r}.")


def flag(option: str, value: object = None) -> str:
    """Spell an option for a message, for both the command line and Python."""
    dashed = "--" + option.replace("_", "-")
    if value is None:
        return f"{dashed} ({option}= in Python)"
    return f"{dashed}{'' if value is True else f' {value}'} ({option}={value!r} in Python)"


def listed(value: str | Sequence[str] | None) -> list[str]:
    """An option that takes one name or several, as a list."""
    return [value] if isinstance(value, str) else list(value or ())


def choose(option: str, wanted: str | Sequence[str] | None, found: Iterable[str], where: object) -> str:
    """Pick the first of `wanted` among `found`, or the only one found if nothing is wanted."""
    choices, names = list(dict.fromkeys(found)), listed(wanted)
    if matches := [name for name in names if name in choices]:
        return matches[0]
    if not choices:
        raise InputError(f"{where} has no {option}.")
    if not names and len(choices) == 1:
        return choices[0]
    problem = f"has no {option} {some(names)}" if names else f"has more than one {option}"
    raise InputError(f"{where} {problem}. Choose among {some(choices, 30)} with {flag(option)}.")
