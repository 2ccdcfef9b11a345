"""How each node of a graph depends on some of the coordinates."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..ir import algebra, views
from ..ir.algebra import substitute
from ..ir.node import Node, ancestors, contents, variable
from ..ir.ops import FLAT, linear_arguments
from ..ir.strides import positions
from ..tracing.rules.elementwise import absolute

FIXED, LINEAR, QUADRATIC, NONLINEAR = range(4)


def coordinates(node: Node, position: Node) -> np.ndarray | None:
    """The coordinate in each entry of a node that only picks them from the position."""
    if node is position:
        return np.arange(position.size)
    if node.op == "view" and node.args[0] is position:
        return positions(node.shape, node.attr)
    if node.op == "take" and node.args[0] is position and not node.args[1].stage:
        return contents(node.args[1]).astype(np.int64)
    return None


def magnitude_of(node: Node) -> Node | None:
    """x, if the node is x² or |x|."""
    if node.op == "square":
        return node.args[0]
    if node.op == "where" and node.args[0].op == "lt" and node.args[0].args[0] is node.args[2]:
        return node.args[2] if node is absolute(node.args[2]) else None
    return None


def degrees(roots: Iterable[Node], position: Node, chosen: np.ndarray) -> dict[Node, int]:
    """Each ancestor's degree in the ``chosen`` coordinates. QUADRATIC is a sum of magnitudes."""
    found: dict[Node, int] = {}
    for node in ancestors(roots):
        picked = coordinates(node, position)
        moving = [i for i, arg in enumerate(node.args) if found[arg] != FIXED]
        highest = max((found[arg] for arg in node.args), default=FIXED)
        if picked is not None:
            found[node] = LINEAR if chosen[picked].any() else FIXED
        elif not moving:
            found[node] = FIXED
        elif (base := magnitude_of(node)) is not None and found[base] == LINEAR:
            found[node] = QUADRATIC
        elif node.op in ("mul", "matmul") and len(moving) > 1:
            found[node] = NONLINEAR
        else:
            found[node] = highest if set(moving) <= set(linear_arguments(node)) else NONLINEAR
    return found


def frontier(root: Node, position: Node, degree: dict[Node, int]) -> list[Node]:
    """The nodes of which ``root`` is a linear function with constant coefficients."""
    found, seen, stack = [], {root}, [root]
    while stack:
        node = stack.pop()
        if degree[node] == FIXED:
            continue
        varying = {i for i, arg in enumerate(node.args) if arg.stage}
        product = node.op in ("mul", "matmul") and len(varying) > 1
        if (
            (
                coordinates(node, position) is not None
                and node.size <= position.size
                or node is position
            )
            or product
            or node.op in FLAT
            or not varying <= set(linear_arguments(node))
        ):
            found.append(node)
        else:
            stack.extend(arg for arg in dict.fromkeys(node.args) if arg not in seen)
            seen.update(node.args)
    return found


def through_frontier(
    root: Node, parts: Sequence[Node], degree: dict[Node, int]
) -> tuple[Node, Node]:
    """``root`` as a function of a new vector that stands for the joined parts, and that vector."""
    starts = np.cumsum([0] + [part.size for part in parts]).tolist()
    stand_in = variable("frontier", (starts[-1],))
    pieces = {
        part: views.reshape(views.narrow(stand_in, 0, start, part.size), part.shape)
        for part, start in zip(parts, starts)
    }
    # A part may be the whole position, of which the fixed nodes must stay functions.
    fixed = {node: node for node, found in degree.items() if found == FIXED}
    return substitute([root], fixed | pieces)[0], stand_in


def exchange(root: Node, position: Node, chosen: np.ndarray, vector: Node) -> Node:
    """``root`` with the ``chosen`` coordinates taken from ``vector`` and not from the position."""
    replacements = {}
    for node in ancestors([root]):
        picked = coordinates(node, position)
        if picked is not None:
            replacements[node] = algebra.where(chosen[picked], algebra.take(vector, picked), node)
    return substitute([root], replacements)[0]
