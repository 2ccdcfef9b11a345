"""Paths that are written as recurrences over their shocks, put in their own coordinates.

If yₜ = gₜ(earlier y) + Aₜ zₜ, then z ↔ y is a triangular bijection, and in y the precision is
banded. A running sum, a Python loop and a scan each propose some y, and one test admits them.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..compiler.ir import algebra, views
from ..compiler.ir.algebra import join, rebuild, substitute, take
from ..compiler.ir.foreign import Untraceable
from ..compiler.ir.node import Node, ancestors, variable
from ..compiler.passes.derivatives import gradient
from ..compiler.passes.linearity import LINEAR, degrees, exchange
from ..compiler.passes.rolling import roll
from ..compiler.passes.rolling.batching import all_passes
from ..compiler.passes.sparsity import dependence
from .reparameterisation import Reparameterisation
from .structure import Structure

# A shorter path costs little as a dense block.
_MIN_LENGTH = 16


class _Proposal(NamedTuple):
    """The vector ``path`` is in the order of time.

    Given a stand-in for it, ``cut`` gives each entry from the earlier ones and from the shocks, and
    what to replace the graph's own nodes by.
    """

    path: Node
    cut: Callable[[Node], tuple[Node, dict[Node, Node]]]


def _of_running_sum(node: Node) -> _Proposal:
    def cut(path: Node) -> tuple[Node, dict[Node, Node]]:
        (before, length, after), steps = node.shape, node.args[0]
        path = views.permute(views.reshape(path, (length, before, after)), (1, 0, 2))
        earlier = [views.full((before, 1, after), 0.0), views.narrow(path, 1, 0, length - 1)]
        following = views.permute(steps + algebra.concatenate(earlier, 1), (1, 0, 2))
        return views.flatten(following), {node: path}

    in_time = views.flatten(views.permute(node, (1, 0, 2)))
    return _Proposal(in_time, cut)


def _of_scan(node: Node) -> _Proposal | None:
    """Its path is whatever a pass writes for a later one to read."""
    (body, *others), first = node.attr.bodies, node.args[0]
    read = [x.entries.ravel() for x in body.reads if not x.source]
    states = [x for x in body.writes if read and np.isin(x.entries, np.concatenate(read)).any()]
    if others or body.is_conditional or not states:
        return None
    places = np.hstack([x.entries.reshape(len(x.starts), -1) for x in states])

    def cut(path: Node) -> tuple[Node, dict[Node, Node]]:
        memory = first + algebra.scatter(path, places.ravel(), first.shape)
        arrays = [memory, *node.args[1:]]
        given = {x.node: take(arrays[x.source], x.entries) for x in body.reads}
        following = all_passes([x.node for x in states], given)
        given |= {x.node: take(memory, x.entries) for x in states}
        rest = [x for x in body.writes if x not in states]
        for write, values in zip(rest, all_passes([x.node for x in rest], given)):
            memory = memory + algebra.scatter(values, write.entries, first.shape)
        rows = [views.reshape(x, (len(places), x.size // len(places))) for x in following]
        return views.flatten(algebra.concatenate(rows, 1)), {node: memory}

    return _Proposal(take(node, places.ravel()), cut)


def _of_loop(shocks: Sequence[Node], users: dict[Node, list[Node]]) -> _Proposal | None:
    """A step's state is the first sum on the way from its shock that several nodes read."""
    taken: set[Node] = set()
    states = []
    for shock in shocks:
        node = shock
        while len(users[node]) == 1 and (user := users[node][0]) not in taken:
            if user.op not in ("add", "mul") or user.shape != shock.shape:
                break
            taken.add(node := user)
        states.append(node)
    if 2 * sum(state.op == "add" for state in states) < len(states):
        return None

    def cut(path: Node) -> tuple[Node, dict[Node, Node]]:
        rows = views.reshape(path, (len(states), states[0].size))
        new = {x: views.reshape(views.narrow(rows, 0, i, 1), x.shape) for i, x in enumerate(states)}
        args = iter(substitute([arg for state in states for arg in state.args], new))
        return join(rebuild(x, [next(args) for _ in x.args]) for x in states), new

    return _Proposal(join(states), cut)


def _proposals(structure: Structure) -> Iterator[_Proposal | None]:
    weights = (prior.weight for prior in structure.priors)
    order = ancestors([*structure.factors, *structure.likelihoods, *weights])
    users, slices = defaultdict(list), defaultdict(list)
    starts = sorted(prior.own[0] for prior in structure.priors if len(prior.own))
    for node in order:
        for arg in dict.fromkeys(node.args):
            users[arg].append(node)
        if node.op == "view" and node.stage and _MIN_LENGTH * node.size <= node.args[0].size:
            site = bisect(starts, node.attr.offset) * (node.args[0] is structure.position)
            slices[node.args[0], site, node.shape, node.attr.strides].append(node)
    for node in order:
        if node.op == "cumsum" and node.shape[1] >= _MIN_LENGTH:
            yield _of_running_sum(node)
        elif node.op == "scan" and node.attr.order.size >= _MIN_LENGTH:
            yield _of_scan(node)
    for shocks in slices.values():
        if len(shocks) >= _MIN_LENGTH:
            yield _of_loop(sorted(shocks, key=lambda x: x.attr.offset), users)


def _own_shocks(steps: Node, structure: Structure, allowed: np.ndarray) -> np.ndarray | None:
    """For each entry, a coordinate in which it is linear, and on which no other entry depends."""
    position, chosen = structure.position, np.full(steps.size, -1)
    columns = dependence(steps, position, np.flatnonzero(allowed)).tocsc()
    counts = np.diff(columns.indptr)
    for prior in sorted(structure.priors, key=lambda prior: -len(prior.own)):
        single = prior.own[counts[prior.own] == 1]
        rows, mask = columns.indices[columns.indptr[single]], np.isin(range(position.size), single)
        is_new = len(rows) == len(set(rows)) > 0 and (chosen[rows] < 0).all()
        if is_new and degrees([steps], position, mask)[steps] == LINEAR:
            chosen[rows] = single
    if (chosen < 0).any():
        return None
    together = degrees([steps], position, np.isin(range(position.size), chosen))[steps]
    return chosen if together == LINEAR else None


def _centred(
    structure: Structure, proposal: _Proposal, allowed: np.ndarray
) -> tuple[Reparameterisation, Structure] | None:
    position, path = structure.position, variable("path", proposal.path.shape)
    try:
        steps, replacements = proposal.cut(path)
    except Untraceable:
        return None
    (steps,) = roll([steps])
    chosen = _own_shocks(steps, structure, allowed)
    rows, earlier = dependence(steps, path, np.arange(path.size)).nonzero()
    if chosen is None or not len(rows) or (earlier >= rows).any():
        return None
    mask, shocks = np.isin(range(position.size), chosen), variable("shocks", position.shape)
    steps = exchange(steps, position, mask, shocks)
    at_rest = {shocks: views.full(shocks.shape, 0.0), path: take(position, chosen)}
    slopes = take(gradient(algebra.reduce("sum", steps), shocks), chosen)
    start, slopes = substitute([steps, slopes], at_rest)
    forward = (at_rest[path] - start) / slopes
    layer = Reparameterisation("path", chosen, forward, 1.0 / slopes, proposal.path)

    def rewrite(nodes: list[Node]) -> list[Node]:
        inside = layer.inside(substitute(nodes, replacements), position)
        return roll(substitute(inside, {path: at_rest[path]}))

    return layer, structure.rewritten(rewrite)


def centred_path(
    structure: Structure, allowed: np.ndarray
) -> tuple[Reparameterisation, Structure] | None:
    """The first path whose shocks are ``allowed`` coordinates, and the graph in its terms."""
    found = (_centred(structure, x, allowed) for x in _proposals(structure) if x is not None)
    return next(filter(None, found), None)
