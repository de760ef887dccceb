"""Have Inspect put a table of questions to a model, and grade the replies."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSample, transcript
from inspect_ai.model import GenerateConfig, Model, ModelOutput, get_model
from inspect_ai.scorer import Score, Scorer, Target, accuracy, model_graded_fact, model_graded_qa, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver

from bayesfluid.errors import BayesfluidError, InputError, import_extra
from bayesfluid.harness.answer_keys import grade_reply
from bayesfluid.harness.blame import blaming
from bayesfluid.harness.credentials import Credentials, basic_token
from bayesfluid.harness.inspect_sources import SERVER_PREFIX, Feed, evaluate_feed
from bayesfluid.harness.inspect_tasks import guard_retries
from bayesfluid.harness.loop import LiveTest
from bayesfluid.harness.question_files import BENCHMARK, Row
from bayesfluid.harness.reply_text import without_thinking
from bayesfluid.harness.resuming import without_operational
from bayesfluid.responses.options import flag

# Inspect waits 3 s after a refusal and then twice as long each time, so it bears with a rate limit for 3 minutes.
RATE_LIMIT_RETRIES = 6
KEY_VARIABLE = "BAYESFLUID_API_KEY"
JUDGE_KEY_VARIABLE = "BAYESFLUID_JUDGE_API_KEY"
_OF_A_SERVER = ("api_key", "default_headers", "default_query", "extra_headers")
NO_KEY = "no-key"  # The client insists on some key.


def _server_arguments(base_url: str, key: str) -> dict[str, Any]:
    """Describe an OpenAI-compatible server to Inspect, with any credentials moved out of its URL."""
    try:
        parts = urlsplit(base_url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError("A server's URL must look like http://localhost:8000/v1.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    arguments: dict[str, Any] = {
        "base_url": f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}",
        "api_key": key or NO_KEY,
        "default_query": dict(parse_qsl(parts.query)),
        # The client would take these from OpenAI's variables of the environment.
        "organization": "",
        "project": "",
    }
    if token := basic_token(base_url):
        arguments["default_headers"] = {"Authorization": f"Basic {token}"}
    return arguments


class Endpoint(NamedTuple):
    """A model of one of Inspect's providers or, with a `base_url`, of an OpenAI-compatible server.

    A server gets no provider's key, but only one from `arguments` or from `key_variable` in the environment.
    """

    name: str
    base_url: str | None
    arguments: Mapping[str, Any]
    key_variable: str = KEY_VARIABLE

    def for_judge(self, name: str, base_url: str | None) -> "Endpoint":
        """Place a judge. It shares this model's credentials only if it is on the same server."""
        if self.base_url is not None and base_url in (None, self.base_url):
            shared = {key: own for key, own in self.arguments.items() if key in _OF_A_SERVER}
            return Endpoint(name, self.base_url, shared)
        return Endpoint(name, None if base_url == "none" else base_url, {}, JUDGE_KEY_VARIABLE)

    def open(self, credentials: Credentials, timeout: int, retries: int) -> Model:
        """Get the model, with limits on a call's time and its retries. Inspect's own default is to try for ever."""
        limits = {
            "attempt_timeout": timeout,
            "max_transient_retries": retries,
            "max_retries": retries + RATE_LIMIT_RETRIES,
        }
        config = {key: own for key, own in self.arguments.items() if key in GenerateConfig.model_fields}
        others = {key: own for key, own in self.arguments.items() if key not in config}
        if "base_url" in others:
            raise InputError(f"Give the server as {flag('base_url')}, and not among the model's arguments.")
        if "api_key" in others:
            others["api_key"] = str(others["api_key"])
        name = self.name
        if self.base_url is not None:
            import_extra("openai", "inspect")
            key = os.environ.get(self.key_variable, "").strip()
            credentials.learn(key=key)
            others = _server_arguments(self.base_url, key) | others
            name = SERVER_PREFIX + name
        elif "/" not in name:
            raise InputError(
                f"Name the provider of {name!r}, as in openai/{name}, or give its server's --base-url."
            )
        with blaming(f"Inspect cannot use the model {self.name!r}"):
            model = get_model(
                name, config=GenerateConfig.model_validate(limits | config), memoize=False, **others
            )
        model.model_args = {}  # Inspect has used them, and would now only log them. A kill leaves that log behind.
        return model

    def advice(self, error: str) -> str:
        """Name the likely cure of an error that this model's server gave, or return ""."""
        if self.base_url is None or f" {self.name}: " not in error:
            return ""
        if "Error code: 401" in error:
            return f"This server's key is read from {self.key_variable} in the environment."
        if "Error code: 404" in error or "Connection error" in error:
            return "Check the model's name, and that the server runs at that URL, which usually ends in /v1."
        return ""


def _is_cut_off(output: ModelOutput) -> bool:
    return bool(output.choices) and output.stop_reason in ("max_tokens", "model_length")


class _QuestionFeed(Feed):
    """A feed whose journal keeps the replies."""

    def reply_fields(self, sample: EvalSample) -> dict[str, Any]:
        return {
            "reply": sample.output.completion if sample.output.choices else None,
            "cut_off": _is_cut_off(sample.output),
            "ambiguous": any((own.metadata or {}).get("ambiguous") for own in (sample.scores or {}).values()),
        }


def _ask_once(live: LiveTest, items: list[str]) -> Solver:
    """Make the step that asks the model, unless the journal has a reply that a judge failed to grade."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        entry = live.ungraded.get((items[int(state.sample_id) - 1], state.epoch - 1))
        if entry is None or entry.reply is None:
            return await generate(state)
        stop: Any = "max_tokens" if entry.cut_off else "stop"
        state.output = ModelOutput.from_content(str(state.model), entry.reply, stop)
        return state

    @solver(name="ask_once")
    def ask_once() -> Solver:
        return solve

    return ask_once()


async def _by_key(state: TaskState, target: Target) -> Score:
    output = state.output
    grade = grade_reply(output.completion, target.target, state.input_text, is_cut_off=_is_cut_off(output))
    return Score(value=int(bool(grade)), metadata={"ambiguous": grade is None})


async def _by_judge(judging: Scorer, state: TaskState, target: Target) -> Score | None:
    """Show a judge the reply without its thinking, and take a grade only from a judge that finished."""
    whole = state.output
    if not (reply := without_thinking(whole.completion)):
        return Score(value=0)
    state.output = ModelOutput.from_content(whole.model, reply)
    try:
        score = await judging(state, target)
    finally:
        state.output = whole
    verdict = [event.output for event in transcript().events if event.event == "model"][-1]
    if _is_cut_off(verdict):
        return Score.unscored(reason="grader_failed", explanation="It was cut off at its limit on tokens.")
    if "grade" not in without_thinking(verdict.completion).casefold():
        return Score.unscored(reason="grader_failed", explanation=f"It gave no grade: {verdict.completion}")
    return score


def _scorer(judge: Model | None, rubric: str | None) -> Scorer:
    """Grade by the answer key, or have a judge compare the reply with it, or apply a rubric."""
    judging = judge and (model_graded_qa if rubric else model_graded_fact)(model=judge)

    async def score(state: TaskState, target: Target) -> Score | None:
        return await (_by_judge(judging, state, target) if judging else _by_key(state, target))

    @scorer(metrics=[accuracy()], name="reply_grade")
    def reply_grade() -> Scorer:
        return score

    return reply_grade()


def _sample(number: int, row: Row, *, is_judged: bool, rubric: str | None) -> Sample:
    """Make a sample. A judge gets one text as its target, which holds any rubric."""
    if not is_judged:
        return Sample(row.question, id=number, target=list(row.answers))
    answer = "\nOr, equally right: ".join(row.answers)
    if rubric:
        answer = f"{rubric}\n\nThe reference answer is: {answer}" if answer else rubric
    return Sample(row.question, id=number, target=answer)


def ask_questions(
    live: LiveTest,
    rows: Mapping[str, Row],
    tested: Endpoint,
    judge: Endpoint | None,
    *,
    rubric: str | None,
    repeats: int,
    timeout: int,
    running: Callable[[dict[str, Any]], AbstractContextManager[None]],
) -> None:
    """Run a live test on each item's row. `running` opens its journal, given what identifies the two models."""
    feed = _QuestionFeed(live)
    feed.samples = {
        item: _sample(number, row, is_judged=judge is not None, rubric=rubric)
        for number, (item, row) in enumerate(rows.items(), 1)
    }

    def make_task(stack: ExitStack) -> Task:
        # A sample that gets no reply is also tried again as a whole, which one that fails in the judge is not.
        model = tested.open(live.credentials, timeout, min(live.retries, 1))
        grader = judge.open(live.credentials, timeout, live.retries) if judge else None
        arguments = {key: own for key, own in tested.arguments.items() if key not in _OF_A_SERVER}
        setup = {
            "model": tested.name,
            "model_args": sorted(without_operational(arguments).items()),
            "base_url": model.api.base_url,
            "judge_base_url": grader.api.base_url if grader else None,
        }
        stack.enter_context(running(setup))
        guard = guard_retries(feed.attempts)
        return Task(
            feed,
            setup=guard,
            solver=_ask_once(live, list(rows)),
            scorer=_scorer(grader, rubric),
            model=model,
            epochs=repeats,
            name=BENCHMARK,
        )

    # Inspect's log would hold whatever a server echoes, so it gets no samples and is not kept.
    with TemporaryDirectory(prefix="bayesfluid-") as folder:
        quiet = {"log_dir": folder, "log_samples": False, "log_realtime": False, "ctl_server": False}
        at_once = dict.fromkeys(["max_samples", "max_connections"], live.batch_size)
        try:
            evaluate_feed(feed, make_task, model=None, log_level="error", **quiet, **at_once)
        except BayesfluidError as error:
            if advice := tested.advice(str(error)) or (judge and judge.advice(str(error))):
                raise BayesfluidError(f"{error}\n{advice}") from None
            raise
