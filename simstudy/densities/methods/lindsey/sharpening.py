"""Moving a regression's weights to where its residuals have the least entropy.

Edges and bumps of the noise's density locate a ridge far better than its mean does.
"""

import math

import numpy as np

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey.grid import locate
from simstudy.numerics.compiled import kernel

REACH = 8.0
"""The grid spans this many standard deviations of the residuals to each side."""
WIDTH = 3
"""Cells to a bandwidth."""
_BELL = np.exp(-((np.arange(-4 * WIDTH, 4 * WIDTH + 1) / WIDTH) ** 2) / 2)
_BELL /= _BELL.sum()


def sharpen(residuals: Array, values: Array) -> Array:
    """Return what to add to the least-squares weights of regressors with these values (k, n)."""
    k, n = values.shape
    spread, centred = residuals.std(), values - values.mean(axis=1, keepdims=True)
    whitener = np.linalg.inv(np.linalg.cholesky(centred @ centred.T + 1e-6 * np.eye(k)))
    directions = whitener @ centred  # a unit step along each is one standard error
    standard = (residuals - residuals.mean()) / spread
    cells = int(2 * REACH * WIDTH / (1.5 * (n / k) ** (-1 / 3)))
    # Gradient descent, with the step sizes of Barzilai and Borwein.
    step, rate = np.zeros(k), 1.0
    entropy, slope = _entropy(standard, directions, step, cells)
    for _ in range(15):
        if rate * (slope @ slope) < 0.005:
            break
        tried, new_slope = _entropy(standard, directions, step - rate * slope, cells)
        if tried < entropy:
            flattening = 1 - (new_slope @ slope) / (slope @ slope)
            step, entropy, slope = step - rate * slope, tried, new_slope
            rate /= max(flattening, 0.25)
        else:
            rate /= 4
    return spread * step @ whitener


@kernel
def _smooth(values: Array) -> Array:
    out, half = np.zeros(len(values)), len(_BELL) // 2
    for i in range(len(values)):
        for k in range(len(_BELL)):
            out[i] += _BELL[k] * values[min(max(i + k - half, 0), len(values) - 1)]
    return out


@kernel
def _entropy(standard: Array, directions: Array, step: Array, cells: int) -> tuple[float, Array]:
    """Give n times the entropy of the moved residuals' kernel estimate, and its gradient."""
    moved, counts, entropy = np.dot(step, directions), np.zeros(cells + 1), 0.0
    for i in range(len(moved)):
        moved[i] = (standard[i] - moved[i]) * (0.5 / REACH) + 0.5
        cell, part = locate(moved[i], cells)
        counts[cell] += 1 - part
        counts[cell + 1] += part
    logs = _smooth(counts)
    for knot in range(cells + 1):
        density = logs[knot] + 1e-3 / WIDTH
        logs[knot] = math.log(density)
        entropy -= density * logs[knot]
    logs = _smooth(logs)
    for i in range(len(moved)):
        cell, _ = locate(moved[i], cells)
        moved[i] = (logs[cell + 1] - logs[cell]) * cells * (0.5 / REACH)
    return entropy, np.dot(directions, moved)
