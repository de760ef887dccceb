"""Load lm-eval's tasks, and build every document's requests as a full run does.

lm-eval draws few-shot examples from one generator, document after document. So a document gets the prompt of
a full run only if the requests of all documents are built, which its own `samples=` does not do.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import lru_cache
from glob import glob
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval.defaults import DEFAULT_OTHER_SEED, DEFAULT_RANDOM_SEED
from lm_eval.tasks import TaskManager
from lm_eval.utils import env

from bayesfluid.errors import InputError, some, warn
from bayesfluid.harness.blame import blaming
from bayesfluid.harness.resuming import Describer, digest
from bayesfluid.harness.torch_state import seeded
from bayesfluid.identity.documents import Document
from bayesfluid.responses.options import flag
from bayesfluid.responses.readers.lm_eval import choices_of, item_id, question_of

KEPT = 8  # So many sets of built tasks stay in memory, for the next call from a training loop.


@dataclass(frozen=True, kw_only=True)
class Prompting:
    """The arguments of `simple_evaluate` that decide which tasks there are and what their requests hold."""

    include_path: Path | None
    metadata: Mapping[str, Any]
    num_fewshot: int | None
    calibrated_shots: Mapping[str, int]  # By task, the bank's. They hold unless `num_fewshot` is given.
    system_instruction: str | None
    apply_chat_template: bool
    fewshot_as_multiturn: bool
    gen_kwargs: Mapping[str, Any]
    confirm_run_unsafe_code: bool


class Question(NamedTuple):
    """A document of a task, and its requests."""

    task: Any
    requests: list[Any]

    def document(self, name: str, with_text: bool) -> Document:
        """For matching. Wordings take time to render, and only a bank with texts needs them."""
        if not with_text:
            return Document(name)
        doc = self.requests[0].doc
        texts = tuple(
            text for text in (question_of(doc), self.task.doc_to_text(doc)) if isinstance(text, str)
        )
        offered = self.task.doc_to_choice(doc) if self.task.get_config("doc_to_choice") else ()
        return Document(name, texts, (choices_of(doc), tuple(map(str, offered))))


_built: dict[str, tuple[str, dict[str, Question]]] = {}  # With the stamp of the files of their data.


@contextmanager
def compiled_templates() -> Iterator[None]:
    """lm-eval compiles a Jinja template anew at each use, which is most of the time that building takes."""
    original = env.from_string
    env.from_string = lru_cache(original)
    try:
        yield
    finally:
        env.from_string = original


@lru_cache(KEPT)
def _full_index(folder: Path | None, metadata: str, _stamps: str) -> Any:
    return TaskManager(include_path=folder, metadata=json.loads(metadata))


def describe_task(task: Any) -> Any:
    """Describe all that decides how a task grades: its configuration, with its version and filters, and its code."""
    config = dict(vars(task.config))
    # Where the data lie does not matter, as the documents are hashed. lm-eval adds the model's arguments to metadata.
    config |= {"dataset_kwargs": None, "metadata": (config.get("metadata") or {}).get("version")}
    return Describer(grades=True)(
        [config, type(task), task.VERSION, task._metric_fn_list, version("lm_eval")]
    )


def _stamp(files: Iterable[Path]) -> str:
    return digest([(file, file.stat().st_mtime_ns) for file in files if file.is_file()])


def _data_files(named: object) -> list[Path]:
    """List the paths in a data set's `data_files`, which is a pattern, or lists or dicts of those."""
    if isinstance(named, Mapping | list):
        return [
            path
            for own in (named.values() if isinstance(named, Mapping) else named)
            for path in _data_files(own)
        ]
    return sorted(map(Path, glob(named))) if isinstance(named, str) else []  # noqa: PTH207  It may be absolute.


def _stamp_data(questions: Mapping[str, Question]) -> str:
    tasks = dict.fromkeys(question.task for question in questions.values())
    return _stamp(
        _data_files([(task.get_config("dataset_kwargs") or {}).get("data_files") for task in tasks])
    )


def _self_contained(index: Mapping[str, Any], name: object) -> bool:
    """Whether a task or a group, with all its members, is in `index`."""
    if not isinstance(name, str) or name not in index or index[name].kind.name == "TAG":
        return False
    members = index[name].cfg.get("task") if index[name].kind.name == "GROUP" else []
    return isinstance(members, list) and all(_self_contained(index, member) for member in members)


def _load(wanted: Mapping[str, Sequence[str]], how: Prompting, stamps: str) -> dict[str, Any]:
    # Indexing lm-eval's own tasks takes seconds, so it is left out where the local ones will do.
    manager = TaskManager(include_path=how.include_path, include_defaults=False, metadata=dict(how.metadata))
    if not all(_self_contained(manager.task_index, name) for name in wanted):
        manager = _full_index(how.include_path, json.dumps(how.metadata, default=str), stamps)

    def exists(name: str) -> bool:
        return name in manager.task_index or (name.endswith(".yaml") and Path(name).is_file())

    loaded = manager.load([name for name in wanted if exists(name)])
    tasks = loaded["tasks"]
    for name, group in loaded["groups"].items():
        if wanted.get(name) and not all(own.weight_by_size for own in group.aggregate_metric_list or ()):
            warn(f"lm-eval's score of {name!r} is the mean of its tasks. Here every item weighs alike.")
    rest = [leaf for leaves in wanted.values() for leaf in leaves if leaf not in tasks]
    unknown = [name for name, leaves in wanted.items() if not leaves and not exists(name)]
    unknown += [leaf for leaf in rest if not exists(leaf)]
    if unknown:
        raise InputError(
            f"lm-eval has no task {some(unknown)}. Give the folder of your own tasks with "
            f"{flag('include_path')}, or name the task with --task (tasks= in Python)."
        )
    return tasks | manager.load(list(dict.fromkeys(rest)))["tasks"]


def _build(task: Any, how: Prompting, chat: Any) -> None:
    if getattr(task, "UNSAFE_CODE", False) and not how.confirm_run_unsafe_code:
        raise InputError(
            f"The task {task.task_name!r} runs code that the model writes. To allow that, give "
            f"{flag('confirm_run_unsafe_code', True)}."
        )
    if how.gen_kwargs and task.get_config("output_type") == "generate_until":
        task.set_config("generation_kwargs", dict(how.gen_kwargs), update=True)
    # A task that sets 0 shots keeps them, whatever is asked for.
    own = task.get_config("num_fewshot")
    asked = how.calibrated_shots.get(task.task_name) if how.num_fewshot is None else how.num_fewshot
    task.set_config("num_fewshot", (own or 0) if asked is None or own == 0 else asked)
    task.set_fewshot_seed(DEFAULT_OTHER_SEED)
    task.build_all_requests(
        system_instruction=how.system_instruction,
        apply_chat_template=how.apply_chat_template,
        fewshot_as_multiturn=how.fewshot_as_multiturn,
        chat_template=chat,
    )


def build_questions(
    wanted: Mapping[str, Sequence[str]], how: Prompting, model: Callable[[], Any], keep: bool
) -> dict[str, Question]:
    """Every document of some tasks, by its id.

    `wanted` maps the name of a task or a group to leaf tasks, which are loaded on their own if it does not
    bring them. `model` is called only for its chat template. With `keep`, the next call reuses the work.
    """
    folder = how.include_path
    if folder and not folder.is_dir():
        raise InputError(f"There is no folder of tasks at {folder}.")
    chat = model().apply_chat_template if how.apply_chat_template else None
    with blaming(f"lm-eval cannot prepare {some(wanted)}"), seeded(DEFAULT_RANDOM_SEED, DEFAULT_OTHER_SEED):
        own_files = (
            [file for kind in ("*.yaml", "*.py") for file in sorted(folder.rglob(kind))] if folder else []
        )
        stamps = _stamp([*map(Path, wanted), *own_files])
        key = digest([wanted, asdict(how), stamps, chat and chat([{"role": "user", "content": "?"}])])
        if keep and key in _built and _built[key][0] == _stamp_data(_built[key][1]):
            return _built[key][1]
        found: dict[str, Question] = {}
        for name, task in _load(wanted, how, stamps).items():
            _build(task, how, chat)
            requests = defaultdict(list)
            for request in sorted(task.instances, key=lambda request: (request.doc_id, request.idx)):
                requests[item_id(name, request.doc_id)].append(request)
            found |= {item: Question(task, own) for item, own in requests.items()}
    if keep:
        _built[key] = (_stamp_data(found), found)
        for old in list(_built)[:-KEPT]:
            del _built[old]
    return found
