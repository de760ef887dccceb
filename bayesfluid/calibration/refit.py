"""Concurrent calibration: refit every item, then move the result back to the old scale."""

import json

import numpy as np
import xarray as xr
from scipy.linalg import block_diag

from bayesfluid.bank.bank import ItemBank
from bayesfluid.bank.parameters import with_reported
from bayesfluid.bank.scoring import identified
from bayesfluid.calibration.first import fit_bank
from bayesfluid.calibration.records import next_ancestry
from bayesfluid.calibration.settings import Settings
from bayesfluid.errors import warn


def recalibrate(parent: ItemBank, responses: xr.Dataset, step: str, settings: Settings) -> ItemBank:
    """The scale gives its first pool a mean of 0 and an sd of 1 in every direction. Restore that."""
    parent.group("observed_data")
    used = json.loads(parent.scoring.settings)
    if used["priors"]:
        warn("A bank does not store its own priors, so the default ones are used for this refit.")
    bank = fit_bank(responses, used["dimensions"], parent.scoring.kind, None, settings)
    first = {"model": parent.scoring["model"].to_numpy()[: parent.ancestry[0]["n_models"]]}
    scoring, draws = bank.scoring, bank.group("posterior")[["slope", "intercept", "latent"]]
    pool = draws["latent"].sel(first).to_numpy().reshape(-1, bank.dimensions)
    centre = pool.mean(axis=0, dtype=float)
    root = np.linalg.cholesky(np.atleast_2d(np.cov(pool.T)))
    inverse, onto = np.linalg.inv(root), block_diag(root, 1)
    onto[:-1, -1] = centre

    def moved(group: xr.Dataset, latent: str, **others: np.ndarray) -> xr.Dataset:
        slope = group["slope"].to_numpy()
        values = {"slope": slope @ root, "intercept": group["intercept"].to_numpy() + slope @ centre} | others
        values[latent] = (group[latent].to_numpy() - centre) @ inverse.T
        return group.assign(
            {name: (group[name].dims, v.astype(group[name].dtype)) for name, v in values.items()}
        )

    rekeyed = parent.scoring["rekeyed"].reindex(item=scoring["item"].to_numpy(), fill_value=False)
    scoring = moved(
        scoring,
        "pool_latent",
        covariance=onto.T @ scoring["covariance"].to_numpy() @ onto,
        pool_covariance=inverse @ scoring["pool_covariance"].to_numpy() @ inverse.T,
        latent_mean=-inverse @ centre,
        latent_covariance=inverse @ inverse.T,
        direction=scoring["direction"].to_numpy() @ root,
        rekeyed=rekeyed.to_numpy(),
    )
    scoring = identified(
        scoring, parent.scale_id, ancestry=next_ancestry(parent, step, scoring, method="concurrent")
    )
    return ItemBank(
        bank.groups | {"scoring": scoring, "posterior": with_reported(moved(draws, "latent"), scoring)}
    )
