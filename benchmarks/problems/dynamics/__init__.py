"""Two adaptive ODE solves and a carry-over of past inputs, on simulated data."""

from collections.abc import Callable

import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.harness.jobs import Problem
from benchmarks.problems.ode import State

# Every solver gets these.
TOLERANCES = {"rtol": 1e-6, "atol": 1e-8}
POPULATION, LAGS = 800.0, 13


def predation(y: State, rates: State) -> list[State]:
    return [y[0] * (rates[0] - rates[1] * y[1]), y[1] * (rates[2] * y[0] - rates[3])]


def infection(y: State, rates: State) -> list[State]:
    """The susceptible and the infected shares."""
    new = rates[0] * y[0] * y[1]
    return [-new, new - rates[1] * y[1]]


def _path(slope: Callable, start: list[float], times: np.ndarray, rates: list[float]) -> np.ndarray:
    span = times[0], times[-1]
    return solve_ivp(lambda t, y: slope(y, rates), span, start, t_eval=times, rtol=1e-9).y.T


def problems() -> list[Problem]:
    random, years, days = np.random.default_rng(0), np.linspace(0, 10, 21), np.arange(15.0)
    populations = _path(predation, [2.0, 0.7], years, [1.0, 0.9, 0.8, 1.1])
    infected = _path(infection, [0.998, 0.002], days, [1.7, 0.5])[:, 1]
    spend = random.random((4, 156 + LAGS - 1))
    carried = [
        np.convolve(x, k ** np.arange(LAGS), "valid") for x, k in zip(spend, (0.2, 0.4, 0.5, 0.7))
    ]
    sales = {"spend": spend, "y": random.normal(np.log1p(carried).sum(0), 0.1)}
    data = {
        "lotka_volterra": {"t": years, "y": random.lognormal(np.log(populations), 0.15)},
        "sir": {"t": days, "y": random.poisson(POPULATION * infected).astype(float)},
        "carry_over_by_convolution": sales,
        "carry_over_by_loop": sales,
    }
    return [Problem(name, f"dynamics.{name}", values) for name, values in data.items()]
