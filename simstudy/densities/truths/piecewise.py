"""A piecewise linear density on [0, 1], compiled, since it may have millions of knots."""

import numpy as np

from simstudy.contracts import Array
from simstudy.numerics.compiled import kernel

# The CDF is stored at every 16th knot only. That halves the memory, keeps the table in the cache,
# and leaves a scan of two cache lines to each point.
_STRIDE = 16


class PiecewiseLinear:
    """The density through `heights` at the knots 0, 1/S, ..., 1, scaled to mass 1.

    It takes `heights` over. Points must lie in [0, 1].
    """

    def __init__(self, heights: Array) -> None:
        cells = len(heights) - 1
        heights /= (heights.sum() - (heights[0] + heights[-1]) / 2) / cells
        self._heights = heights
        self._areas = _running_areas(heights)
        # A guide table (Chen and Asau): where the search starts for each range of probabilities.
        levels = np.arange(len(self._areas) + 1) * (cells / len(self._areas))
        self._guide = (np.searchsorted(self._areas, levels, side="right") - 1).astype(np.int32)

    def pdf(self, x: Array) -> Array:
        return _pdf(self._heights, x)

    def cdf(self, x: Array) -> Array:
        return _cdf(self._heights, self._areas, x)

    def ppf(self, u: Array) -> Array:
        return _ppf(self._heights, self._areas, self._guide, u)


@kernel
def _running_areas(heights: Array) -> Array:
    """The area to the left of every _STRIDE-th cell, with the cell width as the unit."""
    cells = len(heights) - 1
    areas = np.zeros((cells + _STRIDE - 1) // _STRIDE)
    for k in range(1, len(areas)):
        area = 0.0
        for i in range((k - 1) * _STRIDE, k * _STRIDE):
            area += (heights[i] + heights[i + 1]) / 2
        areas[k] = areas[k - 1] + area
    return areas


@kernel
def _locate(x: float, cells: int) -> tuple[int, float]:
    """The cell that holds x, and the place of x in it."""
    i = max(0, min(int(x * cells), cells - 1))
    return i, x * cells - i


@kernel
def _pdf(heights: Array, x: Array) -> Array:
    out = np.empty(len(x))
    for p in range(len(x)):
        i, t = _locate(x[p], len(heights) - 1)
        out[p] = (1 - t) * heights[i] + t * heights[i + 1]
    return out


@kernel
def _cdf(heights: Array, areas: Array, x: Array) -> Array:
    cells = len(heights) - 1
    out = np.empty(len(x))
    for p in range(len(x)):
        i, t = _locate(x[p], cells)
        area = t * (heights[i] + t * (heights[i + 1] - heights[i]) / 2)
        for k in range(i - i % _STRIDE, i):
            area += (heights[k] + heights[k + 1]) / 2
        out[p] = min((areas[i // _STRIDE] + area) / cells, 1.0)
    return out


@kernel
def _ppf(heights: Array, areas: Array, guide: Array, u: Array) -> Array:
    cells = len(heights) - 1
    starts, out = np.empty(len(u), np.int64), np.empty(len(u))
    for p in range(len(u)):
        starts[p] = guide[_locate(u[p], len(areas))[0]]
    for p in range(len(u)):
        k = starts[p]
        while k + 1 < len(areas) and areas[k + 1] <= u[p] * cells:
            k += 1
        starts[p], out[p] = k * _STRIDE, max(u[p] * cells - areas[k], 0.0)
    # The first _STRIDE steps are taken by all points together and without a branch, so that the
    # processor waits for many cache lines at once.
    for first in range(0, len(u), 128):
        for _ in range(_STRIDE - 1):
            for p in range(first, min(first + 128, len(u))):
                i = starts[p]
                cell = (heights[i] + heights[i + 1]) / 2
                passed = (cell <= out[p]) & (i + 1 < cells)
                starts[p] += passed
                out[p] -= cell * passed
    for p in range(len(u)):
        i, area = starts[p], out[p]
        while i + 1 < cells and (heights[i] + heights[i + 1]) / 2 <= area:
            area -= (heights[i] + heights[i + 1]) / 2
            i += 1
        # Solve left t + slope t^2 / 2 = area, in the form that is stable as the slope nears 0.
        left, slope = heights[i], heights[i + 1] - heights[i]
        divisor = left + np.sqrt(max(left * left + 2 * slope * area, 0.0))
        t = min(2 * area / divisor, 1.0) if divisor > 0 else 0.0
        out[p] = (i + t) / cells
    return out
