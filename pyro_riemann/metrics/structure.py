"""A model's graph as a chart reads it: priors, likelihoods, and which latents set scales."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from ..compiler.ir.node import Node, ancestors, lift
from ..target.target import Target
from .information import site_information
from .split import Split, find_split

# From this size on, warm-up's draws are too few to learn a dense prior's correlations from.
_DENSE_PRIOR = 100


class Prior(NamedTuple):
    """A latent site whose family has a rule: its energy, its first square and its coordinates."""

    energy: Node
    residual: Node
    weight: Node
    own: np.ndarray


class Structure(NamedTuple):
    """``factors`` may be priors too. One split is by all products, and one by the priors' own."""

    position: Node
    priors: list[Prior]
    factors: list[Node]
    likelihoods: list[Node]
    whole: Split
    of_priors: Split

    @classmethod
    def of(
        cls, position: Node, priors: list[Prior], factors: list[Node], likelihoods: list[Node]
    ) -> Structure:
        splits = find_split(position, [prior[1:] for prior in priors], factors, likelihoods)
        return cls(position, priors, factors, likelihoods, *splits)

    def rewritten(self, rewrite: Callable[[list[Node]], list[Node]]) -> Structure:
        """In other coordinates."""
        own = [node for prior in self.priors for node in prior[:3]]
        new = iter(rewrite([*own, *self.factors, *self.likelihoods]))
        priors = [Prior(next(new), next(new), next(new), prior.own) for prior in self.priors]
        return self.of(self.position, priors, [next(new) for _ in self.factors], list(new))

    @property
    def has_dense_prior(self) -> bool:
        """Whether a prior multiplies latents by a large, fixed, square matrix."""
        nodes = ancestors([*(prior.residual for prior in self.priors), *self.factors])
        matrices = (arg for node in nodes if node.op == "matmul" for arg in node.args)
        return any(not x.stage and x.shape[1] == x.shape[2] >= _DENSE_PRIOR for x in matrices)


def read_structure(target: Target) -> Structure:
    priors, factors, likelihoods = [], [], []
    for energy, site in target.trace.evaluation.factors:
        node = target.trace.read(energy)
        latent = site is not None and site["name"] in target.sites.by_name
        squares = site_information(target, site) if site is not None and latent else None
        if site is not None and squares:
            own = np.r_[target.sites.by_name[site["name"]].span]
            priors.append(Prior(node, squares[0].residual, lift(squares[0].weight), own))
        # A `pyro.factor` has an empty value, and a site may observe what other latents give it.
        elif (
            site is None
            or target.trace.recording.follows(site["value"])
            or not torch.as_tensor(site["value"]).numel()
        ):
            factors.append(node)
        else:
            likelihoods.append(node)
    return Structure.of(target.position, priors, factors, likelihoods)
