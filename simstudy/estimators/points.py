"""Checks on the arrays that a caller hands to an estimator."""

import numpy as np
from numpy.typing import ArrayLike

from simstudy.contracts import Array
from simstudy.shapes import as_rows


def as_sample(x: ArrayLike) -> Array:
    """Return a sample as finite floats of shape (n, d), or say what is wrong with it."""
    sample = np.asarray(x, dtype=np.float64)
    if sample.ndim != 2 or 0 in sample.shape:
        raise ValueError(f"a sample needs the shape (n, d) with n, d >= 1, not {sample.shape}")
    return as_points(sample, sample.shape[1])


def as_points(x: ArrayLike, dimension: int) -> Array:
    """Return points as finite floats of shape (n, dimension), or say what is wrong with them."""
    points = as_rows(x, dimension)
    if not np.isfinite(points).all():
        row = np.flatnonzero(~np.isfinite(points).all(axis=1))[0]
        raise ValueError(f"points must be finite, but row {row} is {points[row].tolist()}")
    return np.ascontiguousarray(points)


def inside_cube(x: Array) -> Array:
    """Say of each of the points (n, d) whether it lies in [0, 1]^d."""
    return np.asarray(((x >= 0) & (x <= 1)).all(axis=1))


def require_cube(x: Array) -> None:
    """Refuse a sample that leaves [0, 1]^d."""
    outside = np.count_nonzero(~inside_cube(x))
    if outside:
        raise ValueError(
            f"this method needs data in the unit cube, but {outside} of {len(x)} points lie "
            "outside it; rescale them, or use `simstudy fit`, which does so"
        )
