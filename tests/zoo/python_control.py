"""Models that a tracer cannot take at face value: branches, value reads and custom functions."""

import math

import numpy as np
import pyro
import torch

from .data import REALS, tensor
from .registry import case
from .sites import observe, standard_normal


@case(True)
def branch_on_an_argument(curved):
    x = standard_normal("x")
    observe(x.sin() if curved else x, REALS)


@case(REALS)
def branch_on_data(data):
    x = standard_normal("x")
    observe(x.sin() if data.sum() > 0 else x, data / data.max().item())


@case(smooth_at_zero=False)
def branch_on_a_latent():
    x = standard_normal("x")
    observe(2 * x if x > 0 else x / 2, REALS)


@case()
def branch_in_the_far_tail():
    """No probe near the start takes the other branch."""
    x = standard_normal("x")
    observe(x if x < 6 else 2 * x - 6, REALS)


@case()
def loop_until_a_latent_is_small():
    x = 5 * standard_normal("x").sigmoid()
    while x > 1:
        x = x / 2
    observe(x, REALS)


@case(compiled=False)
def index_by_argmax():
    x = standard_normal("x", 3) + tensor([0.0, 0.7, -0.4])
    observe(x[x.argmax()], REALS)


@case(compiled=False)
def mask_by_a_latent():
    x = standard_normal("x", 3) + tensor([0.3, 0.7, -0.4])
    pyro.factor("penalty", -x[x > 0].pow(4).sum())


# Autograd does not see through these, so Pyro's gradient is not the gradient of its potential.
READS = {
    "item": lambda x: x[0] + x[1].item(),
    "math_exp": lambda x: x[0] + math.exp(x[1] / 2),
    "tolist": lambda x: x[0] + sum(x.tolist()),
    "rebuilt_tensor": lambda x: x[0] + torch.tensor([x[0], x[1]]).sum(),
    "numpy_view": lambda x: x[0] + torch.from_numpy(np.sin(x.detach().numpy())).sum(),
}


def through(function):
    observe(function(standard_normal("x", 2)), REALS)


for name, function in READS.items():
    case(function, name=f"read_by_{name}", compiled=name == "rebuilt_tensor")(through)

case(lambda x: x[0] + x[1].detach().sin(), name="detached_latent")(through)


class OldStyleSine(torch.autograd.Function):
    """Has no `setup_context`, which `torch.func` requires."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(ctx, cotangent):
        return cotangent * ctx.saved_tensors[0].cos()


class OnceDifferentiableSine(OldStyleSine):
    backward = staticmethod(torch.autograd.function.once_differentiable(OldStyleSine.backward))


class ReverseOnlySine(OldStyleSine):
    generate_vmap_rule = True

    @staticmethod
    def forward(x):
        return x.sin()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)


class SineWithJvp(ReverseOnlySine):
    jvp = staticmethod(OldStyleSine.backward)


class NumpySine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.angles = x.detach().numpy().copy()
        return torch.as_tensor(np.sin(ctx.angles))

    @staticmethod
    def backward(ctx, cotangent):
        return torch.as_tensor(cotangent.detach().numpy() * np.cos(ctx.angles))


def custom_function(sine):
    through(lambda x: sine.apply(x).sum())


case(OldStyleSine, name="old_style_function")(custom_function)
case(OnceDifferentiableSine, name="once_differentiable_function")(custom_function)
case(ReverseOnlySine, name="function_without_jvp")(custom_function)
case(SineWithJvp, name="function_with_jvp")(custom_function)
case(NumpySine, name="numpy_function", compiled=False)(custom_function)
