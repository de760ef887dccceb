"""Gather a measurement into a `Result`, with notes on what makes it less sure than it looks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesfluid.arrays import Array
from bayesfluid.errors import warn
from bayesfluid.measure.measurement import Measurement
from bayesfluid.measure.notes import model_notes, warn_of_notes
from bayesfluid.measure.result import Result, parts_of
from bayesfluid.measure.subjects import subject_results
from bayesfluid.measure.targets import with_overall

N_NEAREST = 3
# The least welcome first. A suite reports the first that any of its benchmarks gave.
STOP_REASONS = ("exhausted", "unreachable", "max_cost", "total_items", "max_items", "decided", "width")
NOT_TESTED = ""  # In place of the reason of a benchmark that was only predicted.

_TOO_DEAR = "answered no item within its budget, so its estimates are only the prior"
_RAW = "These intervals are raw, so probably too narrow: the bank has no cross-validation for them."
_TAIL = (
    "Too few models were held out to calibrate intervals at this probability, so the tail is "
    "extrapolated from a t distribution."
)


def _place_in_pool(
    measurement: Measurement, scale: int, ability: float
) -> tuple[float, list[str], list[str]]:
    """A percentile, the nearest models, and a note if the ability is beyond them all."""
    curves = measurement.curves
    if not len(curves.pool):
        return np.nan, [], []
    others = curves.pool @ with_overall(curves.ability)[scale]
    names = measurement.bank.scoring.variables["model"].to_numpy()
    nearest = names[np.argsort(np.abs(others - ability), kind="stable")[:N_NEAREST]].tolist()
    notes = []
    if not others.min() <= ability <= others.max():
        side = "above" if ability > others.max() else "below"
        notes.append(f"lies {side} every model that the bank was calibrated on")
    return float(100 * (others < ability).mean()), nearest, notes


def _plain_count(right: float) -> float:
    return right if right % 1 else int(right)


def stop_reason(reasons: Sequence[str | None]) -> str | None:
    """The reason of several benchmarks together. None if any can go on."""
    if None in reasons:
        return None
    return next((reason for reason in STOP_REASONS if reason in reasons), None)


def make_result(
    measurement: Measurement,
    *,
    model: str | None = None,
    target: str = "ability",
    reasons: Sequence[str | None] = (),
    failed: Array | None = None,
    spent: Array | None = None,
    passed: Sequence[bool | None] = (),
    notes: Sequence[str] = (),
    subjects: Array | None = None,
) -> Result:
    """Gather a result.

    `reasons`, `failed` and `spent` have an entry a benchmark. `passed` has one a scale, and `subjects` one an item.
    `notes` are the caller's own.
    """
    curves = measurement.curves
    answers = measurement.answers
    notes = [*model_notes(measurement, model), *notes]
    if "max_cost" in reasons and not len(answers.items):
        notes.append(_TOO_DEAR)
    parts = []
    for scale, name in enumerate(measurement.scales):
        if scale < len(curves.benchmarks):
            within = slice(scale, scale + 1)
            own = answers.take(curves.benchmark[answers.items] == scale)
        else:
            within = slice(None)
            own = answers
        ability = measurement.estimate("ability", scale)
        percentile, nearest, beyond_pool = _place_in_pool(measurement, scale, ability.mean)
        widening = measurement.widening(target, scale)
        parts.append(
            Result(
                model=model,
                benchmark=name,
                stop_reason=stop_reason(reasons[within]),
                ability=ability,
                accuracy=measurement.estimate("accuracy", scale),
                expected_accuracy=measurement.estimate("expected_accuracy", scale),
                score=measurement.score(scale),
                items=curves.names(own.items),
                answers=list(
                    zip(map(_plain_count, own.right.tolist()), own.trials.astype(int).tolist(), strict=True)
                ),
                n_failed=0 if failed is None else int(failed[within].sum()),
                cost=np.nan if spent is None else float(spent[within].sum()),
                passed=passed[scale] if passed else None,
                percentile=percentile,
                nearest=nearest,
                misfit=measurement.for_accuracy.mixture.misfit,
                predicted=not len(own.items),
                intervals=widening.label(measurement.prob),
                notes=[*notes, *beyond_pool],
                target=target,
                prob=measurement.prob,
                bank_id=measurement.bank.bank_id,
                scale_id=measurement.bank.scale_id,
                _selection=measurement.selection,
                _highest_prob=widening.highest_prob,
            )
        )
    return replace(
        parts[-1],
        benchmarks={part.benchmark: part for part in parts[:-1]},
        subjects=[] if subjects is None else subject_results(measurement, subjects),
    )


def warn_about(results: Sequence[Result]) -> None:
    """One warning for each kind of note, however many models have it."""
    parts = [part for result in results for part in parts_of(result)]
    if any(part.intervals == "raw" for part in parts):
        warn(_RAW)
    if any(part.prob > part._highest_prob for part in parts):
        warn(_TAIL)
    warn_of_notes((part.model, note) for part in parts for note in part.notes)
