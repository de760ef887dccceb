"""The banks and the checkpoints' answers that Ai2 published with Fluid Benchmarking."""

from pathlib import Path

import numpy as np
import xarray as xr

from bayesfluid.arguments import one_of
from bayesfluid.bank.ai2 import import_bank
from bayesfluid.bank.bank import ItemBank
from bayesfluid.errors import InputError, import_extra, some
from bayesfluid.files import PathLike
from bayesfluid.harness.blame import blaming
from bayesfluid.identity.fingerprints import CHOICE
from bayesfluid.responses import read_responses
from bayesfluid.responses.text import as_path, first_record, understood

REPOSITORY = "allenai/fluid-benchmarking"
BENCHMARKS = ("arc_challenge", "gsm8k", "hellaswag", "mmlu", "truthfulqa_mc2", "winogrande")
RUNS = ("amber-7b", "k2-65b", "olmo1-7b", "olmo2-7b", "pythia-3b", "pythia-7b")


def _fetch(file: str, folder: PathLike | None, revision: str | None) -> Path:
    if folder is not None:
        return as_path(folder) / "data" / file
    hub = import_extra("huggingface_hub", "hub")
    with blaming(f"Cannot download {file} from {REPOSITORY}. Give a local copy with folder="):
        return Path(hub.hf_hub_download(REPOSITORY, f"data/{file}", repo_type="dataset", revision=revision))


def load_ai2_bank(benchmark: str, *, folder: PathLike | None = None, revision: str | None = None) -> ItemBank:
    """One of Ai2's banks of point estimates, with the questions by which a live run finds its items.

    Parameters
    ----------
    benchmark : {"arc_challenge", "gsm8k", "hellaswag", "mmlu", "truthfulqa_mc2", "winogrande"}
    folder : path, optional
        A local copy of the data set `allenai/fluid-benchmarking`, in place of the Hugging Face Hub.
    revision : str, optional
        The data set's commit on the Hub.

    Examples
    --------
    >>> bf.load_ai2_bank("arc_challenge").save("ai2_arc.nc")  # doctest: +SKIP
    """
    file = f"irt_models/{one_of('benchmark', benchmark, BENCHMARKS)}.csv"
    bank = import_bank(_fetch(file, folder, revision), benchmark=benchmark)
    path = _fetch("id_to_item_map.json", folder, revision)
    questions = first_record(path)
    missing = [item for item in bank.items if item not in questions]
    if missing:
        raise InputError(f"{path} has no question for {some(missing, 3)}.")
    with understood(path, "Ai2's questions"):
        asked = [questions[item] for item in bank.items]
        texts = [CHOICE.join([question["example"], *(question.get("choices") or ())]) for question in asked]
    return ItemBank({"scoring": bank.scoring.assign_coords(text=("item", np.array(texts, dtype=object)))})


def load_ai2_checkpoints(
    run: str, *, benchmark: str | None = None, folder: PathLike | None = None, revision: str | None = None
) -> xr.Dataset:
    """The answers of one training run's checkpoints, in training order and under Ai2's ids.

    TruthfulQA's fractional scores count as right from 0.5, as in Ai2's own code.

    Parameters
    ----------
    run : {"amber-7b", "k2-65b", "olmo1-7b", "olmo2-7b", "pythia-3b", "pythia-7b"}
    benchmark : str, optional
        Keep only this benchmark's items.
    folder, revision : optional
        As in `load_ai2_bank`.

    Returns
    -------
    xarray.Dataset
        Responses, whose models are called `run/checkpoint`.

    Examples
    --------
    >>> checkpoints = bf.load_ai2_checkpoints("k2-65b", benchmark="gsm8k")  # doctest: +SKIP
    >>> bf.replay(bf.load_ai2_bank("gsm8k"), checkpoints, max_items=50)  # doctest: +SKIP
    """
    data = read_responses(
        _fetch(f"lm_eval_results/{one_of('run', run, RUNS)}.csv", folder, revision), threshold=0.5
    )
    if benchmark is not None:
        names = data["benchmark"].to_numpy()
        data = data.isel(item=names == one_of("benchmark", benchmark, dict.fromkeys(names)))
    models = np.array([f"{run}/{checkpoint}" for checkpoint in data["model"].to_numpy()], dtype=object)
    return data.assign_coords(model=models, family=("model", np.full(len(models), run, dtype=object)))
