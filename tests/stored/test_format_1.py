"""Files of format 1 open whole and go on, and a run of format 0 can be saved in it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from pyro_riemann import load, save

from ..kernels.monte_carlo import assert_follows_density
from .stored_model import model

pytestmark = pytest.mark.filterwarnings("ignore::pyro_riemann.SamplingWarning")
HERE = Path(__file__).parent
Y = torch.tensor([0.3, -1.2, 0.8], dtype=torch.float32)


def assert_has_draws(mcmc, name):
    draws, expected = mcmc.get_samples(group_by_chain=True), np.load(HERE / f"{name}.npz")
    assert set(draws) == set(expected)
    for site, values in draws.items():
        np.testing.assert_array_equal(values, expected[site])
    assert set(mcmc.diagnostics()["metric"].values()) == {"hierarchical"}


def test_a_finished_run():
    assert_has_draws(load(HERE / "format_1.zip"), "format_1")


@pytest.mark.parametrize("name", ["format_1", "format_1_warming"])
def test_it_goes_on(name, tmp_path):
    mcmc = load(shutil.copy(HERE / f"{name}.zip", tmp_path), disable_progbar=True)
    mcmc.resume(model, Y)
    assert mcmc.num_samples == 40
    mcmc.extend(1000)
    grid = torch.linspace(0, 6, 2000)
    variance = 1 + grid**2
    log_density = -(grid**2 + 3 * variance.log() + Y.square().sum() / variance) / 2
    assert_follows_density(mcmc.get_samples()["scale"], grid, log_density)


@pytest.mark.parametrize("name", ["pyro_mcmc", "parallel_mcmc"])
def test_a_pickled_run_can_be_converted(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(HERE)
    save(load(HERE / f"{name}.pkl", allow_pickle=True), tmp_path / "run")
    converted = load(tmp_path / "run")
    assert_has_draws(converted, name)
    converted.summary()
    with pytest.raises(RuntimeError, match="cannot go on"):
        converted.extend(1)
