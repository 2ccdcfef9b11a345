"""What every layer of a chart offers to one chain."""

from typing import Any

import numpy as np

from ..compiler.function import Instance, Parameters
from ..engine.native import Call


def call_of(instance: Instance | None) -> Any:
    return 0 if instance is None else Call(address=instance.address, frame=instance.frame)


class Transform:
    """A bijection around a potential. Its own ``potential`` is that one in its coordinates.

    Each such call overwrites its argument with the model's coordinates.
    """

    potential: Call

    def set(self, parameters: Parameters) -> None:
        raise NotImplementedError

    def follow_potential(self) -> None:
        """The potential inside has been replaced."""

    def inverse(self, draws: np.ndarray) -> np.ndarray:
        """From rows in the inner potential's coordinates."""
        raise NotImplementedError
