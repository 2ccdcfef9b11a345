"""Torch's private names. ``tests/test_private.py`` states what is expected of each."""

from operator import attrgetter
from typing import Any

import torch
import torch._dynamo  # torch.func imports it on first use, which must not happen under a tracer
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions
from torch.distributions.transforms import _InverseTransform
from torch.overrides import _get_current_function_mode_stack, _pop_mode, _push_mode
from torch.utils import _python_dispatch, _pytree

_core: Any = torch._C

pytree = _pytree
InverseTransform = _InverseTransform
core_decompositions = _core_aten_decompositions_post_autograd
decompositions_of = get_decompositions

TorchDispatchMode = _python_dispatch.TorchDispatchMode
without_dispatch_modes = _python_dispatch._disable_current_modes
without_dispatch = _core._DisableTorchDispatch
without_function_modes = _core.DisableTorchFunction
without_func_transforms = _core._DisableFuncTorch
function_modes, pop_mode, push_mode = _get_current_function_mode_stack, _pop_mode, _push_mode
script_trace, set_script_trace = _core._get_tracing_state, _core._set_tracing_state

has_storage, negated_view = _core._has_storage, torch._neg_view
base_of, version_of = attrgetter("_base"), attrgetter("_version")
name_of, schema_of = attrgetter("_opname"), attrgetter("_schema")

# A transform keeps its inverse under this name, and a distribution whether it validates.
CACHED_INVERSE, VALIDATES = "_inv", "_validate_args"


def may_write(op: Any) -> bool:
    """Also where its schema does not say so, as for a batch norm's running statistics."""
    return _core._SchemaInfo(schema_of(op)).is_mutable()
