"""One file a metric: the functions that it needs, which ``torch.func`` derives from the target."""

from collections.abc import Callable
from typing import Any

from .custom import Custom
from .diagonal_softabs import DiagonalSoftAbs
from .fisher import Fisher
from .geometry import Constant, Metric
from .hierarchical import Hierarchical
from .softabs import SoftAbs

NAMED: dict[str, Metric] = {
    metric.name: metric
    for metric in (Constant(), Hierarchical(), SoftAbs(), DiagonalSoftAbs(), Fisher())
}


def resolve(metric: str | Metric | Callable[..., Any]) -> Metric | None:
    """What a kernel's ``metric`` argument means. None lets warm-up choose."""
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, type) or not (isinstance(metric, str) or callable(metric)):
        raise TypeError(f"`metric` must be a name, a metric or a function, not {metric!r}")
    if callable(metric):
        return Custom(metric)
    if metric != "auto" and metric not in NAMED:
        raise ValueError(f"`metric` must be one of {['auto', *NAMED]}, not {metric!r}")
    return NAMED.get(metric)
