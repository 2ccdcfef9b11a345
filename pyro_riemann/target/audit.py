"""Checks at a chain's own draws, which catch whatever the tracer or the compiler got wrong."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from torch import Tensor

from ..compiler.function import Function
from .isolation import LOCK
from .padding import mattering_padding
from .sites import Sites
from .target import Distrust, Target

# The extremes of this many coordinates are checked. Each new one costs a run of the live model.
_WATCHED = 6


class MismatchError(RuntimeError):
    """The sampler followed a density that is not the model's, so its draws cannot be trusted.

    ``samples`` holds them all the same, as (chain, draw, ...), unless the runner keeps none.
    """

    samples: dict[str, Tensor] | None = None


class Mismatch(Exception):
    """An audit has failed. The one argument says how the model must run instead."""

    @property
    def distrust(self) -> Distrust:
        return self.args[0]


def mismatch_error(distrust: Distrust) -> MismatchError:
    return MismatchError(
        f"The draws are not from this model's posterior: {distrust.reason}. If the model's data "
        "changed during the run, call `clear_cache()` after each change. Otherwise run it again "
        "with `compile=False`. The draws are kept in the runner, and in this error's `samples`."
    )


def watched_columns(sites: Sites) -> np.ndarray:
    """Each site's first coordinate, the smallest sites first, and then their later ones."""
    by_size = sorted(sites, key=lambda site: site.size)
    columns = [x.start + i for i in range(_WATCHED) for x in by_size if i < x.size]
    return np.array(columns[:_WATCHED], int)


class Extremes:
    """The last draw, and those that lie furthest out in each watched coordinate.

    A value that was frozen at the start is most likely wrong at one of them.
    """

    def __init__(self, sites: Sites) -> None:
        self._columns, self.draws = watched_columns(sites), np.zeros((0, sites.size))

    def add(self, draws: np.ndarray) -> None:
        def outermost(rows: np.ndarray) -> np.ndarray:
            watched = rows[:, self._columns]
            return rows[np.unique([*watched.argmin(0), *watched.argmax(0), len(rows) - 1])]

        if len(draws):
            self.draws = outermost(np.concatenate([self.draws, outermost(draws)]))


class Audit:
    """One run's checks of ``function``. A draw within the range of those checked is passed over.

    ``surroundings`` sets up whatever global state the live model needs.
    """

    def __init__(self, target: Target, function: Function) -> None:
        self._target, self._function = target, function
        self._columns = watched_columns(target.sites)
        self._low = np.full(len(self._columns), np.inf)
        self._high = -self._low
        self._knows_gradient = function.size == 1
        self.surroundings: Callable[[], AbstractContextManager[None]] = nullcontext

    def _novel(self, draws: np.ndarray) -> Sequence[np.ndarray]:
        watched = draws[:, self._columns]
        novel = np.array(((watched < self._low) | (watched > self._high)).any(1))
        novel[-1] = True
        self._low = np.minimum(self._low, watched.min(0))
        self._high = np.maximum(self._high, watched.max(0))
        return list(draws[novel])

    def check(self, extremes: Extremes, gradient: bool) -> None:
        """Raise ``Mismatch`` if the density is wrong, or with ``gradient`` if that is."""
        target = self._target
        if not (target.compiled or target.sites.left_out):
            return
        with LOCK, self.surroundings():
            points = self._novel(extremes.draws)
            for point in points:
                if names := mattering_padding(target.model, point):
                    reason = f"entries of {names} that seemed to be padding change its density"
                    raise Mismatch(Distrust(reason, {}))
            if not target.compiled:
                return
            fault = target.fault_at(self._function, points)
            if gradient and not (fault or self._knows_gradient):
                fault = target.gradient_fault_at(self._function, list(extremes.draws[::-1][:3]))
                self._knows_gradient = True
        if fault:
            raise Mismatch(Distrust(fault, target.sites.left_out))
