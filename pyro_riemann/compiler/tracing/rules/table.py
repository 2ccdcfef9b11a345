"""The table from the name of an aten op to the rule that builds its nodes."""

from collections.abc import Callable
from typing import Any

# A rule takes the op's arguments, with nodes for tensors. It serves the in-place form too.
RULES: dict[str, Callable[..., Any]] = {}


class NoRule(Exception):
    """A rule declines these arguments, so the op is decomposed or left to torch."""


def rule[Rule: Callable[..., Any]](*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register
