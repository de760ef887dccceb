import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

import bayesfluid as bf
from bayesfluid.backtest import measures, subsets
from bayesfluid.backtest.advice import advice
from bayesfluid.backtest.methods import METHODS
from bayesfluid.backtest.pool import Pool
from bayesfluid.backtest.trials import try_methods
from tests.tolerance import assert_mean_below

pytestmark = pytest.mark.filterwarnings("ignore:.*(are raw|calibrated on|own models|as with|as when)")


@pytest.fixture(scope="module")
def pool(exact_bank, world):
    known = world.isel(model=slice(100))
    return Pool(known, exact_bank(known), exact_bank(known))


@pytest.fixture(scope="module")
def new(world):
    return world.isel(model=slice(100, None))


@pytest.fixture(scope="module")
def trials(pool, new):
    methods = METHODS | {"hard": np.array(pool.bank.items)[pool.matrix.mean(axis=0) < 0.4].tolist()}
    return try_methods(pool, methods, [30], new, flawed=pool.bank.items[:50]).assign(
        fold=lambda t: t["row"] % 2
    )


@pytest.fixture(scope="module")
def table(trials):
    return measures.summarise(trials).set_index("method")


def test_every_method_predicts_accuracy_and_adaptive_ones_do_best(table, trials):
    assert table.loc["all", ["error", "rank_correlation", "mislabels"]].tolist() == pytest.approx([0, 1, 50])
    # The means of a few clusters' items, and of hard items alone, are noisier than the others' estimates.
    bounds = {"anchor-points": 0.085, "hard": 0.075}
    for method, own in trials.groupby("method"):
        assert_mean_below((own["accuracy"] - own["truth"]).abs(), bounds.get(method, 0.06))
    assert (table["rank_correlation"] > 0.9).all()
    for method in ("random-irt", "fluid", "metabench", "bayesfluid-anchors", "bayesfluid-accuracy"):
        assert table["error"][method] < table["error"]["random"], method
    assert table["error"]["bayesfluid-accuracy"] < table["error"]["random-irt"]


def test_random_items_behave_as_sampling_theory_says(table, new):
    truth, row = new["correct"].mean("item").to_numpy(), table.loc["random"]
    expected = np.sqrt(2 / np.pi * truth * (1 - truth) / 30 * 170 / 199).mean()
    assert row["error"] == pytest.approx(expected, abs=3 * row["error_se"])
    assert row["mislabels"] == pytest.approx(30 * 50 / 200, abs=3 * row["mislabels_se"])
    assert 0 < row["error_se"] < 0.005
    assert table["coverage"][["random", "bayesfluid-accuracy"]].between(0.85, 0.99).all()
    assert np.isnan(table["coverage"]["ridge"])


def test_fluids_scores_are_those_of_replay(trials, pool, new):
    replayed = bf.replay(pool.line, new.isel(model=slice(5)), method="fluid", max_items=30)
    assert trials.query("method == 'fluid'")["score"][:5].tolist() == pytest.approx(
        replayed["ability"].tolist()
    )


def test_no_method_reads_an_answer_that_it_did_not_ask_for(pool):
    model = pool.models[0]
    for name in set(METHODS) - {"all"}:
        test = METHODS[name](pool, [12])
        guess = test([model])[0][0]
        flipped = np.where(np.isin(np.arange(200), guess.items), model.right, 1 - model.right)
        assert len(set(guess.items)) == 12, name
        assert test([model._replace(right=flipped)])[0][0].accuracy == guess.accuracy, name


def test_gaps_are_never_wrong_answers(exact_bank, world):
    strong = world.isel(model=np.argsort(world["true_latent"].to_numpy()[:, 0])[-15:-5])
    asked = np.random.default_rng(0).random((50, 200)) < 0.7
    known = world.isel(model=slice(40))
    pool = Pool(known[["correct", "trials"]] * asked[:40], exact_bank(known), exact_bank(known))
    assert np.abs(pool.accuracy - known["correct"].mean("item")).mean() < 0.02
    found = try_methods(pool, METHODS, [30], strong[["correct", "trials"]] * asked[40:])
    # Gaps that counted as wrong would leave 0.7 of the accuracy.
    assert found.groupby("method")["accuracy"].mean().min() > 0.85 * strong["correct"].mean()


def test_medoids_find_planted_clusters_and_their_sizes():
    rng, sizes = np.random.default_rng(0), [5, 10, 15, 4, 6]
    patterns = np.column_stack([rng.random((80, 3)) < 0.5, np.ones(80), np.zeros(80)])
    cluster = np.repeat(range(5), sizes)
    matrix = np.abs(patterns[:, cluster] - (rng.random((80, 40)) < 0.05) * (cluster < 3))
    [(chosen, weights)] = subsets.medoids(matrix, [5], 0)
    assert dict(zip(cluster[chosen], weights, strict=True)) == dict(enumerate(sizes))


def test_mutual_information_is_scikit_learns(pool):
    expected = [
        mutual_info_score(column.astype(int), pool.matrix[:, 0].astype(int)) for column in pool.matrix.T[:9]
    ]
    assert subsets.mutual_information(pool.matrix[:, :9], pool.matrix[:, 0]) == pytest.approx(expected)


def test_the_measures_of_a_curve_follow_the_papers_definitions():
    scores = [1, 3, 2, 2, 5]
    assert measures.variance(scores) == pytest.approx(5 / 4 * 6 / 4)
    assert measures.saturation(scores[::-1]) == pytest.approx(stats.spearmanr(range(5), scores).statistic)
    assert np.isnan([measures.variance([1, 2, 1]), measures.saturation([1, 1, 1])]).all()


def test_validity_is_the_rank_distance_to_the_other_benchmark(exact_bank, world_suite):
    tables, accuracy = [], world_suite["correct"].groupby("benchmark").mean().to_pandas()
    for name in accuracy:
        own = world_suite.isel(item=world_suite["benchmark"] == name)
        pool = Pool(own.isel(model=slice(100)), exact_bank(own), exact_bank(own))
        tables.append(try_methods(pool, {"all": METHODS["all"]}, [], own.isel(model=slice(100, None))))
    table = measures.summarise(pd.concat(tables, ignore_index=True).assign(fold=0))
    ranks = 1 + (accuracy.to_numpy()[:100, None] > accuracy.to_numpy()[100:]).sum(axis=0)
    assert table["benchmark"].tolist() == ["code", "math", "overall"]
    assert table["validity"].tolist() == pytest.approx([np.abs(np.diff(ranks)).mean()] * 3)


def test_our_coverage_is_widened_only_by_other_folds(trials):
    own = trials.query("method == 'bayesfluid-bayes'")
    assert measures.summarise(own.assign(z=5 * own["z"]))["coverage"][0] > 0.8
    assert measures.summarise(own.assign(z=np.where(own["fold"], 9, 0.1)))["coverage"][0] == 0.5


@pytest.mark.parametrize(
    ("errors", "error", "needed"),
    [([0.08, 0.04], 0.1, 25), ([0.08, 0.04], 0.05, 64), ([0.08, 0.04], 0.02, 308), ([0.01, 0.04], 0.02, 308)],
)
def test_items_needed(errors, error, needed):
    assert measures.items_needed(np.array([25, 100]), np.array(errors), error, 1000) == needed


def test_the_advice_names_the_best_method_even_if_it_is_not_ours():
    rows = [("random", 25, 300), ("ridge", 25, 80), ("bayesfluid-accuracy", 25, 90), ("a list", 5, np.nan)]
    table = pd.DataFrame(rows, columns=["method", "n_items", "items_needed"]).assign(benchmark="b", error=0.1)
    assert advice(table.assign(n_models=30), 0.02) == [
        "For a mean error of 2 points on 'b', you need 80 items (extrapolated past the largest budget), "
        "with ridge. Random items need 300 (extrapolated)."
    ]
