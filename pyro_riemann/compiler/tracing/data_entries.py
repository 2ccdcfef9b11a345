"""Data that share a tensor with latents, as after ``obs_mask`` or in a design matrix.

Such a tensor is computed in float64, where 0.7 * 10 falls short of 7. So its data entries are also
computed in their own dtype, in a twin that has NaN for the others. Whatever compares, rounds or
casts the tensor takes those entries from the twin.
"""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .calls import mapped, storage_of, tensors_in, whole_storage

# These put entries of several tensors side by side.
_MERGING = "cat concat concatenate stack hstack vstack column_stack where setitem copy index_put"
_MERGING += " masked_fill masked_scatter index_copy scatter"
# An entry of their result is NaN if any entry that it is computed from is.
_CARRYING = "add sub rsub mul div truediv rdiv rtruediv neg abs square sqrt exp log log1p log10 sum"
_CARRYING += " mean cumsum diff matmul getitem gather index_select reshape flatten contiguous clone"
_CARRYING += " repeat flip roll float to"
_DECIDING = "lt le gt ge eq ne long int short bool floor ceil round trunc floordiv floor_divide mod"
_DECIDING += " remainder bucketize searchsorted isin"
MERGING, CARRYING, DECIDING = (frozenset(x.split()) for x in (_MERGING, _CARRYING, _DECIDING))


def _like(whole: Tensor, tensor: Tensor) -> Tensor:
    return whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


class DataEntries:
    """The twins of one run's tensors, by storage. ``follows`` tells those that hold any latent."""

    def __init__(self, follows: Callable[[Tensor], bool]) -> None:
        self._follows = follows
        self.twins: weakref.WeakKeyDictionary[Any, Tensor] = weakref.WeakKeyDictionary()

    def _twin(self, value: Any) -> Tensor | None:
        known = self.twins and isinstance(value, Tensor) and value.is_floating_point()
        whole = (
            self.twins.get(storage_of(value)) if known and storage_of(value) is not None else None
        )
        return None if whole is None else _like(whole, value)

    def restored(self, value: Any) -> Any:
        """A tensor with its data entries as their own dtype gives them."""
        twin = self._twin(value)
        return value if twin is None else torch.where(twin.isnan(), value, twin.double())

    def _replayed(self, op: Any, name: str, args: Any, kwargs: Any, dtype: Any) -> Any:
        """The call on the twins, or None if it cannot be followed or keeps no data."""
        latent = [x for x in tensors_in((args, kwargs)) if self._follows(x)]
        mixed = (
            name in MERGING or name in CARRYING and any(self._twin(x) is not None for x in latent)
        )
        if not mixed or "out" in kwargs or not all(x.is_floating_point() for x in latent):
            return None

        replaced = set(map(id, latent))

        def stand_in(value: Any) -> Any:
            if id(value) not in replaced:
                return value
            twin = self._twin(value)
            shape, device = value.shape, value.device
            return (
                torch.full(shape, torch.nan, dtype=dtype, device=device) if twin is None else twin
            )

        args, kwargs = mapped(stand_in, (args, kwargs))
        with torch.no_grad():
            result = op(*args, **kwargs)
        return args[0] if result is None else result

    def follow(self, op: Any, name: str, args: Any, kwargs: Any, result: Any, dtype: Any) -> None:
        """Note a call whose ``result`` is new or written to, and stands for this narrow dtype."""
        if not (
            isinstance(result, Tensor)
            and result.is_floating_point()
            and result.layout == torch.strided
        ):
            return
        twin = self._replayed(op, name, args, kwargs, dtype)
        if (own := self._twin(result)) is not None:
            if twin is None:
                own.fill_(torch.nan)
        elif twin is not None and twin.dtype == dtype and not twin.isnan().all():
            whole = torch.full(
                whole_storage(result).shape, torch.nan, dtype=dtype, device=twin.device
            )
            self.twins[storage_of(result)] = whole
            _like(whole, result).copy_(twin)
