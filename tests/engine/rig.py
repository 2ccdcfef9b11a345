"""The engine's sampler for a kernel, with no warm-up, to be driven one step at a time."""

import ctypes

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from pyro_riemann.adaptation.bench import Bench
from pyro_riemann.adaptation.mass_matrix import fit, initial_parameters
from pyro_riemann.compiler.function import Flag
from pyro_riemann.engine.state import OK

CHILDREN = 3
_STEP = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_double)
_REFRESH = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 3)


def funnel():
    v = pyro.sample("v", dist.Normal(0.0, 1.5))
    pyro.sample("x", dist.Normal(torch.zeros(CHILDREN), (v / 2).exp()).to_event(1))


def funnel_draws(count, rng):
    v = 1.5 * rng.standard_normal((count, 1))
    return np.hstack([v, np.exp(v / 2) * rng.standard_normal((count, CHILDREN))])


def standardised(draws):
    """Independent standard normals, if the draws follow the funnel."""
    return np.hstack([draws[:, :1] / 1.5, draws[:, 1:] * np.exp(-draws[:, :1] / 2)])


def sampler_for(kernel, draws, *args):
    """Its metric is fitted to `draws`, and it stands at the first."""
    kernel.setup(0, *args)
    bench = Bench(kernel.compiled_model, Flag(), np.random.default_rng(0))
    metric = bench.model.first
    parameters = initial_parameters(bench, metric, fit(bench, metric, draws, whiten=False))
    implicit = not bench.sampler(metric).geometry.flat
    parameters = parameters._replace(max_halvings=bench.options.implicit_halvings * implicit)
    assert bench.admits(parameters, draws[0])
    return bench.sampler(metric)


def point_at(sampler, position, noise):
    """A point with momentum R `noise`."""
    assert sampler.place(position)
    system, point = sampler.hamiltonian.system, sampler.native.left
    noise = np.array(noise, float)
    assert _REFRESH(system.refresh)(system.pointer, point.pointer, noise.ctypes.data) == OK
    return point


def take_step(sampler, point, step_size):
    system = sampler.hamiltonian.system
    return _STEP(system.step)(system.pointer, point.pointer, step_size)


def flow(sampler, state, step_size, steps=1):
    """Integrate from (position, momentum). Returns the end, and the change in energy."""
    size = len(state) // 2
    root = np.array([point_at(sampler, state[:size], row).momentum.copy() for row in np.eye(size)])
    point = point_at(sampler, state[:size], np.linalg.solve(root.T, state[size:]))
    before = point.energy
    for _ in range(steps):
        assert take_step(sampler, point, step_size) == OK
    return np.concatenate([point.position, point.momentum]), point.energy - before
