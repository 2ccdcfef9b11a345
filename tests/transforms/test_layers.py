"""Each layer of a chart is the bijection that it claims, and leaves the posterior as it is.

False-alarm rates are in `kernels.monte_carlo`.
"""

from functools import partial, reduce

import numpy as np
import pyro
import pytest
import torch
from scipy import stats

from pyro_riemann import RMHMC
from pyro_riemann.adaptation.bench import Bench
from pyro_riemann.adaptation.mass_matrix import fit, initial_parameters
from pyro_riemann.compiler.function import Flag
from pyro_riemann.compiler.ir.evaluation import evaluate
from pyro_riemann.compiler.ir.node import ancestors
from pyro_riemann.engine.supernodal import Supernodal
from pyro_riemann.metrics.conditional import Plan
from pyro_riemann.metrics.reparameterisation import Reparameterisation
from tests.kernels.monte_carlo import assert_follows_density, assert_mean, assert_moments
from tests.kernels.runs import diagnostic, may_run_uncompiled, run

from .models import CASES, nested_scales, tiny_scale

MODELS = {name: (partial(x.model, x.data()), x.structure, x.rung) for name, x in CASES.items()}
MODELS["nested scales"] = nested_scales, "scales with scales", "hierarchical"
MODELS["tiny scale"] = tiny_scale, "tiny scales", "hierarchical"


def value(node, position, point, parameters):
    inputs = (x for x in ancestors([node]) if x.op == "input" and x is not position)
    given = {x: torch.tensor(parameters[x.attr[0]]).view(x.shape) for x in inputs}
    return evaluate([node], {position: point, **given})[0]


def in_torch(layer, position, parameters, point):
    """What the layer does, from its graph and plain dense algebra."""
    if not isinstance(layer, Plan):
        new = value(layer.forward, position, point, parameters).ravel()
        return point.index_put((torch.from_numpy(layer.chosen),), new)
    values, shape = value(layer.values, position, point, parameters), layer.shape
    rows, columns = np.tril_indices(shape.size)
    if isinstance(shape, Supernodal):
        panels = np.split(shape.rows, shape.row_start[1:-1])
        owners = np.searchsorted(shape.first, columns, "right") - 1
        kept = np.array([row in panels[owner] for row, owner in zip(rows, owners)])
    else:
        kept = columns >= shape.first[rows]
    places = torch.from_numpy(rows[kept]), torch.from_numpy(columns[kept])
    lower = torch.zeros(shape.size, shape.size)
    lower = lower.index_put(places, values[shape.slots(rows[kept], columns[kept])])
    root, order = torch.linalg.cholesky(lower + lower.tril(-1).T), torch.from_numpy(shape.order)
    centre = torch.linalg.solve_triangular(root, values[shape.entries :, None], upper=False)
    effects = torch.linalg.solve_triangular(root.T, centre + point[order, None], upper=True)
    return point.index_put((order,), effects[:, 0])


@pytest.mark.parametrize("name", MODELS)
def test_inverse_log_determinant_and_adjoint(name):
    model, structure, rung = MODELS[name]
    kernel = RMHMC(model)
    kernel.setup(0)
    compiled, rng = kernel.compiled_model, np.random.default_rng(0)
    bench, target = Bench(compiled, Flag(), rng), compiled.target
    transforms = fit(bench, rung, 0.3 * rng.standard_normal((30, bench.size)), whiten=False)
    sampler, design = bench.sampler(rung), compiled.ladder._design(rung)
    sampler.configure(initial_parameters(bench, rung, transforms))
    assert structure is None or structure in sampler.geometry.structures
    assert name != "lattice" or isinstance(design.plan.shape, Supernodal)

    def forward(point):
        step = partial(in_torch, position=target.position, parameters=transforms.parameters)
        layers = reversed([*design.inner, design.plan, *design.outer])
        return reduce(lambda x, layer: step(layer, point=x), layers, point)

    def stretch(point):
        return torch.func.jacrev(forward)(point).slogdet()[1]

    point = torch.from_numpy(0.4 * rng.standard_normal(bench.size))
    image, pull = torch.func.vjp(forward, point)
    usual, draws = target.potential.instance()(image.numpy()), point.numpy()[None].copy()
    (found,) = sampler.hamiltonian.evaluate(draws)
    close = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-6)
    close(draws[0], image)
    close(sampler.hamiltonian.charted(draws)[0], point)
    slope, log_determinant = torch.func.grad_and_value(stretch)(point)
    close(found[0], usual[0] - log_determinant)
    close(found[1:], pull(torch.from_numpy(usual[1:]))[0] - slope)


@pytest.mark.parametrize("name", CASES)
def test_the_posterior_is_invariant(name):
    case, grid = CASES[name], torch.linspace(-4, 4, 161)
    kernel, y = RMHMC(case.model, metric="hierarchical"), case.data()
    mcmc = run(kernel, 1500, y)
    assert_follows_density(mcmc.get_samples()["log_scale"], grid, case.log_posterior(grid, y))
    assert diagnostic(mcmc, "steps") < 16 * 1500


def test_a_wrong_log_determinant_is_seen(monkeypatch):
    build = Reparameterisation.build
    monkeypatch.setattr(
        Reparameterisation,
        "build",
        lambda x, target: build(x._replace(stretch=x.stretch * x.stretch), target),
    )
    with pytest.raises(AssertionError, match="standard errors"):
        test_the_posterior_is_invariant("running sum")


def test_a_funnel_above_a_vector_of_scales():
    mcmc = run(RMHMC(nested_scales), 3000, warmup=1000)
    spread = mcmc.get_samples()["spread"].log()
    assert_moments(spread, -1.0, 1.0)
    assert_mean(spread < -3, stats.norm.cdf(-2))


@pytest.mark.parametrize("share", [0.01, 0.05])
def test_a_scale_far_below_the_rounding_of_its_location(share):
    mcmc = run(RMHMC(tiny_scale), 8000, warmup=1000)
    assert_mean(mcmc.get_samples()["variance"] < stats.gamma(0.1).ppf(share), share)
    assert_moments(mcmc.get_samples()["mean"], 0.0, 10.0)
    assert not diagnostic(mcmc, "divergences")


@may_run_uncompiled
def test_a_layer_with_its_own_potential_follows_data_that_change():
    y = torch.zeros(())

    def model():
        mean = pyro.sample("mean", pyro.distributions.Normal(y, 1.0))
        scale = pyro.sample("variance", pyro.distributions.Gamma(0.2, 1.0)).sqrt()
        pyro.sample("x", pyro.distributions.Normal(mean, scale).expand([3]).to_event(1))

    kernel, means = RMHMC(model, max_tree_depth=4), []
    kernel.setup(200)
    params = kernel.initial_params
    for step in range(330):
        if step == 200:
            assert kernel.diagnostics()["structures"] == ["tiny scales"]
            y += 6
            kernel.clear_cache()
        params = kernel.sample(params)
        means.append(float(params["mean"]))
    assert abs(np.mean(means[230:]) - 6) < 1
