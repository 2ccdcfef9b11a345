"""Keeping one draw of several."""

from collections.abc import Callable
from typing import Any

import numpy as np

# How the record of a kept draw sums up the transitions that were dropped before it.
_MERGES: dict[str, Callable[..., Any]] = {
    "status": np.max,
    "steps": np.sum,
    "iterations": np.sum,
    "acceptance": np.mean,
    "accepted": np.mean,
}


def merged(records: np.ndarray, every: int) -> np.ndarray:
    """One record for each whole group of so many transitions."""
    groups = records[: len(records) // every * every].reshape(-1, every)
    kept = groups[:, -1].copy()
    for field, merge in _MERGES.items() if every > 1 else ():
        kept[field] = merge(groups[field], axis=1)
    return kept
