"""Derivatives in which zero times anything is zero.

A branch that is not taken, a masked row or an impossible state gets a cotangent of exactly zero.
If its own derivative has overflowed or is NaN, plain multiplication would spoil the whole gradient.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...private.of_torch import TorchDispatchMode, name_of
from ..ir.algebra import apply, rebuild, where
from ..ir.loop import scan
from ..ir.node import Node, ancestors, number
from ..ir.ops import COMPARISONS
from ..tracing.rules.elementwise import eq

_MOVES = ("view", "take", "sum", "cumsum", "max", "scatter", "assemble", "square")


def _leaves_gaps(node: Node) -> bool:
    """Whether some of the zeros with which a node starts may stay, whatever its labels."""
    return node.op == "scatter" or sum(arg.size for arg in node.args) < node.size


class _Kinds:
    """Which nodes may hold a zero that hides something, and which may hold what it hides.

    Nothing is known of a scan's entries, nor of the variables that its passes read.
    """

    def __init__(self, order: Sequence[Node], in_a_pass: bool) -> None:
        unknown = {x for x in order if x.op == "scan" or (in_a_pass and x.op == "input")}
        self.zeros, self._logarithms, self.finite = set(unknown), set(unknown), set[Node]()
        for node in (node for node in order if node not in unknown):
            for kind, test in (
                (self.zeros, self._may_be_zero),
                (self.finite, self._is_finite),
                (self._logarithms, self._may_be_log_of_zero),
            ):
                if test(node):
                    kind.add(node)

    def _may_be_zero(self, node: Node) -> bool:
        if node.op == "constant":
            # Counts get the same code whether or not one of them is zero.
            counts = node.size > 1 and (node.array == node.array.round()).all()
            return bool(counts or not node.array.all())
        if node.op == "exp":
            return node.args[0] in self._logarithms
        if node.op == "add":
            return self.zeros.issuperset(node.args)
        if node.op in COMPARISONS or (node.op in ("assemble", "scatter") and _leaves_gaps(node)):
            return True
        if node.op in ("take", "scatter"):
            return node.args[0] in self.zeros
        passes = node.op in ("mul", "matmul", "where", "solve", *_MOVES)
        return passes and not self.zeros.isdisjoint(node.args[node.op in ("where", "solve") :])

    def _is_finite(self, node: Node) -> bool:
        if node.op == "constant":
            return bool(np.isfinite(node.array).all())
        moved = node.op in ("view", "take") and node.args[0] in self.finite
        return moved or node.op in ("input", "shift", *COMPARISONS)

    def _may_be_log_of_zero(self, node: Node) -> bool:
        if node.op == "constant":
            return node not in self.finite
        passes = node.op in ("add", "mul", "where", *_MOVES)
        return node.op in ("log", "log1p", "shift") or (
            passes and not self._logarithms.isdisjoint(node.args)
        )


def with_strong_zeros(
    derivatives: Sequence[Node], values: Sequence[Node] = (), in_a_pass: bool = False
) -> list[Node]:
    """The derivatives, changed only where they would be NaN. Nodes of ``values`` stay."""
    order, kept = ancestors(derivatives), set(ancestors(values))
    kinds, new = _Kinds(order, in_a_pass), dict[Node, Node]()
    for node in order:
        args = [new[arg] for arg in node.args]
        # The operands whose zeros may meet something that is not finite.
        hiding = [
            i
            for i in (
                range(2) if node.op in ("mul", "matmul", "solve") and node not in kept else ()
            )
            if node.args[i] in kinds.zeros and node.args[1 - i] not in kinds.finite
        ]
        if node.op == "matmul":
            # Where the values are finite, whatever is not has been hidden from them.
            for i in hiding:
                args[1 - i] = apply("shift", args[1 - i])
        result = node if tuple(args) == node.args else rebuild(node, args)
        if node.op == "scan" and node not in kept:
            guard = partial(with_strong_zeros, in_a_pass=True)
            result = scan(args, [x.rewritten(guard) for x in node.attr.bodies], node.attr.kinds)
        if node.op == "solve" and 1 in hiding:
            result = apply("shift", result)
        for i in hiding if node.op == "mul" else ():
            result = args[i] if number(args[i]) == 0 else where(eq(args[i], 0.0), 0.0, result)
        new[node] = result
    return [new[node] for node in derivatives]


class StrongZeros(TorchDispatchMode):
    """The same, for a backward pass of torch's autograd whose forward pass was finite."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = name_of(op).rstrip("_")
        if name in ("mm", "mv", "bmm", "dot"):
            args = [x.nan_to_num(0.0, 0.0, 0.0) for x in args]
        pointwise = name == "div" or name.endswith("_backward")
        hiding = args[: 2 if name == "mul" else int(pointwise)]
        zeros = [x == 0 for x in hiding if isinstance(x, Tensor)]
        result = op(*args, **(kwargs or {}))
        if name == "linalg_solve_triangular":
            return result.nan_to_num_(0.0, 0.0, 0.0)
        for zero in zeros if isinstance(result, Tensor) and result.isnan().any() else ():
            if name in ("mul", "div") or zero.shape == result.shape:
                result = torch.where(zero & result.isnan(), 0.0, result)
        return result
