"""Checks on the arrays that cross between simstudy and its callers, and states made of arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simstudy.contracts import Array, State


def as_rows(x: ArrayLike, dimension: int) -> Array:
    """Return points as floats of shape (n, dimension)."""
    points = np.asarray(x, dtype=np.float64)
    if points.ndim != 2 or points.shape[1] != dimension:
        raise ValueError(f"points must have shape (n, {dimension}), not {points.shape}")
    return points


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


def inside(x: Array, box: Array) -> Array:
    """Say of each of the points (n, d) whether it lies between a box's ends (2, d)."""
    return np.asarray(((box[0] <= x) & (x <= box[1])).all(axis=1))


def inside_cube(x: Array) -> Array:
    """Say of each of the points (n, d) whether it lies in [0, 1]^d."""
    return inside(x, np.array([0.0, 1.0]))


def as_floats(values: Any) -> Array:
    """Convert to a plain array, with NaN where a masked array has a gap."""
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    return np.asarray(values, dtype=float, order="C")


def as_responses(y: Any, count: int, noun: str = "point") -> Array:
    """Give the responses to `count` covariates as a finite float array (count,)."""
    values = as_floats(y)
    if values.shape not in {(count,), (count, 1)}:
        raise ValueError(f"y must hold one number for each of {count} {noun}s, not {values.shape}")
    bad = np.flatnonzero(~np.isfinite(values))
    if bad.size:
        raise ValueError(
            f"{noun} {bad[0]} (counting from 0) has the response {values.flat[bad[0]]}"
        )
    return values.flatten()


def blocks(count: int, size: int) -> Iterator[slice]:
    """Cut range(count) into slices of the given size, to keep temporaries in the cache."""
    size = max(size, 1)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def nest(prefix: str, state: State) -> State:
    """Put every name under a prefix."""
    return {f"{prefix}.{name}": array for name, array in state.items()}


def part(prefix: str, state: State) -> State:
    """Take out what `nest` put under a prefix."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in state.items() if name.startswith(start)}
