""" "auto" can always go down, and says why. False-alarm rates are in `kernels.monte_carlo`."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

from examples import eight_schools
from pyro_riemann import RMHMC, ParallelMCMC
from pyro_riemann.compiler.passes.work import estimate_work
from pyro_riemann.metrics.hierarchical import PRIORS_ALONE, Design, Designer
from pyro_riemann.transforms import affine
from tests.kernels.monte_carlo import assert_mean, assert_moments
from tests.kernels.runs import diagnostic, may_warn_of_failures, run

from .test_pilot import with_options


@may_warn_of_failures
@pytest.mark.parametrize("part", [(Design, "build"), (Designer, "design")], ids=str)
def test_a_chart_that_cannot_be_built_is_skipped_with_its_reason(part, monkeypatch):
    def broken(*_):
        raise KeyError("no such node")

    monkeypatch.setattr(*part, broken)
    mcmc = run(with_options(RMHMC(eight_schools.model), max_implicit_size=0), 3000, warmup=1000)
    assert diagnostic(mcmc, "metric") == "constant"
    assert "no such node" in diagnostic(mcmc, "metrics left")["hierarchical"]
    assert_mean(mcmc.get_samples()["tau"], 3.598)


def test_a_fit_that_fails_keeps_the_last_one(monkeypatch):
    calls, fit = iter(range(1000)), affine.from_gradients

    def failing(*args):
        if next(calls) % 3 == 1:
            raise np.linalg.LinAlgError
        return fit(*args)

    monkeypatch.setattr(affine, "from_gradients", failing)
    assert_mean(run(RMHMC(eight_schools.model), 2000).get_samples()["tau"], 3.598)


def test_a_chart_that_no_trial_could_repay_is_never_compiled():
    times = torch.linspace(0, 1, 200)

    def model():
        scale = pyro.sample("scale", dist.LogNormal(-3.0, 0.1))
        steps = scale * pyro.sample("z", dist.Normal(torch.zeros(200), 1.0).to_event(1))
        pyro.sample(
            "y", dist.Normal(torch.ones(200, 200).tril() @ steps, 3.0).to_event(1), obs=times
        )

    kernel = RMHMC(model)
    mcmc = run(kernel, 10, warmup=1000)
    assert diagnostic(mcmc, "metric") == "constant"
    assert "gradients' work" in diagnostic(mcmc, "metrics left")["hierarchical"]
    assert "hierarchical" not in kernel.compiled_model.ladder.geometries


def grouped(rows):
    scale, labels = pyro.sample("scale", dist.HalfNormal(1.0)), torch.arange(rows) % 10
    effects = pyro.sample("effects", dist.Normal(0.0, scale).expand([10]).to_event(1))
    noise = (pyro.sample("trend", dist.Normal(0.0, 1.0)) * torch.linspace(0, 1, rows)).exp()
    pyro.sample("y", dist.Normal(effects[labels], noise).to_event(1), obs=1.0 * (labels > 4))


def test_the_chart_for_the_priors_costs_the_same_for_any_number_of_rows():
    def work(rows, name):
        kernel = RMHMC(grouped)
        kernel.setup(0, rows)
        target = kernel.compiled_model.target
        return estimate_work([Designer(target).design(name).plan.values])

    assert work(5000, PRIORS_ALONE) == work(50, PRIORS_ALONE)
    assert work(5000, "hierarchical") > 10 * work(50, "hierarchical")


def test_a_saturating_term_beside_scaled_effects_gets_a_chart():
    spend, y = torch.rand(60, 4), torch.randn(60)

    def model():
        heights = pyro.sample("heights", dist.HalfNormal(1.0).expand([2, 4]).to_event(2))
        z = pyro.sample("z", dist.Normal(torch.zeros(6), 1.0).to_event(1))
        effects = pyro.sample("scale", dist.HalfNormal(1.0)) * z
        mean = (heights[0] * spend).tanh() @ heights[1] + effects.repeat(10)
        pyro.sample(
            "y",
            dist.Normal(mean + pyro.sample("base", dist.Normal(0.0, 1.0)), 1.0).to_event(1),
            obs=y,
        )

    assert diagnostic(run(RMHMC(model, metric="hierarchical"), 10), "metric") == "hierarchical"


def funnel():
    v = pyro.sample("v", dist.Normal(0.0, 2.0))
    pyro.sample("x", dist.Normal(0.0, (v / 2).exp()).expand([4]).to_event(1))


@may_warn_of_failures
def test_local_steps_reach_a_neck_that_no_chart_removes():
    def depth(**changes):
        mcmc = run(with_options(RMHMC(funnel, metric="constant"), **changes), 6000, warmup=1000)
        return mcmc.get_samples()["v"], len(diagnostic(mcmc, "divergences"))

    v, failures = depth()
    assert_moments(v, 0.0, 2.0)
    assert_mean(v < -4, 0.02275)
    assert failures < depth(explicit_halvings=0)[1] / 3


def test_a_slow_chain_takes_several_transitions_a_draw_unless_its_length_is_set():
    def transitions(**options):
        mcmc = run(RMHMC(funnel, metric="constant", **options), 10, warmup=1000)
        return diagnostic(mcmc, "transitions a draw")

    assert transitions() > 1
    assert transitions(num_steps=5) == 1


@may_warn_of_failures
@pytest.mark.parametrize("height", [1.0, 3.0])
def test_local_steps_cross_a_jump_in_the_density(height):
    def model():
        x = pyro.sample("x", dist.Normal(0.0, 1.0))
        pyro.factor("jump", torch.where(x > 1, height, 0.0))

    above = 0.158655 * np.exp(height)
    mcmc = run(RMHMC(model), 8000, warmup=1000)
    assert_mean(mcmc.get_samples()["x"] > 1, above / (above + 0.841345))
    assert len(diagnostic(mcmc, "divergences")) < 80


@pytest.mark.parametrize("family", [dist.Normal, dist.Gumbel])
def test_the_chart_for_the_priors_leaves_out_what_only_the_likelihood_scales(family):
    def model():
        scales = pyro.sample("scales", dist.HalfNormal(torch.ones(4)).to_event(1))
        centred = pyro.sample("centred", dist.Normal(torch.zeros(5), scales[0]).to_event(1))
        factor = torch.linalg.cholesky(torch.eye(30) + scales[1])
        curve = scales[2] * factor @ pyro.sample("z", dist.Normal(torch.zeros(30), 1).to_event(1))
        mean = pyro.sample("base", dist.Normal(0.0, 1.0)) + curve + centred.repeat(6)
        pyro.sample("y", family(mean, scales[3]).to_event(1), obs=torch.linspace(0, 1, 30))

    kernel = RMHMC(model)
    kernel.setup(0)
    target = kernel.compiled_model.target
    order = Designer(target).design(PRIORS_ALONE).plan.shape.order
    assert target.sites.owning(np.isin(np.arange(40), order)) == ["base", "centred"]


def test_a_centred_gaussian_process_starts_in_its_chart():
    times = torch.linspace(0, 1, 40)

    def model():
        length, scale = pyro.sample("scales", dist.LogNormal(-torch.ones(2), 0.5).to_event(1))
        covariance = scale**2 * (-(times[:, None] - times).abs() / length).exp()
        pyro.sample("curve", dist.MultivariateNormal(torch.zeros(40), covariance))

    mcmc = run(RMHMC(model), 1500)
    assert diagnostic(mcmc, "metric") == "hierarchical"
    assert_moments(mcmc.get_samples()["scales"].log(), -1.0, 0.5)


@may_warn_of_failures
def test_grouped_steps_keep_to_the_tree_depth_and_are_reported_as_steps():
    def model():
        pyro.sample("x", dist.Normal(0.0, torch.tensor([1.0, 300.0])).to_event(1))

    kernel = RMHMC(model, metric="constant", adapt_mass_matrix=False, max_tree_depth=6)
    mcmc = ParallelMCMC(with_options(kernel, max_transitions=1), 200, 300, disable_progbar=True)
    mcmc.run()
    (chain,) = mcmc._runs
    records = chain.first_records(200)
    assert chain.state.parameters.group == 4
    assert records["depth"].max() == 6
    assert np.median(records["steps"]) == 60
