"""Ordinary differential equations, solved adaptively in compiled code."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ..compiler.embedding import embedded
from ..compiler.ir.algebra import substitute
from ..compiler.ir.foreign import Untraceable
from ..compiler.ir.node import Node, ancestors, variable
from ..compiler.ir.views import flatten, reshape
from ..compiler.tracing.closures import is_narrow, is_promoting, unobserved
from .methods import EXPLICIT, STIFF, Method
from .solver import Tolerances, solution
from .steps import check_pure, traced

# The stiff method inverts a dense matrix in each step, and its adjoint keeps many of them.
MAX_STIFF_SIZE = 1000
# So many equations keep their solver's graph, which takes longer to build than to run.
_KEPT = 32


def _real(value: Any, like: Tensor | None = None) -> Tensor:
    """Python numbers keep the digits and the device of the tensor that they go with."""
    if isinstance(value, list | tuple):
        entries = torch.broadcast_tensors(*(_real(x, like) for x in value))
        return torch.stack(entries) if entries else torch.zeros(0)
    if isinstance(value, Tensor) and value.is_floating_point():
        return value
    if like is None:
        return torch.as_tensor(value, dtype=torch.get_default_dtype())
    return torch.as_tensor(value, dtype=like.dtype, device=like.device)


def _doses(doses: Any, start: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    if doses is None:
        return start.new_zeros(0), start.new_zeros(0, *start.shape)
    if not isinstance(doses, tuple | list) or len(doses) != 2:
        raise TypeError("`doses` must be a pair: their times, and what each adds to the state")
    times, amounts = _real(doses[0], wanted), _real(doses[1], start)
    if times.dim() != 1 or amounts.shape not in ((len(times), *start.shape), start.shape):
        raise ValueError(
            "`doses` needs a vector of times, and for all or for each an amount of the state's "
            f"shape, {tuple(start.shape)}. It has {tuple(times.shape)} and {tuple(amounts.shape)}"
        )
    return times, amounts.expand(len(times), *start.shape)


def _tolerances(rtol: float, atol: float, max_steps: int) -> Tolerances:
    for name, value in (("rtol", rtol), ("atol", atol)):
        if not isinstance(value, int | float) or not 0 < value < math.inf:
            raise ValueError(f"`{name}` must be a positive number, not {value!r}")
    if not isinstance(max_steps, int) or max_steps < 1:
        raise ValueError(f"`max_steps` must be a positive whole number, not {max_steps!r}")
    return Tolerances(rtol, atol, max_steps)


def _check_times(times: Tensor, dose_times: Tensor) -> None:
    if times.dim() != 1 or not len(times):
        raise ValueError(f"`t` must be a vector of times, not of shape {tuple(times.shape)}")
    with unobserved():  # times that are not finite may be latent, and give NaN
        if (times.diff() < 0).any():
            raise ValueError("`t` must not decrease")
        if (dose_times.cpu() < times[0].cpu()).any():
            raise ValueError("the times of `doses` must not lie before `t[0]`")


@lru_cache(_KEPT)
def _solver(
    rate: Node, y: Node, t: Node, count: int, doses: int, method: Method, tolerances: Tolerances
) -> tuple[Node, list[Node]]:
    """The solution, and its variables: the start, the times, the doses' times and their amounts."""

    def slope(state: Node, time: Node) -> Node:
        return flatten(substitute([rate], {y: reshape(state, y.shape), t: time})[0])

    shapes = y.shape, (count,), (doses,), (doses, *y.shape)
    start, times, when, amounts = inputs = [variable(f"given {i}", x) for i, x in enumerate(shapes)]
    jumps = when, reshape(amounts, (doses, y.size))
    is_forced = t in ancestors([rate])
    states = solution(slope, is_forced, flatten(start), times, jumps, method, tolerances)
    return reshape(states, (count, *y.shape)), inputs


def odeint(
    f: Callable[..., Any],
    y0: Any,
    t: Any,
    *args: Any,
    rtol: float = 1e-6,
    atol: float = 1e-8,
    stiff: bool = False,
    doses: Any = None,
    max_steps: int = 2000,
) -> Tensor:
    """Solve dy/dt = f(y, t, *args) from ``y0`` at ``t[0]``, and stack the states at all of ``t``.

    Each step's estimated error in each entry is within ``atol + rtol * |y|``. ``doses`` pairs some
    times with amounts that are then added to the state; a state at such a time includes its dose.
    After ``max_steps`` steps the solve has failed, and the remaining states are NaN.
    """
    start = _real(y0, _real(t))
    times, tolerances = _real(t, start), _tolerances(rtol, atol, max_steps)
    dose_times, amounts = _doses(doses, start, times)
    _check_times(times, dose_times)
    if not 0 < start.numel() <= (MAX_STIFF_SIZE if stiff else math.inf):
        raise ValueError(
            f"`y0` has {start.numel():,} entries. It needs at least one, and with stiff=True "
            f"at most {MAX_STIFF_SIZE:,}"
        )

    def rate(y: Tensor, time: Tensor) -> Tensor:
        result = _real(f(y, time, *args), y)
        if result.shape != y.shape:
            raise ValueError(
                f"the `f` of `odeint` gives the shape {tuple(result.shape)}, "
                f"but `y0` has {tuple(y.shape)}"
            )
        return result

    try:
        trace = traced(rate, [start, times[0]])
        # Only under a promotion do the dtypes tell data from latents.
        data = {node for node, x in trace.captured.items() if is_narrow(x)}
        if is_promoting() and trace.decides_on_arithmetic(data):
            raise ValueError(
                "the `f` of `odeint` compares or rounds what it has computed from float32 data, "
                "which float64 may decide otherwise. Compute that outside `f`"
            )
        with unobserved():
            sizes, method = (len(times), len(dose_times)), STIFF if stiff else EXPLICIT
            node, inputs = _solver(*trace.results, *trace.arguments, *sizes, method, tolerances)
        given = dict(zip(inputs, (start, times, dose_times, amounts)))
        (states,) = embedded([node], trace.dtypes, given | trace.captured)
        check_pure(rate, trace, [states[-1], times[-1]], "the `f` of `odeint`")
    except Untraceable as reason:
        raise ValueError(
            f"the `f` of `odeint` cannot be compiled, because {reason}. Use torch's own functions, "
            "`torch.where` for a branch, and draw samples outside it"
        ) from reason
    return states
