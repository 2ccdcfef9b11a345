"""Running chains at the same time, under one progress bar."""

import copy
import heapq
import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, wait

from tqdm.auto import tqdm

from ..interrupts import checkpoint
from ..kernels.base import Kernel
from ..sampler.model import CompiledModel
from ..target.audit import Mismatch
from .remote import run_elsewhere
from .runs import Run

_REFRESH_SECONDS = 0.1
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}{postfix}]"


def progress_bar(total: int, description: str, hidden: bool) -> tqdm:
    return tqdm(total=total, desc=description, disable=hidden, bar_format=_BAR)


class Progress:
    def __init__(self, runs: Sequence[Run], hidden: bool) -> None:
        self._runs, self._total = runs, sum(run.remaining for run in runs)
        self.bar = progress_bar(self._total, self._stage, hidden)

    @property
    def _stage(self) -> str:
        warming = any(x.done < x.plan.warmup_steps and x.error is None for x in self._runs)
        return "Warmup" if warming else "Sample"

    def refresh(self) -> None:
        runs, bar = self._runs, self.bar
        if not bar.disable:
            failed = sum(len(run.stats.failed) for run in runs)
            bar.set_description_str(self._stage, False)
            bar.set_postfix_str(f"chains={len(runs)}, divergences={failed}", False)
            bar.update(self._total - sum(run.remaining for run in runs) - bar.n)


def on_threads(
    kernel: Kernel,
    compiled_model: CompiledModel,
    runs: Sequence[Run],
    pool: Executor,
    workers: int,
    progress: Progress,
) -> None:
    """Each worker takes the chain that is furthest behind, so Ctrl-C finds them level."""
    chains = [run.chain(kernel, compiled_model) for run in runs]
    waiting = [(run.done, i) for i, run in enumerate(runs) if run.remaining]
    heapq.heapify(waiting)
    lock, stopped = threading.Lock(), threading.Event()

    def work() -> None:
        while not stopped.is_set():
            with lock:
                if not waiting:
                    return
                i = heapq.heappop(waiting)[1]
            try:
                runs[i].advance(kernel, chains[i], 2)
            except Mismatch:
                raise
            except Exception as error:
                runs[i].error = error
                continue
            if runs[i].remaining:
                with lock:
                    heapq.heappush(waiting, (runs[i].done, i))

    futures = []
    try:
        for _ in range(workers):
            futures.append(pool.submit(work))
        busy = set(futures)
        while busy:
            done, busy = wait(busy, _REFRESH_SECONDS, FIRST_EXCEPTION)
            for future in done:
                future.result()
            progress.refresh()
            checkpoint()
    finally:
        stopped.set()
        for chain in chains:
            chain.flag.stop(KeyboardInterrupt())
        wait([future for future in futures if not future.cancel()])
        for run, chain in zip(runs, chains):
            run.close(kernel, chain)
        for run, chain in zip(runs, chains):
            run.audit(chain)


def on_executor(job: bytes, runs: list[Run], executor: Executor, progress: Progress) -> None:
    """Each chain is one task. ``runs`` takes the finished ones back."""
    pending = {}
    try:
        for i, run in enumerate(runs):
            light = copy.copy(run)
            light.draws, light.records, light.plan = [], [], run.plan._replace(hook_fn=None)
            if run.remaining:
                pending[executor.submit(run_elsewhere, job, light)] = i
        while pending:
            for future in wait(pending, _REFRESH_SECONDS).done:
                i = pending.pop(future)
                try:
                    result = future.result()
                except Mismatch:
                    raise
                except Exception as error:
                    runs[i].error = error
                    continue
                result.draws[:0], result.records[:0] = runs[i].draws, runs[i].records
                result.plan, runs[i] = runs[i].plan, result
            progress.refresh()
            checkpoint()
    finally:
        for future in pending:
            future.cancel()
