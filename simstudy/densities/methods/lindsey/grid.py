"""Densities on [0, 1] that are linear between equally spaced knots.

Such a density is a sum of hat functions, so its mass on any interval has a closed form. That makes
every estimate integrate to 1, however coarse its grid.
"""

from functools import cache

import numpy as np

from simstudy.compiled import kernel
from simstudy.contracts import Array

FINEST = 256
"""Cells of the finest grid; every other grid takes every 2nd, 4th or 8th of its knots."""
WAVES = 128
"""Columns of the basis that are ordered by frequency. Two columns for the edges follow them."""


@cache
def basis() -> Array:
    """Return functions at the finest knots, shape (FINEST + 1, WAVES + 2), of mean square 1.

    The waves are v, v^2, cos(pi v), cos(2 pi v), ..., made orthogonal in that order: cosines alone
    are flat at both ends (Eubank and Speckman 1990). The last two are log v and log(1 - v),
    softened, for densities that vanish or blow up at an end.
    """
    v = np.linspace(0, 1, FINEST + 1)
    root = np.sqrt(hat_masses(np.zeros(1), np.ones(1), FINEST)).T
    raw = np.column_stack([v**0, v, v**2, np.cos(np.pi * np.outer(v, np.arange(1, WAVES - 1)))])
    smooth = np.linalg.qr(raw * root)[0]
    edges = np.log(np.column_stack([v, 1 - v]) + 1 / FINEST) * root
    edges -= smooth[:, :1] @ (smooth[:, :1].T @ edges)
    return np.hstack([smooth[:, 1:], edges / np.linalg.norm(edges, axis=0)]) / root


def locate(v: Array, cells: int) -> tuple[Array, Array]:
    """Return each value's cell, and how far through that cell it lies."""
    position = np.clip(v, 0, 1) * cells
    cell = np.minimum(position.astype(np.intp), cells - 1)
    return cell, position - cell


def share(cell: Array, part: Array, knots: int, weights: Array | float = 1.0) -> Array:
    """Sum weights at the knots, each shared between the two knots of its cell by nearness."""
    upper = weights * part
    return np.bincount(cell, weights - upper, knots) + np.bincount(cell + 1, upper, knots)


def density_and_cdf(heights: Array, v: Array) -> tuple[Array, Array]:
    """Evaluate at v the function with these heights at the knots, and its integral from 0."""
    cells = len(heights) - 1
    cell, part = locate(v, cells)
    below = np.concatenate([[0], np.cumsum(heights[:-1] + heights[1:]) / 2])
    left, rise = heights[cell], np.diff(heights)[cell] * part
    return left + rise, (below[cell] + part * (left + rise / 2)) / cells


@kernel(inline="always")
def _hat_mass(start: float, end: float) -> float:
    """Integrate max(0, 1 - |t|) from start to end."""
    a, b = min(max(start, -1.0), 1.0), min(max(end, -1.0), 1.0)
    return (b - a) - (b * abs(b) - a * abs(a)) / 2


@kernel
def hat_masses(low: Array, high: Array, cells: int) -> Array:
    """Integrate each knot's hat over each of n windows [low, high]; shape (n, cells + 1)."""
    masses = np.empty((len(low), cells + 1))
    for i in range(len(low)):
        for knot in range(cells + 1):
            masses[i, knot] = _hat_mass(low[i] * cells - knot, high[i] * cells - knot) / cells
    return masses


def window_density(features: Array, table: Array, v: Array, low: Array, high: Array) -> Array:
    """Evaluate at v[i] the density on [low[i], high[i]] with log heights features[i] @ table."""
    heights = _log_heights(features, table)
    np.exp(heights, out=heights)
    return _normalised(heights, *locate(v, table.shape[1] - 1), low, high)


@kernel(fastmath={"nnan", "nsz"})  # all is finite, and the maximum then vectorises
def _log_heights(features: Array, table: Array) -> Array:
    """Return features @ table in float32, less each row's maximum, and no lower than -60.

    Unlike BLAS, this rounds a row the same way wherever it stands in a batch.
    """
    out = np.zeros((len(features), table.shape[1]), np.float32)
    for i in range(len(features)):
        row = out[i]
        for b in range(len(table)):
            weight = np.float32(features[i, b])
            for knot in range(len(row)):
                row[knot] += weight * table[b, knot]
        top = row[0]
        for knot in range(len(row)):
            top = max(top, row[knot])
        for knot in range(len(row)):
            row[knot] = max(row[knot] - top, np.float32(-60))
    return out


@kernel(fastmath={"reassoc", "contract"})
def _normalised(heights: Array, cell: Array, part: Array, low: Array, high: Array) -> Array:
    """Interpolate each row of heights at one place, and divide by its mass on its window."""
    cells = heights.shape[1] - 1
    out = np.empty(len(heights))
    for i in range(len(heights)):
        row, start, end, mass = heights[i], low[i] * cells, high[i] * cells, 0.0
        for knot in range(cells + 1):
            mass += row[knot] * _hat_mass(start - knot, end - knot)
        out[i] = (row[cell[i]] * (1 - part[i]) + row[cell[i] + 1] * part[i]) * cells / mass
    return out
