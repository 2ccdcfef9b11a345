"""Which coordinates set scales, and which are the effects that they scale.

The graph is searched for products of a *carrier*, which is linear in some coordinates or a sum of
squares of such things, and a *coefficient* that depends on others: τ·z, (θ - μ)²/τ², φ·h, L⁻¹f.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..compiler.ir.node import Node, ancestors, number
from ..compiler.ir.ops import FLAT, linear_arguments
from ..compiler.passes.linearity import LINEAR, coordinates, degrees


class _Role(NamedTuple):
    """Sets of coordinates, as the bits of integers."""

    depends: int = 0
    carried: int = 0
    # Data has been subtracted, so a coefficient of this is a noise level and makes no funnel.
    residual: bool = False
    # A design matrix has been applied, so this is a prediction and not a scale.
    prediction: bool = False


class Split(NamedTuple):
    """``centred``: a prior's scale is latent. ``multiplied``: a latent scales several others.

    The chart takes the ``held`` coordinates at their mean.
    """

    scales: np.ndarray
    carried: np.ndarray
    centred: bool
    multiplied: bool
    held: np.ndarray


def _bits(indices: np.ndarray) -> int:
    mask = np.bincount(indices.ravel()) > 0
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _mask(bits: int, size: int) -> np.ndarray:
    packed = np.frombuffer(bits.to_bytes(size // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little")[:size] > 0


class _Search:
    def __init__(self, position: Node) -> None:
        self.roles: dict[Node, _Role] = {}
        self._position = position
        # By coefficient and kind of place, all the coordinates that it multiplies.
        self.products: dict[tuple[int, str], int] = defaultdict(int)

    def visit(self, roots: Sequence[Node], place: str) -> None:
        for node in ancestors(roots, self.roles):
            if node not in self.roles:
                self.roles[node] = self._role(node, place)

    def multiply(self, carrier: _Role, coefficient: _Role, place: str) -> int:
        if not carrier.carried or carrier.carried & coefficient.depends or coefficient.prediction:
            return 0
        if coefficient.depends:
            kind = "noise" if carrier.residual else place
            self.products[coefficient.depends, kind] |= carrier.carried
        return carrier.carried

    def _role(self, node: Node, place: str) -> _Role:
        picked = coordinates(node, self._position)
        if picked is not None:
            return _Role(_bits(picked), _bits(picked))
        args = [self.roles[arg] for arg in node.args]
        depends = carried = 0
        for arg in args:
            depends |= arg.depends
        data = any(not x.stage and number(x) is None for x in node.args)
        if node.op == "mul" and args[0][:2] == args[1][:2] == (depends, depends):
            carried = depends  # a quadratic form
        elif node.op in ("mul", "matmul", "solve") and args[0].depends and args[1].depends:
            larger = (
                node.op == "solve" or args[1].carried.bit_count() >= args[0].carried.bit_count()
            )
            carried = self.multiply(args[larger], args[not larger], place)
        elif node.op not in FLAT:
            for i in [0] if node.op in ("square", "cumsum") else linear_arguments(node):
                carried |= args[i].carried
        residual = any(arg.residual for arg in args) or (node.op == "add" and data)
        residual = residual and bool(carried)
        prediction = any(arg.prediction for arg in args) or (node.op == "matmul" and data)
        return _Role(depends, carried, residual, prediction)


def find_split(
    position: Node,
    priors: Sequence[Sequence[Any]],
    factors: Sequence[Node],
    likelihoods: Sequence[Node],
) -> tuple[Split, Split]:
    """The split for all products, and that for those in the priors.

    Each of the ``priors`` is a residual, its weight and its site's coordinates.
    ``factors`` are parts of the potential that may be priors; ``likelihoods`` are not.
    """
    search = _Search(position)
    search.visit(likelihoods, "likelihood")
    search.visit([*factors, *(x for square in priors for x in square[:2])], "prior")
    for residual, weight, _ in priors:
        gap, precision = search.roles[residual], search.roles[weight]
        search.multiply(gap._replace(residual=False), precision._replace(prediction=False), "prior")
    # A location that bends with other latents makes a banana, which the chart straightens too.
    degree = degrees([residual for residual, *_ in priors], position, np.ones(position.size, bool))
    bent = [
        ((search.roles[residual].depends & ~_bits(own), "prior"), _bits(own))
        for residual, _, own in priors
        if degree[residual] > LINEAR
    ]
    products = sorted(search.products.items(), key=lambda item: -item[1].bit_count()) + bent
    whole = _choose(products, position.size)
    part, predictors = (
        _choose([x for x in products if x[0][1] == kind], position.size)
        for kind in ("prior", "likelihood")
    )
    held = (whole.scales | predictors.carried) & ~(part.scales | part.carried)
    return whole, part._replace(held=held)


def _choose(products: Sequence[tuple[tuple[int, str], int]], size: int) -> Split:
    """A volatility path is both a scale and an effect. For such, the first product decides."""
    scales = carried = 0
    kinds = set()
    for (coefficient, kind), carrier in products:
        if coefficient and carrier & ~scales and not coefficient & carried:
            scales, carried = scales | coefficient, carried | carrier & ~scales
            if kind == "prior" or carrier.bit_count() >= 3:
                kinds.add(kind)
    masks = _mask(scales, size), _mask(carried, size)
    return Split(*masks, "prior" in kinds, "likelihood" in kinds, np.zeros(size, bool))
