"""An implicit step that fails is taken again as two halves, four quarters, and so on.

Where the metric changes fast, a step's equations may have no solution. The coarsest division that
works is a function of the start, so the move is reversible only if every coarser one fails from
the end as well. If not, it is declined.
"""

from .curved import factorise
from .implicit import Implicit
from .native import Routine, call, internal
from .state import DECLINED, OK, Point
from .structs import Reals
from .vectors import copy

MAX_HALVINGS = 4


@internal
def _save(point: Point, saved: Reals, size: int) -> None:
    copy(point.state, saved, 1 + 5 * size)
    saved[1 + 5 * size] = point.energy


@internal
def _restore(system: Implicit, saved: Reals, point: Point) -> None:
    copy(saved, point.state, 1 + 5 * system.size)
    point.energy = saved[1 + 5 * system.size]
    factorise(system, point)


@internal
def _divided(system: Implicit, point: Point, step_size: float, halvings: int) -> int:
    for _ in range(1 << halvings):
        status = call(system.whole_step, system, point, step_size / (1 << halvings))
        if status != OK:
            return status
    return OK


@Routine
def step(system: Implicit, point: Point, step_size: float) -> int:
    size, saved, halvings = system.size, system.saved, 0
    _save(point, saved, size)
    status = _divided(system, point, step_size, 0)
    while status != OK and halvings < system.max_halvings:
        halvings += 1
        _restore(system, saved, point)
        status = _divided(system, point, step_size, halvings)
    if halvings == 0 or status != OK:
        return status
    system.halved += 1.0
    _save(point, saved, size)
    for coarser in range(halvings if system.exact else 0):
        if _divided(system, point, -step_size, coarser) == OK:
            return DECLINED
        _restore(system, saved, point)
    return OK
