"""Transitions with one accept-or-reject decision, and the loop that runs any transition."""

import math

from .native import Routine, call, internal, shifted
from .state import OK, Point, Sampler, TransitionInfo, jittered_step, judge, uniform
from .step_size import adapt
from .structs import Reals
from .vectors import clear, copy

RECORD_SIZE = len(TransitionInfo.native.fields)


@internal
def _decide(sampler: Sampler, status: int, energy: float, proposal: Point) -> bool:
    """Accept with probability min(1, exp(-change in energy)), compared in the log domain."""
    record, error = sampler.record, proposal.energy - energy
    record.status, record.energy = judge(error) if status == OK else status, energy
    if record.status != OK:
        return False
    record.acceptance = math.exp(min(-error, 0.0))
    if math.log(uniform(sampler)) >= -error:
        return False
    record.energy, record.accepted = proposal.energy, 1.0
    copy(proposal.state, sampler.current.state, 1 + 3 * sampler.system.size)
    return True


@Routine
def fixed_length(sampler: Sampler, noise: Reals) -> int:
    """A trajectory of a set length, which a failed step rejects whole."""
    system, record, end = sampler.system, sampler.record, sampler.right
    count = sampler.num_steps
    if count == 0:
        wanted = sampler.trajectory_length / record.step_size
        count = int(max(1.0, min(wanted, 2.0**sampler.max_depth)))
    step_size = jittered_step(sampler)
    copy(sampler.current.state, end.state, 1 + 3 * system.size)
    status = call(system.refresh, system, end, noise)
    energy = end.energy
    while status == OK and record.steps < count and not sampler.flag[0]:
        status = call(system.step, system, end, step_size)
        record.steps += 1.0
        if status == OK and not end.energy < math.inf:
            status = judge(end.energy)
    _decide(sampler, status, energy, end)
    return 0


@Routine
def metropolis_hastings(sampler: Sampler, noise: Reals) -> int:
    """``left`` mirrors the current point, with whatever the proposal has computed there."""
    system, here, there = sampler.system, sampler.left, sampler.right
    status = call(system.propose, system, here, there, noise, sampler.record.step_size)
    sampler.record.steps = 1.0
    if _decide(sampler, status, here.energy, there):
        sampler.left, sampler.right = there, here
    return 0


@Routine
def place(sampler: Sampler) -> int:
    """Start from ``current.position``."""
    system, size = sampler.system, sampler.system.size
    copy(sampler.current.position, sampler.left.position, size)
    status = call(system.locate, system, sampler.left)
    copy(sampler.left.state, sampler.current.state, 1 + 3 * size)
    return status


@Routine
def advance(sampler: Sampler, draws: Reals, records: Reals, count: int) -> int:
    """Replace each row of standard normal noise in ``draws`` by a draw. Return how many."""
    system, record = sampler.system, sampler.record
    for i in range(count):
        row = shifted(draws, i * system.size)
        clear(sampler.record_values, RECORD_SIZE)
        record.step_size, system.iterations = sampler.step_size.value, 0
        system.stiffness = system.travel = system.halved = system.whole_steps = 0.0
        call(sampler.transition, sampler, row)
        if sampler.flag[0]:
            return i
        if sampler.step_size.adapting:
            adapt(sampler.step_size, record, system)
        if system.max_energy_range < math.inf:
            record.steps = max(record.steps, system.whole_steps)
        record.iterations, record.status = system.iterations, max(record.status, OK)
        copy(sampler.current.draw, row, system.size)
        copy(sampler.record_values, shifted(records, i * RECORD_SIZE), RECORD_SIZE)
    return count
