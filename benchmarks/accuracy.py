"""Calibrate on each pool with no flags, and measure error and coverage on the new models."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import hypergeom, norm

import bayesfluid as bf
from bayesfluid.parallel import cluster, run_all
from benchmarks import common

Z = norm.ppf(0.95)
BATCH = 4
LONG = {"max_items": 400, "batch_size": 16}
RULES = {
    "accuracy": {"25": {"max_items": 25}, "100": {"max_items": 100}, "width": {"width": 0.08}},
    "ability": {"25": {"max_items": 25}, "100": {"max_items": 100}, "width": {"width": 0.8}},
}


def random_items(right: np.ndarray, size: int | np.ndarray, asked: int) -> tuple[np.ndarray, np.ndarray]:
    """The exact mean absolute error of the plain mean of random items, and its mean Wilson width."""
    share = np.arange(asked + 1) / asked
    chance = hypergeom.pmf(np.arange(asked + 1), size, right[:, None], asked)
    wilson = 2 * Z * np.sqrt(share * (1 - share) / asked + Z**2 / (4 * asked**2)) / (1 + Z**2 / asked)
    return (chance * np.abs(share - right[:, None] / size)).sum(axis=1), chance @ wilson


def fluid_error(name: str, new: xr.Dataset, score: np.ndarray) -> np.ndarray:
    """Fluid's items and ability on its own fit, with p-IRT."""
    return np.abs(bf.replay(common.fluid_bank(name), new, method="fluid", max_items=100)["accuracy"] - score)


def measure(name: str) -> pd.DataFrame:
    """One row a new model."""
    warnings.simplefilter("ignore", bf.BayesfluidWarning)
    bank = common.bank(name)
    new = common.responses(name, "new")
    right = new["correct"].sum("item").to_numpy()
    size = new["trials"].sum("item").to_numpy()
    score = right / size
    rows = {"benchmark": name, "family": new["family"].to_numpy()}
    rows["random"], rows["wilson"] = random_items(right, size[:, None], 100)
    rows["random 300"] = random_items(right, size[:, None], 300)[0]
    if name in common.FIVE:
        rows["fluid"] = fluid_error(name, new, score)
    for label, rule in RULES["accuracy"].items():
        found = bf.replay(bank, new, target="accuracy", batch_size=BATCH, **rule)
        rows[f"error {label}"] = (found["accuracy"] - score).abs()
        rows[f"n accuracy {label}"] = found["n_items"]
        rows[f"over {label}"] = found["accuracy"] - score
        rows[f"width accuracy {label}"] = found["accuracy_upper"] - found["accuracy_lower"]
        rows[f"accuracy {label}"] = common.holds(found, score)
    untold = bf.replay(bank, new, max_items=100, batch_size=BATCH)  # By default, a test aims at ability.
    rows["error by default"] = (untold["accuracy"] - score).abs()
    rows["accuracy by default"] = common.holds(untold, score)
    rows["error 400"] = (bf.replay(bank, new, target="accuracy", **LONG)["accuracy"] - score).abs()
    # Ability is tested on the even items and checked against the odd ones, counting both variances.
    other = bf.score(bank, new.isel(item=slice(1, None, 2)))
    for label, rule in RULES["ability"].items():
        found = bf.replay(bank, new.isel(item=slice(0, None, 2)), batch_size=BATCH, **rule)
        widths = [table["ability_upper"] - table["ability_lower"] for table in (found, other)]
        rows[f"width ability {label}"] = widths[0]
        rows[f"n ability {label}"] = found["n_items"]
        rows[f"ability {label}"] = (found["ability"] - other["ability"]).abs() <= np.hypot(*widths) / 2
    return pd.DataFrame(rows)


def resampled(models: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each column's mean: as measured in the first row, then in each round of a bootstrap over families."""
    weights = np.vstack([np.ones(len(models)), common.family_weights(models["family"], seed=seed)])
    values = models.drop(columns=["benchmark", "family"]).astype(float)
    return pd.DataFrame(
        weights @ values.to_numpy() / weights.sum(axis=1, keepdims=True), columns=values.columns
    )


def with_error(rounds: pd.Series, scale: float = 1, digits: int = 2) -> str:
    return f"{scale * rounds[0]:.{digits}f} ± {scale * rounds[1:].std():.{digits}f}"


def main() -> None:
    with cluster(common.arguments(__doc__).parse_args().scheduler) as executor:
        models = dict(zip(common.POOLS, run_all(measure, common.POOLS, executor), strict=True))
    means = {name: resampled(table, seed) for seed, (name, table) in enumerate(models.items())}
    banks = {name: common.bank(name) for name in models}
    record = {name: {"dimensions": bank.dimensions} | bank.convergence for name, bank in banks.items()}
    common.table("Banks", pd.DataFrame(record).T.drop(columns="problems").infer_objects())

    errors = {}
    for name, mean in means.items():
        errors[name] = {
            key: with_error(mean[key], 100)
            for key in ("error 25", "error 100", "error 400", "error by default", "random", "random 300")
        }
        errors[name] |= {"fluid": with_error(mean["fluid"], 100)} if "fluid" in mean else {}
        errors[name] |= {
            "ratio": with_error(mean["error 100"] / mean["random"]),
            "most over": f"{100 * models[name]['over 100'].max():.1f}",
        }
    common.table("Error of accuracy, in points", pd.DataFrame(errors).T)
    for ours, rival in product(("error 100", "error by default"), ("random", "fluid")):
        ratio = sum(means[name][ours] / means[name][rival] for name in common.FIVE) / len(common.FIVE)
        print(f"Mean of {ours} over {rival}, on {', '.join(common.FIVE)}: {with_error(ratio, digits=3)}")

    means["pooled"] = sum(len(models[name]) * means[name] for name in models) / sum(map(len, models.values()))
    keys = [f"{target} {label}" for target, rules in RULES.items() for label in rules]
    covered = [*keys, "accuracy by default"]
    coverage = {name: {key: with_error(mean[key], 100, 0) for key in covered} for name, mean in means.items()}
    common.table("Coverage of 90% intervals, in percent", pd.DataFrame(coverage).T)
    sizes = [f"width {key}" for key in keys] + ["wilson", "n accuracy width", "n ability width"]
    common.table(
        "Mean widths and lengths", pd.DataFrame({name: mean.loc[0, sizes] for name, mean in means.items()}).T
    )
    ratio = sum(means[name]["width accuracy 100"] / means[name]["wilson"] for name in models) / len(models)
    print(f"Mean ratio of width to Wilson's at 100 items: {with_error(ratio)}")


if __name__ == "__main__":
    main()
