"""Compile a torch function, and compare it with the function itself."""

import numpy as np
import torch

from pyro_riemann.compiler.function import build
from pyro_riemann.compiler.ir.node import ancestors, constant, variable
from pyro_riemann.compiler.passes import derivatives
from pyro_riemann.compiler.tracing.promotion import Promotion
from pyro_riemann.compiler.tracing.tracer import Recording, Tracer


def listed(value):
    return list(value) if isinstance(value, list | tuple) else [value]


def trace(function, example):
    """The input's node, and the nodes of the function's results."""
    tracer, tensor = Tracer(), torch.tensor(example)
    leaf = variable("x", tuple(tensor.shape))
    tracer.bind(tensor, leaf)
    with tracer:
        results = listed(function(tensor))
    assert not tracer.frozen
    return leaf, [tracer.read(result) for result in results]


def record(function, example, convert=torch.as_tensor):
    """Trace as a user's function is traced: the input's node, the results' nodes, and `frozen`."""
    tensor = torch.tensor(example)
    leaf = variable("x", tuple(tensor.shape))
    recording = Recording(tensor, leaf)
    with recording.running():
        results = listed(function(tensor))
    nodes = [recording.read(x if torch.is_tensor(x) else convert(x)) for x in results]
    return leaf, nodes, recording.tracer.frozen


def promoted(function, tensor):
    """The results on the uncompiled route."""
    with Promotion(tensor) as promotion:
        results = listed(function(tensor))
    return [promotion.resolve(result) for result in results]


def compiled(function, example):
    leaf, outputs = trace(function, example)
    return build([leaf], outputs).instance()


def joined(function, tensor):
    return torch.cat([x.reshape(-1).double() for x in listed(function(tensor.clone()))])


def eager(function, point):
    return joined(function, torch.tensor(point)).numpy()


def eager_pull(function, point, weights):
    tensor = torch.tensor(point, requires_grad=True)
    total = joined(function, tensor) @ torch.tensor(weights)
    if not total.requires_grad:
        return np.zeros(point.size)
    return torch.autograd.grad(total, tensor, materialize_grads=True)[0].numpy().ravel()


def calls_torch(nodes):
    return any(node.op == "foreign" for node in ancestors(nodes))


def assert_close(ours, theirs, tolerance=1e-10):
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def assert_agrees(function, example, points, gradient=True, extremes=(), tolerance=1e-10):
    """Trace at `example`. Compare values and gradients at `points`, and values at `extremes`."""
    leaf, outputs = trace(function, example)
    sizes = [output.size for output in outputs]
    weights = np.random.default_rng(0).standard_normal(sum(sizes))
    parts = np.split(weights, np.cumsum(sizes)[:-1])
    seeds = [constant(part.reshape(output.shape)) for part, output in zip(parts, outputs)]
    slopes = derivatives.vjp(outputs, seeds, [leaf]) if gradient else []
    call = build([leaf], outputs + slopes).instance()
    for point in points:
        value, slope = np.split(call(point), [sum(sizes)])
        assert_close(value, eager(function, point), tolerance)
        if gradient:
            assert_close(slope, eager_pull(function, point, weights), tolerance)
    for point in extremes:
        assert_close(call(point)[: sum(sizes)], eager(function, point), tolerance)
    return outputs + slopes
