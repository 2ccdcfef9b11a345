"""The models in Pyro."""

from collections.abc import Callable

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from benchmarks.harness.jobs import Data
from benchmarks.problems.dynamics import LAGS, POPULATION, TOLERANCES, infection, predation
from pyro_riemann import odeint


def _positive(name: str, scale: float, *shape: int) -> Tensor:
    return pyro.sample(name, dist.LogNormal(0.0, scale).expand(shape).to_event())


def lotka_volterra(data: Data) -> None:
    rates, start = _positive("rates", 0.3, 4), _positive("start", 0.7, 2)
    path = odeint(lambda y, t: predation(y, rates), start, data["t"], **TOLERANCES)
    noise = pyro.sample("noise", dist.HalfNormal(0.5))
    pyro.sample("y", dist.LogNormal(path.log(), noise).to_event(2), obs=data["y"])


def sir(data: Data) -> None:
    rates, first = _positive("rates", 0.7, 2), pyro.sample("first", dist.Beta(2.0, 500.0))
    path = odeint(lambda y, t: infection(y, rates), [1 - first, first], data["t"], **TOLERANCES)
    pyro.sample("y", dist.Poisson(POPULATION * path[:, 1]).to_event(1), obs=data["y"])


def _carry_over(data: Data, carried: Callable[[Tensor, Tensor], Tensor]) -> None:
    with pyro.plate("channels", len(data["spend"])):
        decay = pyro.sample("decay", dist.Beta(2.0, 2.0))
        weight = pyro.sample("weight", dist.HalfNormal(1.0))
    kernel = decay[:, None] ** torch.arange(LAGS - 1, -1, -1.0)
    mean = weight @ carried(data["spend"], kernel).log1p()
    noise = pyro.sample("noise", dist.HalfNormal(0.5))
    pyro.sample("y", dist.Normal(mean, noise).to_event(1), obs=data["y"])


def carry_over_by_convolution(data: Data) -> None:
    _carry_over(data, lambda x, kernel: torch.conv1d(x, kernel[:, None], groups=len(x)))


def carry_over_by_loop(data: Data) -> None:
    def carried(x: Tensor, kernel: Tensor) -> Tensor:
        return sum(kernel[:, i, None] * x[:, i : i + len(data["y"])] for i in range(LAGS))

    _carry_over(data, carried)
