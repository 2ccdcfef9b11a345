"""Random programs give torch's value and gradient. Set `EXAMPLES` for a longer search."""

import math
import os

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

from pyro_riemann.compiler.function import build
from pyro_riemann.compiler.ir.algebra import join
from pyro_riemann.compiler.ir.node import PARAMETER, constant, variable
from pyro_riemann.compiler.passes import derivatives
from pyro_riemann.compiler.tracing.tracer import Tracer

from .programs import LARGE_SHAPES, LARGE_STEPS, STEPS, LargeProgram, Program
from .rig import assert_agrees, assert_close, eager, eager_pull, promoted, record

EXAMPLES, SIZE = int(os.environ.get("EXAMPLES", 60)), 1200


def made_of(names):
    step = st.tuples(st.sampled_from(names.split()), st.integers(0, 2**31))
    return given(st.lists(step, min_size=3, max_size=14))


programs = made_of(STEPS)


def search(count):
    return settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def assume_differentiable(function, point):
    try:
        function(torch.tensor(point, requires_grad=True))
    except RuntimeError as error:
        # Autograd mistakes a view of a constant for a leaf, once that constant has been written to.
        assume("leaf Variable" not in str(error))


@search(EXAMPLES)
@programs
def test_value_and_gradient_equal_torch(steps):
    example, *points = np.random.default_rng(0).standard_normal((3, SIZE))
    assume_differentiable(Program(steps), example)
    assert_agrees(Program(steps), example, points, tolerance=1e-8)


@search(EXAMPLES // 3)
@made_of(LARGE_STEPS)
def test_value_and_gradient_equal_torch_on_large_arrays(steps):
    example, point = np.random.default_rng(0).standard_normal((2, 30_000))
    assume_differentiable(LargeProgram(steps), example)
    assert_agrees(LargeProgram(steps), example, [point], tolerance=1e-8)


@pytest.mark.parametrize("shape", LARGE_SHAPES)
def test_a_gather_from_a_large_view_reads_the_right_entries(shape):
    size = math.prod(shape)
    rows = torch.randint(size, (size, 1), generator=torch.Generator().manual_seed(0))
    example, point = np.random.default_rng(0).standard_normal((2, 2 * size))

    def function(x):
        return x[1::2].reshape(shape).reshape(-1, 1)[rows[:, 0]], x[size:][rows]

    assert_agrees(function, example, [point])


@search(EXAMPLES // 2)
@programs
def test_both_routes_agree_on_float32_data(steps):
    torch.set_default_dtype(torch.float32)
    example, point = np.random.default_rng(0).standard_normal((2, SIZE))
    dtypes = []

    def function(x):
        results = Program(steps)(x.float())
        dtypes.append([z.dtype for z in results])
        return results

    def uncompiled(x):
        return promoted(function, x)

    assume_differentiable(function, point)
    # Plain float32 is only near, so it is the two float64 routes that are compared closely.
    plain, value = eager(function, point), eager(uncompiled, point)
    assert np.abs(value - plain).max(initial=0) <= 1e-3 * np.abs(plain).max(initial=1)
    leaf, outputs, frozen = record(function, example)
    assert not frozen
    assert all(reported == dtypes[0] for reported in dtypes)
    weights, output = np.random.default_rng(1).standard_normal(value.size), join(outputs)
    nodes = [output, *derivatives.vjp([output], [constant(weights)], [leaf])]
    expected = np.append(value, eager_pull(uncompiled, point, weights))
    assert_close(build([leaf], nodes).instance()(point), expected, 1e-8)


@search(EXAMPLES // 2)
@programs
def test_work_on_parameters_is_redone_when_they_change_and_outlasts_calls(steps):
    rng, program = np.random.default_rng(0), Program(steps)

    def function(parameter, point):
        hoisted = program(parameter)
        return [hoisted[0], *(z * point[0] + z.sum() for z in hoisted), *program(point + parameter)]

    tracer, examples = Tracer(), [torch.randn(SIZE), torch.randn(SIZE)]
    moving = variable("moving", (SIZE,))
    tracer.bind(examples[0], variable("fixed", (SIZE,), PARAMETER))
    tracer.bind(examples[1], moving)
    with tracer:
        results = function(*examples)
    call = build([moving], [tracer.read(result) for result in results]).instance()
    for parameter in rng.standard_normal((2, SIZE)):
        call.set({"fixed": parameter})
        for point in rng.standard_normal((2, SIZE)):
            expected = eager(lambda both: function(*both), np.stack([parameter, point]))
            assert_close(call(point), expected, 1e-8)
