"""The JSON file of a test that is under way."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bayesfluid.bank.answers import Cell
from bayesfluid.bank.bank import ItemBank, find_bank_for_resume
from bayesfluid.errors import InputError
from bayesfluid.estimate.design.draws import Pick, stored_draw
from bayesfluid.files import PathLike, expanded, replacing
from bayesfluid.testing.ledger import Ledger
from bayesfluid.testing.outcomes import read_cell
from bayesfluid.testing.sequential import SequentialTest

FORMAT_VERSION = 3
MAX_BYTES = 10**8

type State = dict[str, Any]


def write_state(path: PathLike, kind: str, bank: ItemBank, ledger: Ledger, **state: Any) -> None:
    """Write what the ledger holds, beside the `state` from which its test is made again."""
    ids = ledger.catalogue.ids
    state = {
        "bayesfluid": kind,
        "format_version": FORMAT_VERSION,
        "bank_id": bank.bank_id,
        **state,
        "picks": [[ids[pick.item], pick.draw] for pick in ledger.taken],
        "told": [[ids[item], cells] for item, cells in ledger.told.items()],
        "by_hand": ledger.by_hand,
        "clocks": ledger.clocks if any(ledger.n_drawn) else None,
    }
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(state, default=lambda value: value.tolist()), encoding="utf-8")


def _migrated(state: State) -> State:
    """Rewrite the state of formats 1 and 2, whose verdicts were about accuracy, in today's form."""
    if state["format_version"] >= 3:
        return state
    paid = state.get("paid", {})
    if state["bayesfluid"] == "head-to-head":
        told = [[item, list(zip(right, trials, strict=True))] for item, right, trials in state["told"]]
    else:
        told = [
            [item, [[right, trials, failed, paid.get(item)]]] for item, right, trials, failed in state["told"]
        ]
    return (
        {"picks": [], "clocks": None, "by_hand": False}
        | state
        | {"told": told, "settings": {"on": "accuracy"} | state["settings"]}
    )


def restore(test: SequentialTest, state: State) -> None:
    """Take the saved picks and answers again. Items that were pending will be handed out first."""
    ledger = test.ledger
    catalogue = ledger.catalogue
    for item, draw in state["picks"]:
        ledger.take(Pick(catalogue.position[item], stored_draw(draw)))
    for item, cells in state["told"]:
        at = catalogue.position[item]
        if at in ledger.told:
            raise ValueError(f"two answers to {item}")
        test.record(at, [read_cell(catalogue, at, Cell(*cell)) for cell in cells])
    if state["clocks"] is not None:
        ledger.clocks[:] = np.array(state["clocks"], float).reshape(ledger.clocks.shape)
    ledger.unsent = list(ledger.pending)
    ledger.by_hand = bool(state["by_hand"])


@contextmanager
def reading_state(path: PathLike, kind: str) -> Iterator[State]:
    """Yield what `write_state` wrote. A fault in the file, found here or in the block, is reported as damage."""
    try:
        if expanded(path).stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for a saved {kind}.")
        state = json.loads(expanded(path).read_bytes())
        if state["bayesfluid"] != kind:
            raise InputError(f"{path} is a saved {state['bayesfluid']}, not a saved {kind}.")
        if state["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was saved by a newer bayesfluid. Upgrade it.")
        yield _migrated(state)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a saved {kind}, or is damaged: {error!r}") from error


def saved_bank(bank: ItemBank, state: State, path: PathLike) -> ItemBank:
    """Return the bank that a saved test was begun on, which is `bank` or the shipped bank that it has replaced."""
    bank = find_bank_for_resume(bank, state["bank_id"])
    if state["bank_id"] != bank.bank_id:
        raise InputError(f"{path} was begun with the bank {state['bank_id']}, not with {bank.bank_id}.")
    return bank
