"""Code is shared between data sets, and never wrongly. False-alarm rates are in `monte_carlo`."""

from unittest import mock

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

from pyro_riemann import RMHMC
from pyro_riemann.compiler.codegen import disk_cache, machine

from .monte_carlo import assert_moments
from .runs import sample

FAMILIES = {
    "poisson": lambda eta: dist.Poisson(eta.exp()),
    "normal": lambda eta: dist.Normal(eta, pyro.sample("noise", dist.LogNormal(0.0, 0.3))),
    "negative binomial": lambda eta: dist.NegativeBinomial(
        pyro.sample("shape", dist.LogNormal(1.0, 0.1)), logits=eta - 2
    ),
}
OFFSET = 0.0


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    monkeypatch.setenv(disk_cache.SWITCH, str(tmp_path))
    machine.machine_code.cache_clear()
    with mock.patch.object(machine, "object_code", wraps=machine.object_code) as counter:
        yield counter


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("family", FAMILIES)
def test_new_data_and_labels_compile_nothing(compilations, family, centred):
    def model(group, x, y=None):
        scale = pyro.sample("scale", dist.HalfNormal(0.3))
        slopes = pyro.sample("slopes", dist.Normal(0.0, 0.2).expand([3]).to_event(1))
        with pyro.plate("groups", 20):
            effects = pyro.sample("effects", dist.Normal(0.0, scale if centred else 1.0))
        eta = 1.5 + (effects if centred else scale * effects)[group] + x @ slopes
        likelihood = FAMILIES[family](eta)
        with pyro.plate("rows", len(group)):
            return pyro.sample("y", likelihood, obs=y)

    counts = []
    for groups in (20, 20, 19, 16, 20, 18):
        design = torch.randperm(20)[torch.randint(groups, (200,))], torch.randn(200, 3)
        kernel = RMHMC(model)
        compiled = kernel.prepare((*design, model(*design)), {}, None)
        kernel.draw_start(compiled, None)
        assert compiled.first == "hierarchical"
        counts.append(compilations.call_count)
    assert counts[0] > 0
    assert set(counts) == {counts[0]}


def shifted(data, scale):
    def model(rows):
        mean = pyro.sample("mean", dist.Normal(OFFSET + 0.25, 2.0))
        pyro.sample("y", dist.Normal(mean, scale).expand([5]).to_event(1), obs=rows + data)

    return model


@pytest.mark.parametrize("in_memory", [True, False])
def test_shared_code_follows_arguments_closures_and_globals(compilations, monkeypatch, in_memory):
    counts = []
    for rows, data, scale, offset in [
        (torch.arange(5.0), torch.arange(5.0) / 7, 1.3, 0.0),
        (torch.arange(5.0) * 3, torch.arange(5.0) / 7, 1.3, 0.0),
        (torch.arange(5.0), -torch.arange(5.0) * 2, 1.3, 0.0),
        (torch.arange(5.0), torch.arange(5.0) / 7, 0.3, 0.0),
        (torch.arange(5.0), torch.arange(5.0) / 7, 1.3, 40.0),
    ]:
        monkeypatch.setitem(globals(), "OFFSET", offset)
        if not in_memory:
            machine.machine_code.cache_clear()
        precision = 0.25 + 5 / scale**2
        mean = (0.25 * (offset + 0.25) + (rows + data).sum() / scale**2) / precision
        draws = sample(RMHMC(shifted(data, scale)), 1000, rows)["mean"]
        assert_moments(draws, mean, precision**-0.5)
        counts.append(compilations.call_count)
    assert set(counts) == {1}


def test_the_draws_do_not_depend_on_what_was_compiled_before(compilations):
    def draws(scale):
        pyro.set_rng_seed(0)
        return sample(RMHMC(shifted(torch.arange(5.0), scale)), 300, torch.ones(5))["mean"]

    cold = draws(1.3)
    draws(0.7)
    machine.machine_code.cache_clear()
    np.testing.assert_array_equal(draws(1.3), cold)
    assert compilations.call_count == 1
