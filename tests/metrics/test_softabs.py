"""What warm-up fits for the SoftAbs metric."""

import numpy as np

from pyro_riemann.metrics.softabs import _whitening


def test_a_funnels_mouth_is_not_taken_for_a_correlation():
    rng = np.random.default_rng(0)
    for v in 3 * rng.standard_normal((20, 160, 1)):
        scaling = _whitening(np.hstack([v, np.exp(v / 2) * rng.standard_normal((160, 25))]))
        assert np.count_nonzero(scaling) == 26


def test_a_strong_correlation_is_removed():
    root = np.linalg.cholesky([[1.0, 0.9999], [0.9999, 1.0]])
    draws = np.random.default_rng(0).standard_normal((50, 2)) @ root.T
    assert np.linalg.cond(np.linalg.solve(_whitening(draws), root)) < 2
