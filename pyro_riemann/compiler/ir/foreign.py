"""Ops that have no rule, and so are calls into torch."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...private.of_torch import pytree


class Untraceable(Exception):
    """The function does something that a fixed graph cannot express."""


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
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        try:
            results = pytree.tree_leaves(self.op(*args, **kwargs))
        except torch.linalg.LinAlgError:
            if any(x.requires_grad for x in tensors):
                raise
            return torch.full((size,), torch.nan, dtype=torch.float64)
        return torch.cat(
            [as_real(x.resolve_conj()).reshape(-1).double() for x in results if x is not None]
        )
