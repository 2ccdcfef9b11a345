"""A model's potential and gradient, as the sampler gets them on either route."""

import numpy as np
import pytest

from pyro_riemann import RMHMC

both_routes = pytest.mark.parametrize("compile", [True, False], ids=["compiled", "live"])


def target_of(model, *args, compile=True, **options):
    kernel = RMHMC(model, compile=compile, **options)
    kernel.setup(0, *args)
    target = kernel.compiled_model.target
    _ = target.potential
    assert target.compiled == compile, target.obstacle
    assert target.gradient_is_exact
    return target


def potential_of(model, *args, **options):
    call = target_of(model, *args, **options).potential.instance()
    return lambda *point: call(np.array(point, float))
