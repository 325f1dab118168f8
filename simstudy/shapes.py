"""The check on the points at which a density, an estimate or a network is evaluated."""

import numpy as np
from numpy.typing import ArrayLike

from simstudy.contracts import Array


def as_rows(x: ArrayLike, dimension: int) -> Array:
    """Return points as floats of shape (n, dimension)."""
    points = np.asarray(x, dtype=np.float64)
    if points.ndim != 2 or points.shape[1] != dimension:
        raise ValueError(f"points must have shape (n, {dimension}), not {points.shape}")
    return points
