"""Test a model that the bank has not seen by every selection method, and record how far off it was."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from bayesfluid.adaptive.anchors import least_variance
from bayesfluid.adaptive.ledger import Ledger
from bayesfluid.adaptive.loop import Loop
from bayesfluid.adaptive.policies.base import Aim
from bayesfluid.adaptive.policies.variance import LeastVariance
from bayesfluid.arrays import Array
from bayesfluid.bank.answers import Recorded
from bayesfluid.bank.bank import ItemBank
from bayesfluid.measure.belief import Belief
from bayesfluid.measure.measurement import Measurement
from bayesfluid.measure.misfit import without_misfit
from bayesfluid.measure.posterior import fit_posterior
from bayesfluid.measure.targets import abilities, accuracies, item_weights, with_overall
from bayesfluid.measure.widening import SELECTIONS, TARGETS

LENGTHS = (0, 5, 12, 25, 50, 100, 200)  # Items a benchmark. At 0, it is predicted from the others.
# Only about half of a test's items count for the check of ability, so a test of ability runs on.
LONGEST = {"accuracy": 200, "ability": 440}
CONTEXT = 100  # Answers on other benchmarks that a test starts from.
BATCH_SHARE = 3  # A batch is one in so many of the items asked so far. Growing batches save time.
FIRST_BATCH = 3
FEW_ANSWERS = 0.25  # A model that answered a smaller share of the items is tested on a bank of those alone.

type Believe = Callable[[Measurement], list[Belief]]


class Errors(NamedTuple):
    """One model's errors. They are NaN where a length could not be tested.

    `z` (selection, target, scale, length) is the truth minus the estimate, in raw standard deviations.
    `error` (selection, scale, length) is the estimate of accuracy minus the truth.
    `random_error` (scale, length) is the mean absolute error of the plain mean of random items.
    """

    z: Array
    error: Array
    random_error: Array


def _incautious_accuracy(weights: Array, now: Measurement) -> list[Belief]:
    """Held-out models are mostly healthy, so factors that were fitted to cautious sds would undo the caution."""
    return accuracies(now.for_accuracy, weights, cautious=False)


def _unasked(sizes: Array) -> Array:
    """The finite-population factor 1 - k / N, over (benchmark, length), for benchmarks of these `sizes`."""
    return (1 - LENGTHS / sizes.clip(1)[:, None]).clip(0)


class HeldOut:
    """Replays on one bank, for the benchmarks `tested`.

    Accuracy is checked against all of a model's answers. Ability has no such truth: a test's answers in one
    half of the items are checked against the estimate from the other half, and both variances count.
    """

    def __init__(self, bank: ItemBank, tested: Sequence[str]) -> None:
        self._bank = bank
        self._curves = bank.curves
        self._tested = [bank.benchmarks.index(name) for name in tested]
        self._scales = [*self._tested, len(bank.benchmarks)] if len(tested) > 1 else self._tested
        self._anchors: dict[bytes, Array] = {}

    def _adaptive_order(self, model: Recorded, allowed: Array, target: str, context: Array) -> Array:
        ledger = Ledger(self._curves, allowed, max_items=LONGEST[target])
        loop = Loop(ledger, LeastVariance(self._bank, ledger, Aim(target)))
        loop.tell_recorded(context, model)
        order: list[int] = []
        while asked := loop.ask(self._batch_size(len(order)), self._tested):
            loop.tell_recorded(asked, model)
            order += asked
        return np.array(order)

    def _batch_size(self, n_asked: int) -> int:
        if n_asked >= LENGTHS[-2] * len(self._tested):
            return n_asked
        return max(n_asked // BATCH_SHARE, FIRST_BATCH * len(self._tested))

    def _order(self, model: Recorded, allowed: Array, selection: str, context: Array) -> Array:
        """The `allowed` items that a selection method asks, in its order."""
        if selection in TARGETS:
            return self._adaptive_order(model, allowed, selection, context)
        if selection == "random":
            return np.random.default_rng(zlib.crc32(model.model.encode())).permutation(
                np.flatnonzero(allowed)
            )
        key = allowed.tobytes()
        if key not in self._anchors:
            anchors = [
                least_variance(self._bank.accuracy_curves, at, allowed, LONGEST["ability"])
                for at in self._tested
            ]
            self._anchors[key] = np.concatenate(anchors)
        return self._anchors[key]

    def _beliefs(
        self, model: Recorded, order: Array, context: Array, believe: Believe
    ) -> dict[tuple[int, int], Belief]:
        """What is believed on each scale after each of `LENGTHS`, by the positions of both."""
        benchmark = self._curves.benchmark[order]
        rank = np.zeros(len(order), int)  # Each item's place within its benchmark.
        for at in self._tested:
            rank[benchmark == at] = np.arange((benchmark == at).sum())
        sizes = np.bincount(benchmark, minlength=len(self._curves.benchmarks))
        sizes = np.append(sizes, sizes[self._tested].min())
        rows = [(row, scale) for row, scale in enumerate(self._scales) if sizes[scale]]

        found = {}
        for row, scale in rows:
            others = order[(benchmark != scale) & (rank < CONTEXT)] if scale in self._tested else order[:0]
            found[row, 0] = believe(Measurement(self._bank, model.answers_to(np.append(context, others))))[
                scale
            ]
        in_turn = order[np.argsort(rank, kind="stable")]
        earlier = None
        for step, length in enumerate(LENGTHS[1:], 1):
            if length > sizes.max():
                break
            answers = model.answers_to(np.append(context, in_turn[: (rank < length).sum()]))
            now = Measurement(self._bank, answers, earlier=earlier)
            beliefs = believe(now)
            found |= {(row, step): beliefs[scale] for row, scale in rows if sizes[scale] >= length}
            earlier = now
        return found

    def _random_errors(self, weights: Array, scores: Array) -> Array:
        """Of k random items of N, sqrt(2 / pi * variance * N / (N - 1) * (1 - k / N) / k), over (scale, length)."""
        weights = weights[self._tested]
        sizes = np.count_nonzero(weights, axis=1)
        spread = (weights @ scores**2 - (weights @ scores) ** 2).clip(0) * sizes / (sizes - 1).clip(1)
        variance = spread[:, None] * _unasked(sizes) / np.maximum(LENGTHS, 1)
        variance = np.vstack([variance, variance.mean(axis=0) / len(variance)])[: len(self._scales)]
        return np.sqrt(2 / np.pi * variance)

    def errors(self, model: Recorded) -> Errors:
        curves = self._curves
        answered = model.trials > 0
        tested = answered & curves.membership[self._tested].any(axis=0)
        untested = np.flatnonzero(answered & ~tested)
        context = untested[np.argsort(curves.shuffled[untested])[:CONTEXT]]
        weights = item_weights(curves, answered)
        scores = np.nan_to_num(model.scores)
        truth = (weights @ scores)[self._scales]
        first_half = tested & (curves.shuffled % 2 == 0)
        second_half = model.answers_to(np.flatnonzero(tested & ~first_half))
        view = self._bank.ability_curves
        references = abilities(view, second_half, without_misfit(fit_posterior(view, second_half)))

        z = np.full((len(SELECTIONS), len(TARGETS), len(self._scales), len(LENGTHS)), np.nan)
        error = np.full((len(SELECTIONS), len(self._scales), len(LENGTHS)), np.nan)
        for method, selection in enumerate(SELECTIONS if first_half.any() else ()):
            order = self._order(model, tested, selection, context)
            of_ability = self._beliefs(
                model, order[first_half[order]], context, methodcaller("belief", "ability")
            )
            for (row, step), belief in of_ability.items():
                reference = references[self._scales[row]]
                z[method, 0, row, step] = (reference.mean - belief.mean) / np.hypot(belief.sd, reference.sd)
            of_accuracy = self._beliefs(model, order, context, partial(_incautious_accuracy, weights))
            for (row, step), belief in of_accuracy.items():
                if belief.rest:
                    z[method, 1, row, step] = belief.standardised_error(truth[row])
                    error[method, row, step] = belief.mean - truth[row]
        return Errors(z, error, np.where(np.isnan(error[0]), np.nan, self._random_errors(weights, scores)))


def _on_own_items(bank: ItemBank, model: Recorded) -> tuple[ItemBank, Recorded]:
    """Both without the items that the model did not answer, but for one of each benchmark."""
    kept = model.trials > 0
    kept[[members[0] for members in bank.curves.members]] = True
    ids = bank.scoring.indexes["item"][kept]
    groups = {name: group.isel(item=group.indexes["item"].isin(ids)) for name, group in bank.groups.items()}
    return ItemBank(groups), Recorded(model.model, model.right[kept], model.trials[kept], model.failed[kept])


def _for_whole_benchmarks(errors: Errors, answered: Array, membership: Array) -> Errors:
    """A model that answered n of N items was checked on those alone, which a test of k items soon exhausts.

    Its errors are scaled by sqrt((1 - k / N) / (1 - k / n)), which is exact for random items.
    """
    of_all, of_own = (
        with_overall(_unasked(members.sum(axis=1))) for members in (membership, membership & answered)
    )
    factor = np.sqrt(np.divide(of_all, of_own, out=np.ones_like(of_all), where=of_own > 0))
    return errors._replace(error=factor * errors.error, random_error=factor * errors.random_error)


def held_out_errors(tested: Sequence[str], job: tuple[ItemBank, list[Recorded]]) -> list[Errors]:
    """For some models that a bank has not seen. This module loads no PyMC, so another process starts on it quickly."""
    bank, models = job
    held_out = HeldOut(bank, tested)
    membership = bank.curves.membership[[bank.benchmarks.index(name) for name in tested]] > 0
    found = []
    for model in models:
        answered = model.trials > 0
        if answered.mean() < FEW_ANSWERS:
            own_bank, own_answers = _on_own_items(bank, model)
            errors = HeldOut(own_bank, tested).errors(own_answers)
        else:
            errors = held_out.errors(model)
        found.append(_for_whole_benchmarks(errors, answered, membership))
    return found
