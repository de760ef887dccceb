"""Warn of a live run's replies that give no clear answer, and of its failures."""

from collections.abc import Sequence

from bayesfluid.errors import FAILURES, some, warn
from bayesfluid.harness.reply_text import without_thinking
from bayesfluid.responses.journal import Entry
from bayesfluid.responses.options import flag
from bayesfluid.responses.outcomes import are_many, warn_of_empty
from bayesfluid.testing.gate_wording import shortened


class RunWarnings:
    """Gives the warnings of one run. Those in `for_report` are fit for a gate's report, which may be made public."""

    def __init__(self) -> None:
        self.for_report: list[str] = []

    def give(self, message: str, cause: str = "") -> None:
        """Warn, and keep the message for the report."""
        self.for_report.append(message)
        warn(message, cause=cause)

    def of_empty(self, model: str | None, entries: Sequence[Entry], credits: Sequence[float | None]) -> None:
        """Warn if many replies were empty, and got no credit for that reason alone."""
        n_empty = sum(
            bool(entry.empty and not (entry.cut_off or entry.failed or credit))
            for entry, credit in zip(entries, credits, strict=True)
        )
        warn_of_empty(model, n_empty, len(entries))
        if are_many(n_empty, len(entries)):
            self.for_report.append(
                f"{model}: {n_empty:,} of {len(entries):,} replies are empty, and count as wrong."
            )

    def of_cut_off(self, model: str | None, entries: Sequence[Entry]) -> None:
        """Warn if many replies were cut off before they gave the answer."""
        n_cut_off = sum(bool(entry.cut_off and not entry.correct) for entry in entries)
        if are_many(n_cut_off, len(entries)):
            self.give(
                f"{model}: {n_cut_off:,} of {len(entries):,} replies were cut off at the limit on tokens before a "
                f"right answer. Raise max_tokens in {flag('model_args')}, or the server's own limit."
            )

    def of_ambiguous(self, model: str | None, entries: Sequence[Entry], *, count_as_wrong: bool) -> None:
        """Warn if any replies were too ambiguous to grade, with an example and the cures."""
        if not (ambiguous := [entry for entry in entries if entry.ambiguous]):
            return
        example = shortened(without_thinking(ambiguous[0].reply or ""))
        effect = "count as wrong" if count_as_wrong else "have no grade"
        self.give(
            f"{model}: {len(ambiguous):,} of {len(entries):,} replies are ambiguous and {effect}, such as {example!r} "
            f"to {ambiguous[0].item!r}. With {flag('system_instruction')}, ask for a last line of the form "
            f'"Answer: ...", or give a {flag("judge")}. Do the same for a baseline and its candidates.',
            FAILURES,
        )

    def of_failures(self, failures: Sequence[Entry], *, are_skipped: bool, has_journal: bool) -> None:
        """Name the items that failed. A server's error is left out of the report."""
        if not failures:
            return
        failed = some(dict.fromkeys(entry.item for entry in failures))
        message = f"{failed} failed, the last with {failures[-1].error!r}."
        if are_skipped:
            wrong = flag("on_error", "wrong")
            message += f" Intervals allow for any answers to them. To count them as wrong, give {wrong}."
        if has_journal and failures[-1].text is not None:
            again = f"To try only them again, keeping any replies, repeat the run with {flag('reuse', True)}."
            self.for_report.append(f"The model or the judge failed on {failed}. {again}")
            message += f" {again}"
        warn(message, cause=FAILURES)
