"""Random tensor programs. Each step adds a tensor to a pool, or writes into one that is there."""

import math
import random

import torch

EXTENTS = [0, 1, 1, 2, 2, 3, 3, 4, 5, 8, 9, 17, 30]
LARGE_SHAPES = [(12_001,), (12_001, 1), (1, 10_300), (150, 90, 1), (110, 1, 95), (5_200, 2, 1)]


class Program:
    """The choices come from the steps' seeds and from shapes, so every run makes the same ones."""

    max_size = 20_000

    def __init__(self, steps):
        self.steps = steps

    def __call__(self, x):
        self.source, self.pool = x, []
        for name, seed in self.steps:
            self.random = random.Random(seed)
            self.generator = torch.Generator().manual_seed(seed)
            result = getattr(self, name)(self.operand())
            if result.numel() <= self.max_size:
                self.pool.append(result)
        return self.pool[-2:] + self.pool[:-2:3] or [x]

    def choose(self, *options):
        return self.random.choice(options)

    def shape(self, rank):
        return [self.choose(*EXTENTS) for _ in range(rank)]

    def integers(self, low, high, shape):
        return torch.randint(low, high, shape, generator=self.generator)

    def fresh(self, shape):
        """Part of the input, or a constant, in some layout."""
        shape, size = list(shape), math.prod(shape)
        if len(shape) > 1 and self.choose(True, False, False):
            return self.fresh([*shape[:-2], shape[-1], shape[-2]]).mT
        if self.choose(True, False, False, False):
            return torch.randn(shape, generator=self.generator)
        step = self.choose(1, 1, 2)
        if size * step > len(self.source):
            return self.source[self.integers(0, len(self.source), shape)].reshape(shape)
        start = self.random.randint(0, len(self.source) - size * step)
        return self.source[start : start + size * step : step].reshape(shape)

    def operand(self):
        if self.pool and self.random.random() < 0.9:
            return self.choose(self.pool[-1], self.choose(*self.pool))
        return self.fresh(self.shape(self.choose(0, 1, 2, 2, 3))).clone()

    def partner(self, shape):
        """A tensor that broadcasts to `shape`."""
        shape = tuple(shape)
        fitting = [
            x
            for x in self.pool
            if x.dim() <= len(shape)
            and all(m in (1, n) for m, n in zip(x.shape[::-1], shape[::-1]))
        ]
        if fitting and self.choose(True, False):
            return self.choose(*fitting)
        smaller = [self.choose(n, n, n, 1) for n in shape[self.choose(0, 0, 0, 1, 3) :]]
        return self.fresh(smaller).expand(
            [self.choose(n, m) for n, m in zip(smaller, shape[len(shape) - len(smaller) :])]
        )

    def axis(self, x):
        return self.random.randrange(-x.dim(), x.dim()) if x.dim() else 0

    def unary(self, x):
        # Autograd saves operands, so those that a later step may overwrite are copied.
        ops = torch.sin, torch.tanh, torch.sigmoid, torch.neg, lambda z: (z * z + 1).log()
        return self.choose(*ops, lambda z: z * 1.5, lambda z: z.sin().exp())(x.clone()).clone()

    def binary(self, x):
        x, y = self.random.sample([x.clone(), self.partner(x.shape).clone()], 2)
        return self.choose(torch.add, torch.sub, torch.mul, lambda a, b: a / (b * b + 1))(x, y)

    def select(self, x):
        return torch.where(self.fresh(x.shape) > 0.123, x, self.partner(x.shape))

    def view(self, x):
        kind, axis = self.random.randrange(7), self.axis(x)
        if kind == 0 or not x.dim():
            return x.unsqueeze(axis) if x.dim() < 4 else x.squeeze()
        if kind == 1:
            return x.permute(self.random.sample(range(x.dim()), x.dim()))
        if kind == 2 and x.shape[axis]:
            return x.select(axis, self.random.randrange(-x.shape[axis], x.shape[axis]))
        if kind == 3 and x.dim() > 1:
            return x.diagonal(self.choose(0, 1, -1), -1, 0)
        if kind == 4:
            return x.reshape(self.random.sample(list(x.shape), x.dim()))
        if kind == 5:
            return x.flatten(axis)
        part = slice(self.choose(None, 1, -3), self.choose(None, -1, 4), self.choose(1, 1, 2, 3))
        return x[(*[slice(None)] * (axis % x.dim()), part)]

    def repeat(self, x):
        if x.dim() and x.shape[-1] > 2 and self.choose(True, False):
            return x.unfold(-1, 2, 1).clone()
        return (
            x.unsqueeze(-1).expand(*x.shape, self.choose(1, 2, 9)).movedim(-1, self.axis(x)).clone()
        )

    def index(self, x):
        if not x.dim() or not x.numel():
            return x.flip(self.axis(x))
        axis = self.axis(x) % x.dim()
        extent, shape = x.shape[axis], self.shape(self.choose(1, 1, 2))
        index = self.choose(
            self.integers(-extent, extent, shape),
            (self.fresh(shape).detach().sin() * 0.999 * extent).floor().long(),
            self.integers(0, 2, [extent]).bool(),
        )
        return x[(*[slice(None)] * axis, index)]

    def accumulate(self, x):
        if not x.dim():
            return x + x
        extent, axis = self.choose(1, 2, 7), self.axis(x)
        index = self.choose(
            self.integers(0, extent, [x.shape[axis]]),
            (self.fresh([x.shape[axis]]).detach().sigmoid() * extent).long(),
        )
        shape = list(x.shape)
        shape[axis] = extent
        return self.fresh(shape).index_add(axis, index, x.clone())

    def write(self, x):
        y, kind = self.partner(x.shape).clone(), self.random.randrange(6)
        if kind == 0:
            return x.copy_(y)
        if kind == 1:
            return x.mul_(0.5)
        if kind == 2:
            return x.masked_fill_(self.fresh(x.shape) > 0.123, 0.25)
        if kind == 3 and x.dim():
            rows = torch.randperm(len(x), generator=self.generator)[:3]
            x[rows] = self.partner([len(rows), *x.shape[1:]]).clone()
            return x
        return x.add_(y)

    def write_part(self, x):
        self.write(self.view(x))
        return x

    def reduce(self, x):
        axes = self.random.sample(range(x.dim()), self.random.randint(0, x.dim()))
        if x.numel() and axes and self.choose(True, False):
            op = self.choose(torch.mean, torch.logsumexp, torch.amax)
            # The noise breaks ties, at which a gradient is a matter of convention.
            noisy = x + torch.randn(x.shape, generator=self.generator)
            return op(noisy, axes, self.choose(True, False)).clone()
        return x.sum(axes, self.choose(True, False))

    def scan(self, x):
        return self.choose(torch.cumsum, torch.softmax)(x, self.axis(x)).clone()

    def join(self, x):
        parts = [x, self.partner(x.shape).expand(x.shape), x]
        return (self.choose(torch.cat, torch.stack) if x.dim() else torch.stack)(
            parts, self.axis(x)
        )

    def matmul(self, x):
        """The operands are views of copies, so that they keep their strides."""
        x = self.view(x.clone()) if self.choose(True, False) else x.clone()
        x = x if x.dim() else x[None]
        other = self.choose(0, 1, 2, 9, 31, 80)
        batch = [self.choose(n, 1) for n in x.shape[self.choose(0, 9) : -2]]
        if self.choose(True, False):
            return x @ self.fresh(self.choose([*batch, x.shape[-1], other], [x.shape[-1]]))
        inner = x.shape[-min(2, x.dim())]
        return self.fresh(self.choose([*batch, other, inner], [inner])) @ x

    def factorise(self, x):
        if x.dim() < 2:
            return x[None]
        size, x = x.shape[-2], x.clone()
        root = self.fresh([*[self.choose(n, 1) for n in x.shape[:-2]], size, size])
        matrix = root @ root.mT + torch.eye(size)
        upper = self.choose(True, False)
        return self.choose(
            lambda: torch.linalg.solve(matrix.flip(-1), x),
            lambda: x + matrix.flip(-1).slogdet()[1][..., None, None],
            lambda: matrix.inverse(),
            lambda: torch.linalg.solve_triangular(
                torch.linalg.cholesky(matrix, upper=upper), x, upper=upper
            ),
        )().clone()

    def count(self, x):
        flags = self.fresh(x.shape) > 0.123
        other = self.fresh(x.shape) < -0.321
        number = self.choose(
            lambda: flags + other,
            lambda: ~flags.long(),
            lambda: flags.cumsum(self.axis(x)) // 2,
            lambda: flags.logical_xor_(other).sum(self.axis(x), keepdim=True) % 3,
        )()
        return x * number


class LargeProgram(Program):
    """Its arrays outgrow NumPy's buffers, and many have a last axis of length 1."""

    max_size = 60_000

    def operand(self):
        large = [x for x in self.pool if x.numel() > 10_000]
        if large and self.random.random() < 0.9:
            return self.choose(large[-1], self.choose(*large))
        return self.fresh(self.choose(*LARGE_SHAPES)).clone()

    def index(self, x):
        """A gather from a view, along its longest axis."""
        x = self.choose(x, x.unsqueeze(-1), x.movedim(0, -1), self.view(x))
        if not x.dim() or not x.numel():
            return x.clone()
        extent = max(x.shape)
        axis, index = x.shape.index(extent), self.integers(0, extent, [extent + 7])
        return self.choose(
            lambda: x[(*[slice(None)] * axis, index)],
            lambda: x[(*[slice(None)] * axis, index[:, None])],
            lambda: x.clone().gather(axis, self.integers(0, extent, x.shape)),
            lambda: x.flip(axis),
        )()


STEPS = (
    "unary binary select view view repeat index accumulate write write_part reduce scan join "
    "matmul factorise count"
)
LARGE_STEPS = STEPS.replace("matmul factorise", "index index")
