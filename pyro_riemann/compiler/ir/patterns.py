"""Constant matrices of which one triangle says everything, so that a product reads half as much."""

import weakref
from typing import Literal

import numpy as np

from .node import Node

Pattern = Literal["symmetric", "lower", "upper", "general"]
# A smaller matrix lies in the cache, where the general product is the faster one.
_MIN_SIZE = 100

_known: weakref.WeakKeyDictionary[Node, Pattern] = weakref.WeakKeyDictionary()


def _classify(matrix: np.ndarray) -> Pattern:
    rows = range(len(matrix))
    if not any(matrix[i, i + 1 :].any() for i in rows):
        return "lower"
    if not any(matrix[i, :i].any() for i in rows):
        return "upper"
    return "symmetric" if np.array_equal(matrix, matrix.T) else "general"


def pattern(matrices: Node) -> Pattern:
    """That of the constant which this view shows whole, transposed or not."""
    source, size = matrices.args[0] if matrices.op == "view" else matrices, matrices.shape[-1]
    if source.op != "constant" or size < _MIN_SIZE or source.shape != (size, size):
        return "general"
    whole = matrices is source or sorted(matrices.attr.strides[-2:]) == [1, size]
    if not whole or matrices.shape[-2] != size or matrices.size != source.size:
        return "general"
    if source not in _known:
        _known[source] = _classify(source.array)
    return _known[source]
