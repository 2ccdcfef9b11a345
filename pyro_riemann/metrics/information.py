"""Each distribution's expected information, as a sum of squares.

A family lists ``(residual, weight)`` pairs such that the covariance of its score, in whatever its
parameters and its value depend on, is Σ weight ∇residual ∇residualᵀ (Kleppe, arXiv:2211.01746).
A continuous family's first residual is its unconstrained value less its location.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyro.distributions as pyro_dist
import torch
import torch.distributions as dist

from ..compiler.ir import algebra, views
from ..compiler.ir.algebra import apply
from ..compiler.ir.node import Node, Operand, lift, number
from ..compiler.ir.views import reshape, transpose
from ..compiler.tracing.rules.elementwise import exp, log, maximum, sigmoid
from ..compiler.tracing.rules.linear_algebra import solve
from ..private.of_pyro import mask_of
from ..target.masks import Message
from ..target.target import Target

hold, trigamma = partial(apply, "hold"), partial(apply, "polygamma", 1)


class Square(NamedTuple):
    """Both have the distribution's batch shape, and then ``event_axes`` more axes."""

    residual: Node
    weight: Operand
    event_axes: int = 0


class Parameters:
    """A distribution's attributes as nodes. ``free`` is a latent's unconstrained value."""

    def __init__(self, read: Callable[[str], Node], value: Node, free: Node | None) -> None:
        self._read, self.value, self.free = read, value, free

    def __getattr__(self, name: str) -> Node:
        return self._read(name)


def _diagonalise(residuals: Sequence[Node], lower: Sequence[Sequence[Operand]]) -> list[Square]:
    """Squares from the lower triangle of an information matrix, by LDLᵀ."""
    rows, squares = [[lift(x) for x in row] for row in lower], []
    for j, residual in enumerate(residuals):
        for i in range(j + 1, len(rows)):
            ratio = rows[i][j] / rows[j][j]
            residual = residual + hold(ratio) * residuals[i]
            for k in range(j + 1, i + 1):
                rows[i][k] = rows[i][k] - ratio * rows[k][j]
        squares.append(Square(residual, rows[j][j]))
    return squares


def _location_scale(value: Node, p: Parameters, location: Operand, scale: float) -> list[Square]:
    return [Square(value - p.loc, location / (p.scale * p.scale)), Square(log(p.scale), scale)]


def _student(p: Parameters) -> list[Square]:
    df = p.df
    product = (df + 1.0) * (df + 3.0)
    tails = (trigamma(df / 2.0) - trigamma((df + 1.0) / 2.0)) / 4.0 - (df + 5.0) / (
        2.0 * df * product
    )
    rest = _diagonalise([log(p.scale), df], [[2.0 * df / (df + 3.0)], [-2.0 / product, tails]])
    return _location_scale(p.value, p, (df + 1.0) / (df + 3.0), 0.0)[:1] + rest


def _multivariate_normal(p: Parameters) -> list[Square]:
    factor = p._unbroadcasted_scale_tril
    size, gap = factor.shape[-1], p.value - p.loc
    if factor.size == size * size:
        rows = transpose(reshape(gap, (gap.size // size, size)))
        white = transpose(solve(hold(reshape(factor, (size, size))), rows, False))
    else:
        white = solve(hold(factor), reshape(gap, (*gap.shape, 1)), False)
    # ½ tr (Σ⁻¹dΣ)² is the sum of squares of L⁻¹dL, with the diagonal counted twice.
    spread = Square(solve(hold(factor), factor, False), 1.0 + np.eye(size), 2)
    return [
        Square(reshape(white, np.broadcast_shapes(gap.shape, factor.shape[:-1])), 1.0, 1),
        spread,
    ]


def _gamma(log_value: Node, shape: Node, rate: Node) -> list[Square]:
    return [
        Square(log_value + log(rate) - log(shape), shape),
        Square(shape, trigamma(shape) - 1.0 / shape),
    ]


def _beta(p: Parameters) -> list[Square]:
    a, b = p.concentration1, p.concentration0
    logit = log(p.value) - log(1.0 - p.value) if p.free is None else p.free
    shared, cross = trigamma(a + b), a * b / (a + b)
    lower = [
        [a * b / (a + b + 1.0)],
        [-cross, a * a * (trigamma(a) - shared)],
        [cross, -a * b * shared, b * b * (trigamma(b) - shared)],
    ]
    return _diagonalise([logit, log(a), log(b)], lower)


def _binomial(logits: Node, trials: Operand) -> list[Square]:
    chance = sigmoid(logits)
    return [Square(logits, trials * chance * (1.0 - chance))]


def _negative_binomial(count: Node, logits: Node) -> list[Square]:
    """The count's information is ψ′(r) - E ψ′(r + k) - p / r: an integral, taken in log t."""
    nodes = np.exp(np.arange(-20.0, 3.6, 0.5))
    r, odds = reshape(count, (*count.shape, 1)), exp(reshape(logits, (*logits.shape, 1)))
    time = nodes / r
    gone = -apply("expm1", -time)
    integrand = -apply("expm1", -r * apply("log1p", odds * gone)) * time * time / gone
    integral = algebra.reduce("sum", integrand * (0.5 * np.exp(-nodes)), [len(integrand.shape) - 1])
    chance = sigmoid(logits)
    return [
        Square(logits + log(count), count * chance),
        Square(count, maximum(integral - chance / count, 0.0)),
    ]


_FAMILIES: dict[type, Callable[[Parameters], list[Square]]] = {
    dist.Normal: lambda p: _location_scale(p.value, p, 1.0, 2.0),
    dist.LogNormal: lambda p: _location_scale(log(p.value), p, 1.0, 2.0),
    dist.Cauchy: lambda p: _location_scale(p.value, p, 0.5, 0.5),
    dist.Laplace: lambda p: _location_scale(p.value, p, 1.0, 1.0),
    pyro_dist.Logistic: lambda p: _location_scale(p.value, p, 1 / 3, (3 + np.pi**2) / 9),
    dist.StudentT: _student,
    dist.MultivariateNormal: _multivariate_normal,
    dist.HalfNormal: lambda p: [Square(log(p.value) - log(p.scale), 2.0)],
    dist.HalfCauchy: lambda p: [Square(log(p.value) - log(p.scale), 0.5)],
    dist.Exponential: lambda p: [Square(log(p.value) + log(p.rate), 1.0)],
    dist.Gamma: lambda p: _gamma(log(p.value), p.concentration, p.rate),
    pyro_dist.InverseGamma: lambda p: _gamma(-log(p.value), p.concentration, p.rate),
    dist.Beta: _beta,
    dist.Bernoulli: lambda p: _binomial(p.logits, 1.0),
    dist.Binomial: lambda p: _binomial(p.logits, p.total_count),
    dist.Categorical: lambda p: [Square(p.logits, exp(p.logits), 1)],
    dist.Poisson: lambda p: [Square(log(p.rate), p.rate)],
    dist.NegativeBinomial: lambda p: _negative_binomial(p.total_count, p.logits),
    pyro_dist.GammaPoisson: lambda p: _negative_binomial(p.concentration, -log(p.rate)),
}


def _trailing(node: Node, axes: int) -> Node:
    return reshape(node, node.shape + (1,) * axes)


def site_information(target: Target, site: Message) -> list[Square] | None:
    """A traced site's squares, with its masks and scale, or None if its family has no rule."""
    trace, distribution, independent = target.trace, site["fn"], 0

    def node(value: Any) -> Node:
        return trace.read(value) if isinstance(value, torch.Tensor) else lift(float(value))

    def read(name: str) -> Node:
        with trace.resumed():
            value = getattr(distribution, name)
        return node(value)

    share = node(site["scale"]) * node(1.0 if site["mask"] is None else site["mask"])
    share = views.broadcast(share, tuple(site["log_prob"].shape))
    wrappers = pyro_dist.MaskedDistribution, pyro_dist.torch_distribution.ExpandedDistribution
    while isinstance(distribution, (dist.Independent, *wrappers)):
        independent = getattr(distribution, "reinterpreted_batch_ndims", 0)
        share = _trailing(share * node(mask_of(distribution)), independent)
        distribution = distribution.base_dist
    if number(share) == 0 and site["name"] not in target.sites.by_name:
        return []
    family = next((_FAMILIES[c] for c in type(distribution).__mro__ if c in _FAMILIES), None)
    if family is None or number(share) == 0:
        return None
    free = trace.evaluation.unconstrained.get(site["name"])
    value = node(site["value"])
    batch = np.broadcast_shapes(share.shape, distribution.batch_shape)
    batch = np.broadcast_shapes(
        batch, value.shape[: len(value.shape) - len(distribution.event_shape)]
    )
    share = views.broadcast(share, batch)
    squares = family(Parameters(read, value, None if free is None else node(free)))
    return [Square(r, _trailing(share, axes) * weight) for r, weight, axes in squares]
