"""Bad indices, random draws and torch's own exceptions are reported, never computed past."""

import numpy as np
import pytest
import torch

from pyro_riemann.compiler.function import build
from pyro_riemann.compiler.ir.foreign import Untraceable
from pyro_riemann.compiler.ir.node import variable
from pyro_riemann.compiler.passes import derivatives
from pyro_riemann.compiler.tracing.tracer import Tracer

from .rig import assert_agrees, assert_close, calls_torch, compiled, eager, trace

ROWS = 4
READERS = {
    "index": lambda table, i: table[i],
    "inner index": lambda table, i: table.T.contiguous()[:, i],
    "index_put": lambda table, i: table.index_put((i,), table[:1], True),
    "gather": lambda table, i: table.gather(0, i[:, None]),
    "index_select": lambda table, i: table.index_select(0, i),
    "index_add": lambda table, i: table.index_add(0, i, table[:1].expand(len(i), -1)),
    "scatter_add": lambda table, i: table.scatter_add(
        0, i[:, None], table[:1, :1].expand(len(i), 1)
    ),
}


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize("name", READERS)
def test_an_index_out_of_range_raises_in_the_value_and_in_the_gradient(name, count):
    def function(x):
        return READERS[name](x[: 2 * ROWS].view(ROWS, 2), x[2 * ROWS :].long()).square().sum()

    good = np.append(np.linspace(1, 2, 2 * ROWS), np.arange(count) % ROWS)
    leaf, (output,) = trace(function, good)
    wraps = name in ("index", "inner index", "index_put")
    for node in (output, derivatives.gradient(output, leaf)):
        call = build([leaf], [node]).instance()
        before = call(good)
        for bad in (ROWS, -ROWS - 1 if wraps else -1, 1e9, -1e18, 1e300, np.inf):
            with pytest.raises(IndexError, match="out of range"):
                call(np.append(good[:-1], bad))
        # A NaN is the point's fault rather than the model's, so it is a rejection.
        assert np.isnan(call(np.append(good[:-1], np.nan))).any()
        np.testing.assert_array_equal(call(good), before)
    if wraps:
        assert_agrees(function, good, [np.append(good[:-1], -ROWS)])


DRAWS = {
    "bernoulli": torch.bernoulli,
    "normal": lambda x: torch.normal(x, 1.0),
    "poisson": torch.poisson,
    "gamma": torch._standard_gamma,
    "multinomial": lambda x: torch.multinomial(x, 2),
    "randn_like": torch.randn_like,
    "in place": lambda x: x.clone().uniform_(),
    "dropout": lambda x: torch.native_dropout(x, 0.5, True)[0],
}


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("name", DRAWS)
def test_a_random_draw_is_refused_only_where_the_result_depends_on_it(name, compile):
    point = np.full(5, 0.5)
    leaf, (random, fixed) = trace(lambda x: (DRAWS[name](x), 2 * x), point)
    with pytest.raises(Untraceable, match="random"):
        build([leaf], [random], compile)
    assert_close(build([leaf], [fixed], compile).instance()(point), 2 * point)


@pytest.mark.parametrize(
    "function, message",
    [(lambda x: x.view(torch.int64), "bits"), (lambda x: (x + 1).resize_(99), "resizes")],
)
def test_what_a_graph_cannot_express_is_refused(function, message):
    with pytest.raises(Untraceable, match=message):
        trace(function, np.ones(3))


@pytest.mark.parametrize(
    "read", [lambda x: x[0].item(), lambda x: bool(x[0] > 0), lambda x: x[x > 0]]
)
def test_a_value_read_in_python_is_noted_with_its_place(read):
    tracer, x = Tracer(), torch.ones(3)
    tracer.bind(x, variable("x", (3,)))
    with tracer:
        read(x)
    assert __file__ in tracer.frozen[0]


def test_an_input_that_is_no_argument_is_refused():
    x, y = variable("x", (2,)), variable("stray", (2,))
    with pytest.raises(ValueError, match="stray"):
        build([x], [x + y])


def test_an_exception_of_a_foreign_op_reaches_the_caller_once():
    def function(x):
        return x.scatter_reduce(0, x.long(), x, "prod")

    good = np.array([0.5, 1.5, 1.2])
    call = compiled(function, good)
    with pytest.raises(RuntimeError, match="out of bounds"):
        call(good + 5)
    assert_close(call(good), eager(function, good))


def test_a_failed_factorisation_gives_nan():
    def function(x):
        return torch.linalg.cholesky(x), x.inverse(), torch.linalg.solve(x, x[0])

    assert np.isnan(compiled(function, np.eye(3))(np.ones((3, 3)))).all()
    assert np.isnan(compiled(torch.linalg.svdvals, np.eye(3))(np.full((3, 3), np.nan))).all()
    assert list(compiled(torch.slogdet, np.eye(3))(np.ones((3, 3)))) == [0.0, -np.inf]


def test_a_foreign_op_has_its_gradient_where_other_points_would_give_it_nan():
    example, point = np.random.default_rng(0).uniform(2, 3, (2, 3, 3))
    nodes = assert_agrees(lambda x: torch.linalg.svdvals((x - 1).log()), example, [point])
    assert calls_torch(nodes)
