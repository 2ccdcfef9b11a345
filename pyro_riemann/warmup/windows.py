"""How warm-up is divided, and what one window remembers."""

import numpy as np

from ..engine.state import NON_FINITE, OK
from .method import Method

# A step size cannot be tuned in fewer transitions, so a shorter warm-up is made up to this.
MIN_STEPS = 60
_FINAL_SHARE = 0.12
# A window keeps at most this many numbers, or else the fewest draws that a fit can use.
_MAX_KEPT, _MIN_DRAWS = 2_000_000, 48


def window_lengths(total: int, size: int, method: Method) -> list[int]:
    """Growing windows that each end in a fit, and a last one that tunes the step size alone."""
    length, growth = (10.0, 1.75) if method.family != "metropolis" else (15.0 + 2 * size, 1.1)
    last = min(max(round(_FINAL_SHARE * total), 20), total)
    if method.family == "metropolis":
        last = min(max(last, total // 4), total)
    lengths, left = [], total - last
    while left >= 5:
        lengths.append(left if left < 2 * length else int(length))
        left, length = left - lengths[-1], length * growth
    return [*lengths, last + left] if total else []


class Window:
    """Evenly thinned draws, and counts over all of them."""

    def __init__(self, length: int, size: int, walks: bool) -> None:
        wanted = length // (1 + size // 4) if walks else max(160, 3 * size)
        self._stride = -(-length // max(min(wanted, _MAX_KEPT // size), _MIN_DRAWS))
        self._kept: list[np.ndarray] = []
        self._energies: list[np.ndarray] = []
        self.length, self.seen = length, 0
        self.steps = self.failures = self.walls = self.moves = 0
        self._jumps, self._last = np.zeros(size), np.zeros((0, size))

    def add(self, draws: np.ndarray, records: np.ndarray) -> None:
        self._kept.append(draws[-self.seen % self._stride :: self._stride].copy())
        self.seen += len(draws)
        jumps = np.diff(np.concatenate([self._last, draws]), axis=0)
        self._jumps += np.einsum("ij,ij->j", jumps, jumps)
        self._last = draws[-1:].copy()
        self._energies.append(records["energy"][[0, -1]])
        status = records["status"]
        self.failures += int(np.count_nonzero((status != OK) & (status != NON_FINITE)))
        self.walls += int(np.count_nonzero(status == NON_FINITE))
        self.steps += int(records["steps"].sum())
        self.moves += int(records["accepted"].sum())

    @property
    def is_transient(self) -> bool:
        """Whether the energy fell by far more than it fluctuates, or the chain could not move."""
        drop = self._energies[0][0] - self._energies[-1][1]
        return bool(drop > 30 + 10 * np.sqrt(len(self._jumps))) or self.moves < 2

    @property
    def jump(self) -> float:
        """The typical distance between successive draws: a geometric mean over the coordinates."""
        return float(np.exp(np.log(self._jumps / self.length + 1e-300).mean() / 2))

    @property
    def mobility(self) -> float:
        """One less the highest correlation between a coordinate's successive draws."""
        ratios = self._jumps / (2 * self.length * self.draws.var(0) + 1e-300)
        return max(float(ratios.min()), 1e-6)

    @property
    def draws(self) -> np.ndarray:
        return np.concatenate(self._kept)
