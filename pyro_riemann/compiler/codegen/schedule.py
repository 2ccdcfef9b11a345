"""Which nodes get a buffer, and where. All the others are computed inside their consumer's loop."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from ..ir.algebra import split_scalar
from ..ir.node import Node, ancestors
from ..ir.ops import COMPARISONS, POINTWISE
from ..ir.views import is_rearrangement
from .libraries import READING, Matrices

# Bounds the recursion that writes one fused expression.
_MAX_DEPTH = 60


def stored_nodes(*roots: Node) -> list[Node]:
    """The nodes that are written to memory, in an order in which they can be computed."""
    order = ancestors(roots)
    forced = set(roots)
    loops: dict[Node, set[Hashable]] = defaultdict(set)
    depth: dict[Node, int] = defaultdict(int)
    stored = []
    for node in reversed(order):
        if not node.args:
            continue
        fusible = node.op in POINTWISE or node.op == "take"
        cheap = node.op in COMPARISONS or (node.size > 1 and split_scalar(node)[0] is not None)
        shared = len(loops[node]) > 1 and not cheap
        users = loops.pop(node)
        if node in forced or (node.op != "view" and (not fusible or shared)):
            users, depth[node] = {node}, 0
            stored.append(node)
        if node.op in ("matmul", "solve"):
            forced.update(Matrices(arg).source for arg in node.args[: 1 + (node.op == "matmul")])
        if node.op in ("take", "call", *READING) or (
            node.op == "view" and not is_rearrangement(node)
        ):
            forced.add(node.args[0])
        if node.op == "scan":
            forced.update(node.args[1:])
        for position, arg in enumerate(node.args):
            loops[arg] |= {(node, position)} if node.op == "assemble" else users
            depth[arg] = max(depth[arg], depth[node] + 1)
            if arg.stage < node.stage or depth[arg] > _MAX_DEPTH:
                forced.add(arg.args[0] if arg.op == "view" else arg)
    return stored[::-1]


def allocate(
    uses: Sequence[Iterable[Node]], temporary: set[Node], start: int
) -> tuple[dict[Node, int], int]:
    """Offsets for the temporary buffers that each statement uses, and the end of the last one."""
    last = {node: i for i, nodes in enumerate(uses) for node in nodes}
    offsets: dict[Node, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    for i, nodes in enumerate(uses):
        mine = [node for node in nodes if node in temporary]
        for node in mine:
            if node not in offsets and free[node.size]:
                offsets[node] = free[node.size].pop()
            elif node not in offsets:
                offsets[node], start = (
                    aligned(start, node.size),
                    aligned(start, node.size) + node.size,
                )
        for node in mine:
            if last[node] == i:
                free[node.size].append(offsets[node])
    return offsets, start


def aligned(offset: int, size: int) -> int:
    """Arrays that are long enough to vectorise start on a cache line."""
    return offset + -offset % 8 if size >= 8 else offset
