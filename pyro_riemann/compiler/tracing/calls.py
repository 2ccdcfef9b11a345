"""What a call of torch's Python API does with the tensors that it is given."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ...private.of_torch import has_storage, without_function_modes

# These read no value. A property that gives a tensor gives a view, and printing changes nothing.
READS_METADATA = frozenset(
    [
        "__get__",
        "__set__",
        "__len__",
        "__hash__",
        "__repr__",
        "__dir__",
        "size",
        "dim",
        "ndimension",
        "numel",
        "nelement",
        "stride",
        "storage_offset",
        "get_device",
        "is_floating_point",
        "is_complex",
        "is_contiguous",
        "is_conj",
        "is_neg",
        "is_signed",
        "is_same_size",
        "is_inference",
        "has_names",
        "register_hook",
        "retain_grad",
        "requires_grad_",
        "grad",
        "backward",
    ]
)
# These read only shapes and dtypes.
READS_DTYPE = frozenset(["result_type", "element_size"])
# These return views of each argument, and never mix them.
ALIASING = frozenset(["broadcast_tensors", "atleast_1d", "atleast_2d", "atleast_3d"])
_SPARSE = {torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc}


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)
    elif isinstance(value, slice):
        yield from tensors_in((value.start, value.stop, value.step))


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)([mapped(function, x) for x in value])
    if type(value) is dict:
        return {key: mapped(function, x) for key, x in value.items()}
    return function(value)


def storage_of(value: Any) -> Any:
    """The memory that a tensor shares with its views, under any of ``torch.func``'s wrappers."""
    if not isinstance(value, Tensor):
        return None
    with without_function_modes():
        plain = torch.func.debug_unwrap(value)
        if plain.layout in _SPARSE:
            plain = plain._values() if plain.is_sparse else plain.values()
        return plain.untyped_storage() if has_storage(plain) else None


def whole_storage(tensor: Tensor) -> Tensor:
    """All the memory that a tensor views, as a vector."""
    return tensor.as_strided((storage_of(tensor).nbytes() // tensor.element_size(),), (1,), 0)


def writes_in_place(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")
