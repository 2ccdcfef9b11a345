"""`scan` is a Python loop, eagerly and compiled. False-alarm rates are in `kernels.monte_carlo`."""

import itertools

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import MCMC, NUTS, Predictive
from torch.testing import assert_close

from pyro_riemann import RMHMC, scan
from pyro_riemann.compiler.ir.node import ancestors
from tests.kernels.monte_carlo import assert_mean
from tests.kernels.runs import diagnostic, run


def loop(step, carry, xs):
    ys = []
    for x in xs:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, torch.stack(ys)


def nested(a, scan):
    def step(carry, x):
        inner, _ = scan(lambda c, z: ((c * a[0] + z * x[1]).sin(), c), carry, x)
        return inner, inner * a[1]

    return step


STEPS = {
    "closure": lambda a, _: lambda c, x: ((c * a[0].exp() + x @ a).tanh(), c * a[1]),
    "the carry broadens": lambda a, _: lambda c, x: (0.5 * c + a * x, (c + a).sum()),
    "a list of values": lambda a, _: lambda c, x: (c + x[0], torch.tensor([1.0, 2.0]) * c * a[2]),
    "a computed index": lambda a, _: lambda c, x: (c.cos() * a[x.argmax()[None]][0], c),
    "a branch": lambda a, _: lambda c, x: (c * a[0] + 1 if x[0] > 0 else c - a[1], c),
    "an op with no rule": lambda a, _: lambda c, x: (torch.special.i0(c * a[0]).log() + x[0], c),
    "nested": nested,
}


@pytest.mark.parametrize("name", STEPS)
def test_values_and_two_derivatives_equal_a_loops(name):
    xs, a = torch.randn(7, 3).double(), torch.randn(3).double().div(2).requires_grad_()

    def results(scan):
        carry, ys = scan(STEPS[name](a, scan), torch.tensor(0.3).double(), xs)
        (slope,) = torch.autograd.grad((carry.sum() + ys.sum()) ** 2, a, create_graph=True)
        return carry, ys, slope, torch.autograd.grad(slope.square().sum(), a)[0]

    assert_close(results(scan), results(loop))


def test_structures_and_dtypes_are_kept():
    def step(carry, x):
        level = carry["level"] + x[0] * x[1]
        return {"level": level, "count": carry["count"] + (level > 0)}, (level > 0, None)

    values, signs = torch.tensor([1.5, 2.0, 3.0]), torch.tensor([1, -1, 1])
    carry, (above, nothing) = scan(step, {"level": 0, "count": 0}, (values, signs))
    assert_close(carry, {"level": torch.tensor(2.5), "count": torch.tensor(2)})
    assert (above.tolist(), nothing) == ([True, False, True], None)
    assert scan(lambda c, _: (2 * c, None), 1.0, length=5) == (32.0, None)


@pytest.mark.parametrize(
    "step",
    [
        lambda c, x: (c, x >= 0.7),
        lambda c, x: (c, (x * 10).floor()),
        lambda c, x: (c, (x * 10).to(torch.int64)),
        lambda c, x: (c + 0.1, c > 0.7),
        lambda c, x: (c.sum() + x.expand(4), c.sum()),
    ],
)
def test_float32_decisions_and_a_start_of_another_shape_are_a_loops(step):
    xs, start = torch.full((12,), 0.7, dtype=torch.float32), torch.zeros((), dtype=torch.float32)
    assert_close(scan(step, start, xs), loop(step, start, xs))


@pytest.mark.parametrize("first", [2**40, 2**60])
def test_large_integers_keep_their_digits(first):
    stamps = first + torch.tensor([1, 50, 300])
    last, gaps = scan(lambda c, x: (x, x - c), torch.tensor(first), stamps)
    assert (int(last), gaps.tolist()) == (first + 300, [1, 49, 250])


def test_a_model_sees_float32_data_as_torch_does():
    def model(x):
        level = pyro.sample("level", dist.Normal(0.0, 1.0))
        total, _ = scan(lambda c, x: (c + level * (x >= 0.7) * (c < 99), None), 0.0, x)
        pyro.sample("y", dist.Normal(total, 3.0), obs=torch.tensor(12.0))

    assert_mean(run(RMHMC(model), 500, torch.full((3,), 0.7).float()).get_samples()["level"], 2.0)


def learning(values, choice):
    following = values.clone()
    following[choice] = 0.5 * values[choice] + values.outer(values)[1:, choice].sum().sin()
    return following, values[choice]


def through_a_view(values, choice):
    values = values.clone()
    values[choice].add_(1.0)
    return values, values.sum()


def before_a_write(values, choice):
    values = values.clone()
    picked = values[choice]
    values[choice] += 1.0
    return values, picked


@pytest.mark.parametrize("step", [learning, through_a_view, before_a_write])
def test_a_label_may_index_the_carry(step):
    start, choices, calls = torch.rand(3).double(), torch.randint(-3, 3, (20,)), []

    def counted(*args):
        calls.append(None)
        return step(*args)

    assert_close(scan(counted, start, choices), loop(step, start, choices))
    assert (len(calls) < 20) == (step is learning)


@pytest.mark.parametrize("xs", [None, torch.zeros(0), (torch.zeros(2), torch.zeros(3))])
def test_it_needs_one_length(xs):
    with pytest.raises(ValueError, match="`length` or the first axes of `xs`"):
        scan(lambda c, x: (c, None), 0.0, xs)


def test_a_step_that_counts_its_calls_is_refused():
    calls = itertools.count(2)
    with pytest.raises(ValueError, match="must not count its calls"):
        scan(lambda c, _: (c + next(calls), None), 0.0, length=9)


def test_a_step_that_writes_to_a_tensor_outside_runs_as_a_loop():
    total = torch.zeros(())
    _, ys = scan(lambda c, x: (c, total.add_(x).clone()), 0.0, torch.ones(4))
    assert (ys.tolist(), float(total)) == ([1, 2, 3, 4], 4)


def test_no_sample_site_in_a_step_is_lost():
    def step(carry, i):
        return pyro.sample(f"x{int(i)}", dist.Normal(carry, 1.0)), None

    trace = pyro.poutine.trace(lambda: scan(step, 0.0, torch.arange(3))).get_trace()
    assert trace.stochastic_nodes == ["x0", "x1", "x2"]


def series(length):
    rng = np.random.default_rng(0)
    return torch.tensor(0.3 * rng.normal(size=length).cumsum() + rng.normal(size=length)).float()


def smoothing(y):
    gain = pyro.sample("gain", dist.Beta(2.0, 2.0))
    _, levels = scan(lambda level, x: (level + gain * (x - level), level), y[0], y)
    pyro.sample("y", dist.Normal(pyro.deterministic("levels", levels), 1.1).to_event(1), obs=y)


def exact_gain(y):
    gains = torch.linspace(0, 1, 801).double()[1:-1]
    _, levels = loop(lambda level, x: (level + gains * (x - level), level), y[0] + 0 * gains, y)
    density = (gains * (1 - gains)).log() - (levels - y[:, None]).square().sum(0) / 2 / 1.1**2
    return float(density.softmax(0) @ gains)


@pytest.mark.parametrize("metric", ["auto", "softabs", "fisher"])
def test_a_model_is_compiled_and_right(metric):
    mcmc = run(RMHMC(smoothing, metric=metric), 1500, series(100))
    assert diagnostic(mcmc, "compiled")
    assert_mean(mcmc.get_samples()["gain"], exact_gain(series(100)))


def test_its_graph_does_not_grow_with_its_length():
    def nodes(length):
        kernel = RMHMC(smoothing)
        kernel.setup(0, series(length))
        return len(ancestors([kernel.compiled_model.target.energy]))

    assert nodes(50_000) == nodes(50)


@pytest.mark.parametrize("jit", [False, True])
def test_it_runs_under_nuts_and_predictive(jit):
    if jit and not hasattr(torch.jit, "trace"):
        pytest.skip("this torch has no TorchScript")
    y, kernel = series(60), NUTS(smoothing, jit_compile=jit, ignore_jit_warnings=True)
    mcmc = MCMC(kernel, 300, 60, disable_progbar=True)
    mcmc.run(y)
    gains = mcmc.get_samples()["gain"]
    assert abs(gains.mean() - exact_gain(y)) < 0.4 * gains.std()
    levels = Predictive(smoothing, {"gain": gains[:3]})(y)["levels"]
    assert_close(levels[:, 2], y[0] + gains[:3] * (y[1] - y[0]))
