"""Every rule gives torch's values, NaN and infinities included, and torch's gradient."""

import math

import numpy as np
import pytest
import torch

from pyro_riemann.compiler.tracing.rules import RULES

from .cases import CASES
from .rig import assert_agrees, calls_torch, listed

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EXTREMES = [math.nan, math.inf, -math.inf, 0.0, 1.0, -1.0]


def test_every_rule_has_a_case():
    assert set(CASES) == set(RULES)


@pytest.mark.parametrize("name", CASES)
def test_rule_agrees_with_torch(name, monkeypatch):
    if name == "cholesky" and not hasattr(torch.ops.aten, name):
        pytest.skip("this torch has dropped the op")
    case, rule, served = CASES[name], RULES[name], []
    sizes = [math.prod(shape) for shape in case.shapes]

    def spy(*args, **kwargs):
        served.append(rule(*args, **kwargs))
        return served[-1]

    def on_every_shape(pair):
        pieces = zip(pair.split(sizes, 1), case.shapes)
        return [
            z for both, shape in pieces for z in listed(case.function(*both.reshape(2, *shape)))
        ]

    monkeypatch.setitem(RULES, name, spy)
    rng = np.random.default_rng(0)
    example, *points = rng.uniform(-0.95, 0.95, (3, 2, sum(sizes))) + 2 * (name == "acosh")
    if name in ("log", "log2", "log10", "sqrt", "rsqrt"):
        points[0] = abs(points[0])
    extremes = [
        np.where(
            rng.random(example.shape) < share, rng.choice(EXTREMES, example.shape), 4 * example
        )
        for share in ([0.0, 0.03, 0.3, 1.0] * 8 if case.extremes else [])
    ]
    nodes = assert_agrees(on_every_shape, example, points, case.gradient, extremes, case.tolerance)
    assert served
    assert not calls_torch(nodes)
