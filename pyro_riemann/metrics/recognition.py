"""Names for the structures that a chart has made use of. Nothing but the diagnostics reads them."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from ..compiler.ir.node import ancestors
from ..compiler.ir.sparse_matrix import SparseMatrix
from .conditional import Plan
from .ordering import best_envelope
from .precision import pattern_within

# Fewer effects that a prior ties together are only a few correlated ones.
_MIN_TIED = 8
# A path's band has hardly any room that its prior leaves empty.
_PATH_FILL = 1.2
# A regression is wide if each row reads this many coefficients.
_WIDE = 30


def _of_prior(triangle: SparseMatrix, plan: Plan) -> str | None:
    columns = np.unique(np.append(triangle.rows, triangle.columns))
    pattern = pattern_within([triangle], columns)
    if len(columns) >= _MIN_TIED and pattern.nnz > len(columns) ** 2 / 2:
        return "fixed dense prior" if plan.is_fixed else "dense Gaussian block"
    thin = np.flatnonzero(np.diff(pattern.indptr) <= len(columns) / 2)
    pattern = pattern[thin][:, thin]
    largest = np.bincount(connected_components(pattern)[1]).max(initial=0) if len(thin) else 0
    if largest < _MIN_TIED:
        return None
    if np.diff(pattern.indptr).max() == largest:
        return "dense Gaussian block"
    entries = best_envelope(pattern, thin).entries
    return "path" if entries <= _PATH_FILL * (pattern.nnz + len(thin)) / 2 else "map"


def recognised(plan: Plan, priors: Sequence[SparseMatrix]) -> Iterator[str]:
    coupling = (x for x in priors if (x.rows != x.columns).any())
    yield from filter(None, (_of_prior(triangle, plan) for triangle in coupling))
    if any(
        x.op in ("cholesky", "inverse") and x.shape[1] >= _MIN_TIED
        for x in ancestors([plan.values])
    ):
        yield "dense Gaussian block"
    if any(np.median(np.bincount(part.outer.rows)) >= _WIDE for part in plan.dropped):
        yield "wide regression"
