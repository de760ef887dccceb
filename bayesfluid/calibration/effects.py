"""The `covariates` group of a bank: the effects on the scales that people read, and the designs as plain data."""

import numpy as np
import xarray as xr

from bayesfluid.arrays import Array
from bayesfluid.bank.bank import ItemBank
from bayesfluid.bank.lookup import design_at, dump_lookups, load_lookups
from bayesfluid.bank.schema import SAMPLE
from bayesfluid.calibration.formulas import Terms, covariates_of
from bayesfluid.calibration.from_draws import recorded_settings
from bayesfluid.errors import some, warn
from bayesfluid.irt.interpreted import evaluate
from bayesfluid.irt.positive import cut_moments, squashed_derivative


def _response_to_location(bank: ItemBank, posterior: xr.Dataset) -> Array:
    """How far the mean of positive slopes moves with the mean of their normal, over (chain, draw, 1).

    For a normal that is cut off at 0, that is the share of its variance which the cut leaves.
    """
    if "raw_slope" in posterior or "standard_slope" in posterior:
        return squashed_derivative(posterior["discrimination"].to_numpy()).mean(axis=-1, keepdims=True)
    fixed = recorded_settings(bank)["prior_values"]
    location, scale = (
        posterior[name].to_numpy()[..., 0] if name in posterior else np.full((1, 1, 1), fixed[name])
        for name in ("slope_mean", "slope_sd")
    )
    [sd] = evaluate([cut_moments(location, scale)[1]])
    return ((sd / scale) ** 2).mean(axis=-1, keepdims=True)


def _item_effects(bank: ItemBank, posterior: xr.Dataset, terms: Terms) -> xr.Dataset:
    """The effect on discrimination is averaged over the items. That on difficulty is at their mean discrimination."""
    curves = bank.curves
    discrimination = posterior["discrimination"].to_numpy()
    intercept = posterior["intercept_effect"].to_numpy()
    draws = {"intercept": intercept, "difficulty": -intercept / discrimination.mean(axis=-1, keepdims=True)}
    if "slope_effect" in posterior:
        along = curves.ability[curves.benchmark, : bank.dimensions].mean(axis=0)
        draws["discrimination"] = posterior["slope_effect"].to_numpy() @ along.astype("f4")
        if bank.dimensions == 1:
            draws["discrimination"] *= _response_to_location(bank, posterior)
    effects = {f"{name}_effect": ((*SAMPLE, "item_term"), values) for name, values in draws.items()}
    return xr.Dataset({"item_design": terms.columns.drop_attrs(), **effects})


def _model_effects(bank: ItemBank, posterior: xr.Dataset, terms: Terms) -> xr.Dataset:
    """The residual covariance is that of a model from a new family, so it counts the error of the pool's own mean."""
    along = bank.curves.ability[:, : bank.dimensions].T
    effect = posterior["latent_effect"].to_numpy() @ along
    columns = terms.columns.sel(model=posterior["model"].to_numpy()).to_numpy()
    residual = (posterior["latent"].to_numpy() @ along - columns @ effect).reshape(-1, along.shape[1])
    n_families = len(set(bank.scoring["family"].to_numpy()))
    variables = {
        "ability_effect": ((*SAMPLE, "model_term", "scale"), effect.astype("f4")),
        "ability_residual": (
            ("scale", "scale_"),
            residual.T @ residual / len(residual) * (1 + 1 / n_families),
        ),
    }
    scales = bank.scoring["scale"].to_numpy()
    return xr.Dataset(
        variables, {"model_term": terms.columns["model_term"], "scale": scales, "scale_": scales}
    )


def with_effects(bank: ItemBank, item_terms: Terms | None, model_terms: Terms | None) -> ItemBank:
    """A first bank with its `covariates` group, if it has any terms. A formula is kept as a label, never to be run."""
    group = xr.Dataset()
    for dim, terms, effects in (("item", item_terms, _item_effects), ("model", model_terms, _model_effects)):
        if terms is not None:
            described = {f"{dim}_formula": terms.formula, f"{dim}_lookups": dump_lookups(terms.lookups)}
            group = group.assign(effects(bank, bank.group("posterior"), terms)).assign_attrs(described)
    return ItemBank(bank.groups | {"covariates": group}) if len(group) else bank


def with_new_items(bank: ItemBank, more: xr.Dataset) -> ItemBank:
    """The bank with rows in its design for the items of `more`. One whose covariates it cannot use is average."""
    group = bank.groups.get("covariates")
    if group is None or "item_design" not in group:
        return bank
    ids = more["item"].to_numpy()
    rows = design_at(load_lookups(group.attrs["item_lookups"]), covariates_of(more, "item"))
    is_unknown = ~np.isfinite(rows).all(axis=1)
    if is_unknown.any():
        warn(
            f"{is_unknown.sum():,} new items ({some(ids[is_unknown], 3)}) lack a covariate of the bank's "
            "item_formula, or have a level that it has not seen. They get the prior of an average item."
        )
    rows[is_unknown] = 0
    old = group["item_design"]
    design = xr.concat([old, xr.DataArray(rows, {"item": ids, "item_term": old["item_term"]})], "item")
    return ItemBank(bank.groups | {"covariates": group.drop_dims("item").assign(item_design=design)})


def known_shifts(bank: ItemBank, items: xr.DataArray) -> dict[str, np.ndarray]:
    """What the mean effects add to the prior of each of these items' `intercept` and `discrimination`."""
    group = bank.groups.get("covariates", xr.Dataset())
    return {
        name: group["item_design"].sel(item=items.to_numpy()).to_numpy()
        @ group[f"{name}_effect"].mean(SAMPLE).to_numpy()
        for name in ("intercept", "discrimination")
        if f"{name}_effect" in group
    }
