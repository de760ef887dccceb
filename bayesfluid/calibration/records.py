"""The bookkeeping of a grown bank: its answers, its pool, its items' facts and its ancestry."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesfluid.arrays import Array
from bayesfluid.bank.bank import ItemBank
from bayesfluid.bank.parameters import with_reported
from bayesfluid.bank.scatter import membership_of
from bayesfluid.bank.schema import labelled, logit_draws
from bayesfluid.bank.scoring import Moments, bank_coords, identified
from bayesfluid.calibration.from_draws import observed_data
from bayesfluid.calibration.positions import normal_draws, place_cohort, without_offsets
from bayesfluid.errors import InputError
from bayesfluid.responses.cells import Cells
from bayesfluid.responses.protocol import protocols_of
from bayesfluid.responses.table import ITEM_FACTS, make_responses, no_answers


def _first_known(name: str, sources: list[xr.Dataset], ids: pd.Index, unknown: Any = "") -> Array:
    """A coordinate's value for each id, from the first source that knows it."""
    known = [source[name].to_series() for source in sources if name in source.coords]
    values = pd.concat([series[series.notna() & (series != "")] for series in known])
    return values[~values.index.duplicated()].reindex(ids, fill_value=unknown).to_numpy()


def merge_answers(bank: ItemBank, more: xr.Dataset, replaced: Array | None = None) -> xr.Dataset:
    """The bank's answers, if it has them, and `more`. The bank's answers to `replaced` items are discarded."""
    sources = [bank.scoring, more]
    ids = {dim: bank.scoring.indexes[dim].append(more.indexes[dim]).unique() for dim in ("model", "item")}

    def counts(data: xr.Dataset) -> Array:
        return (
            data[["correct", "trials"]]
            .reset_coords(drop=True)
            .reindex(ids, fill_value=0)
            .to_dataarray()
            .to_numpy()
        )

    new = counts(more)
    old = counts(bank.groups["observed_data"]) if "observed_data" in bank.groups else 0 * new
    old[:, :, ids["item"].isin([] if replaced is None else replaced)] = 0
    if len(clash := np.argwhere((old[1] > 0) & (new[1] > 0) & (old != new).any(axis=0))):
        raise InputError(
            f"The bank holds another answer of {ids['model'][clash[0, 0]]!r} to {ids['item'][clash[0, 1]]!r}, and "
            f"{len(clash):,} cells differ in all. Give a new run a new name, or use revise for a corrected key."
        )
    facts = {
        name: unknown for name, unknown in ITEM_FACTS.items() if any(name in source for source in sources)
    }
    added = {name: facts for name, facts in protocols_of(more).items() if name not in bank.benchmarks}
    known: dict[str, Any] = {
        "benchmarks": _first_known("benchmark", sources, ids["item"]),
        "facts": {name: _first_known(name, sources, ids["item"], unknown) for name, unknown in facts.items()},
        "protocols": added | dict(protocols_of(bank.scoring)),
    }
    if not len(ids["model"]):
        return no_answers(ids["item"], **known)
    (correct, trials) = np.maximum(old, new)
    families = _first_known("family", sources, ids["model"])
    return make_responses(correct, trials, ids["model"], ids["item"], families=families, **known)


def without_facts(bank: ItemBank) -> ItemBank:
    return ItemBank(bank.groups | {"scoring": bank.scoring.drop_vars(ITEM_FACTS, errors="ignore")})


def next_ancestry(parent: ItemBank, step: str, scoring: xr.Dataset, **details: Any) -> list[dict[str, Any]]:
    sizes = {"n_models": scoring.sizes["model"], "n_items": scoring.sizes["item"]}
    return [*parent.ancestry, {"step": step, "parent": parent.bank_id, **sizes, **details}]


def _pool_accuracy(parent: ItemBank, grown: ItemBank, responses: xr.Dataset) -> Array:
    """Over (model, scale). A compact parent has lost its pool's answers, so its figures are kept."""
    benchmarks = responses["benchmark"].to_numpy()
    cells = Cells.of(responses)
    means = pd.DataFrame(
        cells.mean_by_group(cells.scores, membership_of(responses)), columns=pd.unique(benchmarks)
    )
    accuracy = means[grown.benchmarks].to_numpy()
    if "observed_data" in parent.groups:
        return accuracy
    before = grown.scoring["pool_accuracy"].reindex(model=responses["model"].to_numpy()).to_numpy()
    return np.where(np.isnan(before), accuracy, before)


def _place_newcomers(grown: ItemBank, responses: xr.Dataset) -> Moments:
    """The positions of the models that are not yet in the pool. There may be none."""
    newcomers = responses.drop_sel(model=grown.scoring["model"].to_numpy())
    if not newcomers.sizes["model"]:
        size = grown.dimensions
        return Moments(np.zeros((0, size)), np.zeros((0, size, size)))
    return without_offsets(grown.curves, place_cohort(grown.scoring, newcomers))


def finish_growth(
    parent: ItemBank, grown: ItemBank, responses: xr.Dataset, step: str, **details: Any
) -> ItemBank:
    """Place the new models of `responses` in the pool of `grown`, and record it as a child of `parent`."""
    responses = responses.sel(item=grown.items)
    newcomers = _place_newcomers(grown, responses)
    pool = {
        "pool_latent": np.concatenate([grown.scoring["pool_latent"], newcomers.mean]),
        "pool_covariance": np.concatenate([grown.scoring["pool_covariance"], newcomers.covariance]),
        "pool_accuracy": _pool_accuracy(parent, grown, responses),
    }
    scoring = grown.scoring.drop_dims("model").assign(labelled(pool))
    scoring = scoring.assign_coords(bank_coords(responses)).assign_attrs(protocol=responses.protocol)
    rekeyed = [*parent.curves.names(parent.curves.rekeyed), *details.get("rekeyed", [])]
    scoring = scoring.assign(rekeyed=scoring["item"].isin(rekeyed))
    scoring = identified(scoring, parent.scale_id, ancestry=next_ancestry(parent, step, scoring, **details))

    groups = grown.groups | {"scoring": scoring}
    # Under the prior, a newcomer is like any other model.
    standard = Moments(0 * newcomers.mean, 0 * newcomers.covariance + np.eye(grown.dimensions))
    for name, positions in (("posterior", newcomers), ("prior", standard)):
        if name not in groups:
            continue
        posterior = groups[name]
        old = posterior["latent"].to_numpy()
        latent = np.concatenate([old, normal_draws(positions, old.shape[:2], 0)], axis=2)
        draws = logit_draws(posterior).drop_dims("model").assign(latent=(posterior["latent"].dims, latent))
        groups[name] = with_reported(draws.assign_coords(model=responses["model"].variable), scoring)
    if "observed_data" in parent.groups:
        groups["observed_data"] = observed_data(responses)
    if "bands" in parent.groups:
        bands = parent.groups["bands"]
        groups["bands"] = bands.isel(item=~bands["item"].isin(details.get("rekeyed", [])))
    return ItemBank(groups)
