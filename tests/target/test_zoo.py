"""Every model of the zoo: the potential is Pyro's, and each derivative is right."""

from functools import partial

import numpy as np
import pyro
import pytest
import torch
from pyro.infer import MCMC
from pyro.infer.mcmc.util import initialize_model

from pyro_riemann import RMHMC
from pyro_riemann.compiler.function import build
from pyro_riemann.compiler.ir.node import variable
from pyro_riemann.compiler.passes import derivatives
from tests.zoo import ZOO

# Compiling every model's third derivative takes minutes. One model in five always runs.
EVERY = [
    pytest.param(name, marks=[pytest.mark.whole_zoo] * bool(i % 5)) for i, name in enumerate(ZOO)
]
SINGLE_PRECISION = ("float32", "both_dtypes", "mixed")
# Pyro's gradient of these is not the gradient of its potential.
CUT = ("read_by_", "detached_latent")
NO_HESSIAN = "repeated_eigenvalues"


def prepared(case):
    kernel = RMHMC(case.model)
    kernel.setup(0, *case.args, **case.kwargs)
    target = kernel.compiled_model.target
    return target, target.potential.instance()


def points(case, size):
    rng = np.random.default_rng(1)
    random = [0.4 * rng.standard_normal(size) for _ in range(2)]
    return random + [np.zeros(size)] * case.smooth_at_zero


def differenced(function, point, direction, step=1e-5):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)


def assert_close(actual, expected, tolerance):
    assert np.isfinite(expected).all()
    scale = max(np.abs(expected).max(), 1.0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def test_nine_models_in_ten_are_compiled():
    assert len(ZOO) >= 100
    assert np.mean([case.compiled for case in ZOO.values()]) >= 0.9


@pytest.mark.parametrize("name", ZOO)
def test_potential_and_gradient(name):
    case = ZOO[name]
    target, ours = prepared(case)
    assert target.compiled == case.compiled, target.obstacle
    assert bool(target.dependent) == case.dependent_support
    tolerance = 1e-4 if any(word in name for word in SINGLE_PRECISION) else 1e-8
    with pyro.validation_enabled(False):
        _, theirs, _, _ = initialize_model(partial(case.model, *case.args, **case.kwargs))
        for point in points(case, target.sites.size):
            result, direction = ours(point), np.cos(np.arange(point.size))
            assert_close(result[1:] @ direction, differenced(ours, point, direction)[0], 1e-5)
            if case.dependent_support:  # Pyro's potential is wrong for these
                continue
            params = {k: v.clone().requires_grad_() for k, v in target.sites.export(point).items()}
            energy = theirs(params)
            assert_close(result[0], energy.item(), tolerance)
            if not name.startswith(CUT):
                slopes = torch.autograd.grad(energy, list(params.values()), materialize_grads=True)
                expected = torch.cat([slope.reshape(-1) for slope in slopes]).numpy()
                assert not expected[~target.sites.kept].any()
                expected = expected[target.sites.kept]
                known = np.isfinite(expected)
                assert_close(result[1:][known], expected[known], tolerance)


def test_softabs_refuses_the_one_model_whose_hessian_torch_cannot_give():
    case = ZOO[NO_HESSIAN]
    with pytest.raises(ValueError, match="second derivative"):
        MCMC(RMHMC(case.model, metric="softabs"), 5, disable_progbar=True).run(*case.args)


@pytest.mark.parametrize(
    "name", [x for x in EVERY if ZOO[x.values[0]].compiled and x.values[0] != NO_HESSIAN]
)
def test_second_and_third_derivatives(name):
    case = ZOO[name]
    target, potential = prepared(case)
    if not target.is_one_graph:
        pytest.skip("no metric takes these from the graph of a model that branches")
    position, size = target.position, target.sites.size
    matrix, seed = derivatives.hessian(target.energy, position), variable("seed", (size, size))
    hessian = build([position], [matrix]).instance()
    third = build([position, seed], derivatives.vjp([matrix], [seed], [position])).instance()
    rng = np.random.default_rng(2)
    for point in points(case, size):
        direction, weights = rng.standard_normal(size), rng.standard_normal(size * size)
        expected = differenced(potential, point, direction)[1:]
        assert_close(hessian(point).reshape(size, size) @ direction, expected, 1e-4)
        expected = differenced(hessian, point, direction) @ weights
        assert_close(third(point, weights) @ direction, expected, 1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", EVERY)
def test_the_default_kernel_samples_it(name):
    case = ZOO[name]
    mcmc = MCMC(RMHMC(case.model, max_tree_depth=5), 20, 60, disable_progbar=True)
    mcmc.run(*case.args, **case.kwargs)
    for draws in mcmc.get_samples().values():
        assert draws.isfinite().all()
        assert not draws.numel() or len(draws.unique(dim=0)) > 5
