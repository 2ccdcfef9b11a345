"""A monotone map for each skewed coordinate, such as the logarithm of a scale.

y = centre + width (u + k √(1 + u²)) has slope 1 - k on one side and 1 + k on the other, so that one
step size suits both a long tail and a steep wall.
"""

from typing import NamedTuple

import numpy as np

from ..options import Options
from .affine import misfit


class Skew(NamedTuple):
    coordinates: np.ndarray
    centres: np.ndarray
    widths: np.ndarray
    strengths: np.ndarray

    def inverse(self, points: np.ndarray) -> np.ndarray:
        if not len(self.coordinates):
            return points
        points = points.copy()
        scaled = (points[..., self.coordinates] - self.centres) / self.widths
        points[..., self.coordinates] = _invert(scaled, self.strengths)
        return points

    def log_determinant(self, points: np.ndarray) -> float:
        """Its mean over points that have been mapped back."""
        u = points[:, self.coordinates]
        return float(np.log(self.widths * (1 + self.strengths * u / np.hypot(1, u))).mean(0).sum())


NO_SKEW = Skew(np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros(0))


def _invert(y: np.ndarray, k: np.ndarray) -> np.ndarray:
    return (y - k * np.sqrt(y * y + 1 - k * k)) / (1 - k * k)


def fit(points: np.ndarray, gradients: np.ndarray, options: Options) -> Skew:
    """Fit the maps, and overwrite the draws and the gradients with those in u."""
    if len(points) < options.draws_for_shape:
        return NO_SKEW
    mean = points.mean(0)
    centred = points - mean
    squares = centred * centred
    widths = np.sqrt(squares.mean(0))
    third = np.einsum("ij,ij->j", squares, centred) / len(points)
    chosen = np.flatnonzero(np.abs(third) > options.min_skewness * widths**3)
    if not len(chosen):
        return NO_SKEW
    widths, k = (
        widths[chosen],
        np.array(options.skew_strengths)[:, None, None] * np.sign(third[chosen]),
    )
    centres = mean[chosen] - options.skew_shift * k * widths
    u = _invert((points[:, chosen] - centres) / widths, k)
    root = np.sqrt(1 + u * u)
    slope = 1 + k * u / root
    pulled = gradients[:, chosen] * widths * slope - k / (root**3 * slope)
    ratio = misfit(u, pulled) ** 2
    best = ratio.argmin(0)
    kept = np.flatnonzero(
        ratio.min(0) < np.minimum(ratio[0] / options.skew_gain, options.max_skew_misfit**2)
    )
    best, chosen = best[kept], chosen[kept]
    points[:, chosen], gradients[:, chosen] = u[best, :, kept].T, pulled[best, :, kept].T
    return Skew(chosen, centres[best, 0, kept], widths[kept], k[best, 0, kept])
