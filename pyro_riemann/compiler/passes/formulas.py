"""The derivative of one op. ``torch.func`` takes it, and the tracer turns it back into a graph.

A formula holds no data, so it is derived once for all the nodes of its kind.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...private.of_torch import without_func_transforms
from ..ir.algebra import rebuild
from ..ir.evaluation import value_of
from ..ir.foreign import Untraceable
from ..ir.node import Node, ancestors, constant, intern, number, variable
from ..ir.ops import POINTWISE
from ..ir.strides import Shape
from ..ir.views import broadcast
from ..tracing.rules.elementwise import power
from ..tracing.tracer import Tracer

# Ops that take several torch calls, whose intermediate results autograd may save.
_COMPOSITE = ("pow", "norm", "foreign")
# Their formulas depend on the value of an exponent or an order.
_SPECIALISED = ("pow", "polygamma")
_KEPT_FORMULAS = 512
# An op is run once on made-up operands, from the first of these ranges that it takes. They make a
# matrix regular, and as integers they are zeros, which index anything, or ones, as pivots must be.
_EXAMPLE_RANGES = ((0.1, 0.9), (1.1, 1.9))


class _Formula(NamedTuple):
    """``slopes`` follow from a ``node`` on stand-ins and its ``seed``, by way of some ``steps``."""

    node: Node
    seed: Node
    slopes: list[Node]
    steps: Sequence[Node]


class _Replay:
    """A node as a torch function of some of its arguments, telling a tracer what each tensor is."""

    def __init__(self, node: Node, chosen: Sequence[int], bounds: tuple[float, float]) -> None:
        self.tracer, self._node, self._chosen = Tracer(), node, chosen
        self._uniform = partial(np.random.default_rng(0).uniform, *bounds)

    def example(self, node: Node) -> Tensor:
        if not node.stage:
            return value_of(node, [self.example(arg) for arg in node.args])
        return self._label(torch.from_numpy(self._uniform(node.shape)), node)

    def _label(self, tensor: Tensor, node: Node) -> Tensor:
        # Binding part of a storage reads the rest, which torch.func must not wrap.
        with without_func_transforms():
            self.tracer.bind(torch.func.debug_unwrap(tensor), node)
        return tensor

    def __call__(self, *tensors: Tensor) -> Tensor:
        node, given = self._node, dict(zip(self._chosen, tensors))
        args = [given[i] if i in given else self.example(x) for i, x in enumerate(node.args)]
        if node.op == "where":
            args[0] = self._label(args[0].detach() != 0, node.args[0])
        with self.tracer if node.op in _COMPOSITE else nullcontext():
            return self._label(value_of(node, args), node)


def _pulled(replay: _Replay, operands: Sequence[Node], seed: Node, batch: Shape) -> Any:
    """Only reverse mode is used, since torch's nested forward mode is wrong for several ops."""
    with torch.inference_mode(False), torch.enable_grad():
        pull = torch.func.vjp(replay, *map(replay.example, operands))[1]
        tensor = replay.example(seed)
        with replay.tracer:
            return (torch.func.vmap(pull) if batch else pull)(tensor)


def _derived(node: Node, chosen: tuple[int, ...], batch: Shape) -> _Formula:
    seed = variable("formula's seed", batch + node.shape)
    for bounds in _EXAMPLE_RANGES:
        replay = _Replay(node, chosen, bounds)
        try:
            results = _pulled(replay, [node.args[i] for i in chosen], seed, batch)
            break
        except (RuntimeError, IndexError) as error:
            if bounds == _EXAMPLE_RANGES[-1]:
                raise Untraceable(f"torch cannot differentiate it: {error}") from error
    if replay.tracer.frozen:
        raise Untraceable("one of its derivatives depends on a value read in Python")
    slopes = [replay.tracer.read(result) for result in results]
    return _Formula(node, seed, slopes, [x for x in ancestors(slopes, [node]) if x.stage])


_remembered = lru_cache(_KEPT_FORMULAS)(_derived)


def _on_stand_ins(node: Node) -> Node:
    """The same op on variables. A pointwise one has a single entry."""
    is_pointwise = node.op in POINTWISE

    def stand_in(index: int, arg: Node) -> Node:
        if node.op in _SPECIALISED and (known := number(arg)) is not None:
            return constant(known)
        if node.op == "foreign" and not arg.stage:
            return arg
        return variable(f"operand {index}", () if is_pointwise else arg.shape)

    args = tuple([stand_in(*pair) for pair in enumerate(node.args)])
    return intern(node.op, () if is_pointwise else node.shape, args, node.attr)


def by_formula(node: Node, seed: Node, chosen: Sequence[int], batch: Shape) -> list[Node]:
    """The cotangents of the ``chosen`` arguments, from the node's. All have the ``batch`` first."""
    derive: Any = _derived if node.op == "foreign" else _remembered
    formula = derive(_on_stand_ins(node), tuple(chosen), () if node.op in POINTWISE else batch)
    new = {formula.node: node, formula.seed: seed}
    new.update((x, arg) for x, arg in zip(formula.node.args, node.args) if x.stage)
    for step in formula.steps:
        if step not in new:
            args = [new.get(arg, arg) for arg in step.args]
            # Among an array of exponents some may have come down to 0.
            is_lowered = step.op == "pow" and not args[1].stage and number(args[1]) is None
            new[step] = power(*args) if is_lowered else rebuild(step, args)
    slopes = zip(formula.slopes, chosen)
    return [broadcast(new.get(x, x), batch + node.args[i].shape) for x, i in slopes]
