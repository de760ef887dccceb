"""What makes a result less sure than it looks. Each note completes a sentence that starts with the model's name.

Figures that differ between models come last, in brackets, so that one warning can speak of several models.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from bayesfluid.errors import FAILURES, some, warn
from bayesfluid.estimate.measurement import Measurement
from bayesfluid.responses.ranges import SLACK

REPORTED_MISFIT = 0.5
NAMED_SYMPTOM = 0.8  # The probability, given a misfit, from which its kind is named.
NOTED_FAILURES = 0.05  # The share of the items asked from which failures are noted.
SURE = 0.85  # An item is easy for a model from this chance, and hard up to 1 minus it.
WIDE_RANGE = 2
FEWEST_SCORES = 5
UNCONVERGED = "was measured on a bank whose sampler did not converge"
OWN_MODEL = "is one of the bank's own models, so its estimates look better than they are"


def _misfit_note(now: Measurement) -> str:
    """Describe the likeliest serious misfit, and the answers that show it."""
    fit = now.fit("accuracy")
    mixture = fit.mixture
    hypothesis = mixture.likeliest_misfit
    chance = fit.curves.chance(mixture.mean[hypothesis])[now.answers.items]
    rate = mixture.lapses.rate[hypothesis, 0]
    easy = now.answers.scores[chance >= SURE]
    hard = now.answers.scores[chance <= 1 - SURE]
    missed = [f"it missed {(1 - easy).sum():.0f} of {len(easy)} easy items"] if (easy < 1).any() else []
    solved = [f"it solved {hard.sum():.0f} of {len(hard)} hard items"] if hard.any() else []
    if mixture.agreement_with(hypothesis) < NAMED_SYMPTOM:
        symptom = "gives some answers that have nothing to do with its ability, as when a run is faulty"
        counts = missed + solved
    elif rate == 0:
        symptom = "fails items that should be easy for it, as with a broken prompt or parser"
        counts = missed
    elif rate == 1:
        symptom = "solves items that should be too hard for it, as with contamination"
        counts = solved
    else:
        symptom = "answers partly at random, as when guessing"
        counts = missed + solved
    return f"probably {symptom}" + (f" ({', and '.join(counts)})" if counts else "")


def _looks_rescaled(now: Measurement) -> bool:
    """Whether scores that may run well past 1 all lie from 0 to 1, and not all at its ends."""
    ranges = [now.curves.range_of(item) for item in now.answers.items] if now.curves.ranges else []
    given = [
        own.low + (own.high - own.low) * score
        for own, score, trials in zip(ranges, now.answers.scores, now.answers.trials, strict=False)
        if own is not None and own.high >= WIDE_RANGE and trials == 1
    ]
    return (
        len(given) >= FEWEST_SCORES
        and max(given) <= 1 + SLACK
        and any(SLACK < one < 1 - SLACK for one in given)
    )


def failure_notes(n_failed: int, n_ungraded: int, n_asked: int) -> list[str]:
    """Note many failures. Of the items that failed, `n_ungraded` have no score, and the rest one from other trials."""
    many = max(NOTED_FAILURES * n_asked, min(3, n_asked), 1)
    if n_ungraded >= many:
        return [
            "could not be graded on many items, and its intervals allow for any answers to them "
            f"({n_ungraded:,} of {n_asked:,})"
        ]
    if n_failed >= many:
        return [
            "had a failed trial on many items, and its intervals allow for any outcome of one that has no score "
            f"({n_failed:,} of {n_asked:,})"
        ]
    return []


def _reach_notes(now: Measurement) -> list[str]:
    """Say which items accuracy leaves out, and which may have any score."""
    curves = now.curves
    notes = []
    if now.counted is not None:
        tested = np.isin(curves.benchmark, curves.benchmark[now.counted])
        if not now.counted[tested].all():
            counts = f"{now.counted.sum():,} of {tested.sum():,}"
            notes.append(f"has a sampled accuracy that covers only the items that could be asked ({counts})")
    elif now.unknown.any():
        cause = "was not asked a part of the benchmark that may be unlike the rest"
        if curves.extrapolated[now.unknown].all():
            cause = "has an accuracy that is extrapolated, because the bank's pool was asked items by level"
        notes.append(f"{cause}, so its interval allows any score there ({now.unknown.sum():,} items)")
    return notes


def model_notes(now: Measurement, model: str | None) -> list[str]:
    """Return the notes that hold on every benchmark."""
    scoring = now.bank.scoring
    notes = []
    if now.bank.convergence.get("problems"):
        notes.append(UNCONVERGED)
    if model in scoring.variables["model"].to_numpy().tolist():
        notes.append(OWN_MODEL)
    if now.fit("accuracy").mixture.misfit >= REPORTED_MISFIT:
        notes.append(_misfit_note(now))
    if _looks_rescaled(now):
        notes.append("has no score above 1: give scores in the bank's own units, not rescaled")
    return notes + _reach_notes(now)


def warn_of_notes(noted: Iterable[tuple[str | None, str]]) -> None:
    """Give one warning for each finding, given pairs of a model's name and a note."""
    by_finding: dict[str, dict[str | None, str]] = defaultdict(dict)
    for model, note in noted:
        by_finding[note.partition(" (")[0]][model] = note
    by_finding.pop(UNCONVERGED, None)  # Taking up the bank has warned of that.
    for finding, notes in by_finding.items():
        follows = FAILURES if "could not be graded" in finding or "failed trial" in finding else ""
        if len(notes) > 1:
            warn(f"Each of {some(notes, 3)} {finding}.", follows=follows)
        else:
            [(model, note)] = notes.items()
            warn(f"{'The model' if model is None else repr(model)} {note}.", follows=follows)
