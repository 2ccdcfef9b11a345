"""Rules for reductions and scans."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...ir.algebra import apply, concatenate, make, reduce, where
from ...ir.node import Node
from ...ir.views import full, narrow, reshape
from .elementwise import absolute, either, eq, exp, log, logaddexp, ne, power
from .table import RULES, NoRule, rule

Axes = int | Sequence[int] | None


def _axes(x: Node, dim: Axes) -> list[int]:
    listed = [dim] if isinstance(dim, int) else dim or range(len(x.shape))
    return [axis % len(x.shape) for axis in listed] if x.shape else []


def _reduce(op: str, x: Node, dim: Axes = None, keepdim: bool = False, **_: Any) -> Node:
    axes = _axes(x, dim)
    result = reduce(op, x, axes)
    kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(x.shape))
    return reshape(result, kept) if keepdim else result


total, largest = partial(_reduce, "sum"), partial(_reduce, "max")


def _count(x: Node, dim: Axes) -> int:
    return math.prod(x.shape[axis] for axis in _axes(x, dim))


@rule("mean")
def _mean(x: Node, dim: Axes = None, keepdim: bool = False, **_: Any) -> Node:
    return total(x, dim, keepdim) / _count(x, dim)


@rule("var")
def _variance(x: Node, dim: Axes = None, correction: Any = None, keepdim: bool = False) -> Node:
    centred = x - _mean(x, dim, True)
    freedom = _count(x, dim) - (1 if correction is None else correction)
    return total(centred * centred, dim, keepdim) / max(freedom, 0)


@rule("var_mean")
def _variance_and_mean(
    x: Node, dim: Axes = None, correction: Any = None, keepdim: bool = False
) -> list[Node]:
    return [_variance(x, dim, correction, keepdim), _mean(x, dim, keepdim)]


@rule("argmax")
def _argmax(x: Node, dim: int | None = None, keepdim: bool = False) -> Node:
    axes = _axes(x, dim)
    shape = [extent if axis in axes else 1 for axis, extent in enumerate(x.shape)]
    index = np.arange(math.prod(shape)).reshape(shape)
    winners = either(eq(x, largest(x, dim, True)), ne(x, x))
    return -largest(where(winners, -index, -math.inf), dim, keepdim)


@rule("max")
def _max(x: Node, dim: int | None = None, keepdim: bool = False) -> list[Node]:
    return [largest(x, dim, keepdim), *([] if dim is None else [_argmax(x, dim, keepdim)])]


@rule("min")
def _min(x: Node, dim: int | None = None, keepdim: bool = False) -> list[Node]:
    value, *index = _max(-x, dim, keepdim)
    return [-value, *index]


@rule("logsumexp")
def _logsumexp(x: Node, dim: Axes, keepdim: bool = False) -> Node:
    shift = apply("shift", largest(x, dim, True))
    result = log(total(exp(x - shift), dim, keepdim))
    return result + reshape(shift, result.shape)


def _centred(x: Node, dim: int) -> Node:
    """Less its largest entry. An infinite one makes the whole row NaN, as in torch."""
    top = largest(x, dim, True)
    return x - where(eq(top, math.inf), math.nan, apply("shift", top))


@rule("_log_softmax")
def _log_softmax(x: Node, dim: int, half_to_float: bool) -> Node:
    centred = _centred(x, dim)
    return centred - log(total(exp(centred), dim, True))


@rule("_softmax")
def _softmax(x: Node, dim: int, half_to_float: bool) -> Node:
    weights = exp(_centred(x, dim))
    return weights / total(weights, dim, True)


@rule("linalg_vector_norm")
def _norm(x: Node, ord: float = 2, dim: Axes = None, keepdim: bool = False, **_: Any) -> Node:
    if ord <= 0 or math.isinf(ord):
        raise NoRule
    powers = total(power(x if ord == 2 else absolute(x), ord), dim, keepdim)
    return apply("norm", powers) if ord == 2 else power(powers, 1 / ord)


@rule("_cdist_forward")
def _distances(x: Node, y: Node, p: float, compute_mode: Any) -> Node:
    rows = reshape(x, (*x.shape[:-1], 1, x.shape[-1]))
    return _norm(rows - reshape(y, (*y.shape[:-2], 1, *y.shape[-2:])), p, -1)


@rule("cumsum")
def _cumsum(x: Node, dim: int, **_: Any) -> Node:
    if not x.shape or x.shape[dim] == 1:
        return x
    dim %= len(x.shape)
    shape = (math.prod(x.shape[:dim]), x.shape[dim], math.prod(x.shape[dim + 1 :]))
    return reshape(make("cumsum", shape, (reshape(x, shape),)), x.shape)


def _scan(combine: Callable[[Node, Node], Node], x: Node, dim: int, **_: Any) -> Node:
    """A running product by doubling: unlike torch's, its derivatives hold at zeros."""
    length, gap = x.shape[dim] if x.shape else 1, 1
    while gap < length:
        rest = combine(narrow(x, dim, 0, length - gap), narrow(x, dim, gap, length - gap))
        x, gap = concatenate([narrow(x, dim, 0, gap), rest], dim), 2 * gap
    return x


@rule("prod")
def _product(x: Node, dim: int | None = None, keepdim: bool = False, **_: Any) -> Node:
    shape = total(x, dim, keepdim).shape
    if dim is None or not x.shape:
        x, dim = reshape(x, (x.size,)), 0
    if not x.size:
        return full(shape, 1.0)
    return reshape(narrow(_scan(Node.__mul__, x, dim), dim, x.shape[dim] - 1, 1), shape)


@rule("any")
def _any(x: Node, dim: Axes = None, keepdim: bool = False) -> Node:
    """Unlike ``sum``, it takes an empty list to mean no axes."""
    return ne(x, 0.0) if dim == [] else largest(ne(x, 0.0), dim, keepdim)


RULES.update(
    sum=total,
    amax=largest,
    amin=lambda x, *args, **kwargs: -largest(-x, *args, **kwargs),
    argmin=lambda x, *args, **kwargs: _argmax(-x, *args, **kwargs),
    std=lambda *args, **kwargs: apply("sqrt", _variance(*args, **kwargs)),
    all=lambda x, *args, **kwargs: eq(_any(eq(x, 0.0), *args, **kwargs), 0.0),
    _is_all_true=lambda x: eq(largest(eq(x, 0.0)), 0.0),
    cumprod=partial(_scan, Node.__mul__),
    logcumsumexp=partial(_scan, logaddexp),
    _logcumsumexp=partial(_scan, logaddexp),
)
