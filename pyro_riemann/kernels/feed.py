"""Pyro asks for one draw at a time. A chain makes them in batches, ahead of the asking."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
from torch import Tensor

from ..chain import Chain
from ..target.start import from_params
from .tally import Tally

Params = dict[str, Tensor]


class Feed:
    """``tally`` counts only the draws that Pyro has taken; ``acceptance`` is a moving average."""

    def __init__(self, chain: Chain, warmup_steps: int) -> None:
        self.chain, self.acceptance = chain, 0.0
        self._warmup_left, self._taken, self._moved = warmup_steps, 0, False
        self._ready: Iterator[Params] = iter(())
        self._batch: list[np.ndarray] = []
        self._tally, self._worker = Tally(), ThreadPoolExecutor(1)

    @property
    def has_begun(self) -> bool:
        return bool(self._batch)

    @property
    def tally(self) -> Tally:
        self._count_taken()
        return self._tally

    def take(self) -> Params | None:
        """The next draw, or None if ``refill`` is due."""
        draw = next(self._ready, None)
        self._taken += draw is not None
        return draw

    def restart(self) -> None:
        """Drop the draws made ahead. The next ``refill`` starts from its ``params``."""
        self._ready, self._moved = iter(()), True

    def refill(self, params: Params) -> None:
        """The chain runs on another thread, so that this one can take Ctrl-C."""
        chain, target, batches = self.chain, self.chain.program.target, []
        self._count_taken()
        if self._moved:
            chain.move_to(from_params(target, params, "params").numpy())
        count = chain.batch_size if target.compiled and not self._moved else 1
        count, self._moved = min(count, self._warmup_left or count), False
        future = self._worker.submit(chain.advance, count, lambda *x: batches.append(x))
        try:
            future.result()
        except BaseException as error:
            chain.flag.stop(error)
            wait([future])
            raise
        draws, records = self._batch = [np.concatenate(parts) for parts in zip(*batches)]
        values = target.boundary.export(draws)
        rows = zip(*(value.unbind() for value in values.values()))
        self._ready = (dict(zip(values, row)) for row in rows)
        share = min(len(records) / 100, 1.0) if self.acceptance else 1.0
        self.acceptance += share * (records["acceptance"].mean() - self.acceptance)

    def _count_taken(self) -> None:
        taken, self._taken = self._taken, 0
        if self._warmup_left:
            self._warmup_left -= taken
        elif taken:
            self._tally.add(*(array[:taken] for array in self._batch))
        self._batch = [array[taken:] for array in self._batch]

    def close(self) -> None:
        self._worker.shutdown()
