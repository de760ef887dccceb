"""Turn a harness's own failures into messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from bayesfluid.errors import BayesfluidError, InputError

_RICH_MARKUP = re.compile(r"\[/?(bold|blue)\]")  # Inspect's messages have it.


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Report a failure to load or build something as bad input, after the words `what`."""
    try:
        yield
    except (BayesfluidError, Warning, MemoryError):
        raise
    except Exception as error:
        message = _RICH_MARKUP.sub("", str(error)).strip()
        raise InputError(f"{what}: {type(error).__name__}: {message}") from error
