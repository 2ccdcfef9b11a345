"""The "scan" op: a loop whose passes read from one array, and add their results to it.

A pass reads only entries that no later pass writes. So the final array holds every pass's inputs,
and the adjoint is a loop of the same kind, run backwards.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .algebra import make, substitute
from .evaluation import evaluate
from .node import Node, ancestors, constant, contents, number, variable
from .ops import OPS
from .strides import Layout, Shape, positions

# The counted nanoseconds of a pass, of a place that it reads or writes, and of a node's own wait.
_PASS_WORK, _ACCESS_WORK, _NODE_WORK = 1.0, 0.3, 0.5
# Conditional passes are room for the worst case, of which about this share is used.
_CONDITIONAL_SHARE = 0.05


class Access(NamedTuple):
    """Where ``node`` lies in one of the scan's arguments, at one of ``offsets`` in each pass."""

    node: Node
    source: int
    strides: Shape
    offsets: Node

    @property
    def starts(self) -> np.ndarray:
        return contents(self.offsets).astype(np.int64)

    @property
    def entries(self) -> np.ndarray:
        """The position of each, with the passes along a first axis."""
        return np.add.outer(self.starts, positions(self.node.shape, Layout(self.strides, 0)))

    def moved(self, starts: np.ndarray) -> Access:
        return self._replace(offsets=constant(starts))


class Body(NamedTuple):
    """One kind of pass. It ``reads`` variables, and ``writes`` functions of those alone.

    One that ``is_conditional`` does nothing where its first read is zero.
    """

    reads: tuple[Access, ...]
    writes: tuple[Access, ...]
    is_conditional: bool = False

    @property
    def results(self) -> list[Node]:
        return [write.node for write in self.writes]

    def rewritten(self, rewrite: Callable[[list[Node]], list[Node]]) -> Body:
        pairs = zip(self.writes, rewrite(self.results))
        return self._replace(writes=tuple(write._replace(node=node) for write, node in pairs))


class Loop(NamedTuple):
    """The attribute of a scan. ``order`` gives each pass's body, and ``depth`` its nesting."""

    bodies: tuple[Body, ...]
    order: Node
    depth: int

    @property
    def kinds(self) -> np.ndarray:
        return contents(self.order).astype(np.int64)

    @property
    def work(self) -> float:
        def of_a_pass(body: Body) -> float:
            nodes = [x for x in ancestors(body.results) if x.stage and x.args and x.op != "view"]
            own = _PASS_WORK + _ACCESS_WORK * len(body.reads + body.writes)
            share = _CONDITIONAL_SHARE if body.is_conditional else 1.0
            return own + share * sum(_NODE_WORK + OPS[x.op].work(x) for x in nodes)

        counts = np.bincount(self.kinds, minlength=len(self.bodies))
        return float(counts @ [of_a_pass(body) for body in self.bodies])

    def __call__(self, *tensors: Tensor) -> Tensor:
        arrays = [tensors[0].clone(), *(x.reshape(-1) for x in tensors[1:])]
        places = [
            zip(*(torch.from_numpy(x.entries) for x in body.reads + body.writes))
            for body in self.bodies
        ]
        for kind in self.kinds:
            (reads, writes, is_conditional), entries = self.bodies[kind], next(places[kind])
            if is_conditional and not arrays[reads[0].source].take(entries[0]):
                continue
            inputs = {x.node: arrays[x.source].take(at) for x, at in zip(reads, entries)}
            results = evaluate([write.node for write in writes], inputs)
            for result, at in zip(results, entries[len(reads) :]):
                arrays[0].index_put_((at.reshape(-1),), result.reshape(-1), accumulate=True)
        return arrays[0]


def scan(sources: Sequence[Node], bodies: Sequence[Body], order: np.ndarray) -> Node:
    """The first source, a vector, after all passes. The others are only read.

    What is never read is dropped, and the variables are renamed, so that equal loops are one node.
    """
    bodies = [x._replace(writes=tuple(y for y in x.writes if number(y.node) != 0)) for x in bodies]
    working = np.array([bool(body.writes) for body in bodies])
    bodies, order = [x for x in bodies if x.writes], (working.cumsum() - 1)[order[working[order]]]
    if not len(order):
        return sources[0]
    inner = set(ancestors(node for body in bodies for node in body.results))
    depth = max((node.attr.depth for node in inner if node.op == "scan"), default=0) + 1
    numbers = {0: 0}

    def renamed(body: Body) -> Body:
        used = set(ancestors(body.results))
        reads = [x for i, x in enumerate(body.reads) if x.node in used or i < body.is_conditional]
        names = {x.node: variable(f"read {depth}.{i}", x.node.shape) for i, x in enumerate(reads)}
        reads = [
            x._replace(node=names[x.node], source=numbers.setdefault(x.source, len(numbers)))
            for x in reads
        ]
        return body._replace(reads=tuple(reads)).rewritten(lambda nodes: substitute(nodes, names))

    loop = Loop(tuple(map(renamed, bodies)), constant(order), depth)
    return make("scan", sources[0].shape, tuple(sources[i] for i in numbers), loop)


def is_adaptive(output: Node) -> bool:
    """Whether it rests on a loop that decides how many passes to make."""
    bodies = (body for x in ancestors([output]) if x.op == "scan" for body in x.attr.bodies)
    return any(body.is_conditional or any(map(is_adaptive, body.results)) for body in bodies)
