"""The instructions for one entry of each pointwise op."""

from collections.abc import Callable

from ..ir.ops import OPS, Code
from . import elementary
from .body import Body
from .libraries import exported

_VECTORISED = {"exp": elementary.exp, "expm1": elementary.expm1, "log": elementary.log}
_BINARY = ("pow", "atan2")

DECLARATIONS = "\n".join(
    f"declare double @{op.code.text}({'double, ' * (name in _BINARY)}double) "
    "memory(none) nounwind willreturn"
    for name, op in OPS.items()
    if op.code and op.code.source == "libm"
)


def _floor_divide(body: Body, x: str, y: str) -> str:
    """One less than the rounded quotient's floor, if the exact remainder has the wrong sign."""
    floor = instruction(body, "floor", [instruction(body, "quotient", [x, y])])
    minus = body.emit(f"fneg double {floor}")
    rest = body.emit(f"call double @llvm.fma.f64(double {minus}, double {y}, double {x})")
    sign = body.emit(f"call double @llvm.copysign.f64(double 1.0, double {y})")
    over = body.emit(f"fcmp olt double {body.emit(f'fmul double {rest}, {sign}')}, 0.0")
    return body.emit(f"fsub double {floor}, {body.emit(f'uitofp i1 {over} to double')}")


def _shift(body: Body, x: str) -> str:
    finite = body.emit(f"call i1 @llvm.is.fpclass.f64(double {x}, i32 504)")
    return body.emit(f"select i1 {finite}, double {x}, double 0.0")


def _where(body: Body, condition: str, x: str, y: str) -> str:
    test = body.emit(f"fcmp une double {condition}, 0.0")
    return body.emit(f"select i1 {test}, double {x}, double {y}")


# The other ops with code of their own have been expanded by now.
_OWN: dict[str, Callable[..., str]] = {
    "floor_divide": _floor_divide,
    "shift": _shift,
    "where": _where,
}


def instruction(body: Body, op: str, values: list[str]) -> str:
    operands = ", ".join(f"double {value}" for value in values)
    if op in _VECTORISED and body.looped:
        return _VECTORISED[op](body, values[0])
    match OPS[op].code:
        case Code("instruction", text):
            return body.emit(text.format(*values))
        case Code("predicate", predicate):
            test = body.emit(f"fcmp {predicate} double {values[0]}, {values[1]}")
            return body.emit(f"select i1 {test}, double 1.0, double 0.0")
        case Code("intrinsic", name):
            return body.emit(f"call double @llvm.{name}.f64({operands})")
        case Code("libm", name):
            return body.emit(f"call double @{name}({operands})")
        case Code("scipy", name):
            function = exported("special.cython_special", name)
            return body.emit(f"call double {function}({operands}, i32 0)")
    return _OWN[op](body, *values)
