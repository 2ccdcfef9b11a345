"""From draws as a user holds them back to the sampler's coordinates."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from .start import from_params
from .target import Target


def exchanged(target: Target, samples: Mapping[str, Tensor]) -> np.ndarray:
    """Constrained draws, along the first axis, as rows in the layout of ``target.boundary``."""
    maps, parts = target.transforms(), []
    for site in target.boundary:
        values = samples[site.name].to(site.device, torch.float64)
        rows = maps[site.name](values).reshape(len(values), -1).numpy(force=True)
        parts.append(rows if site.kept is None else rows[:, site.kept])
    return np.hstack(parts)


def positions(target: Target, rows: np.ndarray) -> np.ndarray:
    """From rows in that layout."""
    if not target.dependent:
        return rows
    params = (target.boundary.split(torch.tensor(row)) for row in rows)
    return np.array([from_params(target, x, "draws").numpy() for x in params])
