"""Baselines that ask every model the same items."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.special import entr
from sklearn.feature_selection import mutual_info_regression
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import SplineTransformer, normalize

from bayesfluid.arrays import Array
from bayesfluid.backtest.pool import Guess, Method, Pool, Tester, mean_answer, one_by_one
from bayesfluid.bank.answers import Recorded
from bayesfluid.testing.anchors import select_anchors

MOST_MEDOIDS = 3000  # Candidates for the first, greedy pass of k-medoids.
PENALTIES = np.geomspace(1e-3, 1e3, 25)

type Subset = tuple[Array, Callable[[Recorded], float]]  # Items, and accuracy as a function of a model.


def _tester(pool: Pool, subsets: list[Subset]) -> Tester:
    def test(model: Recorded) -> list[Guess]:
        guesses = [(items, min(max(predict(model), 0.0), 1.0)) for items, predict in subsets]
        return [Guess(len(items), items, value, value, pool.accuracy) for items, value in guesses]

    return one_by_one(test)


def _ridge(features: Array, accuracy: Array) -> Callable[[Array], float]:
    """Ridge regression whose penalty is chosen by leaving out one model at a time."""
    fit = RidgeCV(PENALTIES).fit(features, accuracy)
    return lambda row: float(row @ fit.coef_ + fit.intercept_)


def all_items(pool: Pool, budgets: Sequence[int]) -> Tester:
    items = np.arange(pool.matrix.shape[1])
    return _tester(pool, [(items, partial(mean_answer, items=items))])


def listed(ids: Sequence[str]) -> Method:
    """A published list. Its score is the plain mean, and a line fitted to the pool turns that into accuracy."""

    def method(pool: Pool, budgets: Sequence[int]) -> Tester:
        if not len(items := np.flatnonzero(np.isin(pool.bank.items, ids))):
            return one_by_one(lambda model: [])
        scores = pool.matrix[:, items].mean(axis=1)
        line = np.linalg.lstsq(np.vander(scores, 2), pool.accuracy)[0]

        def test(model: Recorded) -> list[Guess]:
            score = mean_answer(model, items)
            return [Guess(len(items), items, float(np.polyval(line, score).clip(0, 1)), score, scores)]

        return one_by_one(test)

    return method


def medoids(matrix: Array, budgets: Sequence[int], seed: int) -> list[tuple[Array, Array]]:
    """k-medoids on 1 - correlation between columns: the medoids and cluster sizes at each budget.

    Items that all models get right form one cluster, and so do those that all get wrong.
    """
    constant = np.ptp(matrix, axis=0) == 0
    easy = matrix[0] > 0.5
    centred = (matrix - matrix.mean(axis=0)) * ~constant
    unit = normalize(np.vstack([centred, constant & easy, constant & ~easy]).T).astype("f4")
    candidates = np.random.default_rng(seed).permutation(len(unit))[: max(MOST_MEDOIDS, *budgets)]
    near = unit[candidates] @ unit.T
    best = np.full(len(unit), -1, "f4")
    built = list[int]()
    gain = (near - best).sum(axis=1, dtype=float)
    for _ in range(max(budgets)):  # Kaufman and Rousseeuw's BUILD.
        gain[built] = -np.inf
        built.append(pick := int(gain.argmax()))
        won = np.flatnonzero(near[pick] > best)
        gain -= (np.minimum(near[:, won], near[pick, won]) - best[won]).clip(0).sum(axis=1)
        best[won] = near[pick, won]
    found = []
    for size in budgets:
        chosen = candidates[built[:size]]
        for _ in range(10):  # Then each cluster moves to its most central member.
            cluster = (unit @ unit[chosen].T).argmax(axis=1)
            cluster[chosen] = np.arange(size)
            member = cluster == np.arange(size)[:, None]
            central = np.vecdot(unit, (member @ unit)[cluster])
            before = chosen
            chosen = np.where(member, central, -np.inf).argmax(axis=1)
            if (before == chosen).all():
                break
        found.append((chosen, np.bincount(cluster)))
    return found


def anchor_points(pool: Pool, budgets: Sequence[int]) -> Tester:
    """Vivek et al., arXiv 2309.08638."""
    found = medoids(pool.matrix, budgets, pool.seed)
    return _tester(
        pool, [(items, partial(mean_answer, items=items, weights=sizes)) for items, sizes in found]
    )


def tinybenchmarks(pool: Pool, budgets: Sequence[int]) -> Tester:
    """Polo et al., arXiv 2402.14992: k-means anchors and gp-IRT.

    IRT's error is that of predicting one half of the pool's answers from the other.
    """
    curves = pool.bank.curves
    given, rest = np.array_split(np.argsort(curves.shuffled), 2)
    predicted = np.array([pool.filled(model.answers_to(given))[rest].mean() for model in pool.models])
    error = np.abs(predicted - pool.matrix[:, rest].mean(axis=1)).mean()

    def subset(size: int) -> Subset:
        table = select_anchors(pool.bank, size, method="kmeans", seed=pool.seed)
        items = table["item"].map(curves.position).to_numpy()
        weights = table["weight"].to_numpy()
        trust = error**2 / (error**2 + pool.matrix.var(axis=1).mean() / (4 * size))
        return (
            items,
            lambda model: (
                trust * mean_answer(model, items, weights)
                + (1 - trust) * pool.filled(model.answers_to(items))[model.trials > 0].mean()
            ),
        )

    return _tester(pool, list(map(subset, budgets)))


def metabench(pool: Pool, budgets: Sequence[int]) -> Tester:
    """Kipnis et al., arXiv 2407.12844: the most informative sound item at each quantile of ability, and a spline."""
    curves = pool.line.point_curves
    centred = pool.matrix - pool.matrix.mean(axis=0)
    correlation = normalize(centred.T) @ normalize([pool.accuracy - pool.accuracy.mean()])[0]
    sound = (centred.std(axis=0) > 0.01) & (pool.matrix.mean(axis=0) < 0.95) & (correlation > 0.05)

    def subset(size: int) -> Subset:
        points = np.quantile(pool.fluid_ability, (np.arange(size) + 0.5) / size)
        chance = curves.chance(points[:, None])
        chosen: list[int] = []
        for information in curves.slope[:, 0] ** 2 * chance * (1 - chance) + 1e6 * sound:
            information[chosen] = -1
            chosen.append(int(information.argmax()))
        items = np.array(chosen)
        abilities = np.array([[pool.mode(model.answers_to(items))] for model in pool.models])
        spline = SplineTransformer(extrapolation="linear").fit(abilities)
        predict = _ridge(np.hstack([abilities, spline.transform(abilities)]), pool.accuracy)

        def accuracy(model: Recorded) -> float:
            ability = pool.mode(model.answers_to(items))
            return predict(np.append(ability, spline.transform([[ability]])))

        return items, accuracy

    return _tester(pool, list(map(subset, budgets)))


def mutual_information(columns: Array, other: Array) -> Array:
    """Between each binary column and another, in nats."""
    first = columns.mean(axis=0)
    second = other.mean()
    both = other @ columns / len(other)
    cells = np.array([both, first - both, second - both, 1 - first - second + both]).clip(0)
    return entr(first) + entr(1 - first) + entr(second) + entr(1 - second) - entr(cells).sum(axis=0)


def ridge(pool: Pool, budgets: Sequence[int]) -> Tester:
    """arXiv 2605.25773: items by relevance over redundancy, both as mutual information, then ridge regression."""
    binary = pool.matrix.round()
    relevance = np.zeros(binary.shape[1])
    redundancy = np.zeros(binary.shape[1])
    chosen = list[int]()
    # The nearest-neighbour estimate needs a few models on each side of an item.
    if (varied := np.minimum(binary.sum(axis=0), (1 - binary).sum(axis=0)) > 1).any():
        relevance[varied] = mutual_info_regression(
            binary[:, varied], pool.accuracy, discrete_features=True, n_neighbors=5, random_state=pool.seed
        )
    for _ in range(max(budgets)):
        worth = relevance / (redundancy + 1e-3)
        worth[chosen] = -1
        chosen.append(int(worth.argmax()))
        redundancy += mutual_information(binary, binary[:, chosen[-1]])

    def subset(size: int) -> Subset:
        items = np.array(chosen[:size])
        predict = _ridge(pool.matrix[:, items], pool.accuracy)
        return items, lambda model: predict(pool.filled(model.answers_to(items))[items])

    return _tester(pool, list(map(subset, budgets)))
