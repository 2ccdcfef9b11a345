"""Derivatives of graphs. ``torch.func`` takes them, and the tracer turns them back into graphs.

Only reverse mode is used, since torch's nested forward mode is wrong for several ops.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import accumulate

import numpy as np
import torch
import torch._dynamo  # torch.func imports it on first use, which must not happen under a tracer
from torch import Tensor

from ..ir import views
from ..ir.algebra import concatenate, substitute
from ..ir.evaluation import value_of
from ..ir.foreign import Untraceable
from ..ir.loop import Access, Body, scan
from ..ir.node import Node, ancestors, constant, number, variable
from ..ir.strides import layout
from ..tracing.tracer import Tracer
from .rolling import roll

# Ops that take several torch calls, whose intermediate results autograd may save.
_COMPOSITE = ("pow", "norm", "foreign")


def _without_repeats(tensor: Tensor, node: Node) -> tuple[Tensor, Node]:
    axes = views.varying_axes(node)
    if len(axes) == len(node.shape) or not node.size:
        return tensor, node
    first = tuple(slice(None) if axis in axes else 0 for axis in range(len(node.shape)))
    return tensor[first], views.restrict(node, axes)


def _make_finite(tensor: Tensor) -> None:
    """Overwrite an example's NaN and infinities, on which LAPACK would raise an error."""
    with torch._C._DisableFuncTorch():
        np.nan_to_num(torch.func.debug_unwrap(tensor).detach().numpy(), False, 0.5, 0.5, 0.5)


class _Ends(set[Node]):
    """Some nodes, and every scan: no replay looks past those."""

    def __contains__(self, node: object) -> bool:
        return super().__contains__(node) or getattr(node, "op", None) == "scan"


class _Replay:
    """A graph as a torch function of some of its nodes, telling a tracer what each tensor is."""

    def __init__(self, outputs: Sequence[Node], leaves: Sequence[Node]) -> None:
        self.tracer = Tracer()
        self._outputs, self._leaves = outputs, leaves

    def example(self, node: Node) -> Tensor:
        return self._label(torch.full(node.shape, 0.5, dtype=torch.float64), node)

    def _label(self, tensor: Tensor, node: Node, replace: bool = False) -> Tensor:
        plain = torch.func.debug_unwrap(tensor)
        if replace or not self.tracer.follows(plain):
            # Binding part of a storage reads the rest, which torch.func must not wrap.
            with torch._C._DisableFuncTorch():
                self.tracer.bind(plain, node)
        return tensor

    def __call__(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        values = dict(zip(self._leaves, tensors))
        for node in ancestors(self._outputs, _Ends(values)):
            if node.op == "scan" and node not in values:
                values[node] = self.example(node)
            if node in values:
                continue
            args = [values[arg] for arg in node.args]
            if node.op == "where":
                args[0] = self._label(args[0].detach() != 0, node.args[0])
            if node.op == "polygamma":
                args[0] = torch.tensor(number(node.args[0]))
            if node.op in ("take", "scatter"):
                args[1] = self._label(torch.zeros(args[1].shape, dtype=torch.long), node.args[1])
            if node.op == "foreign":
                for arg, tensor in zip(node.args, args):
                    if arg.stage:
                        _make_finite(tensor)
            composite = node.op in _COMPOSITE
            with self.tracer if composite else nullcontext():
                value = value_of(node, args)
            if node.op == "view":
                self._label(*_without_repeats(value, node))
            else:
                self._label(value, node, replace=composite)
            values[node] = value
        return tuple(values[node] for node in self._outputs)


def _torch_vjp(
    outputs: Sequence[Node], seeds: Sequence[Node], leaves: Sequence[Node], batched: bool
) -> list[Node]:
    """A scan that is no leaf counts as fixed."""
    replay = _Replay(outputs, leaves)
    with torch.inference_mode(False), torch.enable_grad():
        try:
            pull = torch.func.vjp(replay, *map(replay.example, leaves))[1]
            tensors = tuple(map(replay.example, seeds))
            with replay.tracer:
                results = (torch.func.vmap(pull) if batched else pull)(tensors)
        except (RuntimeError, IndexError) as error:
            raise Untraceable(f"torch cannot differentiate it: {error}") from error
    if replay.tracer.frozen:
        raise Untraceable("one of its derivatives depends on a value read in Python")
    return [replay.tracer.read(result) for result in results]


def _through_scan(node: Node, seed: Node, moving: Sequence[int]) -> list[Node]:
    """The cotangents of the ``moving`` arguments, of which the first is the loop's own array."""
    batch, sizes = seed.shape[:-1], [node.args[i].size for i in moving]
    starts, total = dict(zip(moving, accumulate(sizes, initial=0))), sum(sizes)

    def among_cotangents(access: Access, value: Node) -> Access:
        strides = layout(value.shape, (total,) * len(batch) + access.strides).strides
        return Access(value, 0, strides, constant(access.starts[::-1] + starts[access.source]))

    def adjoint(body: Body) -> Body:
        seeds = [variable(f"seed {i}", batch + x.shape) for i, x in enumerate(body.results)]
        wanted = [read for read in body.reads if read.source in moving]
        slopes = vjp(body.results, seeds, [x.node for x in wanted], bool(batch)) if wanted else []
        values = (x._replace(source=x.source + 1).moved(x.starts[::-1]) for x in body.reads)
        reads = (*values, *map(among_cotangents, body.writes, seeds))
        return Body(reads, tuple(map(among_cotangents, wanted, slopes)), body.is_conditional)

    memory = concatenate([seed, views.full((*batch, total - node.size), 0.0)], -1)
    bodies = [adjoint(body) for body in node.attr.bodies]
    memory = scan([views.flatten(memory), node, *node.args[1:]], bodies, node.attr.kinds[::-1])
    memory = views.reshape(memory, (*batch, total))
    return [
        views.reshape(views.narrow(memory, -1, starts[i], size), batch + node.args[i].shape)
        for i, size in zip(moving, sizes)
    ]


def vjp(
    outputs: Sequence[Node], seeds: Sequence[Node], leaves: Sequence[Node], batched: bool = False
) -> list[Node]:
    """The gradient of ``sum(seed * output)`` in each of the ``leaves``, which are variables.

    With ``batched``, the seeds and the results have one more axis in front.
    """
    outputs, moving, ends = roll(outputs), set(leaves), list(leaves)
    for node in ancestors(outputs):
        if not moving.isdisjoint(node.args):
            moving.add(node)
            ends += [node] * (node.op == "scan")
    totals = _torch_vjp(outputs, seeds, ends, batched)
    while len(ends) > len(leaves):
        node, seed = ends.pop(), totals.pop()
        if number(seed) != 0:
            chosen = [i for i, arg in enumerate(node.args) if arg in moving or not i]
            slopes = _through_scan(node, seed, chosen)
            parts = _torch_vjp([node.args[i] for i in chosen], slopes, ends, batched)
            totals = [total + part for total, part in zip(totals, parts)]
    return totals


def gradient(output: Node, leaf: Node) -> Node:
    return vjp([output], [views.full(output.shape, 1.0)], [leaf])[0]


def jvp(output: Node, leaf: Node, directions: Node) -> Node:
    """The derivative of ``output`` along each row of ``directions``: the adjoint of the adjoint."""
    seed = variable("seed", output.shape)
    result = vjp(vjp([output], [seed], [leaf]), [directions], [seed], batched=True)
    # The adjoint is linear in the seed, so where a formula still mentions it any value will do.
    return (
        substitute(result, {seed: views.full(seed.shape, 1.0)})[0]
        if seed in ancestors(result)
        else result[0]
    )


def hessian(output: Node, leaf: Node) -> Node:
    identity = constant(np.eye(leaf.size))
    return vjp([gradient(output, leaf)], [identity], [leaf], batched=True)[0]
