"""Two families of functions of the increments Z whose chaos kernels have closed forms.

A family maps Z (n, N) to its features (P, n). For a combination of them, `ridges` gives the chaos
of one order l as weights c and unit directions a: it is sum_k c_k He_l(a_k . Z) / sqrt(l!).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import exp, factorial, lgamma, sqrt
from typing import Protocol

import numpy as np

from simstudy.chaos.tensors import power_moment
from simstudy.contracts import Array
from simstudy.numerics.arrays import blocks

_BASE_FREQUENCY = 2 * np.pi / 10
"""Waves have the period 10, so they repeat only beyond five standard deviations."""


class Family(Protocol):
    def __call__(self, z: Array) -> Array: ...

    def highest_order(self, coefficients: Array) -> int:
        """The order beyond which the combination has less than 1e-12 of any feature's variance."""

    def mean(self, coefficients: Array) -> float: ...

    def ridges(self, coefficients: Array, order: int) -> tuple[Array, Array]: ...


def _hermite(x: Array, variance: Array | float, out: Array) -> None:
    """Fill row l - 1 with I_l(a^(x l)) / sqrt(l!), where x = a.Z has the given variance."""
    out[0] = x
    before: Array | float = 1.0
    for order, (last, following) in enumerate(pairwise(out), 1):
        np.multiply(x, last, out=following)
        following -= np.sqrt(order) * variance * before
        following *= 1 / np.sqrt(order + 1)
        before = last


def _unit(directions: Array) -> tuple[Array, Array]:
    """Split rows into their lengths and unit directions."""
    lengths = np.maximum(np.linalg.norm(directions, axis=1), 1e-100)
    return lengths, directions / lengths[:, None]


@dataclass(frozen=True)
class Profiles:
    """Functions of one variable: Hermite polynomials from degree 1, then cosines, then sines."""

    degree: int
    waves: int

    @property
    def frequencies(self) -> Array:
        return _BASE_FREQUENCY * np.arange(1, self.waves + 1)

    @property
    def ranks(self) -> Array:
        """Each function's place in its own series, from 1."""
        return np.r_[1 : self.degree + 1, 1 : self.waves + 1, 1 : self.waves + 1]

    def split(self, values: Array) -> tuple[Array, Array, Array]:
        sines = self.degree + self.waves
        return values[: self.degree], values[self.degree : sines], values[sines:]

    def __call__(self, x: Array, variance: Array | float = 1.0) -> Array:
        """Stack the functions' values at x, whose variance makes the polynomials pure chaoses."""
        values = np.empty((self.degree + 2 * self.waves, *x.shape))
        polynomials, cosines, sines = self.split(values)
        _hermite(x, variance, polynomials)
        if self.waves:
            cosines[0], sines[0] = np.cos(_BASE_FREQUENCY * x), np.sin(_BASE_FREQUENCY * x)
            twice = 2 * cosines[0]
            for series, before in (cosines, 1.0), (sines, 0.0):
                for last, following in pairwise(series):  # Chebyshev's recurrence
                    np.multiply(twice, last, out=following)
                    following -= before
                    before = last
        return values

    def slope(self, coefficients: Array, values: Array) -> Array:
        """Differentiate a combination, given the functions' values at an x of variance 1."""
        polynomials, cosines, sines = self.split(coefficients)
        lowered = polynomials * np.sqrt(np.arange(1, self.degree + 1))
        turned = np.r_[lowered[1:], 0, sines * self.frequencies, -cosines * self.frequencies]
        return lowered[0] + turned @ values


@dataclass(frozen=True)
class RidgeSums:
    """The features sum_k mixing[q, k] profile_j(a_k . Z), for the pairs (j, q) that are kept."""

    directions: Array
    mixing: Array
    profiles: Profiles
    kept: Array

    @cached_property
    def _units(self) -> tuple[Array, Array]:
        return _unit(self.directions)

    def __call__(self, z: Array) -> Array:
        variances = self._units[0][:, None] ** 2
        values = np.empty((np.count_nonzero(self.kept), len(z)))
        for rows in blocks(len(z), max(2**12 // len(variances), 32)):
            profiles = self.profiles(self.directions @ z[rows].T, variances)
            values[:, rows] = (self.mixing @ profiles)[self.kept]
        return values

    def _by_ridge(self, coefficients: Array) -> tuple[Array, Array, Array]:
        """The coefficients of the polynomials, cosines and sines, with a column for each a_k."""
        table = np.zeros(self.kept.shape)
        table[self.kept] = coefficients
        return self.profiles.split(table @ self.mixing)

    def highest_order(self, coefficients: Array) -> int:
        # A wave of frequency w spreads its variance over the orders as a Poisson law of mean w^2.
        polynomials, cosines, sines = (part.any(axis=1) for part in self._by_ridge(coefficients))
        w = self.profiles.frequencies[cosines | sines].max(initial=0) * self._units[0].max()
        return int(max(w and w**2 + 7 * w + 12, *np.flatnonzero(polynomials) + 1, 0))

    def _poisson_roots(self, order: int) -> Array:
        """exp(i w x) = sum_l i^l w^l exp(-w^2 / 2) He_l(x) / l!, for x of variance 1."""
        w = np.outer(self.profiles.frequencies, self._units[0])
        return np.exp(order * np.log(w) - w**2 / 2 - lgamma(order + 1) / 2)

    def mean(self, coefficients: Array) -> float:
        return float(np.sum(self._by_ridge(coefficients)[1] * self._poisson_roots(0)))

    def ridges(self, coefficients: Array, order: int) -> tuple[Array, Array]:
        polynomials, *waves = self._by_ridge(coefficients)
        lengths, directions = self._units
        weights = (-1) ** (order // 2) * np.sum(waves[order % 2] * self._poisson_roots(order), 0)
        if order <= len(polynomials):
            weights += polynomials[order - 1] * lengths**order
        return weights, directions


@dataclass(frozen=True)
class Products:
    """The features prod_j He_e(b_j . Z) / sqrt(e!), where e runs along a row of the exponents.

    The columns b_j of the basis are orthonormal, and so are the features.
    """

    basis: Array
    exponents: Array

    def __call__(self, z: Array) -> Array:
        x = self.basis.T @ z.T
        values = np.ones((len(self.exponents), len(z)))
        for column, coordinate in zip(self.exponents.T, x, strict=True):
            if (rows := np.flatnonzero(column)).size:
                values[rows] *= Profiles(column.max(), 0)(coordinate)[column[rows] - 1]
        return values

    def highest_order(self, coefficients: Array) -> int:
        return int(self.exponents[coefficients != 0].sum(axis=1).max(initial=0))

    def mean(self, coefficients: Array) -> float:
        return 0.0

    def ridges(self, coefficients: Array, order: int) -> tuple[Array, Array]:
        """Polarise: l! x^e is the mixed central difference, of order e, of (v . x)^l at v = 0."""
        chosen = (self.exponents.sum(axis=1) == order) & (coefficients != 0)
        exponents, weights = self.exponents[chosen], coefficients[chosen]
        factorials = np.array([factorial(k) for k in range(order + 1)], dtype=float)
        weights = weights * np.sqrt(factorials[exponents].prod(axis=1) / factorials[order])
        points = exponents.astype(float)
        for j in np.flatnonzero(exponents.any(axis=0)):
            # Each row becomes one for every step v = 0..e in this coordinate.
            rows, steps = np.nonzero(np.arange(order + 1) <= points[:, j, None])
            points, rest = points[rows], points[rows, j].astype(int) - steps
            weights = weights[rows] * (-1.0) ** steps / (factorials[steps] * factorials[rest])
            points[:, j] = (rest - steps) / 2
        points, places = np.unique(points, axis=0, return_inverse=True)
        lengths, directions = _unit(points @ self.basis.T)
        return np.bincount(places.ravel(), weights, len(points)) * lengths**order, directions


def _power(x: Array, exponent: int) -> Array:
    """By repeated squaring, which is many times faster than NumPy's power."""
    if exponent == 1:
        return x
    square = np.square(_power(x, exponent // 2))
    return square * x if exponent % 2 else square


class Combination:
    """The chaoses of a linear combination of features: the combination less its mean."""

    def __init__(self, terms: Sequence[tuple[Family, Array]]) -> None:
        self._terms = [(family, c, family.highest_order(c)) for family, c in terms]
        self._ridges: dict[int, tuple[Array, Array]] = {}
        self.mean = sum(family.mean(c) for family, c in terms)
        self.orders = range(1, 1 + max((highest for *_, highest in self._terms), default=0))

    def __call__(self, z: Array) -> Array:
        values = np.full(len(z), -self.mean, dtype=float)
        for rows in blocks(len(z), 1024):
            values[rows] += sum(c @ family(z[rows]) for family, c, _ in self._terms)
        return values

    def ridges(self, order: int) -> tuple[Array, Array]:
        if order not in self._ridges:  # only the last order is kept: there may be hundreds
            parts = [f.ridges(c, order) for f, c, highest in self._terms if order <= highest]
            weights, directions = (np.concatenate(part) for part in zip(*parts, strict=True))
            self._ridges = {order: (weights[weights != 0], directions[weights != 0])}
        return self._ridges[order]

    def tensor(self, order: int) -> Array:
        weights, directions = self.ridges(order)
        return power_moment(directions, weights * sqrt(factorial(order)), order)

    def _inner(self, order: int, weights: Array, directions: Array) -> float:
        own, units = self.ridges(order)
        parts = blocks(len(own), 2**15 // max(len(weights), 1))
        return float(sum(own[k] @ _power(units[k] @ directions.T, order) @ weights for k in parts))

    def variance(self, order: int) -> float:
        return self._inner(order, *self.ridges(order))

    def covariance(self, order: int, weights: Array, directions: Array) -> float:
        # The factor 1 / sqrt(l!) goes inside the power, where neither can overflow.
        return self._inner(order, weights, directions * exp(-lgamma(order + 1) / (2 * order)))
