"""Records that Python fills in and Numba code reads through one pointer.

Passing a record costs one register, and its arrays are bare pointers with no reference counts or
bounds. That keeps both the engine's first compilation and its inner loops short. A subclass
extends its parent's layout, so native code can take it wherever it expects the parent.
"""

import hashlib
import typing
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import extending, types

from ..private.of_numba import AttributeTemplate

Reals = Annotated[np.ndarray, types.CPointer(types.float64)]
Integers = Annotated[np.ndarray, types.CPointer(types.int64)]

# Numba's cache watches only the file that defines a function. With this in the name of every
# record type, a change to any file of the engine invalidates it.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(_SOURCES).hexdigest()[:8]


class StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(f"{name}_{_VERSION}")

    def can_convert_to(self, context: Any, other: Any) -> Any:
        extends = isinstance(other, StructType) and (
            list(other.fields.items()) == list(self.fields.items())[: len(other.fields)]
        )
        return context.can_convert(types.int32, types.int64) if extends else None


def native_type(annotation: Any) -> Any:
    if typing.get_origin(annotation) is Annotated:
        return annotation.__metadata__[0]
    return {int: types.int64, float: types.float64}.get(annotation) or annotation.native


class Struct:
    """Annotate the fields as int, float, Reals, Integers or another Struct. They start at zero."""

    native: ClassVar[StructType]
    _slots: ClassVar[dict[str, tuple[int, bool]]]

    def __init_subclass__(cls) -> None:
        hints = typing.get_type_hints(cls, include_extras=True)
        fields = {k: native_type(v) for k, v in hints.items() if k not in ("native", "_slots")}
        cls.native = StructType(cls.__name__, fields)
        cls._slots = {k: (i, v == types.float64) for i, (k, v) in enumerate(fields.items())}

    def __init__(self, **fields: Any) -> None:
        words = np.zeros(len(self._slots), np.int64)
        self.__dict__.update(_words=(words, words.view(np.float64)), pointer=words.ctypes.data)
        for name, value in fields.items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        slot, real = self._slots[name]
        if isinstance(value, Struct | np.ndarray):
            self.__dict__[name] = value  # keeps its memory alive
            value = value.pointer if isinstance(value, Struct) else value.ctypes.data
        self.__dict__["_words"][real][slot] = value

    def __getattr__(self, name: str) -> Any:
        if name not in self._slots:
            raise AttributeError(name)
        slot, real = self._slots[name]
        return self.__dict__["_words"][real][slot].item()


extending.register_model(StructType)(extending.models.OpaqueModel)


@extending.infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.fields.get(name)


def _field(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    word = ir.IntType(64)
    slot = builder.gep(
        builder.bitcast(pointer, word.as_pointer()), [word(list(struct.fields).index(name))]
    )
    return builder.bitcast(slot, context.get_value_type(struct.fields[name]).as_pointer())


@extending.lower_getattr_generic(StructType)
def _load(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    return builder.load(_field(context, builder, struct, pointer, name))


@extending.lower_setattr_generic(StructType)
def _store(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, given = signature.args
    value = context.cast(builder, args[1], given, struct.fields[name])
    builder.store(value, _field(context, builder, struct, args[0], name))


@extending.lower_cast(StructType, StructType)
def _as_parent(context: Any, builder: Any, source: Any, target: Any, pointer: Any) -> Any:
    return pointer
