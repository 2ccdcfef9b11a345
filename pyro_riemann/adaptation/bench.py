"""What an adapter may ask of the model. Every answer depends on the question alone."""

import numpy as np

from ..compiler.function import Flag
from ..sampler.model import CompiledModel
from ..sampler.parameters import SamplerParameters
from ..sampler.sampler import Sampler


class Bench:
    """One chain's samplers, which adapters use as scratch space, and its random choices."""

    def __init__(self, model: CompiledModel, flag: Flag, rng: np.random.Generator) -> None:
        self.model, self.flag, self.rng = model, flag, rng
        self.settings, self.options = model.settings, model.settings.options
        self.size = model.target.sites.size
        self._samplers: dict[str, Sampler] = {}

    def offers(self, metric: str) -> bool:
        return self.model.geometry(metric) is not None

    def obstacle(self, metric: str) -> str:
        """Why a chain could not go over to this metric."""
        return self.model.ladder.obstacles.get(metric, "it is not finite where the chain stands")

    def step_work(self, metric: str) -> float:
        with self.model.building():
            return self.model.ladder.step_work(metric)

    def fitted_work(self, parameters: SamplerParameters) -> float:
        """Of one step, with the directions that its affine map stretches."""
        entries = parameters.transforms.affine.directions.size
        work = self.sampler(parameters.metric).hamiltonian.work
        return work + self.options.work_per_entry * entries

    def sampler(self, metric: str) -> Sampler:
        if metric not in self._samplers:
            geometry = self.model.geometry(metric)
            assert geometry is not None
            with self.model.building():
                self._samplers[metric] = Sampler(self.model, geometry, self.flag, self.rng)
        return self._samplers[metric]

    def admits(self, parameters: SamplerParameters, draw: np.ndarray) -> bool:
        """Whether the potential, its gradient and the metric are all valid at this draw."""
        sampler = self.sampler(parameters.metric)
        sampler.configure(parameters)
        return sampler.move_to(draw)

    def retarget(self, model: CompiledModel) -> None:
        """Keep every metric, under another density over the same coordinates."""
        model.take_metrics(self.model)
        self.model = model
        for sampler in self._samplers.values():
            sampler.hamiltonian.set_potential(model.density)
