"""Local lm-eval tasks, and a model whose answers depend on every character of the prompt.

As a script, it is the `bayesfluid` command, killed once the journal has got KILL_AFTER answers.
"""

import json
import os
import random
import signal
import zlib
from typing import ClassVar

import numpy as np
from lm_eval.api.model import LM
from lm_eval.api.registry import register_model


def write_tasks(folder, n):
    """`sums` generates and has two filters. The group `quiz` sets the shots of its two tasks of choice."""
    docs = [{"question": f"Is {at} odd?", "gold": at % 2} for at in range(n)]
    (folder / "docs.jsonl").write_text("".join(json.dumps(doc) + "\n" for doc in docs))
    data = {"data_files": {"test": str(folder / "docs.jsonl")}, "cache_dir": str(folder / "cache")}
    base = {"dataset_path": "json", "dataset_kwargs": data, "test_split": "test", "fewshot_split": "test"}
    base["doc_to_text"] = "Question: {{question}}\nAnswer:"
    choice = base | {
        "output_type": "multiple_choice",
        "doc_to_choice": ["no", "yes"],
        "doc_to_target": "gold",
    }
    sums = base | {
        "task": "sums",
        "output_type": "generate_until",
        "doc_to_target": "{{gold}}",
        "num_fewshot": 2,
    }
    sums["metric_list"] = [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}]
    sums["filter_list"] = [
        {
            "name": name,
            "filter": [{"function": "regex", "regex_pattern": pattern}, {"function": "take_first"}],
        }
        for name, pattern in [("strict", r"#### (\d)"), ("loose", r"(\d)")]
    ]
    quiz = {"group": "quiz", "task": ["quiz_a", "quiz_b"], "num_fewshot": 3}
    for config in (
        choice | {"task": "quiz_a"},
        choice | {"task": "quiz_b", "description": "Think. "},
        quiz,
        sums,
    ):
        (folder / f"{config.get('group') or config['task']}.yaml").write_text(json.dumps(config))
    return folder


@register_model("fake")
class Fake(LM):
    made: ClassVar = []
    tokenizer_name = "fake"

    def __init__(self, fails=lambda prompt: False, **arguments):
        super().__init__()
        self.calls, self.fails, self.arguments = [], fails, arguments
        self.made.append(self)

    @property
    def sent(self):
        return [request for call in self.calls for request in call]

    def _hashes(self, requests):
        print("Models print."), random.random(), np.random.random()  # noqa: NPY002
        self.calls.append([repr(request.args) for request in requests])
        if any(self.fails(request.args[0].splitlines()[-2]) for request in requests):
            raise TimeoutError("The server is down.")
        return [zlib.crc32(text.encode()) // 7 for text in self.calls[-1]]

    def loglikelihood(self, requests):
        return [(-1 - value % 1000 / 100, False) for value in self._hashes(requests)]

    def generate_until(self, requests):
        return [f"It is {value % 2}" for value in self._hashes(requests)]

    def loglikelihood_rolling(self, requests):
        raise NotImplementedError

    def apply_chat_template(self, chat_history, add_generation_prompt=True):
        return "".join(f"<{turn['role']}>{turn['content']}" for turn in chat_history)


if __name__ == "__main__":
    from bayesfluid.cli import main
    from bayesfluid.responses.journal import Journal

    def append_and_die(journal, entry, append=Journal.append):
        append(journal, entry)
        if len(journal.entries) == int(os.environ["KILL_AFTER"]):
            os.kill(os.getpid(), signal.SIGKILL)

    Journal.append = append_and_die
    main()
