"""Are `compare`'s probabilities calibrated, and how many items does a head-to-head save?"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

import bayesfluid as bf
from bayesfluid.adaptive.evaluation import replay_one
from bayesfluid.adaptive.inputs import each_model, on_bank
from bayesfluid.analysis.head_to_head import FEWEST_ITEMS, anytime_score, tell_recorded
from bayesfluid.parallel import cluster, run_all
from benchmarks import common

ITEMS, SAMPLES = 100, 20
BINS = {"60-80%": (0.6, 0.8), "80-95%": (0.8, 0.95), "95%+": (0.95, 1.01)}
MARGIN, PROB, CLOSE = 0.02, 0.9, 0.05
STRETCHES = np.arange(0.3, 1.005, 0.01)  # Of an interval's width. The last is the test as it is.
MATCHED_ERRORS = (0.05, 0.02)


def _share(values: np.ndarray, weights: np.ndarray) -> str:
    """A mean over pairs, and its standard error by a bootstrap over families."""
    totals = weights.sum(axis=1)
    return f"{values.mean():.3f} ± {np.std(weights[totals > 0] @ values / totals[totals > 0]):.3f}"


def _paired_scores(gaps: np.ndarray, total: int) -> tuple[np.ndarray, np.ndarray]:
    """Running means of per-item differences, and their standard errors without replacement."""
    n = np.arange(1, gaps.shape[-1] + 1)
    mean = gaps.cumsum(axis=-1) / n
    spread = ((gaps**2).cumsum(axis=-1) - n * mean**2 + 1) / (n + 1)
    return mean, np.sqrt(spread / n * (total - n) / (total - 1))


def _load(name: str) -> tuple[bf.ItemBank, xr.Dataset, np.ndarray]:
    warnings.simplefilter("ignore", bf.BayesfluidWarning)
    bank = common.bank(name)
    laid = on_bank(bank, common.responses(name, "new"))
    laid = laid.isel(model=laid["trials"].to_numpy().all(axis=1))
    return bank, laid, laid["correct"].to_numpy().astype("f4")


def calibration(name: str) -> dict[str, str]:
    bank, laid, right = _load(name)
    results = [replay_one(bank, model, max_items=ITEMS, target="accuracy") for model in each_model(laid)]
    chance = bf.compare(bank, results, on="accuracy")["prob_a_better"].to_numpy()
    a, b = np.triu_indices(len(right), 1)
    lead, sure = np.sign(right.sum(axis=1)[a] - right.sum(axis=1)[b]), np.maximum(chance, 1 - chance)
    held, draws = (1 + lead * np.sign(chance - 0.5)) / 2, common.family_weights(laid["family"], 300)
    weights, row = draws[:, a] * draws[:, b], {"pairs": str(len(a))}
    for label, (low, high) in BINS.items():
        inside = (low <= sure) & (sure < high)
        row |= {f"{label} said": f"{sure[inside].mean():.3f}"}
        row |= {f"{label} true": _share(held[inside], weights[:, inside])}
    rng, calls = np.random.default_rng(0), []
    for _ in range(SAMPLES):
        sample = right[:, rng.permutation(right.shape[1])[:ITEMS]]
        mean, se = (running[:, -1] for running in _paired_scores(sample[a] - sample[b], right.shape[1]))
        calls.append(np.sign(mean) * (np.abs(mean) >= ndtri(0.95) * se))
    return row | {
        "called": _share(sure >= 0.95, weights),
        "called by random": _share(np.abs(calls).mean(axis=0), weights),
        "random true": f"{((1 + calls * lead) / 2)[np.array(calls) != 0].mean():.3f}",
    }


def _stops(counts: np.ndarray, mean: np.ndarray, half: np.ndarray, truth: float) -> np.ndarray:
    """The items asked and whether the verdict is wrong, at each of `STRETCHES`."""
    half = STRETCHES[:, None] * half
    equivalent = np.abs(mean) + half <= MARGIN
    decided = (equivalent | (np.abs(mean) > half)) & (counts >= FEWEST_ITEMS)
    decided[:, -1] = True
    stop = decided.argmax(axis=1)
    wrong = np.where(
        equivalent[np.arange(len(stop)), stop], abs(truth) > MARGIN + 1e-9, mean[stop] * truth <= 0
    )
    return np.array([counts[stop], wrong])


def duels(size: int, name: str) -> np.ndarray:
    """Over (pair, ours or random, items or wrong, stretch). The first half of the pairs are any, the rest close."""
    bank, laid, right = _load(name)
    models, total, rng = list(each_model(laid)), right.shape[1], np.random.default_rng(0)
    pairs, accuracy = (
        rng.permutation(np.transpose(np.triu_indices(len(right), 1))),
        right.mean(axis=1, dtype=float),
    )
    close, found = pairs[np.abs(np.diff(accuracy[pairs])[:, 0]) <= CLOSE], []
    for a, b in [*pairs[:size], *close[-size:]]:
        duel, path = bf.HeadToHead(bank, margin=MARGIN, prob=PROB), [(0, 0.0, 1.0)]
        while items := duel.ask(max(5, path[-1][0] // 12)):
            tell_recorded(duel, models[a], models[b], items)
            mean, lower, upper, count = duel._estimate()
            path.append((count, mean, max(mean - lower, upper - mean)))
        truth, counts, random = accuracy[a] - accuracy[b], np.arange(1, total + 1), []
        for _ in range(SAMPLES):
            mean, se = _paired_scores(rng.permutation(right[a] - right[b]).astype(float), total)
            score = anytime_score(PROB, 2**0.5 * accuracy.std(), se)
            random.append(_stops(counts, mean, score * se, truth))
        found.append([_stops(*np.transpose(path), truth), np.mean(random, axis=0)])
    return np.array(found)


def _summary(found: np.ndarray, stretches: list[int]) -> dict[str, float]:
    (ours, our_errors), (random, random_errors) = (found[:, way, :, at].T for way, at in enumerate(stretches))
    ratio = ours.mean() / random.mean()
    return {
        "items": ours.mean(),
        "random items": random.mean(),
        "ratio": ratio,
        "se": np.std(ours - ratio * random) / random.mean() / len(ours) ** 0.5,
        "wrong": our_errors.mean(),
        "random wrong": random_errors.mean(),
    }


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("names", nargs="*", default=common.FIVE)
    parser.add_argument("--pairs", type=int, default=40, help="Head-to-heads of each kind on each benchmark.")
    given = parser.parse_args()
    with cluster(given.scheduler) as executor:
        rows = run_all(calibration, given.names, executor)
        common.table(f"All pairs of new models, {ITEMS} items each", pd.DataFrame(rows, given.names).T)
        done = run_all(partial(duels, given.pairs), given.names, executor)
    for kind, part in {"Any pairs": slice(given.pairs), "Close pairs": slice(given.pairs, None)}.items():
        found = {name: own[part] for name, own in zip(given.names, done, strict=True)}
        found["all"] = np.concatenate(list(found.values()))
        settings = {f"prob={PROB}": [-1, -1]}
        for most in MATCHED_ERRORS:  # The narrowest intervals from which each test stays within that error.
            within = np.maximum.accumulate(found["all"][:, :, 1, ::-1].mean(axis=0), axis=1) <= most
            settings[f"each tuned to {most:.0%} wrong"] = list(-within.sum(axis=1).clip(1))
        for label, stretches in settings.items():
            summaries = {name: _summary(own, stretches) for name, own in found.items()}
            common.table(f"Head-to-head. {kind}, {label}", pd.DataFrame(summaries).T)


if __name__ == "__main__":
    main()
