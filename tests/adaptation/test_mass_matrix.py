"""The low-rank fit, on normal draws whose gradients carry noise, as a non-Gaussian's do."""

import numpy as np
import pytest

from pyro_riemann.adaptation.window import WindowStats
from pyro_riemann.options import Options
from pyro_riemann.sampler.sampler import TRANSITION_INFO
from pyro_riemann.transforms import affine


def remaining_variances(variances, count, **changes):
    """Along the axes of the whitened posterior, and the rank of the map."""
    rng, size = np.random.default_rng(0), len(variances)
    axes = np.linalg.qr(rng.standard_normal((size, size)))[0]
    root = np.exp(rng.standard_normal((size, 1))) * axes * np.sqrt(variances)
    white, noise = rng.standard_normal((2, count, size))
    gradients = (white + 0.1 * noise) @ np.linalg.inv(root)
    fit = affine.from_gradients(white @ root.T, gradients, None, 1e5, Options(**changes))
    return np.linalg.svdvals(np.linalg.solve(fit.root(), root)) ** 2, len(fit.stretch)


def test_one_wide_direction_is_found_among_600_from_50_draws():
    left, rank = remaining_variances(np.r_[400.0, np.ones(599)], 50)
    assert left.max() / left.min() < 4
    assert rank <= 3


def test_narrow_directions_do_not_distort_the_scales_of_the_rest():
    def condition(**changes):
        left, _ = remaining_variances(np.r_[np.logspace(-4, -1, 10), np.ones(290)], 240, **changes)
        return left.max() / left.min()

    assert condition() < 5
    assert condition(rescalings=0) > 20


@pytest.mark.parametrize(("size", "count"), [(3, 10), (40, 50), (100, 160)])
def test_a_whole_spectrum_is_fitted_where_the_draws_allow(size, count):
    left, _ = remaining_variances(np.logspace(-2, 2, size), count)
    assert left.max() / left.min() < 20


@pytest.mark.parametrize("batch", [1, 7, 100])
def test_a_window_does_not_depend_on_its_batches(batch):
    draws, records = np.arange(200.0).reshape(100, 2), np.zeros(100, TRANSITION_INFO)
    records["steps"] = np.arange(100)
    window = WindowStats(100, 2, 10, Options(kept_numbers=100, fewest_kept_draws=10))
    for start in range(0, 100, batch):
        window.add(draws[start : start + batch], records[start : start + batch])
    assert np.array_equal(window.series, draws[::2])
    assert np.array_equal(window.draws, draws[::10])
    assert (window.mean_steps, window.settled_steps) == (49.5, 74.5)
