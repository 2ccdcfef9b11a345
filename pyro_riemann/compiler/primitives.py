"""What each kind of node means, in torch. These are the only ops that get differentiated."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree

from .strides import Layout, Shape, merge_axes, positions, row_major


class Untraceable(Exception):
    """The function does something that a fixed graph cannot express."""


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    if not exponent.requires_grad:
        return base**exponent
    # torch masks the derivative where the exponent is 0, which spoils the higher ones.
    positive = base > 0
    return torch.where(positive, (exponent * torch.where(positive, base, 1.0).log()).exp(), 0.0)


def _norm(squares: Tensor) -> Tensor:
    """The root of a sum of squares. Like torch's norm, it has derivative 0 at 0."""
    zero = squares == 0
    return torch.where(zero, 0.0, torch.where(zero, 1.0, squares).sqrt())


# Primitives with the name and meaning of an aten op.
SMOOTH = [
    "reciprocal",
    "sqrt",
    "exp",
    "log",
    "log1p",
    "expm1",
    "sigmoid",
    "tanh",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "atan2",
    "sinh",
    "cosh",
    "asinh",
    "acosh",
    "atanh",
    "erf",
    "erfc",
    "erfinv",
    "lgamma",
    "digamma",
]
COMPARISONS = ("lt", "le", "eq", "ne")
STEPS = (*COMPARISONS, "floor", "trunc", "round", "floor_divide")


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """The floor of the exact quotient, which may lie just below a rounded one that is whole."""
    rounded = (x / y).floor()
    return torch.where(x.floor_divide(y) == rounded - 1, rounded - 1, rounded)


# Ops with no derivative: flat almost everywhere, known to cancel from the result (``shift``), or
# held still until ``release`` (``hold``). ``quotient`` is for stepwise operands, and ``magnitude``
# for when no derivative is left to take.
FLAT: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in (*COMPARISONS, "floor", "trunc", "round")},
    "floor_divide": _floor_divide,
    "quotient": torch.div,
    "magnitude": torch.abs,
    "hold": torch.clone,
    "shift": lambda x: torch.nan_to_num(x, 0.0, 0.0, 0.0),
}
POINTWISE: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in (*SMOOTH, "add", "mul", "square")},
    **FLAT,
    "pow": _power,
    "norm": _norm,
    "softplus": lambda x: torch.nn.functional.softplus(x, threshold=40.0),
    "log_ndtr": torch.special.log_ndtr,
    "polygamma": lambda order, x: torch.polygamma(int(order.flatten()[0]), x),
    "where": lambda condition, x, y: torch.where(condition.bool(), x, y),
}


class Slot(NamedTuple):
    """Stands for a tensor among the arguments of a foreign op."""

    dtype: torch.dtype

    def fill(self, values: Tensor) -> Tensor:
        """Row-major, as compiled code gives it: some of torch's kernels take no other layout."""
        values = values.clone(memory_format=torch.contiguous_format)
        return torch.view_as_complex(values) if self.dtype.is_complex else values.to(self.dtype)


def as_real(tensor: Tensor) -> Tensor:
    """A graph holds a complex tensor as pairs of real numbers, along one more axis."""
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def is_random(op: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in op.tags


class Foreign(NamedTuple):
    """An aten op with no rule. Its node holds all its results, flattened and joined."""

    op: Any
    leaves: tuple[Any, ...]
    structure: Any

    def check(self) -> None:
        """A random draw may be traced, but no function may depend on it."""
        if is_random(self.op):
            raise Untraceable(f"it draws random numbers ({self.op})")

    def __call__(self, size: int, *tensors: Tensor) -> Tensor:
        self.check()
        given = iter(tensors)
        leaves = [x.fill(next(given)) if isinstance(x, Slot) else x for x in self.leaves]
        args, kwargs = _pytree.tree_unflatten(leaves, self.structure)
        try:
            results = _pytree.tree_leaves(self.op(*args, **kwargs))
        except torch.linalg.LinAlgError:
            if any(x.requires_grad for x in tensors):
                raise
            return torch.full((size,), torch.nan, dtype=torch.float64)
        return torch.cat(
            [as_real(x.resolve_conj()).reshape(-1).double() for x in results if x is not None]
        )


def _view(shape: Shape, where: Layout, source: Tensor) -> Tensor:
    compact = tuple(n if s else min(n, 1) for n, s in zip(shape, where.strides))
    order = sorted(range(len(shape)), key=lambda axis: -where.strides[axis])
    permuted = tuple(compact[axis] for axis in order)
    runs = merge_axes(permuted, tuple(where.strides[axis] for axis in order))
    count = int(np.prod(compact))
    if count and (not runs or runs == [(count, 1)]):
        if count < source.numel():
            source = source.reshape(-1).narrow(0, where.offset, count)
        result = source.reshape(permuted)
        if order != sorted(order):
            result = result.permute(np.argsort(order).tolist())
    else:
        table = torch.from_numpy(positions(compact, where).reshape(-1))
        result = source.reshape(-1).index_select(0, table).reshape(compact)
    return result if compact == shape else result.expand(shape)


def _take(shape: Shape, _: None, source: Tensor, table: Tensor) -> Tensor:
    return source.reshape(-1).index_select(0, table.reshape(-1).long()).reshape(shape)


def _scatter(shape: Shape, _: None, values: Tensor, table: Tensor) -> Tensor:
    zeros = torch.zeros(shape, dtype=torch.float64, device="cpu").reshape(-1)
    return zeros.index_add(0, table.reshape(-1).long(), values.reshape(-1)).reshape(shape)


def _assemble(shape: Shape, layouts: tuple[Layout, ...], *pieces: Tensor) -> Tensor:
    tables = [positions(x.shape, where).reshape(-1) for x, where in zip(pieces, layouts)]
    values = torch.cat([x.reshape(-1) for x in pieces])
    return _scatter(shape, None, values, torch.from_numpy(np.concatenate(tables)))


def _cholesky(shape: Shape, _: None, matrix: Tensor) -> Tensor:
    factor, failed = torch.linalg.cholesky_ex(matrix)
    return factor if factor.requires_grad else factor.masked_fill(failed[:, None, None] > 0, np.nan)


def _inverse(shape: Shape, _: None, matrix: Tensor) -> Tensor:
    result, failed = torch.linalg.inv_ex(matrix)
    return result if result.requires_grad else result.masked_fill(failed[:, None, None] > 0, np.nan)


class _SignedLogDeterminant(torch.autograd.Function):
    """The sign and log |det| of each matrix. Its derivative shares the matrix's one inverse."""

    @staticmethod
    def forward(matrix: Tensor) -> Tensor:
        return torch.stack(tuple(torch.linalg.slogdet(matrix)), 1)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, seed: Tensor) -> Tensor:
        return seed[:, 1, None, None] * torch.linalg.inv_ex(*ctx.saved_tensors)[0].mT


# Each takes the node's shape, its attribute and the values of its arguments.
STRUCTURAL: dict[str, Callable[..., Tensor]] = {
    "view": _view,
    "take": _take,
    "scatter": _scatter,
    "assemble": _assemble,
    "sum": lambda shape, axes, x: x.sum(axes),
    "max": lambda shape, axes, x: x.amax(axes),
    "cumsum": lambda shape, _, x: x.cumsum(1),
    "matmul": lambda shape, _, x, y: torch.bmm(x, y),
    "cholesky": _cholesky,
    "inverse": _inverse,
    "slogdet": lambda shape, _, x: _SignedLogDeterminant.apply(x),
    "solve": lambda shape, upper, x, y: torch.linalg.solve_triangular(x, y, upper=upper),
    "foreign": lambda shape, call, *tensors: call(shape[0], *tensors),
}


def compute(op: str, shape: Shape, attr: Any, tensors: list[Tensor]) -> Tensor:
    if op in FLAT:
        return FLAT[op](*[x.detach() for x in tensors]).double()
    if op in POINTWISE:
        return POINTWISE[op](*tensors)
    return STRUCTURAL[op](shape, attr, *tensors)


def is_identity(shape: Shape, where: Layout) -> bool:
    return where.offset == 0 and where.strides == row_major(shape)
