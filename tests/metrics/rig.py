"""A model's Fisher metric as a dense matrix."""

import numpy as np

from pyro_riemann import MMALA


def fisher_geometry(model):
    kernel = MMALA(model, metric="fisher", simplified=True)
    kernel.setup(0)
    return kernel.compiled_model.geometry(kernel.compiled_model.first)


def dense(shape, values):
    lower = np.zeros((shape.size, shape.size))
    for row, first in enumerate(shape.first):
        columns = np.arange(first, row + 1)
        lower[row, columns] = values[shape.slots(np.full_like(columns, row), columns)]
    rank = np.argsort(shape.order)
    return (lower + np.tril(lower, -1).T)[np.ix_(rank, rank)]


def fisher_metric(model, draws):
    """The function from a position to the metric, once that is fitted to `draws`."""
    geometry = fisher_geometry(model)
    values = geometry.values.instance()
    values.set(geometry.fit(draws, np.random.default_rng(0)))
    return lambda position: dense(geometry.shape, values(position))
