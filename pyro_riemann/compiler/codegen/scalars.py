"""The instructions for one entry of each pointwise op."""

from . import elementary
from .body import Body
from .libraries import exported

_ARITHMETIC = {
    "add": "fadd contract double {0}, {1}",
    "mul": "fmul contract double {0}, {1}",
    "square": "fmul contract double {0}, {0}",
    "reciprocal": "fdiv double 1.0, {0}",
    "quotient": "fdiv double {0}, {1}",
    "shift": "select i1 {finite}, double {0}, double 0.0",
}
_PREDICATES = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}
_INTRINSICS = {
    "sqrt": "sqrt",
    "norm": "sqrt",
    "magnitude": "fabs",
    "floor": "floor",
    "trunc": "trunc",
    "round": "roundeven",
}
_VECTORISED = {"exp": elementary.exp, "expm1": elementary.expm1, "log": elementary.log}
_SCIPY = {"digamma": "psi", "erfinv": "erfinv", "log_ndtr": "log_ndtr"}
_C_LIBRARY = "exp expm1 log log1p sin cos tan asin acos atan sinh cosh asinh acosh atanh erf erfc"

DECLARATIONS = "\n".join(
    [
        f"declare double @{name}(double) memory(none) nounwind willreturn"
        for name in (*_C_LIBRARY.split(), "lgamma")
    ]
    + [
        f"declare double @{name}(double, double) memory(none) nounwind willreturn"
        for name in ("pow", "atan2")
    ]
)


def _floor_divide(body: Body, x: str, y: str) -> str:
    """One less than the rounded quotient's floor, if the exact remainder has the wrong sign."""
    floor = instruction(body, "floor", [instruction(body, "quotient", [x, y])])
    minus = body.emit(f"fneg double {floor}")
    rest = body.emit(f"call double @llvm.fma.f64(double {minus}, double {y}, double {x})")
    sign = body.emit(f"call double @llvm.copysign.f64(double 1.0, double {y})")
    over = body.emit(f"fcmp olt double {body.emit(f'fmul double {rest}, {sign}')}, 0.0")
    return body.emit(f"fsub double {floor}, {body.emit(f'uitofp i1 {over} to double')}")


def instruction(body: Body, op: str, values: list[str]) -> str:
    operands = ", ".join(f"double {value}" for value in values)
    if op == "shift":
        finite = body.emit(f"call i1 @llvm.is.fpclass.f64({operands}, i32 504)")
        return body.emit(_ARITHMETIC[op].format(*values, finite=finite))
    if op in _ARITHMETIC:
        return body.emit(_ARITHMETIC[op].format(*values))
    if op in _PREDICATES:
        test = body.emit(f"fcmp {_PREDICATES[op]} double {values[0]}, {values[1]}")
        return body.emit(f"select i1 {test}, double 1.0, double 0.0")
    if op == "where":
        test = body.emit(f"fcmp une double {values[0]}, 0.0")
        return body.emit(f"select i1 {test}, double {values[1]}, double {values[2]}")
    if op == "floor_divide":
        return _floor_divide(body, *values)
    if op in _INTRINSICS:
        return body.emit(f"call double @llvm.{_INTRINSICS[op]}.f64({operands})")
    if op in _VECTORISED and body.looped:
        return _VECTORISED[op](body, values[0])
    if op in _SCIPY:
        return body.emit(
            f"call double {exported('special.cython_special', _SCIPY[op])}({operands}, i32 0)"
        )
    return body.emit(f"call double @{op}({operands})")
