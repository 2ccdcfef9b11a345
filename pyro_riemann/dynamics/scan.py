"""A loop that is traced once, however long it is."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree

from ..compiler.embedding import embedded
from ..compiler.ir.foreign import Untraceable
from ..compiler.ir.node import variable
from ..compiler.ir.recurrence import recurrence
from ..compiler.ir.views import narrow, reshape
from ..compiler.tracing.closures import Traced, unobserved
from .steps import check_pure, traced

Step = Callable[[Any, Any], tuple[Any, Any]]


class _Tree:
    """Nested tuples, lists and dicts, as the ``tensors`` among their leaves. None is no tensor."""

    def __init__(self, value: Any) -> None:
        leaves, structure = _pytree.tree_flatten(value)
        self.layout = structure, [x is None for x in leaves]
        self.tensors = [torch.as_tensor(x) for x in leaves if x is not None]

    def of(self, tensors: Any) -> Any:
        (structure, absent), given = self.layout, iter(tensors)
        return _pytree.tree_unflatten([None if x else next(given) for x in absent], structure)


def _length(xs: _Tree, length: int | None) -> int:
    lengths = {int(x.shape[0]) if x.dim() else 0 for x in xs.tensors} | {length} - {None}
    if len(lengths) != 1 or not isinstance(count := lengths.pop(), int) or count < 1:
        shapes = [tuple(x.shape) for x in xs.tensors]
        raise ValueError(
            "`scan` needs one positive length, from `length` or the first axes of `xs`. "
            f"It got length={length!r} and the shapes {shapes}"
        )
    return count


def _pair(result: Any) -> tuple[_Tree, _Tree]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("the `step` of `scan` must return a pair: the next carry, and y or None")
    return _Tree(result[0]), _Tree(result[1])


def _in_python(step: Step, carry: _Tree, xs: _Tree, length: int) -> tuple[Any, Any]:
    ys = []
    for i in range(length):
        carry, y = _pair(step(carry.of(carry.tensors), xs.of(x[i] for x in xs.tensors)))
        ys.append(y.tensors)
    return carry.of(carry.tensors), y.of(map(torch.stack, zip(*ys)))


def _as_result(start: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """A start such as 0 takes the shape, and the kind of dtype, that a step gives it."""
    if start.dim() > len(shape) or any(
        n not in (1, m) for n, m in zip(start.shape[::-1], shape[::-1])
    ):
        raise Untraceable("its carry changes shape")
    if not start.is_floating_point():
        start = start.to(torch.get_default_dtype() if dtype.is_floating_point else dtype)
    return start.expand(shape)


def _is_steady(trace: Traced, states: list[Tensor]) -> bool:
    return all(
        x.shape == node.shape
        and (x.dtype == dtype or x.is_floating_point() and dtype.is_floating_point)
        for x, node, dtype in zip(states, trace.results, trace.dtypes)
    )


def _compiled(step: Step, carry: _Tree, xs: _Tree, length: int) -> tuple[Any, Any]:
    count, outputs = len(carry.tensors), list[_Tree]()

    def flat(*tensors: Tensor) -> list[Tensor]:
        following, y = _pair(step(carry.of(tensors[:count]), xs.of(tensors[count:])))
        if following.layout != carry.layout:
            raise Untraceable("its carry changes structure")
        outputs.append(y)
        return following.tensors + y.tensors

    states, firsts = carry.tensors, [x[0] for x in xs.tensors]
    for _ in range(count + 1):  # one state may broaden another in each round
        trace = traced(flat, states + firsts)
        if _is_steady(trace, states):
            break
        states = [*map(_as_result, states, (x.shape for x in trace.results), trace.dtypes)]
    if not (_is_steady(trace, states) and states + firsts and sum(x.size for x in trace.results)):
        raise Untraceable("its carry changes, or it has nothing to compute")
    with unobserved():
        variables, rows = trace.arguments[:count], trace.arguments[count:]
        starts = {x: variable(f"start {i}", x.shape) for i, x in enumerate(variables)}
        arrays = {x: variable(f"rows {i}", (length, *x.shape)) for i, x in enumerate(rows)}
        nodes = recurrence(starts, arrays, trace.results, length)
        nodes[:count] = [reshape(narrow(x, 0, length - 1, 1), x.shape[1:]) for x in nodes[:count]]
    inputs = dict(zip([*starts.values(), *arrays.values()], states + xs.tensors))
    results = embedded(nodes, inputs | trace.captured)
    results = [x if k.is_floating_point else x.to(k) for x, k in zip(results, trace.dtypes)]
    check_pure(flat, trace, results[:count] + [x[-1] for x in xs.tensors], "the `step` of `scan`")
    return carry.of(results[:count]), outputs[-1].of(results[count:])


def scan(step: Step, init: Any, xs: Any = None, length: int | None = None) -> tuple[Any, Any]:
    """Run ``carry, y = step(carry, x)`` from ``init``, for each x along the first axis of ``xs``.

    Returns the last carry and the stacked ys. Each may be nested tuples, lists and dicts of tensors
    or None. A step that branches on its values, or has sample sites, runs as a Python loop.
    """
    carry, rows = _Tree(init), _Tree(xs)
    count = _length(rows, length)
    with suppress(Untraceable):
        return _compiled(step, carry, rows, count)
    return _in_python(step, carry, rows, count)
