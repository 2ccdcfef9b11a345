"""Gaussian processes, paths, maps, wide regressions and item responses.

The simulated ones have no reference, so only R-hat judges a run. The real ones are the corpus's.
"""

from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.harness.jobs import Problem
from benchmarks.problems.corpus import real

REAL = ("bym2", "hierarchical_gp", "uk_drivers", "lsat", "irt_2pl", "grsm")
JITTER = 1e-6


def spatial_counts(points: int) -> Problem:
    rng = np.random.default_rng(0)
    distance = cdist(*[rng.uniform(size=(points, 2))] * 2)
    r = 3**0.5 * distance / 0.3
    root = np.linalg.cholesky(0.6**2 * (1 + r) * np.exp(-r) + JITTER * np.eye(points))
    counts = rng.poisson(np.exp(2 + root @ rng.normal(size=points))).astype(float)
    data = {"distance": distance, "counts": counts}
    return Problem(f"spatial_counts_{points}", "structures.spatial_counts", data)


def walk_counts(length: int = 100) -> Problem:
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(3 + 0.1 * rng.normal(size=length).cumsum())).astype(float)
    return Problem("walk_counts", "structures.walk_counts", {"y": y})


def local_level(length: int = 100) -> Problem:
    """Its noise has 7% of its mass on a shelf below 0.035."""
    import torch  # the peers' processes have none, and are handed the data

    rng = torch.Generator().manual_seed(0)
    steps, noise = (0.1 * torch.randn(length, generator=rng, dtype=torch.float32) for _ in "ab")
    y = (steps.cumsum(0) + noise).double().numpy()
    return Problem("local_level", "structures.local_level", {"y": y})


def horseshoe(rows: int = 200, predictors: int = 300) -> Problem:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, predictors))
    y = x[:, :4] @ [2.0, -1.0, 0.7, 0.4] + rng.normal(size=rows)
    return Problem("horseshoe", "structures.horseshoe", {"x": x, "y": y})


def problems(corpus: Path) -> list[Problem]:
    simulated = [*map(spatial_counts, (100, 400)), walk_counts(), local_level(), horseshoe()]
    return [*simulated, *(real(corpus, name) for name in REAL)]
