"""A graph holds only float64. This is what integer and boolean dtypes add to an op's meaning."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ...ir.algebra import apply
from ...ir.node import Node
from .elementwise import ne
from .movement import Mask
from .table import RULES, NoRule

# These convert their input to ``dtype`` before they accumulate.
_ACCUMULATORS = ("sum", "prod", "cumsum", "cumprod")


def cast(x: Node, dtype: torch.dtype) -> Node:
    """Narrow floats keep their precision. Narrow integers wrap around, as torch's do."""
    if dtype.is_floating_point:
        return x
    if dtype == torch.bool:
        return ne(x, 0.0)
    whole, limits = apply("trunc", x), torch.iinfo(dtype)
    if limits.bits == 64:
        return whole
    return whole - apply("floor_divide", whole - limits.min, 2.0**limits.bits) * 2.0**limits.bits


def typed_rule(
    name: str, args: Sequence[Any], inputs: list[Any], options: Mapping[str, Any]
) -> Any:
    """An op's rule on ``inputs``, which are its ``args`` with nodes for tensors."""
    if name.startswith("bitwise_") and any(
        getattr(x, "dtype", type(x)) not in (torch.bool, bool) for x in args
    ):
        raise NoRule
    if name in ("index", "index_put", "_index_put_impl"):
        inputs[1] = [
            Mask(node) if node is not None and index.dtype in (torch.bool, torch.uint8) else node
            for node, index in zip(inputs[1], args[1])
        ]
    if name in _ACCUMULATORS and options.get("dtype"):
        inputs[0] = cast(inputs[0], options["dtype"])
    return RULES[name](*inputs, **options)
