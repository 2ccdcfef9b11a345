"""The graph: immutable float64 array expressions, each built once and shared."""

import hashlib
import math
import weakref
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ...interrupts import checkpoint
from .strides import Layout, Shape, row_major

CONSTANT, PARAMETER, ARGUMENT, SEED = range(4)

_interned: weakref.WeakValueDictionary[Any, Node] = weakref.WeakValueDictionary()


class Node:
    """An array in row-major order. Booleans and integers are held as float64 too.

    Equal expressions are the same object, so tracing an unchanged model again returns the same
    node. ``stage`` says how often the value changes: never, with a parameter, at every call, or
    with the seed of that call's adjoint. One that ``is_stepwise`` is constant between jumps, so its
    exact values have mass.
    """

    __slots__ = (
        "op",
        "shape",
        "args",
        "attr",
        "size",
        "stage",
        "is_stepwise",
        "array",
        "__weakref__",
    )
    __array_ufunc__ = None

    pointwise: ClassVar[Callable[..., Node]]

    op: str
    shape: Shape
    args: tuple[Node, ...]
    attr: Any
    size: int
    stage: int
    is_stepwise: bool
    array: np.ndarray

    def __add__(self, other: Operand) -> Node:
        return Node.pointwise("add", self, other)

    def __mul__(self, other: Operand) -> Node:
        return Node.pointwise("mul", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Node:
        return self * -1.0

    def __sub__(self, other: Operand) -> Node:
        return self + -lift(other)

    def __rsub__(self, other: Operand) -> Node:
        return -self + other

    def __truediv__(self, other: Operand) -> Node:
        return self * Node.pointwise("reciprocal", other)

    def __rtruediv__(self, other: Operand) -> Node:
        return lift(other) / self

    def __repr__(self) -> str:
        return f"<{self.op} {self.shape}>"


Operand = Node | float | np.ndarray


def intern(
    op: str, shape: Shape, args: tuple[Node, ...] = (), attr: Any = None, stepwise: bool = False
) -> Node:
    """Return the one node with this definition, with no simplification."""
    key = (op, shape, tuple(map(id, args)), attr)
    node = _interned.get(key)
    if node is None:
        node = Node()
        node.op, node.shape, node.args, node.attr = op, shape, args, attr
        node.size = math.prod(shape)
        node.stage = max([arg.stage for arg in args], default=CONSTANT)
        node.is_stepwise = stepwise or (op != "input" and all(x.is_stepwise for x in args))
        _interned[key] = node
    return node


def variable(name: str, shape: Shape, stage: int = ARGUMENT) -> Node:
    """An input: an argument of each call, or a parameter that is set between calls."""
    node = intern("input", shape, (), (name, stage))
    node.stage = stage
    return node


def constant(values: ArrayLike) -> Node:
    """A snapshot of ``values``. Axes along which they do not change become broadcasts."""
    array = np.asarray(values)
    shape = array.shape
    if array.size == 0:
        return empty(shape)
    for axis, extent in enumerate(shape):
        lead: tuple[Any, ...] = (slice(None),) * axis
        first = array[(*lead, slice(1))]
        if extent > 1 and (
            array.strides[axis] == 0
            or (array.flat[0] == array[(*lead, -1)].flat[0] and (array == first).all())
        ):
            array = first
    return _broadcast_constant(array, shape)


def varying_constant(values: np.ndarray) -> Node:
    """A snapshot that is the same kind of node whether or not its values happen to be equal."""
    return _broadcast_constant(values, values.shape)


def _broadcast_constant(array: np.ndarray, shape: Shape) -> Node:
    compact = np.array(array.squeeze(), dtype=np.float64, order="C")
    digest = compact.tobytes() if compact.size < 8 else hashlib.sha256(compact.data).digest()
    node = intern("constant", compact.shape, (), digest)
    if not hasattr(node, "array"):
        node.array = compact
    if shape == node.shape:
        return node
    return intern("view", shape, (node,), Layout(row_major(array.shape), 0))


def empty(shape: Shape) -> Node:
    return intern("view", shape, (constant(0.0),), Layout((0,) * len(shape), 0))


def lift(operand: Operand) -> Node:
    return operand if isinstance(operand, Node) else constant(operand)


def contents(node: Node) -> np.ndarray:
    """The values of a node whose stage is ``CONSTANT``."""
    if node.op == "constant":
        return node.array
    strides, offset = node.attr
    flat = contents(node.args[0]).reshape(-1)[offset:]
    step = flat.strides[0]
    return np.lib.stride_tricks.as_strided(flat, node.shape, [step * s for s in strides])


def number(node: Node) -> float | None:
    """The value of a constant whose entries are all the same."""
    source = node.args[0] if node.op == "view" else node
    return float(source.array) if source.op == "constant" and source.size == 1 else None


def ancestors(roots: Iterable[Node], stop: Container[Node] = ()) -> Sequence[Node]:
    """The roots and all that they are computed from, arguments first, not looking past ``stop``."""
    checkpoint()
    order: dict[Node, None] = {}
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, finished = stack.pop()
        if finished:
            order[node] = None
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if node not in stop:
                stack.extend([(arg, False) for arg in reversed(node.args) if arg not in seen])
    return list(order)
