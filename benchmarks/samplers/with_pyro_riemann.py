"""Our kernels, under either runner."""

from dataclasses import replace

import pyro_riemann
from benchmarks.harness.jobs import Job, Run
from benchmarks.samplers.with_pyro import run_kernel
from pyro_riemann.engine import native


def sample(job: Job) -> Run:
    kernel_class = getattr(pyro_riemann, job.sampler.kernel)
    if job.sampler.runner == "MCMC":
        draws, cost = run_kernel(job, kernel_class)
    else:
        draws, cost = run_kernel(job, kernel_class, pyro_riemann.ParallelMCMC, num_workers=1)
    return Run(draws, replace(cost, cold=not native.on_first_compilation))
