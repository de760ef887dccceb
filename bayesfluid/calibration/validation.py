"""Cross-validation by family: estimate the items without some families, test their models, and keep the errors."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from bayesfluid.arrays import Array
from bayesfluid.bank.answers import each_model
from bayesfluid.bank.bank import ItemBank
from bayesfluid.bank.scoring import Moments, item_moments, moments
from bayesfluid.calibration.held_out import LENGTHS, Errors, held_out_errors
from bayesfluid.calibration.pool import family_folds, sample_of_models
from bayesfluid.calibration.positions import as_bank_columns
from bayesfluid.calibration.screening import families_by_answers
from bayesfluid.calibration.settings import Settings
from bayesfluid.errors import warn
from bayesfluid.estimate.estimand import TARGETS
from bayesfluid.estimate.widening import FEWEST_FAMILIES, FEWEST_HELD_OUT, SELECTIONS
from bayesfluid.irt.design import Design
from bayesfluid.irt.start import refit_items
from bayesfluid.parallel import LocalCores, run_all
from bayesfluid.responses.table import OVERALL

MOST_REPLAYS = 120
MOST_ANSWERS = 1e7  # With more, the items' own errors are too small to show in a test.
FOLDS_AT_ONCE = 2  # Each holds floats for all its cells.
WORTH_PROCESSES = 20_000  # Replayed cells. For fewer, starting processes takes longer than it saves.
# In standard deviations. A fold whose items still move more than this has not converged.
MOST_LAST_STEP = 0.05

# From the items' moments in a fold, and a mask of the models left out, to the fold's groups.
type Summarise = Callable[[Moments, Array], Mapping[str, xr.Dataset | None]]


class WholeFit(NamedTuple):
    """A design, and the moments of its items and of its models' positions given all the answers."""

    design: Design
    items: Moments
    positions: Moments

    @classmethod
    def of(cls, design: Design, posterior: xr.Dataset) -> "WholeFit":
        return cls(
            design.with_kind_of(posterior), item_moments(posterior), moments(posterior["latent"].to_numpy())
        )


class Validation(NamedTuple):
    """The bank's `validation` group, and what the folds add to its record of convergence."""

    group: xr.Dataset | None
    convergence: dict[str, Any]


class _Fold(NamedTuple):
    """A mask of the models that are left out, and the positions of those among them that are tested."""

    left_out: Array
    replayed: Array


def can_validate(families: Array) -> bool:
    """Whether models of these families are enough to calibrate intervals."""
    return len(families) >= FEWEST_HELD_OUT and len(set(families)) >= FEWEST_FAMILIES


def _to_replay(families: Array, seed: int) -> Array:
    """A mask of up to `MOST_REPLAYS` models. Families take turns, so that a large one cannot crowd out the rest."""
    order = np.random.default_rng(seed).permutation(len(families))
    turn = pd.Series(order).groupby(families[order]).cumcount().to_numpy()
    return np.isin(np.arange(len(order)), order[np.argsort(turn, kind="stable")[:MOST_REPLAYS]])


def _folds(n_dimensions: int, families: Array, rows: Array, settings: Settings) -> list[_Fold]:
    """Folds of the models at `rows`, each of which leaves enough others to pin the scale."""
    replayed = _to_replay(families[rows], settings.seed)
    folds = []
    for mask in family_folds(families[rows], settings.folds):
        if len(families) - mask.sum() >= n_dimensions + 2 and (mask & replayed).any():
            folds.append(_Fold(np.isin(np.arange(len(families)), rows[mask]), rows[mask & replayed]))
    return folds


def _fit_fold(fit: WholeFit, summarise: Summarise, fold: _Fold) -> tuple[ItemBank, float]:
    """The fold's bank, and the last step of its items."""
    kept = sample_of_models(fit.design.responses, fold.left_out, MOST_ANSWERS)
    items, last_step = refit_items(fit.design, fit.items, fit.positions, kept)
    left_out = fit.design.responses["model"].to_numpy()[fold.left_out]
    groups = {name: group for name, group in summarise(items, fold.left_out).items() if group is not None}
    return ItemBank(
        {name: g.drop_sel(model=left_out, errors="ignore") for name, g in groups.items()}
    ), last_step


def _fold_record(last_step: float) -> dict[str, Any]:
    problems = []
    if not last_step <= MOST_LAST_STEP:
        problems.append(f"a fold's items still moved by {last_step:.2f} sd in its last step")
    return {"last_step": last_step, "problems": problems}


def _as_group(models: list[Errors], family_codes: Array, tested: Sequence[str]) -> xr.Dataset:
    scales = np.array([*tested, OVERALL] if len(tested) > 1 else tested, object)
    z, error, random_error = (np.stack(values, axis=-1, dtype="f4") for values in zip(*models, strict=True))
    common = ("scale", "length", "replay")
    return xr.Dataset(
        {
            "z": (("selection", "target", *common), z),
            "error": (("selection", *common), error),
            "random_error": (common, random_error),
            "family": (("scale", "replay"), np.tile(family_codes.astype("f4"), (len(scales), 1))),
            "source": ("scale", np.full(len(scales), "cross-validated", object)),
        },
        {
            "selection": np.array(SELECTIONS, object),
            "target": np.array(TARGETS, object),
            "scale": scales,
            "length": list(LENGTHS),
            "replay": np.arange(len(models)),
        },
    )


def executor_for_folds(responses: xr.Dataset, settings: Settings) -> Executor | None:
    """Return where the held-out tests run. Any processes start now, so an early call has them ready in time."""
    n_cells = min(responses.sizes["model"], MOST_REPLAYS) * responses.sizes["item"]
    if settings.executor or n_cells < WORTH_PROCESSES:
        return settings.executor
    return LocalCores(settings.folds, held_out_errors.__module__)


def cross_validate(
    fit: WholeFit,
    summarise: Summarise,
    responses: xr.Dataset,
    tested: Sequence[str],
    settings: Settings,
    eligible: Array | None = None,
) -> Validation:
    """Validate the benchmarks `tested`. There is no group if folds are not wanted or not possible.

    `responses` holds all the answers of the fit's models, in the same order. Only models in the mask `eligible`
    are left out.
    """
    if not settings.folds:
        return Validation(None, {})
    families = families_by_answers(responses)
    rows = np.arange(len(families)) if eligible is None else np.flatnonzero(eligible)
    if not can_validate(families[rows]):
        warn(
            f"Cross-validation needs {FEWEST_HELD_OUT} models in {FEWEST_FAMILIES} families, and there are "
            f"{len(rows)} in {len(set(families[rows]))}. It is skipped, so new items' intervals are not calibrated. "
            "A family is the text before a model's '/', unless a models table (--models) says otherwise. "
            "Models that answer nearly alike count as one family."
        )
        return Validation(None, {})
    folds = _folds(fit.design.n_dimensions, families, rows, settings)
    executor = executor_for_folds(responses, settings)
    with threadpool_limits(1), ThreadPoolExecutor(min(cpu_count(), FOLDS_AT_ONCE)) as threads:
        banks, last_steps = zip(*threads.map(partial(_fit_fold, fit, summarise), folds), strict=True)
    jobs = []
    for bank, fold in zip(banks, folds, strict=True):
        jobs.append(
            (bank, list(each_model(as_bank_columns(bank.scoring, responses.isel(model=fold.replayed)))))
        )
    label = "Cross-validating" if settings.progressbar else None
    models = [
        errors for done in run_all(partial(held_out_errors, tested), jobs, executor, label) for errors in done
    ]
    codes = pd.factorize(families)[0][np.concatenate([fold.replayed for fold in folds])]
    return Validation(_as_group(models, codes, tested), {"folds": _fold_record(max(last_steps))})


def update_validation(old: xr.Dataset | None, changed: str, new: xr.Dataset | None) -> xr.Dataset | None:
    """The group after one benchmark's items changed. Without `new` figures, it inherits its old ones."""
    if old is None:
        return new
    old = old.drop_sel(scale=OVERALL, errors="ignore")
    if new is not None:
        return xr.concat([old.drop_sel(scale=changed, errors="ignore"), new], "scale", join="outer")
    return old.assign(source=old["source"].where(old["scale"] != changed, "inherited"))
