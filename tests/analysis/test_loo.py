import tracemalloc

import arviz_stats
import numpy as np
import pytest
import xarray as xr
from scipy.stats import binom

import bayesfluid as bf
from bayesfluid.analysis import loo


def changed(bank, change):
    return bf.ItemBank({name: change(group) for name, group in bank.groups.items()})


def test_the_true_model_wins(bank, bank_rasch):
    table = bf.compare_banks({"rasch": bank_rasch, "2pl": bank}, max_cells=2000)
    assert table.index.tolist() == ["2pl", "rasch"]
    assert set(table["n_cells"]) == {2000}


def test_it_is_arviz_on_the_whole_log_likelihood_in_any_order(bank_3d, monkeypatch):
    monkeypatch.setattr(loo, "BLOCK", 7)
    monkeypatch.setattr(loo, "MOST_DRAWS", 10**6)
    small = changed(
        bank_3d, lambda g: g.isel(model=slice(8), item=slice(5), missing_dims="ignore").copy(deep=True)
    )
    answers, draws = small.groups["observed_data"], small.groups["posterior"]
    answers["trials"][0] = 3
    answers["trials"][1, 0] = answers["correct"][1, 0] = 0
    logit = xr.dot(draws["latent"], draws["slope"], dim="dimension") + draws["intercept"]
    terms = binom.logpmf(answers["correct"], answers["trials"], 1 / (1 + np.exp(-logit.astype(float))))
    groups = {
        "posterior": draws,
        "log_likelihood": xr.Dataset(
            {"y": (("chain", "draw", "cell"), terms[..., answers["trials"].values > 0])}
        ),
    }
    expected = arviz_stats.loo(xr.DataTree.from_dict(groups), reff=1.0)
    turned = changed(small, lambda g: g.isel(item=slice(None, None, -1), missing_dims="ignore"))
    table = bf.compare_banks({"one": small, "other": turned})
    assert set(table["n_cells"]) == {39}
    for name in ("elpd", "p", "se"):
        assert table[name].tolist() == pytest.approx([getattr(expected, name)] * 2, rel=1e-4)


def test_memory_follows_the_block_and_not_the_cells(bank, monkeypatch):
    monkeypatch.setattr(loo, "BLOCK", 10)
    banks, peaks = {"one": bank, "other": bank}, []
    for cells in (20, 20, 220):
        tracemalloc.start()
        bf.compare_banks(banks, max_cells=cells)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 200 * 500 * 4  # Less than 200 more cells of 500 draws.


def test_what_cannot_be_compared_is_refused(bank, bank_3d):
    for banks, message in [
        ([bank, bank], "dict of two or more"),
        ({"one": bank}, "dict of two or more"),
        ({"one": bank, "other": bank_3d}, "different answers"),
        ({"one": bank, "other": bf.ItemBank({"scoring": bank.scoring})}, "'other' lacks"),
    ]:
        with pytest.raises(bf.InputError, match=message):
            bf.compare_banks(banks)
