"""A metric that the user writes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..compiler.ir.algebra import take
from ..compiler.ir.foreign import Untraceable
from ..compiler.tracing.promotion import Promotion
from ..compiler.tracing.tracer import Recording
from ..engine.envelope import Envelope
from ..target.isolation import isolated
from ..target.target import Target
from .geometry import Geometry, Mass, Metric, check_size, from_graph, from_live, verified


def _checked_root(matrix: Tensor, size: int) -> np.ndarray:
    """The Cholesky factor of a valid metric, or the roots of a diagonal one."""
    if matrix.shape not in ((size,), (size, size)):
        raise ValueError(
            f"`metric` must return shape ({size}, {size}) or ({size},), one row for each "
            f"unconstrained coordinate in sorted site order, not {tuple(matrix.shape)}"
        )
    if matrix.dim() == 2 and (matrix - matrix.T).abs().max() > 1e-6 * matrix.abs().max():
        raise ValueError("`metric` returned a matrix that is not symmetric")
    dense = matrix.dim() == 2
    root, failed = (
        torch.linalg.cholesky_ex(matrix) if dense else (matrix.sqrt(), (matrix <= 0).any())
    )
    if failed or not matrix.isfinite().all():
        raise ValueError("`metric` returned a matrix that is not positive definite at the start")
    return root.numpy(force=True)


def _mass(root: np.ndarray) -> Mass:
    every = np.arange(len(root))
    if root.ndim == 1:
        return Mass(sparse.diags_array(root), Envelope.of(every, every), 1 / root)
    first = (root != 0).argmax(1)
    inside = (first[:, None] <= every) & (every < every[:, None])
    return Mass(root, Envelope.of(first, every), np.append(1 / root.diagonal(), root[inside]))


@dataclass(frozen=True, eq=False)
class Custom(Metric):
    """``function`` maps the dict of unconstrained parameters to a matrix, or to its diagonal.

    One that ignores them is a constant metric, and needs no implicit steps.
    """

    function: Callable[[dict[str, Tensor]], Any]
    name = "custom"

    def build(self, target: Target, derivative: str) -> Geometry:
        def matrix(position: Tensor) -> Tensor:
            result = self.function(target.sites.split(position))
            if not isinstance(result, Tensor | np.ndarray | list | tuple):
                raise TypeError(f"`metric` must return a tensor, not {result!r}")
            result = torch.as_tensor(result).double().cpu()
            if target.sites.left_out and result.shape in ((len(kept),), (len(kept),) * 2):
                return result[kept] if result.dim() == 1 else result[kept][:, kept]
            return result

        size, example = target.sites.size, torch.tensor(target.start)
        kept, dtype = torch.from_numpy(target.sites.kept), target.density.dtype
        with isolated(dtype), Promotion(example):
            first = matrix(example)
        root = _checked_root(first, size)
        every, dense = np.arange(size), first.dim() == 2
        check_size(self.name, target, derivative, dense)
        recording, traced = Recording(example, target.position), None
        with suppress(Untraceable), isolated(dtype), recording.running():
            traced = matrix(example)
        traced = None if recording.tracer.frozen else traced
        if traced is not None and not recording.follows(traced):
            return Geometry(self.name, flat=True, mass=_mass(root))
        shape = Envelope.of(np.zeros(size, int) if dense else every, every)
        below = np.tril_indices(size if dense else 0, -1)
        table = np.append(every * (size + 1 if dense else 1), below[0] * size + below[1])

        def values(position: Tensor) -> Tensor:
            with Promotion(position):
                return matrix(position).reshape(-1)[table]

        functions = None
        if traced is not None:
            with suppress(Untraceable):
                functions = from_graph(target, take(recording.read(traced), table), derivative)
        functions = functions or from_live(target, values, shape.entries, derivative)
        return verified(Geometry(self.name, False, *functions, shape), target, derivative)
