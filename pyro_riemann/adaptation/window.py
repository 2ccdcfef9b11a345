"""What is remembered of one stage's transitions."""

from collections.abc import Sequence

import numpy as np

from ..convergence import convergence
from ..engine.state import NON_FINITE, OK
from ..options import Options


class WindowStats:
    """Evenly thinned draws, about ``wanted`` of them, and counts over all."""

    def __init__(self, length: int, size: int, wanted: int, options: Options) -> None:
        kept = max(min(wanted, options.kept_numbers // size), options.fewest_kept_draws)
        self._stride = -(-length // kept)
        self._series_stride = -(-length // max(options.kept_numbers // size, kept))
        self._series = np.zeros((-(-length // self._series_stride), size))
        self._energies: list[np.ndarray] = []
        self.length, self.seen = length, 0
        self.steps = self.iterations = self.failures = self.non_finite = self.moves = 0
        self._later_steps = 0.0
        self.jumps, self._last = np.zeros(size), np.zeros((0, size))

    def add(self, draws: np.ndarray, records: np.ndarray) -> None:
        kept = draws[-self.seen % self._series_stride :: self._series_stride]
        self._series[len(self.series) :][: len(kept)] = kept
        later = records[max(self.length // 2 - self.seen, 0) :]
        self._later_steps += np.maximum(later["steps"], later["iterations"]).sum()
        self.seen += len(draws)
        jumps = np.diff(np.concatenate([self._last, draws]), axis=0)
        self.jumps += np.einsum("ij,ij->j", jumps, jumps)
        self._last = draws[-1:].copy()
        self._energies.append(records["energy"][[0, -1]])
        status = records["status"]
        self.failures += int(np.count_nonzero((status != OK) & (status != NON_FINITE)))
        self.non_finite += int(np.count_nonzero(status == NON_FINITE))
        self.steps += int(records["steps"].sum())
        self.iterations += int(records["iterations"].sum())
        self.moves += int(records["accepted"].sum())

    @property
    def mean_steps(self) -> float:
        """Each iteration of an implicit step's solver counts as one."""
        return max(self.steps, self.iterations, self.length) / self.length

    @property
    def settled_steps(self) -> float:
        """The same over the later half, when the search for a step size has narrowed."""
        return max(self._later_steps / (self.length - self.length // 2), 1.0)

    @property
    def energy_drop(self) -> float:
        return float(self._energies[0][0] - self._energies[-1][1])

    @property
    def jump_distance(self) -> float:
        """The typical distance between successive draws: a geometric mean over the coordinates."""
        return float(np.exp(np.log(self.jumps / self.length + 1e-300).mean() / 2))

    @property
    def mobilities(self) -> np.ndarray:
        """One less each coordinate's lag-1 autocorrelation."""
        return self.jumps / (2 * self.length * self.draws.var(0) + 1e-300)

    @property
    def mobility(self) -> float:
        """One less the highest lag-1 autocorrelation of any coordinate."""
        return max(float(self.mobilities.min()), 1e-6)

    @property
    def series(self) -> np.ndarray:
        """All the draws, unless they would fill too much memory."""
        return self._series[: -(-self.seen // self._series_stride)]

    @property
    def draws(self) -> np.ndarray:
        return self.series[:: -(-self._stride // self._series_stride)]


@np.errstate(all="ignore")
def efficiency(windows: Sequence[WindowStats], coordinates: int) -> float:
    """The least ESS a transition over successive windows, among so many least mobile coordinates.

    They hold few tail draws, so the tails' ESS is averaged with the bulk's on a log scale.
    """
    series, jumps = np.concatenate([x.series for x in windows]), sum(x.jumps for x in windows)
    slowest = np.argsort(jumps / (series.var(0) + 1e-300))[:coordinates]
    _, bulk, tail = convergence(series[None, :, slowest])
    least = float(np.nan_to_num(np.fmin(bulk, np.sqrt(bulk * tail))).min())
    return max(least, 1.0) / sum(x.length for x in windows)
