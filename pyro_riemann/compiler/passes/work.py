"""How long compiled code will take, from counts alone: choices made with it are repeatable."""

from collections.abc import Sequence

from ..ir.node import ARGUMENT, Node, ancestors
from ..ir.ops import OPS

_CALL, _NODE = 20.0, 1.0


def estimate_work(outputs: Sequence[Node]) -> float:
    """Rough nanoseconds for one call."""
    nodes = (x for x in ancestors(outputs) if x.stage >= ARGUMENT and x.args and x.op != "view")
    return _CALL + sum(_NODE + OPS[node.op].work(node) for node in nodes)
