"""The ways in which a node's entries can depend on those of one of its arguments."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Same(NamedTuple):
    """Each entry reads the one in its own place."""


class Picked(NamedTuple):
    """Entry i reads entry ``table[i]`` of the argument."""

    table: np.ndarray


class Placed(NamedTuple):
    """Entry i of the argument is read by entry ``table[i]``."""

    table: np.ndarray


class Mixed(NamedTuple):
    """Each entry reads all of the argument's that differ from it only along its ``axes``."""

    axes: Sequence[int]


class Everything(NamedTuple):
    """Each entry may read any."""


Reads = Same | Picked | Placed | Mixed | Everything
