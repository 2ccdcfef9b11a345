"""Rewrites that keep a tail which float64 would round away.

Near 1, a sigmoid has lost what ``1 - p``, ``log1p(-p)`` or ``p < 1`` would need, and near 0 it
underflows. Each of these is taken from the logit instead. Likewise the logarithm of a product of
exponentials is taken from their exponents.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..ir.algebra import apply, rebuild, where
from ..ir.node import Node, ancestors, constant, contents, number
from ..ir.strides import positions
from ..ir.views import broadcast, full
from ..tracing.rules.elementwise import sigmoid, softplus

_EPSILON, _TINY = float(np.finfo(float).eps), float(np.finfo(float).tiny)
# The bounds to which torch clips a sigmoid or a tanh, by the ends that they guard.
_CLIPS = {(0.0, 1.0): (_TINY, _EPSILON, 1 - _EPSILON), (-1.0, 1.0): (_EPSILON - 1, 1 - _EPSILON)}
_POWERS = {"reciprocal": -1.0, "square": 2.0, "sqrt": 0.5}
# A bound that is a multiple of this has so few bits that its sums are exact in any dtype.
_ROUND_NUMBER = 2.0**-8


class _End(NamedTuple):
    """The limit of a node at one end of its logit's range, to within ``slack``."""

    value: Any
    slack: Any = 0.0

    @np.errstate(over="ignore")
    def plus(self, shift: Any) -> _End:
        value = self.value + shift
        cancels = abs(value) <= self.slack
        slack = self.slack + _EPSILON * (abs(shift) + abs(value))
        return _End(np.where(cancels, 0.0, value), np.where(cancels, 0.0, slack))

    def times(self, factor: Any) -> _End:
        value = self.value * factor
        return _End(
            value, self.slack * abs(factor) + 2 * _EPSILON * abs(value) * (abs(factor) != 1)
        )


class _Squashed(NamedTuple):
    """A node that equals start + (end - start) sigmoid(logit)."""

    logit: Node
    start: _End
    end: _End

    def plus(self, shift: Any) -> _Squashed:
        return _Squashed(self.logit, self.start.plus(shift), self.end.plus(shift))

    @property
    def bounds(self) -> tuple[Any, Any]:
        return np.minimum(self.start.value, self.end.value), np.maximum(
            self.start.value, self.end.value
        )

    @property
    def rises_from_zero(self) -> bool:
        low, high = self.bounds
        return bool(np.all((low == 0) & (high > 0)))

    @property
    def outward(self) -> Node:
        """The logit, with the sign under which it grows away from an end at zero."""
        return self.logit * np.where(self.start.value == 0, 1.0, -1.0)

    def log(self) -> Node:
        return np.log(self.bounds[1]) - softplus(-self.outward)


def _values(node: Node) -> Any:
    known = number(node)
    return contents(node) if known is None else np.float64(known)


def _split_constant(node: Node) -> tuple[Any, Node] | None:
    """The finite constant and the other operand of a sum or a product."""
    fixed, other = sorted(node.args, key=lambda arg: arg.stage)
    return None if fixed.stage or not np.isfinite(_values(fixed)).all() else (_values(fixed), other)


def _is_partition(node: Node) -> bool:
    tables = [positions(x.shape, place).ravel() for x, place in zip(node.args, node.attr)]
    return np.array_equal(np.sort(np.concatenate(tables)), np.arange(node.size))


class Tails:
    """Maps a node to its rewritten form, after making these ``replacements`` of constants.

    ``precision`` gives, for nodes that range over an interval, the relative error of its bounds.
    """

    def __init__(self, replacements: Mapping[Node, Node], precision: Mapping[Node, float]) -> None:
        self._new, self._precision = dict(replacements), precision
        self._squashed: dict[Node, _Squashed] = {}
        self._positive: set[Node] = set()
        self._logs: dict[Node, Node] = {}

    def __call__(self, root: Node) -> Node:
        for node in ancestors([root], self._new):
            if node not in self._new:
                self._visit(node)
        return self._new[root]

    def _visit(self, node: Node) -> None:
        args = tuple([self._new[arg] for arg in node.args])
        squashed = self._squash(node) if node.stage else None
        if squashed is not None:
            self._squashed[node] = self._rounded(squashed, self._precision.get(node, 0.0))
        if self._is_positive(node):
            self._positive.add(node)
        better = self._rewritten(node) if node.stage else None
        self._new[node] = better or (node if args == node.args else rebuild(node, args))

    @staticmethod
    def _rounded(squashed: _Squashed, precision: float) -> _Squashed:
        if not precision:
            return squashed
        low, high = squashed.bounds
        inexact = (low % _ROUND_NUMBER != 0) | (high % _ROUND_NUMBER != 0)
        slack = precision * (abs(low) + abs(high)) * inexact
        return _Squashed(squashed.logit, *(_End(x.value, x.slack + slack) for x in squashed[1:]))

    def _passed(self, node: Node) -> Node | None:
        """The branch that a ``where`` always takes. In exact arithmetic, a clip never acts."""
        condition, first, second = node.args
        known = number(self._new[condition])
        if known is not None:
            return first if known else second
        if second in self._squashed and condition.args in ((first, second), (second, first)):
            low, high = self._squashed[second].bounds
            clips = _CLIPS.get((float(low), float(high)), ()) if not np.ndim(low) else ()
            if condition.op in ("lt", "le") and number(first) in clips:
                from_below = condition.args[0] is second
                return second if from_below == (number(first) != clips[-1]) else None
        return None

    def _squash(self, node: Node) -> _Squashed | None:
        if node.op == "sigmoid":
            return _Squashed(self._new[node.args[0]], _End(0.0), _End(1.0))
        if node.op == "tanh":
            return _Squashed(self._new[node.args[0]] * 2.0, _End(-1.0), _End(1.0))
        if not any(arg in self._squashed for arg in node.args):
            return None
        if node.op == "where":
            return self._squashed.get(self._passed(node) or node)
        if node.op in ("add", "mul") and (parts := _split_constant(node)):
            fixed, (logit, start, end) = parts[0], self._squashed[parts[1]]
            if node.op == "add":
                return self._squashed[parts[1]].plus(fixed)
            return _Squashed(logit, start.times(fixed), end.times(fixed))
        if node.op == "view" or (node.op == "take" and not node.args[1].stage):
            source, *table = node.args

            def moved(values: Any) -> Any:
                if not np.ndim(values):
                    return values
                return _values(rebuild(node, [broadcast(constant(values), source.shape), *table]))

            logit, *ends = self._squashed[source]
            return _Squashed(rebuild(node, [logit, *table]), *(_End(*map(moved, x)) for x in ends))
        return None

    def _is_positive(self, node: Node) -> bool:
        """Whether it is so in exact arithmetic, in a way that ``_log`` can undo."""
        if node.op == "constant":
            return bool(np.all((node.array > 0) & (node.array < np.inf)))
        if node in self._squashed:
            return self._squashed[node].rises_from_zero
        if node.op in ("view", "take", "pow", *_POWERS):
            return node.args[0] in self._positive
        if node.op in ("mul", "where", "assemble"):
            every = self._positive.issuperset(node.args[node.op == "where" :])
            return every and (node.op != "assemble" or _is_partition(node))
        return node.op == "exp"

    def _log(self, root: Node) -> Node:
        stack = [root]
        while stack:
            node = stack.pop()
            if node in self._logs:
                continue
            direct = not node.stage or node.op == "exp" or node in self._squashed
            some = node.args[:1] if node.op in ("take", "pow") else node.args[node.op == "where" :]
            missing = [] if direct else [arg for arg in some if arg not in self._logs]
            if missing:
                stack += [node, *missing]
            else:
                self._logs[node] = self._log_from_arguments(node)
        return self._logs[root]

    def _log_from_arguments(self, node: Node) -> Node:
        new, logs = self._new, self._logs
        if not node.stage:
            return apply("log", node)
        if node in self._squashed:
            return self._squashed[node].log()
        first, *rest = node.args
        if node.op == "exp":
            return new[first]
        if node.op == "mul":
            return logs[first] + logs[rest[0]]
        if node.op == "pow" or node.op in _POWERS:
            return logs[first] * (new[rest[0]] if rest else _POWERS[node.op])
        if node.op == "where":
            return where(new[first], *(logs[arg] for arg in rest))
        return rebuild(
            node, [logs[first], *((new if node.op == "take" else logs)[x] for x in rest)]
        )

    def _rewritten(self, node: Node) -> Node | None:
        first = node.args[0] if node.args else node
        if node.op == "log" and first in self._positive:
            return self._log(first)
        if node.op == "log1p" and first in self._squashed:
            one_more = self._squashed[first].plus(1.0)
            return one_more.log() if one_more.rises_from_zero else None
        if node.op == "atanh" and first in self._squashed:
            logit, start, end = self._squashed[first]
            above, below = (
                _Squashed(logit, start.times(s), end.times(s)).plus(1.0) for s in (1.0, -1.0)
            )
            inside = above.rises_from_zero and below.rises_from_zero
            return (above.log() - below.log()) * 0.5 if inside else None
        if node.op == "where" and (branch := self._passed(node)):
            return self._new[branch]
        if node.op in ("lt", "le", "eq", "ne"):
            return self._compared(node)
        return self._difference(node) if node.op == "add" else None

    def _compared(self, node: Node) -> Node | None:
        """A comparison with a bound that the node never reaches."""
        fixed, other = sorted(node.args, key=lambda arg: arg.stage)
        if fixed.stage or not (other in self._squashed or other in self._positive):
            return None
        if other in self._squashed:
            low, high = self._squashed[other].plus(-np.nan_to_num(_values(fixed))).bounds
            above, below = np.all((low >= 0) & (high > 0)), np.all((high <= 0) & (low < 0))
        else:
            above, below = np.all(_values(fixed) <= 0), np.False_
        if not (above or below) or np.isnan(_values(fixed)).any():
            return None
        less = below == (other is node.args[0])
        return full(node.shape, float({"eq": False, "ne": True}.get(node.op, less)))

    def _difference(self, node: Node) -> Node | None:
        """A sum with a constant that cancels at one end."""
        if node in self._squashed:
            squashed = self._squashed[node]
            start, end = squashed.start.value, squashed.end.value
            cancels = (start == 0) | (end == 0)
            if not np.any(cancels):
                return None
            plain = rebuild(node, [self._new[arg] for arg in node.args])
            return where(1.0 * cancels, sigmoid(squashed.outward) * (start + end), plain)
        if node.args[0].stage and node.args[1].stage or not (parts := _split_constant(node)):
            return None
        shift, term = parts
        scaled = _split_constant(term) if term.op == "mul" else None
        factor, term = scaled or (1.0, term)
        if term in self._positive and np.all(shift == -factor):
            return apply("expm1", self._log(term)) * factor
        return None
