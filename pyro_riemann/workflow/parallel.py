"""``pyro.infer.MCMC`` with its chains on threads, or on any executor."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from pyro.infer import MCMC
from torch import Tensor
from torch.distributions import Transform

from ..interrupts import sheltered
from ..kernels.base import Kernel
from ..kernels.processes import portable, restored
from ..kernels.sampler_stats import SamplerStats
from ..kernels.verdict import SamplingWarning, verdict
from ..pilot import Pilot
from ..sampler.model import CompiledModel
from ..sampler.settings import check_number
from ..target.audit import Mismatch, MismatchError, mismatch_error
from ..target.fingerprint import Fingerprint
from ..target.isolation import LOCK
from ..target.sites import Sites
from ..target.target import Distrust
from .health import advice
from .inference_data import to_arviz
from .remote import ChangedError, Recipe, pack
from .runs import Plan, Run, single_threaded_blas
from .scheduling import Progress, on_executor, on_threads
from .statistics import mixing, summarise, table

_TRANSFORMS = ("transforms", "_given_transforms")


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _starts(params: Mapping[str, Any] | None, chains: int) -> list[Mapping[str, Any] | None]:
    if not params or chains == 1:
        return [params] * chains
    given = {name: torch.as_tensor(value) for name, value in params.items()}
    for name, value in given.items():
        if value.shape[:1] != (chains,):
            raise ValueError(
                f"initial_params[{name!r}] must have one row for each of the {chains} chains"
            )
    return [{name: value[i] for name, value in given.items()} for i in range(chains)]


class ParallelMCMC(MCMC):
    """Compiles once, and runs the chains with no Python for each draw unless there is a hook.

    The positional arguments are those of ``pyro.infer.MCMC``; ``mp_context`` and
    ``disable_validation`` have no effect. A seed gives the same draws on any workers.

    :param thinning: keep one draw in this many. ``num_samples`` counts the draws that are kept.
    :param num_workers: the number of threads; by default one a chain, up to one a processor.
    :param executor: run each chain as a task of this executor, rather than on threads.
    """

    def __init__(
        self,
        kernel: Kernel,
        num_samples: int,
        warmup_steps: int | None = None,
        initial_params: Mapping[str, Any] | None = None,
        num_chains: int = 1,
        hook_fn: Callable[..., Any] | None = None,
        mp_context: str | None = None,
        disable_progbar: bool = False,
        disable_validation: bool | None = True,
        transforms: Mapping[str, Transform] | None = None,
        save_params: Sequence[str] | None = None,
        *,
        thinning: int = 1,
        num_workers: int | None = None,
        executor: Executor | None = None,
    ) -> None:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"`kernel` must be RMHMC, MMALA or MetropolisHastings, not {kernel!r}")
        optional: dict[str, tuple[Any, Any, str]] = {
            "executor": (executor, Executor, "an Executor, such as Dask's `client.get_executor()`"),
            "initial_params": (initial_params, Mapping, "a dict of tensors"),
            "hook_fn": (hook_fn, Callable, "a function"),
            "transforms": (transforms, Mapping, "a dict of transforms"),
        }
        for name, (value, kind, words) in optional.items():
            if value is not None and not isinstance(value, kind):
                raise TypeError(f"`{name}` must be {words}, not {value!r}")
        if isinstance(save_params, str):
            raise TypeError(
                f"`save_params` must be a list of site names, such as [{save_params!r}]"
            )
        self._requested = check_number("num_samples", num_samples, 0, whole=True)
        super().__init__(kernel, self._requested, warmup_steps)
        self.warmup_steps: int = check_number("warmup_steps", self.warmup_steps, -1, whole=True)
        self.num_chains = check_number("num_chains", num_chains, 0, whole=True)
        self.thinning = check_number("thinning", thinning, 0, whole=True)
        workers = _processors() if num_workers is None else num_workers
        self._workers = min(check_number("num_workers", workers, 0, whole=True), self.num_chains)
        self._starts = _starts(initial_params, self.num_chains)
        self._executor, self._hook_fn, self._hidden = executor, hook_fn, disable_progbar
        self._given_transforms = transforms
        self._save_params = None if save_params is None else list(save_params)
        self._forget_run()

    def _forget_run(self) -> None:
        self.num_chains, self.num_samples = len(self._starts), self._requested
        self._runs: list[Run] = []
        self._samples: dict[str, Tensor] | None = None
        self._compiled: CompiledModel | None = None
        self._job: bytes | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Machine code stays behind, and so does the executor: a copy goes on with threads."""
        transforms = {name: portable(getattr(self, name)) for name in _TRANSFORMS}
        return vars(self) | transforms | dict.fromkeys(("_compiled", "_executor", "_job"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, **{name: restored(state[name]) for name in _TRANSFORMS})

    def run(self, /, *args: Any, **kwargs: Any) -> None:
        """After Ctrl-C, or an error in some chains, the draws made so far are kept."""
        self._forget_run()
        self._args = tuple(x.detach() if isinstance(x, Tensor) else x for x in args)
        self._kwargs = kwargs
        (compiled_model, starts, pilot), distrust = sheltered(self._prepare), None
        while True:
            runs = sheltered(partial(self._new_runs, compiled_model, starts, pilot, distrust))
            try:
                return self._sample(runs, self._requested)
            except Mismatch as mismatch:
                distrust = mismatch.distrust

    def _prepare(self) -> tuple[CompiledModel, list[tuple[np.ndarray, int]], Pilot | None]:
        """Trace the model, and draw each chain's start and seed."""
        kernel, example = self.kernel, self._starts[0]
        with LOCK:
            state = torch.get_rng_state().numpy()
            compiled_model = kernel.prepare(self._args, self._kwargs, example)
            target = compiled_model.target
            target.sites.checked(self._save_params or (), "save_params")
            first = kernel.draw_start(compiled_model, example)
            candidates = kernel.draw_candidates(compiled_model, example, first, len(self._starts))
            # A pilot finds each chain a start of its own.
            others = [
                first if candidates else kernel.draw_start(compiled_model, x)
                for x in self._starts[1:]
            ]
            starts = [(start, kernel.draw_seed()) for start in (first, *others)]
        where = target.density.dtype, state, target.start, target.probes
        self._recipe = Recipe(self._args, self._kwargs, example, *where)
        return (
            compiled_model,
            starts,
            candidates and Pilot(candidates, kernel.warmup, self.warmup_steps),
        )

    def _new_runs(
        self,
        first: CompiledModel,
        starts: list[tuple[np.ndarray, int]],
        pilot: Pilot | None,
        distrust: Distrust | None,
    ) -> list[Run]:
        """With ``distrust``, they set out again on the live model."""
        compiled_model = self._compiled = first.distrusting(distrust) if distrust else first
        target, given = compiled_model.target, self._given_transforms
        self._sites = sites = target.boundary
        names = sites.by_name if self._save_params is None else self._save_params
        examples = sites.export(np.zeros(sites.size))
        self._saved = Sites({name: examples[name] for name in names}, sites.left_out)
        inferred = self.kernel.all_transforms(target.transforms())
        self.transforms = inferred if given is None else dict(given)
        self._recipe = self._recipe._replace(
            start=target.start,
            probes=target.probes,
            distrust=distrust,
            fingerprint=Fingerprint.of(target),
        )
        if target.sites.size and not isinstance(self._executor, ThreadPoolExecutor | None):
            self._job = pack(self.kernel, self._recipe, self._hook_fn)
        columns = np.flatnonzero(sites.mask(names))
        pilot = pilot and pilot.converted(target.sites, first.target.sites)
        plan = Plan(self.warmup_steps, self.thinning, columns, self._hook_fn, len(starts), pilot)
        return [
            Run(i, target.sites.convert(start, first.target.sites), seed, plan)
            for i, (start, seed) in enumerate(starts if target.sites.size else ())
        ]

    def _verified(self) -> CompiledModel:
        """The run's compiled model, once its model and data are known to be unchanged."""
        rebuilt = self._recipe.build(self.kernel)
        self._compiled = self._compiled or rebuilt
        return self._compiled

    def _resume(self) -> None:
        """Machine code and a packed job hold their own data, whatever became of the user's."""
        if self._job is not None:
            return
        try:
            self._verified().audit.is_possible = True
        except ChangedError:
            if self._compiled is None or not self._compiled.target.is_one_graph:
                raise
            self._compiled.audit.is_possible = False

    def extend(self, num_samples: int) -> None:
        """Add draws to each chain, as if the run had been that much longer."""
        count = check_number("num_samples", num_samples, 0, whole=True)
        if not self._runs:
            raise RuntimeError("`extend` continues chains that have made draws: call `run` first")
        if self._recipe.fingerprint is None:
            raise RuntimeError(
                "this run was stored by a version that kept no record of its data, which may "
                "have changed since, so its chains cannot go on. Call `run` to start afresh"
            )
        self._raise_if_refuted()
        sheltered(self._resume)
        self._sample(self._runs, self.num_samples + count)

    def _schedule(self, runs: list[Run]) -> None:
        kernel, compiled_model, executor, job = (
            self.kernel,
            self._compiled,
            self._executor,
            self._job,
        )
        assert compiled_model is not None
        progress = Progress(runs, self._hidden)
        threads = nullcontext(executor) if executor else ThreadPoolExecutor(self._workers)
        with single_threaded_blas(), progress.bar, threads as pool:
            try:
                if job is None:
                    on_threads(kernel, compiled_model, runs, pool, self._workers, progress)
                else:
                    on_executor(job, runs, pool, progress)
            finally:
                progress.refresh()

    def _advance(self, runs: list[Run]) -> tuple[bool, dict[int, BaseException]]:
        """Run the chains and keep their draws. Returns whether Ctrl-C came, and their errors."""
        interrupt = None
        try:
            self._schedule(runs)
        except KeyboardInterrupt as caught:
            interrupt = caught
        errors = {run.number: run.error for run in runs if run.error is not None}
        for run in runs:
            run.error = None
        # A chain that failed early would cut the others down to its own length.
        begun = [run for run in runs if run.kept]
        self._runs = [run for run in begun if run.number not in errors] or begun
        if self._runs:
            self._collect()
        elif interrupt is not None and not errors:
            raise interrupt
        return interrupt is not None, errors

    def _sample(self, runs: list[Run], wanted: int) -> None:
        compiled_model = self._compiled
        assert compiled_model is not None
        if not runs:
            self._keep(np.zeros((self.num_chains, wanted, self._saved.size)))
            self._diagnostics = [SamplerStats().diagnostics() for _ in self._starts]
            return
        if self._job is None:
            sheltered(lambda: compiled_model.first)
            self.kernel.warn_uncompiled(compiled_model.target.obstacle)
        for run in runs:
            run.wanted = wanted
        interrupted, errors = sheltered(partial(self._advance, runs))
        kept = f"kept are {self.num_chains} chain(s) of {self.num_samples} draws"
        for error in errors.values():
            error.add_note(
                f"Chain(s) {list(errors)} failed; {kept if self._runs else 'no draws are kept'}."
            )
            raise error
        self._raise_if_refuted()
        if interrupted:
            warnings.warn(f"Interrupted: {kept}.", SamplingWarning, stacklevel=3)
        self.kernel.warn_uncompiled(self._runs[0].obstacle)
        if sentences := sheltered(self._judged):
            warnings.warn(" ".join(sentences), SamplingWarning, stacklevel=3)

    def _judged(self) -> list[str]:
        return verdict([run.stats for run in self._runs], self._sites, self.kernel.failures_count)

    @property
    def _mismatch(self) -> MismatchError | None:
        return next((mismatch_error(x.refutation) for x in self._runs if x.refutation), None)

    def _raise_if_refuted(self) -> None:
        if error := self._mismatch:
            error.samples = self._samples
            raise error

    def _keep(self, draws: np.ndarray) -> None:
        self._samples = {
            name: self.transforms[name].inv(value) if name in self.transforms else value
            for name, value in self._saved.export(draws).items()
        }

    def _stacked(self, part: Callable[[Run, int], np.ndarray]) -> np.ndarray:
        return np.stack([part(run, self.num_samples) for run in self._runs])

    def _collect(self) -> None:
        runs = self._runs
        self.num_chains, self.num_samples = len(runs), min(run.kept for run in runs)
        self._keep(self._stacked(Run.first_draws))
        self._diagnostics = []
        for run in runs:
            run.plan = run.plan._replace(pilot=None)
        for run, records in zip(runs, self._stacked(Run.first_records)):
            stats = SamplerStats()
            stats.add(np.zeros((len(records), 0)), records)
            self._diagnostics.append(stats.diagnostics() | run.description)

    def _finished(self) -> dict[str, Tensor]:
        if self._samples is None:
            raise RuntimeError("there are no draws yet: call `run` first")
        return self._samples

    def get_samples(
        self, num_samples: int | None = None, group_by_chain: bool = False
    ) -> dict[str, Tensor]:
        self._finished()
        return super().get_samples(num_samples, group_by_chain)

    def diagnostics(self) -> dict[str, Any]:
        """Each site's ``n_eff`` and ``r_hat``, and the kernel's diagnostics for each chain."""
        return mixing(self._finished()) | {
            key: {f"chain {i}": chain[key] for i, chain in enumerate(self._diagnostics)}
            for key in self._diagnostics[0]
        }

    def summary(self, prob: float = 0.9) -> None:
        """Pyro's table, and then every sign that the run should not be trusted."""
        statistics = summarise(self._finished(), check_number("prob", prob, 0, 1))
        if statistics:
            print(table(statistics))
        print(f"Number of divergences: {sum(len(x['divergences']) for x in self._diagnostics)}")
        if self._runs:
            records, settings = self._stacked(Run.transitions), self.kernel.settings
            found = [self._mismatch, *self._judged(), *advice(records, settings, self.warmup_steps)]
            for sentence in filter(None, found):
                print(f"Warning: {sentence}")

    def to_arviz(self, log_likelihood: bool = False) -> Any:
        """An ``InferenceData`` under ArviZ 0.x, and a ``DataTree`` under 1.x."""
        samples = self._finished()
        if not self._runs:
            raise ValueError("the model has no continuous latent site, so there are no draws")
        draws, records = self._stacked(Run.first_draws), self._stacked(Run.first_records)
        return sheltered(
            lambda: to_arviz(self._verified().target, samples, draws, records, log_likelihood)
        )
