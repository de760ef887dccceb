"""The average of the logistic curve over a normal logit, and the variational fit that rests on it."""

import numpy as np
import pytest
from scipy.special import expit, logit

import bayesfluid as bf
from bayesfluid.irt.design import Design
from bayesfluid.irt.start import rough_fit
from bayesfluid.kinds.logistic import averaged


@pytest.mark.parametrize(("variance", "error"), [(0, 1e-9), (0.3, 0.02), (1, 0.05), (3, 0.11)])
def test_the_average_is_near_quadratures_in_the_tails_too(variance, error):
    mean = np.linspace(-12, 12, 97)
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    exact = logit(expit(mean[:, None] + np.sqrt(variance) * nodes) @ weights / weights.sum())
    found, derivative = averaged(mean, np.array(variance))
    np.testing.assert_allclose(found, exact, atol=error)
    np.testing.assert_allclose(
        derivative, (averaged(mean + 1e-6, np.array(variance))[0] - found) / 1e-6, 1e-4
    )


def test_a_variational_fit_of_steep_items_settles_near_their_true_size():
    rng = np.random.default_rng(0)
    ability = rng.normal(size=(40, 1))
    right = rng.random((40, 400)) < expit(ability * rng.normal(2.5, 0.5, 400) + rng.normal(3, 2, 400))
    fit = rough_fit(Design(bf.read_responses(right), 6), 150)
    assert np.linalg.norm(fit.items[:, :-1].mean(axis=0)) == pytest.approx(2.5 * ability.std(), rel=0.2)
