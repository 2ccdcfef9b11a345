"""A scan from one step of a recurrence."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from .algebra import assemble, substitute
from .loop import Access, Body, scan
from .node import Node, ancestors, constant, variable
from .strides import Layout, row_major
from .views import extend, restrict, varying_axes, view


def _invariants(results: Sequence[Node], changing: set[Node]) -> list[Node]:
    """The last nodes that are the same in every pass, without being constants."""
    order, changing = ancestors(results), set(changing)
    for node in order:
        if not changing.isdisjoint(node.args):
            changing.add(node)
    read = [*results, *(arg for node in order if node in changing for arg in node.args)]
    return [node for node in dict.fromkeys(read) if node.stage and node not in changing]


def recurrence(
    states: Mapping[Node, Node],
    rows: Mapping[Node, Node],
    results: Sequence[Node],
    length: int,
    is_conditional: bool = False,
) -> list[Node]:
    """Each result after each of so many passes, along a new first axis.

    ``states`` gives each variable's first value, and the first ``results`` their next ones. In each
    pass, a variable of ``rows`` is its array's next row. If it ``is_conditional``, the first state
    says whether to go on, and all results after the end are zero.
    """
    *starts, width = accumulate((x.size for x in results), initial=0)
    passes, size = np.arange(length), width * (length + 1)

    def access(node: Node, source: int, offsets: np.ndarray) -> Access:
        return Access(node, source, row_major(node.shape), constant(offsets))

    places = (Layout(row_major(x.shape), start) for x, start in zip(states, starts))
    sources = [assemble(zip(states.values(), places), (size,)), *rows.values()]
    reads = [access(x, 0, start + width * passes) for x, start in zip(states, starts)]
    reads += [access(x, i, x.size * passes) for i, x in enumerate(rows, 1)]
    stand_ins = {}
    for node in _invariants(results, {*states, *rows}):
        axes = varying_axes(node)
        sources.append(restrict(node, axes))
        shared = variable(f"shared {len(sources)}", sources[-1].shape)
        reads.append(access(shared, len(sources) - 1, 0 * passes))
        stand_ins[node] = extend(shared, axes, node.shape)
    values = zip(substitute(results, stand_ins), starts)
    writes = tuple(access(x, 0, start + width * (passes + 1)) for x, start in values)
    memory = scan(sources, [Body(tuple(reads), writes, is_conditional)], 0 * passes)
    return [
        view(
            memory,
            (length, *x.shape),
            Layout((width * (length > 1), *row_major(x.shape)), width + start),
        )
        for x, start in zip(results, starts)
    ]
