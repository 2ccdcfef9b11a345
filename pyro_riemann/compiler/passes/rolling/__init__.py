"""Rolling up the Python loops that a trace has written out.

The graph is cut into tiles, which are trees with one result. A loop shows as many tiles of one
form. Those that are independent become one vector op, and the rest a scan. No period is assumed,
so passes may differ with their data, and may read the results of any earlier pass.
"""

from collections.abc import Sequence

from ...ir.node import Node, ancestors
from .rewriting import Rewriting
from .stages import plan
from .sums import collected_sums
from .tiles import Tiling

# A smaller graph is differentiated and compiled in under a tenth of a second as it is.
_MIN_NODES = 100


def roll(outputs: Sequence[Node]) -> list[Node]:
    """The same values, from a graph whose size does not grow with the length of its loops."""
    order = ancestors(outputs)
    if len(order) < _MIN_NODES:
        return list(outputs)
    collected = collected_sums(outputs, order)
    tiling = Tiling(collected, order if collected == list(outputs) else ancestors(collected))
    steps = plan(tiling.tiles)
    if all(step.way == "plain" for step in steps):
        return list(outputs)
    rewriting = Rewriting(tiling)
    for step in steps:
        rewriting.add(step)
    return [rewriting.value(output) for output in collected]
