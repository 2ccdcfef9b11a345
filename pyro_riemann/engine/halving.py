"""Local step sizes: a step that fails is taken again as two halves, four quarters, and so on.

An implicit step fails where its equations have no solution, and an explicit one where the energy
ranges too widely along it, as in WALNUTS. The coarsest division that works is a function of the
start, so the move is reversible only if every coarser one fails from the end as well. If not, it is
declined. An unstable step often passes by luck of its phase, and several in a row hardly ever do.
So in a neck far fewer moves are declined if steps are judged in groups.
"""

import math

from .native import Routine, call, internal
from .state import DECLINED, DIVERGENT, NON_FINITE, OK, Point, System
from .structs import Reals
from .vectors import copy

# An explicit step that is this finely divided, and accurate but for one part, has met a jump in the
# density or a wall. No division would remove those. A wall is a jump that has all but overflowed.
_HALVINGS_FOR_A_JUMP = 2
_ACCURATE_SHARE = 0.25
_HEIGHT_OF_A_WALL = 1e10
_WALL = -2


@internal
def _save(point: Point, saved: Reals, size: int) -> None:
    copy(point.state, saved, 1 + 5 * size)
    saved[1 + 5 * size] = point.energy


@internal
def _restore(system: System, saved: Reals, point: Point) -> None:
    copy(saved, point.state, 1 + 5 * system.size)
    point.energy = saved[1 + 5 * system.size]
    if system.refactorise:
        call(system.refactorise, system, point)


@internal
def _divided(system: System, point: Point, step_size: float, halvings: int) -> int:
    """Whether it is OK is the same from either end."""
    lowest = highest = point.energy
    parts, step_size = (1 + system.extra_steps) << halvings, step_size / (1 << halvings)
    fine, limit = halvings >= _HALVINGS_FOR_A_JUMP, system.max_energy_range
    jump = others = 0.0
    for part in range(parts):
        before = point.energy
        status = call(system.whole_step, system, point, step_size)
        system.whole_steps += 1.0
        if status != OK:
            return status
        if limit == math.inf:
            continue
        change = abs(point.energy - before)
        if not change < _HEIGHT_OF_A_WALL:
            return _WALL if fine else NON_FINITE
        lowest, highest = min(lowest, point.energy), max(highest, point.energy)
        # The error of an unstable step peaks at one of its ends.
        if 0 < part < parts - 1 and change > jump:
            jump, change = change, jump
        others += change
        if highest - lowest > limit and others > _ACCURATE_SHARE * limit:
            return DIVERGENT
    return OK


@Routine
def step(system: System, point: Point, step_size: float) -> int:
    size, saved, halvings = system.size, system.saved, 0
    _save(point, saved, size)
    status = _divided(system, point, step_size, 0)
    while status > OK and halvings < system.max_halvings:
        halvings += 1
        _restore(system, saved, point)
        status = _divided(system, point, step_size, halvings)
    if halvings == 0 or status != OK:
        return NON_FINITE if status == _WALL else status
    system.halved += 1.0
    _save(point, saved, size)
    for coarser in range(halvings if system.exact else 0):
        if _divided(system, point, -step_size, coarser) <= OK:
            return DECLINED
        _restore(system, saved, point)
    return OK
