"""The rule that turns a cell or a logged score into right, wrong or not asked."""

import math
import re

from bayesfluid.errors import InputError
from bayesfluid.responses.options import flag

_WORDS = {
    **dict.fromkeys(
        ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "\u2013", "\u2014"), math.nan
    ),
    **dict.fromkeys(("true", "yes", "correct", "pass", "wahr", "vrai", "verdadero"), 1.0),
    **dict.fromkeys(("false", "no", "incorrect", "wrong", "fail", "falsch", "faux", "falso"), 0.0),
}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")


def number(value: object) -> float:
    """Read a number, with a decimal point or comma, or a truth value. A missing one is NaN."""
    text = str(value).strip().lower()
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


def cost(value: object) -> float:
    """Read what an item costs to ask. An unknown cost is NaN."""
    if (parsed := number(value)) <= 0:
        raise InputError(f"A cost must be above 0, not {value}.")
    return parsed
