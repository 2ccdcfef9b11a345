"""A change of some coordinates, written as a graph. It becomes one layer of a chart."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..compiler.ir import algebra, views
from ..compiler.ir.algebra import substitute
from ..compiler.ir.node import Node, ancestors
from ..compiler.passes.linearity import coordinates
from ..compiler.passes.rolling import roll
from ..compiler.passes.work import estimate_work
from ..target.target import Target
from .geometry import Bijection, Fit, nothing_to_fit

# The counted nanoseconds of copying one coordinate in and out of a layer.
_COPYING_WORK = 0.6
# Two forms of a potential may differ by this share.
_SAME = 1e-9


def with_entries(position: Node, chosen: np.ndarray, values: Node) -> Node:
    """The position, with these values at the ``chosen`` coordinates."""
    kept = np.setdiff1d(np.arange(position.size), chosen)
    others = algebra.scatter(algebra.take(position, kept), kept, position.shape)
    return others + algebra.scatter(views.flatten(values), chosen, position.shape)


class Reparameterisation(NamedTuple):
    """``forward`` gives the old values of the ``chosen`` coordinates, and ``inverse`` the new ones.

    ``stretch`` is the diagonal of the former's Jacobian, which is triangular. ``name`` says what
    structure it is for, and ``compile_fit`` gives whatever fits its parameters. One next to the
    model may have a more precise ``energy`` in its own coordinates.
    """

    name: str
    chosen: np.ndarray
    forward: Node
    stretch: Node
    inverse: Node
    compile_fit: Callable[[], Fit] = lambda: nothing_to_fit
    energy: Node | None = None

    def inside(
        self, nodes: Sequence[Node], position: Node, known: Mapping[Node, Node] | None = None
    ) -> list[Node]:
        """Functions of the old coordinates, as functions of the new ones. Some may be ``known``."""
        rank, replacements = np.full(position.size, -1), {}
        rank[self.chosen] = np.arange(len(self.chosen))
        for node in ancestors(nodes):
            if (picked := coordinates(node, position)) is not None:
                own = rank[picked]
                replacements[node] = algebra.where(
                    own >= 0, algebra.take(self.forward, own.clip(0)), node
                )
        return substitute(nodes, {**replacements, **(known or {})})

    def work(self, size: int) -> float:
        return 2.5 * estimate_work(roll([self.forward, self.stretch])) + _COPYING_WORK * size

    def build(self, target: Target) -> Bijection:
        position, squares = target.position, self.stretch * self.stretch
        log_determinant = algebra.reduce("sum", algebra.apply("log", squares)) * 0.5
        image = with_entries(position, self.chosen, self.forward)
        forward = target.build_with_adjoint(image, log_determinant)
        inverse = target.build([position], [with_entries(position, self.chosen, self.inverse)])
        layer = Bijection(forward, inverse, self.compile_fit(), self.work(position.size))
        if self.energy is None:
            return layer
        potential = target.potential_of(self.energy - log_determinant)
        for point in target.probes:
            inner = forward.instance()(point)
            usual = target.potential.instance()(inner[:-1])[0] - inner[-1]
            if np.isfinite(usual) and not np.isclose(potential.instance()(point)[0], usual, _SAME):
                raise ValueError(f"the potential differs in the coordinates for {self.name}")
        return layer._replace(potential=potential)
