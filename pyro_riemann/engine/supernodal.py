"""The Cholesky factorisation of a matrix stored in dense panels, and the adjoint of that.

A panel is some neighbouring columns that have the same rows. Under a fill-reducing order this
serves maps and crossed effects, and large panels go to BLAS and LAPACK.
"""

import math
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from .envelope import log_product
from .native import Routine, call, internal, reference, shifted
from .structs import Integers, Reals
from .triangle import FACTORISE, MULTIPLY, PIVOT_FLOOR, SOLVE_LOWER, SOLVE_UPPER, Triangle
from .vectors import add_scaled, clear, dot

_LEFT, _RIGHT, _LOWER, _PLAIN, _TRANSPOSED = map(ord, "LRLNT")
# A panel goes to the libraries if it has this many columns and multiplications.
_LIBRARY_WIDTH, _LIBRARY_PRODUCTS = 5, 2500
# Counted nanoseconds: for a panel, an entry, and one that a panel updates.
_PANEL_WORK, _ENTRY_WORK, _UPDATE_WORK = 30.0, 2.5, 1.5
# For a multiplication in a loop and in a library, and for a panel's calls to those.
_LOOP_WORK, _LIBRARY_WORK, _CALLS_WORK = 0.6, 0.25, 2000.0


def panel_work(widths: np.ndarray, heights: np.ndarray) -> np.ndarray:
    widths, heights = widths.astype(float), heights.astype(float)
    below = heights - widths
    products = widths * (widths**2 / 3 + heights * below) / 2
    in_library = (widths >= _LIBRARY_WIDTH) & (widths * heights**2 >= _LIBRARY_PRODUCTS)
    library = _CALLS_WORK + _LIBRARY_WORK * (products + widths**3 / 2)
    moved = _PANEL_WORK + _ENTRY_WORK * widths * heights + _UPDATE_WORK * below**2 / 2
    return moved + np.where(in_library, library, _LOOP_WORK * products)


class Supernodal(Triangle):
    """Panel s has the columns from ``first[s]``, and lies column by column from ``start[s]``.

    Its own and then its lower rows are in ``rows`` from ``row_start[s]``. From ``target_start[s]``,
    ``targets`` has the slots of the triangle of those lower rows, column by column.
    """

    panels: int
    first: Integers
    start: Integers
    rows: Integers
    row_start: Integers
    targets: Integers
    target_start: Integers
    potrf: int
    trsm: int
    trmm: int
    syrk: int
    symm: int
    gemm: int

    @classmethod
    def of(cls, first: np.ndarray, rows: list[np.ndarray], order: np.ndarray) -> Supernodal:
        """Its ``targets`` wait for ``prepare``. ``first`` ends with the size."""
        heights, size = np.array([len(x) for x in rows]), len(order)
        ends = size + np.cumsum(np.append(0, heights * np.diff(first)))
        return cls(
            size=size,
            entries=int(ends[-1]),
            spare=int(max((heights - np.diff(first)).max() ** 2, heights.max())),
            order=order.astype(np.int64),
            panels=len(rows),
            first=first.astype(np.int64),
            start=ends,
            rows=np.concatenate(rows).astype(np.int64),
            row_start=np.cumsum(np.append(0, heights)),
        )

    def prepare(self) -> None:
        if "targets" in vars(self):
            return
        slots = []
        for rows, width in zip(np.split(self.rows, self.row_start[1:-1]), np.diff(self.first)):
            columns, lower = np.triu_indices(len(rows) - width)
            slots.append((rows[width:][lower], rows[width:][columns]))
        self.target_start = np.cumsum([0] + [len(rows) for rows, _ in slots])
        self.potrf = get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf")
        for name in ("trsm", "trmm", "syrk", "symm", "gemm"):
            setattr(self, name, get_cython_function_address("scipy.linalg.cython_blas", f"d{name}"))
        self.targets = self._in_panels(*map(np.concatenate, zip(*slots)))

    @property
    def routine(self) -> Any:
        return operate

    @property
    def work(self) -> float:
        return float(panel_work(np.diff(self.first), np.diff(self.row_start)).sum())

    def _in_panels(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        heights, every = np.diff(self.row_start), np.arange(self.panels)
        panel = np.repeat(every, np.diff(self.first))[columns]
        keys = np.repeat(every, heights) * self.size + self.rows
        place = np.searchsorted(keys, panel * self.size + rows) - self.row_start[panel]
        return self.start[panel] + (columns - self.first[panel]) * heights[panel] + place

    def slots(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.where(rows == columns, rows, self._in_panels(rows, columns))


@internal
def _sizes(shape: Supernodal, s: int) -> tuple[int, int]:
    return shape.first[s + 1] - shape.first[s], shape.row_start[s + 1] - shape.row_start[s]


@internal
def _is_large(width: int, height: int) -> bool:
    return width >= _LIBRARY_WIDTH and width * height * height >= _LIBRARY_PRODUCTS


@internal
def _triangular(
    routine: int, side: int, mode: int, rows: int, width: int, factor: Reals, x: Reals, height: int
) -> None:
    """A product or a solve with a panel's own triangle, in place."""
    options = reference(side), reference(_LOWER), reference(mode), reference(_PLAIN)
    m, n, step = reference(rows), reference(width), reference(height)
    call(routine, *options, m, n, reference(1.0), factor, step, x, step)


@internal
def _eliminate_large(shape: Supernodal, panel: Reals, width: int, height: int, out: Reals) -> bool:
    """``out`` gets the product of the lower rows with themselves."""
    below, rest, status = height - width, shifted(panel, width), reference(0)
    half, m, n, step = reference(_LOWER), reference(below), reference(width), reference(height)
    call(shape.potrf, half, n, panel, step, status)
    if below:
        _triangular(shape.trsm, _RIGHT, _TRANSPOSED, below, width, panel, rest, height)
        one, zero = reference(1.0), reference(0.0)
        call(shape.syrk, half, reference(_PLAIN), m, n, one, rest, step, zero, out, m)
    return status[0] == 0


@internal
def _eliminate_small(panel: Reals, width: int, height: int, out: Reals) -> None:
    below = height - width
    for j in range(width):
        column = shifted(panel, j * height + j)
        for i in range(j):
            add_scaled(-panel[i * height + j], shifted(panel, i * height + j), column, height - j)
        inverse = 1.0 / math.sqrt(column[0])
        for i in range(height - j):
            column[i] *= inverse
    for b in range(below if width > 1 else 0):
        clear(shifted(out, b * below + b), below - b)
        for j in range(width):
            part = shifted(panel, j * height + width + b)
            add_scaled(part[0], part, shifted(out, b * below + b), below - b)


@internal
def _factorise(shape: Supernodal, matrix: Reals, spare: Reals) -> float:
    for s in range(shape.panels):
        (width, height), panel = _sizes(shape, s), shifted(matrix, shape.start[s])
        pivots, below = shifted(matrix, shape.first[s]), height - width
        for j in range(width):
            panel[j * height + j] += pivots[j] + PIVOT_FLOOR * pivots[j]
        if not _is_large(width, height):
            _eliminate_small(panel, width, height, spare)
        elif not _eliminate_large(shape, panel, width, height, spare):
            return math.nan
        for j in range(width):
            pivots[j] = 1.0 / panel[j * height + j]
        targets = shifted(shape.targets, shape.target_start[s])
        for b in range(below):
            update = shifted(spare, b * below + b) if width > 1 else shifted(panel, 1 + b)
            weight = 1.0 if width > 1 else update[0]
            for a in range(below - b):
                matrix[targets[a]] -= weight * update[a]
            targets = shifted(targets, below - b)
    return -log_product(matrix, shape.size)


@internal
def _gather(x: Reals, rows: Integers, out: Reals, count: int) -> None:
    for i in range(count):
        out[i] = x[rows[i]]


@internal
def _solve_lower(shape: Supernodal, factor: Reals, x: Reals, spare: Reals) -> None:
    for s in range(shape.panels):
        (width, height), panel = _sizes(shape, s), shifted(factor, shape.start[s])
        rows, first = shifted(shape.rows, shape.row_start[s]), shape.first[s]
        if width == 1:
            value = x[first] = x[first] * factor[first]
            for i in range(1, height):
                x[rows[i]] -= value * panel[i]
            continue
        _gather(x, rows, spare, height)
        for j in range(width):
            spare[j] *= factor[first + j]
            column = shifted(panel, j * height + j + 1)
            add_scaled(-spare[j], column, shifted(spare, j + 1), height - j - 1)
        for i in range(height):
            x[rows[i]] = spare[i]


@internal
def _solve_upper(shape: Supernodal, factor: Reals, x: Reals, spare: Reals) -> None:
    for s in range(shape.panels - 1, -1, -1):
        (width, height), panel = _sizes(shape, s), shifted(factor, shape.start[s])
        rows, first = shifted(shape.rows, shape.row_start[s]), shape.first[s]
        if width == 1:
            value = x[first]
            for i in range(1, height):
                value -= panel[i] * x[rows[i]]
            x[first] = value * factor[first]
            continue
        _gather(x, rows, spare, height)
        for j in range(width - 1, -1, -1):
            known = dot(shifted(panel, j * height + j + 1), shifted(spare, j + 1), height - j - 1)
            x[first + j] = spare[j] = (spare[j] - known) * factor[first + j]


@internal
def _multiply(shape: Supernodal, factor: Reals, x: Reals, spare: Reals) -> None:
    for s in range(shape.panels):
        (width, height), panel = _sizes(shape, s), shifted(factor, shape.start[s])
        _gather(x, shifted(shape.rows, shape.row_start[s]), spare, height)
        for j in range(width):
            rest = dot(shifted(panel, j * height + j + 1), shifted(spare, j + 1), height - j - 1)
            x[shape.first[s] + j] = spare[j] / factor[shape.first[s] + j] + rest


@internal
def _pull_large(
    shape: Supernodal, panel: Reals, change: Reals, width: int, height: int, update: Reals
) -> None:
    """By Murray's formula (arXiv:1602.07527) for the panel's own triangle."""
    below, rest, rest_change = height - width, shifted(panel, width), shifted(change, width)
    m, n, step = reference(below), reference(width), reference(height)
    one, minus = reference(1.0), reference(-1.0)
    if below:
        for b in range(below):
            update[b * below + b] *= 2.0
        side, half = reference(_LEFT), reference(_LOWER)
        call(shape.symm, side, half, m, n, minus, update, m, rest, step, one, rest_change, step)
        _triangular(shape.trsm, _RIGHT, _PLAIN, below, width, panel, rest_change, height)
        modes = reference(_TRANSPOSED), reference(_PLAIN)
        call(shape.gemm, *modes, n, n, m, minus, rest_change, step, rest, step, one, change, step)
    _triangular(shape.trmm, _LEFT, _TRANSPOSED, width, width, panel, change, height)
    for j in range(width):
        for i in range(j):
            change[j * height + i] = change[i * height + j]
    _triangular(shape.trsm, _LEFT, _TRANSPOSED, width, width, panel, change, height)
    _triangular(shape.trsm, _RIGHT, _PLAIN, width, width, panel, change, height)
    for j in range(width):
        change[j * height + j] *= 0.5


@internal
def _pull_product(seed: Reals, part: Reals, change: Reals, count: int) -> None:
    """Through the subtraction of ``part`` times its own first entry."""
    add_scaled(-part[0], seed, change, count)
    change[0] -= dot(seed, part, count)


@internal
def _pull_small(panel: Reals, change: Reals, width: int, height: int, update: Reals) -> None:
    below = height - width
    for b in range(below):
        for j in range(width):
            at, seed = j * height + width + b, shifted(update, b * below + b)
            _pull_product(seed, shifted(panel, at), shifted(change, at), below - b)
    for j in range(width - 1, -1, -1):
        column, seed = shifted(panel, j * height + j), shifted(change, j * height + j)
        inverse, total = 1.0 / column[0], 0.0
        for i in range(1, height - j):
            seed[i] *= inverse
            total += seed[i] * column[i]
        seed[0] = 0.5 * inverse * (seed[0] - total)
        for i in range(j):
            at = i * height + j
            _pull_product(seed, shifted(panel, at), shifted(change, at), height - j)


@internal
def _pull_single(panel: Reals, change: Reals, height: int, adjoint: Reals, at: Integers) -> None:
    """Most panels of a map have one short column."""
    inverse, total = 1.0 / panel[0], 0.0
    for b in range(1, height):
        own, weight = 0.0, panel[b]
        for a in range(height - b):
            seed = adjoint[at[a]]
            change[b + a] -= seed * weight
            own += seed * panel[b + a]
        at = shifted(at, height - b)
        change[b] = (change[b] - own) * inverse
        total += change[b] * weight
    change[0] = 0.5 * inverse * (change[0] - total)


@internal
def _pull_back(
    shape: Supernodal, factor: Reals, adjoint: Reals, x: Reals, y: Reals, spare: Reals
) -> None:
    size = shape.size
    for s in range(shape.panels - 1, -1, -1):
        (width, height), first = _sizes(shape, s), shape.first[s]
        panel, change = shifted(factor, shape.start[s]), shifted(adjoint, shape.start[s])
        rows, below = shifted(shape.rows, shape.row_start[s]), height - width
        for j in range(width):
            one, other = y[first + j], y[size + first + j]
            for i in range(height):
                change[j * height + i] = -one * x[rows[i]] - other * x[size + rows[i]]
            change[j * height + j] += factor[first + j]
        targets = shifted(shape.targets, shape.target_start[s])
        if width == 1:
            _pull_single(panel, change, height, adjoint, targets)
        else:
            for b in range(below):
                _gather(adjoint, targets, shifted(spare, b * below + b), below - b)
                targets = shifted(targets, below - b)
            if _is_large(width, height):
                _pull_large(shape, panel, change, width, height, spare)
            else:
                _pull_small(panel, change, width, height, spare)
        for j in range(width):
            adjoint[first + j] = change[j * height + j]


@Routine
def operate(shape: Supernodal, what: int, factor: Reals, adjoint: Reals, x: Reals, y: Reals) -> int:
    spare = shifted(factor, shape.entries + shape.size)
    if what == FACTORISE:
        x[0] = _factorise(shape, factor, spare)
    elif what == SOLVE_LOWER:
        _solve_lower(shape, factor, x, spare)
    elif what == SOLVE_UPPER:
        _solve_upper(shape, factor, x, spare)
    elif what == MULTIPLY:
        _multiply(shape, factor, x, spare)
    else:
        _pull_back(shape, factor, adjoint, x, y, spare)
    return 0
