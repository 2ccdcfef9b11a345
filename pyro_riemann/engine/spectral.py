"""The SoftAbs metric (Betancourt 2013, arXiv:1212.4693), from the Hessian H.

With a fixed scaling S and SᵀHS = QΛQᵀ, the metric is G = S⁻ᵀ Q f(Λ) Qᵀ S⁻¹, f(λ) = λ coth(αλ).
Its derivative takes the divided differences J of f, so no eigenvector is ever differentiated, and
eigenvalues may coincide.
"""

import math

import numpy as np

from .eigen import Eigensolver, diagonalise, multiply
from .envelope import log_product
from .native import Routine, internal, shifted
from .state import INVERSE, INVERSE_TRANSPOSED, NON_FINITE, OK, ROOT, Factor
from .structs import Reals
from .vectors import add_product, add_scaled, clear, dot


class Spectral(Factor):
    """The rows of ``basis`` are the columns of B = SQ; ``precision`` is (SSᵀ)⁻¹ = (BBᵀ)⁻¹.

    R⁻ᵀ = B f^(-1/2). ``solver`` holds S.
    """

    alpha: float
    solver: Eigensolver
    precision: Reals
    basis: Reals
    eigenvalues: Reals
    softened: Reals
    roots: Reals
    slopes: Reals
    differences: Reals
    has_differences: int
    work: Reals

    @classmethod
    def allocate(cls, solver: Eigensolver, langevin: bool) -> Spectral:
        size = solver.size
        return cls(
            decompose=decompose.address,
            transform=transform.address,
            **({"push": push.address} if langevin else {"cotangent": cotangent.address}),
            size=size,
            solver=solver,
            **{
                name: np.zeros(size)
                for name in ("eigenvalues", "softened", "roots", "slopes", "curvature")
            },
            **{name: np.zeros((size, size)) for name in ("values", "basis", "differences")},
            work=np.zeros(2 * size * size + size),
        )


@Routine
def decompose(factor: Spectral) -> int:
    if not diagonalise(factor.solver, factor.values, factor.eigenvalues, factor.basis):
        return NON_FINITE
    for i in range(factor.size):
        x = factor.alpha * factor.eigenvalues[i]
        if abs(x) < 0.03:
            square = x * x
            value = 1.0 + square * (1 / 3 - square * (1 / 45 - square * (2 / 945 - square / 4725)))
            slope = x * (2 / 3 - square * (4 / 45 - square * (12 / 945 - square * 8 / 4725)))
        else:
            excess = 2.0 / math.expm1(2.0 * abs(x)) if abs(x) < 21.0 else 0.0  # coth - 1
            value = abs(x) * (1.0 + excess)
            slope = math.copysign(1.0 + excess - abs(x) * excess * (2.0 + excess), x)
        factor.softened[i], factor.slopes[i] = value / factor.alpha, slope
        factor.roots[i] = math.sqrt(factor.softened[i])
        factor.curvature[i] = max(x / value, 0.0)
    factor.log_determinant = 2.0 * log_product(factor.roots, factor.size)
    factor.has_differences = 0
    return OK if abs(factor.log_determinant) < math.inf else NON_FINITE


@internal
def _divided_differences(factor: Spectral) -> Reals:
    size, values, softened, slopes = factor.size, factor.eigenvalues, factor.softened, factor.slopes
    if not factor.has_differences:
        for i in range(size):
            row = shifted(factor.differences, i * size)
            row[i] = slopes[i]
            for j in range(i):
                gap = values[i] - values[j]
                close = abs(gap) < 1e-5 * softened[i]
                row[j] = (
                    0.5 * (slopes[i] + slopes[j]) if close else (softened[i] - softened[j]) / gap
                )
                factor.differences[j * size + i] = row[j]
        factor.has_differences = 1
    return factor.differences


@internal
def _rows_times(matrix: Reals, x: Reals, out: Reals, size: int) -> None:
    for i in range(size):
        out[i] = dot(shifted(matrix, i * size), x, size)


@internal
def _add_rows(matrix: Reals, weights: Reals, out: Reals, size: int) -> None:
    for i in range(size):
        add_scaled(weights[i], shifted(matrix, i * size), out, size)


@Routine
def transform(factor: Spectral, mode: int, x: Reals, out: Reals) -> int:
    size, basis, roots, work = factor.size, factor.basis, factor.roots, factor.work
    other = shifted(work, size)
    if mode == INVERSE:
        _rows_times(basis, x, out, size)
        for i in range(size):
            out[i] /= roots[i]
    elif mode == INVERSE_TRANSPOSED:
        for i in range(size):
            work[i], out[i] = x[i] / roots[i], 0.0
        _add_rows(basis, work, out, size)
    elif mode == ROOT:
        for i in range(size):
            work[i], other[i] = x[i] * roots[i], 0.0
        _add_rows(basis, work, other, size)
        _rows_times(factor.precision, other, out, size)
    else:
        _rows_times(factor.precision, x, work, size)
        _rows_times(basis, work, out, size)
        for i in range(size):
            out[i] *= roots[i]
    return OK


@Routine
def cotangent(factor: Spectral, momentum: Reals, out: Reals) -> int:
    """½ B [diag(Jᵢᵢ / fᵢ) - J ∘ w wᵀ] Bᵀ, with w = Bᵀp / f."""
    size, differences, inner = factor.size, _divided_differences(factor), factor.work
    half, weights = shifted(inner, size * size), shifted(inner, 2 * size * size)
    _rows_times(factor.basis, momentum, weights, size)
    for i in range(size):
        weights[i] /= factor.softened[i]
    for i in range(size):
        row = shifted(inner, i * size)
        clear(row, size)
        add_product(-0.5 * weights[i], shifted(differences, i * size), weights, row, size)
        row[i] += 0.5 * factor.slopes[i] / factor.softened[i]
    multiply(factor.solver, inner, False, factor.basis, False, half)
    multiply(factor.solver, factor.basis, True, half, False, out)
    return OK


@Routine
def push(factor: Spectral, change: Reals, column: int, u: Reals, out: Reals) -> int:
    """dG = B⁻ᵀ (J ∘ Bᵀ dH B) B⁻¹."""
    size, first = factor.size, factor.work
    second, differences = shifted(first, size), _divided_differences(factor)
    _rows_times(change, u, first, size)
    _rows_times(factor.basis, first, second, size)
    for i in range(size):
        second[i] *= differences[column * size + i]
    clear(first, size)
    _add_rows(factor.basis, second, first, size)
    _add_rows(factor.precision, first, out, size)
    return OK
