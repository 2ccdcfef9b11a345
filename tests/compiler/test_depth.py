"""Python loops unroll into graphs far deeper than the recursion limit."""

import numpy as np
import pytest
import torch

from pyro_riemann.compiler.codegen.module import generate
from pyro_riemann.compiler.passes import derivatives

from .rig import assert_agrees, trace

SHUFFLE = torch.tensor([3, 0, 5, 1, 4, 2])
STEPS = {
    "factors": lambda state, x: state * (1 + x[:, :1] / 1000),
    "terms": lambda state, x: state + x[:, :1],
    "views": lambda state, x: state.T.reshape(2, 3),
    "gathers": lambda state, x: state.flatten()[SHUFFLE].view(2, 3),
}


def looped(step, length):
    def function(x):
        state = x
        for _ in range(length):
            state = step(state, x)
        return state.sum(1), state.sum(), state.flatten()[SHUFFLE]

    return function


@pytest.mark.parametrize("name", STEPS)
def test_a_long_chain_equals_torch(name):
    example, point = np.random.default_rng(0).standard_normal((2, 2, 3))
    assert_agrees(looped(STEPS[name], 1100), example, [point], gradient=name != "factors")


def test_a_long_chain_of_logic_equals_torch():
    def function(x):
        flags = x > 0
        for i in range(1100):
            flags = flags | (x < -i - 1)
        return ~flags

    assert_agrees(function, np.zeros(2), [np.array([-0.5, -7.0])], gradient=False)


def test_code_and_memory_grow_linearly_with_a_recurrence():
    def cost(length):
        def function(x):
            states = torch.zeros(length + 1)
            for i in range(length):
                states[i + 1] = states[i].tanh() * x[0] + x[i]
            return states.square().sum()

        leaf, (output,) = trace(function, np.ones(length))
        module = generate([leaf], [output, derivatives.gradient(output, leaf)])
        return np.array([module.text.count("\n"), module.arena_size + module.constants.size])

    assert (cost(240) < 4.4 * cost(60)).all()
