"""An Inspect task whose solver stands in for a model. It notes each trial in asked.txt."""

import os
import signal
import zlib
from pathlib import Path

import anyio
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes, match
from inspect_ai.solver import solver, system_message


@solver
def fake(broken):
    async def solve(state, generate):
        prompt = " | ".join(message.text for message in state.messages)
        asked = Path("asked.txt")
        if asked.exists() and str(len(asked.read_text().splitlines())) == os.environ.get("KILL_AFTER"):
            await anyio.sleep(1)  # The rest of the batch completes meanwhile.
            os.kill(os.getpid(), signal.SIGKILL)
        with asked.open("a") as file:
            print(state.sample_id, state.epoch, prompt, file=file)
        if state.sample_id in broken:
            raise RuntimeError("The server is down.")
        state.output = ModelOutput.from_content(
            "fake", "yes" if zlib.crc32(f"{prompt}{state.epoch}".encode()) % 3 else "no"
        )
        state.output.usage = ModelUsage()
        return state

    return solve


@task
def quiz(epochs=1, broken=(), hint="Be brief."):
    samples = [Sample(f"Is {at} odd?", target="yes") for at in range(12)]
    solvers = [system_message(f"{hint} You are {get_model()}."), fake(broken)]
    return Task(samples, solver=solvers, scorer=[includes(), match()], epochs=epochs)
