"""One small model for each structure that a chart makes use of, in each way of writing it.

All have one unknown log scale with a standard normal prior, and are Gaussian given that. So `root`
of the scale, a square root of the signal's covariance, gives the exact posterior.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyro
import pyro.contrib.gp as gp
import pyro.distributions as dist
import torch

from pyro_riemann import scan

NOISE, LENGTH, SIDE, RHO = 0.4, 24, 16, 0.7
TIMES = torch.linspace(0, 1, LENGTH, dtype=torch.float64)
GAPS = (TIMES[:, None] - TIMES).abs()
LAGS = torch.arange(LENGTH)[:, None] - torch.arange(LENGTH)
DECAY = (RHO ** LAGS.double()).tril()
CELLS = torch.arange(SIDE * SIDE).view(SIDE, SIDE)
ENDS = [torch.cat([CELLS[part].ravel(), CELLS.T[part].ravel()]) for part in np.s_[:-1, 1:]]
EDGES = (torch.eye(SIDE * SIDE)[ENDS[0]] - torch.eye(SIDE * SIDE)[ENDS[1]]).double()
LATTICE = EDGES.T @ EDGES + 0.2 * torch.eye(SIDE * SIDE)
STEPS = (torch.eye(LENGTH) - torch.eye(LENGTH).roll(1, 0).tril()).double()
PENALTY = (STEPS @ STEPS).T @ (STEPS @ STEPS) + 0.1 * torch.eye(LENGTH)
WIDE = torch.from_numpy(np.random.default_rng(0).standard_normal((30, 90))) / 6
FIELD = (-(torch.arange(110)[:, None] - torch.arange(110)).abs().double() / 9).exp()


class Case(NamedTuple):
    signal: Callable
    root: Callable
    structure: str | None
    rung: str = "hierarchical"

    def data(self):
        root, rng = self.root(torch.tensor(1.0)), np.random.default_rng(1)
        z, noise = (torch.from_numpy(rng.standard_normal(n)) for n in root.shape[::-1])
        return root @ z + NOISE * noise

    def model(self, y):
        signal = self.signal(pyro.sample("log_scale", dist.Normal(0.0, 1.0)).exp())
        pyro.sample("y", dist.Normal(signal, NOISE).to_event(1), obs=y)

    def log_posterior(self, grid, y):
        roots = (self.root(x.exp()) for x in grid)
        covariances = (x @ x.T + NOISE**2 * torch.eye(len(y)) for x in roots)
        fits = [dist.MultivariateNormal(0 * y, x).log_prob(y) for x in covariances]
        return torch.stack(fits) - grid**2 / 2


def normals(*shape, scale=1.0, name="z"):
    return pyro.sample(name, dist.Normal(0.0, scale).expand(shape).to_event(len(shape)))


def flat(size):
    return pyro.sample("x", dist.Normal(0.0, 1.0).expand([size]).to_event(1).mask(False))


def kernel_root(length):
    return torch.linalg.cholesky((-GAPS / length).exp() + 1e-6 * torch.eye(LENGTH))


def by_library(length):
    kernel = gp.kernels.Exponential(1)
    del kernel.lengthscale
    kernel.lengthscale = length
    return centred(kernel(TIMES) + 1e-6 * torch.eye(LENGTH))


def centred(covariance, *shape):
    prior = dist.MultivariateNormal(torch.zeros(len(covariance)), covariance)
    return pyro.sample("f", prior.expand(shape).to_event(len(shape))).ravel()


def by_loop(scale):
    path = [torch.zeros(())]
    for shock in normals(LENGTH):
        path.append(RHO * path[-1] + scale * shock)
    return torch.stack(path[1:])


def by_scan(scale):
    return scan(lambda x, shock: (RHO * x + scale * shock,) * 2, 0 * scale, normals(LENGTH))[1]


def penalised(energy, size):
    def signal(scale):
        x = flat(size)
        pyro.factor("prior", -energy(x) / (2 * scale**2) - size * scale.log())
        return x

    return signal


def inverse_root(precision):
    root = torch.linalg.cholesky(precision.inverse())
    return lambda scale: scale * root


def fixed_field(scale):
    return centred(FIELD) + pyro.deterministic("offset", 0 * scale)


SUMS, DENSE = torch.ones(LENGTH, LENGTH).tril().double(), "dense Gaussian block"
CASES = {
    "centred process": Case(
        lambda s: centred(kernel_root(s) @ kernel_root(s).T), kernel_root, DENSE
    ),
    "non-centred process": Case(lambda s: kernel_root(s) @ normals(LENGTH), kernel_root, DENSE),
    "pyro.contrib.gp": Case(by_library, kernel_root, DENSE),
    "shared covariance": Case(
        lambda s: centred((-GAPS / s).exp() + 1e-6 * torch.eye(LENGTH), 3),
        lambda s: torch.block_diag(*[kernel_root(s)] * 3),
        DENSE,
    ),
    "fixed dense prior": Case(
        fixed_field, lambda s: torch.linalg.cholesky(FIELD), "fixed dense prior"
    ),
    "running sum": Case(lambda s: (s * normals(LENGTH)).cumsum(0), lambda s: s * SUMS, "path"),
    "sum of centred steps": Case(
        lambda s: normals(LENGTH, scale=s).cumsum(0), lambda s: s * SUMS, "path"
    ),
    "two sums": Case(
        lambda s: (s * normals(LENGTH)).cumsum(0).cumsum(0), lambda s: s * SUMS @ SUMS, "path"
    ),
    "a batch of sums": Case(
        lambda s: s * normals(2, LENGTH).cumsum(1).ravel(),
        lambda s: s * torch.block_diag(SUMS, SUMS),
        "path",
    ),
    "loop": Case(by_loop, lambda s: s * DECAY, "path"),
    "scan": Case(by_scan, lambda s: s * DECAY, "path"),
    "lattice": Case(
        penalised(lambda x: (x[ENDS[0]] - x[ENDS[1]]).square().sum() + 0.2 * x @ x, SIDE * SIDE),
        inverse_root(LATTICE),
        "map",
    ),
    "penalty": Case(penalised(lambda x: x @ PENALTY @ x, LENGTH), inverse_root(PENALTY), None),
    "wide regression": Case(
        lambda s: WIDE @ (s * normals(90)),
        lambda s: s * WIDE,
        "wide regression",
        "hierarchical decoupled",
    ),
}


def nested_scales():
    spread = pyro.sample("spread", dist.LogNormal(-1.0, 1.0))
    log_scales = normals(4, 1, scale=spread, name="log_scales")
    normals(4, 5, scale=log_scales.exp(), name="effects")


def tiny_scale():
    mean = pyro.sample("mean", dist.Normal(0.0, 10.0))
    variance = pyro.sample("variance", dist.Gamma(0.1, 1.0))
    pyro.sample("x", dist.Normal(mean, variance.sqrt()).expand([8]).to_event(1))
