"""The stopping rules. Each has the methods of `sequential.Rule`."""

from dataclasses import dataclass
from math import lgamma

import numpy as np

from bayesfluid.arrays import Array
from bayesfluid.estimate.bayes import ability_link_sd, ability_sd_after
from bayesfluid.estimate.estimand import Estimand, Scope
from bayesfluid.estimate.interval import (
    SIDES,
    Estimate,
    arms,
    gap,
    normal_score,
    normal_sd,
    with_error_share,
)
from bayesfluid.estimate.measurement import Measurement
from bayesfluid.testing.sequential import SequentialTest

# A width that is out of reach is given up when twice the items would leave this share of the interval.
LITTLE_GAIN = 0.8
# A few sharp items at the start make the next few look poor. So a test of ability goes on while the items that are
# left could narrow its interval to this share.
NEAR_BEST = 2 / 3
BEST_GUESS = 0.5  # With two options.
ANY_GUESSER = 0.25  # The prior weight of a guesser whose rate is unknown, beside the bank.
FEWEST_SHARED = 10  # The answers that a verdict on two models needs, unless the difference is exact.
ROUNDING = 1e-12


def _fewest_answers(test: SequentialTest, scope: Scope) -> int:
    """Count the answers on the scope's least tested benchmark, of those that can be asked."""
    tested = [at for at in scope.benchmarks if at in test.ledger.benchmarks]
    return int(test.models[0].lengths[tested].min()) if tested else 0


@dataclass(frozen=True)
class Width:
    """Stop when the interval is this narrow, or when it clearly never will be.

    An interval of ability must be able to get there within the share `horizon` of the items.
    """

    width: float
    min_items: int = 5
    horizon: float = 1.0
    judges = None

    def _later_widths(self, test: SequentialTest, what: Estimand, estimate: Estimate) -> tuple[float, float]:
        """Foresee the width after as many items again, and the narrowest that the test could reach."""
        now = test.models[0]
        ledger = test.ledger
        scope = what.scope
        n_taken = int(ledger.n_taken[scope.benchmarks].sum())
        n_failed = int(ledger.n_skipped[scope.benchmarks].sum())
        # Failures will go on at their rate so far, which is at least this share of it.
        lasting = 1 - 1 / n_failed**0.5 if n_failed else 0.0
        if what.quantity != "ability":
            unknown = float(now.restricted(scope).weights @ (now.unknown & ~ledger.askable))
            narrowest = unknown + lasting * float(gap(estimate) - unknown)
            return narrowest + (estimate.upper - estimate.lower - narrowest) / 2**0.5, narrowest

        fit = now.fit("ability")
        remaining = ledger.open.copy()
        remaining[ledger.pending] = True
        room = max(int(self.horizon * np.count_nonzero(scope.weights)) - n_taken, 0)
        score = normal_score(now.prob)
        factor = now.widening("ability", scope).at(score)
        sds = [ability_sd_after(fit, scope, remaining, count) for count in (min(n_taken, room), room)]
        doubled, narrowest = 2 * score * np.hypot(factor * np.array(sds), ability_link_sd(fit, scope))
        return doubled + gap(estimate), narrowest + lasting * gap(estimate)

    def stop(self, test: SequentialTest, what: Estimand) -> str | None:
        if _fewest_answers(test, what.scope) < self.min_items:
            return None
        estimate = test.interval(what)
        width = estimate.upper - estimate.lower
        if width <= self.width:
            return "width"
        if test.ledger.is_failing(
            what.scope.benchmarks
        ):  # That may end the test for a reason that says more.
            return None
        doubled, narrowest = self._later_widths(test, what, estimate)
        if what.quantity == "ability" and narrowest < NEAR_BEST * width:
            return None
        return "unreachable" if narrowest > self.width and doubled >= LITTLE_GAIN * width else None


def _rules_out_guessing(now: Measurement, scope: Scope, mark: float, above: bool) -> bool:
    """Test whether the answers rule out a guesser on the other side of a mark of ability.

    A guesser gets about half of a short adaptive test right, like any model, so its ability may rest on the prior.
    The answers must be 2 / (1 - prob) times as likely under the bank, or under a guesser at another rate. By Ville's
    inequality, a guesser ever reaches that ratio with a probability of at most (1 - prob) / 2.
    """
    curves = now.bank.ability_curves
    along = scope.shares @ curves.ability
    regression = curves.prior_covariance @ along / (along @ curves.prior_covariance @ along)
    typical = curves.prior_mean + regression * (mark - along @ curves.prior_mean)
    accuracy = float(scope.weights @ curves.chance(typical))
    if not above and accuracy > BEST_GUESS:
        return True
    fit = Measurement(now.bank, now.answers.take(scope.weights[now.answers.items] > 0)).fit("accuracy")
    weight = fit.answers.weight(now.curves.kind)
    right = weight @ fit.answers.scores
    wrong = weight.sum() - right
    rates = (0.0, min(accuracy, BEST_GUESS)) if above else (accuracy, BEST_GUESS)
    rate = float(np.clip(right / weight.sum(), *rates).clip(1e-9))
    by_bank = fit.mixture.log_evidence + np.log(1 - ANY_GUESSER)
    by_any_guesser = lgamma(right + 1) + lgamma(wrong + 1) - lgamma(right + wrong + 2) + np.log(ANY_GUESSER)
    log_ratio = max(by_bank, by_any_guesser) - right * np.log(rate) - wrong * np.log1p(-rate)
    return bool(log_ratio >= np.log(2 / (1 - now.prob)))


@dataclass(frozen=True)
class PassMark:
    """Stop when the interval of the quantity that it `judges` lies on one side of the `mark`."""

    mark: float
    judges: str
    min_items: int = 5

    def passed(self, test: SequentialTest, scope: Scope) -> bool | None:
        """Return whether the model lies above the mark, or None if the answers cannot say."""
        now = test.models[0]
        if not now.lengths[scope.benchmarks].all():
            return None
        # Accuracy's interval lies within expected accuracy's, and is quicker to find.
        for quantity in dict.fromkeys([self.judges.removeprefix("expected_"), self.judges]):
            estimate = test.interval(Estimand(quantity, scope))
            if estimate.lower < self.mark <= estimate.upper:
                return None
        above = bool(estimate.lower >= self.mark)
        return (
            above if self.judges != "ability" or _rules_out_guessing(now, scope, self.mark, above) else None
        )

    def stop(self, test: SequentialTest, what: Estimand) -> str | None:
        is_ready = _fewest_answers(test, what.scope) >= self.min_items
        return "decided" if is_ready and self.passed(test, what.scope) is not None else None


@dataclass(frozen=True)
class NonInferiority:
    """Pass a difference that is surely above minus the `margin`, or else fail one that is surely below 0.

    Any of `n_tests` such tests can fail a call, so they share the error of a wrong failure. A pass needs them all.
    A rule that `judges` nothing as it goes gives its verdict at the end, from one look.
    """

    margin: float
    judges: str | None
    n_tests: int = 1

    @property
    def error_shares(self) -> tuple[float, float]:
        """The shares of their usual error that the lower end and the upper end may have."""
        return 1, 1 / self.n_tests

    def corrected(self, estimate: Estimate) -> Estimate:
        return with_error_share(estimate, *self.error_shares)

    def interval(self, test: SequentialTest, what: Estimand) -> Estimate:
        return self.corrected(test.interval(what))

    def verdict_of(self, lower: float, upper: float) -> str:
        if lower >= -self.margin - ROUNDING:
            return "pass"
        return "fail" if upper < 0 else "undecided"

    def verdict(self, test: SequentialTest, what: Estimand) -> str:
        estimate = self.interval(test, what)
        return self.verdict_of(estimate.lower, estimate.upper)

    def stop(self, test: SequentialTest, what: Estimand) -> str | None:
        return "decided" if self.judges and self.verdict(test, what) != "undecided" else None


def anytime_score(prob: float, prior_sd: float, sd: Array) -> Array:
    """Return the normal score of a posterior's interval that holds at every look at once.

    It keeps the values whose posterior density is over 1 - prob of their prior density: the prior-posterior
    ratio of Waudby-Smith and Ramdas (2020), for a normal posterior and values near the prior's centre.
    """
    return np.sqrt(2 * np.log((prior_sd / sd.clip(1e-12)).clip(1) / (1 - prob)))


@dataclass(frozen=True)
class Equivalence:
    """Stop when a difference lies within the `margin`, or on one side of 0.

    With the difference's `prior_sd`, a posterior's interval is stretched until it holds at every look.
    """

    margin: float
    judges: str
    prior_sd: float | None = None

    def interval(self, test: SequentialTest, what: Estimand) -> Estimate:
        estimate = test.interval(what)
        if self.prior_sd is None:
            return estimate
        stretch = anytime_score(estimate.prob, self.prior_sd, normal_sd(estimate)) / normal_score(
            estimate.prob
        )
        ends = estimate.ends[:, :1] + SIDES * stretch * arms(estimate)
        return Estimate(estimate.mean, ends, estimate.prob, estimate.basis, estimate.bounds)

    def verdict(self, test: SequentialTest, what: Estimand) -> str:
        estimate = self.interval(test, what)
        if n_shared(test, what.scope) < FEWEST_SHARED and estimate.lower < estimate.upper:
            return "undecided"
        if -self.margin <= estimate.lower and estimate.upper <= self.margin:
            return "equivalent"
        if estimate.lower > 0:
            return "better"
        return "worse" if estimate.upper < 0 else "undecided"

    def stop(self, test: SequentialTest, what: Estimand) -> str | None:
        return None if self.verdict(test, what) == "undecided" else "decided"


def n_shared(test: SequentialTest, scope: Scope) -> int:
    """Count the scope's items on which every model under test has a score."""
    return int((np.isfinite([now.scores for now in test.models]).all(axis=0) & (scope.weights > 0)).sum())
