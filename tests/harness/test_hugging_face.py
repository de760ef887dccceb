"""Real models. These need the `hf` extra and a download, so they run only if BAYESFLUID_HF is set.

As a script, this is one rank of a distributed training run.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import bayesfluid as bf

pytestmark = pytest.mark.skipif(not os.environ.get("BAYESFLUID_HF"), reason="BAYESFLUID_HF is not set")

MODEL = "distilbert/distilgpt2"
CAPITALS = (
    "France Paris, Italy Rome, Spain Madrid, Germany Berlin, Japan Tokyo, Russia Moscow, China Beijing, "
    "Egypt Cairo, Greece Athens, Peru Lima, Cuba Havana, Kenya Nairobi, Norway Oslo, Poland Warsaw, "
    "Austria Vienna, Ireland Dublin, Iran Tehran, Iraq Baghdad, Canada Ottawa, Chile Santiago, "
    "Portugal Lisbon, Sweden Stockholm, Finland Helsinki, Hungary Budapest, Thailand Bangkok, "
    "Turkey Ankara, Ghana Accra, Nepal Kathmandu, Denmark Copenhagen, Belgium Brussels"
)


@pytest.fixture
def capitals(make_bank):
    """A local two-shot task, and a bank of made-up parameters for it."""
    countries, cities = zip(*map(str.split, CAPITALS.split(", ")), strict=True)
    docs = [
        {
            "country": country,
            "choices": (choices := sorted(cities[at - k] for k in range(4))),
            "gold": choices.index(cities[at]),
        }
        for at, country in enumerate(countries)
    ]
    Path("docs.jsonl").write_text("".join(json.dumps(doc) + "\n" for doc in docs))
    task = {"task": "capitals", "dataset_path": "json", "output_type": "multiple_choice", "num_fewshot": 2}
    task |= {
        "doc_to_text": "The capital of {{country}} is",
        "doc_to_choice": "choices",
        "doc_to_target": "gold",
    }
    task |= {
        "dataset_kwargs": {"data_files": {"test": "docs.jsonl"}, "cache_dir": "cache"},
        "test_split": "test",
    }
    Path("capitals.yaml").write_text(json.dumps(task))
    bank = make_bank([f"capitals/{at}" for at in range(30)], {"capitals": {"metric": "acc", "shots": 2}})
    bank.save("bank.nc")
    return bank


def test_a_real_model_gives_what_its_full_run_gives(capitals, cli):
    import lm_eval
    from lm_eval.tasks import TaskManager

    manager = TaskManager(include_path=".", include_defaults=False)
    full = lm_eval.simple_evaluate(
        "hf", f"pretrained={MODEL}", ["capitals"], device="cpu", task_manager=manager
    )
    Path("full.json").write_text(json.dumps(full, default=str))
    test = ["--max-items", 12, "--batch-size", 4]
    live = cli(
        "run",
        "bank.nc",
        "--model",
        "hf",
        "--model-args",
        f"pretrained={MODEL}",
        "--include-path",
        ".",
        *test,
        "-o",
        "live.csv",
    )
    cli("evaluate", "bank.nc", "full.json", "--metric", "acc", *test, "-o", "replayed.csv")
    pd.testing.assert_frame_equal(pd.read_csv("live.csv"), pd.read_csv("replayed.csv"))
    journal, logs = bf.read_responses("bayesfluid-runs"), bf.read_responses("full.json", metric="acc")
    assert journal.prompt_hash.values.tolist() == logs.prompt_hash.sel(item=journal.item).values.tolist()
    print(
        live.stdout, f"Live: {journal.correct.sum().item()} of 12. Full: {logs.correct.sum().item()} of 30."
    )


def test_ranks_with_different_weights_ask_the_same_items(capitals):
    ranks = [subprocess.Popen([sys.executable, __file__, str(rank)]) for rank in (0, 1)]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert first["together"] == second["together"] == first["alone"] != second["alone"]
    assert bf.read_responses("run.jsonl").item.values.tolist() == first["together"]


def one_rank(rank):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    torch.distributed.init_process_group("gloo", Path("store").absolute().as_uri(), rank=rank, world_size=2)
    config = AutoConfig.from_pretrained(MODEL, n_layer=1, n_embd=24)
    model, tokenizer = AutoModelForCausalLM.from_config(config), AutoTokenizer.from_pretrained(MODEL)
    wrapped = torch.nn.parallel.DistributedDataParallel(model).train()
    torch.manual_seed(rank)
    torch.nn.init.normal_(model.lm_head.weight)
    model.transformer.drop.eval()

    def state():
        return (
            torch.get_rng_state().tolist(),
            [part.training for part in wrapped.modules()],
            tokenizer.pad_token,
        )

    def items(**more):
        settings = {
            "model_args": {"tokenizer": tokenizer},
            "include_path": ".",
            "max_items": 10,
            "name": "step1",
        }
        return bf.run_lm_eval("bank.nc", wrapped, **settings, **more).items

    before = state()
    asked = {"together": items(journal="run.jsonl"), "alone": items(sync_ranks=False)}
    assert items(journal="run.jsonl") == asked["together"]
    assert state() == before
    torch.nn.init.normal_(model.lm_head.weight)
    if rank == 0:
        with pytest.raises(bf.InputError, match="differs in 'weights'"):
            items(journal="run.jsonl", sync_ranks=False)
    Path(f"rank{rank}.json").write_text(json.dumps(asked))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    one_rank(int(sys.argv[1]))
