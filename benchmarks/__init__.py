"""Benchmarks of accuracy and speed. Run one with ``python -m benchmarks.NAME``."""

import os

# Numerical libraries size their thread pools on import, and every figure is for one core.
for _library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"):
    os.environ.setdefault(f"{_library}_NUM_THREADS", "1")
os.environ.setdefault(
    "XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
)
# A run compiles its own model, unless the environment names a cache.
os.environ.setdefault("PYRO_RIEMANN_CACHE", "off")
