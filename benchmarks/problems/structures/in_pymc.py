"""The structured posteriors in PyMC, in the same forms as for NumPyro."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from benchmarks.harness.jobs import Data
from benchmarks.problems.corpus.in_pymc import poisson_log
from benchmarks.problems.structures import JITTER


def centred_walk(start, step, length):
    path = pm.Flat("path", shape=length)
    steps = path - pt.concatenate([start[None], path[:-1]])
    pm.Potential("steps", pm.logp(pm.Normal.dist(0.0, step), steps))
    return path


def spatial_counts(data: Data) -> None:
    size, amplitude = len(data["counts"]), pm.LogNormal("amplitude", -1.0, 0.5)
    r = 3**0.5 * data["distance"] / pm.LogNormal("length", -1.0, 1.0)
    root = pt.linalg.cholesky(amplitude**2 * (1 + r) * pt.exp(-r) + JITTER * np.eye(size))
    field = pm.Deterministic("field", root @ pm.Normal("field_raw", shape=size))
    poisson_log("counts", 2 + field, data["counts"])


def walk_counts(data: Data) -> None:
    start, step = pm.Normal("start", 0.0, 5.0), pm.HalfNormal("step", 0.5)
    poisson_log("y", centred_walk(start, step, len(data["y"])), data["y"])


def local_level(data: Data) -> None:
    drift, noise = (pm.LogNormal(name, -3.0, 2.0) for name in ("drift", "noise"))
    level = centred_walk(pm.Normal("start", 0.0, 10.0), drift, len(data["y"]))
    pm.Normal("y", level, noise, observed=data["y"])


def horseshoe(data: Data) -> None:
    width = data["x"].shape[1]
    tau, slab = pm.HalfCauchy("tau", 0.002), pm.InverseGamma("slab", 2.0, 8.0)
    spike = (tau * pm.HalfCauchy("local", 1.0, shape=width)) ** 2
    beta = pm.Normal("z", shape=width) * pt.sqrt(slab * spike / (slab + spike))
    pm.Normal("y", pt.dot(data["x"], beta), pm.HalfNormal("sigma", 2.0), observed=data["y"])
