"""A program that interrupts fits at many moments, and keeps each traceback as a notebook does."""

import gc
import signal
import sys
import time
import warnings

import pyro
import pyro.distributions as dist
import torch
from pyro.infer import MCMC

from pyro_riemann import RMHMC, ParallelMCMC
from tests.kernels.test_reuse import global_state

MOMENTS = 25


def model(size):
    scale = pyro.sample("scale", dist.LogNormal(0.0, 0.2))
    with pyro.plate("effects", size):
        pyro.sample("x", dist.Normal(3.0, scale))


def fit(size):
    """Each size is a new graph. Pyro's runner is not safe itself, so its calls are made by hand."""
    if sys.argv[1] == "ParallelMCMC":
        return ParallelMCMC(RMHMC(model), 300, num_chains=2, disable_progbar=True).run(size)
    kernel = RMHMC(model)
    kernel.setup(300, size)
    for _ in range(600):
        kernel.sample({})
    kernel.diagnostics()


def state():
    plates = list(pyro.poutine.runtime._DIM_ALLOCATOR._stack)
    return global_state(), torch._C._len_torch_dispatch_stack(), plates


def main():
    warnings.simplefilter("ignore")
    fit(5)
    began = time.perf_counter()
    fit(6)
    seconds, before, kept = time.perf_counter() - began, state(), []
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for moment in range(MOMENTS):
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds * (moment + 0.2) / MOMENTS)
            fit(7 + moment)
            signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt as error:
            kept.append(error)
        assert state() == before
    assert len(kept) > MOMENTS // 4
    kept.append(kept)
    del kept
    gc.collect()
    mcmc = MCMC(RMHMC(model), 1000, disable_progbar=True)
    mcmc.run(4)
    assert abs(mcmc.get_samples()["x"].mean() - 3) < 0.15


if __name__ == "__main__":
    main()
