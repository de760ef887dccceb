"""Speed, as ratios from one run. Name the parts to run; the default leaves out `textbook`, which is slow."""

import argparse
import os
import re
import time
import timeit
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt

import bayesfluid as bf
from bayesfluid.bank.scoring import identified, make_scoring
from bayesfluid.calibration.settings import Settings
from bayesfluid.irt.convergence import diagnose
from bayesfluid.irt.design import Design
from bayesfluid.irt.engines import ENGINES, SWITCH
from bayesfluid.irt.engines.native import kernel
from bayesfluid.irt.engines.native.ops import fused_likelihood
from bayesfluid.irt.engines.native.packing import pack
from bayesfluid.irt.likelihood import Likelihood
from bayesfluid.irt.sampling import Sampler
from bayesfluid.irt.start import rough_fit
from bayesfluid.responses.cells import Cells
from benchmarks import common
from benchmarks.textbook import plain_fluid, textbook_model


def best(call: Callable[[], object], repeat: int = 30) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeat))


def gradient(correct: np.ndarray, trials: np.ndarray, point: tuple) -> Callable[[], object]:
    """The kernel as the sampler calls it."""
    return partial(kernel.log_likelihood, *pack(Cells.from_tables(correct, trials)), *point)


def likelihood() -> None:
    correct = common.responses("arc")["correct"].to_numpy().astype("i1")
    rng = np.random.default_rng(0)
    inputs = theta, a, d = pt.dmatrix(), pt.dmatrix(), pt.dvector()
    point = (
        rng.normal(size=(len(correct), 1)),
        rng.lognormal(size=(correct.shape[1], 1)),
        rng.normal(size=correct.shape[1]),
    )
    stock = pm.logp(pm.Bernoulli.dist(logit_p=theta[:, 0, None] * a[:, 0] + d), correct).sum()
    fused = fused_likelihood(Likelihood(), Cells.from_tables(correct, np.ones_like(correct)), inputs)
    compiled = [
        pm.compile(inputs, [logp, *pytensor.grad(logp, inputs)], mode="NUMBA") for logp in (stock, fused)
    ]
    slow, fast = (best(partial(function, *point), 200) * 1e9 / correct.size for function in compiled)
    print(
        f"Likelihood and gradient on ARC: stock {slow:.1f} ns a cell, fused {fast:.2f}, ratio {slow / fast:.0f}"
    )
    gradient(correct, np.ones_like(correct), point)()
    code = "".join(kernel._logistic_row.inspect_llvm().values())
    lanes = max(map(int, re.findall(r"fdiv [a-z ]*<(\d+) x float>", code)), default=1)
    print(f"The kernel works {lanes} cells at a time.")


def scaling() -> None:
    rows = {}
    rng = np.random.default_rng(0)
    for shape, present in [((102, 14042), 1), ((1000, 14042), 1), ((5000, 1000), 1), ((1000, 14042), 0.05)]:
        trials = (rng.random(shape) < present).astype("i1")
        point = rng.normal(size=(shape[0], 1)), rng.lognormal(size=(shape[1], 1)), rng.normal(size=shape[1])
        seconds = best(gradient(trials * (rng.random(shape) < 0.5), trials, point), 20)
        responses = bf.read_responses(np.where(trials, rng.random(shape) < 0.5, np.nan))
        tracemalloc.start()
        rough_fit(Design(responses, 1))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        figures = {
            "gradient ms": 1e3 * seconds,
            "ns a cell": 1e9 * seconds / trials.size,
            "bytes a cell": peak / trials.size,
        }
        rows[f"{shape[0]} x {shape[1]}, {present:.0%} full"] = figures
    common.table(
        "Scaling (memory is the peak of the rough fit, the one step that holds floats for every cell)",
        pd.DataFrame(rows).T,
        2,
    )


def sampling() -> float:
    sampler = Sampler(Design(common.responses("arc"), 1))
    nuts = Settings(progressbar=False).nuts()
    sampler.sample(nuts)
    start = time.perf_counter()
    draws = sampler.sample(nuts)
    seconds = time.perf_counter() - start
    ess = diagnose(*draws)["min_ess"]
    print(f"ARC samples in {seconds:.1f} s, with a smallest ESS of {ess:.0f}.")
    return ess / seconds


def engines() -> None:
    """Time ARC's pool by each engine, with compiling, and compare each posterior with the native engine's."""
    means, variances, rows = {}, {}, {}
    for engine in ENGINES:
        os.environ[SWITCH] = engine
        start = time.perf_counter()
        bank = bf.calibrate(common.responses("arc"), folds=0)
        rows[engine] = {"seconds": time.perf_counter() - start, "min_ess": bank.convergence["min_ess"]}
        posterior = bank.group("posterior")[["slope", "intercept", "latent"]].astype(float)
        means[engine], variances[engine] = posterior.mean(["chain", "draw"]), az.mcse(posterior) ** 2
        squares = (means[engine] - means["native"]) ** 2 / (variances[engine] + variances["native"])
        rows[engine] |= {name: np.sqrt(values.mean().item()) for name, values in squares.items()}
    del os.environ[SWITCH]
    common.table(
        "Engines (means' rms distance from the native engine's, in Monte Carlo standard errors)",
        pd.DataFrame(rows).T,
    )


def textbook() -> None:
    ours = sampling()
    start = time.perf_counter()
    with textbook_model(common.responses("arc")["correct"].to_numpy()):
        trace = pm.sample(500, tune=400, chains=2, nuts_sampler="nutpie", random_seed=0, progressbar=False)
    seconds = trace["posterior"].attrs.get("sampling_time", time.perf_counter() - start)
    ess = min(values.min().item() for values in az.ess(trace["posterior"].to_dataset()).values())
    print(
        f"Textbook: {seconds:.0f} s, smallest ESS {ess:.0f}. Ratio of ESS a second: {ours / (ess / seconds):,.0f}"
    )


def _simulated_bank(n_items: int, dimensions: int) -> tuple[bf.ItemBank, object]:
    world = bf.simulate(100, n_items, dimensions=dimensions)
    items = np.column_stack([world["true_slope"], world["true_intercept"]])
    covariance = np.tile(0.09 * np.eye(dimensions + 1), (n_items, 1, 1))
    pool = world["true_latent"].to_numpy(), np.zeros((100, dimensions, dimensions))
    return bf.ItemBank({"scoring": identified(make_scoring(world, (items, covariance), pool))}), world


def replay() -> None:
    bank, world = _simulated_bank(14042, 1)
    a = world["true_slope"].to_numpy()[:, 0]
    b = -world["true_intercept"].to_numpy() / a
    rows = world["correct"].to_numpy()
    plain = best(lambda: [plain_fluid(a, b, answers, 100) for answers in rows], 3)
    ours = best(lambda: bf.replay(bf.ItemBank(bank.groups), world, max_items=100), 3)
    print(
        f"100 items for 100 models on 14,042: ours {ours:.2f} s, plain Fluid {plain:.2f} s, ratio {ours / plain:.2f}"
    )
    for name, target in product(("arc_challenge", "gsm8k"), ("ability", "accuracy")):
        bank = bf.load_bank(name, compact=True)
        chance = bank.accuracy_curves.chance(bank.accuracy_curves.pool[0])
        answers = dict(zip(bank.items, np.random.default_rng(0).random(len(chance)) < chance, strict=True))
        test = bf.AdaptiveTest(bank, width=0.001, target=target)
        times = [time.perf_counter()]
        while len(times) <= 1000 and (items := test.ask()):
            test.tell(items[0], answers[items[0]])
            times.append(time.perf_counter())
        first, last = 1e3 * np.diff(times)[:100].mean(), 1e3 * np.diff(times)[-100:].mean()
        print(
            f"A live step on {name}, aimed at {target}: {first:.1f} ms at first, {last:.1f} ms after 900 items"
        )


PARTS = {part.__name__: part for part in (likelihood, sampling, engines, replay, scaling, textbook)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS))
    warnings.simplefilter("ignore", bf.BayesfluidWarning)
    for name in parser.parse_args().parts or list(PARTS)[:-1]:
        PARTS[name]()
