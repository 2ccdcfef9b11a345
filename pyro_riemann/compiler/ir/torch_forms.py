"""The torch code of those ops that are no single call, in forms that differentiate to any order."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .strides import Layout, Shape, merge_axes, positions


def power(base: Tensor, exponent: Tensor) -> Tensor:
    if not exponent.requires_grad:
        return base**exponent
    # torch masks the derivative where the exponent is 0, which spoils the higher ones.
    positive = base > 0
    return torch.where(positive, (exponent * torch.where(positive, base, 1.0).log()).exp(), 0.0)


def norm(squares: Tensor) -> Tensor:
    """The root of a sum of squares. Like torch's norm, it has derivative 0 at 0."""
    zero = squares == 0
    return torch.where(zero, 0.0, torch.where(zero, 1.0, squares).sqrt())


def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """The floor of the exact quotient, which may lie just below a rounded one that is whole."""
    rounded = (x / y).floor()
    return torch.where(x.floor_divide(y) == rounded - 1, rounded - 1, rounded)


def view(shape: Shape, where: Layout, source: Tensor) -> Tensor:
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


def take(shape: Shape, _: None, source: Tensor, table: Tensor) -> Tensor:
    return source.reshape(-1).index_select(0, table.reshape(-1).long()).reshape(shape)


def scatter(shape: Shape, _: None, values: Tensor, table: Tensor) -> Tensor:
    zeros = torch.zeros(shape, dtype=torch.float64, device="cpu").reshape(-1)
    return zeros.index_add(0, table.reshape(-1).long(), values.reshape(-1)).reshape(shape)


def assemble(shape: Shape, layouts: tuple[Layout, ...], *pieces: Tensor) -> Tensor:
    tables = [positions(x.shape, where).reshape(-1) for x, where in zip(pieces, layouts)]
    values = torch.cat([x.reshape(-1) for x in pieces])
    return scatter(shape, None, values, torch.from_numpy(np.concatenate(tables)))


def cholesky(matrix: Tensor) -> Tensor:
    factor, failed = torch.linalg.cholesky_ex(matrix)
    return factor if factor.requires_grad else factor.masked_fill(failed[:, None, None] > 0, np.nan)


def inverse(matrix: Tensor) -> Tensor:
    result, failed = torch.linalg.inv_ex(matrix)
    return result if result.requires_grad else result.masked_fill(failed[:, None, None] > 0, np.nan)


class SignedLogDeterminant(torch.autograd.Function):
    """The sign and log |det| of each matrix. Its derivative shares the matrix's one inverse."""

    @staticmethod
    def forward(matrix: Tensor) -> Tensor:
        return torch.stack(tuple(torch.linalg.slogdet(matrix)), 1)[:, :, None]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, seed: Tensor) -> Tensor:
        return seed[:, 1:] * torch.linalg.inv_ex(*ctx.saved_tensors)[0].mT


class Eigendecomposition(torch.autograd.Function):
    """Of symmetric matrices: the eigenvectors as rows, and then a row of the eigenvalues."""

    @staticmethod
    def forward(matrix: Tensor) -> Tensor:
        failed = ~matrix.isfinite().all((1, 2), keepdim=True)
        values, vectors = torch.linalg.eigh(matrix.masked_fill(failed, 0.0))
        return torch.cat([vectors.mT, values[:, None]], 1).masked_fill(failed, np.nan)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx: Any, seed: Tensor) -> Tensor:
        (both,) = ctx.saved_tensors
        rows, values = both[:, :-1], both[:, -1:]
        diagonal = torch.eye(rows.shape[1], dtype=torch.bool, device=rows.device)
        gaps = torch.where(diagonal, 1.0, values - values.mT)
        inner = torch.where(diagonal, seed[:, -1:], rows @ seed[:, :-1].mT / gaps)
        return rows.mT @ inner @ rows
