"""A run in ArviZ's form."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from pyro.distributions import Delta
from torch import Tensor

from ..engine.state import CAUSES, OK
from ..metrics.geometry import thinned
from ..target.density import Evaluation
from ..target.isolation import LOCK
from ..target.masks import Message
from ..target.sites import Sites
from ..target.start import from_params
from ..target.target import Target

# Compiled derived quantities are compared with the live model's at this many outermost draws.
_CHECKED_DRAWS = 24
_STATISTICS = {
    "energy": ("energy", float),
    "step_size": ("step_size", float),
    "acceptance_rate": ("acceptance", float),
    "n_steps": ("steps", int),
    "tree_depth": ("depth", int),
    "solver_iterations": ("iterations", int),
}


def _is_deterministic(site: Message) -> bool:
    """``pyro.deterministic`` and the reparameterisers both leave a masked point mass."""
    distribution, masked = site["fn"], False
    while hasattr(distribution, "base_dist"):
        masked = masked or getattr(distribution, "_mask", None) is False
        distribution = distribution.base_dist
    return site["is_observed"] and masked and isinstance(distribution, Delta)


def import_arviz() -> Any:
    try:
        # ArviZ 0.23 greets its importers with news of version 1.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            import arviz
    except ImportError as error:
        raise ImportError("this needs ArviZ: pip install 'pyro_riemann[arviz]'") from error
    return arviz


def _sites(evaluation: Evaluation) -> dict[str, Message]:
    """All but those that are summed out together with an enumerated site."""
    return {site["name"]: site for _, site in evaluation.factors if site is not None}


def _data(target: Target) -> dict[str, Tensor]:
    """The observations. An ``obs`` that is computed from latents is part of the prior."""
    here, there = (target.model.at(x, _sites) or {} for x in (target.start, target.probes[0]))

    def is_fixed(name: str) -> bool:
        one, other = (torch.as_tensor(x[name]["value"]).double() for x in (here, there))
        return torch.allclose(one, other, 0.0, 0.0, equal_nan=True)

    values = {
        name: torch.as_tensor(site["value"])
        for name, site in target.density.prototype.items()
        if site["is_observed"] and not _is_deterministic(site)
    }
    return {k: v for k, v in values.items() if v.numel() and (k not in here or is_fixed(k))}


class _Names:
    """Variables and dimensions share one set of names, and NetCDF reads "/" as a path."""

    def __init__(self, sites: Iterable[str]) -> None:
        self._given: dict[tuple[str, str], str] = {}
        self._taken = {"chain", "draw", "", ".", ".."}
        for name in sorted(sites, key=lambda name: "/" in name):
            self.of("site", name)

    def of(self, kind: str, name: str) -> str:
        if (kind, name) not in self._given:
            free = name.replace("/", "_")
            while free in self._taken:
                free += "_"
            self._taken.add(free)
            self._given[kind, name] = free
        return self._given[kind, name]

    def dims(self, name: str, shape: tuple[int, ...], site: Message | None, events: bool) -> Any:
        dims = [self.of("axis", f"{self.of('site', name)}_dim_{i}") for i in range(len(shape))]
        event_axes = len(site["fn"].event_shape) if site and events else 0
        # Unless it is told otherwise, `pyro.deterministic` calls every axis an event axis.
        if site and site["infer"].get("_deterministic") and event_axes == len(shape):
            event_axes = 0
        for plate in site["cond_indep_stack"] if site else ():
            axis = len(shape) - event_axes + plate.dim if plate.vectorized else -1
            if axis >= 0 and shape[axis] == plate.size:
                dims[axis] = self.of("plate", plate.name)
        return dims


def _derived(
    target: Target, draws: np.ndarray, deterministic: list[str], observed: list[str]
) -> tuple[Tensor, dict[str, Tensor]]:
    """At every draw: the potential; and deterministic sites and pointwise log-likelihoods."""
    prototype = target.density.prototype
    spare = "_" * (1 + max(map(len, prototype), default=0))

    def extract(evaluation: Evaluation) -> dict[str, Tensor]:
        sites = _sites(evaluation)
        summed = [name for name in observed if name not in sites]
        if summed:
            raise ValueError(
                f"sites {summed} depend on enumerated sites, "
                "so they have no pointwise log-likelihood"
            )
        shapes = {k: prototype[k]["value"].shape for k in deterministic if k in sites}
        return {
            spare: evaluation.energy,
            **{k: sites[k]["value"] for k in shapes if sites[k]["value"].shape == shapes[k]},
            **{name: sites[name]["log_prob"] for name in observed},
        }

    layout = Sites(target.model.at(target.start, extract) or {})
    positions = draws.reshape(-1, draws.shape[-1])
    if target.dependent:
        positions = np.array(
            [
                from_params(target, target.boundary.split(torch.tensor(x)), "draws")
                for x in positions
            ]
        )
    outermost = np.unique([positions.argmin(0), positions.argmax(0)])
    with LOCK:
        function = target.function_of(
            extract, layout.size, list(thinned(positions[outermost], _CHECKED_DRAWS))
        ).instance()
    values = np.empty((len(positions), layout.size))
    for row, position in zip(values, positions):
        row[:] = function(position)
    derived = layout.export(values.reshape(*draws.shape[:2], -1))
    return derived.pop(spare), derived


def to_arviz(
    target: Target,
    samples: Mapping[str, Tensor],
    draws: np.ndarray,
    records: np.ndarray,
    log_likelihood: bool,
) -> Any:
    arviz = import_arviz()
    import xarray

    prototype, complete = target.density.prototype, len(samples) == len(target.sites.by_name)
    if log_likelihood and not complete:
        raise ValueError(
            "`log_likelihood=True` needs every latent site, but `save_params` drops some"
        )
    data, names = _data(target), _Names([*prototype, *samples])
    deterministic = [name for name, site in prototype.items() if _is_deterministic(site)]
    status = records["status"].astype(int)
    statistics: dict[str, np.ndarray] = {
        name: records[field].astype(kind) for name, (field, kind) in _STATISTICS.items()
    }
    statistics |= {"diverging": status != OK, "failure_cause": np.array(CAUSES, object)[status]}
    derived: dict[str, Tensor] = {}
    if complete:
        potential, derived = _derived(target, draws, deterministic, [*data] * log_likelihood)
        statistics["lp"] = -potential.numpy(force=True)

    def of_sites(values: Mapping[str, Tensor], lead: list[str], events: bool = True) -> Any:
        variables = {}
        for name, value in values.items():
            dims = names.dims(name, value.shape[len(lead) :], prototype.get(name), events)
            variables[names.of("site", name)] = (lead + dims, value.numpy(force=True).copy())
        return dataset(variables)

    def dataset(variables: Mapping[str, Any]) -> Any:
        result = xarray.Dataset(variables, attrs={"inference_library": "pyro_riemann"})
        return result.assign_coords({dim: np.arange(size) for dim, size in result.sizes.items()})

    lead = ["chain", "draw"]
    posterior = {**samples, **{name: derived[name] for name in deterministic if name in derived}}
    groups = {
        "posterior": of_sites(posterior, lead),
        "sample_stats": dataset({name: (lead, value) for name, value in statistics.items()}),
    }
    if data:
        groups["observed_data"] = of_sites(data, [])
    if data and log_likelihood:
        groups["log_likelihood"] = of_sites({k: derived[k] for k in data}, lead, events=False)
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xarray.DataTree.from_dict(groups)
