"""Adaptive tests of live models through lm-evaluation-harness."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

import pandas as pd

from bayesfluid.arguments import whole_number
from bayesfluid.bank.bank import BankLike
from bayesfluid.errors import InputError, import_extra, some
from bayesfluid.estimate.result import Result, as_frame
from bayesfluid.files import PathLike
from bayesfluid.harness.blame import blaming
from bayesfluid.harness.loop import LiveTest
from bayesfluid.harness.resuming import Describer, is_folder
from bayesfluid.harness.torch_state import Ranks, all_ranks, evaluating, seeded
from bayesfluid.identity.documents import list_documents, refuse_column_numbers
from bayesfluid.responses.options import Options, listed
from bayesfluid.responses.protocol import LOWER_IS_BETTER, Protocols, combine, protocols_for
from bayesfluid.responses.ranges import ScoreRange
from bayesfluid.responses.readers.lm_eval_results import settings_of
from bayesfluid.responses.text import as_path

if TYPE_CHECKING:
    from bayesfluid.harness.lm_eval_asking import Scoring
    from bayesfluid.harness.lm_eval_models import Subject
    from bayesfluid.harness.lm_eval_tasks import Question

LM_EVAL_ID = re.compile(r"(.+)/([0-9]+)")


class Results(dict[str, Result]):
    """The result on each benchmark of several banks. Each bank has its own scale, so there is no overall."""

    def to_dict(self) -> dict[str, Any]:
        """A flat dict for a tracker, with keys `benchmark/key`."""
        return {f"{name}/{key}": v for name, result in self.items() for key, v in result.to_dict().items()}

    def to_frame(self) -> pd.DataFrame:
        """One row a benchmark."""
        return as_frame(list(self.values()))


def _refuse_foreign_ids(live: LiveTest) -> None:
    questions = live.questions()
    unusable = [
        item for item, own in questions.items() if not own.fingerprint and not LM_EVAL_ID.fullmatch(item)
    ]
    if not unusable:
        return
    refuse_column_numbers(unusable)
    accepted = protocols_for(live.calibrated, live.benchmark_of[unusable[0]])
    packaged = [
        facts["task"] for facts in accepted if "/" in facts.get("task", "")
    ]  # As Inspect names tasks.
    cure = "For Ai2's ids, get the bank from load_ai2_bank, which brings their questions."
    if packaged:
        cure = f"Run it through Inspect, with --inspect {packaged[0]} (run_inspect in Python)."
    raise InputError(
        f"The bank's ids, such as {some(unusable[:3])}, are not lm-eval's task/doc_id, and it has no text "
        f"to match them by. {cure}"
    )


def _leaf_tasks(live: LiveTest) -> dict[str, list[str]]:
    """Each benchmark, with the leaf tasks that its ids name."""
    _refuse_foreign_ids(live)
    leaves: dict[str, dict[str, None]] = {}
    for item in live.questions():
        own = leaves.setdefault(live.benchmark_of[item], {})
        match = LM_EVAL_ID.fullmatch(item)
        if match:
            own[match[1]] = None
    return {name: list(own) for name, own in leaves.items()}


def _calibrated_shots(tests: Sequence[LiveTest], leaves: Sequence[Mapping[str, list[str]]]) -> dict[str, int]:
    """The shots of each task whose bank records them."""
    shots: dict[str, int] = {}
    for live, by_benchmark in zip(tests, leaves, strict=True):
        for benchmark, tasks in by_benchmark.items():
            count = live.calibrated.get(benchmark, {}).get("shots")
            if isinstance(count, int):
                shots |= dict.fromkeys([benchmark, *tasks], count)
    return shots


class _Plan(NamedTuple):
    """Each item's question and how it is scored, and the protocol of the run."""

    questions: dict[str, "Question"]
    scoring: dict[str, "Scoring"]
    protocol: Protocols


def _plan(live: LiveTest, built: Mapping[str, "Question"]) -> _Plan:
    from bayesfluid.harness.lm_eval_asking import choose_scoring

    with_text = any(own.fingerprint for own in live.questions().values())
    with blaming("lm-eval cannot give the text of a document"):
        documents = [question.document(name, with_text) for name, question in built.items()]
    live.match(list_documents(live.listed, documents))
    questions = {item: built[name] for item, name in live.found.items()}
    by_task = {}
    scoring = {}
    stated = []
    for item, question in questions.items():
        benchmark = live.benchmark_of[item]
        key = (benchmark, question.task.task_name)
        if key not in by_task:
            by_task[key] = choose_scoring(question, live.options, benchmark)
            metric, pipeline, is_turned = by_task[key]
            shots = question.task.get_config("num_fewshot")
            facts = {"task": benchmark, "metric": metric, "filter": pipeline.name, "shots": shots}
            stated.append((benchmark, facts | {LOWER_IS_BETTER: is_turned or None}))
        scoring[item] = by_task[key]
    live.lower_is_better = {item for item, own in scoring.items() if own.lower_is_better}
    return _Plan(questions, scoring, combine(stated))


def _run(
    live: LiveTest,
    plan: _Plan,
    built: Mapping[str, "Question"],
    subject: "Subject",
    name: str | None,
    journal: PathLike | None,
    ranks: Ranks,
) -> None:
    from lm_eval.utils import hash_string

    from bayesfluid.harness.lm_eval_asking import Examiner
    from bayesfluid.harness.lm_eval_tasks import describe_task

    needs_images = any(getattr(question.task, "MULTIMODAL", False) for question in plan.questions.values())
    if needs_images and not getattr(subject.lm, "MULTIMODAL", False):
        raise InputError("The task needs a multimodal model, such as lm-eval's 'hf-multimodal'.")
    tasks = {question.task.task_name: question.task for question in plan.questions.values()}
    setup = {}
    if journal is not None:
        prompts = [[own[0].doc, *(request.args for request in own)] for _, own in built.values()]
        setup = subject.setup() | {
            "prompts": prompts,
            "task": [describe_task(task) for task in tasks.values()],
        }
        setup["documents"] = Describer()([own[0].doc for _, own in built.values()])  # With any images.
    hashes = {item: hash_string(question.requests[0].args[0]) for item, question in plan.questions.items()}
    with live.running(journal, name or subject.name, plan.protocol, setup, hashes=hashes, ranks=ranks):
        settings = {own: settings_of(task.dump_config()) for own, task in tasks.items()}
        live.state_settings({item: settings[own.task.task_name] for item, own in plan.questions.items()})
        Examiner(subject.lm, plan.questions, plan.scoring, ranks, live.retries).drive(live)


@overload
def run_lm_eval(bank: BankLike | None, model: Any, **settings: Any) -> Result: ...
@overload
def run_lm_eval(bank: list[BankLike] | tuple[BankLike, ...], model: Any, **settings: Any) -> Results: ...
def run_lm_eval(
    bank: BankLike | list[BankLike] | tuple[BankLike, ...] | None,
    model: Any,
    *,
    model_args: str | Mapping[str, Any] | None = None,
    name: str | None = None,
    journal: PathLike | None = None,
    tasks: str | Sequence[str] | None = None,
    include_path: PathLike | None = None,
    num_fewshot: int | None = None,
    system_instruction: str | None = None,
    apply_chat_template: bool = False,
    fewshot_as_multiturn: bool = True,
    gen_kwargs: str | Mapping[str, Any] | None = None,
    confirm_run_unsafe_code: bool = False,
    metric: str | Sequence[str] | None = None,
    filter: str | Sequence[str] | None = None,
    threshold: float | None = None,
    score_range: ScoreRange | None = None,
    on_error: Literal["skip", "wrong"] | None = None,
    sync_ranks: bool = True,
    **settings: Any,
) -> Result | Results:
    """Test a model adaptively through lm-eval. Each item gets the prompt that a full run would give it.

    The caller's random state and the model's train mode are left as they were. Built requests stay in memory, so later
    calls start quickly, and an edit to a task's files or to its local data is noticed.

    Parameters
    ----------
    bank : ItemBank, path or name, or a list of these
    model : str, lm_eval.api.model.LM or transformers.PreTrainedModel
        The name of an lm-eval backend, such as "hf" or "vllm", or a model in memory.
    model_args : str or dict, optional
        The backend's arguments. For a transformers model, those of "hf", such as `tokenizer`.
    name : str, optional
        The model's name in the result and the journal. A model in memory needs one to have a journal.
    journal : path, optional
        A file that gets every answer and from which the run resumes, or a folder of such files.
    tasks : str or list of str, optional
        The tasks or groups to load, if not those that the bank's benchmarks and ids name.
    num_fewshot : int, optional
        The examples in each prompt. The default is the bank's, or else the task's. A task that sets 0 keeps it.
    include_path, system_instruction, apply_chat_template : optional
        As in lm-eval.
    fewshot_as_multiturn, gen_kwargs, confirm_run_unsafe_code : optional
        As in lm-eval.
    metric, filter : str or list of str, optional
        Which score is the answer. The default is the bank's, or else the task's only one.
    threshold : float, optional
        Count a score of at least this as right. Without it, every score must be 0 or 1, or have a range.
    score_range : (low, high), or a dict from benchmark to (low, high), optional
        The range of graded scores. The default is the bank's.
    on_error : {"skip", "wrong"}, optional
        What an item that keeps failing counts as. By default it is skipped. The items of a batch that fails are sent
        again one by one, and a grader that fails is tried again on the same reply.
    sync_ranks : bool
        Under `torch.distributed`, every rank must make this call. Pass False to call it on one rank alone.
    **settings
        `batch_size` (1), `retries` of a failing item (2), `max_failures` at which the run stops (10), `reuse` of a
        finished run's journal (False), and
        those of `AdaptiveTest`, such as `width` and `max_items`. With `baseline`, the model is gated instead:
        the settings are those of `Gate`, the bank may be None, and the result is a `GateResult`.

    Returns
    -------
    Result
        For a list of banks, a dict from benchmark to `Result`, which also has `to_dict` and `to_frame`.

    Examples
    --------
    >>> bf.run_lm_eval("arc_challenge", "hf", model_args="pretrained=gpt2", width=0.5)  # doctest: +SKIP
    """
    several = isinstance(bank, list | tuple)
    options = Options(
        metric=metric, filter=filter, threshold=threshold, score_range=score_range, on_error=on_error
    )
    tests = [
        LiveTest(one, options, **settings) for one in (bank if isinstance(bank, list | tuple) else [bank])
    ]
    benchmarks = [benchmark for live in tests for benchmark in live.bank.benchmarks]
    if not tests or len(set(benchmarks)) < len(benchmarks):
        raise InputError(f"Give banks of different benchmarks, not of {some(benchmarks) or 'none'}.")
    if several and settings.get("baseline") is not None:
        raise InputError("A gate takes one bank, or None.")
    if journal is not None and len(tests) > 1 and not is_folder(journal):
        raise InputError("Each bank has its own journal, so journal must be a folder. End it with a slash.")
    if journal is not None and not name and not isinstance(model, str):
        raise InputError("A journal belongs to one checkpoint. Name this one, such as name='run7@step1000'.")
    leaves = list(map(_leaf_tasks, tests))
    named: dict[str, list[str]] = {task: [] for task in listed(tasks)}
    wanted = [named or own for own in leaves]

    # Importing a library can draw random numbers too.
    with seeded(0, 0), tests[0].credentials.kept_from_errors():
        import_extra("lm_eval.tasks", "lm-eval")
        from bayesfluid.harness.lm_eval_models import Subject, parse_arguments
        from bayesfluid.harness.lm_eval_tasks import Prompting, build_questions, compiled_templates

        for live in tests:
            live.credentials.learn(arguments=parse_arguments(model_args))
        subject = Subject(model, model_args, tests[0].batch_size)
        how = Prompting(
            include_path=None if include_path is None else as_path(include_path).resolve(),
            metadata={} if subject.in_memory else subject.arguments,
            num_fewshot=None if num_fewshot is None else whole_number("num_fewshot", num_fewshot, 0),
            calibrated_shots=_calibrated_shots(tests, leaves),
            system_instruction=system_instruction,
            apply_chat_template=bool(apply_chat_template),
            fewshot_as_multiturn=fewshot_as_multiturn,
            gen_kwargs=parse_arguments(gen_kwargs),
            confirm_run_unsafe_code=confirm_run_unsafe_code,
        )
        with evaluating(subject.network):
            with compiled_templates():
                built = [
                    build_questions(names, how, lambda: subject.lm, subject.in_memory) for names in wanted
                ]
                plans = list(map(_plan, tests, built))
            rank = getattr(subject.lm, "rank", 0)
            ranks = all_ranks(rank) if sync_ranks else Ranks()
            for live, plan, questions in zip(tests, plans, built, strict=True):
                _run(live, plan, questions, subject, name, journal, ranks)
    results = [live.result() for live in tests]
    if not several:
        return results[0]
    return Results({part.benchmark: part for r in results for part in r.benchmarks.values() or [r]})
