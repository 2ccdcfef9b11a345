"""Compiled Riemannian kernels for ``pyro.infer.MCMC``."""

from .definition import softabs_metric
from .dynamics.odeint import odeint
from .dynamics.scan import scan
from .kernels.metropolis_hastings import MetropolisHastings
from .kernels.mmala import MMALA
from .kernels.rmhmc import RMHMC
from .kernels.verdict import SamplingWarning, UncompiledWarning
from .metrics import Hierarchical, SoftAbs
from .stored import load
from .target.audit import MismatchError
from .version import __version__
from .workflow.comparison import compare
from .workflow.metric_plot import plot_metric
from .workflow.parallel import ParallelMCMC
from .workflow.results import save, to_arviz

__all__ = [
    "MMALA",
    "RMHMC",
    "Hierarchical",
    "MetropolisHastings",
    "MismatchError",
    "ParallelMCMC",
    "SamplingWarning",
    "SoftAbs",
    "UncompiledWarning",
    "__version__",
    "compare",
    "load",
    "odeint",
    "plot_metric",
    "save",
    "scan",
    "softabs_metric",
    "to_arviz",
]
