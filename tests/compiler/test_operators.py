"""On torch's own samples of its operators, a graph equals torch at a point it was not traced at.

`pytest -m whole_sweep` runs every sample.
"""

from collections import Counter

import pytest
import torch

from pyro_riemann.compiler.function import build

from .operators import OPERATORS, cases, check, is_discrete, is_nondeterministic, is_real
from .rig import assert_close, calls_torch, trace

pytestmark = pytest.mark.filterwarnings("ignore")

# The operators that some sample sends to the uncompiled route. No other may be refused.
_REFUSED = {
    "it draws random numbers": (
        "bernoulli cauchy exponential geometric log_normal multinomial normal normal.in_place "
        "normal.number_mean uniform nn.functional.rrelu"
    ),
    "it gives a Python value, or a shape that depends on values": (
        "allclose equal item argwhere nonzero unique unique_consecutive"
    ),
    "torch reads an operand in Python": (
        "cov linalg.pinv nn.functional.ctc_loss nn.functional.gaussian_nll_loss"
    ),
    "an operand's values go unused, which looks like a read out of sight": (
        "diff gradient histogramdd isreal linalg.matrix_power linalg.matrix_rank "
        "linalg.matrix_rank.hermitian linalg.multi_dot resize_as_ "
        "nn.functional.multi_head_attention_forward"
    ),
    "it takes or gives a sparse tensor": "sparse.mm.reduce sparse.sampled_addmm to_sparse",
    "it writes to operands besides its results": "_batch_norm_with_update _native_batch_norm_legit",
    "torch's derivative reads values in Python": "index_reduce.prod scatter_reduce.prod",
    "torch.func has no derivative for the op that reaches the tracer": (
        "logspace.tensor_overload nn.functional.embedding nn.functional.embedding_bag "
        "nn.functional.linear_cross_entropy.chunked nn.functional.linear_cross_entropy.chunked_none"
    ),
}
REFUSED = {name for names in _REFUSED.values() for name in names.split()}
# These read an integer or boolean operand in Python, to find a shape or a view.
REFUSED_WITH_DISCRETE_LATENTS = REFUSED | {
    "__getitem__",
    "masked_select",
    "narrow",
    "repeat_interleave",
    "take",
    "tensor_split",
}
NOT_RUN = "plain torch fails"


def sweep(name, count, limit, kind, refused):
    """Count the outcomes. The first case that is not refused is compiled, and then one in ten."""
    torch.set_default_dtype(torch.float32)
    op, outcomes, compiled = OPERATORS[name], Counter(), False
    for number, found in enumerate(cases(op, count, limit, kind)):
        if found is None:
            outcomes[NOT_RUN] += 1
            continue
        try:
            compile = not compiled or number % 10 == 9
            outcome, reason = check(*found, compile, not is_nondeterministic(op))
        except Exception as error:
            error.add_note(repr(found[0]))
            raise
        served = not outcome.startswith(("frozen", "untraceable"))
        assert served or name in refused, f"{found[0]}: {reason}"
        compiled |= served
        outcomes[outcome] += 1
    return outcomes


_FACTORIES = (
    "arange linspace logspace randn randint ones zeros full empty empty_strided empty_permuted eye "
    "scalar_tensor"
)
# These take no real tensor, or run only on a GPU.
_WITHOUT_SAMPLES = ("signal.windows.", "jiterator_")
NAMES = [x for x in OPERATORS if x not in _FACTORIES.split() and not x.startswith(_WITHOUT_SAMPLES)]


@pytest.mark.parametrize("name", NAMES)
def test_a_few_samples(name):
    assert set(sweep(name, 2, 12, is_real, REFUSED)) - {NOT_RUN}
    sweep(name, 1, 3, is_discrete, REFUSED_WITH_DISCRETE_LATENTS)


@pytest.mark.whole_sweep
@pytest.mark.parametrize("name", NAMES)
def test_every_sample(name, record_property):
    outcomes = sweep(name, 16, None, is_real, REFUSED)
    discrete = sweep(name, 8, None, is_discrete, REFUSED_WITH_DISCRETE_LATENTS)
    record_property("outcomes", dict(outcomes))
    record_property("outcomes with discrete latents", dict(discrete))
    assert set(outcomes) - {NOT_RUN}
    assert (name in REFUSED) == any(x.startswith(("frozen", "untraceable")) for x in outcomes)


POINTS = torch.linspace(0.1, 0.9, 12, dtype=torch.float64).view(2, 6).numpy()
LABELS = torch.tensor([2, 0])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.nn.functional.cross_entropy(x.view(2, 3), LABELS),
        lambda x: torch.nn.functional.layer_norm(x, (6,)),
        lambda x: torch.logit(x, 0.01),
        lambda x: x.view(2, 3).trace(),
        lambda x: torch.lerp(x, x * x, x, out=torch.empty(6)),
        lambda x: x.clone().polygamma_(2),
    ],
)
def test_a_decomposition_reaches_the_rules(function):
    leaf, nodes = trace(function, POINTS[0])
    assert not calls_torch(nodes)
    expected = function(torch.tensor(POINTS[1])).numpy().ravel()
    assert_close(build([leaf], nodes).instance()(POINTS[1]), expected)


def test_an_op_with_no_rule_runs_in_float64_whatever_it_was_traced_in():
    leaf, nodes = trace(lambda x: torch.special.i0e(x.float()), POINTS[0])
    assert calls_torch(nodes)
    expected = torch.special.i0e(torch.tensor(POINTS[1])).numpy()
    assert_close(build([leaf], nodes).instance()(POINTS[1]), expected, 1e-14)
