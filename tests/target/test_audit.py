"""The checks at a chain's draws, alone. False-alarm rates are in `kernels.monte_carlo`."""

import pickle
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import MCMC
from pyro.infer.mcmc import StreamingMCMC

from pyro_riemann import RMHMC, MismatchError, ParallelMCMC, UncompiledWarning
from pyro_riemann.compiler.ir.algebra import where
from pyro_riemann.compiler.passes import derivatives
from pyro_riemann.compiler.tracing.rules import RULES, decomposition
from pyro_riemann.compiler.tracing.rules.elementwise import lt
from pyro_riemann.compiler.tracing.tracer import Tracer
from pyro_riemann.target import audit
from pyro_riemann.target import target as target_module
from pyro_riemann.target.checks import is_derivative

from ..kernels.monte_carlo import assert_follows, assert_mean
from .rig import target_of

RUNNERS = pytest.mark.parametrize("runner", [MCMC, ParallelMCMC])


def decompose_blindly(tracer, op, args, kwargs):
    with tracer:
        return steps(*args, **kwargs) if (steps := decomposition(op)) else NotImplemented


@pytest.fixture
def no_guards(monkeypatch):
    """The tracer notices no read in Python, and takes every view op at its word."""
    monkeypatch.setattr(Tracer, "call", lambda self, op, args, kwargs: op(*args, **kwargs))
    monkeypatch.setattr(Tracer, "freeze", lambda self, action: None)
    monkeypatch.setattr(Tracer, "_view", lambda self, op, args, kwargs: op(*args, **kwargs))
    monkeypatch.setattr(Tracer, "_decompose", decompose_blindly)


def copied_by_a_view(flag):
    return torch.take(flag.to(torch.get_default_dtype()).repeat(2, 2).T, torch.tensor(1))


ESCAPES = {
    "constructor": lambda flag: torch.Tensor([flag])[0],
    "new": lambda flag: torch.zeros(()).new([flag])[0],
    "list index": lambda flag: torch.tensor([[0.0, 1.0]])[0, [flag.long(), 0]][0],
    "view op": copied_by_a_view,
    "if": lambda flag: 1.0 if flag else 0.0,
}


def stepped(escape):
    """The prices put the start's potential near 1e9, where the step is lost in the total."""
    level = pyro.sample("level", dist.Normal(0.0, 1e5))
    pyro.sample("prices", dist.Normal(level, 1.0), obs=torch.tensor(5e4))
    z = pyro.sample("z", dist.Normal(10.0, 1.0))
    pyro.sample("x", dist.Normal(ESCAPES[escape](z > 5), 1.0))


def fit(runner, model, *args, draws=300, warmup=100, **options):
    mcmc = runner(RMHMC(model, max_tree_depth=4), draws, warmup, disable_progbar=True, **options)
    mcmc.run(*args)
    return mcmc


@pytest.mark.usefixtures("no_guards")
@RUNNERS
@pytest.mark.parametrize("escape", ESCAPES)
def test_warm_up_catches_each_escape_and_starts_again(escape, runner):
    assert target_of(stepped, escape).compiled
    with pytest.warns(UncompiledWarning, match="site 'x'"):
        mcmc = fit(runner, stepped, escape)
    assert_follows(mcmc.get_samples()["x"], dist.Normal(1.0, 1.0))


@pytest.mark.parametrize("escape", ["constructor", "new", "list index", "if"])
def test_the_guards_catch_each_read_before_any_draw(escape):
    kernel = RMHMC(stepped)
    kernel.setup(0, escape)
    assert __file__ in kernel.compiled_model.target.trace.obstacle
    assert kernel.compiled_model.target.compiled == (escape == "if")


@pytest.mark.usefixtures("no_guards")
def test_a_rare_escape_in_one_coordinate_of_many_and_one_that_makes_a_wall():
    def bonus():
        z = pyro.sample("z", dist.Normal(torch.zeros(30), 1.0).to_event(1))
        pyro.factor("bonus", torch.Tensor([z[17] > 2.3])[0])

    def wall():
        z = pyro.sample("z", dist.Normal(2.0, 1.0))
        pyro.factor("wall", torch.Tensor([z < 3.5])[0].log())

    for model in (bonus, wall):
        with (
            warnings.catch_warnings(action="error", category=UncompiledWarning),
            pytest.raises(UncompiledWarning, match=f"site '{model.__name__}'"),
        ):
            fit(ParallelMCMC, model, draws=1, warmup=400)


@pytest.mark.usefixtures("no_guards")
def test_a_worker_process_that_finds_an_escape_restarts_the_run():
    with ProcessPoolExecutor(1, get_context("fork")) as pool, pytest.warns(UncompiledWarning):
        mcmc = fit(ParallelMCMC, stepped, "constructor", executor=pool)
    assert_follows(mcmc.get_samples()["x"], dist.Normal(1.0, 1.0))


@RUNNERS
@pytest.mark.filterwarnings("ignore::pyro_riemann.UncompiledWarning")
def test_a_support_that_a_branch_moves_far_from_the_start(runner):
    def model():
        z = pyro.sample("z", dist.Normal(30.0, 1.0))
        pyro.sample("x", dist.Uniform(0.0, 5.0 if z > 20 else 1.0))

    assert_follows(fit(runner, model).get_samples()["x"], dist.Uniform(0.0, 5.0))


@pytest.mark.filterwarnings("ignore::pyro_riemann.UncompiledWarning")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_latent_that_is_read_through_memory_shared_with_numpy(dtype):
    torch.set_default_dtype(dtype)
    buffer = torch.zeros(())
    shared = buffer.numpy()

    def model():
        buffer.copy_(pyro.sample("z", dist.Normal(0.0, 1.0)).detach())
        pyro.sample("y", dist.Normal(torch.tensor(shared * 1), 1.0), obs=torch.tensor(2.0))

    assert_follows(fit(MCMC, model, draws=500).get_samples()["z"], dist.Normal(1.0, 0.5**0.5))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("read", "exact"),
    [(lambda z: torch.tensor(z.item()), False), (lambda z: z if z > 0 else -z, True)],
)
def test_a_cut_gradient_is_found_in_either_dtype(read, exact, dtype):
    torch.set_default_dtype(dtype)

    def model():
        z = pyro.sample("z", dist.Normal(0.0, 1.0))
        pyro.sample("y", dist.Normal(read(z), 1.0), obs=torch.tensor(4.0))

    for _ in range(5):
        kernel = RMHMC(model)
        kernel.setup(0)
        _ = kernel.compiled_model.density
        assert kernel.compiled_model.target.gradient_is_exact == exact


def located():
    z = pyro.sample("z", dist.Normal(10.0, 1.0))
    pyro.sample("x", dist.Normal(z.cos(), 1.0))


def test_a_wrong_rule_is_caught(monkeypatch):
    right = RULES["cos"]
    monkeypatch.setitem(RULES, "cos", lambda x: where(lt(x, 5.0), right(x), 0.0))
    with pytest.warns(UncompiledWarning, match="site 'x'"):
        fit(ParallelMCMC, located, draws=20)


def test_a_wrong_rewrite_is_caught(monkeypatch):
    def shifted(energy):
        return energy * where(lt(energy, 20.0), 1.01, 1.0)

    monkeypatch.setattr(target_module, "tabulate_repeats", shifted)
    with pytest.warns(UncompiledWarning, match="sum over site 'z', site 'x'"):
        fit(ParallelMCMC, located, draws=20)


def test_a_gradient_that_is_wrong_only_at_the_mass_is_caught(monkeypatch):
    right = derivatives.gradient
    monkeypatch.setattr(
        derivatives, "gradient", lambda u, q: right(u, q) * where(lt(u, 20.0), 1.1, 1.0)
    )
    with pytest.warns(UncompiledWarning, match="gradient is wrong"):
        fit(ParallelMCMC, located, draws=20)


OFFSET = torch.zeros(())


def offset_model():
    pyro.sample("scale", dist.Gamma(2.0, 1.0))
    pyro.sample("x", dist.Normal(OFFSET, 1.0))


def meddle(kernel, params, stage, i):
    if stage.startswith("Sample") and i == 99 and not stage.endswith("[0]"):
        OFFSET.add_(1.0)


@pytest.mark.parametrize(
    ("runner", "cpus"),
    [(ParallelMCMC, 1), (MCMC, 1), (MCMC, 8)],
    ids=["threads", "pyro_sequential", "pyro_processes"],
)
def test_a_mismatch_after_sampling_is_an_error_that_keeps_the_draws(runner, cpus, monkeypatch):
    monkeypatch.setattr(torch.multiprocessing, "cpu_count", lambda: cpus)
    OFFSET.zero_()
    options = {"num_chains": 2, "hook_fn": meddle, "mp_context": "fork", "disable_progbar": True}
    mcmc = runner(RMHMC(offset_model), 100, 100, **options)
    with pytest.raises(MismatchError, match="site 'x'") as raised:
        mcmc.run()
    kept = mcmc.get_samples(group_by_chain=True)
    assert kept["scale"].shape == (2, 100)
    assert_mean(kept["scale"].flatten(), 2.0)
    torch.testing.assert_close(pickle.loads(pickle.dumps(raised.value)).samples, kept)
    assert "r_hat" in mcmc.diagnostics()["x"]


def test_a_stream_raises_it_too():
    with pytest.raises(MismatchError, match="site 'x'"):
        fit(StreamingMCMC, offset_model, hook_fn=meddle)


@pytest.mark.usefixtures("no_guards")
@pytest.mark.filterwarnings("ignore::pyro_riemann.UncompiledWarning")
def test_a_later_chain_that_refutes_the_code_condemns_the_earlier_ones(monkeypatch):
    def modes():
        z = pyro.sample("z", dist.Normal(0.0, 100.0))
        pyro.sample("y", dist.Normal(z.abs(), 0.1), obs=torch.tensor(50.0))
        pyro.factor("tilt", torch.Tensor([z > 49])[0])

    monkeypatch.setattr(torch.multiprocessing, "cpu_count", lambda: 1)
    with pytest.raises(MismatchError, match="site 'tilt'"):
        starts = {"z": torch.tensor([-45.0, 45.0])}
        fit(MCMC, modes, draws=20, num_chains=2, initial_params=starts)


@pytest.mark.usefixtures("no_guards")
def test_an_escape_into_a_deterministic_site_does_not_reach_arviz():
    def model():
        pyro.deterministic("high", torch.Tensor([pyro.sample("z", dist.Normal(4.0, 1.0)) > 5])[0])

    posterior = fit(ParallelMCMC, model).to_arviz().posterior
    assert np.array_equal(posterior["high"].values, posterior["z"].values > 5)
    assert posterior["high"].values.any()


def ordinal():
    z = pyro.sample("z", dist.Normal(torch.zeros(2), 1.0).to_event(1))
    grades = dist.OrderedLogistic(z[0] * torch.linspace(0.5, 2, 40), z[1] + torch.arange(3.0))
    pyro.sample("y", grades.to_event(1), obs=torch.arange(40) % 4)


def ill_conditioned():
    z, x = pyro.sample("z", dist.Normal(torch.zeros(2), 1.0).to_event(1)), torch.linspace(0, 1, 12)
    covariance = (-((x[:, None] - x) ** 2) * z[0].exp()).exp() + 1e-13 * torch.eye(12)
    pyro.sample("y", dist.MultivariateNormal(z[1].expand(12), covariance), obs=(9 * x).sin())


def cancelling():
    z = pyro.sample("z", dist.Normal(torch.zeros(2), 1.0).to_event(1))
    pyro.sample("y", dist.Normal((z[0] + 1e13) / 7 - 1e13 / 7, z[1].exp()), obs=torch.tensor(1.0))


def saturating():
    p = pyro.sample("p", dist.Beta(0.1, 0.1))
    pyro.sample("y", dist.Bernoulli(p), obs=torch.tensor(0.0))
    pyro.sample("q", dist.Gamma(0.01, 1.0, validate_args=True))


@pytest.mark.parametrize("model", [ordinal, ill_conditioned, cancelling, saturating])
def test_no_point_refutes_right_code(model):
    target, rng = target_of(model), np.random.default_rng(0)
    for spread in np.repeat([2.0, 15.0, 40.0, 700.0], 15):
        points = spread * rng.standard_normal(2) + 0.3 * rng.standard_normal((3, 2))
        assert target.fault_at(target.potential, points[0]) is None
        assert target.gradient_fault_at(target.potential, list(points)) is None


def test_a_gradient_that_overflows_near_the_start_is_not_wrong():
    def model():
        rate = (-pyro.sample("z", dist.Normal(0.0, 0.01)) * 300).exp()
        pyro.sample("y", dist.GammaPoisson(2.0, 2 / rate), obs=torch.tensor(3.0))

    start = pyro.infer.autoguide.init_to_value(values={"z": torch.tensor(1.7)})
    value, slope = target_of(model, init_strategy=start).potential.instance()([1.7])
    assert np.isfinite(value) and not np.isfinite(slope)


def test_differences_convict_a_wrong_slope_only_where_the_function_is_precise():
    points = [np.array([x]) for x in (0.3, 0.9, 1.4)]
    assert is_derivative(np.sin, lambda q, v: np.cos(q) * v, points, lambda q: True)
    assert not is_derivative(np.sin, lambda q, v: 1.01 * np.cos(q) * v, points, lambda q: True)
    assert not is_derivative(np.sin, lambda q, v: np.nan * v, points, lambda q: True)
    assert is_derivative(np.sin, lambda q, v: 2 * v, points, lambda q: False)


@RUNNERS
def test_audits_use_no_chains_random_numbers(runner, monkeypatch):
    def model():
        pyro.sample("x", dist.Normal(0 * torch.rand(()), 1.0))

    monkeypatch.setattr(torch.multiprocessing, "cpu_count", lambda: 1)
    checked = fit(runner, model, draws=30, num_chains=2).get_samples(), torch.rand(())
    monkeypatch.setattr(audit.Audit, "check", lambda *_: None)
    pyro.set_rng_seed(0)
    unchecked = fit(runner, model, draws=30, num_chains=2).get_samples(), torch.rand(())
    torch.testing.assert_close(checked, unchecked, rtol=0, atol=0)
