"""The Gauss-Newton part of a potential that no family's rule describes."""

from ..compiler.ir import views
from ..compiler.ir.algebra import substitute
from ..compiler.ir.node import Node, ancestors, contents, variable
from ..compiler.passes.derivatives import vjp
from .approximation import Term, term


def split_squares(energy: Node) -> tuple[list[Term], Node]:
    """The squares that enter the energy with a constant, positive weight, and what is left."""
    additive = {energy}
    entangled: set[Node] = set()
    for node in reversed(ancestors([energy])):
        linear = node.op in ("add", "sum", "view", "assemble") or (
            node.op == "mul" and not all(arg.stage for arg in node.args)
        )
        plain = linear and node in additive and node not in entangled
        (additive if plain else entangled).update(node.args)
    additive -= entangled
    squares = [x for x in ancestors([energy]) if x.op == "square" and x in additive]
    stand_ins = {x: variable(f"square {i}", x.shape) for i, x in enumerate(squares)}
    if not squares:
        return [], energy
    slopes = vjp(substitute([energy], stand_ins), [views.full((), 1.0)], [*stand_ins.values()])
    kept = [(x, slope) for x, slope in zip(squares, slopes) if (contents(slope) >= 0).all()]
    rest = substitute([energy], {x: views.full(x.shape, 0.0) for x, _ in kept})[0]
    return [term(x.args[0], 2.0 * slope) for x, slope in kept], rest
