"""Multivariate normal priors whose covariance K is latent, as ½ gapᵀ K⁻¹ gap.

Through the Jacobian of L⁻¹ gap, their precision and its adjoint would take three times the work.
Vectors that share a covariance share its inverse.
"""

import numpy as np

from ..compiler.ir import algebra, views
from ..compiler.ir.node import Node, contents
from ..compiler.ir.sparse_matrix import SparseMatrix, pick
from ..compiler.ir.strides import is_identity
from ..compiler.passes.linearity import FIXED
from .approximation import Form

# A smaller matrix costs less than the calls into LAPACK.
_MIN_SIZE = 8


def _reshaped(node: Node) -> Node:
    return node.args[0] if node.op == "view" and is_identity(node.shape, node.attr) else node


def as_block(residual: Node, weight: Node, degree: dict[Node, int]) -> Form | None:
    """If the residual is a solve with one Cholesky factor, perhaps scaled, under one weight."""
    solved = residual.args[0] if residual.op == "view" else residual
    if solved.op != "solve" or solved.attr or solved.size != residual.size or weight.stage:
        return None
    (batch, size, count), (matrix, gaps) = solved.shape, solved.args
    scale, root = algebra.split_scalar(matrix)
    root, shares = _reshaped(root), np.unique(contents(weight))
    if (
        root.op != "cholesky"
        or batch * len(shares) > 1
        or size < _MIN_SIZE
        or degree[root] != FIXED
    ):
        return None
    precision = algebra.make("inverse", root.shape, root.args, "positive") * shares[0]
    precision = precision if scale is None else precision / (scale * scale)
    vector, row, column = np.indices((count, size, size)).reshape(3, -1)
    values, gap = (
        pick(views.flatten(precision), row * size + column),
        views.flatten(views.transpose(gaps)),
    )
    blocks = SparseMatrix(vector * size + row, vector * size + column, values, (gap.size,) * 2)
    return Form(gap, gap, blocks)
