"""What every kernel does to satisfy ``pyro.infer.MCMC``."""

import sys
import time
import warnings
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
from ..metrics.custom import Custom
from ..target.density import FunctionDensity, ModelDensity
from ..target.start import find_start
from ..target.target import Target
from ..warmup.method import Method, check_number
from ..warmup.program import Program
from .feed import Feed, Params
from .processes import Origin, portable, restored, sequential_chain
from .tally import SamplingWarning, Tally, UncompiledWarning, verdict


def _announce() -> None:
    message = "pyro_riemann: compiling the sampler for this machine. This happens once."
    tqdm.write(message, file=sys.stderr)


native.on_first_compilation.append(_announce)


class Kernel(MCMCKernel):
    """``setup_seconds`` is the time that this kernel has spent tracing and compiling."""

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
        self.transforms = None if transforms is None else dict(transforms)
        self._origin, self._seconds = Origin(self), 0.0
        self._program: Program | None = None
        self._said: set[type] = set()
        self._heard: set[int] = set()
        self._forget_chain()

    def _forget_chain(self) -> None:
        self._feed: Feed | None = None
        self._shown: Chain | None = None
        self._start: Params | None = None
        self._refresh_log()

    def _refresh_log(self) -> None:
        acceptance = self._feed.acceptance if self._feed else 0.0
        self._log = {"step size": f"{self.step_size:.2e}", "acc. prob": f"{acceptance:.3f}"}

    @property
    def _running(self) -> Chain | None:
        return self._feed.chain if self._feed and self._feed.has_begun else None

    def __getstate__(self) -> dict[str, Any]:
        """Machine code and running chains stay behind."""
        state = {k: v for k, v in vars(self).items() if k not in ("_feed", "_shown")}
        portables = {k: portable(state[k]) for k in ("transforms", "_given_transforms")}
        return {**state, **portables, "_program": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(
            state, **{k: restored(state[k]) for k in ("transforms", "_given_transforms")}
        )
        if self._origin.chain is None:
            self._origin = Origin(self)
        self._said, self._heard = set(), set()
        self._forget_chain()

    @property
    def initial_params(self) -> Any:
        return self._start if self._origin.assigned is None else self._origin.assigned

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
        target = self._program.target
        return lambda params: target.density.evaluate(params, target.dependent).energy

    @property
    def step_size(self) -> float:
        chain = self._running or self._shown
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
        """What the last ``prepare`` made."""
        assert self._program is not None
        return self._program

    @property
    def setup_seconds(self) -> float:
        return self._seconds + (self._program.seconds if self._program else 0.0)

    def prepare(self, args: Any, kwargs: Any, params: Mapping[str, Any] | None) -> Program:
        """Trace the model, and keep the compiled program if nothing in it has changed."""
        began = time.perf_counter()
        density: ModelDensity | FunctionDensity
        if self.model is not None:
            model, nesting = partial(self.model, *args, **kwargs), self._max_plate_nesting
            density = ModelDensity(model, self._given_transforms, nesting, self._init_strategy)
        else:
            assert self._potential_fn is not None
            density = FunctionDensity(self._potential_fn, params)
        target, old = Target(density, self._compile), self._program
        target.sites.checked(getattr(self, "save_params", ()), "save_params")
        if (
            old is not None
            and old.target.is_same(target)
            and not isinstance(self.method.metric, Custom)
        ):
            old.target.adopt(target)
        else:
            self._seconds, self._program = self.setup_seconds, Program(target, self.method)
        if old is None or old.target.energy is not target.energy:
            self._said = set()
        self.program.random_starts = params is None and self._init_strategy is init_to_uniform
        self._set_transforms({**target.transforms, **(self._given_transforms or {})})
        self._seconds += time.perf_counter() - began
        return self.program

    def _set_transforms(self, transforms: Mapping[str, Transform]) -> None:
        # In place, because an MCMC object keeps the dict from its first run.
        self.transforms = {} if self.transforms is None else self.transforms
        self.transforms.clear()
        self.transforms.update(transforms)

    def draw_start(self, params: Mapping[str, Any] | None) -> tuple[np.ndarray, int]:
        """A chain's first position and its seed, from torch's global generator."""
        began = time.perf_counter()
        start = find_start(self.program.target, params, self.method.family != "metropolis")
        self._seconds += time.perf_counter() - began
        return start, int(torch.randint(2**62, (), device="cpu"))

    def setup(self, warmup_steps: int, /, *args: Any, **kwargs: Any) -> None:
        params = self._origin.take_start()
        self.cleanup()
        self._hear_from(sequential_chain())
        warmup_steps = check_number("warmup_steps", warmup_steps, -1, whole=True)
        program = self.prepare(args, kwargs, params)
        target, (start, seed) = program.target, self.draw_start(params)
        export = target.export
        self._start = target.boundary.export(export.instance()(start) if export else start.copy())
        if target.sites.size:
            self._feed = Feed(Chain(program, start, seed, warmup_steps), warmup_steps)

    def _hear_from(self, chain: int) -> None:
        """A chain number that comes round again belongs to a new run, with its own verdict."""
        if chain in self._heard:
            self._heard.clear()
            self._said.discard(SamplingWarning)
        self._heard.add(chain)

    def warn(self, category: type[Warning], message: str | None) -> None:
        """Once, however many chains have something to say."""
        if message and category not in self._said and self._origin.chain is None:
            self._said.add(category)
            warnings.warn(message, category, stacklevel=2)

    def obstacle(self) -> str | None:
        reason = self._program.target.obstacle if self._program and self._compile else None
        return reason and f"The model runs uncompiled, which is slower, because {reason}."

    def sample(self, params: Params) -> Params:
        feed = self._feed
        if feed is None:
            return params
        while (draw := feed.take()) is None:
            if not feed.has_begun:
                feed.chain.begin()
                self.warn(UncompiledWarning, self.obstacle())
            try:
                feed.refill(params)
            except BaseException:
                self.cleanup()
                raise
            self._refresh_log()
        return draw

    def clear_cache(self) -> None:
        """Make the next ``sample`` start from the parameters that it is given."""
        if self._feed:
            self._feed.restart()

    def logging(self) -> dict[str, str]:
        return self._log

    def describe(self, chain: Chain | None) -> dict[str, Any]:
        geometry = chain.walker.geometry if chain else None
        return {
            "step size": chain.step_size if chain else self.method.step_size,
            "metric": geometry.name if geometry else "constant",
            "scale sites": list(geometry.scale_sites) if geometry else [],
            "compiled": bool(self._program and self._program.target.compiled),
        }

    def judge(self, tallies: list[Tally], sites: Any) -> str | None:
        # For a random walk, a proposal in a region of no density is an everyday rejection.
        return None if self.method.family == "metropolis" else verdict(tallies, sites)

    def diagnostics(self) -> dict[str, Any]:
        tally = self._feed.tally if self._feed else Tally()
        diagnostics = tally.diagnostics() | self.describe(self._running)
        trouble = self.judge([tally], self.program.target.boundary) if self._program else None
        self.warn(SamplingWarning, trouble)
        if self._origin.chain is None:
            return diagnostics
        news = self._origin.chain, portable(self.transforms), self.obstacle(), trouble
        return self._origin.report(diagnostics, *news)

    def receive(
        self, chain: int, transforms: Any, obstacle: str | None, trouble: str | None
    ) -> None:
        """Take what a worker process has found."""
        self._hear_from(chain)
        self._origin.assign(None)
        self._set_transforms(restored(transforms) or {})
        self.warn(UncompiledWarning, obstacle)
        self.warn(SamplingWarning, trouble)

    def cleanup(self) -> None:
        if self._feed:
            self._feed.close()
        self._origin.assign(None)
        self._forget_chain()
