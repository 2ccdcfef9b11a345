"""Multinomial no-U-turn trajectories (Betancourt 2017, arXiv:1701.02434, appendix A).

A stretch of trajectory has turned when the velocity G⁻¹p at either end points against the sum of
its momenta. A failed step discards the doubling that it belongs to.

Warm-up may also stop a trajectory once it has reached ``trajectory_length``, turned or not, or pass
over the turns of stretches below ``min_depth``. Both depend on the stretch alone, and so are exact.
"""

import math

from .native import Routine, call, internal, reordered, shifted
from .state import OK, Point, Sampler, System, jittered_step, judge, uniform
from .structs import Reals
from .vectors import add_scaled, copy

# A stretch is five vectors: first momentum and velocity, last momentum and velocity, momentum sum.
STRETCH = 5


@internal
def _begin(stretch: Reals, point: Point, size: int) -> None:
    copy(point.momentum, stretch, 2 * size)
    copy(point.momentum, shifted(stretch, 2 * size), 2 * size)
    copy(point.momentum, shifted(stretch, 4 * size), size)


@reordered
def _turned(first: Reals, last: Reals, some: Reals, others: Reals, system: System) -> bool:
    """Each end stands for fewer grouped steps than an inner point, or turns would be missed."""
    ahead = behind = 0.0
    excess = 0.5 * system.extra_steps / (1 + system.extra_steps)
    for i in range(system.size):
        total = some[i] + others[i] - excess * (first[i] + last[i])
        ahead += last[i] * total
        behind += first[i] * total
    return not (ahead > 0.0 and behind > 0.0)


@internal
def _join(far: Reals, near: Reals, total: Reals, new: Reals, system: System, long: bool) -> bool:
    """Append ``new`` to the stretch with these ends and this sum, and say whether it has turned.

    The two tests that reach one step across the seam catch turns that the whole would hide. They
    repeat the first unless the stretches are ``long``: more than one point each.
    """
    size = system.size
    first, seam = shifted(far, size), shifted(near, size)
    new_total, last = shifted(new, 4 * size), shifted(new, 3 * size)
    turned = (
        _turned(first, last, total, new_total, system)
        or long
        and (
            _turned(first, shifted(new, size), total, new, system)
            or _turned(seam, last, near, new_total, system)
        )
    )
    copy(shifted(new, 2 * size), near, 2 * size)
    add_scaled(1.0, new_total, total, size)
    return turned


@internal
def _double(sampler: Sampler, end: Point, step_size: float, depth: int, energy: float) -> float:
    """Take 2^depth steps from ``end``. Return their log weight, or NaN to discard them."""
    system, record = sampler.system, sampler.record
    size, height, weight, lowest = system.size, 0, 0.0, math.inf
    for leaf in range(1 << depth):
        status = call(system.step, system, end, step_size)
        record.steps += 1.0
        if status == OK:
            status = judge(end.energy - energy)
        if status != OK or sampler.flag[0]:
            record.status = status
            return math.nan
        error = end.energy - energy
        record.acceptance += math.exp(-error) if error > 0.0 else 1.0
        if error < lowest:
            weight, lowest, share = weight * math.exp(error - lowest), error, 1.0
        else:
            share = math.exp(lowest - error)
        weight += share
        if leaf == 0 or uniform(sampler) * weight < share:
            copy(end.state, sampler.candidate, 1 + 3 * size)
            sampler.candidate[1 + 3 * size] = end.energy

        height += 1
        top = shifted(sampler.stack, height * STRETCH * size)
        _begin(top, end, size)
        finished, level = leaf, 0
        while finished & 1:
            below = shifted(top, -STRETCH * size)
            turned = _join(
                below, shifted(below, 2 * size), shifted(below, 4 * size), top, system, level > 0
            )
            top, height, finished, level = below, height - 1, finished >> 1, level + 1
            if turned and level >= sampler.min_depth:
                return math.nan
    return math.log(weight) - lowest


@Routine
def no_u_turn(sampler: Sampler, noise: Reals) -> int:
    system, record, current = sampler.system, sampler.record, sampler.current
    size, whole = system.size, sampler.stack
    for end in (sampler.left, sampler.right):
        copy(current.state, end.state, 1 + 3 * size)
        record.status = call(system.refresh, system, end, noise)
    energy = record.energy = sampler.left.energy
    _begin(whole, sampler.left, size)
    log_weight, size_of_step = 0.0, jittered_step(sampler)
    for depth in range(sampler.max_depth if record.status == OK else 0):
        forward = uniform(sampler) < 0.5
        end = sampler.right if forward else sampler.left
        step_size = size_of_step if forward else -size_of_step
        added = _double(sampler, end, step_size, depth, energy)
        if added != added:
            break
        record.depth += 1.0
        odds = math.exp(added - log_weight)
        if uniform(sampler) < odds:
            copy(sampler.candidate, current.state, 1 + 3 * size)
            record.energy, record.accepted = sampler.candidate[1 + 3 * size], 1.0
        log_weight = added + math.log1p(1.0 / odds) if odds > 1.0 else log_weight + math.log1p(odds)
        near, far = (2 * size, 0) if forward else (0, 2 * size)
        total, new = shifted(whole, 4 * size), shifted(whole, STRETCH * size)
        turned = _join(shifted(whole, far), shifted(whole, near), total, new, system, depth > 0)
        long_enough = depth > 0 and (2 << depth) * record.step_size >= sampler.trajectory_length
        if (turned and depth + 1 >= sampler.min_depth) or long_enough:
            break
    record.acceptance /= max(record.steps, 1.0)
    return 0
