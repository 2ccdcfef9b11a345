"""Pyro's private names. ``tests/test_private.py`` states what is expected of each."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from pyro.infer.mcmc import api
from pyro.ops import integrator
from torch import Tensor

# Each says whether an exception stands for a point of no density.
EXCEPTION_HANDLERS = integrator._EXCEPTION_HANDLERS


def mask_of(distribution: Any) -> Any:
    """True unless it is a masked distribution."""
    return getattr(distribution, "_mask", True)


def is_deterministic(site: Mapping[str, Any]) -> bool:
    return bool(site["infer"].get("_deterministic"))


def enumerated_axes(site: Mapping[str, Any]) -> dict[int, int]:
    """For each axis along which a site's density may be enumerated, the number of its variable."""
    return site["infer"].get("_dim_to_id", {})


def enumerated_axis(site: Mapping[str, Any]) -> int | None:
    """The axis of the site's own values, if they are enumerated."""
    return site["infer"].get("_enumerate_dim")


def share_prefix(wrapper: Any, model: Any) -> None:
    """A forecaster reads a ``ForecastingModel``'s residuals from whatever wraps that model."""
    wrapper._prefix_condition_data = model._prefix_condition_data


class Results(NamedTuple):
    """What an ``MCMC`` holds after a run. ``diagnostics`` are the kernel's, for each chain."""

    samples: dict[str, Tensor] | None
    diagnostics: list[dict[str, Any]]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def results_of(mcmc: Any) -> Results:
    return Results(mcmc._samples, mcmc._diagnostics, mcmc._args, mcmc._kwargs)


def set_results(mcmc: Any, samples: dict[str, Tensor], diagnostics: list[dict[str, Any]]) -> None:
    mcmc._samples, mcmc._diagnostics[: len(diagnostics)] = samples, diagnostics


def _locals_of(*functions: str) -> dict[str, Any] | None:
    frame: Any = sys._getframe()
    while frame is not None:
        if frame.f_code.co_qualname in functions and frame.f_globals is vars(api):
            return frame.f_locals
        frame = frame.f_back
    return None


def draws_wanted() -> int:
    """From the chain that a runner is driving on this thread, or 0 if none is."""
    return (_locals_of("_gen_samples") or {}).get("num_samples", 0)


class Running(NamedTuple):
    """A call of ``MCMC.run`` or ``StreamingMCMC.run``. ``token`` is an object that is its alone.

    ``rows`` holds each chain's flat draws so far, of sites with these ``shapes``.
    """

    mcmc: Any
    token: Any
    rows: list[list[Tensor]]
    shapes: dict[str, Any]


def running() -> Running | None:
    """What Pyro's runner on this thread knows, and does not tell a kernel."""
    found = _locals_of("MCMC.run", "StreamingMCMC.run")
    if found is None:
        return None
    draws = found.get("z_flat_acc", []), found.get("z_structure", {})
    return Running(found["self"], found["num_samples"], *draws)
