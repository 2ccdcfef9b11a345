"""A graph as one torch op. Run eagerly it is compiled, and a tracer takes it into its own graph."""

import itertools
import weakref
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .function import Function, build
from .ir.algebra import join, substitute
from .ir.node import Node, variable
from .ir.views import narrow, reshape
from .passes.derivatives import vjp
from .passes.strong_zeros import with_strong_zeros
from .tracing.closures import unobserved
from .tracing.rules.table import rule

# So many graphs keep their code while nothing else refers to them.
_KEPT = 32

_numbers = itertools.count()
_graphs: weakref.WeakValueDictionary[int, _Graph] = weakref.WeakValueDictionary()


class _Graph:
    """From some variables to a vector. An op's arguments can only name it, by its ``number``."""

    def __init__(self, inputs: tuple[Node, ...], output: Node, is_derivative: bool) -> None:
        self.inputs, self.output, self._is_derivative = inputs, output, is_derivative
        self.number, self._adjoints = next(_numbers), dict[tuple[bool, ...], _Graph]()
        _graphs[self.number] = self

    def on(self, nodes: Sequence[Node]) -> Node:
        return substitute([self.output], dict(zip(self.inputs, nodes)))[0]

    @cached_property
    def function(self) -> Function:
        starts = np.cumsum([0] + [x.size for x in self.inputs]).tolist()
        vector = variable("joined", (starts[-1],))
        parts = [
            reshape(narrow(vector, 0, i, x.size), x.shape) for x, i in zip(self.inputs, starts)
        ]
        outputs = [self.on(parts)]
        return build([vector], with_strong_zeros(outputs) if self._is_derivative else outputs)

    def adjoint(self, wanted: tuple[bool, ...]) -> _Graph:
        if wanted not in self._adjoints:
            seed = variable(f"cotangent {len(self.inputs)}", self.output.shape)
            slopes = vjp([self.output], [seed], [*itertools.compress(self.inputs, wanted)])
            self._adjoints[wanted] = _Graph((*self.inputs, seed), join(slopes), True)
        return self._adjoints[wanted]


@torch.library.custom_op("pyro_riemann::embedded_graph", mutates_args=())
def _run(tensors: list[Tensor], number: int) -> Tensor:
    with unobserved():
        vector = np.concatenate([x.double().numpy(force=True).ravel() for x in tensors])
        return torch.from_numpy(_graphs[number].function.instance()(vector)).to(tensors[0].device)


def _save(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.save_for_backward(*inputs[0])
    ctx.graph = _graphs[inputs[1]]


def _backward(ctx: Any, seed: Tensor) -> Any:
    tensors = ctx.saved_tensors
    with unobserved():
        wanted = tuple(x.requires_grad for x in tensors)
        adjoint = ctx.graph.adjoint(wanted)
    sizes = [x.numel() * needed for x, needed in zip(tensors, wanted)]
    parts = zip(_run([*tensors, seed], adjoint.number).split(sizes), tensors, wanted)
    return [part.view(x.shape).to(x) if needed else None for part, x, needed in parts], None


_run.register_autograd(_backward, setup_context=_save)


@rule("embedded_graph")
def _inlined(nodes: Sequence[Node], number: int) -> Node:
    return _graphs[number].on(nodes)


@lru_cache(_KEPT)
def _graph(inputs: tuple[Node, ...], output: Node) -> _Graph:
    return _Graph(inputs, output, False)


def embedded(
    outputs: Sequence[Node], dtypes: Sequence[torch.dtype], inputs: Mapping[Node, Tensor]
) -> list[Tensor]:
    """Computed in float64. A real output takes the widest dtype among the inputs."""
    with unobserved():
        graph = _graph(tuple(inputs), join(outputs))
    parts = _run([*inputs.values()], graph.number).split([x.size for x in outputs])
    reals = [x.dtype for x in inputs.values() if x.is_floating_point()]
    widest = reduce(torch.promote_types, reals or [torch.get_default_dtype()])
    return [
        part.view(x.shape).to(widest if dtype.is_floating_point else dtype)
        for part, x, dtype in zip(parts, outputs, dtypes)
    ]
