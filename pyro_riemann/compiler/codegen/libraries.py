"""Calls to the BLAS, LAPACK and special functions that SciPy exports."""

import ctypes
import importlib
import math
import re
from functools import cache

import llvmlite.binding as llvm

from ..ir.node import Node, intern
from ..ir.patterns import pattern
from ..ir.strides import Layout, row_major
from .body import Body, Index, literal
from .sorting import argsort

# LAPACK's blocked inverse gets this much scratch space on the stack.
_MAX_STACK_ENTRIES = 8192

# An address, and the step from one column or entry to the next.
Strided = tuple[str, int]

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def exported(module: str, name: str) -> str:
    """The symbol of a SciPy function. Of several overloads, the one for doubles."""
    for key, capsule in importlib.import_module(f"scipy.{module}").__pyx_capi__.items():
        signature = _capsule_name(capsule)
        if key == name or (
            key.startswith("__pyx_fuse")
            and key.removeprefix("__pyx_fuse_").lstrip("0123456789_") == name
            and signature.startswith(b"double (double, int")
        ):
            llvm.add_symbol(f"scipy.{name}", _capsule_pointer(capsule, signature))
            return f"@scipy.{name}"
    raise ImportError(f"scipy.{module} does not export {name}")


def declarations(code: str) -> list[str]:
    """Of the SciPy functions that it calls. Their addresses are filled in as it is loaded."""
    return [f"{x} = external global i8" for x in sorted(set(re.findall(r"@scipy\.\w+", code)))]


def _fortran(body: Body, module: str, name: str, *arguments: str | int | float) -> None:
    """Fortran takes everything by reference. Strings are addresses or one-letter options."""
    pointers = []
    for value in arguments:
        if isinstance(value, str) and value.startswith("%"):
            pointers.append(f"ptr {value}")
            continue
        if isinstance(value, float):
            kind, text = "double", literal(value)
        else:
            kind, text = ("i8", str(ord(value))) if isinstance(value, str) else ("i32", str(value))
        cell = body.cell(kind)
        body.lines.append(f"store {kind} {text}, ptr {cell}")
        pointers.append(f"ptr {cell}")
    body.lines.append(f"call void {exported(f'linalg.{module}', name)}({', '.join(pointers)})")


class Matrices:
    """A batch of matrices as Fortran sees them: transposed, unless ``flipped``.

    ``source`` is the node that must lie in memory: a view's own source where BLAS can stride it.
    """

    source: Node
    _offset: int
    _step: int

    def __init__(self, node: Node) -> None:
        _, rows, columns = node.shape
        plain = Layout(row_major(node.shape), 0)
        options = [(node.args[0], node.attr)] if node.op == "view" else []
        for self.source, (strides, self._offset) in [*options, (node, plain)]:
            self._step, down, across = strides
            self.flipped = columns > 1 and across != 1
            lead, unit, length, count = (
                (across, down, rows, columns) if self.flipped else (down, across, columns, rows)
            )
            self.lead = lead if count > 1 else length
            if (unit == 1 or length == 1) and self.lead >= length:
                break

    def address(self, body: Body, counter: str | int, batch: int) -> str:
        start = Index(place=Layout((), self._offset))
        return body.address(self.source, start.plus(counter, batch, self._step))


def _times_vector(
    body: Body, node: Node, plain: bool, matrix: Strided, vector: Strided, out: str
) -> None:
    """With ``plain``, the product is with the matrix as Fortran sees it, and else its transpose."""
    kind, mode, size = pattern(node), "TN"[plain], node.shape[1]
    if kind == "general":
        sizes = node.shape[1:] if Matrices(node).flipped else node.shape[:0:-1]
        _fortran(body, "cython_blas", "dgemv", mode, *sizes, 1.0, *matrix, *vector, 0.0, out, 1)
    elif kind == "symmetric":
        _fortran(body, "cython_blas", "dsymv", "L", size, 1.0, *matrix, *vector, 0.0, out, 1)
    else:
        _fortran(body, "cython_blas", "dcopy", size, *vector, out, 1)
        triangle = "U" if kind == "lower" else "L"
        _fortran(body, "cython_blas", "dtrmv", triangle, mode, "N", size, *matrix, out, 1)


def multiply(body: Body, node: Node) -> None:
    batch, rows, columns = node.shape
    inner = node.args[0].shape[2]
    left, right, result = map(Matrices, (*node.args, node))
    for i in body.loop(batch, False):
        x, y, out = (matrices.address(body, i, batch) for matrices in (left, right, result))
        if columns == 1:
            _times_vector(body, node.args[0], left.flipped, (x, left.lead), (y, right.lead), out)
        elif rows == 1:
            vector = x, left.lead if left.flipped else 1
            _times_vector(body, node.args[1], not right.flipped, (y, right.lead), vector, out)
        else:
            shape = ("NT"[right.flipped], "NT"[left.flipped], columns, rows, inner)
            operands = (y, right.lead, x, left.lead)
            _fortran(body, "cython_blas", "dgemm", *shape, 1.0, *operands, 0.0, out, columns)


def solve(body: Body, node: Node) -> None:
    """Overwrite the right-hand sides, which the node's buffer holds, with the solutions."""
    batch, size, columns = node.shape
    matrix, result = Matrices(node.args[0]), Matrices(node)
    triangle = "UL"[node.attr != matrix.flipped]
    for i in body.loop(batch, False):
        a, out = matrix.address(body, i, batch), result.address(body, i, batch)
        if columns == 1:
            options = (triangle, "TN"[matrix.flipped], "N", size)
            _fortran(body, "cython_blas", "dtrsv", *options, a, matrix.lead, out, 1)
        else:
            shape = ("R", triangle, "NT"[matrix.flipped], "N", columns, size)
            _fortran(body, "cython_blas", "dtrsm", *shape, 1.0, a, matrix.lead, out, columns)


def cholesky(body: Body, node: Node) -> None:
    """Overwrite the matrices, which the node's buffer holds, with their factors or with NaN."""
    batch, size, _ = node.shape
    status = body.cell("i32")
    for i in body.loop(batch, False):
        start = Index().plus(i, batch, size * size)
        _fortran(
            body, "cython_lapack", "dpotrf", "U", size, body.address(node, start), size, status
        )
        failed = body.emit(f"icmp ne i32 {body.emit(f'load i32, ptr {status}')}, 0")
        for row in body.loop(size, False):
            for column in body.loop(size, False):
                cell = body.address(node, start.plus(row, size, size).plus(column, size, 1))
                above = body.emit(f"icmp sgt i64 {column}, {row}")
                value = body.emit(f"load double, ptr {cell}")
                value = body.emit(f"select i1 {above}, double 0.0, double {value}")
                value = body.emit(f"select i1 {failed}, double {literal(math.nan)}, double {value}")
                body.lines.append(f"store double {value}, ptr {cell}")


def workspace(node: Node) -> Node:
    """The buffer into which a routine's last argument is copied, for it to overwrite."""
    return intern("workspace", node.args[0].shape, (node,)) if node.op == "slogdet" else node


def _factorise(body: Body, matrix: str, size: int) -> tuple[str, str]:
    """LU in place. Returns the pivots' address, and whether the matrix is singular."""
    pivots, status = body.cell(f"[{size} x i32]"), body.cell("i32")
    _fortran(body, "cython_lapack", "dgetrf", size, size, matrix, size, pivots, status)
    return pivots, body.emit(f"icmp ne i32 {body.emit(f'load i32, ptr {status}')}, 0")


def _spoil(body: Body, node: Node, start: Index, failed: str) -> None:
    """One matrix of the node becomes NaN, if the routine has failed."""
    count = math.prod(node.shape[1:])
    for entry in body.loop(count, False):
        cell = body.address(node, start.plus(entry, count, 1))
        value = body.emit(f"load double, ptr {cell}")
        value = body.emit(f"select i1 {failed}, double {literal(math.nan)}, double {value}")
        body.lines.append(f"store double {value}, ptr {cell}")


def _positive_inverse(body: Body, node: Node) -> None:
    """Through the Cholesky factor, which keeps the result positive definite."""
    batch, size, _ = node.shape
    status = body.cell("i32")
    for i in body.loop(batch, False):
        start = Index().plus(i, batch, size * size)
        arguments = "L", size, body.address(node, start), size, status
        _fortran(body, "cython_lapack", "dpotrf", *arguments)
        failed = body.emit(f"icmp ne i32 {body.emit(f'load i32, ptr {status}')}, 0")
        _fortran(body, "cython_lapack", "dpotri", *arguments)
        for row in body.loop(size, False):
            for column in body.loop(size, False):
                cell = body.address(node, start.plus(row, size, size).plus(column, size, 1))
                mirror = body.address(node, start.plus(row, size, 1).plus(column, size, size))
                below = body.emit(f"icmp slt i64 {column}, {row}")
                source = body.emit(f"select i1 {below}, ptr {mirror}, ptr {cell}")
                body.lines.append(
                    f"store double {body.emit(f'load double, ptr {source}')}, ptr {cell}"
                )
        _spoil(body, node, start, failed)


def inverse(body: Body, node: Node) -> None:
    """Overwrite the matrices, which the node's buffer holds, with their inverses or with NaN."""
    if node.attr == "positive":
        return _positive_inverse(body, node)
    batch, size, _ = node.shape
    length = max(size, min(32 * size, _MAX_STACK_ENTRIES))
    spare, status = body.cell(f"[{length} x double]"), body.cell("i32")
    for i in body.loop(batch, False):
        start = Index().plus(i, batch, size * size)
        matrix = body.address(node, start)
        pivots, failed = _factorise(body, matrix, size)
        _fortran(body, "cython_lapack", "dgetri", size, matrix, size, pivots, spare, length, status)
        _spoil(body, node, start, failed)


def slogdet(body: Body, node: Node) -> None:
    """Write the sign and log |det| of each matrix that the workspace holds."""
    matrices = workspace(node)
    batch, size, _ = matrices.shape
    for i in body.loop(batch, False):
        start = Index().plus(i, batch, size * size)
        pivots, singular = _factorise(body, body.address(matrices, start), size)
        sign, total = (body.address(node, Index().plus(i, batch, 2).plus(k, 2, 1)) for k in (0, 1))
        first = body.emit(f"select i1 {singular}, double 0.0, double 1.0")
        body.lines += [f"store double {first}, ptr {sign}", f"store double 0.0, ptr {total}"]
        for row in body.loop(size, False):
            cell = body.address(matrices, start.plus(row, size, size + 1))
            value = body.emit(f"load double, ptr {cell}")
            cell = body.emit(f"getelementptr inbounds i32, ptr {pivots}, i64 {row}")
            pivot = body.emit(f"zext i32 {body.emit(f'load i32, ptr {cell}')} to i64")
            swapped = body.emit(f"icmp ne i64 {pivot}, {body.emit(f'add i64 {row}, 1')}")
            flips = body.emit(f"xor i1 {swapped}, {body.emit(f'fcmp olt double {value}, 0.0')}")
            flip = body.emit(f"select i1 {flips}, double -1.0, double 1.0")
            magnitude = body.emit(f"call double @llvm.fabs.f64(double {value})")
            term = body.emit(f"call double @log(double {magnitude})")
            for cell, op, operand in ((sign, "fmul", flip), (total, "fadd", term)):
                new = body.emit(f"{op} double {body.emit(f'load double, ptr {cell}')}, {operand}")
                body.lines.append(f"store double {new}, ptr {cell}")


def eigh(body: Body, node: Node) -> None:
    """LAPACK is given zeros for what is not finite, about which it would print a complaint."""
    batch, _, size = node.shape
    lengths = 1 + 6 * size + 2 * size * size, 3 + 5 * size
    spare = [body.buffer(intern("workspace", (n,), (node,), i)) for i, n in enumerate(lengths)]
    status, finite = body.cell("i32"), body.cell("i1")
    for i in body.loop(batch, False):
        source, start = (Index().plus(i, batch, rows * size) for rows in (size, size + 1))
        body.lines.append(f"store i1 true, ptr {finite}")
        for entry in body.loop(size * size, False):
            cell = body.address(node.args[0], source.plus(entry, size * size, 1))
            value = body.emit(f"load double, ptr {cell}")
            valid = body.emit(f"call i1 @llvm.is.fpclass.f64(double {value}, i32 504)")
            value = body.emit(f"select i1 {valid}, double {value}, double 0.0")
            cell = body.address(node, start.plus(entry, size * size, 1))
            valid = body.emit(f"and i1 {valid}, {body.emit(f'load i1, ptr {finite}')}")
            body.lines += [f"store double {value}, ptr {cell}", f"store i1 {valid}, ptr {finite}"]
        vectors, values = (body.address(node, start.plus(k, 2, size * size)) for k in (0, 1))
        problem = ("V", "L", size, vectors, size, values)
        room = (spare[0], lengths[0], spare[1], lengths[1])
        _fortran(body, "cython_lapack", "dsyevd", *problem, *room, status)
        failed = body.emit(f"icmp ne i32 {body.emit(f'load i32, ptr {status}')}, 0")
        valid = body.emit(f"load i1, ptr {finite}")
        _spoil(body, node, start, body.emit(f"select i1 {valid}, i1 {failed}, i1 true"))


# These read their argument where it lies, and the other routines overwrite a copy of it.
READING = {"eigh": eigh, "argsort": argsort}
ROUTINES = {
    "matmul": multiply,
    "solve": solve,
    "cholesky": cholesky,
    "inverse": inverse,
    "slogdet": slogdet,
}
