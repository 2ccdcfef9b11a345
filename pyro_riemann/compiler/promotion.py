"""Float64 for whatever depends on an input, and the user's own dtypes for everything else."""

import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .calls import ALIASING, READS_METADATA, storage_of, tensors_in

_WIDE = {
    **dict.fromkeys((torch.float32, torch.float16, torch.bfloat16), torch.float64),
    torch.complex64: torch.complex128,
}
_DTYPE = Tensor.dtype.__get__
_CASTS = {
    "float": torch.float32,
    "double": torch.float64,
    "half": torch.float16,
    "bfloat16": torch.bfloat16,
}
# These pick values or compare them, so a Python number must equal data that was made from it.
_SELECTING = frozenset(
    [
        "lt",
        "le",
        "gt",
        "ge",
        "eq",
        "ne",
        "less",
        "less_equal",
        "greater",
        "greater_equal",
        "not_equal",
        "isin",
        "where",
        "clamp",
        "clamp_min",
        "clamp_max",
        "clip",
        "fill",
        "masked_fill",
        "index_fill",
        "scatter",
        "setitem",
        "pad",
        "nan_to_num",
    ]
)
# Operators that write to their left operand, but whose names do not end in one underscore.
_WRITING = frozenset(
    f"__{name}__"
    for name in ["setitem", "iadd", "isub", "imul", "idiv", "itruediv", "ipow", "imod", "ifloordiv"]
)


def _guards(dtype: torch.dtype) -> tuple[float, ...]:
    """The numbers with which torch and Pyro keep a value clear of rounding error."""
    limits = torch.finfo(dtype)
    return limits.eps, 1 - limits.eps, limits.eps - 1, limits.tiny


@lru_cache(1024)
def _as_held(number: float, dtype: torch.dtype) -> float:
    """A number as a tensor of this dtype holds it. A guard becomes float64's, as the value has."""
    for narrow, wide in zip(_guards(dtype), _guards(torch.float64)):
        if number == narrow:
            return wide
    held = torch.tensor(number, dtype=torch.float64, device="cpu").to(dtype).item()
    return held if held and math.isfinite(held) else number


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)([_mapped(function, x) for x in value])
    if type(value) is dict:
        return {key: _mapped(function, x) for key, x in value.items()}
    return function(value)


def _widened(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.to(_WIDE[value.dtype]) if value.dtype in _WIDE else value
    return _WIDE.get(value, value) if isinstance(value, torch.dtype) else value


def _is_inexact(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def _plain_call(op: Any, args: Any, kwargs: Any) -> Any:
    return op(*args, **kwargs)


class Promotion(TorchFunctionMode):
    """Holds each tensor that depends on ``inputs`` in float64, under the dtype that it would have.

    A function then sees the dtypes that it sees in plain torch, and builds and compares its data in
    them. ``call(op, args, kwargs)`` makes each call that takes such a tensor. ``needed`` says
    whether any of them would have had a narrow dtype.
    """

    def __init__(self, *inputs: Tensor, call: Callable[..., Any] = _plain_call) -> None:
        super().__init__()
        self.needed, self._call = False, call
        self._nominal = weakref.WeakKeyDictionary({storage_of(x): x.dtype for x in inputs})
        # A narrow storage that is written to gets a wide copy, and each of its tensors a view.
        self._copies: dict[Any, Tensor] = {}
        self._views: dict[int, tuple[Tensor, Tensor]] = {}
        # Values that have left torch come back as float64 with nothing to show their origin.
        self._has_leaked = False

    def follows(self, tensor: Tensor) -> bool:
        return (storage := storage_of(tensor)) is not None and storage in self._nominal

    def resolve(self, value: Any) -> Any:
        """The tensor that holds this one's values."""
        if not isinstance(value, Tensor) or storage_of(value) not in self._copies:
            return value
        if id(value) not in self._views:
            place = value.shape, value.stride(), value.storage_offset()
            self._views[id(value)] = value, self._copies[storage_of(value)].as_strided(*place)
        return self._views[id(value)][1]

    def _dtype(self, tensor: Tensor) -> torch.dtype:
        dtype = tensor.dtype
        if not (_is_inexact(dtype) and self.follows(tensor)):
            return dtype
        nominal = self._nominal[storage_of(tensor)]
        return nominal.to_complex() if dtype.is_complex else nominal

    def _promoted(self, tensors: Sequence[Tensor]) -> torch.dtype:
        """Torch's rule: the widest dtype, where a tensor with axes outranks one without."""
        best, rank = torch.get_default_dtype(), (False, 0)
        for tensor in tensors:
            if _is_inexact(tensor.dtype):
                dtype = self._dtype(tensor).to_real()
                if (tensor.dim() > 0, dtype.itemsize) > rank:
                    best, rank = dtype, (tensor.dim() > 0, dtype.itemsize)
        return best

    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(op, "__name__", ""), kwargs or {}
        if self._copies:
            args, kwargs = _mapped(self.resolve, (args, kwargs))
        if name in READS_METADATA or name in ALIASING:
            return self._dtype(args[0]) if op == _DTYPE else op(*args, **kwargs)
        tensors = list(tensors_in((args, kwargs)))
        if any(map(self.follows, tensors)):
            plain = self._without_template(op, name, args, kwargs, tensors)
            if plain is not None:
                return self.__torch_function__(plain[0], types, plain[1], kwargs)
        elif not (self._has_leaked and any(x.dtype == torch.float64 for x in tensors)):
            return op(*args, **kwargs)
        if name == "__setitem__" and _is_flag(args[1]) and isinstance(args[2], int | float):
            op = Tensor.masked_fill_  # indexing would read the flag in Python
        return self._promote(op, name, args, kwargs, tensors)

    def _without_template(
        self, op: Any, name: str, args: Any, kwargs: Any, tensors: Sequence[Tensor]
    ) -> tuple[Any, Any] | None:
        """The same call without a tensor that lends it only a shape, a dtype or a device."""
        if name in ("type_as", "to") and len(args) > 1 and isinstance(args[1], Tensor):
            return Tensor.to, (args[0], args[1].device, self._dtype(args[1]), *args[2:])
        if name in ("expand_as", "view_as", "reshape_as") and len(args) > 1:
            return getattr(Tensor, name.removesuffix("_as")), (args[0], args[1].shape)
        makes = name == "new" or name.startswith("new_") or name.endswith("_like")
        if makes and not any(map(self.follows, tensors[1:])):
            blank = torch.empty_like(tensors[0], dtype=self._dtype(tensors[0]))
            if args:
                return op, (blank, *args[1:])
            kwargs["input"] = blank
            return op, args
        return None

    def _promote(self, op: Any, name: str, args: Any, kwargs: Any, tensors: list[Tensor]) -> Any:
        named = [x for x in (*args, *kwargs.values(), _CASTS.get(name)) if type(x) is torch.dtype]
        casts = bool(named) and _is_inexact(named[0])
        nominal = named[0].to_real() if casts else self._promoted(tensors)
        written = list(_written(name, args, kwargs))
        for target in written:
            self._take_over(target)
        # An operand may come back as the result, and is no more an input's for that.
        untouched = [storage_of(x) for x in tensors]
        if nominal in _WIDE or any(x.dtype in _WIDE for x in tensors):
            self.needed, op = True, Tensor.double if name in _CASTS else op
            args, kwargs = _mapped(lambda x: _widened(self.resolve(x)), (args, kwargs))
            if nominal in _WIDE and name.strip("_") in _SELECTING:
                args, kwargs = _mapped(
                    lambda x: _as_held(x, nominal) if isinstance(x, float) else x, (args, kwargs)
                )
        result = self._call(op, args, kwargs)
        if casts and args and result is args[0] and self._dtype(result).to_real() != nominal:
            result = result.clone()
        self._has_leaked |= name in ("numpy", "__array__", "__dlpack__")
        for tensor in tensors_in(result):
            storage = storage_of(tensor)
            if storage is not None and storage not in untouched:
                self._nominal.setdefault(storage, nominal)
        return result

    def _take_over(self, target: Tensor) -> None:
        """Let a tensor hold values that depend on an input."""
        storage, dtype = storage_of(target), target.dtype
        if dtype in _WIDE and storage not in self._copies and target.numel():
            whole = target if target._base is None else target._base
            count = storage.nbytes() // target.element_size()
            self._copies[storage] = _widened(whole.as_strided((count,), (1,), 0))
            storage = storage_of(self._copies[storage])
        if storage is not None:
            self._nominal.setdefault(storage, dtype.to_real())


def _is_flag(index: Any) -> bool:
    return isinstance(index, Tensor) and index.dtype == torch.bool and not index.dim()


def _written(name: str, args: Any, kwargs: Any) -> Iterator[Tensor]:
    if name in _WRITING or name.endswith("_") and not name.endswith("__") or kwargs.get("inplace"):
        yield from tensors_in(args[:1])
    yield from tensors_in(kwargs.get("out"))
