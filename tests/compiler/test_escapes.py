"""Each way for a value to leave torch's dispatcher is traced rightly, or else refused."""

import copy
import io
import math
import pickle

import numpy as np
import pytest
import torch

from pyro_riemann.compiler.function import build
from pyro_riemann.compiler.ir.foreign import Untraceable

from .rig import assert_close, eager, promoted, record

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning"),
    pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str),
]
# Exact in float32. The two differ in every sign, rank and whole part that is used below.
EXAMPLE, POINT = np.array([1.25, 2.5, -0.5, 3.75]), np.array([3.5, 0.25, 1.75, -1.5])


def table():
    return torch.arange(10.0, 16.0)


def whole(x):
    return x[0].long()


def assigned(index, value=lambda x: -1.0):
    def function(x):
        buffer = table()
        buffer[index(x)] = value(x)
        return buffer

    return function


def saved(x):
    file = io.BytesIO()
    torch.save(x, file)
    file.seek(0)
    return torch.load(file)


def swapped_data(x):
    buffer = torch.zeros(4)
    buffer.data = x * 2
    return buffer


def in_inference_mode(x):
    with torch.inference_mode():
        return (x[None].T @ x[None]).softmax(0).reshape(-1).double().clone()


def into_sparse_values(x):
    matrix = torch.eye(4, dtype=torch.float64).to_sparse()
    matrix.values().mul_(x)
    return matrix.to_dense()


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x**3


TRACED = {
    "tensor of a tensor": torch.tensor,
    "as_tensor": lambda x: torch.as_tensor(x, dtype=torch.float64),
    "asarray": lambda x: torch.asarray(x, copy=True),
    "Tensor of a tensor": lambda x: torch.Tensor(x),
    "Parameter": lambda x: torch.nn.Parameter(x).detach() * 2,
    "new of a tensor": lambda x: x.new(x),
    "new_tensor of a tensor": lambda x: table().new_tensor(x),
    "data": lambda x: x.data,
    "assigned data": swapped_data,
    "iteration": lambda x: sum(z * z for z in x),
    "a reshape that copies": lambda x: x.view(2, 2).T.reshape(4),
    "a flatten that copies": lambda x: x.view(2, 2).T.flatten(),
    "contiguous": lambda x: x[::2].contiguous(),
    "narrow_copy": lambda x: x.narrow_copy(0, 1, 2),
    "view_copy": lambda x: torch.view_copy(x.view(2, 2).T, (4,)),
    "as_strided_copy": lambda x: torch.as_strided_copy(x[::2], (2,), (1,), 1),
    "unbind_copy": torch.unbind_copy,
    "a tensor of indices": lambda x: table()[x.long()],
    "a written tensor of indices": assigned(lambda x: x[:2].long()),
    "a written mask": assigned(lambda x: table() > 10 + x[0]),
    "a written flag": assigned(lambda x: x[2] > 0),
    "a written latent": assigned(lambda x: [0, 2], lambda x: x[:2]),
    "a list of fixed indices": lambda x: x[[2, 0]],
    "a latent fill": lambda x: table().fill_(x[0]),
    "a latent bound": lambda x: table().clamp(max=10 + x[0]),
    "a custom function": Cube.apply,
    "vmap": lambda x: torch.vmap(torch.dot)(x.view(2, 2), x.view(2, 2)),
    "inference mode": in_inference_mode,
    "printing": lambda x: (repr(x), 2 * x)[1],
}
TRACED_OR_REFUSED = {
    "item": lambda x: torch.tensor(x[0].item()),
    "float": lambda x: torch.tensor(math.exp(x[0])),
    "int": lambda x: torch.tensor(int(x[0])),
    "bool": lambda x: x * (2 if x[2] > 0 else 3),
    "tolist": lambda x: torch.tensor(x.tolist()),
    "format": lambda x: torch.tensor(float(f"{x[0]:.2f}")),
    "max": max,
    "sorted": lambda x: sorted(x)[1],
    "in": lambda x: torch.tensor(2.5 in x),
    "equal": lambda x: torch.tensor(torch.equal(x > 0, torch.tensor(EXAMPLE) > 0)),
    "tensor of a list": lambda x: torch.tensor([x[0], x[1]]),
    "tensor of a nested list": lambda x: torch.tensor([[x[0], 1.0]]),
    "as_tensor of a tuple": lambda x: torch.as_tensor((x[0], x[1])),
    "Tensor of a list": lambda x: torch.Tensor([x[0], x[1]]),
    "FloatTensor of a list": lambda x: torch.FloatTensor([x[0], x[1]]),
    "DoubleTensor of a list": lambda x: torch.DoubleTensor([x[0], x[1]]),
    "LongTensor of a list": lambda x: torch.LongTensor([whole(x)]),
    "Tensor of a size": lambda x: torch.Tensor(torch.Size([whole(x)])).fill_(1).sum(),
    "new of a list": lambda x: x.new([x[0], x[1]]),
    "new of data": lambda x: table().new([x[0], x[1]]),
    "new_tensor of a list": lambda x: x.new_tensor([x[0], x[1]]),
    "full": lambda x: torch.full((2,), x[0]),
    "full_like": lambda x: torch.full_like(x, x[0]),
    "new_full": lambda x: x.new_full((2,), x[0]),
    "scalar_tensor": lambda x: torch.scalar_tensor(x[0]),
    "linspace": lambda x: torch.linspace(x[0], x[1], 3),
    "arange": lambda x: torch.arange(whole(x) + 1).sum(),
    "alpha": lambda x: torch.add(x, x, alpha=x[0]),
    "a scalar index": lambda x: table()[whole(x)],
    # torch takes a list of fewer than 32 tensors for a tuple.
    "a list of indices": lambda x: table()[[whole(x), 0] * 16],
    "a list of indices into a latent": lambda x: x[[whole(x), 0] * 16],
    "a list of indices from the same latent": lambda x: (k := x.long())[[k[0], k[1]] * 16],
    "a list in a tuple of indices": lambda x: table()[None][:, [whole(x), 0]],
    "a tuple in a tuple of indices": lambda x: (k := x.long())[None][:, (k[0], k[1])],
    "a list of flags": lambda x: table()[None, :2][:, [x[2] > 0, x[3] > 0]],
    "a written scalar index": assigned(whole),
    "a written list of indices": assigned(lambda x: [whole(x), 0] * 16),
    "a written slice": assigned(lambda x: slice(whole(x))),
    "a slice": lambda x: table()[whole(x) :].sum(),
    "__index__ of a list": lambda x: torch.tensor([5.0, 6.0, 7.0, 8.0][whole(x)]),
    "range": lambda x: torch.tensor(len(range(whole(x)))),
    "narrow": lambda x: table().narrow(0, whole(x), 2),
    "narrow by the same latent": lambda x: (k := x.long()).narrow(0, k[0], 1),
    "roll": lambda x: table().roll(whole(x).item()),
    "a size": lambda x: torch.ones(whole(x)).sum(),
    "tensor_split": lambda x: table().tensor_split(x[:1].long())[0].sum(),
    "tensor_split by the same latent": lambda x: (k := x.long()).tensor_split(k[:1])[0].sum(),
    "repeat_interleave": lambda x: table()[:2].repeat_interleave(x[:2].long()).sum(),
    "one_hot": lambda x: torch.nn.functional.one_hot(whole(x)).cumsum(0).numel() + x,
    "bincount": lambda x: x.long().abs().bincount(minlength=5),
    "a mask": lambda x: table()[:4][x > 0].sum(),
    "copy": copy.copy,
    "deepcopy": lambda x: copy.deepcopy(x),
    "deepcopy of a container": lambda x: copy.deepcopy({"x": x * 2})["x"],
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "save": saved,
    "numpy": lambda x: torch.from_numpy(x.numpy() * 2),
    "asarray of NumPy": lambda x: torch.tensor(np.asarray(x)),
    "a NumPy list": lambda x: torch.tensor(np.array([x[0], x[1]])),
    "a ufunc": np.exp,
    "NumPy on the left": lambda x: torch.as_tensor(np.ones(4) * x.numpy()),
    "NumPy indexed": lambda x: torch.tensor(np.arange(6.0)[x.long()]),
    "NumPy and back to data": lambda x: torch.from_numpy(x.numpy() * 2) @ table()[:4],
    "dlpack": lambda x: torch.from_dlpack(x) * 2,
    "a storage": lambda x: x.new_empty(0).set_(x.untyped_storage(), 0, (4,), (1,)),
    "set_": lambda x: torch.empty(0).set_(x * 2),
    "resize_": lambda x: (x * 2).resize_(2),
    "apply_": lambda x: x.clone().apply_(lambda value: value * 2),
    "map_": lambda x: table()[:4].map_(x, lambda a, b: a * b),
    "sparse": lambda x: x.to_sparse().to_dense(),
    "sparse values": into_sparse_values,
    "foreach": lambda x: torch._foreach_add([table()[:4]], [x])[0],
    "grad": lambda x: torch.func.grad(lambda z: z.sin().sum())(x),
}


def outcome(function, dtype):
    """Check both routes against torch, and return why the graph is refused, if it is."""
    torch.set_default_dtype(dtype)

    def cast(x):
        return function(x.to(dtype))

    expected, tolerance = eager(cast, POINT), 1e-6 if dtype == torch.float32 else 1e-12
    assert not np.array_equal(expected, eager(cast, EXAMPLE))
    assert_close(eager(lambda x: promoted(cast, x), POINT), expected, tolerance)
    try:
        leaf, nodes, frozen = record(cast, EXAMPLE)
    except Untraceable as error:
        return [str(error)]
    if not frozen:
        assert_close(build([leaf], nodes).instance()(POINT), expected, tolerance)
    return frozen


@pytest.mark.parametrize("name", TRACED)
def test_it_is_traced(name, dtype):
    assert not outcome(TRACED[name], dtype)


@pytest.mark.parametrize("name", TRACED_OR_REFUSED)
def test_it_is_traced_or_refused(name, dtype):
    if name == "set_" and dtype == torch.float32:
        pytest.xfail("`set_` bypasses every function mode, so it meets a float64 tensor and raises")
    outcome(TRACED_OR_REFUSED[name], dtype)
