"""Densities on [0, 1] that are linear between equally spaced knots.

Such a density is a sum of hat functions, so its mass on any interval has a closed form. That makes
every estimate integrate to 1, however coarse its grid.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numba import njit

from simstudy.contracts import Array
from simstudy.numerics.compiled import kernel

FINEST = 256
"""Cells of the finest grid; every other grid takes every 2nd, 4th or 8th of its knots."""
WAVES = 128
"""Columns of the basis that are ordered by frequency. Two columns for the edges follow them."""
WHOLE = np.array([[0.0], [1.0]])
"""Windows are parts of [0, 1], with shape (2, n). This one stands for all of it at every point."""
CHUNK = 1 << 16
"""Heights that are computed at once, so that they stay in the processor's cache."""


@cache
def basis() -> Array:
    """Return functions at the finest knots, shape (FINEST + 1, WAVES + 2), of mean square 1.

    The waves are v, v^2, cos(pi v), cos(2 pi v), ..., made orthogonal in that order: cosines alone
    are flat at both ends (Eubank and Speckman 1990). The last two are log v and log(1 - v),
    softened, for densities that vanish or blow up at an end.
    """
    v = np.linspace(0, 1, FINEST + 1)
    root = np.sqrt(hat_masses(WHOLE, FINEST), dtype=float)
    raw = np.column_stack([v**0, v, v**2, np.cos(np.pi * np.outer(v, np.arange(1, WAVES - 1)))])
    smooth = np.linalg.qr(raw * root)[0]
    edges = np.log(np.column_stack([v, 1 - v]) + 1 / FINEST) * root
    edges -= smooth[:, :1] @ (smooth[:, :1].T @ edges)
    return np.hstack([smooth[:, 1:], edges / np.linalg.norm(edges, axis=0)]) / root


@njit(inline="always")
def locate(v: float, cells: int) -> tuple[int, float]:
    """Return a value's cell, and how far through that cell it lies."""
    position = min(max(v, 0.0), 1.0) * cells
    cell = min(int(position), cells - 1)
    return cell, position - cell


@kernel
def interpolate(functions: Array, v: Array) -> Array:
    """Evaluate k functions, given at the knots with shape (k, knots), at v; shape (k, n)."""
    values = np.empty((len(functions), len(v)))
    for i in range(len(v)):
        cell, part = locate(v[i], functions.shape[1] - 1)
        for k in range(len(functions)):
            values[k, i] = functions[k, cell] * (1 - part) + functions[k, cell + 1] * part
    return values


@kernel
def density_and_cdf(heights: Array, v: Array) -> tuple[Array, Array]:
    """Evaluate at v the function with these heights at the knots, and its integral from 0."""
    cells = len(heights) - 1
    below = np.zeros(cells)
    for cell in range(1, cells):
        below[cell] = below[cell - 1] + (heights[cell - 1] + heights[cell]) / 2
    density, cdf = np.empty(len(v)), np.empty(len(v))
    for i in range(len(v)):
        cell, part = locate(v[i], cells)
        rise = (heights[cell + 1] - heights[cell]) * part
        density[i] = heights[cell] + rise
        cdf[i] = (below[cell] + part * (heights[cell] + rise / 2)) * (1 / cells)
    return density, cdf


@njit(inline="always")
def _hat_mass(start: float, end: float) -> float:
    """Integrate max(0, 1 - |t|) from start to end."""
    a, b = min(max(start, -1.0), 1.0), min(max(end, -1.0), 1.0)
    return (b - a) - (b * abs(b) - a * abs(a)) / 2


@kernel
def hat_masses(window: Array, cells: int) -> Array:
    """Integrate each knot's hat over each of n windows; shape (cells + 1, n), in float32."""
    low, high = window[0], window[1]
    masses = np.empty((cells + 1, len(low)), np.float32)
    for knot in range(cells + 1):
        for i in range(len(low)):
            masses[knot, i] = _hat_mass(low[i] * cells - knot, high[i] * cells - knot) * (1 / cells)
    return masses


def relative_heights(features: Array, table: Array) -> tuple[Array, Array]:
    """Return exp(table.T @ features) over each column's greatest, and the logs of those.

    The features have shape (b, n) and the table (b, knots). All is in float32.
    """
    heights, top = _log_heights(features, table)
    return np.exp(heights, out=heights), top


@kernel(fastmath={"nnan", "nsz"})  # all is finite, and the maximum then vectorises
def _log_heights(features: Array, table: Array) -> tuple[Array, Array]:
    """Unlike BLAS, this rounds a point the same way wherever it stands in a batch."""
    n = features.shape[1]
    out, top = np.empty((table.shape[1], n), np.float32), np.full(n, -1e30, np.float32)
    for knot in range(len(out)):
        for i in range(n):
            out[knot, i] = features[0, i] * table[0, knot]
        for b in range(1, len(table)):
            weight = table[b, knot]
            for i in range(n):
                out[knot, i] += features[b, i] * weight
        for i in range(n):
            top[i] = max(top[i], out[knot, i])
    for knot in range(len(out)):
        for i in range(n):
            out[knot, i] = max(out[knot, i] - top[i], np.float32(-60))
    return out, top


def chunks(features: Array, table: Array, window: Array) -> Iterator[tuple[slice, Array, Array]]:
    """Go through n points in slices, each with its relative heights and its windows."""
    step = CHUNK // table.shape[1]
    for start in range(0, features.shape[1], step):
        some = slice(start, start + step)
        heights, _ = relative_heights(features[:, some].astype(np.float32), table)
        yield some, heights, window if window is WHOLE else window[:, some].copy()


@kernel(error_model="numpy")
def window_density(heights: Array, window: Array, v: Array) -> Array:
    """Interpolate each column of heights at its v, and divide by its mass on its window."""
    cells, low, high = len(heights) - 1, window[0], window[1]
    out = np.zeros(len(v))
    for knot in range(cells + 1):
        if len(low) == 1:
            mass = _hat_mass(low[0] * cells - knot, high[0] * cells - knot)
            for i in range(len(v)):
                out[i] += heights[knot, i] * mass
        else:
            for i in range(len(v)):
                out[i] += heights[knot, i] * _hat_mass(
                    low[i] * cells - knot, high[i] * cells - knot
                )
    for i in range(len(v)):
        cell, part = locate(v[i], cells)
        out[i] = (heights[cell, i] * (1 - part) + heights[cell + 1, i] * part) * cells / out[i]
    return out


@njit(inline="always")
def _cell_mass(left: float, rise: float, end: float) -> float:
    """Integrate left + rise t from 0 to `end`, or as near as the cell [0, 1] allows."""
    t = min(max(end, 0.0), 1.0)
    return t * (left + rise * t / 2)


@kernel(error_model="numpy")
def window_quantiles(heights: Array, window: Array, ranks: Array) -> Array:
    """Invert at ranks[i] the CDF of the density that column i of heights gives on its window."""
    cells, out = len(heights) - 1, np.empty(len(ranks))
    totals = np.zeros(cells + 1)
    for i in range(len(ranks)):
        own = min(i, window.shape[1] - 1)
        low, high = window[0, own] * cells, window[1, own] * cells
        for cell in range(cells):
            left, rise = heights[cell, i], np.float64(heights[cell + 1, i]) - heights[cell, i]
            mass = _cell_mass(left, rise, high - cell) - _cell_mass(left, rise, low - cell)
            totals[cell + 1] = totals[cell] + mass
        goal, cell = ranks[i] * totals[cells], 0
        while cell < cells - 1 and totals[cell + 1] <= goal:
            cell += 1
        start, rise = (
            np.float64(heights[cell, i]),
            np.float64(heights[cell + 1, i]) - heights[cell, i],
        )
        mass = goal - totals[cell] + _cell_mass(start, rise, low - cell)
        out[i] = (cell + 2 * mass / (start + np.sqrt(max(start**2 + 2 * rise * mass, 0.0)))) / cells
    return out
