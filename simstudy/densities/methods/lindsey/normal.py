"""The normal CDF and its inverse from cubic tables: to 1e-10, in a fifth of SciPy's time."""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey.grid import locate
from simstudy.numerics.compiled import kernel

TAIL = 1e-4
"""Normal scores stop growing in this share of the ranks at each end."""
_REACH = 8.5
_FIRST, _LAST = TAIL**0.25, 0.5**0.25


def _cubics(values: Array, slopes: Array) -> Array:
    """Give Hermite's coefficients (cells, 4), from values and slopes at equal steps of [0, 1]."""
    rises, slopes = np.diff(values), slopes / (len(values) - 1)
    a, b = slopes[:-1], slopes[1:]
    return np.column_stack([values[:-1], a, 3 * rises - 2 * a - b, a + b - 2 * rises])


def _bell(z: Array) -> Array:
    return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)


_Z, _ROOTS = np.linspace(-_REACH, _REACH, 4097), np.linspace(_FIRST, _LAST, 2049)
_CDF = _cubics(ndtr(_Z), 2 * _REACH * _bell(_Z))
_SCORES = _cubics(ndtri(_ROOTS**4), (_LAST - _FIRST) * 4 * _ROOTS**3 / _bell(ndtri(_ROOTS**4)))


def cdf(z: Array) -> Array:
    return _spline(_CDF, z, -_REACH, _REACH)


def scores(ranks: Array) -> Array:
    roots = np.sqrt(np.sqrt(np.abs(np.minimum(ranks, 1 - ranks))))
    return np.copysign(_spline(_SCORES, roots, _FIRST, _LAST), ranks - 0.5)


@kernel(error_model="numpy")
def _spline(cubics: Array, x: Array, first: float, last: float) -> Array:
    out, scale = np.empty(len(x)), 1 / (last - first)
    for i in range(len(x)):
        c, t = locate((x[i] - first) * scale, len(cubics))
        out[i] = cubics[c, 0] + t * (cubics[c, 1] + t * (cubics[c, 2] + t * cubics[c, 3]))
    return out
