"""How aten ops become nodes: by a rule, else by torch's decomposition, else as a call to torch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ....private.of_torch import core_decompositions, decompositions_of, name_of
from ..calls import whole_storage
from . import convolution, elementwise, linear_algebra, movement, order, reductions
from .table import RULES, NoRule

__all__ = [
    "RULES",
    "NoRule",
    "convolution",
    "decomposition",
    "elementwise",
    "linear_algebra",
    "movement",
    "order",
    "reductions",
]

_MORE = (
    "native_layer_norm native_batch_norm native_group_norm elu leaky_relu gelu hardtanh "
    "special_ndtr _euclidean_dist _adaptive_avg_pool2d"
)


def _determinant(matrix: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """torch's own has no finite third derivative."""
    sign, magnitude, *factorisation = torch.ops.aten._linalg_slogdet(matrix)
    return sign * magnitude.exp(), *factorisation


def _strided_scatter(x: torch.Tensor, source: torch.Tensor, *place: Any) -> torch.Tensor:
    """It addresses the storage of ``x``, which a call to torch would not be given."""
    whole = whole_storage(x).clone()
    result = whole.as_strided(x.shape, x.stride(), x.storage_offset())
    result.as_strided(*place).copy_(source)
    return result


def _strided_copy(x: torch.Tensor, stride: list[int]) -> torch.Tensor:
    """torch's decompositions use this op, which has no derivative."""
    return x.new_empty_strided(x.shape, stride).copy_(x)


def _copy_of_view(view: Any, x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """Unlike ``view`` itself, its copying form takes any layout."""
    results = view(x.contiguous() if view is torch.ops.aten.view else x, *args, **kwargs)
    copy = partial(torch.clone, memory_format=torch.contiguous_format)
    return copy(results) if isinstance(results, torch.Tensor) else list(map(copy, results))


_CORE = core_decompositions()
_ATTENTION = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default


def _attention(
    query: Any, key: Any, value: Any, dropout: float = 0.0, is_causal: bool = False, **options: Any
) -> tuple[torch.Tensor, torch.Tensor]:
    """torch's own gives the weights, where the op gives the logarithms of their sums."""
    output = _CORE[_ATTENTION](query, key, value, dropout, is_causal, **options)[0]
    key = key.repeat_interleave(query.shape[-3] // key.shape[-3], -3)
    scores = query @ key.mT * (options.get("scale") or query.shape[-1] ** -0.5)
    if options.get("attn_mask") is not None:
        scores = scores + options["attn_mask"]
    if is_causal:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:]).triu(1) > 0, -torch.inf)
    return output, scores.logsumexp(-1).nan_to_num(torch.nan, torch.inf, 0.0)


_DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    torch.ops.aten._linalg_det.default: _determinant,
    torch.ops.prims.copy_strided.default: _strided_copy,
    torch.ops.aten.as_strided_scatter.default: _strided_scatter,
    **_CORE,
    _ATTENTION: _attention,
    **decompositions_of([getattr(torch.ops.aten, name) for name in _MORE.split()]),
}


def decomposition(op: Any) -> Callable[..., Any] | None:
    """The op in terms of simpler ones."""
    if torch.Tag.view_copy in op.tags:
        return partial(_copy_of_view, getattr(torch.ops.aten, name_of(op).removesuffix("_copy")))
    # Inside another decomposition, an op such as `matmul` arrives whole.
    composite = op.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)
    return _DECOMPOSITIONS.get(op, op.decompose if composite else None)
