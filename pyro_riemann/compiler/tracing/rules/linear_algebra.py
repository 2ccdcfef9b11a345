"""Rules for products, Cholesky factors, solves and determinants."""

import math
from functools import partial
from typing import Any

import numpy as np

from ...ir.algebra import (
    SMALL_PRODUCT,
    apply,
    is_one_matrix,
    make,
    matmul,
    reduce,
    side_by_side,
    take,
    where,
)
from ...ir.node import Node, constant
from ...ir.views import batched, broadcast, flatten, narrow, permute, reshape, transpose
from .elementwise import absolute, lt, ne
from .table import RULES, NoRule, rule

# A Taylor series of this order is exact in float64 up to this norm. With this many squarings the
# norm may reach 2²³, where rounding has taken half the digits. A larger one gives NaN.
_TAYLOR_ORDER, _TAYLOR_NORM, _SQUARINGS = 14, 0.5, 24


def _mirrored(x: Node, upper: bool) -> Node:
    """torch's derivatives assume symmetric matrices, but its values read one triangle of each."""
    table = np.arange(x.size).reshape(x.shape)
    mirrored = (np.minimum if upper else np.maximum)(table, table.swapaxes(-1, -2))
    return batched(take(x, mirrored), x.shape[:-2])


@rule("linalg_cholesky_ex")
def _cholesky(x: Node, upper: bool = False, check_errors: bool = False) -> tuple[Node, Node]:
    """A matrix that is not positive definite gives NaN."""
    if not x.size:
        raise NoRule
    matrices = _mirrored(x, upper)
    factor = reshape(make("cholesky", matrices.shape, (matrices,)), x.shape)
    corner = reshape(narrow(narrow(factor, -1, 0, 1), -2, 0, 1), x.shape[:-2])
    return transpose(factor) if upper else factor, ne(corner, corner)


@rule("linalg_solve_triangular")
def solve(a: Node, b: Node, upper: bool, left: bool = True, unitriangular: bool = False) -> Node:
    if not left:
        return transpose(solve(transpose(a), transpose(b), not upper, True, unitriangular))
    size = a.shape[-1]
    if unitriangular:
        a = where(np.eye(size), 1.0, a)
    if size == 1:
        return b / a
    if not a.stage and b.stage:
        return matmul(solve(a, constant(np.eye(size)), upper), b)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if math.prod(batch) > 1 and is_one_matrix(a):
        return side_by_side(partial(solve, upper=upper), a, b)
    a, b = batched(a, batch), batched(b, batch)
    return reshape(make("solve", b.shape, (a, b), upper), batch + b.shape[1:])


@rule("cholesky_solve")
def _cholesky_solve(b: Node, factor: Node, upper: bool = False) -> Node:
    lower = transpose(factor) if upper else factor
    return solve(transpose(lower), solve(lower, b, False), True)


@rule("triangular_solve")
def _triangular_solve(
    b: Node, a: Node, upper: bool = True, flipped: bool = False, unit: bool = False
) -> tuple[Node, Node]:
    return solve(transpose(a) if flipped else a, b, upper != flipped, True, unit), a


def inverse(x: Node) -> Node:
    """A singular matrix gives NaN."""
    matrices = batched(x, x.shape[:-2])
    return reshape(make("inverse", matrices.shape, (matrices,)), x.shape)


@rule("_linalg_solve_ex")
def _general_solve(a: Node, b: Node, left: bool = True, check_errors: bool = False) -> list[Any]:
    """Through the inverse, which the derivatives of every order need as well."""
    if len(b.shape) == 1 or b.shape == a.shape[:-1]:
        columns = matmul(inverse(a), reshape(b, (*b.shape, 1)))
        return [reshape(columns, columns.shape[:-1]), None, None, None]
    return [matmul(inverse(a), b) if left else matmul(b, inverse(a)), None, None, None]


@rule("_linalg_slogdet")
def _signed_log_determinant(x: Node) -> list[Any]:
    if not x.size:
        raise NoRule
    matrices = batched(x, x.shape[:-2])
    pairs = make("slogdet", (matrices.shape[0], 2, 1), (matrices,))
    sign, magnitude = (reshape(narrow(pairs, 1, i, 1), x.shape[:-2]) for i in range(2))
    return [apply("trunc", sign), magnitude, None, None]


def eigenpairs(x: Node, UPLO: str = "L", compute_v: bool = True) -> tuple[Node, Node]:
    """A matrix that is not finite gives NaN. An eigenvector may have another sign than torch's."""
    matrices, size = _mirrored(x, UPLO.upper() == "U"), x.shape[-1]
    both = make("eigh", (matrices.shape[0], size + 1, size), (matrices,))
    vectors = transpose(reshape(narrow(both, 1, 0, size), x.shape))
    return reshape(narrow(both, 1, size, 1), x.shape[:-1]), vectors


def _lengthwise_product(x: Node, y: Node) -> Node:
    return reduce("sum", reshape(x, (*x.shape[:2], 1, x.shape[2])) * y, [1])


@rule("linalg_matrix_exp")
def _exponential(x: Node) -> Node:
    """By scaling and squaring. Every squaring is computed, and kept only where it is needed."""
    if not x.size:
        raise NoRule
    norm = reduce("max", reduce("sum", absolute(x), [len(x.shape) - 1]), [len(x.shape) - 2])
    norm, identity = reshape(norm, (*norm.shape, 1, 1)), np.eye(x.shape[-1])
    needed = [lt(_TAYLOR_NORM * 2.0**i, norm) for i in range(_SQUARINGS + 1)]
    scale = where(needed.pop(), np.nan, 1.0)
    for halved in needed:
        scale = where(halved, scale * 0.5, scale)
    shape, size, x, product = x.shape, x.shape[-1], x * scale, matmul
    if is_lengthwise := x.size >= size**3 and size**3 <= SMALL_PRODUCT:
        # Many small matrices lie along the last axis, so that their products vectorise.
        x, identity = permute(batched(x, shape[:-2]), (1, 2, 0)), identity[..., None]
        needed, product = [flatten(flags) for flags in needed], _lengthwise_product
    result = broadcast(constant(identity), x.shape)
    for order in range(_TAYLOR_ORDER, 0, -1):
        result = identity + product(x, result) / order
    for squared in needed:
        result = where(squared, product(result, result), result)
    return reshape(permute(result, (2, 0, 1)), shape) if is_lengthwise else result


@rule("mv")
def matvec(x: Node, y: Node) -> Node:
    return reshape(matmul(x, reshape(y, (y.size, 1))), x.shape[:1])


def _plus(product: Any) -> Any:
    def add(base: Node, x: Node, y: Node, beta: float = 1, alpha: float = 1) -> Node:
        return base * beta + product(x, y) * alpha if beta else product(x, y) * alpha

    return add


RULES.update(
    linalg_inv_ex=lambda x, check_errors=False: (inverse(x), None),
    mm=matmul,
    bmm=matmul,
    dot=lambda x, y: reduce("sum", x * y),
    addmm=_plus(matmul),
    baddbmm=_plus(matmul),
    addmv=_plus(matvec),
    _sparse_addmm=_plus(matmul),
    cholesky=lambda x, upper=False: _cholesky(x, upper)[0],
    cholesky_inverse=lambda x, upper=False: _cholesky_solve(
        constant(np.eye(x.shape[-1])), x, upper
    ),
)
