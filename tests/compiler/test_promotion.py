"""Data keep their meaning, and a latent keeps float64, whatever dtype it reports."""

import numpy as np
import pytest
import torch
import torch.distributions as dist
import torch.nn.functional as F

from pyro_riemann.compiler.function import build
from pyro_riemann.compiler.ir.algebra import join, reduce
from pyro_riemann.compiler.passes import derivatives
from pyro_riemann.compiler.tracing.promotion import Promotion

from .rig import assert_close, eager, eager_pull, listed, promoted, record

EXAMPLE, POINT = np.random.default_rng(0).uniform(0.2, 0.9, (2, 4))
DATA = torch.tensor([0.1, 0.2, 0.3, 0.7], dtype=torch.float32)
MASK = torch.tensor([True, False, True, False])


@pytest.fixture(autouse=True)
def float32_by_default(clean_state):
    torch.set_default_dtype(torch.float32)


def routes(function):
    """The values from plain torch, the uncompiled route and the graph, which report alike."""
    reports = []

    def reporting(x):
        results = listed(function(x.float()))
        reports.append([(z.dtype, z.shape) for z in results])
        return results

    plain, uncompiled = eager(reporting, POINT), eager(lambda x: promoted(reporting, x), POINT)
    leaf, nodes, frozen = record(reporting, EXAMPLE)
    assert not frozen
    assert reports[0] == reports[1] == reports[2]
    return plain, uncompiled, build([leaf], nodes).instance()(POINT), leaf, nodes


def beside_a_written_latent(z):
    buffer = DATA.clone()
    buffer[1] = z[0]
    return buffer == 0.1, buffer <= 0.3, buffer[2:]


def overwritten_with_a_number(z):
    z = z.clone()
    z[0], z[1:] = 0.1, DATA[1:]
    return z == DATA


# The results are the same bits as plain torch's.
EXACT = {
    "a comparison of data": lambda z: (DATA == 0.1, DATA <= 0.3, DATA > 0.7),
    "arithmetic on data": lambda z: (DATA / 3, DATA.exp(), DATA.sum(), (DATA * 10).floor()),
    "a cast of data": lambda z: (DATA.double().float(), DATA.half(), (DATA * 10).long()),
    "a cast to a latent's dtype": lambda z: (DATA.double() / 3).to(z.dtype),
    "to": lambda z: (DATA.double() / 3).to(z),
    "type_as": lambda z: ((DATA.double() / 3).type_as(z), torch.arange(4).type_as(z) / 3),
    "type": lambda z: (DATA.double() / 3).type(z.type()),
    "new_tensor": lambda z: (z.new_tensor([0.1, 0.2]), z.new_tensor(0.1) == DATA),
    "new_full": lambda z: (z.new_full((2,), 0.1), z.new_ones(2) / 3, z.new_zeros(2) + 0.1),
    "new": lambda z: z.new([0.1, 0.2]),
    "new with a dtype": lambda z: z.new_full((2,), 0.1, dtype=torch.float64),
    "like": lambda z: (torch.full_like(z, 0.1), torch.ones_like(input=z) / 3),
    "like a float64 latent": lambda z: torch.full_like(z.double(), 0.1),
    "a shape from a latent": lambda z: (DATA.view_as(z) / 3, DATA[0].expand_as(z) / 3),
    "broadcast with a latent": lambda z: torch.broadcast_tensors(DATA, z[:, None])[0] / 3,
    "a grid with a latent": lambda z: torch.meshgrid(DATA, z, indexing="ij")[0] / 3,
    "joined to a latent": lambda z: (torch.cat([DATA, z]) == 0.1, torch.cat([DATA, z]) <= 0.3),
    "chosen by a latent": lambda z: (DATA[(4 * z).long()] == 0.3, DATA[z.argmax()[None]]),
    "a number chosen by a latent": lambda z: torch.where(z > 0.5, 0.1, 0.2) == DATA,
    "a bound": lambda z: (z.clamp(max=0.1) == DATA, z.masked_fill(MASK, 0.3) == DATA),
    "padding": lambda z: F.pad(z, (1, 0), value=0.1)[:4] == DATA,
    "beside a written latent": beside_a_written_latent,
    "overwritten with a number": overwritten_with_a_number,
    "limits": lambda z: torch.tensor(torch.finfo(z.dtype).eps),
    "sizes": lambda z: torch.tensor([z.element_size(), z.itemsize, z.nbytes]),
    "result_type": lambda z: torch.tensor(0.1, dtype=torch.result_type(z, 1.0)),
}


@pytest.mark.parametrize("name", EXACT)
def test_data_give_what_torch_gives(name):
    plain, uncompiled, compiled, *_ = routes(EXACT[name])
    np.testing.assert_array_equal(uncompiled, plain)
    np.testing.assert_array_equal(compiled, plain)


def written(write, view=lambda buffer: buffer):
    """Write to a buffer of data, and read it through a view that is older than the write."""

    def function(z):
        buffer = DATA.to(z.dtype).repeat(2, 1)
        older = buffer.T
        write(view(buffer), z)
        return older, buffer

    return function


def into_an_empty_buffer(z):
    buffer = torch.empty(0, dtype=z.dtype)
    torch.exp(z, out=buffer)
    return buffer


def sparse_product(z):
    matrix = torch.sparse_coo_tensor([[0, 1], [1, 3]], z[:2], (2, 4), check_invariants=True)
    return matrix @ DATA.to(z.dtype)[:, None]


# Given a float64 latent, each computes in float64 throughout.
PRECISE = {
    "arithmetic": lambda z: z * DATA + 1,
    "a product of matrices": lambda z: DATA.to(z.dtype).outer(DATA.to(z.dtype).round()) @ z,
    "a layer": lambda z: F.linear(z, DATA.to(z.dtype)[None], DATA.to(z.dtype)[:1]),
    "a call to torch": lambda z: (torch.special.i0e(z), torch.fmax(z, DATA)),
    "a distribution": lambda z: dist.Normal(z, z.exp()).log_prob(DATA),
    "a scalar latent": lambda z: z[0] * DATA.to(z.dtype),
    "setitem": written(lambda buffer, z: buffer.__setitem__(0, z)),
    "setitem by a mask": written(lambda buffer, z: buffer.__setitem__((1, MASK), z[:2])),
    "copy_ to a view": written(torch.Tensor.copy_, lambda buffer: buffer[1]),
    "add_ to a strided view": written(lambda view, z: view.add_(z[:2]), lambda x: x[:, ::2]),
    "+=": written(torch.Tensor.__iadd__, lambda buffer: buffer[1:]),
    "index_add_": written(lambda row, z: row.index_add_(0, MASK.long(), z), lambda x: x[0]),
    "out": written(lambda row, z: torch.sin(z, out=row), lambda buffer: buffer[0]),
    "out, with no rule": written(lambda row, z: torch.i0(z, out=row), lambda buffer: buffer[0]),
    "an empty out": into_an_empty_buffer,
}


@pytest.mark.parametrize("name", PRECISE)
def test_a_latent_keeps_float64(name):
    function = PRECISE[name]
    plain, uncompiled, compiled, leaf, nodes = routes(function)
    exact = eager(function, POINT)
    assert 1e-10 < np.abs(plain - exact).max() < 1e-5
    assert_close(uncompiled, exact, 1e-13)
    assert_close(compiled, exact, 1e-13)
    if "out" not in name:  # autograd refuses `out`
        ones = np.ones(exact.size)
        slope = eager_pull(function, POINT, ones)
        narrow = eager_pull(lambda x: promoted(lambda y: function(y.float()), x), POINT, ones)
        gradient = derivatives.gradient(reduce("sum", join(nodes)), leaf)
        assert_close(narrow, slope, 1e-13)
        assert_close(build([leaf], [gradient]).instance()(POINT), slope, 1e-13)


CASTS = {
    "double": lambda z: (z.double(), z, z.double().float(), z.double() * DATA),
    "half": lambda z: (z.half(), z.half() * DATA, z.half() + z.bfloat16()),
    "to": lambda z: (z.to(torch.float64), z.to(dtype=torch.float16), z.to(DATA.double()), z),
    "type": lambda z: (z.type(torch.DoubleTensor), z.double().type("torch.FloatTensor")),
    "type_as": lambda z: (z.type_as(DATA.double()), z.double().type_as(DATA)),
    "as_tensor": lambda z: (torch.as_tensor(z, dtype=torch.float64), torch.as_tensor(z)),
    "a scalar yields to an array": lambda z: (z[0].double() * DATA, z * DATA[0].double()),
    "two scalars": lambda z: z[0] * DATA[0].double(),
    "integers": lambda z: (z * torch.arange(4), z[0].double() * torch.arange(4), (9 * z).int()),
    "integers to floats": lambda z: ((9 * z).long() / 7, (9 * z).int().exp(), (z > 0.5) * 0.1),
    "a dtype argument": lambda z: (z.sum(dtype=torch.float64), z.softmax(0, torch.float64)),
    "float_power": lambda z: z.float_power(2),
    "in place": lambda z: (z.clone().mul_(DATA.double()), z.double().add_(z)),
    "complex": lambda z: (torch.fft.rfft(z).abs(), z.cdouble().real, z.double().cfloat().real),
}


@pytest.mark.parametrize("name", CASTS)
def test_a_latent_reports_the_dtype_that_torch_would_give_it(name):
    plain, uncompiled, compiled, *_ = routes(CASTS[name])
    assert_close(uncompiled, plain, 1e-2 if name in ("half", "to") else 1e-6)
    assert_close(compiled, uncompiled, 1e-13)


def test_a_sparse_tensor_of_latents_is_followed_when_uncompiled():
    ours = eager(lambda x: promoted(lambda y: sparse_product(y.float()), x), POINT)
    assert_close(ours, eager(sparse_product, POINT), 1e-13)


@pytest.mark.parametrize("dtype, needed", [(torch.float32, True), (torch.float64, False)])
def test_it_is_needed_only_where_a_latent_would_be_narrow(dtype, needed):
    x = torch.tensor(POINT)
    with Promotion(x) as promotion:
        x.to(dtype).exp() + (DATA * 2).double()
    assert promotion.needed == needed
