"""Gather a measurement into a `Result`, with notes on what makes it less sure than it looks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesfluid.arrays import Array
from bayesfluid.errors import warn
from bayesfluid.estimate.estimand import QUANTITIES, Estimand, Scope, all_scopes, subject_scopes
from bayesfluid.estimate.history import history_of
from bayesfluid.estimate.interval import DESIGN_BASED, RAW, rescaled
from bayesfluid.estimate.measurement import Measurement
from bayesfluid.estimate.notes import OWN_MODEL, model_notes, warn_of_notes
from bayesfluid.estimate.result import Result, SubjectResult, parts_of
from bayesfluid.parallel import one_blas_thread

N_NEAREST = 3
# A suite reports the first of these that any of its benchmarks gave.
STOP_REASONS = (
    "failures",
    "exhausted",
    "unreachable",
    "max_cost",
    "total_items",
    "max_items",
    "decided",
    "width",
)
NOT_TESTED = ""  # In place of the reason of a benchmark that was only predicted.

_TOO_DEAR = "answered no item within its budget, so its estimates are only the prior"
_RAW = "These intervals are raw, so probably too narrow: the bank has no cross-validation for them."
_TAIL = (
    "Too few models were held out to calibrate intervals at this probability, so the tail is "
    "extrapolated from a t distribution."
)


def _place_in_pool(
    now: Measurement, scope: Scope, ability: float, model: str | None
) -> tuple[float, list[str], list[str]]:
    """Return a percentile, the nearest models, and a note if the ability is beyond them all."""
    curves = now.curves
    if not len(curves.pool):
        return np.nan, [], []
    others = curves.pool @ (scope.shares @ curves.ability)
    names = now.bank.scoring.variables["model"].to_numpy()
    nearest = names[np.argsort(np.abs(others - ability), kind="stable")[:N_NEAREST]].tolist()
    notes = []
    if not others.min() <= ability <= others.max() and model not in names.tolist():
        side = "above" if ability > others.max() else "below"
        notes.append(f"lies {side} every model that the bank was calibrated on")
    return float(100 * (others < ability).mean()), nearest, notes


def stop_reason(reasons: Sequence[str | None]) -> str | None:
    """Return the reason of several benchmarks together, or None if any can go on."""
    if None in reasons:
        return None
    return next((reason for reason in (*STOP_REASONS, *reasons) if reason and reason in reasons), None)


def _accuracies(now: Measurement, scope: Scope) -> dict[str, Any]:
    """Return the fields that the result of any scope has."""
    found: dict[str, Any] = {name: now.estimate(Estimand(name, scope)) for name in QUANTITIES[1:]}
    if units := now.curves.ranges.get(scope.benchmark):
        found["score"] = rescaled(found["accuracy"], units.high - units.low, units.low)
    if now.clusters is not None:
        found["effective_items"] = float(now.item_sampling(scope).effective_items(0))
    items = now.answers.items
    return found | {"benchmark": scope.benchmark, "items": now.curves.names(items[scope.weights[items] > 0])}


def _subject_result(now: Measurement, scope: Scope) -> SubjectResult:
    found = _accuracies(now, scope)
    return SubjectResult(**found, subject=scope.subject, intervals=found["accuracy"].basis)


@one_blas_thread()
def make_result(
    now: Measurement,
    *,
    model: str | None = None,
    target: str = "ability",
    reasons: Sequence[str | None] | None = None,
    failures: Array | None = None,
    spent: Array | None = None,
    passed: Callable[[Scope], bool | None] = lambda scope: None,
    notes: Sequence[str] = (),
    subjects: Array | None = None,
) -> Result:
    """Gather a result. `reasons`, `failures` and `spent` are over (benchmark,), and `subjects` over (item,)."""
    curves = now.curves
    notes = [*model_notes(now, model), *notes]
    if reasons and "max_cost" in reasons and not len(now.answers.items):
        notes.append(_TOO_DEAR)
    if failures is None:
        failures = np.bincount(curves.benchmark[now.failed], minlength=len(curves.benchmarks))
    history = history_of(now)
    parts = []
    for scope in all_scopes(curves):
        found = _accuracies(now, scope)
        found["ability"] = now.estimate(Estimand("ability", scope))
        percentile, nearest, beyond_pool = _place_in_pool(now, scope, found["ability"].mean, model)
        own = now.answers.take(scope.weights[now.answers.items] > 0)
        right = own.right if (own.right % 1).any() else own.right.astype(int)
        by_design = found[target].basis == DESIGN_BASED
        parts.append(
            Result(
                **found,
                model=model,
                stop_reason=stop_reason([reasons[at] for at in scope.benchmarks]) if reasons else None,
                answers=list(zip(right.tolist(), own.trials.astype(int).tolist(), strict=True)),
                n_failed=int(failures[scope.benchmarks].sum()),
                cost=np.nan if spent is None else float(spent[scope.benchmarks].sum()),
                passed=passed(scope),
                percentile=percentile,
                nearest=nearest,
                misfit=now.fit("accuracy").mixture.misfit,
                predicted=not len(own.items),
                intervals=found[target].basis,
                accuracy_intervals=found["accuracy"].basis,
                notes=[*notes, *beyond_pool],
                target=target,
                prob=now.prob,
                bank_id=now.bank.bank_id,
                scale_id=now.bank.scale_id,
                _history=history,
                _highest_prob=1.0 if by_design else now.widening(target, scope).highest_prob,
            )
        )
    return replace(
        parts[-1],
        benchmarks={part.benchmark: part for part in parts[:-1]},
        subjects=[_subject_result(now, scope) for scope in subject_scopes(curves, subjects)],
    )


def warn_about(results: Sequence[Result], expected: Sequence[str] = ()) -> None:
    """Give one warning for each kind of note, however many models have it, but for the `expected` notes."""
    parts = [part for result in results for part in parts_of(result)]
    if any(part.intervals == RAW for part in parts):
        warn(_RAW)
    if any(part.prob > part._highest_prob for part in parts):
        warn(_TAIL)
    warn_of_notes((part.model, note) for part in parts for note in part.notes if note not in expected)


def warn_of_measurements(measurements: Mapping[str, Measurement], target: str) -> None:
    """Warn of what these models' results would note. Ranking a bank's own models is what it is often made for."""
    results = [make_result(now, model=name, target=target) for name, now in measurements.items()]
    warn_about(results, expected=[OWN_MODEL])
