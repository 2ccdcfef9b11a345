"""What scripts for NUTS touch, and the libraries that stand on Pyro."""

import gpytorch
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.contrib.epidemiology import compartmental
from pyro.contrib.epidemiology.models import SimpleSIRModel
from pyro.contrib.forecast import ForecastingModel, forecaster
from pyro.infer import NUTS
from pyro.infer.mcmc import ArrowheadMassMatrix
from torch.distributions import constraints
from torch.testing import assert_close

from pyro_riemann import RMHMC, ParallelMCMC
from pyro_riemann.contrib import RMHMCForecaster, fit_mcmc
from pyro_riemann.target.bijections import onto

from .monte_carlo import assert_follows_density, assert_mean, assert_moments
from .runs import diagnostic, may_warn_of_failures, refusal, run

COVARIANCE = torch.tensor([[4.0, 1.5, 0.0], [1.5, 1.0, 0.0], [0.0, 0.0, 9.0]]).double()


def correlated():
    a, b, c = (pyro.sample(name, dist.Normal(0.0, 1e3)) for name in "abc")
    pyro.sample(
        "y", dist.MultivariateNormal(torch.zeros(3), COVARIANCE), obs=torch.stack([a, b, c])
    )


@pytest.mark.parametrize(
    ("full_mass", "expected"),
    [
        (None, {("a", "b", "c"): COVARIANCE.diag()}),
        (True, {("a", "b", "c"): COVARIANCE}),
        ([("b", "a")], {("b", "a"): COVARIANCE[:2, :2].flip(0, 1), ("c",): COVARIANCE[2, 2:]}),
    ],
)
def test_the_inverse_mass_matrix_has_the_blocks_of_nuts(full_mass, expected):
    kernel = RMHMC(correlated, step_size=None, full_mass=full_mass)
    assert kernel.inverse_mass_matrix == {}
    mcmc = run(kernel, 300)
    assert_close(kernel.inverse_mass_matrix, expected, rtol=0.25, atol=0.1)
    assert kernel.step_size == diagnostic(mcmc, "step size")
    with pytest.raises(AttributeError, match="warm_start"):
        kernel.mass_matrix_adapter.inverse_mass_matrix = expected


def test_the_variances_of_a_large_model_are_estimated():
    scales = torch.linspace(0.1, 10, 6000)
    kernel = RMHMC(lambda: pyro.sample("x", dist.Normal(0.0, scales).to_event(1)))
    with pytest.warns():
        run(kernel, 5, warmup=100)
    assert (kernel.inverse_mass_matrix["x",] / scales**2).log().std() < 0.15
    with pytest.raises(ValueError, match="5,000"):
        kernel.metric_at({"x": scales})


def test_an_arrowhead_adapter():
    kernel = RMHMC(correlated, full_mass=[("b",)])
    kernel.mass_matrix_adapter = ArrowheadMassMatrix()
    run(kernel, 300)
    top, rest = kernel.mass_matrix_adapter.mass_matrix["b", "a", "c"]
    precision = COVARIANCE.inverse()[[1, 0, 2]][:, [1, 0, 2]]
    assert_close((top, rest), (precision[:1], precision.diag()[1:]), rtol=0, atol=1e-3)


def test_setup_by_keyword_and_a_model_with_that_keyword():
    kernel = RMHMC(
        lambda warmup_steps=1: pyro.sample(
            "x", dist.Normal(0.0, 1).expand([warmup_steps]).to_event(1)
        )
    )
    kernel.setup(warmup_steps=0)
    assert kernel.initial_params["x"].shape == (1,)
    kernel.setup(0, warmup_steps=3)
    assert kernel.initial_params["x"].shape == (3,)
    assert RMHMC(correlated, step_size=0.5, trajectory_length=2.0).num_steps == 4


def test_sites_that_are_named_as_diagnostics_are():
    def model():
        for name in ("steps", "steps_", "metric"):
            pyro.sample(name, dist.Normal(0.0, 1.0))

    parallel = ParallelMCMC(RMHMC(model), 300, disable_progbar=True)
    parallel.run()
    for found in (run(RMHMC(model), 300).diagnostics(), parallel.diagnostics()):
        assert all("r_hat" in found[name] for name in ("steps", "steps_", "metric"))
        assert found["metric_"] == {"chain 0": "constant"} and found["steps__"]["chain 0"] > 300


def test_counts_beyond_a_multinomials_total():
    def model():
        shares = pyro.sample("shares", dist.Dirichlet(torch.ones(3)))
        counts = dist.Multinomial(probs=shares, validate_args=False)
        pyro.sample("counts", counts, obs=torch.tensor([3.0, 4.0, 5.0]))

    assert_mean(run(RMHMC(model), 600).get_samples()["shares"], torch.tensor([4, 5, 6]) / 15)


def test_sequential_enumeration_is_refused():
    def model():
        p = pyro.sample("p", dist.Beta(2.0, 2.0))
        pyro.sample("coin", dist.Bernoulli(p), infer={"enumerate": "sequential"})

    assert "'coin' asks for sequential" in refusal(lambda: RMHMC(model))


@pytest.mark.parametrize("support", [constraints.lower_cholesky, constraints.positive_definite])
def test_the_bijections_onto_matrices(support):
    bijection, free = onto(support), torch.randn(2, 6)
    value = bijection(free)
    assert support.check(value).all() and bijection.inverse_shape(value.shape) == free.shape
    assert_close(bijection.inv(value.clone()), free)
    jacobian = torch.func.jacrev(lambda x: bijection(x)[*torch.tril_indices(3, 3)])(free[0])
    assert_close(bijection.log_abs_det_jacobian(free, value)[0], jacobian.slogdet()[1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_wishart_latent_in_a_plate(dtype):
    torch.set_default_dtype(dtype)
    y = torch.randn(6, 2, 3)

    def model():
        with pyro.plate("groups", 2):
            precision = pyro.sample("precision", dist.Wishart(torch.tensor(5.0), torch.eye(3)))
            with pyro.plate("rows", 6):
                pyro.sample("y", dist.MultivariateNormal(torch.zeros(3), None, precision), obs=y)

    mcmc = run(RMHMC(model), 1500)
    assert diagnostic(mcmc, "compiled")
    scale = (torch.eye(3) + torch.einsum("rgi,rgj->gij", y, y)).inverse()
    assert_mean(mcmc.get_samples()["precision"], 11 * scale)


def test_a_cholesky_factor_latent():
    def model():
        factor = pyro.sample("factor", dist.ImproperUniform(constraints.lower_cholesky, (), (2, 2)))
        pyro.factor("normal", -factor.square().sum() / 2)

    draws = run(RMHMC(model), 2000).get_samples()["factor"]
    assert_moments(draws[:, 1, 0], 0.0, 1.0)
    assert_mean(draws.diagonal(0, 1, 2), (2 / torch.pi) ** 0.5)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_module_that_is_lifted_to_a_prior(dtype):
    torch.set_default_dtype(dtype)
    net, x = torch.nn.Sequential(torch.nn.Linear(1, 1)), torch.ones(3, 1)
    priors = {
        "0.weight": dist.Normal(torch.zeros(1, 1), 1.0).to_event(2),
        "0.bias": dist.Normal(torch.zeros(1), 1.0).to_event(1),
    }

    def model():
        drawn = pyro.random_module("net", net, priors)()
        pyro.sample("y", dist.Normal(drawn(x), 1.0).to_event(2), obs=2 * x)

    mcmc = run(RMHMC(model), 1000)
    assert diagnostic(mcmc, "compiled")
    assert_moments(mcmc.get_samples()["net$$$0.weight"], 6 / 7, (4 / 7) ** 0.5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_gpytorchs_priors(dtype):
    torch.set_default_dtype(dtype)
    x = torch.linspace(0, 1, 8)
    y, likelihood = (6 * x).sin(), gpytorch.likelihoods.GaussianLikelihood()
    likelihood.noise = 0.05

    class Process(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(x, y, likelihood)
            prior = gpytorch.priors.UniformPrior(0.05, 0.8)
            self.kernel = gpytorch.kernels.RBFKernel(lengthscale_prior=prior)

        def forward(self, inputs):
            return gpytorch.distributions.MultivariateNormal(0 * y, self.kernel(inputs))

    process = Process()

    def model():
        with gpytorch.settings.fast_computations(False, False, False):
            drawn = process.pyro_sample_from_prior()
            pyro.sample("y", drawn.likelihood(drawn(x)), obs=y)

    mcmc, grid = run(RMHMC(model), 1000), torch.linspace(0.05, 0.8, 400)
    assert diagnostic(mcmc, "compiled")
    covariances = (-((x - x[:, None]) / grid[:, None, None]).square() / 2).exp()
    marginal = dist.MultivariateNormal(0 * y, covariances + 0.05 * torch.eye(8))
    draws = mcmc.get_samples()["kernel.lengthscale_prior"].flatten()
    assert_follows_density(draws, grid, marginal.log_prob(y))


class Level(ForecastingModel):
    def model(self, zero_data, covariates):
        level = pyro.sample("level", dist.Normal(0.0, 10.0).expand([1]).to_event(1))
        with self.time_plate:
            drift = pyro.sample("drift", dist.Normal(0.0, 0.3).expand([1]).to_event(1))
        self.predict(dist.Normal(0.0, 0.5), level + drift.cumsum(-2))


@pytest.mark.parametrize("time_reparam", [None, "dct"])
def test_the_forecaster(time_reparam):
    data, times = 3 + 0.3 * torch.randn(20, 1).cumsum(0), torch.arange(1.0, 24)
    fitted = RMHMCForecaster(Level(), data, torch.empty(20, 0), time_reparam=time_reparam)
    assert diagnostic(fitted.mcmc, "compiled") and forecaster.NUTS is NUTS
    joint = 100 + 0.09 * torch.minimum(times, times[:, None]) + 0.25 * torch.eye(23)
    gain = joint[20:, :20] @ joint[:20, :20].inverse()
    sd = (joint[20:, 20:] - gain @ joint[:20, 20:]).diag().sqrt()
    draws = fitted(data, torch.empty(23, 0), 1000).reshape(1000, 3)
    assert_moments(draws, gain @ data[:, 0], sd)


@may_warn_of_failures
@pytest.mark.parametrize("options", [{}, {"haar": True}, {"num_quant_bins": 4}], ids=str)
def test_an_epidemic(options):
    cases = torch.tensor([1.0, 1, 2, 3, 5, 8, 9, 13, 12, 10, 9, 6])
    model = SimpleSIRModel(300, 3.0, cases)
    mcmc = fit_mcmc(model, num_samples=400, disable_progbar=True, **options)
    assert diagnostic(mcmc, "compiled") and compartmental.NUTS is NUTS
    assert 1.5 < model.samples["R0"].median() < 3.5
    assert model.predict(forecast=2)["S"].shape[-1] == 14
