"""What every kernel does to satisfy ``pyro.infer.MCMC``."""

import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from pyro.infer.autoguide.initialization import init_to_uniform
from pyro.infer.mcmc.mcmc_kernel import MCMCKernel
from torch.distributions import Transform
from tqdm.auto import tqdm

from ..chain import Chain
from ..engine import native
from ..interrupts import sheltered
from ..target.density import Density, FunctionDensity, ModelDensity
from ..target.start import find_start
from ..target.target import Distrust, Target
from ..warmup.method import Method, check_number
from ..warmup.program import Program, Stopwatch
from .feed import Feed, Params
from .processes import Origin, portable, restored
from .pyro_runner import PyroRun, draws_wanted
from .reports import Ledger, Report
from .tally import Tally
from .verdict import UncompiledWarning

_TRANSFORMS = ("transforms", "_given_transforms")
_LOCAL = [
    "_transforms",
    "_stopwatch",
    "_program",
    "_warned_of",
    "_ledger",
    "_feeds",
    "_latest",
    "_shown",
]


def _announce() -> None:
    message = "pyro_riemann: compiling the sampler for this machine. This happens once."
    tqdm.write(message, file=sys.stderr)


native.on_first_compilation.append(_announce)


class Kernel(MCMCKernel):
    """``setup_seconds`` is the time that this kernel has spent tracing and compiling.

    A kernel holds settings, and the last program for its machine code. Each run owns its own.
    """

    def __init__(
        self,
        method: Method,
        model: Callable[..., Any] | None,
        potential_fn: Callable[..., Any] | None,
        transforms: Mapping[str, Transform] | None,
        max_plate_nesting: int | None,
        init_strategy: Callable[..., Any],
        compile: bool,
    ) -> None:
        if (model is None) == (potential_fn is None):
            raise ValueError("give exactly one of `model` and `potential_fn`")
        functions = {"model": model, "potential_fn": potential_fn, "init_strategy": init_strategy}
        for name, function in functions.items():
            if function is not None and not callable(function):
                raise TypeError(f"`{name}` must be callable, not {function!r}")
        if max_plate_nesting is not None:
            check_number("max_plate_nesting", max_plate_nesting, -1, whole=True)
        self.model, self.method = model, method
        self._potential_fn, self._init_strategy, self._compile = (
            potential_fn,
            init_strategy,
            compile,
        )
        self._given_transforms, self._max_plate_nesting = transforms, max_plate_nesting
        self._transforms = None if transforms is None else dict(transforms)
        self._origin = Origin(self)
        self._begin(0.0)

    def _begin(self, seconds: float) -> None:
        """Set all that belongs to this process alone."""
        self._stopwatch = Stopwatch(seconds)
        self._program: Program | None = None
        self._warned_of: str | None = None
        self._ledger = Ledger(None)
        self._feeds = weakref.WeakKeyDictionary[threading.Thread, Feed]()
        self._latest: Feed | None = None
        self._shown: Chain | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Machine code and running chains stay behind."""
        state = {k: v for k, v in vars(self).items() if k not in _LOCAL}
        maps = {name: portable(getattr(self, name)) for name in _TRANSFORMS}
        return {**state, **maps, "_seconds": self.setup_seconds}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._transforms, self._given_transforms = (
            restored(self.__dict__.pop(x)) for x in _TRANSFORMS
        )
        self._begin(self.__dict__.pop("_seconds"))
        if self._origin.chain is None:
            self._origin = Origin(self)

    @property
    def _feed(self) -> Feed | None:
        """The chain that this thread has set up, or else the latest."""
        return self._feeds.get(threading.current_thread(), self._latest)

    @property
    def _running(self) -> Chain | None:
        feed = self._feed
        return feed.chain if feed and feed.has_begun else None

    @property
    def transforms(self) -> dict[str, Transform] | None:
        """The latest chain's are always in one dict, since an MCMC object keeps its first run's."""
        feed = self._feed
        return (
            self.all_transforms(feed.transforms)
            if feed and feed is not self._latest
            else self._transforms
        )

    @transforms.setter
    def transforms(self, transforms: dict[str, Transform] | None) -> None:
        self._transforms = transforms

    def all_transforms(self, inferred: Mapping[str, Transform]) -> dict[str, Transform]:
        return {**inferred, **(self._given_transforms or {})}

    def _publish(self, inferred: Mapping[str, Transform]) -> None:
        self._transforms = {} if self._transforms is None else self._transforms
        self._transforms.clear()
        self._transforms.update(self.all_transforms(inferred))

    @property
    def initial_params(self) -> Any:
        feed, assigned = self._feed, self._origin.assigned
        return feed.first_params if feed and assigned is None else assigned

    @initial_params.setter
    def initial_params(self, params: Mapping[str, Any] | None) -> None:
        self._origin.assign(params)

    @property
    def save_params(self) -> list[str]:
        return self._save_params  # an AttributeError until it is set, as Pyro expects

    @save_params.setter
    def save_params(self, names: list[str]) -> None:
        # Pyro packs the sites in this order, and unpacks them in sorted order.
        self._save_params = sorted(set(names))

    @property
    def potential_fn(self) -> Callable[..., Any] | None:
        """The potential of a dict of parameters, once ``setup`` has seen the model's arguments."""
        if self.model is None or self._program is None:
            return self._potential_fn
        target = self.program.target
        left_out = target.sites.left_out
        return lambda params: target.density.evaluate(params, target.dependent, left_out).energy

    @property
    def step_size(self) -> float:
        chain = self._shown or self._running
        return chain.step_size if chain else self.method.step_size

    @contextmanager
    def showing(self, chain: Chain) -> Iterator[None]:
        """Let a hook read the step size of a chain that some other runner drives."""
        self._shown = chain
        try:
            yield
        finally:
            self._shown = None

    @property
    def program(self) -> Program:
        """That of this thread's chain, or else the last that ``prepare`` made."""
        feed = self._feed
        program = feed.chain.program if feed else self._program
        assert program is not None
        return program

    @property
    def setup_seconds(self) -> float:
        return self._stopwatch.seconds

    @property
    def failures_count(self) -> bool:
        """For a random walk, a proposal in a region of no density is an everyday rejection."""
        return self.method.family != "metropolis"

    def _density(self, args: Any, kwargs: Any, params: Mapping[str, Any] | None) -> Density:
        if self.model is None:
            assert self._potential_fn is not None
            return FunctionDensity(self._potential_fn, params)
        model, nesting = partial(self.model, *args, **kwargs), self._max_plate_nesting
        return ModelDensity(model, self._given_transforms, nesting, self._init_strategy)

    def prepare(
        self,
        args: Any,
        kwargs: Any,
        params: Mapping[str, Any] | None,
        distrust: Distrust | None = None,
    ) -> Program:
        """Trace the model for a new run, which gets the last one's code if nothing has changed."""
        with self._stopwatch.running():
            target = Target(self._density(args, kwargs, params), self._compile, distrust)
            target.sites.checked(getattr(self, "save_params", ()), "save_params")
            random_starts = params is None and self._init_strategy is init_to_uniform
            program, last = (
                Program(target, self.method, self._stopwatch, random_starts),
                self._program,
            )
            if last is not None:
                program.inherit(last)
            if last is None or last.target.energy is not target.energy:
                self._warned_of = None
            if self._latest is None:
                self._publish(target.transforms())
            self._program = program
        return program

    def draw_start(
        self, program: Program, params: Mapping[str, Any] | None
    ) -> tuple[np.ndarray, int]:
        """A chain's first position and its seed, from torch's global generator."""
        with self._stopwatch.running():
            start = find_start(program.target, params, self.method.family != "metropolis")
            return start, int(torch.randint(2**62, (), device="cpu"))

    def _open_ledger(self) -> Ledger:
        run = PyroRun.current()
        if run is None:
            return Ledger(None)
        if self._ledger.token is not run.token:
            self._ledger = Ledger(run)
        return self._ledger

    def setup(self, warmup_steps: int, /, *args: Any, **kwargs: Any) -> None:
        params, distrust = self._origin.take_start(), self._open_ledger().refutation
        self.cleanup()
        warmup_steps = check_number("warmup_steps", warmup_steps, -1, whole=True)

        def new_feed() -> Feed:
            program = self.prepare(args, kwargs, params, distrust)
            start, seed = self.draw_start(program, params)
            with self._stopwatch.running():
                return Feed(program, start, seed, warmup_steps)

        self._latest = self._feeds[threading.current_thread()] = feed = sheltered(new_feed)
        self._publish(feed.transforms)

    def warn_uncompiled(self, obstacle: str | None) -> None:
        """Once for a model, however many chains and runs it has."""
        if obstacle and self._compile and not self._warned_of and self._origin.chain is None:
            self._warned_of = obstacle
            message = f"The model runs uncompiled, which is slower, because {obstacle}."
            warnings.warn(message, UncompiledWarning, stacklevel=2)

    def sample(self, params: Params) -> Params:
        feed = self._feed
        if feed is None or not feed.chain.program.target.sites.size:
            return params
        while (draw := feed.take()) is None:
            transforms = feed.transforms
            try:
                sheltered(partial(feed.refill, params), feed.flag.stop)
            except BaseException:
                self.cleanup()
                raise
            if feed.transforms is not transforms and feed is self._latest:
                self._publish(feed.transforms)
            self.warn_uncompiled(feed.chain.program.target.obstacle)
        return draw

    def clear_cache(self) -> None:
        """Make the next ``sample`` start from its argument, and see the data as they are then."""
        if feed := self._feed:
            feed.restart()

    def logging(self) -> dict[str, str]:
        feed = self._feed
        return feed.log if feed else {"step size": f"{self.step_size:.2e}", "acc. prob": "0.000"}

    def describe(self, program: Program | None, chain: Chain | None) -> dict[str, Any]:
        geometry = chain.walker.geometry if chain else None
        return {
            "step size": chain.step_size if chain else self.method.step_size,
            "metric": geometry.name if geometry else "constant",
            "scale sites": list(geometry.scale_sites) if geometry else [],
            "compiled": bool(program and program.target.compiled),
        }

    def diagnostics(self) -> dict[str, Any]:
        """Once a chain has ended, this audits it, and after a run's last chain judges the run."""
        feed = self._feed
        if feed is None:
            return Tally().diagnostics() | self.describe(self._program, None)
        target, tally = feed.chain.program.target, feed.tally
        diagnostics = tally.diagnostics() | self.describe(feed.chain.program, self._running)
        if feed.has_begun and tally.draws < draws_wanted():  # a hook is asking
            return diagnostics
        sheltered(feed.audit)
        report, chain = (
            Report(diagnostics, tally, target.boundary, feed.refutation, target.distrust),
            self._origin.chain,
        )
        if chain is not None:
            news = report, chain, portable(feed.transforms), target.obstacle
            return self._origin.report(diagnostics, *news)
        if feed.reported != tally.draws:
            feed.reported = tally.draws
            self._open_ledger().add(report, None, self.failures_count)
        return diagnostics

    def receive(self, report: Report, chain: int, transforms: Any, obstacle: str | None) -> None:
        """Take what a worker process has found."""
        self._origin.assign(None)
        self._publish(restored(transforms) or {})
        self.warn_uncompiled(obstacle)
        self._open_ledger().add(report, chain, self.failures_count)

    def cleanup(self) -> None:
        if self._feeds.pop(threading.current_thread(), self._latest) is self._latest:
            self._latest = None
        self._origin.assign(None)
