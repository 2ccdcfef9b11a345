"""What Pyro's runners know and do not tell a kernel. It is read from their frames, here alone."""

import sys
from typing import Any

import torch
from pyro.infer.mcmc import api
from torch import Tensor


def _locals_of(*functions: str) -> dict[str, Any] | None:
    frame: Any = sys._getframe()
    while frame is not None:
        if frame.f_code.co_qualname in functions and frame.f_globals is vars(api):
            return frame.f_locals
        frame = frame.f_back
    return None


def draws_wanted() -> int:
    """From the chain that a runner is driving on this thread, or 0 if none is."""
    return (_locals_of("_gen_samples") or {}).get("num_samples", 0)


class PyroRun:
    """A call of ``MCMC.run`` or ``StreamingMCMC.run``. ``token`` is an object that is its alone."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self._variables, self._mcmc = variables, variables["self"]
        self.token, self.num_chains = variables["num_samples"], self._mcmc.num_chains

    @classmethod
    def current(cls) -> PyroRun | None:
        variables = _locals_of("MCMC.run", "StreamingMCMC.run")
        return cls(variables) if variables else None

    def keep_draws(self, diagnostics: list[dict[str, Any]]) -> dict[str, Tensor] | None:
        """Leave the finished chains in the runner, as it would itself if no error were to come."""
        mcmc, rows = self._mcmc, self._variables.get("z_flat_acc", ())
        chains = [torch.stack(chain) for chain in rows if len(chain) == mcmc.num_samples]
        if not chains:
            return None
        shapes = dict(sorted(self._variables["z_structure"].items()))
        parts = torch.stack(chains).split([shape.numel() for shape in shapes.values()], -1)
        maps = mcmc.kernel.transforms if mcmc.transforms is None else mcmc.transforms
        free = {k: x.reshape(*x.shape[:2], *shapes[k]) for k, x in zip(shapes, parts)}
        mcmc._samples = {k: maps[k].inv(x) if k in maps else x for k, x in free.items()}
        mcmc._diagnostics[: len(diagnostics)] = diagnostics
        return mcmc._samples
