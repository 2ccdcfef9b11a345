"""Which entries of each node can reach an output, and which only fill a masked or unread place."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..ir.node import Node, ancestors, constant, contents
from ..ir.ops import OPS
from ..ir.reads import Mixed, Picked, Placed, Same


def _nonzero(node: Node) -> np.ndarray:
    """Where a node may be other than zero."""
    return np.ones(node.shape, bool) if node.stage else contents(node) != 0


def _needed(node: Node, index: int, live: np.ndarray) -> ArrayLike:
    """The entries of one argument on which the ``live`` entries of a node depend."""
    op, arg = node.op, node.args[index]
    if op == "where" and index and not node.args[0].stage:
        return live & (_nonzero(node.args[0]) == (index == 1))
    if op == "mul":
        return live & _nonzero(node.args[1 - index])
    if op == "cumsum":
        return np.logical_or.accumulate(live[:, ::-1], 1)[:, ::-1]
    if op == "matmul":
        other, live = _nonzero(node.args[1 - index]).mT.astype(np.float32), live.astype(np.float32)
        return (other @ live if index else live @ other) > 0
    match OPS[op].reads(node, index):
        case Same():
            return live
        case Picked(table):
            needed = np.zeros(arg.size, bool)
            needed[table[live]] = True
            return needed.reshape(arg.shape)
        case Placed(table):
            return live.reshape(-1)[table]
        case Mixed(axes):
            dropped, axes = live.ndim < len(arg.shape), tuple(axes)
            return np.expand_dims(live, axes) if dropped else live.any(axes, keepdims=True)
    return np.array(live.any())


def live_entries(outputs: Sequence[Node]) -> dict[Node, np.ndarray]:
    """A mask for each input and constant. A comparison or an index counts as a dependence."""
    live = {node: np.ones(node.shape, bool) for node in outputs}
    for node in reversed(ancestors(outputs)):
        mine = live.pop(node) if node.args else live[node]
        for index, arg in enumerate(node.args):
            needed = np.broadcast_to(_needed(node, index, mine), arg.shape)
            live[arg] = live[arg] | needed if arg in live else needed
    return live


def finite_padding(output: Node) -> dict[Node, Node]:
    """Replacements for the constants that hold NaN or infinity where it cannot reach the output.

    Such an entry takes a neighbour's value, so that whatever reads the graph finds clean data.
    """
    constants = [x for x in ancestors([output]) if x.op == "constant" and x.size > 1]
    dirty = [x for x in constants if not np.isfinite(x.array).all()]
    live, replacements = live_entries([output]) if dirty else {}, {}
    for node in dirty:
        finite = np.isfinite(node.array)
        filler = np.append(node.array[finite & live[node]], 1.0)[0]
        replacements[node] = constant(np.where(finite | live[node], node.array, filler))
    return replacements
