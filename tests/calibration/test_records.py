"""What a fit keeps, and what its growth does with that."""

import json

import numpy as np
import pymc as pm
import pytest
from pytensor.compile.mode import Mode
from scipy.special import expit

import bayesfluid as bf
from bayesfluid.calibration.linking import plan_link
from bayesfluid.irt import convergence, sampling, start
from bayesfluid.irt.stored_priors import KEYWORDS, describe_priors, rebuild_priors

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(are raw|calibrated on|no better than random|as with|as when)"
)
SHORT = {"draws": 30, "tune": 40}


@pytest.fixture(scope="module")
def little(world):
    return world.isel(model=slice(52), item=slice(24))


def test_a_finished_fit_is_kept_when_its_repeat_would_not_fit_in_memory(little, monkeypatch):
    monkeypatch.setattr(convergence, "MAX_RHAT", 1.0001)
    monkeypatch.setattr(sampling.Sampler, "memory", lambda sampler, nuts: 1e15 if nuts.seed % 2 else 1)
    with pytest.warns(bf.ConvergenceWarning, match="R-hat"):
        assert bf.calibrate(little, folds=0).trace["posterior"].sizes["draw"] == 500


def test_the_fewest_draws_give_a_bank_and_a_warning(little):
    with pytest.warns(bf.ConvergenceWarning):
        assert bf.calibrate(little, folds=0, draws=10, tune=10).group("posterior").sizes["draw"] == 10


def test_a_containers_memory_limit_counts(little, monkeypatch, tmp_path):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "limit").write_text("100000000\n")
    monkeypatch.setattr(sampling, "MEMORY_LIMITS", [tmp_path / name for name in ("absent", "none", "limit")])
    with pytest.raises(bf.InputError, match=r"this machine has 0\.1"):
        bf.calibrate(little)


def test_folds_are_diagnosed(bank, extended):
    assert 0 < bank.convergence["folds"]["last_step"] <= extended.convergence["folds"]["last_step"]
    assert bank.convergence["folds"]["problems"] == []


@pytest.mark.filterwarnings("ignore:The sampler that made")
def test_folds_that_did_not_converge_warn(little, monkeypatch):
    monkeypatch.setattr(start, "REFIT_STEPS", 1)
    with pytest.warns(bf.ConvergenceWarning, match="folds that calibrate"):
        assert bf.calibrate(little, folds=2, **SHORT).convergence["folds"]["problems"]


@pytest.mark.parametrize("name", KEYWORDS)
def test_a_stored_prior_is_the_same_distribution(name):
    names = KEYWORDS[name](*[1.0] * KEYWORDS[name].__code__.co_argcount)
    values = {"lower": 0.1, "upper": 2.5, "mu": 0.4, "sigma": 0.7, "nu": 5.0, "alpha": 2.0, "beta": 3.0}
    prior = getattr(pm, name).dist(**{key: values.get(key, 1.5) for key in names})
    stored = json.loads(json.dumps(describe_priors({"slope_sd": prior}), allow_nan=False))
    logps = [
        pm.logp(p, [0.3, 0.9]).eval(mode=Mode("py", None))
        for p in (prior, rebuild_priors(stored)["slope_sd"])
    ]
    np.testing.assert_allclose(*logps, rtol=1e-6)


def test_only_plain_priors_are_stored_and_only_known_names_are_rebuilt():
    odd = {
        "a": pm.Weibull.dist(1, 2),
        "b": pm.Normal.dist(pm.Normal.dist(), 1),
        "c": pm.Normal.dist([0, 1]),
        "d": 2,
    }
    assert describe_priors(odd) == {"d": 2}
    assert rebuild_priors({"a": {"distribution": "sample"}}) == {}


def with_settings(bank, **settings):
    return bf.ItemBank(bank.groups | {"scoring": bank.scoring.assign_attrs(settings=json.dumps(settings))})


@pytest.mark.filterwarnings("ignore::bayesfluid.ConvergenceWarning", "ignore:Ability correlates")
def test_a_banks_own_priors_shape_its_growth(little, second, tmp_path):
    priors = {"intercept_mean": pm.Normal.dist(3, 0.001), "intercept_sd": 0.05, "intercept_trend": 0}
    bf.calibrate(little, priors=priors, folds=0, draws=30, tune=100).save(tmp_path / "a.nc")
    grown = bf.extend(tmp_path / "a.nc", second.iloc[:12, :10], folds=0, draws=30, tune=100)
    np.testing.assert_allclose(grown.scoring["intercept"][-10:], 3, atol=0.25)


@pytest.mark.filterwarnings("ignore::bayesfluid.ConvergenceWarning")
def test_a_prior_that_a_bank_does_not_hold_is_reported_on_growth(bank, second):
    with pytest.warns(bf.BayesfluidWarning, match="own prior for 'slope_sd' but does not hold it"):
        bf.extend(with_settings(bank, priors=["slope_sd"]), second.iloc[:12, :30], folds=0, **SHORT)


def test_answers_that_are_fitted_again_do_not_also_place_their_models(bank, second):
    def prior_sd(answers, held):
        return np.sqrt(plan_link(bank, answers, held, {}).design.carried.covariance).mean()

    own = bank.responses
    from_all = np.sqrt(bank.scoring["pool_covariance"]).mean().item()
    assert prior_sd(bf.read_responses(second[:60]), own) == pytest.approx(from_all, rel=0.01)
    # A tenth of the items leave about the square root of ten times the sd.
    assert 2.3 < prior_sd(own.isel(item=slice(20, None)), own.isel(item=slice(20))) / from_all < 3.5


def test_a_grown_banks_trace_has_no_statistics_of_another_run(bank, extended):
    assert "sample_stats" in bank.trace.children
    assert set(bank.trace.children) - set(extended.trace.children) == {"sample_stats"}


def test_a_comparison_carries_the_linking_error_that_two_models_do_not_share(extended, world_extended):
    scoring = extended.scoring.copy(deep=True)
    scoring["link_error"][200:, 1] = 0.5
    shaky = bf.ItemBank(extended.groups | {"scoring": scoring})
    table = world_extended["correct"].to_pandas()[70:72].astype(float)
    apart = table.copy()
    apart.iloc[0, 200:] = np.nan

    def added_sd(answers):
        rows = [bf.compare(bank, answers, on="ability").iloc[1] for bank in (extended, shaky)]
        before, after = ((row["difference_upper"] - row["difference"]) / 1.645 for row in rows)
        return np.sqrt(abs(after**2 - before**2))

    assert added_sd(apart) == pytest.approx(0.45, abs=0.08)
    assert added_sd(table) < 0.05


def test_widening_mends_intervals_where_families_break_the_model(fitted):
    """Each family has its own strong and weak topics, which one dimension cannot describe."""
    rng = np.random.default_rng(0)
    world = bf.simulate(420, 240, seed=7).assign_coords(family=("model", np.arange(420) // 2))
    logit = world["true_latent"].values @ world["true_slope"].values.T + world["true_intercept"].values
    topic = np.argsort(np.argsort(world["true_slope"].values[:, 0])) // 60
    logit += np.repeat(rng.normal(0, 1, (210, 4)), 2, axis=0)[:, topic]
    world["correct"].values[:] = rng.random(logit.shape) < expit(logit)
    bank = fitted("families", lambda: bf.calibrate(world.isel(model=slice(120)), folds=2))
    new = world.isel(model=slice(120, None))

    def coverage(bank):
        table = bf.replay(bank, new, max_items=50, batch_size=10, method="bayes", target="accuracy")
        truth = new["correct"].mean("item").values
        return ((table["accuracy_lower"] <= truth) & (truth <= table["accuracy_upper"])).mean()

    assert coverage(bf.ItemBank({"scoring": bank.scoring})) < 0.8
    assert 0.84 < coverage(bank) < 0.98
