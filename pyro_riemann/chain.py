"""One Markov chain: its state and its random streams. Every runner goes through ``advance``."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .compiler.function import Flag
from .target.audit import Extent, Mismatch, Stage
from .target.target import Distrust
from .warmup.adaptation import Warmup
from .warmup.motion import Tuning
from .warmup.program import Program
from .warmup.windows import MIN_STEPS

# The most numbers in one batch of draws, and the counted nanoseconds that one should take.
_BATCH_ENTRIES, _BATCH_WORK = 1_000_000, 2e7
_SCOUTS, _MIN_WARMUP_TO_SCOUT = 4, 200
# After this share of warm-up a chain has reached the mass, and its draws serve for audits.
_ARRIVED = 0.2

Sink = Callable[[np.ndarray, np.ndarray], None]


class Snapshot(NamedTuple):
    """A chain after warm-up, in a form that can be pickled."""

    metric: str
    tuning: Tuning
    step_size: float
    num_steps: int
    position: np.ndarray
    streams: list[Any]


class Chain:
    """The draws depend on the seed alone, and not on how they are cut into batches.

    An ``audited`` chain raises ``Mismatch`` in warm-up if its density is not the live model's.
    """

    def __init__(
        self,
        program: Program,
        start: np.ndarray | Snapshot,
        seed: int,
        warmup_steps: int,
        flag: Flag | None = None,
        audited: bool = True,
    ):
        self.program, self.flag = program, flag or Flag()
        self._noise, self._choices = np.random.default_rng(seed).spawn(2)
        self._warmup = Warmup(program, warmup_steps, self.flag, self._choices)
        self._start: np.ndarray | Snapshot | None = start
        self._steps_per_draw, self._scouts = 64.0, warmup_steps >= _MIN_WARMUP_TO_SCOUT
        self._made, self._extent = 0, Extent(program.target.sites.size)
        self._arrival = int(_ARRIVED * warmup_steps)
        due: list[tuple[int, Stage]] = [(self._arrival, "arrived"), (warmup_steps, "warm")]
        self._audits_due = due * audited

    def begin(self) -> None:
        """Build whatever the first transition needs."""
        start, self._start, warmup = self._start, None, self._warmup
        if start is None:
            return
        self._connect_export()
        if not isinstance(start, Snapshot):
            if self._audits_due:
                self._extent.add(start[None])
                self._audit("start")
            return warmup.begin(self._scouted(start) if self._scouts else start)
        _, walker = self.program.first, warmup.new_walker(start.metric)
        assert walker is not None
        walker.tune(start.tuning)
        walker.place(start.position)
        if start.num_steps:
            walker.fix_steps(start.num_steps)
        walker.step_size.value, warmup.walker, warmup.hidden = start.step_size, walker, 0
        self._noise.bit_generator.state, self._choices.bit_generator.state = start.streams

    def _connect_export(self) -> None:
        with self.program.building():
            export = self.program.target.export
        self._export = export and export.instance(self.flag)

    def retarget(self, program: Program) -> None:
        """Keep the adaptation under a changed density. ``move_to`` must follow."""
        self.program = program
        self._warmup.retarget(program)
        self._connect_export()

    def _audit(self, stage: Stage) -> None:
        if len(self._extent.draws):
            self.program.audit.check(self._extent, stage)
        self._extent = Extent(self.program.target.sites.size)

    def refutation(self) -> Distrust | None:
        """What is wrong with the density where the chain has been, if anything."""
        try:
            self._audit("done")
        except Mismatch as mismatch:
            return mismatch.distrust
        return None

    def _scouted(self, start: np.ndarray) -> np.ndarray:
        """A mixture has local modes with next to no mass, which a random start may fall into.

        Short chains set out from several starts. The first that is not far worse than the best is
        kept, so chains still spread over modes that matter, and R-hat can tell.
        """
        program, size = self.program, len(start)
        if not program.needs_scouts:
            return start
        potential, ends = program.target.potential.instance(self.flag), []
        for other in (start, *self._choices.uniform(-2.0, 2.0, (_SCOUTS - 1, size))):
            if np.isfinite(potential(other)).all():
                seed = int(self._choices.integers(2**62))
                scout = Chain(program, other, seed, MIN_STEPS, self.flag, audited=False)
                scout.advance(MIN_STEPS, lambda draws, records: None)
                ends.append(scout.walker.draw)
        energies = np.array([potential(end)[0] for end in ends])
        return ends[np.argmax(energies < energies.min() + 10 + 3 * size**0.5)] if ends else start

    def snapshot(self) -> Snapshot:
        walker = self._warmup.walker
        streams = [rng.bit_generator.state for rng in (self._noise, self._choices)]
        position = walker.sampler.current.position.copy()
        return Snapshot(
            walker.geometry.name,
            walker.motion.tuning,
            self.step_size,
            walker.sampler.num_steps,
            position,
            streams,
        )

    @property
    def walker(self) -> Any:
        return self._warmup.walker

    @property
    def step_size(self) -> float:
        return self.walker.step_size.value

    def move_to(self, draw: np.ndarray) -> None:
        self.walker.place(self.walker.motion.position_of(draw))

    @property
    def batch_size(self) -> int:
        """How many transitions take about a fiftieth of a second."""
        self.begin()
        return int(min(max(_BATCH_WORK / (self.walker.motion.work * self._steps_per_draw), 1), 250))

    def advance(self, count: int, sink: Sink) -> None:
        """Make ``count`` transitions, handing their draws and records to ``sink`` in batches.

        If the flag is raised, its exception follows the draws that were finished by then.
        """
        self.begin()
        warmup, size = self._warmup, self.program.target.sites.size
        while count > 0:
            while self._audits_due and self._made >= self._audits_due[0][0] and not warmup.hidden:
                self._audit(self._audits_due.pop(0)[1])
            window = warmup.window
            room = window.length - window.seen if window else count
            length = min(warmup.hidden or count, room, max(_BATCH_ENTRIES // size, 1))
            draws = self._noise.standard_normal((length, size))
            records = warmup.walker.run(draws)
            draws, hidden = draws[: len(records)], warmup.hidden > 0
            if self._made + length >= self._arrival:
                self._extent.add(draws[max(self._arrival - self._made - 1, 0) :])
            if len(records) and not hidden and (self._export is None or not self.flag.cell[0]):
                sink(np.array([*map(self._export, draws)]) if self._export else draws, records)
            self.flag.check()
            warmup.hidden, count = warmup.hidden - length * hidden, count - length * (not hidden)
            self._made += length * (not hidden)
            self._steps_per_draw = max(records["steps"].mean(), records["iterations"].mean(), 1.0)
            warmup.observe(draws, records)
