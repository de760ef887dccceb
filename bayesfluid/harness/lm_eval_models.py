"""The model of an lm-eval run: a name to load, or one that is already in memory."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from lm_eval.api.model import LM, CachingLM
from lm_eval.api.registry import get_model
from lm_eval.defaults import DEFAULT_OTHER_SEED, DEFAULT_RANDOM_SEED
from lm_eval.utils import simple_parse_args_string

from bayesfluid.errors import InputError, import_extra
from bayesfluid.harness.blame import blaming
from bayesfluid.harness.resuming import saved_weights, without_operational
from bayesfluid.harness.torch_state import loaded_weights, seeded
from bayesfluid.responses.readers.lm_eval_results import model_name

# Where lm-eval's own backends keep what changes their answers.
_ATTRIBUTES = ("model", "base_url", "max_length", "_max_length", "_max_gen_toks", "_seed", "think_end_token")

type Arguments = str | Mapping[str, Any] | None


def parse_arguments(arguments: Arguments) -> dict[str, Any]:
    """Arguments from a dict, or from lm-eval's `key=value,key=value`."""
    if not isinstance(arguments, str):
        return dict(arguments or {})
    with blaming("Arguments must be written key=value,key=value"):
        return simple_parse_args_string(arguments)


class Subject:
    """The model under test. It is loaded once, when first needed."""

    def __init__(self, model: Any, arguments: Arguments, batch_size: int) -> None:
        self.arguments = parse_arguments(arguments)
        self._batch_size = batch_size
        self.in_memory = not isinstance(model, str)
        self._ready = isinstance(model, LM | CachingLM)
        self.network = getattr(model, "model", None) if self._ready else model
        if self.in_memory and not self._ready:
            # DistributedDataParallel hides the attributes that lm-eval reads.
            model = model if hasattr(model, "config") else getattr(model, "module", model)
            if not hasattr(model, "config") or not hasattr(model, "modules"):
                raise InputError(
                    "model must be the name of an lm-eval backend such as 'hf', an lm-eval LM or a "
                    f"transformers model, not a value of type {type(model).__name__}."
                )
        self._model = model
        self._backend = "hf" if self.in_memory else model
        if not self._ready and self._backend in ("hf", "hf-auto", "huggingface"):
            import_extra("lm_eval.models.huggingface", "hf")

    @property
    def name(self) -> str:
        own = getattr(self.network if self._ready else self._model, "name_or_path", None)
        return model_name(
            self.arguments, own or (type(self._model).__name__ if self.in_memory else self._model)
        )

    @cached_property
    def lm(self) -> Any:
        if self._ready:
            return self._model
        # These are the defaults of lm-eval's command line, where "cuda:0" means the CPU if there is no GPU.
        arguments = {"batch_size": self._batch_size, "device": "cuda:0"} | self.arguments
        if self.in_memory:
            # lm-eval sets the tokenizer's pad token and padding side.
            arguments |= {"pretrained": self._model, "tokenizer": copy.deepcopy(arguments.get("tokenizer"))}
        with blaming("lm-eval cannot load the model"), seeded(DEFAULT_RANDOM_SEED, DEFAULT_OTHER_SEED):
            return get_model(self._backend).create_from_arg_obj(arguments)

    def setup(self) -> dict[str, Any]:
        """Return what tells this model from another of the same name."""
        arguments = without_operational(self.arguments)
        if self.in_memory:
            own = {key: value for key, value in vars(self._model).items() if key in _ATTRIBUTES}
            return arguments | {"weights": loaded_weights(self.network), "attributes": own}
        places = [
            str(self.arguments.get(key, "")) for key in ("pretrained", "peft", "delta", "model", "path")
        ]
        weights = [saved_weights(place) for place in (*places, self.name)]
        return arguments | {"backend": self._model, "weights": weights}
