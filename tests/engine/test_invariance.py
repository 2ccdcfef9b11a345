"""Exact draws from the funnel must still be exact after a transition.

Each statistic is the mean change of a feature over independent draws, so its z-score is standard
normal. A test looks at 7 and allows 4.5, which is a false-alarm rate of 5e-5.
"""

import ctypes

import numpy as np
import pyro.distributions as dist
import pytest
import torch

from pyro_riemann import MMALA, RMHMC, MetropolisHastings, SoftAbs
from pyro_riemann.engine import spectral
from pyro_riemann.sampler.parameters import NoUTurn

from .rig import CHILDREN, funnel, funnel_draws, sampler_for, standardised

LIMIT = 4.5


def custom(params):
    return torch.cat([2 + params["x"].square().sum()[None] / 4, (-params["v"]).exp().expand(3)])


every_metric = pytest.mark.parametrize(
    "metric",
    ["constant", "hierarchical", SoftAbs(alpha=2.0), "diagonal_softabs", "fisher", custom],
    ids=lambda metric: getattr(metric, "__name__", str(metric)),
)


def features(draws):
    z = standardised(draws)
    v, radius = z[:, 0], np.square(z[:, 1:]).sum(1)
    return np.array([v, v**2, v < -1, z[:, 1], radius, np.log(radius), v * radius], float)


def largest_z(kernel, count=6000, sabotage=lambda sampler: None, transitions=1):
    rng = np.random.default_rng(1)
    before = funnel_draws(count, rng)
    sampler = sampler_for(kernel, funnel_draws(200, rng))
    sabotage(sampler)
    noise, failures = rng.standard_normal((count, transitions, 1 + CHILDREN)), 0
    for start, rows in zip(before, noise):
        assert sampler.place(sampler.hamiltonian.position_of(start))
        failures += (sampler.run(rows)["status"] > 0).mean()
    after = noise[:, -1]
    assert (np.abs(after - before).max(1) > 1e-9).mean() > 0.05, "too few draws moved"
    change = features(after) - features(before)
    return np.abs(
        change.mean(1) / change.std(1).clip(1e-12) * np.sqrt(count)
    ).max(), failures / count


@every_metric
@pytest.mark.parametrize(
    "options", [{}, {"integrator": "leapfrog"}, {"num_steps": 3}], ids=["nuts", "leapfrog", "fixed"]
)
def test_rmhmc(metric, options):
    kernel = RMHMC(funnel, metric=metric, step_size=0.5, max_tree_depth=4, **options)
    assert largest_z(kernel)[0] < LIMIT


@every_metric
@pytest.mark.parametrize("simplified", [False, True])
def test_mmala(metric, simplified):
    assert largest_z(MMALA(funnel, metric=metric, step_size=0.8, simplified=simplified))[0] < LIMIT


@pytest.mark.parametrize(("integrator", "cap"), [("midpoint", 7), ("leapfrog", 7)])
def test_a_tight_solver_cap_is_exact_only_with_the_reverse_check(integrator, cap):
    """The bias of one unchecked transition is small, so twenty add theirs up."""

    def undivided(sampler):
        sampler.hamiltonian.system.max_halvings = 0

    def unchecked(sampler):
        undivided(sampler)
        sampler.hamiltonian.system.exact = False

    options = {"step_size": 0.7, "num_steps": 2, "max_solver_iterations": cap}
    kernel = RMHMC(funnel, metric=SoftAbs(alpha=2.0), integrator=integrator, **options)
    z, failure_rate = largest_z(kernel, 10000, undivided, transitions=20)
    assert z < LIMIT
    assert failure_rate > 0.2
    assert largest_z(kernel, 10000, unchecked, transitions=20)[0] > LIMIT


@pytest.mark.parametrize("integrator", ["midpoint", "leapfrog"])
@pytest.mark.parametrize("num_steps", [2, None])
def test_steps_that_often_need_halving_are_exact_and_do_not_fail(integrator, num_steps):
    options = {"step_size": 1.2, "num_steps": num_steps, "max_tree_depth": 2}
    kernel = RMHMC(funnel, metric=SoftAbs(alpha=2.0), integrator=integrator, **options)
    z, failure_rate = largest_z(kernel, 5000, transitions=10)
    assert z < LIMIT
    assert failure_rate < 0.01


@pytest.mark.parametrize(("num_steps", "group"), [(2, 1), (None, 1), (None, 2), (1, 4)])
def test_explicit_steps_that_need_halving_are_exact_only_with_the_reverse_check(num_steps, group):
    def halving(sampler):
        sampler.configure(sampler.parameters._replace(max_halvings=8, group=group))

    def unchecked(sampler):
        halving(sampler)
        sampler.hamiltonian.system.exact = False

    kernel = RMHMC(funnel, metric="constant", step_size=1.2, num_steps=num_steps, max_tree_depth=3)
    assert num_steps == 1 or largest_z(kernel, 5000, transitions=10)[1] > 0.05
    z, failure_rate = largest_z(kernel, 10000, halving, transitions=20)
    assert z < LIMIT
    assert failure_rate < 0.001
    assert largest_z(kernel, 10000, unchecked, transitions=20)[0] > LIMIT


@pytest.mark.parametrize("min_depth", [2, 4])
def test_trajectories_that_pass_over_early_turns_are_exact(min_depth):
    def lengthen(sampler):
        sampler.configure(
            sampler.parameters._replace(trajectory=NoUTurn(5, np.inf, min_depth, 0.1))
        )
        assert sampler.run(np.ones((9, 1 + CHILDREN)))["depth"].min() >= min_depth

    kernel = RMHMC(funnel, metric="hierarchical", step_size=0.7)
    assert largest_z(kernel, 6000, lengthen, transitions=3)[0] < LIMIT


def test_it_fails_without_the_log_determinant():
    factors = {}

    @ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
    def decompose(pointer):
        status = spectral.decompose(factors[pointer])
        factors[pointer].log_determinant = 0.0
        return status

    def drop(sampler):
        for factor in sampler.hamiltonian._factors:
            factors[factor.pointer] = factor
            factor.decompose = ctypes.cast(decompose, ctypes.c_void_p).value

    kernel = RMHMC(funnel, metric=SoftAbs(alpha=2.0), step_size=0.5, num_steps=2)
    assert largest_z(kernel, 3000, drop)[0] > LIMIT


def test_mmala_fails_without_the_hastings_correction():
    kept = []

    def drop(sampler):
        system, native = sampler.hamiltonian.system, sampler.native
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 4, ctypes.c_double)
        original, points = signature(system.propose), (native.left, native.right)

        def propose(*arguments):
            status = original(*arguments)
            for point in points:
                point.energy = point.state[0]
            return status

        kept.append(signature(propose))
        system.propose = ctypes.cast(kept[0], ctypes.c_void_p).value

    assert largest_z(MMALA(funnel, metric=SoftAbs(alpha=2.0), step_size=0.8), 3000, drop)[0] > LIMIT


def drifting(params, ratio=True):
    """v' ~ N(v + ½, 1), whose log Hastings ratio is -(v' - v)."""
    move = 0.5 + torch.randn(())
    return {"v": params["v"] + move, "x": params["x"] + torch.randn(CHILDREN) / 2}, -move * ratio


INDEPENDENT = {"v": dist.Normal(0.5, 2.0), "x": dist.Laplace(0.2, 1.0)}


@pytest.mark.parametrize("proposal", [None, INDEPENDENT, drifting], ids=["walk", "dict", "call"])
def test_metropolis_hastings(proposal):
    assert largest_z(MetropolisHastings(funnel, proposal=proposal, step_size=0.7), 4000)[0] < LIMIT


def test_an_asymmetric_proposal_fails_without_its_hastings_ratio():
    kernel = MetropolisHastings(funnel, proposal=lambda params: drifting(params, ratio=False))
    assert largest_z(kernel, 4000)[0] > LIMIT
