"""Every departure in docs/limits.md is nearer to exact arithmetic than torch is."""

import re
from pathlib import Path

import mpmath
import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
import torch.nn.functional as F
from mpmath import exp, log, mpf
from pyro.infer.mcmc.util import initialize_model

from .rig import potential_of

LIMITS = Path(__file__).parents[2] / "docs" / "limits.md"
ONE = torch.tensor(1.0, dtype=torch.float32)


def of(function):
    def model():
        pyro.factor("f", function(pyro.sample("x", dist.Normal(0.0, 1.0).mask(False))))

    return model


def drawn(make):
    return lambda: pyro.sample("x", make())


def log_sigmoid(x):
    return -log(1 + exp(-x))


def ends(x):
    return (log_sigmoid(x) + log_sigmoid(-x)) / 2 - log(mpmath.pi)


# A model, its exact log density, a point at which torch's is off, and whether it is in float32.
DEPARTURES = {
    "Narrow floats": (of(lambda x: (x + 1) - 1), lambda x: x, 2.0**-30, True),
    "Guards of narrow floats": (
        of(lambda x: dist.Bernoulli(x * x / 4).log_prob(ONE)),
        lambda x: log(x * x / 4),
        2.0**-15,
        True,
    ),
    "Bounded supports": (drawn(lambda: dist.Beta(0.5, 0.5)), ends, 50.0, False),
    "Complements": (of(lambda x: (1 - x.sigmoid()).log()), lambda x: log_sigmoid(-x), 33.0, False),
    "Clipped probabilities": (
        of(lambda x: dist.Bernoulli(x.sigmoid()).log_prob(ONE.double())),
        log_sigmoid,
        -50.0,
        False,
    ),
    "Rounded bounds": (drawn(lambda: dist.AffineBeta(0.5, 0.5, 0.1, 0.6)), ends, 30.0, True),
    "Logarithms": (
        of(lambda x: (x.exp().sqrt() * 3).log()),
        lambda x: x / 2 + log(3),
        800.0,
        False,
    ),
    "One less an exponential": (
        of(lambda x: (1 - (-x * x).exp()).log()),
        lambda x: log(1 - exp(-x * x)),
        1e-7,
        False,
    ),
    "Cancellation": (of(lambda x: (x + x * x) - x), lambda x: x * x, 1e-20, False),
    "Signs": (of(lambda x: x * (x.exp() > 0)), lambda x: x, -800.0, False),
    "Softplus": (of(F.softplus), lambda x: log(1 + exp(x)), 20.5, False),
    "Polygamma": (of(lambda x: (x * x).polygamma(1)), lambda x: mpmath.psi(1, x * x), 1.0, False),
    "Hidden values": (
        of(lambda x: torch.where(x > -9, x, (-9 - x).sqrt())),
        lambda x: x,
        2.0,
        False,
    ),
    "Kinks": (of(lambda x: (x + x.abs()) / 2 + x.clamp(max=0)), lambda x: x, 0.0, False),
    "Cut gradients": (of(lambda x: x * x.detach()), lambda x: x * x, 3.0, False),
}


def test_the_page_lists_these_and_no_others():
    section = LIMITS.read_text().split("## Where arithmetic departs")[1].split("\n## ")[0]
    assert re.findall(r"^\| ([A-Z][^|]*) \|", section, re.MULTILINE) == list(DEPARTURES)


@pytest.mark.parametrize("name", DEPARTURES)
def test_ours_is_the_nearer(name):
    model, density, point, is_single = DEPARTURES[name]
    torch.set_default_dtype(torch.float32 if is_single else torch.float64)
    with pyro.validation_enabled(False):
        x = torch.tensor(point, requires_grad=True)
        energy = initialize_model(model, initial_params={"x": x})[1]({"x": x})
    theirs = np.array([energy.item(), torch.autograd.grad(energy, x)[0].item()])
    with mpmath.workdps(60):
        exact = -np.array([density(mpf(point)), mpmath.diff(density, mpf(point))], float)
    ours, theirs = (
        np.nan_to_num(abs(x - exact), nan=np.inf) for x in (potential_of(model)(point), theirs)
    )
    assert (ours <= np.maximum(theirs, 4 * np.spacing(abs(exact)))).all()
    assert ours.max() < theirs.max() / 100
