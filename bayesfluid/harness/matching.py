"""Find a bank's items among the documents of a harness: by their text where it is known, or else by id."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from bayesfluid.errors import InputError, some, warn

CHOICE = "\n\u2022 "  # In an item's text, this starts each of the choices that follow the question.
MAY_BE_MISSING = 0.02  # Data sets get corrected, so a few texts may be found nowhere.
_TRUNCATED = "...\n(content truncated)"  # How Inspect's summaries end a long input.
_FRAME = re.compile(r"^(question|q):|(answer|a):$")


class Document(NamedTuple):
    """What a harness can ask. `texts` are the wordings by which it may be recognised."""

    id: str
    texts: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()


def _key(text: str) -> str:
    return _FRAME.sub("", "".join(unicodedata.normalize("NFKC", text).casefold().split()))


def refuse_column_numbers(items: Iterable[str]) -> None:
    """Fail on ids such as `ifeval/c12`, which published tables have in place of real ones."""
    if numbered := [item for item in items if re.fullmatch(r".+/c\d+", item)]:
        raise InputError(
            f"Ids such as {numbered[0]!r} are only column numbers. They do not say which question is meant, so "
            "they cannot drive a live run. Calibrate on the harness's own logs, or give each item's text "
            "in an items table."
        )


def _by_text(texts: Mapping[str, str], documents: Sequence[Document]) -> dict[str, str]:
    """Each document goes to one item at most. Choices tell apart those that share a question."""
    index = defaultdict(list)
    for document in documents:
        for key in set(map(_key, document.texts)) - {""}:
            index[key].append(document)
    found: dict[str, str] = {}
    taken: set[str] = set()
    for item, text in texts.items():
        question, *choices = map(_key, text.split(CHOICE))
        alike = index.get(_key(text)) or index.get(question, [])
        if own := [document for document in alike if document.id == item]:
            alike = own
        shared = [len(set(choices) & set(map(_key, document.choices))) for document in alike]
        best = [document for document, count in zip(alike, shared, strict=True) if count == max(shared)]
        free = [document.id for document in best if document.id not in taken]
        if free and len({document[1:] for document in best}) == 1:
            # MMLU repeats questions across subjects, and Ai2's ids start with the subject's task.
            found[item] = max(free, key=lambda name: item.startswith(name.partition("/")[0]))
            taken.add(found[item])
    return found


def match_items(texts: Mapping[str, str], documents: Sequence[Document]) -> dict[str, str]:
    """The id of each item's document. `texts` holds every item, with "" if its text is unknown."""
    found = _by_text({item: text for item, text in texts.items() if text}, documents)
    taken = set(found.values())
    names = {document.id: document for document in documents if document.id not in taken}
    # An id of the harness's own, such as SWE-bench's, is safe without its task. A bare number is not.
    names |= {bare: d for name, d in names.items() if not (bare := name.partition("/")[2]).isdigit()}
    by_id = {item: names[item] for item in texts if item not in found and item in names}
    reworded = [
        item
        for item, document in by_id.items()
        if texts[item] and not any(t.startswith(texts[item].removesuffix(_TRUNCATED)) for t in document.texts)
    ]
    found |= {item: document.id for item, document in by_id.items()}
    if missing := [item for item in texts if item not in found]:
        refuse_column_numbers(item for item in missing if not texts[item])
        problem = f"{len(missing):,} of the bank's {len(texts):,} items are not in the task: {some(missing)}."
        if not all(texts[item] for item in missing):
            raise InputError(
                f"{problem} The task's ids are {some((document.id for document in documents), 3)}, and the "
                "bank has no text to match these items by. Check the task, or exclude them."
            )
        if len(missing) > MAY_BE_MISSING * len(texts):
            raise InputError(
                f"{problem} No single document has their id or their text. Check the task, or exclude them."
            )
        warn(f"{problem} They are not asked.")
    if reworded:
        warn(
            f"The task has another text than the bank for {some(reworded, 3)}. They are matched by id alone: "
            "check that the data set is the same."
        )
    return found
