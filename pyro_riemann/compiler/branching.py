"""A function with several paths, each compiled when an argument first leads to it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from .codegen.machine import ENTRY, machine_code
from .function import Flag, Function, Instance, address_of, array_at

# The frame holds the number of cases, and then two calls for each: an address and its own frame.
# After the last case comes the call for when none applies.
_DISPATCH = """
define void @prepare(ptr %frame, ptr %x, ptr %y, ptr %out) nounwind {
  ret void
}
define internal void @invoke(ptr %call, ptr %x, ptr %y, ptr %out) nounwind {
  %function = load ptr, ptr %call
  %second = getelementptr ptr, ptr %call, i64 1
  %frame = load ptr, ptr %second
  call void %function(ptr %frame, ptr %x, ptr %y, ptr %out)
  ret void
}
define void @run(ptr %frame, ptr %x, ptr %y, ptr %out) nounwind {
start:
  %count = load i64, ptr %frame
  %first = getelementptr ptr, ptr %frame, i64 1
  br label %next
next:
  %i = phi i64 [0, %start], [%following, %test]
  %case = getelementptr [4 x ptr], ptr %first, i64 %i
  %none = icmp eq i64 %i, %count
  br i1 %none, label %finish, label %test
test:
  call void @invoke(ptr %case, ptr %x, ptr %y, ptr %out)
  %failures = load double, ptr %out
  %following = add i64 %i, 1
  %own = getelementptr ptr, ptr %case, i64 2
  %applies = fcmp oeq double %failures, 0.0
  br i1 %applies, label %finish, label %next
finish:
  %chosen = phi ptr [%case, %next], [%own, %test]
  call void @invoke(ptr %chosen, ptr %x, ptr %y, ptr %out)
  ret void
}
"""


class Case(NamedTuple):
    """``function`` applies where ``failures`` gives 0. With None, it does at one point only."""

    failures: Function | None
    function: Function


class Branching(Function):
    """``find`` gives the case for a vector of this ``length``, of up to ``most`` with a test."""

    def __init__(
        self, first: Function, length: int, most: int, find: Callable[[np.ndarray], Case]
    ) -> None:
        self.size, self.work = first.size, first.work
        self.length, self.most, self.find = length, most, find
        self.code = machine_code(_DISPATCH)

    def instance(self, flag: Flag | None = None) -> Instance:
        return _BranchingInstance(self, flag or Flag())


class _BranchingInstance(Instance):
    def __init__(self, branching: Branching, flag: Flag) -> None:
        frame, instances = np.zeros(3 + 4 * branching.most, np.uintp), dict[Function, Instance]()

        def learn(point: np.ndarray) -> torch.Tensor:
            failures, function = branching.find(point)
            if function not in instances:
                instances[function] = function.instance(flag)
            if failures is not None and failures not in instances:
                instances[failures], end = failures.instance(flag), 1 + 4 * int(frame[0])
                calls = [instances[failures], instances[function]]
                addresses = [x for call in calls for x in (call.address, call.frame.ctypes.data)]
                frame[end : end + 5], frame[0] = [*addresses, int(frame[end])], frame[0] + 1
            return torch.from_numpy(instances[function](point))

        def unknown(_: int, x: int, y: int, out: int) -> None:
            point = array_at(x, branching.length).copy()
            flag.guard(array_at(out, branching.size), lambda: learn(point))

        self._branching, self._callback = branching, ENTRY(unknown)
        frame[1] = address_of(self._callback)
        self.address, self.frame = branching.code.run, frame
        self.size, self.flag = branching.size, flag

    def set(self, parameters: object) -> None:
        """No path has any."""
