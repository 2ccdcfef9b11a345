"""Layers for the sites whose priors have latent locations or scales, entry by entry.

A scale that has a scale of its own is partly centred: x = (pμ + b) / (p + w) + z / √(p + w), where
the prior has the mean μ and the precision p, and w and b stand for all that lies below it.

An effect whose scale may be tiny is taken relative to its location, x = μ + y. The location's own
precision would otherwise be lost in rounding, as the difference of two huge numbers.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from ..compiler.function import Function, Parameters
from ..compiler.ir import algebra, views
from ..compiler.ir.algebra import join, take
from ..compiler.ir.evaluation import evaluate
from ..compiler.ir.node import PARAMETER, Node, contents, variable
from ..compiler.passes.derivatives import gradient
from ..compiler.passes.linearity import FIXED, LINEAR, degrees, exchange
from ..compiler.passes.sparsity import dependence
from ..target.target import Target
from .reparameterisation import Reparameterisation
from .structure import Prior, Structure

# With fewer entries, a site says too little of its scale to make a funnel.
_MIN_ENTRIES = 3
# The values of w that are tried, as shares of a coordinate's whole precision.
_SHARES = np.array([0.0, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 1.0])
# A chart begins to lose digits at this precision. It matters if the scales' priors put it within
# this many nats, a share of 1 in 1,000. Their unconstrained values are moved by these amounts.
_HUGE_PRECISION, _RARE = 1e10, 7.0
_SHIFTS = (-24.0, -12.0, 12.0, 24.0)


class _Site(NamedTuple):
    """Its prior's mean and precision for each of its ``own`` coordinates depend on ``parents``."""

    own: np.ndarray
    mean: Node
    precision: Node
    parents: np.ndarray


def _read_by(node: Node, position: Node) -> np.ndarray:
    return np.unique(dependence(node, position, np.arange(position.size)).indices)


def _as_site(prior: Prior, position: Node) -> _Site | None:
    """If its residual is its own value less something else, and its weight is latent."""
    _, residual, weight, own = prior
    if not (weight.stage and _MIN_ENTRIES <= len(own) == residual.size):
        return None
    mask = np.isin(range(position.size), own)
    degree = degrees([residual, weight], position, mask)
    if (degree[residual], degree[weight]) != (LINEAR, FIXED) or weight.size > len(own):
        return None
    slopes = take(gradient(algebra.reduce("sum", residual), position), own)
    is_own = np.array_equal(dependence(residual, position, own).indices, own)
    if slopes.stage or (contents(slopes) != 1).any() or not is_own:
        return None
    mean = -exchange(residual, position, mask, views.full(position.shape, 0.0))
    shape = np.broadcast_shapes(mean.shape, weight.shape)
    mean, weight = (views.flatten(views.broadcast(x, shape)) for x in (mean, weight))
    parents = np.setdiff1d(_read_by(join([mean, weight]), position), own)
    return _Site(own, mean, weight, parents) if mean.size == len(own) else None


def _unrelated(sites: Iterator[_Site]) -> _Site | None:
    """As one site: those of which none is another's parent."""
    kept: list[_Site] = []
    for site in sites:
        pairs = [(site, other) for other in kept] + [(other, site) for other in kept]
        if not any(np.isin(one.own, other.parents).any() for one, other in pairs):
            kept.append(site)
    if not kept:
        return None
    own, means, precisions, parents = zip(*kept)
    return _Site(np.concatenate(own), join(means), join(precisions), np.concatenate(parents))


@np.errstate(all="ignore")
def _fit(prior: Function, own: np.ndarray, draws: np.ndarray, _: np.random.Generator) -> Parameters:
    """The w and b under which the draws are likeliest, given their parents."""
    values = draws[:, own]
    if len(draws) == 1:
        return {"level weight": np.ones(len(own)), "level pull": values[0]}
    mean, precision = np.split(np.array([*map(prior.instance(), draws)]), 2, 1)
    best, fitted = np.full(len(own), -np.inf), np.zeros((2, len(own)))
    for weight in _SHARES[:, None] / values.var(0):
        variance = 1 / (precision + weight)
        pull = (values - precision * mean * variance).sum(0) / variance.sum(0)
        gaps = values - (precision * mean + pull) * variance
        score = -(np.log(variance) + gaps**2 / variance).sum(0)
        fitted, best = np.where(score > best, [weight, pull], fitted), np.fmax(score, best)
    return {"level weight": fitted[0], "level pull": fitted[1]}


def upper_level(
    target: Target, structure: Structure, effects: np.ndarray
) -> Reparameterisation | None:
    """For the sites with latent scales that are not among a chart's ``effects``."""
    position = structure.position
    found = (_as_site(x, position) for x in structure.priors if not effects[x.own].any())
    site = _unrelated(x for x in found if x and not effects[x.parents].any())
    if site is None:
        return None
    own, mean, precision, _ = site
    weight, pull = (variable(f"level {x}", own.shape, PARAMETER) for x in ("weight", "pull"))
    centre = (precision * mean + pull) / (precision + weight)
    value, root = take(position, own), algebra.apply("sqrt", precision + weight)
    return Reparameterisation(
        "scales with scales",
        own,
        centre + value / root,
        1.0 / root,
        (value - centre) * root,
        lambda: partial(_fit, target.build([position], [mean, precision]), own),
    )


def _may_be_tiny(weight: Node, structure: Structure) -> bool:
    position = structure.position
    scales = np.isin(range(position.size), _read_by(weight, position))
    energies = [prior.energy for prior in structure.priors if scales[prior.own].any()]

    def at(shift: float) -> tuple[float, float]:
        point = {position: torch.from_numpy(shift * scales)}
        precision, *parts = evaluate([weight, *energies], point)
        return float(precision.max()), float(sum(parts))

    usual = at(0.0)[1]
    return any(x > _HUGE_PRECISION and y < usual + _RARE for x, y in map(at, _SHIFTS))


def relative_to_location(
    target: Target, structure: Structure, effects: np.ndarray
) -> tuple[Reparameterisation, Structure] | None:
    """For the sites whose location is an effect, and whose scale has much prior mass near zero.

    Their priors take y itself for x - μ, so the potential keeps its precision too.
    """
    position, priors = structure.position, structure.priors
    found = (_as_site(x, position) for x in priors if effects[x.own].all())
    located = (x for x in found if x and effects[x.parents].any())
    site = _unrelated(x for x in located if _may_be_tiny(x.precision, structure))
    if site is None or target.energy is None or not target.is_one_graph:
        return None
    value, ones = take(position, site.own), views.full((), 1.0)
    layer = Reparameterisation("tiny scales", site.own, value + site.mean, ones, value - site.mean)
    gaps = {
        x.residual: take(position, x.own.reshape(x.residual.shape))
        for x in priors
        if np.isin(x.own, site.own).any()
    }
    rewrite = partial(layer.inside, position=position, known=gaps)
    return layer._replace(energy=rewrite([target.energy])[0]), structure.rewritten(rewrite)
