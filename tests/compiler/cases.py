"""For each rule, a function of two tensors of one shape that reaches it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F

import pyro_riemann
from pyro_riemann.compiler.ir.ops import SMOOTH

aten = torch.ops.aten

VECTORS = [(3,), (37,), (2, 1, 3), (6, 11)]
FILLED = [(), (1,), *VECTORS]
ANY = [*FILLED, (0,), (2, 0)]
MATRICES = [(1, 1), (2, 3), (1, 9), (13, 11)]
PRODUCTS = [*MATRICES, (3, 0), (0, 3), (30, 1), (1, 700), (31, 23)]
SQUARES = [(1, 1), (2, 2), (3, 1, 4, 4), (11, 11), (0, 0), (0, 2, 2)]


class Case(NamedTuple):
    function: Callable
    shapes: list = ANY
    gradient: bool = True
    extremes: bool = True
    tolerance: float = 1e-10


def unary(name):
    return Case(lambda x, y: getattr(aten, name)(x))


def binary(name, **options):
    return Case(lambda x, y: getattr(aten, name)(x, y), **options)


def with_scalar(name, **options):
    op = getattr(aten, name)
    return Case(lambda x, y: (op(x, y), op(x, 0.7), op(x, -2)), **options)


def convolutions(x, y):
    channels, results = x.shape[1], []
    images, bias = x[..., :8].unflatten(-1, (2, 4)), y[0, :, 0]
    for groups in (1, 2, channels):
        weight = y[0, :, : 3 * channels // groups].repeat(1, 3)[:, : 3 * channels // groups]
        weight = weight.reshape(channels, -1, 3)
        results += [
            F.conv1d(x, weight, bias, groups=groups),
            F.conv1d(x, weight, None, 2, 3, 2, groups),
            F.conv_transpose1d(x, weight, bias, 2, 1, 1, groups, 2),
            F.conv2d(images, weight[:, :, None], bias, (2, 1), (1, 0), groups=groups),
            F.conv_transpose2d(images, weight[..., None], None, (1, 2), groups=groups),
        ]
    return [*results, F.conv1d(x[:, :1], y[:1, :1, :4], padding="same")]


def reduction(op, shapes=ANY, **options):
    def run(x, y):
        results = [op(x), op(x, 0), op(x, -1, keepdim=True)]
        return [
            part
            for result in results
            for part in (result if isinstance(result, tuple) else [result])
        ]

    return Case(run, shapes, **options)


def scan(op, **options):
    return Case(lambda x, y: (op(x, 0), op(x, -1)), **options)


def order(x):
    """A permutation of the first axis that no stride describes."""
    return torch.randperm(len(x), generator=torch.Generator().manual_seed(0))


def repeats(x):
    return torch.arange(len(x)) ** 2 % len(x)


def table(x):
    return (torch.arange(x.numel()) ** 2 % len(x)).reshape(x.shape)


def moving(y):
    """An index that depends on the input."""
    return (y > 0).long() * (len(y) - 1)


def stripes(x):
    return torch.arange(x.numel()).reshape(x.shape) % 3 != 1


def dominant(x):
    return x + 3.0 * x.shape[-1] * torch.eye(x.shape[-1])


def definite(x):
    return dominant(x @ x.mT)


def needs_pivots(x):
    return dominant(x).roll(1, -1)


def linear(function, shapes=SQUARES):
    """Where NaN and infinities spread in a product or a factorisation is up to the library."""
    return Case(function, shapes, extremes=False)


def triangular_solves(x, y):
    return [
        torch.linalg.solve_triangular(dominant(x), y, upper=upper, left=left, unitriangular=unit)
        for upper, left, unit in [(False, True, False), (True, False, False), (True, True, True)]
    ]


def cross_entropies(x, y):
    loss = F.binary_cross_entropy_with_logits
    weight = torch.full(x.shape, 2.0)
    return loss(x, y, reduction="none"), loss(x, y), loss(x, y, weight, reduction="sum")


def powers(x, y):
    fixed = torch.arange(x.numel()).reshape(x.shape) % 4.0
    return (
        x.abs() ** y,
        2.0**x,
        x**fixed,
        *(x**k for k in (0, 1, 2, 3, -1, -2, 9)),
        *(x.abs() ** k for k in (0.5, -0.5, 1.5, 0.3)),
    )


def index_puts(x, y):
    return (
        x.index_put((order(x),), y),
        x.index_put((repeats(x) - len(x),), y, accumulate=True),
        x.index_put((y > 0,), torch.tensor(2.0)),
        x.index_put((stripes(x),), y[stripes(x)]),
    )


def indexing(x, y):
    wide = torch.stack([x, y], -1)[None]
    pair = torch.tensor([[0], [-1]])
    return x[repeats(x) - 1], x[moving(y)], x[stripes(x)], wide[pair, ..., pair.T], wide[:, pair]


_UNARY = (
    "floor ceil trunc neg abs relu sign sgn isnan isinf rsqrt log2 log10 exp2 sinc clone "
    "special_log_ndtr logical_not"
)
CASES = {name: unary(name) for name in (*SMOOTH, *_UNARY.split())}
CASES |= {
    name: with_scalar(name)
    for name in ("mul", "lt", "le", "gt", "ge", "eq", "ne", "remainder", "clamp_min", "clamp_max")
}
CASES |= {
    name: binary(name)
    for name in (
        "atan2",
        "maximum",
        "minimum",
        "hypot",
        "logaddexp",
        "logical_and",
        "logical_or",
        "logical_xor",
        "sigmoid_backward",
        "tanh_backward",
    )
}
CASES |= {name: reduction(getattr(torch, name)) for name in ("sum", "mean", "prod")}
CASES |= {
    name: reduction(getattr(torch, name), FILLED)
    for name in ("max", "min", "amax", "amin", "argmax", "argmin")
}
CASES |= {name: reduction(getattr(torch, name), VECTORS) for name in ("var", "std")}
CASES |= {
    # torch's own trigamma is accurate to 5e-10.
    "digamma": unary("digamma")._replace(tolerance=2e-9),
    "polygamma": Case(
        lambda x, y: [
            x.abs().clamp(max=1e9 if n > 1 else torch.inf).polygamma(n) for n in range(4)
        ],
        tolerance=2e-9,
    ),
    "var_mean": Case(lambda x, y: torch.var_mean(x, 0, correction=0), VECTORS, extremes=False),
    "add": Case(lambda x, y: (x + y, x + 2, x.add(y, alpha=-1.5))),
    "sub": Case(lambda x, y: (x - y, x - 2, x.sub(y, alpha=-1.5))),
    "rsub": Case(lambda x, y: (2 - x, torch.rsub(x, y, alpha=3))),
    "div": Case(lambda x, y: (x / y, x / 3, x.div(y, rounding_mode="floor"))),
    "floor_divide": with_scalar("floor_divide", gradient=False),
    "pow": Case(powers),
    "xlogy": Case(lambda x, y: (x.xlogy(y.abs()), (stripes(x) * 1.0).xlogy(y.abs()))),
    "round": Case(lambda x, y: (x.round(), x.round(decimals=2), x.round(decimals=-1))),
    "clamp": Case(lambda x, y: (x.clamp(-0.3, 0.4), x.clamp(max=0.1), x.clamp(y, y + 0.5))),
    "nan_to_num": Case(lambda x, y: (x.nan_to_num(), x.nan_to_num(1.0, 2.0, 3.0))),
    "where": Case(lambda x, y: (x.where(y > 0, y), x.where(stripes(x), 2.0))),
    "masked_fill": Case(lambda x, y: x.masked_fill(y > 0, 2.0)),
    "softplus": Case(lambda x, y: (F.softplus(x), F.softplus(x, 2.0, 0.5))),
    "softplus_backward": Case(
        lambda x, y: [aten.softplus_backward(x, y, 2.0, t) for t in (0.5, 40)]
    ),
    "log_sigmoid_forward": Case(lambda x, y: F.logsigmoid(x)),
    "binary_cross_entropy_with_logits": Case(cross_entropies, extremes=False),
    "bitwise_and": Case(lambda x, y: (x > 0) & (y > 0)),
    "bitwise_or": Case(lambda x, y: (x > 0) | (y > 0)),
    "bitwise_xor": Case(lambda x, y: (x > 0) ^ (y > 0)),
    "bitwise_not": Case(lambda x, y: ~(x > 0)),
    "_to_copy": Case(lambda x, y: (x.bool(), (5 * x.nan_to_num(0.0, 9.0, -9.0)).long())),
    "lift_fresh_copy": Case(lambda x, y: aten.lift_fresh_copy(x), gradient=False),
    "copy": Case(lambda x, y: x.clone().copy_(y)),
    "fill": Case(lambda x, y: (x.clone().fill_(2.0), x.clone().fill_(y.sum()))),
    "zero": Case(lambda x, y: x.clone().zero_()),
    "any": Case(lambda x, y: [(x > 0.8).any(d) for d in (0, (), (-1,))] + [x.any()]),
    "all": Case(lambda x, y: [(x < 0.8).all(d) for d in (0, (), (-1,))] + [x.all()]),
    "_is_all_true": Case(lambda x, y: (x > -0.8)._is_all_true()),
    "logsumexp": scan(torch.logsumexp),
    "_softmax": scan(torch.softmax),
    "_log_softmax": scan(torch.log_softmax),
    "cumsum": scan(torch.cumsum),
    "cumprod": scan(torch.cumprod),
    "logcumsumexp": scan(torch.logcumsumexp),
    "_logcumsumexp": scan(aten._logcumsumexp, gradient=False),
    "linalg_vector_norm": Case(
        lambda x, y: [torch.linalg.vector_norm(x, p, d) for p, d in ((2, None), (1, 0), (3, -1))]
    ),
    "_cdist_forward": Case(
        lambda x, y: [aten._cdist_forward(x, y, p, 2) for p in (1.0, 2.0)], MATRICES
    ),
    "flip": Case(lambda x, y: x.flip(-1)),
    "roll": Case(lambda x, y: (x.roll(2), x.roll(-1, 0)), VECTORS),
    "repeat": Case(lambda x, y: x.repeat(2, 1, 2)),
    "tril": Case(lambda x, y: x.tril(-1), PRODUCTS),
    "triu": Case(lambda x, y: x.triu(), PRODUCTS),
    "diag_embed": Case(lambda x, y: x.diag_embed(1), [*VECTORS, (0,)]),
    "diagonal_backward": Case(
        lambda x, y: aten.diagonal_backward(x, [len(x)] * 2, 0, 0, 1), [(1,), (9,)]
    ),
    "masked_select": Case(lambda x, y: x.masked_select(stripes(x))),
    "masked_scatter": Case(lambda x, y: x.masked_scatter(stripes(x), y)),
    "embedding": Case(lambda x, y: F.embedding(table(x), x), MATRICES),
    "reflection_pad1d": Case(lambda x, y: F.pad(x, (2, 1), "reflect"), MATRICES[1:]),
    "replication_pad1d": Case(lambda x, y: F.pad(x, (2, 1), "replicate"), MATRICES),
    "constant_pad_nd": Case(lambda x, y: (F.pad(x, (2, -1)), F.pad(x, (1, 1), value=3.0)), VECTORS),
    "slice_scatter": Case(lambda x, y: x.slice_scatter(y[1::2], 0, 1, None, 2), VECTORS),
    "select_scatter": Case(lambda x, y: x.select_scatter(y[0], 0, -1), VECTORS),
    "diagonal_scatter": Case(lambda x, y: x.diagonal_scatter(y.diagonal(1), 1), MATRICES),
    "slice_backward": Case(
        lambda x, y: aten.slice_backward(x[1::2], x.shape, 0, 1, 2**62, 2), VECTORS
    ),
    "index_copy": Case(lambda x, y: x.index_copy(0, order(x), y), VECTORS),
    "cat": Case(lambda x, y: (torch.cat([x, y, x], -1), torch.cat([y, torch.zeros(0)])), ANY[1:]),
    "stack": Case(lambda x, y: (torch.stack([x, y], -1), torch.stack([y]))),
    "index": Case(indexing, VECTORS),
    "index_put": Case(index_puts, VECTORS),
    "_index_put_impl": Case(
        lambda x, y: aten._index_put_impl_(
            x.clone(), [moving(y)[(slice(None), *[0] * (y.dim() - 1))]], y, True
        ),
        VECTORS,
    ),
    "index_select": Case(
        lambda x, y: (x.index_select(0, repeats(x)), x.index_select(0, moving(y).flatten())),
        VECTORS,
    ),
    "index_add": Case(lambda x, y: x.index_add(0, repeats(x), y, alpha=2), VECTORS),
    "gather": Case(lambda x, y: (x.gather(0, table(x)), x.gather(0, moving(y))), VECTORS),
    "scatter": Case(
        lambda x, y: (x.scatter(0, table(x)[:1], y[:1]), x.scatter(0, table(x), 2.0)), VECTORS
    ),
    "scatter_add": Case(
        lambda x, y: (x.scatter_add(0, table(x), y), x.scatter_add(0, moving(y), y)), VECTORS
    ),
    "dot": Case(lambda x, y: x.flatten() @ y.flatten()),
    "mm": Case(lambda x, y: (x @ y.T, x.T @ y), PRODUCTS),
    "mv": Case(lambda x, y: (x @ y[0], x.T @ y[:, 0]), [*MATRICES, (31, 23)]),
    "bmm": Case(lambda x, y: torch.stack([x, y]) @ y.T.expand(2, -1, -1), PRODUCTS),
    "addmm": linear(
        lambda x, y: [torch.addmm(x.sum(1), x, y.T, beta=b, alpha=2) for b in (0, 3)], PRODUCTS
    ),
    "addmv": linear(lambda x, y: torch.addmv(x[:, 0], x, y[0], beta=2), MATRICES),
    "baddbmm": linear(lambda x, y: torch.baddbmm(x.sum(1), x[None], y.T[None]), PRODUCTS),
    "_sparse_addmm": linear(
        lambda x, y: torch.sparse.addmm(x, torch.eye(len(x)).flip(0).to_sparse(), y), MATRICES
    ),
    "linalg_cholesky_ex": linear(
        lambda x, y: [torch.linalg.cholesky(definite(x), upper=u) for u in (False, True)]
    ),
    "cholesky": linear(lambda x, y: aten.cholesky(definite(x), True)),
    "cholesky_solve": linear(
        lambda x, y: (
            y.cholesky_solve(dominant(x).tril()),
            y.cholesky_solve(dominant(x).triu(), True),
        )
    ),
    "cholesky_inverse": linear(lambda x, y: dominant(x).tril().cholesky_inverse()),
    "linalg_solve_triangular": linear(triangular_solves),
    "triangular_solve": linear(lambda x, y: aten.triangular_solve(y, dominant(x), True, True)[0]),
    "linalg_matrix_exp": linear(lambda x, y: [(k * x).matrix_exp() for k in (0.01, 1.0, 2.5)]),
    "convolution": Case(convolutions, [(2, 4, 9), (1, 8, 40)], extremes=False),
    "sort": Case(
        lambda x, y: [
            z
            for dim, down in ((0, False), (-1, True))
            for z in x.sort(dim=dim, descending=down, stable=True)
        ],
        [(1,), *VECTORS],
    ),
    "topk": Case(lambda x, y: (*x.topk(2), *x.topk(1, 0, False)), VECTORS, extremes=False),
    "embedded_graph": Case(
        lambda x, y: pyro_riemann.scan(lambda c, row: ((c * y[0]).sin() + row, c * row), y[1], x),
        [(3,), (6, 11)],
        extremes=False,
    ),
    "linalg_inv_ex": linear(lambda x, y: needs_pivots(x).inverse()),
    "_linalg_solve_ex": linear(
        lambda x, y: [
            torch.linalg.solve(needs_pivots(x), b, left=left)
            for b, left in ((y, True), (y, False), (y.sum(-1), True))
        ]
    ),
    "_linalg_slogdet": linear(
        lambda x, y: (*needs_pivots(x).slogdet(), *(-dominant(y)).slogdet(), x.det())
    ),
}
