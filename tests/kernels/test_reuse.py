"""Nothing leaks between runs, chains or processes. False-alarm rates are in `monte_carlo`."""

import contextlib
import ctypes
import gc
import mmap
import multiprocessing
import pickle
import signal
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyro
import pyro.distributions as dist
import pytest
import torch

from pyro_riemann import MMALA, RMHMC

from . import models
from .monte_carlo import assert_follows, assert_moments, assert_moved
from .runs import diagnostic, run, sample

MEMORY_REPORT = Path("/proc/self/statm")


def seeded_draws(kernel, *args, seed=1):
    pyro.set_rng_seed(seed)
    x = sample(kernel, 100, *args, warmup=150)["x"]
    assert_moved(x)
    return x


def test_the_seed_decides_the_draws(kernel_class):
    first, again, other = (seeded_draws(kernel_class(models.gamma), seed=it) for it in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_a_used_kernel_behaves_like_a_new_one(kernel_class):
    used = kernel_class(models.normal)
    seeded_draws(used, 5.0, 1e-4)
    assert torch.equal(seeded_draws(used), seeded_draws(kernel_class(models.normal)))


def test_pickling_before_and_after_a_run(kernel_class):
    kernel = kernel_class(models.gamma)
    before = pickle.dumps(kernel)
    x = seeded_draws(kernel)
    for stored in (before, pickle.dumps(kernel)):
        assert torch.equal(seeded_draws(pickle.loads(stored)), x)


def test_second_run_on_another_support(kernel_class, draws):
    def model(upper):
        pyro.sample("x", dist.Uniform(0.0, upper))

    mcmc = run(kernel_class(model), draws, 1.0)
    assert_follows(mcmc.get_samples()["x"], dist.Uniform(0.0, 1.0))
    mcmc.run(100.0)
    assert_follows(mcmc.get_samples()["x"], dist.Uniform(0.0, 100.0))


def test_captured_tensor_changed_between_runs(kernel_class, draws):
    data = torch.zeros(20)
    mcmc = run(kernel_class(lambda: models.unknown_mean(data)), draws)
    assert_follows(mcmc.get_samples()["mean"], models.unknown_mean_posterior(data))
    data[13] = 42.0
    mcmc.run()
    assert_follows(mcmc.get_samples()["mean"], models.unknown_mean_posterior(data))


def assert_distinct_gamma_chains(mcmc):
    chains = mcmc.get_samples(group_by_chain=True)["x"]
    assert len(chains[:, -1].unique()) == mcmc.num_chains
    for chain in chains:
        assert_follows(chain, models.gamma_posterior())


def test_sequential_chains_each_adapt_afresh(kernel_class, draws, monkeypatch):
    monkeypatch.setattr(torch.multiprocessing, "cpu_count", lambda: 1)
    with pytest.warns(UserWarning, match="sequentially"):
        mcmc = run(kernel_class(models.gamma), draws, num_chains=3)
    assert_distinct_gamma_chains(mcmc)
    step_sizes = {diagnostic(mcmc, "step size", chain) for chain in range(3)}
    assert len(step_sizes) == 3
    assert max(step_sizes) < 4 * min(step_sizes)


@pytest.mark.usefixtures("spare_cpus")
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_parallel_chains_twice_with_one_kernel(kernel_class, draws, context):
    kernel = kernel_class(models.gamma)
    for _ in range(2):
        # Pyro sends every draw between processes on its own, which is slow.
        mcmc = run(kernel, draws // 4, warmup=200, num_chains=2, mp_context=context)
        assert_distinct_gamma_chains(mcmc)


def global_state():
    return {
        "dtype": torch.get_default_dtype(),
        "gradients": torch.is_grad_enabled(),
        "threads": torch.get_num_threads(),
        "torch function modes": torch.overrides._get_current_function_mode_stack(),
        "torch validation": torch.distributions.Distribution._validate_args,
        "settings": pyro.settings.get(),
        "handlers": list(pyro.poutine.runtime._PYRO_STACK),
        "parameters": set(pyro.get_param_store().keys()),
        "interrupt handler": signal.getsignal(signal.SIGINT),
    }


@pytest.mark.parametrize("failing_call", [None, 1, 3])
def test_global_state_is_left_alone(kernel_class, failing_call):
    calls = 0

    def model():
        nonlocal calls
        calls += 1
        models.gamma()
        if failing_call and calls >= failing_call:
            raise ZeroDivisionError

    torch.set_default_dtype(torch.float32)
    before = global_state()
    with pytest.raises(ZeroDivisionError) if failing_call else contextlib.nullcontext():
        run(kernel_class(model), 10, warmup=20)
    assert global_state() == before


def test_results_outlive_a_later_run(kernel_class, draws):
    kernel = kernel_class(models.normal)
    first = run(kernel, draws, 3.0)
    step_size = diagnostic(first, "step size")
    run(kernel, 10, -3.0)
    assert_moments(first.get_samples()["x"], 3.0, 1.0)
    assert diagnostic(first, "step size") == step_size


class HeapReport(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = [
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("allocated", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    ]


def bytes_after_runs(count):
    """Resident, and allocated on the heap. The kernels alternate, on data that never repeat."""
    for index in range(count):
        kernel_class = (RMHMC, MMALA)[index % 2]
        run(kernel_class(models.unknown_mean), 5, torch.randn(10), warmup=5)
    gc.collect()
    libc = ctypes.CDLL(None)
    # Each thread's arena otherwise keeps megabytes that have been freed.
    libc.malloc_trim(0)
    libc.mallinfo2.restype = HeapReport
    heap = libc.mallinfo2()
    return int(MEMORY_REPORT.read_text().split()[1]) * mmap.PAGESIZE, heap.mapped + heap.allocated


@pytest.mark.skipif(
    not (MEMORY_REPORT.exists() and hasattr(ctypes.CDLL(None), "mallinfo2")),
    reason="reads the memory reports of Linux and glibc",
)
def test_memory_is_flat_over_200_runs():
    # A new process has no memory freed by earlier tests for a leak to hide in.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        halfway, end = process.map(bytes_after_runs, [100, 100])
    assert end[0] - halfway[0] < 10 * 2**20
    # LLVM's passes, if they are not freed, come to 5 MB.
    assert end[1] - halfway[1] < 2**20
