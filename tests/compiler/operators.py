"""torch's own samples of its operators, as functions of a vector of latents."""

import itertools
import random
from typing import Any, NamedTuple

import hypothesis
import numpy as np
import torch
from torch.utils import _pytree

from pyro_riemann.compiler.function import build
from pyro_riemann.compiler.ir.foreign import Untraceable
from pyro_riemann.compiler.ir.node import ancestors, constant
from pyro_riemann.compiler.passes import derivatives

from .rig import promoted, record

# Importing torch's test suite locks its backends' flags, and loads a profile of Hypothesis.
_profile = hypothesis.settings.get_current_profile_name()
with torch.backends.__allow_nonbracketed_mutation():
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.opinfo.core import BinaryUfuncInfo, ReductionOpInfo, UnaryUfuncInfo
hypothesis.settings.load_profile(_profile)

OPERATORS = {op.full_name: op for op in op_db if torch.float64 in op.supported_dtypes("cpu")}
TOLERANCE = 1e-8

# Where the promotion is known to differ from torch under float32, and how.
FLOAT64_ONLY = {
    "_softmax_backward_data": "its dtype argument is taken for the result's, and is the input's",
    "as_strided_scatter": "it addresses the storage of data, which is widened without its gaps",
}
# These update an operand on the side: running statistics, or weights under `max_norm`. If that is
# float32 data, the update goes to a float64 copy and is dropped. Their results are still checked.
SIDE_EFFECTS = ("batch_norm", "instance_norm", "embedding")


def _strided(x):
    return torch.stack([x, x], -1)[..., 1]


def _transposed(x):
    order = tuple(reversed(range(x.dim())))
    return x.permute(order).clone(memory_format=torch.contiguous_format).permute(order)


LAYOUTS = {"contiguous": torch.clone, "transposed": _transposed, "strided": _strided}


def is_nondeterministic(op):
    """Older versions of torch do not mark the ops that leave their results unset."""
    return getattr(op, "has_nondeterministic_output", "empty" in op.full_name)


def is_real(x):
    return isinstance(x, torch.Tensor) and x.is_floating_point() and x.layout == torch.strided


def is_discrete(x):
    dense = isinstance(x, torch.Tensor) and x.layout == torch.strided
    return dense and not (x.is_floating_point() or x.is_complex())


def _is_narrow(x):
    inexact = isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex())
    return inexact and x.dtype.to_real() != torch.float64


def _flattened(sample):
    return _pytree.tree_flatten(
        ((sample.input, *sample.args), sample.kwargs), is_leaf=lambda x: type(x) is torch.Size
    )


class Case(NamedTuple):
    """One call of an operator. The operands numbered in `latent` are cut from the vector."""

    op: Any
    sample: Any
    latent: list[int]
    dtype: torch.dtype
    layout: str
    variant: str
    outs: Any = None

    def __repr__(self):
        options = f"latent={self.latent} {self.dtype} {self.layout} {self.variant}"
        return f"{self.op.full_name} {options} {self.sample.summary()}"

    def point(self, sample):
        leaves = _flattened(sample)[0]
        values = torch.cat([leaves[i].detach().double().reshape(-1) for i in self.latent])
        return values.to(self.dtype).double().numpy()

    def __call__(self, x, dtype=None):
        """The results, and then the operands, which the call may have written to."""
        dtype, arrange = dtype or self.dtype, LAYOUTS[self.layout]
        leaves, structure = _flattened(self.sample)
        pieces = x.split([leaves[i].numel() for i in self.latent])
        for i, leaf in enumerate(leaves):
            if i in self.latent:
                piece = pieces[self.latent.index(i)].view(leaf.shape)
                piece = piece.to(dtype) if is_real(leaf) else piece.round().to(leaf.dtype)
                leaves[i] = arrange(piece)
            elif is_real(leaf):
                leaves[i] = arrange(leaf.detach().to(self.dtype).to(dtype))
            elif isinstance(leaf, torch.Tensor):
                leaves[i] = leaf.detach().clone()
        args, kwargs = _pytree.tree_unflatten(leaves, structure)
        torch.default_generator.manual_seed(0)
        if self.variant == "in place":
            results = self.op.inplace_variant(*args, **kwargs)
        elif self.outs is None:
            results = self.op(*args, **kwargs)
        else:
            results = _pytree.tree_map(lambda z: self._buffer(z), self.outs[dtype])
            self.op(*args, **kwargs, out=results)
        if self.dtype == torch.float32 and any(x in self.op.name for x in SIDE_EFFECTS):
            leaves = []
        return _pytree.tree_leaves(results) + [z for z in leaves if is_real(z)]

    def _buffer(self, like):
        if self.variant == "resized out":
            return torch.empty(0, dtype=like.dtype)
        # Some of torch's other kernels ignore a buffer's strides, and may even end the process.
        iterates = isinstance(self.op, UnaryUfuncInfo | BinaryUfuncInfo | ReductionOpInfo)
        buffer = torch.zeros(like.shape, dtype=like.dtype)
        return LAYOUTS[self.layout](buffer) if iterates else buffer


def _samples(op, seed, limit):
    # `op.sample_inputs` seeds torch afresh for each sample, and so always gives the same values.
    torch.manual_seed(seed)
    random.seed(0)
    np.random.seed(0)
    samples = op.sample_inputs_func(op, "cpu", torch.float64, False)
    return list(itertools.islice((x for x in samples if not limit or _operands(x, is_real)), limit))


def _operands(sample, kind):
    return [i for i, x in enumerate(_flattened(sample)[0]) if kind(x) and x.numel()]


def cases(op, count, limit=None, kind=is_real):
    """Cases with latent operands of a `kind`, each with two points; None where torch itself fails.

    Without a `limit` on the samples, each one is used.
    """
    choices = random.Random(op.full_name)
    first, second = _samples(op, 0, limit), _samples(op, 1, limit)
    pairs = [
        (sample, other)
        for sample, other in zip(first, itertools.chain(second, first))
        if _operands(sample, kind)
    ]
    choices.shuffle(pairs)
    variants = ["plain"] * 3 + ["in place"] * 2 * bool(op.inplace_variant)
    variants += ["out", "resized out"] * op.supports_out
    dtypes = [torch.float32, torch.float64][op.full_name in FLOAT64_ONLY :]
    count = count if limit else max(count, len(pairs))
    for number, (sample, other) in enumerate(itertools.islice(itertools.cycle(pairs), count)):
        size = len(operands := _operands(sample, kind))
        latent = sorted(choices.sample(operands, choices.choice([size, 1, size // 2 + 1])))
        dtype, layout = dtypes[number % len(dtypes)], choices.choice(list(LAYOUTS))
        # torch's own kernel reads past the end of rows whose entries are not adjacent.
        layout = "contiguous" if "flash_attention" in op.full_name else layout
        case = Case(op, sample, latent, dtype, layout, choices.choice(variants))
        # torch marks these samples as unfit to be run in place.
        if case.variant == "in place" and sample.broadcasts_input:
            case = case._replace(variant="plain")
        # Not every sample suits every variant, layout and dtype.
        plain = case._replace(variant="plain")
        for option in case, plain, plain._replace(dtype=torch.float64, layout="contiguous"):
            if (found := _with_points(option, other)) is not None:
                break
        yield found


def _with_points(case, other):
    point = case.point(case.sample)
    examples = [0.75 * point + 0.0625, 0.75 * point]
    shapes = [[getattr(x, "shape", 0) for x in _flattened(z)[0]] for z in (case.sample, other)]
    if shapes[0] == shapes[1] and not np.array_equal(case.point(other), point, equal_nan=True):
        examples.insert(0, case.point(other))
    for example in examples:
        try:
            if "out" in case.variant:
                case = case._replace(outs={x: _outs(case, x) for x in (case.dtype, torch.float64)})
            case(torch.tensor(example))
            written = _joined(case(torch.tensor(point))).detach().numpy()
            if case.outs is None or is_nondeterministic(case.op):
                return case, example, point
            # Where torch writes to `out` something else than it returns, there is no right answer.
            returned = _joined(case._replace(outs=None)(torch.tensor(point))).detach().numpy()
            if _close(written, returned, 1e-4).all():
                return case, example, point
        except Exception:
            continue
    return None


def _outs(case, dtype):
    def convert(x):
        return x.to(dtype, copy=True) if is_real(x) else x

    leaves, structure = _flattened(case.sample)
    args, kwargs = _pytree.tree_unflatten(list(map(convert, leaves)), structure)
    results = case.op(*args, **kwargs)
    return results if isinstance(results, torch.Tensor) else tuple(results)


def _real(value):
    if not isinstance(value, torch.Tensor):
        return torch.tensor(0 if value is None else value, dtype=torch.float64)
    value = value.to_dense().resolve_conj()
    return (torch.view_as_real(value) if value.is_complex() else value).double()


def _joined(results):
    return torch.cat([_real(x).reshape(-1) for x in results])


def _described(results):
    return [(x.dtype, x.shape) if isinstance(x, torch.Tensor) else type(x) for x in results]


def _close(ours, theirs, tolerance=TOLERANCE):
    return np.isclose(ours, theirs, tolerance, tolerance, equal_nan=True)


def _assert_close(what, ours, theirs, tolerance=TOLERANCE):
    wrong = ~_close(ours, theirs, tolerance)
    assert not wrong.any(), f"{what}: {ours[wrong][:3]} for {theirs[wrong][:3]}"


def _pull(function, point, weights):
    """torch's gradient, or None where it has none."""
    x = torch.tensor(point, requires_grad=True)
    try:
        return torch.autograd.grad(_joined(function(x)) @ torch.tensor(weights), x)[0].numpy()
    except RuntimeError:
        return None


def check(case, example, point, compile, values=True):
    """Compare both routes with torch. Returns how the case was served, and why."""

    def wide(x):
        return case(x, torch.float64)

    def uncompiled(x):
        return promoted(case, x)

    def describing(x):
        results = case(x)
        described.append(_described(results))
        return results

    described = []
    plain = case(torch.tensor(point))
    ours = _joined(promoted(describing, torch.tensor(point))).detach().numpy()
    assert described.pop() == _described(plain), "dtypes and shapes when uncompiled"
    if not values:
        return "undefined", ""
    outcome = _compare_values(ours, wide, plain, point)
    weights = np.random.default_rng(0).standard_normal(ours.size)
    slope = None
    if np.isfinite(ours).all() and _pull(case, point, weights) is not None:
        slope = _pull(uncompiled, point, weights)
        assert slope is not None, "no gradient when uncompiled"
        if outcome == "right" and not any(map(_is_narrow, wide(torch.tensor(point)))):
            _assert_close("uncompiled gradient", slope, _pull(wide, point, weights))

    try:
        leaf, nodes, frozen = record(describing, example, _real)
        if frozen:
            return "frozen", frozen[0]
        call = build([leaf], nodes, compile).instance()
    except Untraceable as error:
        return "untraceable", str(error)
    assert described.pop() == _described(plain), "dtypes and shapes when traced"
    _assert_close("traced value", call(point), ours)
    if slope is not None:
        parts = np.split(weights, np.cumsum([node.size for node in nodes])[:-1])
        seeds = [constant(part.reshape(node.shape)) for part, node in zip(parts, nodes)]
        try:
            pull = build([leaf], derivatives.vjp(nodes, seeds, [leaf]), compile).instance()
        except Untraceable as error:
            return "untraceable gradient", str(error)
        if not (_close(pull(point), slope) | ~np.isfinite(slope)).all():
            outcome = _compare_nearby(pull, uncompiled, point, weights)
    return outcome, " ".join(
        sorted({str(x.attr.op) for x in ancestors(nodes) if x.op == "foreign"})
    )


def _compare_values(ours, wide, plain, point):
    """A latent has float64's value. What is data or is cast keeps the rounding of its dtype."""
    exact = _joined(wide(torch.tensor(point))).detach().numpy()
    if exact.shape == ours.shape and _close(ours, exact).all():
        return "right"
    dtypes = [x.dtype for x in plain if isinstance(x, torch.Tensor)]
    eps = max(torch.finfo(x).eps for x in dtypes if x.is_floating_point or x.is_complex)
    rounded = _joined(plain).detach().numpy()
    near = _close(ours, exact, 2 * eps) if exact.shape == ours.shape else False
    _assert_close("uncompiled value", np.where(near, rounded, ours), rounded, 2 * eps)
    return "right, to the rounding of a narrow dtype"


def _compare_nearby(pull, function, point, weights):
    """A gradient is a matter of convention at a kink or a tie, so step off it."""
    rng = np.random.default_rng(1)
    near = point + 1e-3 * rng.uniform(0.1, 1, point.size) * np.where(point < 0.5, 1, -1)
    ours, theirs = pull(near), _pull(function, near, weights)
    if _close(ours, theirs).all():
        return "right, off a kink"
    # torch gives some ops the gradient that they would have on symmetric or triangular matrices.
    for direction in rng.standard_normal((3, point.size)):
        ends = [_joined(function(torch.tensor(near + h * direction))) for h in (1e-6, -1e-6)]
        change = ((ends[0] - ends[1]) / 2e-6).numpy() @ weights
        assert _close(ours @ direction, change, 1e-5), f"gradient: {ours[:4]} for {theirs[:4]}"
    return "right, by differences"
