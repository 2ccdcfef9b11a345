"""Running a graph in torch."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from .node import Node, ancestors, contents
from .ops import compute


def evaluate(outputs: Sequence[Node], inputs: Mapping[Node, Tensor]) -> list[Tensor]:
    values = dict(inputs)
    for node in ancestors(outputs, values):
        if node not in values:
            values[node] = value_of(node, [values[arg] for arg in node.args])
    return [values[node] for node in outputs]


def value_of(node: Node, tensors: list[Tensor]) -> Tensor:
    if node.op == "constant":
        return torch.from_numpy(contents(node))
    return compute(node.op, node.shape, node.attr, tensors)
