"""The journalled loop of a live run, which every harness drives."""

import os
import shlex
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

from bayesfluid.arguments import whole_number
from bayesfluid.bank.answers import Cell
from bayesfluid.bank.bank import BankLike, find_bank_for_resume
from bayesfluid.bank.inputs import item_ids
from bayesfluid.bank.layout import check_ranges
from bayesfluid.errors import BayesfluidError, InputError, one_warning_a_cause
from bayesfluid.estimate.history import history_of
from bayesfluid.files import PathLike, expanded
from bayesfluid.harness.census import Census
from bayesfluid.harness.credentials import Credentials
from bayesfluid.harness.reducing import Reducer
from bayesfluid.harness.resuming import digest, journal_for
from bayesfluid.harness.run_warnings import RunWarnings
from bayesfluid.harness.torch_state import Ranks
from bayesfluid.identity.documents import find_documents
from bayesfluid.identity.numbering import ItemList
from bayesfluid.identity.questions import Question
from bayesfluid.parallel import watched
from bayesfluid.responses.align import list_items
from bayesfluid.responses.journal import INHERITED, RANGES, Entry, Journal, finish_journal, read_journal
from bayesfluid.responses.options import Known, Options, flag
from bayesfluid.responses.outcomes import credit, is_truth_word, number, outcome
from bayesfluid.responses.protocol import NOT_LIVE, Protocols, differences
from bayesfluid.responses.ranges import Range, range_facts
from bayesfluid.responses.table import no_answers
from bayesfluid.testing.adaptive import AdaptiveTest
from bayesfluid.testing.baseline import Answered, read_baseline
from bayesfluid.testing.gate import Gate
from bayesfluid.testing.gate_result import GateResult
from bayesfluid.testing.outcomes import as_trials
from bayesfluid.testing.sequential import SequentialTest

type Trial = tuple[str, int]  # An item, and which of its repeats this is, from 0.

LONGEST_ERROR = 1000  # So many characters of an error go into the journal.


class LiveTest:
    """An adaptive test, or with a `baseline` a gate, that hands out only the trials that its journal lacks.

    A run that `is_census` asks all `items` instead.

    A resumed run starts again from the prior, and takes answers from the journal for as long as it has
    them. Answers are told in the order asked, a whole batch at a time, so a kill changes nothing.
    """

    def __init__(
        self,
        bank: BankLike | None,
        options: Options,
        *,
        baseline: Answered | None = None,
        batch_size: int = 1,
        retries: int = 2,
        max_failures: int = 10,
        reuse: bool = False,
        is_census: bool = False,
        **settings: Any,
    ) -> None:
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.retries = whole_number("retries", retries, 0)
        self._max_failures = whole_number("max_failures", max_failures, 1)
        self._reuse = reuse
        self.is_census = is_census
        self.credentials = Credentials()
        self._baseline_file = baseline if isinstance(baseline, str | os.PathLike) else None
        lists = ("items", "exclude", "benchmarks")
        settings.update({key: item_ids(settings[key]) for key in lists if settings.get(key) is not None})
        self._settings = settings
        self._baseline = None if baseline is None else read_baseline(baseline, bank, options)
        self._test = self._new_test(bank)
        self.bank = self._test.bank
        scoring = self.bank.scoring
        self.benchmark_of = dict(zip(self.bank.items, scoring["benchmark"].to_numpy(), strict=True))
        self.listed = list_items(scoring)
        self.calibrated = self.listed.protocols
        for benchmark in settings.get("benchmarks") or self.bank.benchmarks:
            if reason := self.calibrated.get(benchmark, {}).get(NOT_LIVE):
                raise InputError(f"The bank's {benchmark} cannot be run live. {reason}")
        self.options = replace(options, known=Known.from_scoring(scoring))
        self.found: dict[str, str] = {}  # Each item's id in the harness.
        self.lower_is_better: Collection[str] = ()  # The items whose scores are turned over.
        self.clusters: Mapping[str, str] = {}
        self.facts: Mapping[str, Mapping[str, Any]] = {}  # Further fields of each item's entries.
        self.ungraded: dict[Trial, Entry] = {}  # The journal's failures that this run tries again.
        self._warnings = RunWarnings()
        self._run_settings: Mapping[str, str] = {}
        self._reducer: Reducer | None = None
        self._journal: Journal | None = None
        self._hashes: Mapping[str, str] = {}
        self._known: dict[Trial, Entry] = {}
        self._failures: dict[Trial, Entry] = {}
        self._batch: list[str] = []
        self._trials = 1
        self._told: list[Entry] = []

    def _new_test(self, bank: Any) -> AdaptiveTest | Gate | Census:
        if self.is_census:
            return Census(bank, **self._settings)
        if self._baseline is None:
            return AdaptiveTest(bank, **self._settings)
        return Gate(bank, self._baseline, **self._settings)

    def restrict(self, **settings: Any) -> None:
        """Change settings of the test, before it has begun."""
        self._settings |= settings
        self._test = self._new_test(self.bank)

    def questions(self) -> dict[str, Question]:
        """The items that may be asked, each with what the bank knows of its question."""
        given = self._settings
        wanted = set(given.get("items") or self.benchmark_of) - set(given.get("exclude") or ())
        tested = given.get("benchmarks") or self.bank.benchmarks
        known = self.listed.questions
        return {
            item: own for item, own in known.items() if item in wanted and self.benchmark_of[item] in tested
        }

    def match(self, documents: ItemList) -> None:
        """Find each item among those of `list_documents`, or refuse the run."""
        wanted = self.questions()
        self.found = find_documents(self.listed, wanted, documents)
        if len(self.found) < len(wanted):
            self.restrict(items=list(self.found))

    @contextmanager
    def running(
        self,
        journal: PathLike | None,
        model: str,
        protocol: Protocols,
        setup: Mapping[str, Any],
        *,
        hashes: Mapping[str, str] | None = None,
        trials: int = 1,
        reducer: Reducer | None = None,
        ranks: Ranks = Ranks(),  # noqa: B008  It is immutable.
    ) -> Iterator[None]:
        """Warn of a changed protocol, and hold the journal. `setup` is all else that grades depend on."""
        bank = find_bank_for_resume(self.bank, ranks.share(_bank_id_of(journal) if ranks.leads else None))
        if bank is not self.bank:
            self.bank = bank
            self.restrict()
        self._hashes = hashes or {}
        self._trials = trials
        self._reducer = reducer
        if not self.is_census:
            self._compare(protocol, prompt_hash=self._hashes)
        with ExitStack() as stack:
            if journal is not None and ranks.leads:
                # Values may be secret, so only their hashes are kept.
                given = {**setup, "threshold": self.options.threshold}
                setup = {key: digest(value) for key, value in sorted(given.items()) if value is not None}
                header = {"bank_id": self.bank.bank_id, "model": model, "protocol": protocol, "setup": setup}
                ranges = {self.benchmark_of[item]: self._range_of(item) for item in self.found}
                if any(ranges.values()):
                    header[RANGES] = {name: own for name, own in ranges.items() if own}
                self._journal = stack.enter_context(
                    journal_for(journal, header, self._reuse, self._baseline_file)
                )
            for entry in map(Entry._make, ranks.share(self._journal.entries if self._journal else [])):
                self._known[entry.item, entry.trial or 0] = entry
            self.ungraded = {trial: entry for trial, entry in self._known.items() if self._is_retried(entry)}
            self._known = {trial: entry for trial, entry in self._known.items() if trial not in self.ungraded}
            self._begin(model, ranks.share(self._journal.header.get(INHERITED, 0) if self._journal else 0))
            self._progress = Progress(
                SpinnerColumn(),
                "{task.completed:,.0f} items",
                TimeElapsedColumn(),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._row = self._progress.add_task("", total=None)
            if watched() and ranks.leads:
                stack.enter_context(self._progress)
            yield

    def _is_retried(self, entry: Entry) -> bool:
        """Tell whether to try a failure again. Under `reuse`, a journal that keeps texts and replies retries them."""
        keeps_reply = entry.text is not None
        return bool(entry.again) or (self._reuse and keeps_reply and entry.failed and not entry.ambiguous)

    def _journal_history(self, describe: Callable[[SequentialTest], Mapping[str, Any]]) -> None:
        """Journal how items are chosen. A census chooses none."""
        if self._journal and not isinstance(self._test, Census):
            self._journal.append_history(describe(self._test.core))

    def _begin(self, model: str, n_inherited: int) -> None:
        """Make the test, and journal how it chooses items.

        The first `n_inherited` answers are of a run whose chances are unknown. They are told at once, and that run
        goes on under the method that was then the default.
        """
        if n_inherited and self._baseline is None:
            self._settings.setdefault("method", "bayes")
        if self.clusters and self._settings.get("clusters") is None:
            self._settings["clusters"] = dict.fromkeys(self.bank.items, "") | dict(self.clusters)
        self.restrict()
        self._test.model = model
        earlier = dict.fromkeys(item for item, _ in list(self._known)[:n_inherited] if item in self.found)
        self._batch = [
            item for item in earlier if all((item, trial) in self._known for trial in range(self._trials))
        ]
        self._journal_history(_method_of)

    def _range_of(self, item: str) -> Range | None:
        return credit(None, None, self.options.range_of(item), item in self.lower_is_better)[1]

    def _compare(self, protocol: Protocols, **facts: Mapping[str, str]) -> None:
        """Warn of all in which this run differs from the bank's, or from the baseline's."""
        planned = no_answers(
            list(self.found),
            benchmarks=[self.benchmark_of[item] for item in self.found],
            facts={name: [own.get(item, "") for item in self.found] for name, own in facts.items()}
            | range_facts(list(map(self._range_of, self.found))),
            protocols=protocol,
        )
        if protocol:
            check_ranges(self.bank.scoring, planned)
        for sentence in differences(self.bank.scoring, planned):
            self._warnings.give(sentence)

    def state_settings(self, run_settings: Mapping[str, str]) -> None:
        """Give each item's settings of the harness, from `dump_settings`, to be compared and journalled."""
        self._run_settings = run_settings
        self._compare({}, run_settings=run_settings)

    def ask(self) -> list[Trial]:
        """What to run next, or nothing if the test is over. Every trial must then be recorded."""
        while True:
            trials = [(item, trial) for item in self._batch for trial in range(self._trials)]
            known = {trial: self._known[trial] for trial in trials if trial in self._known}
            self._failures |= {
                trial: entry for trial, entry in known.items() if entry.failed and not entry.ambiguous
            }
            self.check()
            waiting = [trial for trial in trials if trial not in known]
            if waiting:
                return waiting
            for item in self._batch:
                self._tell(item)
            if self._batch:
                self._journal_history(partial(_last_picks, len(self._batch)))
            self._batch = self._test.ask(self.batch_size)
            if not self._batch:
                self.check(most=min(self._max_failures, len(self._told) // self._trials))
                return []

    def _tell(self, item: str) -> None:
        entries = [self._known[item, trial] for trial in range(self._trials)]
        cells = [Cell(self._counted(entry), 1, bool(entry.failed), entry.cost) for entry in entries]
        scored = [cell.right for cell in cells if cell.right is not None]
        cell = as_trials(cells)
        if self._reducer and scored:
            reduced = self._reducer.reduced(cell, scored, self._range_of(item))
            cell = (
                reduced if self._baseline is None else cell
            )  # A gate keeps the trials, as its baseline does.
        self._test.tell(item, cell)
        self._told += entries
        self._progress.advance(self._row)

    def _counted(self, entry: Entry) -> float | None:
        """An entry's credit, from 0 to 1, or None if it does not count."""
        if entry.failed and self.options.on_error:
            return None if self.options.on_error == "skip" else False
        return outcome(entry.given, within=self._range_of(entry.item))

    def record(
        self,
        item: str,
        score: object,
        error: str | None = None,
        trial: int = 0,
        *,
        empty: bool = False,
        cost: float | None = None,
        has_metric: bool = True,
        reply: str | None = None,
        cut_off: bool = False,
        ambiguous: bool = False,
    ) -> None:
        """Journal a trial's score, or the error that is left after its retries.

        An item that its task leaves out of the metric has no score, and has not failed.
        """
        try:
            right, within = credit(
                score, self.options.threshold, self.options.range_of(item), item in self.lower_is_better
            )
        except InputError as problem:
            raise InputError(f"Item {item!r}: {problem}") from None
        if ambiguous:
            right, error = None, "The reply is ambiguous."
        if right is None and error is None and has_metric:
            error = "It has no valid score."
        failed = error is not None
        graded = None
        if within and right is not None:
            graded = within[int(right)] if is_truth_word(str(score)) else number(score)
        entry = Entry(
            item,
            self.benchmark_of[item],
            None if within or right is None else bool(right),
            failed,
            error and self.credentials.hide(error)[:LONGEST_ERROR],
            prompt_hash=self._hashes.get(item),
            trial=trial or None,
            empty=empty or None,
            score=graded,
            cost=cost,
            cluster=self.clusters.get(item) or None,
            reply=reply and self.credentials.hide(reply),
            cut_off=cut_off or None,
            ambiguous=ambiguous or None,
            **self.facts.get(item, {}),
        )
        self._known[item, trial] = entry
        if failed and not ambiguous:
            self._failures[item, trial] = entry
        if self._journal:
            self._journal.append(entry)

    def check(self, most: int | None = None) -> None:
        """Stop the run if too many items have failed, and let a resumed run try them again."""
        failed = {item for item, _ in self._failures}
        if not failed or len(failed) < (most or self._max_failures):
            return
        entries = list(self._failures.values())
        if self._journal:
            for entry in entries:
                self._journal.append(entry._replace(again=True))
        kept = "The answers so far are in the journal. " if self._journal else ""
        more = f", or allow more with {flag('max_failures')}" if len(failed) >= self._max_failures else ""
        raise BayesfluidError(
            f"Stopped because {len(failed):,} items failed. The last was {entries[-1].item!r}: "
            f"{entries[-1].error}\n{kept}Fix the cause and run again{more}."
        )

    def replies(self) -> dict[str, str]:
        """Return the reply to each item, from a trial that was wrong if there is one."""
        told = sorted(self._told, key=lambda entry: entry.correct is False)
        return {entry.item: entry.reply for entry in told if entry.reply is not None}

    def _warn_of_answers(self) -> None:
        model = self._test.model
        self._warnings.of_empty(model, self._told, list(map(self._counted, self._told)))
        self._warnings.of_cut_off(model, self._told)
        self._warnings.of_ambiguous(model, self._told, count_as_wrong=self.options.on_error == "wrong")
        failures = list(self._failures.values())
        are_skipped = any(self._counted(entry) is None for entry in failures)
        self._warnings.of_failures(failures, are_skipped=are_skipped, has_journal=bool(self._journal))

    @one_warning_a_cause()
    def result(self) -> Any:
        """Finish the journal, and return the `Result` or the `GateResult` with any warnings about the run."""
        if self._journal:
            items = defaultdict(list)
            for item in dict.fromkeys(entry.item for entry in self._journal.entries):
                items[self._run_settings.get(item, "")].append(item)
            finish_journal(
                self._journal.path, run_settings=items, reducer=self._reducer and self._reducer.name
            )
            if self.is_census:
                path = shlex.quote(str(self._journal.path))
                print(f"To gate a model against these answers, give --baseline {path}", file=sys.stderr)
        if self._reducer:
            self._reducer.warn_of_difference(is_gate=self._baseline is not None)
        self._warn_of_answers()
        result = self._test.result()
        if isinstance(result, GateResult):
            return replace(result, warnings=self._warnings.for_report)
        return result


def _method_of(test: SequentialTest) -> dict[str, Any]:
    return history_of(test.models[0])._replace(clusters=None)._asdict()


def _last_picks(count: int, test: SequentialTest) -> dict[str, Any]:
    return {"picks": [(test.ledger.catalogue.ids[item], draw) for item, draw in test.ledger.taken[-count:]]}


def _bank_id_of(journal: PathLike | None) -> str | None:
    """None for a journal that is yet to be begun. Opening it reports any other fault."""
    if journal is not None and expanded(journal).is_file():
        with suppress(InputError):
            return read_journal(journal)[0].get("bank_id")
    return None
