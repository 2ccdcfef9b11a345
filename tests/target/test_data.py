"""Float32 data mean what they mean in torch, and latents still get float64."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

from .rig import both_routes, potential_of

DATA = torch.tensor([4.7, 0.7, 0.1, 2.3], dtype=torch.float32)


@pytest.fixture(autouse=True)
def single_precision():
    torch.set_default_dtype(torch.float32)


def written_beside(z):
    cells = torch.zeros(5)
    cells[0], cells[1:] = z, DATA
    return cells[1:] >= 4.7


def scaled_in_place(z):
    design = DATA[:, None].repeat(1, 2)
    design[:, 0] = z
    design *= 10
    return design[:, 1].floor()


# Each would give other flags or indices if `DATA` were widened first.
READINGS = {
    "a comparison": lambda z: DATA >= 4.7,
    "equality": lambda z: DATA == 0.1,
    "a tensor of Python numbers": lambda z: torch.tensor([4.7, 0.7, 0.0, 2.3]) == DATA,
    "a cast": lambda z: (DATA * 10).long(),
    "bins": lambda z: torch.bucketize(DATA, torch.tensor([0.1, 0.7, 4.7]), right=True),
    "a latent's dtype": lambda z: (DATA.to(z.dtype) >= 4.7) + 2 * (DATA.type_as(z) < 0.7),
    "made like a latent": lambda z: torch.full_like(z, 4.7) <= DATA,
    "made from a latent": lambda z: z.new_tensor(0.7) <= DATA,
    "broadcast with a latent": lambda z: torch.broadcast_tensors(DATA, z)[0] >= 4.7,
    "mixed with a latent": lambda z: torch.where(DATA > 1, DATA, z - 50) >= 4.7,
    "scaled beside a latent": lambda z: (torch.cat([z[None], DATA])[1:] * 10).long(),
    "shifted beside a latent": lambda z: torch.where(DATA < 9, DATA, z) + 0.1 >= 0.8,
    "written and then scaled": scaled_in_place,
    "written beside a latent": written_beside,
    "a double made single": lambda z: torch.tensor([0.7], dtype=torch.float64).float() == DATA,
}


@both_routes
@pytest.mark.parametrize("name", READINGS)
def test_what_is_read_from_data_is_what_torch_reads(name, compile):
    weights = torch.tensor([1.0, 100.0, 1e4, 1e6], dtype=torch.float64)

    def model():
        z = pyro.sample("z", dist.Normal(0.0, 1.0).mask(False))
        pyro.factor("read", -z * (READINGS[name](z) * weights).sum())

    expected = (READINGS[name](torch.tensor(1.0)) * weights).sum().item()
    assert potential_of(model, compile=compile)(1.0).tolist() == [expected, expected]


@both_routes
@pytest.mark.parametrize("family", [dist.Pareto, lambda low, z: dist.Uniform(low, 5 + z)])
def test_an_observation_on_the_edge_of_its_support(family, compile):
    def model():
        z = pyro.sample("z", dist.Exponential(1.0))
        pyro.sample("y", family(0.7, z), obs=torch.tensor(0.7))

    assert np.isfinite(potential_of(model, compile=compile)(0.0)).all()


@both_routes
def test_a_latent_written_into_part_of_a_complex_buffer(compile):
    def model():
        cells = torch.ones(2, dtype=torch.cfloat)
        cells.imag[:] = pyro.sample("z", dist.Normal(0.0, 1.0).mask(False))
        pyro.factor("size", -(cells * cells.conj()).real.sum())

    np.testing.assert_allclose(potential_of(model, compile=compile)(3.0), [20, 12])


@both_routes
def test_latents_are_computed_in_double_precision(compile):
    def model():
        z = pyro.sample("z", dist.Normal(0.0, 1.0).mask(False))
        cells = torch.ones(2)
        cells[0] += z
        pyro.factor("excess", -(cells @ torch.tensor([1.0, -1.0])))

    assert potential_of(model, compile=compile)(2.0**-40)[0] == 2.0**-40


@both_routes
def test_a_probability_is_not_clamped_at_the_precision_of_float32(compile):
    def model():
        rate = pyro.sample("rate", dist.Normal(0.0, 1.0).mask(False))
        pyro.sample("y", dist.Bernoulli(rate.exp() / 100), obs=torch.tensor(1.0))

    expected = [25 + np.log(100), -1]
    np.testing.assert_allclose(potential_of(model, compile=compile)(-25.0), expected, 1e-9)
