"""Derivatives of graphs, in reverse mode. An op that is not linear has a formula from torch."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from ..ir import views
from ..ir.algebra import assemble, concatenate, matmul, scatter, substitute, take
from ..ir.loop import Access, Body, scan
from ..ir.node import Node, ancestors, constant, number, variable
from ..ir.ops import OPS
from ..ir.strides import Layout, Shape, layout
from .formulas import by_formula
from .rolling import roll


def _for_each(place: Layout, shape: Shape, batch: Shape, step: int) -> Layout:
    """The same place in each array of a batch, which lie ``step`` apart."""
    return layout(batch + shape, (step,) * len(batch) + place.strides, place.offset)


def _table_for_each(table: Node, batch: Shape, step: int) -> Node:
    if not batch:
        return table
    return table + step * np.arange(batch[0]).reshape(-1, *[1] * len(table.shape))


def _of_view(node: Node, seed: Node, index: int, batch: Shape) -> Node:
    (source,) = node.args
    place = _for_each(node.attr, node.shape, batch, source.size)
    return assemble([(seed, place)], batch + source.shape)


def _of_assembly(node: Node, seed: Node, index: int, batch: Shape) -> Node:
    shape = node.args[index].shape
    return views.view(seed, batch + shape, _for_each(node.attr[index], shape, batch, node.size))


def _of_take(node: Node, seed: Node, index: int, batch: Shape) -> Node:
    source, table = node.args
    return scatter(seed, _table_for_each(table, batch, source.size), batch + source.shape)


def _of_scatter(node: Node, seed: Node, index: int, batch: Shape) -> Node:
    return take(seed, _table_for_each(node.args[1], batch, node.size))


def _of_sum(node: Node, seed: Node, index: int, batch: Shape) -> Node:
    shape = batch + node.args[0].shape
    kept = [axis for axis in range(len(shape)) if axis - len(batch) not in node.attr]
    return views.extend(seed, kept, shape)


def _of_product(node: Node, seed: Node, index: int, batch: Shape) -> Node:
    other = views.transpose(node.args[1 - index])
    return matmul(other, seed) if index else matmul(seed, other)


# The cotangent of one argument of a linear op is the transposed op on the seed.
_TRANSPOSES: dict[str, Callable[[Node, Node, int, Shape], Node]] = {
    "add": lambda node, seed, index, batch: seed,
    "view": _of_view,
    "assemble": _of_assembly,
    "take": _of_take,
    "scatter": _of_scatter,
    "sum": _of_sum,
    "matmul": _of_product,
}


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


def _pulled(node: Node, seed: Node, chosen: list[int], batch: Shape) -> list[Node]:
    if node.op in _TRANSPOSES:
        return [_TRANSPOSES[node.op](node, seed, index, batch) for index in chosen]
    if node.op == "scan":
        return _through_scan(node, seed, sorted({0, *chosen}))[-len(chosen) :]
    return by_formula(node, seed, chosen, batch)


def vjp(
    outputs: Sequence[Node], seeds: Sequence[Node], leaves: Sequence[Node], batched: bool = False
) -> list[Node]:
    """The gradient of ``sum(seed * output)`` in each of the ``leaves``, which are variables.

    With ``batched``, the seeds and the results have one more axis in front.
    """
    return pulled_back(roll(outputs), seeds, leaves, seeds[0].shape[:1] if batched else ())


def pulled_back(
    outputs: Sequence[Node], seeds: Sequence[Node], leaves: Sequence[Node], batch: Shape = ()
) -> list[Node]:
    """The same for a graph that has been rolled, whose nodes the results then share."""
    moving: dict[Node, list[int]] = {leaf: [] for leaf in leaves}
    for node in ancestors(outputs):
        if not moving.keys().isdisjoint(node.args) and not OPS[node.op].flat:
            carriers = range(len(node.args))[OPS[node.op].carriers]
            if chosen := [i for i in carriers if node.args[i] in moving]:
                moving[node] = chosen
    totals: dict[Node, Node] = {}

    def add(node: Node, slope: Node) -> None:
        totals[node] = totals[node] + slope if node in totals else slope

    for output, seed in zip(outputs, seeds):
        add(output, seed)
    for node, chosen in reversed(moving.items()):
        if chosen and node in totals and number(seed := totals.pop(node)) != 0:
            for index, slope in zip(chosen, _pulled(node, seed, chosen, batch)):
                add(node.args[index], slope)
    return [totals.get(leaf) or views.full(batch + leaf.shape, 0.0) for leaf in leaves]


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
