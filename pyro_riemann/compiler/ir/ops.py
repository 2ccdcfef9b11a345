"""The table of ops. An entry holds all that the passes and the code generator need to know.

Unless it is linear, an op's derivative is the one that ``torch.func`` takes of its ``evaluate``.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from . import torch_forms
from .node import Node, contents
from .reads import Everything, Mixed, Picked, Placed, Reads, Same
from .strides import Shape, positions

# Counted nanoseconds, fitted to the gradients and charts of 90 generated regressions.
# For an entry that is copied, computed with others at once, or by a polynomial, or by a library.
_COPIED, _VECTORISED, _POLYNOMIAL, _ONE_BY_ONE = 0.08, 0.25, 0.8, 10.0
_GATHERED, _SCATTERED, _ACCUMULATED = 0.15, 0.75, 1.8
# For a multiplication. A product with a vector waits on memory, and a rotation on the last.
_MATRIX_PRODUCT, _VECTOR_PRODUCT = 0.06, 0.17
_ROTATION, _COMPARISON = 2.0, 5.0
_LIBRARY_CALL, _CALL_INTO_TORCH = 200.0, 30_000.0
# A longer running sum has too dense a Jacobian to be worth knowing as linear.
_MAX_CUMSUM = 300


class Code(NamedTuple):
    """Where one entry of a pointwise op comes from. The generator writes its "own" out in full."""

    source: Literal["instruction", "predicate", "intrinsic", "libm", "scipy", "own"]
    text: str = ""


def _none(node: Node) -> Sequence[int]:
    return ()


def _all(node: Node) -> Sequence[int]:
    return range(len(node.args))


def _copying(node: Node) -> float:
    return _COPIED * sum(arg.size for arg in node.args)


class Op(NamedTuple):
    """``evaluate`` takes tensors, after the shape and the attribute unless the op is pointwise.

    Only a pointwise op has ``code``. Values pass to it from its ``carriers``, and its other
    arguments only choose among them. It is ``linear`` in some arguments while the others stay
    fixed. A ``flat`` op has no derivative, and one that ``steps`` is constant between jumps.
    One that ``is_batched`` treats the first axis of its arguments as a batch.
    """

    evaluate: Callable[..., Tensor]
    reads: Callable[[Node, int], Reads]
    work: Callable[[Node], float] = _copying
    linear: Callable[[Node], Sequence[int]] = _none
    code: Code | None = None
    carriers: slice = slice(None)
    flat: bool = False
    steps: bool = False
    is_batched: bool = False


def _pointwise(
    evaluate: Callable[..., Tensor], code: Code, work: float = _VECTORISED, **traits: Any
) -> Op:
    return Op(evaluate, lambda *_: Same(), lambda node: work * node.size, code=code, **traits)


def _instruction(evaluate: Callable[..., Tensor], text: str, **traits: Any) -> Op:
    return _pointwise(evaluate, Code("instruction", text), **traits)


def _libm(name: str, work: float = _ONE_BY_ONE) -> Op:
    return _pointwise(getattr(torch, name), Code("libm", name), work)


def _step(evaluate: Callable[..., Tensor], code: Code) -> Op:
    return _pointwise(evaluate, code, flat=True, steps=True)


def _table(node: Node) -> np.ndarray:
    return contents(node.args[1]).astype(np.int64)


def _indexed(kind: type[Picked] | type[Placed]) -> Callable[[Node, int], Reads]:
    def reads(node: Node, index: int) -> Reads:
        if index and kind is Picked:
            return Same()
        return Everything() if node.args[1].stage else kind(_table(node))

    return reads


def _product(node: Node) -> float:
    rate = _VECTOR_PRODUCT if min(node.shape[1:]) == 1 else _MATRIX_PRODUCT
    return _LIBRARY_CALL * node.shape[0] + rate * node.size * node.args[0].shape[2]


def _factorisation(evaluate: Callable[[Tensor], Tensor], rate: float) -> Op:
    """Of each matrix in a batch, at this ``rate`` for the cube of its size."""

    def work(node: Node) -> float:
        batch, size, _ = node.args[0].shape
        return batch * (_LIBRARY_CALL + rate * size**3)

    return Op(lambda shape, _, x: evaluate(x), lambda *_: Mixed((1, 2)), work, is_batched=True)


_OWN = Code("own")
_C_LIBRARY = "sin cos tan asin acos atan atan2 sinh cosh asinh acosh atanh erf erfc lgamma"

# These have the name and meaning of an aten op.
SMOOTH: dict[str, Op] = {
    "reciprocal": _instruction(torch.reciprocal, "fdiv double 1.0, {0}"),
    "sqrt": _pointwise(torch.sqrt, Code("intrinsic", "sqrt")),
    **{name: _libm(name, _POLYNOMIAL) for name in ("exp", "expm1", "log", "log1p")},
    **{name: _libm(name) for name in _C_LIBRARY.split()},
    "sigmoid": _pointwise(torch.sigmoid, _OWN, _POLYNOMIAL),
    "tanh": _pointwise(torch.tanh, _OWN, _POLYNOMIAL),
    "erfinv": _pointwise(torch.erfinv, Code("scipy", "erfinv"), _ONE_BY_ONE),
    "digamma": _pointwise(torch.digamma, Code("scipy", "psi"), _ONE_BY_ONE),
}
COMPARISONS: dict[str, Op] = {
    name: _step(getattr(torch, name), Code("predicate", predicate))
    for name, predicate in {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}.items()
}

OPS: dict[str, Op] = {
    **SMOOTH,
    **COMPARISONS,
    "add": _instruction(torch.add, "fadd contract double {0}, {1}", linear=_all),
    "mul": _instruction(torch.mul, "fmul contract double {0}, {1}", linear=_all),
    "square": _instruction(torch.square, "fmul contract double {0}, {0}"),
    "pow": _pointwise(torch_forms.power, Code("libm", "pow"), _POLYNOMIAL),
    "norm": _pointwise(torch_forms.norm, Code("intrinsic", "sqrt")),
    "softplus": _pointwise(
        lambda x: torch.nn.functional.softplus(x, threshold=40.0), _OWN, _POLYNOMIAL
    ),
    "log_ndtr": _pointwise(torch.special.log_ndtr, Code("scipy", "log_ndtr"), _ONE_BY_ONE),
    "polygamma": _pointwise(
        lambda order, x: torch.polygamma(int(order.flatten()[0]), x),
        _OWN,
        _ONE_BY_ONE,
        carriers=slice(1, None),
    ),
    "where": _pointwise(
        lambda condition, x, y: torch.where(condition.bool(), x, y),
        _OWN,
        linear=lambda node: (1, 2),
        carriers=slice(1, None),
    ),
    "floor": _step(torch.floor, Code("intrinsic", "floor")),
    "trunc": _step(torch.trunc, Code("intrinsic", "trunc")),
    "round": _step(torch.round, Code("intrinsic", "roundeven")),
    "floor_divide": _step(torch_forms.floor_divide, _OWN),
    # For operands that are stepwise.
    "quotient": _instruction(torch.div, "fdiv double {0}, {1}", flat=True),
    # For when no derivative is left to take.
    "magnitude": _pointwise(torch.abs, Code("intrinsic", "fabs"), flat=True),
    # Held still until `release`.
    "hold": _pointwise(torch.clone, _OWN, flat=True),
    # Known to cancel from the result.
    "shift": _pointwise(lambda x: torch.nan_to_num(x, 0.0, 0.0, 0.0), _OWN, flat=True),
    "view": Op(
        torch_forms.view,
        lambda node, _: Picked(positions(node.shape, node.attr)),
        lambda _: 0,
        _all,
    ),
    "take": Op(
        torch_forms.take,
        _indexed(Picked),
        lambda node: _GATHERED * node.size,
        lambda node: (0,),
        carriers=slice(1),
    ),
    "scatter": Op(
        torch_forms.scatter,
        _indexed(Placed),
        lambda node: _SCATTERED * node.args[0].size,
        lambda node: (0,),
        carriers=slice(1),
    ),
    "assemble": Op(
        torch_forms.assemble,
        lambda node, i: Placed(positions(node.args[i].shape, node.attr[i])),
        linear=_all,
    ),
    "sum": Op(lambda shape, axes, x: x.sum(axes), lambda node, _: Mixed(node.attr), linear=_all),
    "max": Op(lambda shape, axes, x: x.amax(axes), lambda node, _: Mixed(node.attr)),
    "cumsum": Op(
        lambda shape, _, x: x.cumsum(1),
        lambda *_: Mixed((1,)),
        lambda node: _ACCUMULATED * node.size,
        lambda node: (0,) * (node.shape[1] <= _MAX_CUMSUM),
        is_batched=True,
    ),
    "matmul": Op(
        lambda shape, _, x, y: torch.bmm(x, y),
        lambda _, index: Mixed((2 - index,)),
        _product,
        _all,
        is_batched=True,
    ),
    "solve": Op(
        lambda shape, upper, x, y: torch.linalg.solve_triangular(x, y, upper=upper),
        lambda _, index: Mixed((1,) if index else (1, 2)),
        _product,
        lambda node: (1,),
        is_batched=True,
    ),
    "cholesky": _factorisation(torch_forms.cholesky, _MATRIX_PRODUCT),
    "inverse": _factorisation(torch_forms.inverse, _VECTOR_PRODUCT),
    "slogdet": _factorisation(torch_forms.SignedLogDeterminant.apply, _VECTOR_PRODUCT),
    "eigh": _factorisation(torch_forms.Eigendecomposition.apply, _ROTATION),
    "argsort": Op(
        lambda shape, descending, x: x.argsort(stable=True, dim=1, descending=descending),
        lambda *_: Mixed((1,)),
        lambda node: _COMPARISON * node.size * math.log2(1 + node.shape[1]),
        flat=True,
        steps=True,
        is_batched=True,
    ),
    "scan": Op(
        lambda shape, loop, *tensors: loop(*tensors),
        lambda *_: Everything(),
        lambda node: node.attr.work,
    ),
    "foreign": Op(
        lambda shape, call, *tensors: call(shape[0], *tensors),
        lambda *_: Everything(),
        lambda _: _CALL_INTO_TORCH,
    ),
}

POINTWISE = frozenset(name for name, op in OPS.items() if op.code)
FLAT = frozenset(name for name, op in OPS.items() if op.flat)


def compute(name: str, shape: Shape, attr: Any, tensors: list[Tensor]) -> Tensor:
    op = OPS[name]
    if op.flat:
        tensors = [x.detach() for x in tensors]
    result = op.evaluate(*tensors) if op.code else op.evaluate(shape, attr, *tensors)
    return result.double() if op.flat else result


def linear_arguments(node: Node) -> Sequence[int]:
    return OPS[node.op].linear(node) if node.args else ()
