"""Models on a GPU. False-alarm rates are in `monte_carlo`."""

import pickle

import pyro
import pyro.distributions as dist
import pytest
import torch

from pyro_riemann import RMHMC, MetropolisHastings, ParallelMCMC, load, odeint, scan

from .monte_carlo import assert_follows, assert_mean, assert_moments
from .runs import diagnostic, may_run_uncompiled, may_warn_of_failures, run, sample

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
    may_run_uncompiled,
    may_warn_of_failures,
]
DRAWS, WARMUP = 600, 200


def unknown_mean(data):
    mean = pyro.sample("mean", dist.Normal(data.new_zeros(()), 1.0))
    assert mean.is_cuda
    with pyro.plate("rows", len(data)):
        pyro.sample("y", dist.Normal(mean, 1.0), obs=data)


def rows(dtype=None):
    return torch.tensor([1.0, 2.0, 3.0], dtype=dtype, device="cuda")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_draws_have_the_models_device_and_dtype(kernel_class, draws, dtype):
    torch.set_default_dtype(dtype)
    mean = sample(kernel_class(unknown_mean), draws // 3, rows(), warmup=WARMUP)["mean"]
    assert (mean.device, mean.dtype) == (rows().device, dtype)
    assert_moments(mean, 1.5, 0.5)


@pytest.mark.parametrize("metric", ["softabs", lambda x: (4 + x["mean"] ** 2 / 9).reshape(1)])
def test_implicit_metrics(metric):
    kernel = RMHMC(unknown_mean, metric=metric, num_steps=2)
    assert_mean(sample(kernel, 250, rows(), warmup=60)["mean"], 1.5)


def test_an_independence_proposal():
    proposal = {"mean": dist.Normal(rows()[1], 1.0)}
    kernel = MetropolisHastings(unknown_mean, proposal=proposal)
    assert_moments(sample(kernel, 2000, rows(), warmup=0)["mean"], 1.5, 0.5)


def test_a_funnel_under_a_default_device_gets_its_chart():
    def funnel():
        v = pyro.sample("v", dist.Normal(0.0, 3.0))
        with pyro.plate("children", 5):
            pyro.sample("x", dist.Normal(0.0, (v / 2).exp()))

    with torch.device("cuda"):
        mcmc = run(RMHMC(funnel), DRAWS, warmup=WARMUP)
    assert diagnostic(mcmc, "metric") == "hierarchical"
    assert mcmc.get_samples()["v"].is_cuda
    assert_moments(mcmc.get_samples()["v"], 0.0, 3.0)


def test_bounded_dependent_masked_and_enumerated_sites():
    def model(one):
        top = pyro.sample("top", dist.Gamma(3 * one, one))
        pyro.sample("below", dist.Uniform(0 * one, top))
        shares = pyro.sample("shares", dist.Dirichlet(2 * one.expand(3)))
        pyro.sample("label", dist.Categorical(shares))
        with pyro.plate("pair", 2), pyro.poutine.mask(mask=rows()[:2] < 2):
            pyro.sample("padded", dist.Normal(0 * one, one))

    found = sample(RMHMC(model), DRAWS, rows()[0], warmup=WARMUP)
    assert_follows(found["top"], dist.Gamma(3.0, 1.0))
    assert_mean(found["below"] / found["top"], 0.5)
    assert_mean(found["shares"], 1 / 3)
    assert_moments(found["padded"][:, 0], 0.0, 1.0)


def test_data_alone_on_the_gpu():
    def model(data):
        mean = pyro.sample("mean", dist.Normal(0.0, 1.0))
        pyro.sample("y", dist.Normal(mean.to(data.device), 1.0).expand([3]).to_event(1), obs=data)

    assert_moments(sample(RMHMC(model), DRAWS, rows(), warmup=WARMUP)["mean"], 1.5, 0.5)


def test_scan_and_odeint_keep_the_device():
    rate = rows()[0].requires_grad_()
    path = odeint(lambda y, t: -rate * y, rows()[:1], rows() - 1)
    total = scan(lambda carry, x: (carry + rate * x, carry), rows()[0], rows())[0]
    assert path.is_cuda and total.is_cuda
    (slope,) = torch.autograd.grad(path[1, 0] + total, rate)
    assert float(slope) == pytest.approx(6 - 1 / torch.e, 1e-4)


def test_an_ode_with_doses_and_a_scan_in_a_model():
    def model(times):
        rate = pyro.sample("rate", dist.LogNormal(0 * times[0], 0.1))
        path = odeint(lambda y, t: [-rate * y[0]], [1.0], times, doses=([1.5], [1.0]))
        total = scan(lambda carry, x: (carry + x, None), 0.0, path[:, 0])[0]
        exact = 1 + (-rate * times[:2]).exp().sum() + (-rate * (times[:2] - 0.5)).exp().sum()
        pyro.sample("y", dist.Normal(total - exact, 0.01), obs=0 * times[0])

    rate = sample(RMHMC(model), 300, rows(), warmup=100)["rate"]
    assert_moments(rate.log(), 0.0, 0.1)


def test_parallel_chains_extend_pickle_and_export():
    mcmc = ParallelMCMC(RMHMC(unknown_mean), DRAWS // 2, WARMUP, num_chains=2, disable_progbar=True)
    mcmc.run(rows())
    mcmc = pickle.loads(pickle.dumps(mcmc))
    mcmc.extend(50)
    mcmc.summary()
    assert_moments(mcmc.get_samples()["mean"], 1.5, 0.5)
    assert mcmc.to_arviz(log_likelihood=True).log_likelihood["y"].shape == (2, DRAWS // 2 + 50, 3)


def test_a_checkpoint_a_warm_start_the_metric_and_predictions(tmp_path):
    options = {"disable_progbar": True, "checkpoint": tmp_path / "run"}
    ParallelMCMC(RMHMC(unknown_mean), 100, WARMUP, **options).run(rows())
    mcmc = load(tmp_path / "run", disable_progbar=True)
    assert mcmc.get_samples()["mean"].is_cpu
    mcmc.resume(unknown_mean, rows())
    mcmc.extend(10)
    assert mcmc.get_samples()["mean"].is_cuda
    assert float(mcmc.kernel.metric_at({"mean": rows()[0]}).matrix) == pytest.approx(4, 0.2)
    assert mcmc.kernel.inverse_mass_matrix["mean",].is_cuda
    data = mcmc.to_arviz(posterior_predictive=True, prior=10)
    assert data.posterior_predictive["y"].shape == (1, 110, 3)
    kernel = RMHMC(unknown_mean, warm_start=mcmc)
    assert_moments(sample(kernel, DRAWS, 2 * rows(), warmup=0)["mean"], 3.0, 0.5)
