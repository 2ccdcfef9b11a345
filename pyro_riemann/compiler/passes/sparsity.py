"""Which entries of a Jacobian can be nonzero, and how to get them from few products."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array as Pattern

from ..ir.algebra import substitute, take
from ..ir.node import Node, ancestors, constant, contents, variable
from ..ir.ops import FLAT, OPS
from ..ir.reads import Mixed, Picked, Placed, Same
from ..ir.sparse_matrix import FULL_SHARE, SparseMatrix
from ..ir.strides import positions
from .derivatives import jvp
from .linearity import exchange

# The most entries that a pattern, or one array in a batch of derivatives, may have.
MAX_ENTRIES = 2 * 10**8


class TooDense(Exception):
    """A Jacobian would pass ``MAX_ENTRIES``."""


def pattern_of(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Pattern:
    return Pattern((np.ones(rows.size, bool), (rows.ravel(), columns.ravel())), shape=shape)


def _pick(source: Pattern, table: np.ndarray) -> Pattern:
    rows = table.astype(np.int64).ravel()
    if np.diff(source.indptr)[rows].sum() > MAX_ENTRIES:
        raise TooDense
    return source[rows]


def _merge(source: Pattern, table: np.ndarray, size: int) -> Pattern:
    """Row ``table[i]`` of the result takes in row i."""
    rows = np.repeat(table.astype(np.int64).ravel(), np.diff(source.indptr))
    return pattern_of(rows, source.indices, (size, source.shape[1]))


def _mix(source: Pattern, shape: tuple[int, ...], axes: Sequence[int], to: Node) -> Pattern:
    """Every entry of ``to`` depends on all those of ``source`` that differ only along ``axes``."""
    kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    groups = np.arange(np.prod(kept, dtype=int)).reshape(kept)
    merged = _merge(source, np.broadcast_to(groups, shape), groups.size)
    return merged if to.size == groups.size else _pick(merged, np.broadcast_to(groups, to.shape))


def _from_argument(node: Node, position: int, source: Pattern) -> Pattern:
    arg = node.args[position]
    if node.op == "matmul" and not node.args[1 - position].stage and node.shape[0] == 1:
        # A design matrix of indicators is as sparse as the indexing that it stands for.
        fixed = contents(node.args[1 - position])[0] != 0
        if fixed.mean() < 0.25:
            other = sparse.eye_array(node.shape[1 + position], dtype=bool)
            factors = (Pattern(fixed), other) if position else (other, Pattern(fixed.T))
            return Pattern(sparse.kron(*factors, format="csr").astype(bool) @ source)
    match OPS[node.op].reads(node, position):
        case Same():
            return source
        case Picked(table):
            return _pick(source, table)
        case Placed(table):
            return _merge(source, table, node.size)
        case Mixed(axes):
            return _mix(source, arg.shape, axes, node)
    return _pick(_merge(source, np.zeros(arg.size), 1), np.zeros(node.size))


def dependence(output: Node, leaf: Node, columns: np.ndarray) -> Pattern:
    """For each entry of ``output``, the ``columns`` of ``leaf`` in which it has a derivative."""
    patterns = {leaf: pattern_of(columns, columns, (leaf.size, leaf.size))}
    for node in ancestors([output], [leaf]):
        if node is leaf or not node.args or node.op in FLAT:
            continue
        carriers = range(len(node.args))[OPS[node.op].carriers]
        used = [i for i in carriers if node.args[i] in patterns]
        if node.op == "assemble" and used:
            stacked = sparse.vstack([patterns[node.args[i]] for i in used], format="csr")
            tables = [positions(node.args[i].shape, node.attr[i]).ravel() for i in used]
            parts = [_merge(stacked, np.concatenate(tables), node.size)]
        else:
            parts = [_from_argument(node, i, patterns[node.args[i]]) for i in used]
        parts = [part for part in parts if part.nnz]
        if parts:
            patterns[node] = sum(parts[1:], parts[0])
    return patterns.get(output, Pattern((output.size, leaf.size), dtype=bool))


def colour(conflicts: Pattern) -> np.ndarray:
    """Greedy colours that differ between neighbours in a symmetric pattern."""
    colours = [-1] * conflicts.shape[0]
    starts, neighbours = conflicts.indptr.tolist(), conflicts.indices.tolist()
    for i in range(len(colours)):
        taken = {colours[j] for j in neighbours[starts[i] : starts[i + 1]]}
        colours[i] = next(c for c in range(len(taken) + 1) if c not in taken)
    return np.array(colours, np.int64)


def colour_columns(pattern: Pattern) -> np.ndarray:
    """Columns of one colour share no row. A mostly full column gets a colour of its own."""
    counts = np.bincount(pattern.indices, minlength=pattern.shape[1])
    full = counts > FULL_SHARE * pattern.shape[0]
    thin = np.flatnonzero((counts > 0) & ~full)
    part = pattern[:, thin]
    if np.square(np.diff(part.indptr), dtype=float).sum() > MAX_ENTRIES:
        full[thin], thin, part = True, thin[:0], part[:, :0]
    colours = np.full(pattern.shape[1], -1)
    colours[thin] = colour(Pattern(part.T @ part))
    colours[full] = colours.max() + 1 + np.arange(full.sum())
    return colours


def compressed(output: Node, leaf: Node, colours: np.ndarray) -> Node:
    """For each colour, the derivative of ``output`` along the sum of its columns."""
    count = int(colours.max()) + 1
    if count * max(x.size for x in ancestors([output]) if x.stage) > MAX_ENTRIES:
        raise TooDense
    directions, used = constant(colours == np.arange(count)[:, None]), colours >= 0
    if used.all():
        return jvp(output, leaf, directions)
    # Whatever depends on the other columns alone then has no derivative, rather than one of zero.
    moving = variable("moving", leaf.shape)
    change = jvp(exchange(output, leaf, used, moving), moving, directions)
    return substitute([change], {moving: leaf})[0]


def jacobian(output: Node, leaf: Node, columns: np.ndarray) -> SparseMatrix:
    """The derivative of a vector in some ``columns`` of another, from coloured products."""
    pattern = dependence(output, leaf, columns)
    pattern.sort_indices()
    rows, used = np.repeat(np.arange(output.size), np.diff(pattern.indptr)), pattern.indices
    values = constant(np.zeros(0))
    if pattern.nnz:
        colours = colour_columns(pattern)
        values = take(compressed(output, leaf, colours), colours[used] * output.size + rows)
    return SparseMatrix(rows, used.astype(np.int64), values, (output.size, leaf.size))
