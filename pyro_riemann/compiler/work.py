"""How long compiled code will take, from counts alone: choices made with it are repeatable.

The nanoseconds are fitted to the gradients and charts of 90 generated regressions.
"""

from collections.abc import Sequence

from .node import ARGUMENT, Node, ancestors
from .primitives import POINTWISE

_CALL, _NODE, _LIBRARY_CALL, _CALL_INTO_TORCH = 20.0, 1.0, 200.0, 30_000.0
# For each multiplication. A product with a vector waits on memory.
_MATRIX_PRODUCT, _VECTOR_PRODUCT = 0.06, 0.17
# For each entry. Functions that come from a library are taken one entry at a time.
_VECTORISED, _COPIED = 0.25, 0.08
_ENTRY = {
    **dict.fromkeys(("exp", "expm1", "log", "log1p", "sigmoid", "tanh", "softplus", "pow"), 0.8),
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "erf", "erfc"), 10.0),
    **dict.fromkeys(("sinh", "cosh", "asinh", "acosh", "atanh", "erfinv", "log_ndtr"), 10.0),
    **dict.fromkeys(("lgamma", "digamma", "polygamma"), 10.0),
    "take": 0.15,
    "scatter": 0.75,
    "cumsum": 1.8,
}


def _work(node: Node) -> float:
    if node.op in ("matmul", "solve", "cholesky"):
        rate = _VECTOR_PRODUCT if min(node.shape[1:]) == 1 else _MATRIX_PRODUCT
        return _LIBRARY_CALL * node.shape[0] + rate * node.size * node.args[0].shape[2]
    if node.op in ("inverse", "slogdet"):
        batch, size, _ = node.args[0].shape
        return batch * (2 * _LIBRARY_CALL + _VECTOR_PRODUCT * size**3)
    if node.op == "foreign":
        return _CALL_INTO_TORCH
    if node.op in _ENTRY or node.op in POINTWISE:
        entries = node.args[1].size if node.op == "scatter" else node.size
        return _ENTRY.get(node.op, _VECTORISED) * entries
    return _COPIED * sum(arg.size for arg in node.args)


def estimate_work(outputs: Sequence[Node]) -> float:
    """Rough nanoseconds for one call."""
    nodes = (x for x in ancestors(outputs) if x.stage >= ARGUMENT and x.op not in ("view", "input"))
    return _CALL + sum(_NODE + _work(node) for node in nodes)
