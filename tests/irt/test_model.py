import arviz as az
import numpy as np
import pymc as pm
import pytest
from pytensor.compile.mode import Mode
from scipy.special import expit

import bayesfluid as bf
from bayesfluid.irt.align import align
from bayesfluid.irt.convergence import diagnose
from bayesfluid.irt.design import Design

QUICK = {"compile_kwargs": {"mode": Mode("py", "fast_compile")}, "random_seed": 0}


def test_the_prior_predictive_follows_the_users_priors(world):
    pool = world.isel(model=slice(20), item=slice(30)).copy(deep=True)
    pool["trials"][0, :5] = pool["correct"][0, :5] = 0
    model = bf.build_model(pool, priors={"intercept_mean": pm.Normal.dist(6, 0.1), "intercept_sd": 0.1})
    assert isinstance(model, pm.Model)
    prior = pm.sample_prior_predictive(40, model=model, **QUICK)
    answers = prior["prior_predictive"]["correct"]
    assert answers.dims == ("chain", "draw", "model", "item")
    assert answers[:, :, 1:].mean() > 0.95
    assert not answers[:, :, 0, :5].any()
    np.testing.assert_allclose(prior["prior"]["latent"].std("model"), 1, atol=1e-6)
    assert (prior["prior"]["slope"] > 0).all()


@pytest.mark.parametrize("priors", [{"slope": 1}, {"slope_sd": -1}, {"slope_sd": "wide"}])
def test_a_bad_prior_is_named(world, priors):
    with pytest.raises(bf.InputError, match="slope"):
        bf.build_model(world, priors=priors)


@pytest.mark.parametrize(("name", "dimensions"), [("bank", 1), ("bank_3d", 3)])
def test_pymc_draws_posterior_predictions_from_the_trace(request, name, dimensions):
    bank = request.getfixturevalue(name)
    model, trace = (
        bf.build_model(bank.responses, dimensions=dimensions),
        bank.trace.isel(draw=slice(0, None, 10)),
    )
    drawn = pm.sample_posterior_predictive(trace, model=model, progressbar=False, **QUICK)
    predicted = drawn["posterior_predictive"]["correct"].mean(["chain", "draw"])
    np.testing.assert_allclose(predicted, bank.curves.chance(bank.curves.pool), atol=0.25)
    np.testing.assert_allclose(predicted.mean("item"), bank.responses["correct"].mean("item"), atol=0.04)


def test_the_scale_is_pinned_in_every_draw(bank):
    ability = bank.trace["posterior"]["ability"]
    np.testing.assert_allclose(ability.mean("model"), 0, atol=1e-5)
    np.testing.assert_allclose(ability.std("model"), 1, atol=1e-5)


def test_the_record_is_arvizs(bank):
    trace = bank.trace.isel(item=slice(15), model=slice(10))
    posterior = trace["posterior"].to_dataset()[["slope", "intercept", "latent", "slope_sd"]].astype(float)
    record = diagnose(posterior, trace["sample_stats"].to_dataset())
    assert record["max_rhat"] == pytest.approx(max(v.max() for v in az.rhat(posterior).values()))
    assert record["min_ess"] == pytest.approx(min(v.min() for v in az.ess(posterior).values()))


def test_chains_that_disagree_or_diverge_are_problems(bank):
    trace = bank.trace.isel(item=slice(5), model=slice(5)).copy(deep=True)
    posterior, stats = trace["posterior"].to_dataset(), trace["sample_stats"].to_dataset()
    posterior["intercept"][0, :, 2] += 3
    stats["diverging"][1, :2] = True
    assert [text.split()[0] for text in diagnose(posterior, stats)["problems"]] == ["R-hat", "an", "2"]


def test_alignment_undoes_rotations_and_keeps_every_logit(bank_3d):
    before = bank_3d.group("posterior").isel(draw=slice(50))
    turns = np.linalg.qr(np.random.default_rng(0).normal(size=(2, 50, 3, 3)))[0].astype("f4")
    turned = before.copy(deep=True)
    for name in ("latent", "slope"):
        turned[name].values[...] = turned[name].values @ turns
    after = align(Design(bank_3d.responses, 3), turned)
    chances = [expit(p["latent"].values @ p["slope"].values.mT) for p in (before, after)]
    np.testing.assert_allclose(*chances, atol=1e-4)
    assert after["slope"].std(["chain", "draw"]).mean() < 1.05 * before["slope"].std(["chain", "draw"]).mean()
