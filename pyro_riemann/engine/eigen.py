"""Eigenvalues and eigenvectors of a scaled symmetric matrix."""

import math

import numpy as np
from numba.extending import get_cython_function_address

from .native import call, internal, reference, shifted
from .structs import Integers, Reals, Struct
from .vectors import add_scaled, clear, copy, dot, multiply_by, rotate

_PLAIN, _TRANSPOSED, _VECTORS, _LOWER = map(ord, "NTVL")
# Up to this size, our own QR is as fast as LAPACK, and on small matrices three times as fast.
_SMALL = 128
_EPSILON = 1e-14


class Eigensolver(Struct):
    """The rows of ``scaling`` are the columns of S. If S ``is_diagonal``, ``squares`` is s sᵀ."""

    size: int
    scaling: Reals
    is_diagonal: int
    squares: Reals
    gemm: int
    syevd: int
    half: Reals
    rotated: Reals
    work: Reals
    work_size: int
    integers: Integers

    @classmethod
    def allocate(cls, size: int) -> Eigensolver:
        work_size = 1 + 64 * size + 2 * size * size
        return cls(
            size=size,
            scaling=np.eye(size),
            gemm=get_cython_function_address("scipy.linalg.cython_blas", "dgemm"),
            syevd=get_cython_function_address("scipy.linalg.cython_lapack", "dsyevd"),
            half=np.zeros((size, size)),
            rotated=np.zeros((size, size)),
            work=np.zeros(work_size),
            work_size=work_size,
            integers=np.zeros(3 + 5 * size, np.int64),
        )

    def scale_by(self, scaling: np.ndarray) -> None:
        diagonal = scaling.diagonal()
        self.scaling, self.squares = scaling.T.copy(), np.outer(diagonal, diagonal)
        self.is_diagonal = np.array_equal(scaling, np.diag(diagonal))


@internal
def multiply(
    solver: Eigensolver, x: Reals, flip_x: bool, y: Reals, flip_y: bool, out: Reals
) -> None:
    """A product of square matrices, either of which may be transposed."""
    n = reference(solver.size)
    first = reference(_TRANSPOSED if flip_y else _PLAIN)
    second = reference(_TRANSPOSED if flip_x else _PLAIN)
    call(solver.gemm, first, second, n, n, n, reference(1.0), y, n, x, n, reference(0.0), out, n)


@internal
def _tridiagonalise(matrix: Reals, basis: Reals, below: Reals, work: Reals, size: int) -> None:
    """Householder's reduction. Each reflection is applied to the rows of ``basis`` too."""
    for k in range(size - 1):
        rest = size - k - 1
        v = shifted(matrix, k * size + k + 1)
        tail = dot(shifted(v, 1), shifted(v, 1), rest - 1)
        below[k] = v[0]
        if tail <= _EPSILON**2 * abs(matrix[k * size + k] * v[size]):
            continue
        below[k] = -math.copysign(math.sqrt(tail + v[0] * v[0]), v[0])
        v[0] -= below[k]
        scale, w, total = -1.0 / (below[k] * v[0]), work, shifted(work, size)
        clear(total, size)
        for i in range(rest):
            w[i] = scale * dot(shifted(v, (i + 1) * size), v, rest)
            add_scaled(scale * v[i], shifted(basis, (k + 1 + i) * size), total, size)
        add_scaled(-0.5 * scale * dot(w, v, rest), v, w, rest)
        for i in range(rest):
            row, a, b = shifted(v, (i + 1) * size), v[i], w[i]
            add_scaled(-a, w, row, rest)
            add_scaled(-b, v, row, rest)
            add_scaled(-a, total, shifted(basis, (k + 1 + i) * size), size)


@internal
def _rotate_to_diagonal(values: Reals, below: Reals, basis: Reals, size: int) -> bool:
    """Implicit QR steps with Wilkinson's shift (Golub and Van Loan, section 8.3)."""
    last = size - 1
    for _ in range(30 * size):
        first = last
        while first > 0:
            if abs(below[first - 1]) > _EPSILON * (abs(values[first - 1]) + abs(values[first])):
                first -= 1
            elif first == last:
                first = last = last - 1
            else:
                break
        if last == 0:
            return True
        gap, square = 0.5 * (values[last - 1] - values[last]), below[last - 1] ** 2
        shift = values[last] - square / (gap + math.copysign(math.sqrt(gap * gap + square), gap))
        x, z = values[first] - shift, below[first]
        for k in range(first, last):
            length = math.sqrt(x * x + z * z)
            c, s = (x / length, z / length) if length > 0.0 else (1.0, 0.0)
            if k > first:
                below[k - 1] = length
            change = s * (values[k + 1] - values[k]) + 2.0 * c * below[k]
            values[k], values[k + 1] = values[k] + s * change, values[k + 1] - s * change
            x = below[k] = c * change - below[k]
            if k + 1 < last:
                z, below[k + 1] = s * below[k + 1], c * below[k + 1]
            rotate(c, s, shifted(basis, k * size), shifted(basis, (k + 1) * size), size)
    return False


@internal
def diagonalise(solver: Eigensolver, matrix: Reals, eigenvalues: Reals, basis: Reals) -> bool:
    """Find SᵀAS = QΛQᵀ, and write (SQ)ᵀ to ``basis``. False if A is not finite."""
    size, rotated, work = solver.size, solver.rotated, solver.work
    if solver.is_diagonal:
        copy(matrix, rotated, size * size)
        multiply_by(solver.squares, rotated, size * size)
    else:
        multiply(solver, solver.scaling, False, matrix, False, solver.half)
        multiply(solver, solver.half, False, solver.scaling, True, rotated)
    if not dot(rotated, rotated, size * size) < math.inf:
        return False
    if size <= _SMALL:
        copy(solver.scaling, basis, size * size)
        _tridiagonalise(rotated, basis, solver.half, work, size)
        for i in range(size):
            eigenvalues[i] = rotated[i * size + i]
        return _rotate_to_diagonal(eigenvalues, solver.half, basis, size)
    n, status, job, half = reference(size), reference(0), reference(_VECTORS), reference(_LOWER)
    room, integers, places = reference(solver.work_size), solver.integers, reference(3 + 5 * size)
    call(solver.syevd, job, half, n, rotated, n, eigenvalues, work, room, integers, places, status)
    multiply(solver, rotated, False, solver.scaling, False, basis)
    return status[0] == 0
