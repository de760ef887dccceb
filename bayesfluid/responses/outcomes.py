"""The rule that turns a cell or a logged score into right, wrong or not asked."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable

from bayesfluid.errors import InputError
from bayesfluid.responses import limits
from bayesfluid.responses.options import flag

_WORDS = {
    **dict.fromkeys(
        ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "\u2013", "\u2014"), math.nan
    ),
    **dict.fromkeys(("true", "yes", "correct", "pass", "wahr", "vrai", "verdadero"), 1.0),
    **dict.fromkeys(("false", "no", "incorrect", "wrong", "fail", "falsch", "faux", "falso"), 0.0),
}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def number(value: object) -> float:
    """Read a number, with a decimal point or comma, or a truth value. A missing one is NaN."""
    text = unicodedata.normalize("NFKC", str(value)).strip().lower()
    if text in _WORDS:
        return _WORDS[text]
    if _NUMBER.fullmatch(text) and math.isfinite(parsed := float(text.replace(",", "."))):
        return parsed
    raise InputError(f"{str(value)[:60]!r} is not a number.")


def outcome(score: object, threshold: float | None = None) -> bool | None:
    """Whether `score` is right, or None if it is missing. Without a `threshold`, it must be 0 or 1."""
    try:
        value = number(score)
    except InputError:
        raise InputError(
            f"{str(score)[:60]!r} is not a score: write 1, 0, or nothing for not asked."
        ) from None
    if math.isnan(value):
        return None
    if threshold is not None:
        return value >= threshold
    if value not in (0, 1):
        raise InputError(
            f"{score} is neither 0 nor 1. To count scores from some value up as right, give "
            f"{flag('threshold')}. If it means not asked, leave it empty."
        )
    return value == 1


def count(text: str) -> float:
    """Read a number of trials, or NaN."""
    if _GROUPED.fullmatch(text):
        raise InputError(f"{text} may have a thousands separator. Write the count without one.")
    value = number(text)
    if not math.isnan(value) and (value % 1 or not 0 <= value <= limits.MAX_TRIALS):
        raise InputError(f"{text} is not a whole number from 0 to {limits.MAX_TRIALS:,}.")
    return value


def cost_rule(column: Iterable[str]) -> Callable[[str], float]:
    """How to read the costs in `column`. Its other cells may settle whether `1,200` is above a thousand."""
    marks = {mark for text in column if not _GROUPED.fullmatch(text) for mark in ".," if mark in text} or {
        "."
    }

    def cost(text: str) -> float:
        if _GROUPED.fullmatch(text) and marks != {text[-4]}:
            raise InputError(f"{text} is ambiguous. Write a decimal point, and no thousands separator.")
        if (value := number(text)) <= 0:
            raise InputError(f"A cost must be above 0, not {text}.")
        return value

    return cost
