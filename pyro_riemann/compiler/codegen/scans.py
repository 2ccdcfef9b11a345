"""The loop of a scan, which runs one of its bodies in each pass."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from ..ir import loop
from ..ir.algebra import substitute
from ..ir.node import ARGUMENT, Node, intern, variable
from ..ir.strides import Layout
from ..ir.views import view
from .body import Body, Index, Statement, written
from .expansions import expand
from .schedule import stored_nodes

# A pass keeps a value with up to this many entries on the stack, where LLVM can use registers.
_MAX_LOCAL = 64

# A node that stands for an address, the value that is added there, and its layout.
Write = tuple[Node, Node, Layout]
# Gives the statements that compute some stored nodes, and then make the writes.
PassWriter = Callable[[Sequence[Node], Sequence[Write]], Iterator[Statement]]


def _address(body: Body, array: Node, access: loop.Access, count: str) -> str:
    """In the pass of this body that has ``count`` before it."""
    starts = access.starts
    steps = np.diff(starts)
    if (steps == steps[:1]).all():
        offset = body.emit(f"mul nsw i64 {count}, {steps[:1].sum()}")
        offset = body.emit(f"add nsw i64 {offset}, {starts[0]}")
    else:
        offset = body.integer(access.offsets, Index().plus(count, len(starts), 1))
    return body.emit(f"getelementptr inbounds double, ptr {body.buffer(array)}, i64 {offset}")


def _write_pass(body: Body, node: Node, kind: loop.Body, count: str, writer: PassWriter) -> None:
    arrays, bound = (node, *node.args[1:]), dict[Node, str]()

    def stand_in(access: loop.Access) -> Node:
        span = 1 + sum(step * (n - 1) for step, n in zip(access.strides, access.node.shape))
        memory = variable(f"address {node.attr.depth}.{len(bound)}", (span,))
        bound[memory] = _address(body, arrays[access.source], access, count)
        return memory

    reads = {x.node: view(stand_in(x), x.node.shape, Layout(x.strides, 0)) for x in kind.reads}
    values = expand(substitute(kind.results, reads))
    writes = [(stand_in(x), value, Layout(x.strides, 0)) for x, value in zip(kind.writes, values)]
    root = intern("assemble", (), (*values,), "pass")
    root.stage = ARGUMENT
    stored = stored_nodes(root)[:-1]
    bound |= {x: body.cell(f"[{x.size} x double]") for x in stored if x.size <= _MAX_LOCAL}
    for statement in writer(stored, writes):
        inner = written(statement, partial(body.nested, bound))
        body.cells += inner.cells
        body.lines += inner.lines


def write_scan(body: Body, node: Node, writer: PassWriter) -> None:
    """The node's buffer holds its first argument."""
    kinds, order = node.attr.bodies, node.attr.order
    counters = [body.cell("i64") for _ in kinds]
    body.lines += [f"store i64 0, ptr {counter}" for counter in counters]
    for i in body.loop(order.size, False):
        labels, done = [body.name() for _ in kinds], body.name()
        chosen = body.integer(order, Index().plus(i, order.size, 1)) if len(kinds) > 1 else 0
        cases = " ".join(f"i64 {number}, label {x}" for number, x in enumerate(labels[:-1]))
        body.lines.append(f"switch i64 {chosen}, label {labels[-1]} [{cases}]")
        for kind, label, counter in zip(kinds, labels, counters):
            body.lines.append(f"{label[1:]}:")
            count = body.emit(f"load i64, ptr {counter}")
            body.lines.append(f"store i64 {body.emit(f'add nsw i64 {count}, 1')}, ptr {counter}")
            if kind.is_conditional:
                first, active = kind.reads[0], body.name()
                cell = _address(body, (node, *node.args[1:])[first.source], first, count)
                test = body.emit(f"fcmp une double {body.emit(f'load double, ptr {cell}')}, 0.0")
                body.lines += [f"br i1 {test}, label {active}, label {done}", f"{active[1:]}:"]
            _write_pass(body, node, kind, count, writer)
            body.lines.append(f"br label {done}")
        body.lines.append(f"{done[1:]}:")
