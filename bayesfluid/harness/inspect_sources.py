"""The sources through which a live test feeds Inspect its task and its samples."""

import asyncio
import copy
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import inspect_ai
from inspect_ai import SampleSource, Task, TaskSource, enqueue_sample, task_with
from inspect_ai._eval.loader import load_tasks, resolve_task_args  # These have no public equivalent.
from inspect_ai._util.platform import running_in_notebook
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalLog, EvalSample
from inspect_ai.model import get_model
from inspect_ai.util import registry_info

from bayesfluid.errors import BayesfluidError, InputError, some
from bayesfluid.harness.blame import blaming
from bayesfluid.harness.inspect_tasks import (
    NOT_RETRIED,
    Attempts,
    describe_task,
    guard_retries,
    parameters_of,
    reducer_of,
)
from bayesfluid.harness.loop import LiveTest
from bayesfluid.harness.reducing import Reducer
from bayesfluid.harness.resuming import without_operational
from bayesfluid.identity.documents import Document, list_documents
from bayesfluid.responses.options import choose, choose_score, listed
from bayesfluid.responses.protocol import Protocols, protocols_for
from bayesfluid.responses.readers.inspect_ai import (
    cluster_key,
    cluster_of,
    grader_failure,
    is_empty,
    item_id,
    model_name,
    protocol_of,
    score_of,
    task_name,
    text_of,
)
from bayesfluid.responses.readers.inspect_numbering import find_numbering
from bayesfluid.responses.readers.names import as_choices

SERVER_PREFIX = "openai-api/bayesfluid/"  # Makes a name Inspect's for a model of an OpenAI-compatible server.


class Late(TaskSource):
    """Makes the task once Inspect has read `.env` and set the active model, as a task's own code expects."""

    def __init__(self, make: Callable[[], Task]) -> None:
        self._make = make

    def initial_tasks(self) -> list[Task]:
        return [self._make()]


class Feed(SampleSource):
    """Hands Inspect one batch at a time, and journals each sample as it completes."""

    def __init__(self, live: LiveTest) -> None:
        self.live = live
        self.scorer = ""  # Without a name, the only one.
        self.metric: str | None = None
        self.samples: dict[str, Sample] = {}
        self.attempts: Attempts = {}
        self._running: dict[int | str | None, str] = {}
        # Inspect would only log an exception from here, so it is kept for `check`.
        self._problem: Exception | None = None
        self._finished = False

    async def next_samples(self) -> list[Sample] | None:
        try:
            trials = [] if self._problem else self.live.ask()
        except Exception as error:
            trials = []
            self._problem = error
        for item, trial in trials:
            self._running[self.samples[item].id] = item
            enqueue_sample(self.samples[item], epoch=trial + 1)
        self._finished = not trials
        return [] if trials else None

    def _record(
        self, sample_id: int | str | None, epoch: int, value: object, error: str | None, **more: Any
    ) -> None:
        try:
            if isinstance(value, dict):
                value = value[choose("metric", self.metric, value, f"Scorer {self.scorer!r}")]
            self.live.record(self._running[sample_id], score_of(value), error, epoch - 1, **more)
        except Exception as problem:
            self._problem = problem

    async def sample_complete(self, sample: EvalSample) -> None:
        attempt = self.attempts.pop((sample.id, sample.epoch), None)
        scores = sample.scores or {}
        score = scores.get(self.scorer or next(iter(scores), ""))
        error = grader_failure(score) if score else None
        value = score.value if score and not error else None
        errors = [own.message for own in (*(sample.error_retries or ()), sample.error) if own]
        if sample.error:
            error = next((message for message in reversed(errors) if NOT_RETRIED not in message), errors[-1])
            calls = [event for event in attempt[1].events if event.event == "model"] if attempt else []
            if calls and calls[-1].error:  # The sample's own error may only wrap this one.
                error = f"{calls[-1].model.removeprefix(SERVER_PREFIX)}: {calls[-1].error}"
        usages = list(sample.model_usage.values())
        if attempt and not usages:  # The last try was stopped before it asked the model.
            usages = [
                event.output.usage
                for event in attempt[1].events
                if event.event == "model" and event.output.usage
            ]
        costs = [usage.total_cost for usage in usages if usage.total_cost is not None]
        cost = sum(costs) if costs else None
        self._record(
            sample.id,
            sample.epoch,
            value,
            error,
            empty=is_empty(sample),
            cost=cost,
            **self.reply_fields(sample),
        )

    def reply_fields(self, sample: EvalSample) -> dict[str, Any]:
        """Return what the journal keeps of a sample's reply. A task's own log has it."""
        return {}

    async def sample_abandoned(self, sample: Sample, epoch: int) -> None:
        self._record(sample.id, epoch, None, "It was cancelled.")

    def check(self, logs: Sequence[EvalLog]) -> None:
        """Raise whatever ended the evaluation before the test was over."""
        if self._problem:
            raise self._problem
        if self._finished:
            return
        if not logs or logs[0].status == "cancelled":
            raise KeyboardInterrupt
        cause = logs[0].error.message if logs[0].error else f"its status is {logs[0].status!r}"
        raise BayesfluidError(f"Inspect stopped before the test was over: {cause}")


def evaluate_feed(feed: Feed, make_task: Callable[[ExitStack], Task], **arguments: Any) -> EvalLog:
    """Run one evaluation to the end of the feed's test. `make_task` opens the journal on the stack that it gets."""
    if asyncio._get_running_loop() and not running_in_notebook():  # Its public twin would raise.
        raise InputError(
            "Inspect runs an event loop of its own, and this thread already has one. Make the call in another "
            "thread, as in `await asyncio.to_thread(bf.run_questions, ...)`."
        )
    credentials = feed.live.credentials

    def begin() -> Task:
        stack.enter_context(credentials.kept_from_log("inspect_ai"))  # Inspect has only now made its handler.
        return make_task(stack)

    with credentials.kept_from_errors():
        with ExitStack() as stack, blaming("Inspect cannot run the task"):
            # Inspect would take a source for a tiny data set, and write its log after every sample.
            defaults: dict[str, Any] = {"display": "none", "log_buffer": 10}
            logs = inspect_ai.eval(
                Late(begin), fail_on_error=False, retry_on_error=feed.live.retries, **defaults | arguments
            )
        feed.check(logs)
    return logs[0]


def load_task(task: Any, arguments: dict[str, Any]) -> Task:
    """One task, from itself, its function or its name."""
    if isinstance(task, Task) and arguments:
        raise InputError("task_args cannot apply to a Task that is already made. Give its function.")
    if isinstance(task, str | os.PathLike):
        tasks = load_tasks([os.fspath(task)], arguments)
    else:
        tasks = [task(**arguments) if callable(task) else task]
    if not tasks or not isinstance(tasks[0], Task):
        raise InputError(f"Inspect finds no task in {task!r}.")
    if len(tasks) > 1:
        raise InputError(f"{task} has the tasks {some(t.name for t in tasks)}. Choose one, as file.py@name.")
    if tasks[0].sample_source is not None:
        raise InputError(f"The task {tasks[0].name!r} makes its samples as it runs, so none can be chosen.")
    return tasks[0]


def _scorer_names(task: Task) -> list[str]:
    """As in Inspect's logs, where a second `match` is `match1`."""
    names = [task_name(registry_info(scorer).name) for scorer in task.scorer or ()]
    return [f"{name}{names[:at].count(name) or ''}" for at, name in enumerate(names)]


def _match_samples(live: LiveTest, task: Task) -> dict[str, Sample]:
    """Find the bank's items, and give all of the task's samples by the ids that a log would have."""
    # Inspect numbers samples that have no id by their place in the data set, from 1.
    numbered = [
        sample.model_copy(update={"id": at}) if sample.id is None else sample
        for at, sample in enumerate(task.dataset, 1)
    ]
    samples = {item_id(task.name, str(sample.id)): sample for sample in numbered}
    if len(samples) < len(numbered):
        raise InputError(f"The samples of {task.name!r} do not all have different ids.")
    numbering = find_numbering([sample.id for sample in numbered], len(numbered), 0, task.dataset.shuffled)
    documents = [Document(name, (text_of(own),), (as_choices(own.choices),)) for name, own in samples.items()]
    offered = list_documents(live.listed, documents, **numbering.facts)
    live.match(
        offered._replace(rows={item_id(task.name, own): row for own, row in numbering.indices.items()})
    )
    return samples


class Prepared(NamedTuple):
    """A copy of a task that a `Feed` drives, and what identifies its run."""

    task: Task
    model: str
    protocol: Protocols
    setup: dict[str, Any]
    trials: int
    reducer: Reducer | None


def prepare(feed: Feed, task: Task, eval_args: Mapping[str, Any]) -> Prepared:
    """Give `feed` the task's samples and its scorer."""
    live = feed.live
    model = task.model or get_model()
    if str(model) == "none/none":
        raise InputError("Name the model to test, such as openai/gpt-4o-mini.")
    samples = _match_samples(live, task)
    feed.samples = {item: samples[name] for item, name in live.found.items()}

    benchmark = live.benchmark_of[next(iter(live.found))]
    feed.scorer = choose_score("scorer", live.options, _scorer_names(task), benchmark, f"Task {task.name!r}")
    stated = [str(facts.get("metric")).partition("/") for facts in protocols_for(live.calibrated, benchmark)]
    keys = [key for scorer, _, key in stated if scorer == feed.scorer and key]
    feed.metric = next(iter(listed(live.options.metric) or keys), None)
    facts = protocol_of(task.name, feed.scorer, feed.metric)
    metrics = [task.metrics, *(registry_info(scorer).metadata.get("metrics") for scorer in task.scorer or ())]
    key = cluster_key(parameters_of(metrics))
    live.clusters = {item: cluster_of(sample, key) for item, sample in feed.samples.items()}

    epochs = eval_args.get("epochs") or task.epochs or 1
    trials = getattr(epochs, "epochs", epochs)
    config = model.config.model_dump() | task.config.model_dump(exclude_none=True)
    setup = without_operational(model.model_args | config) | resolve_task_args(task)
    setup |= {
        "base_url": model.api.base_url,
        "version": task.version,
        "prompts": sorted(map(text_of, samples.values())),
        "epochs": trials,
    }
    steps = task.setup if isinstance(task.setup, list) else [task.setup] if task.setup else []
    return Prepared(
        task_with(
            copy.copy(task), dataset=feed, early_stopping=None, setup=[guard_retries(feed.attempts), *steps]
        ),
        model_name(str(model), model.model_args),
        {live.benchmark_of[item]: facts for item in live.found},
        setup
        | describe_task(
            task, feed.samples, [without_operational(config), resolve_task_args(task)], eval_args
        ),
        trials,
        reducer_of(getattr(epochs, "reducer", None) or task.epochs_reducer) if trials > 1 else None,
    )
