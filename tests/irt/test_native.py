import numpy as np
import nutpie
import pytest
from numba import njit

from bayesfluid.irt.native import for_nutpie, stored_vectors


@njit
def normal(scalar, matrix, centre, limit):
    """Standard normals around 0 and `centre`. The scalar is cut off below -2, and fails above `limit`."""
    if scalar[()] > limit[()]:
        raise MemoryError
    gradient = np.empty(5)
    gradient[0] = -scalar[()]
    for at in range(4):
        gradient[1 + at] = centre[at // 2, at % 2] - matrix[at // 2, at % 2]
    return np.array(-(gradient**2).sum() / 2 if scalar[()] > -2 else -np.inf), gradient


def sample(limit):
    fixed = [np.array([[10.0, 30.0], [20.0, 40.0]]).T, np.array(limit)]
    model = for_nutpie(normal, [(), (2, 2)], fixed, lambda seed: np.full(5, 0.1))
    return nutpie.sample(model, draws=1000, tune=300, chains=2, seed=0, progress_bar=False)


def test_parts_and_fixed_arrays_reach_the_function_and_draws_come_back():
    trace = sample(np.inf)
    draws = stored_vectors(trace, 5)
    np.testing.assert_allclose(draws.mean(axis=(0, 1)), [0, 10, 20, 30, 40], atol=0.2)
    np.testing.assert_allclose(draws.std(axis=(0, 1)), 1, atol=0.15)
    assert draws[..., 0].min() > -2
    assert trace["sample_stats"]["diverging"].any()


def test_an_error_in_the_function_stops_the_sampler():
    with pytest.raises(RuntimeError):
        sample(1.0)
