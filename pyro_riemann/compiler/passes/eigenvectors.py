"""Eigenproblems without a call into torch, where the signs of their vectors do not matter.

Those differ from one build of LAPACK to the next, so a function that sees them needs torch's own.
"""

import numpy as np
import torch

from ...private.of_torch import pytree
from ..ir.algebra import join, substitute
from ..ir.evaluation import evaluate
from ..ir.foreign import Slot
from ..ir.node import Node, ancestors
from ..tracing.rules.linear_algebra import eigenpairs

# Random signs are tried at this many points, and may change the result by rounding alone.
_TRIALS, _ROUNDING = 8, 1e-9


def native_eigenvectors(output: Node, position: Node) -> Node:
    pairs = {}
    for node in ancestors([output]):
        if node.op == "foreign" and node.attr.op is torch.ops.aten._linalg_eigh.default:
            leaves = [node.args[0] if isinstance(x, Slot) else x for x in node.attr.leaves]
            args, kwargs = pytree.tree_unflatten(leaves, node.attr.structure)
            values, vectors = eigenpairs(*args, **kwargs)
            if node.size == values.size + vectors.size:
                pairs[node] = values, vectors
    rng = np.random.default_rng(0)
    for _ in range(_TRIALS if pairs else 0):
        flipped = {
            node: join([values, vectors * rng.choice([-1.0, 1.0], values.shape)[..., None, :]])
            for node, (values, vectors) in pairs.items()
        }
        point = {position: torch.from_numpy(rng.standard_normal(position.shape) / 2)}
        results = evaluate([output, *substitute([output], flipped)], point)
        if not (results[0].isfinite().all() and results[0].allclose(results[1], _ROUNDING, 0.0)):
            return output
    native = {node: join(pair) for node, pair in pairs.items()}
    return substitute([output], native)[0] if native else output
