"""The table of models, and the decorator that fills it."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Case:
    """A model, its arguments and what to expect of it. Run it with float64 as the default dtype.

    compiled: false if the model reads a latent number in Python, or calls NumPy.
    smooth_at_zero: false if the potential has a true kink or singularity where every
        unconstrained coordinate is zero.
    dependent_support: true if the support of one latent depends on another, so that Pyro's own
        potential is no reference.
    """

    model: Callable
    args: tuple = ()
    kwargs: dict = field(default_factory=dict)
    compiled: bool = True
    smooth_at_zero: bool = True
    dependent_support: bool = False


ZOO: dict[str, Case] = {}


def case(*args, name=None, **fields):
    """Register the decorated model, to be called with `args`, under its own name or `name`."""

    def register(model):
        key = name or model.__name__
        if key in ZOO:
            raise ValueError(f"The zoo already has a model named {key!r}.")
        ZOO[key] = Case(model, args, **fields)
        return model

    return register
