"""The boundary-corrected kernel estimate, and the choice of its bandwidths.

With phi_j the normal density of standard deviation h_j,

    f(x) = 1 / (Z n) * sum_i prod_j phi_j(x_j - X_ij) / m_j(x_j)   on [0, 1]^d.

m_j(x) is the mass that phi_j(. - x) has in [0, 1]; dividing by it removes the bias of order 1 at
the faces. Z = mean_i prod_j g_j(X_ij), with g_j(c) the integral of phi_j(x - c) / m_j(x) over
[0, 1], makes the total mass 1.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import erf, ndtr, ndtri, softmax

from simstudy.contracts import Array, Scalar, State
from simstudy.densities.methods.pair_sums import Pairs
from simstudy.numerics.arrays import as_points, inside_cube

HELD_OUT = 4096
"""The most points at which the leave-one-out likelihood is taken; each still meets all others."""
WIDEST = 10.0
"""A kernel this wide is flat on [0, 1]."""
SCANNED = 256
"""As many points show whether the likelihood has further maxima."""
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)


@dataclass(frozen=True, eq=False)
class BoundaryEstimate:
    data: Array
    bandwidths: Array
    mass: float
    """Z."""

    @classmethod
    def fit(cls, sample: Array, bandwidths: Array) -> Self:
        mass = np.exp(_log_term_masses(sample, bandwidths).sum(axis=1)).mean()
        return cls(sample.copy(), bandwidths, float(mass))

    @property
    def diagnostics(self) -> dict[str, Scalar]:
        """The bandwidths' geometric mean."""
        return {"bandwidth": float(np.exp(np.log(self.bandwidths).mean()))}

    def log_pdf(self, x: Array) -> Array:
        """Map points (n, d) to log densities (n,), which are -inf outside the cube only."""
        x, h = as_points(x, len(self.bandwidths)), self.bandwidths
        logs, inside = np.full(len(x), -np.inf), inside_cube(x)
        logs[inside] = _log_sums(self.data / h, x[inside] / h)[0]
        logs[inside] -= np.log(_kernel_integral(x[inside], h)).sum(axis=1)
        return logs - math.log(self.mass * len(self.data))

    def pdf(self, x: Array) -> Array:
        return np.exp(self.log_pdf(x))

    def sample(self, n: int, rng: Generator) -> Array:
        """Draw n points: a term by its mass, and then each coordinate by rejection.

        A normal draw that is cut to [0, 1] is kept with probability m(0) / m(x), at least 1/2.
        """
        masses = softmax(_log_term_masses(self.data, self.bandwidths).sum(axis=1))
        centres = rng.choice(self.data, n, p=masses)
        x = np.empty_like(centres)
        for j, h in enumerate(self.bandwidths):
            left, least = np.arange(n), _kernel_integral(np.zeros(1), h)
            while len(left):
                c = centres[left, j]
                shares = rng.uniform(ndtr(-c / h), ndtr((1 - c) / h))
                x[left, j] = y = (c + h * ndtri(shares)).clip(0, 1)
                left = left[rng.random(len(left)) * _kernel_integral(y, h) > least]
        return x

    def dump(self) -> State:
        return {"sample": self.data, "bandwidths": self.bandwidths, "mass": np.array(self.mass)}


def _log_sums(
    sample: Array, points: Array, labels: tuple[Array, Array] | None = None, moments: bool = False
) -> tuple[Array, Array]:
    """log sum_i exp(-|X_i - x|^2 / 2) at m points, without the pairs that have equal labels.

    With `moments`, also the means (d, m) of (X_ij - x_j)^2, weighted by those terms.
    """
    sums = Pairs(sample, points, labels).gaussian(moments)
    far = np.flatnonzero(sums[0] < 1e-250)
    sums[0, far] = 1
    logs, means = np.log(sums[0]), sums[1:] / sums[0]
    # Far from all of the sample, as every point is in many dimensions, the terms underflow.
    size = 1 + 2**20 // len(sample)
    for start in range(0, len(far), size):
        rows = far[start : start + size]
        x = points[rows]
        exponents = cdist(x, sample, "sqeuclidean") / -2
        if labels:
            exponents[labels[1][rows, None] == labels[0]] = -np.inf
        top = exponents.max(axis=1, keepdims=True)
        terms = np.exp((exponents - top).clip(min=-100))
        totals = terms.sum(axis=1, keepdims=True)
        logs[rows] = (top + np.log(totals))[:, 0]
        if moments:
            means[:, rows] = ((terms @ sample**2 - 2 * x * (terms @ sample)) / totals + x**2).T
    return logs, means


def _kernel_integral(x: Array, h: Array | float) -> Array:
    """The integral of exp(-(t - x)^2 / (2 h^2)) over t in [0, 1], which is sqrt(2 pi) h m(x)."""
    scale = h * math.sqrt(2)
    return math.sqrt(math.pi) / 2 * scale * (erf(x / scale) + erf((1 - x) / scale))


def _log_term_masses(sample: Array, bandwidths: Array) -> Array:
    """log g_j(X_ij), shape (n, d), interpolated from a table of Gauss-Legendre integrals."""
    logs = np.empty_like(sample)
    for j, h in enumerate(bandwidths):
        # g is symmetric about 1/2, and is 1 farther than 10 h from both ends.
        centres = np.linspace(0, min(0.5, 10 * h), 129)[:, None]
        low, high = np.maximum(centres - 8 * h, 0), np.minimum(centres + 8 * h, 1)
        x = low + (high - low) * (_NODES + 1) / 2
        terms = np.exp(-(((x - centres) / h) ** 2) / 2) / _kernel_integral(x, h)
        table = np.log((terms * (high - low) / 2 * _WEIGHTS).sum(axis=1))
        to_end = np.minimum(np.minimum(sample[:, j], 1 - sample[:, j]), centres[-1])
        logs[:, j] = CubicSpline(centres[:, 0], table)(to_end)
    return logs


def likeliest_bandwidths(x: Array, rng: Generator) -> Array:
    """Maximise the leave-one-out likelihood over a bandwidth for each coordinate.

    Ties would drive bandwidths to 0. So a row is left out together with its copies, and no
    bandwidth falls under half the usual gap between its coordinate's distinct values.

    The search climbs from Scott's rule. Clustered points give the likelihood several maxima, so
    it climbs again from any multiple of that rule at which a scan finds a rival peak.
    """
    n, d = x.shape
    distinct, labels = np.unique(x, axis=0, return_inverse=True)
    if len(distinct) < 2:
        raise ValueError("choosing a bandwidth needs at least 2 distinct points")
    held = rng.permutation(n)[:HELD_OUT]
    least = np.array([_resolution(column) / 2 for column in x.T])
    scott = np.clip(x.std(axis=0) * n ** (-1 / (d + 4)), least, WIDEST)
    labels, limits = labels.ravel(), np.log([least, np.full(d, WIDEST)])

    def climb(start: Array) -> Any:
        return minimize(
            leave_one_out_loss,
            start,
            args=(x, labels, held),
            jac=True,
            method="L-BFGS-B",
            bounds=limits.T,
            options={"ftol": 1e-5, "gtol": 1e-3, "maxiter": 50},
        )

    fits = [climb(np.log(scott))]
    offsets = limits - np.log(scott)
    scan = (np.log(scott) + np.arange(offsets[0].min(), offsets[1].min(), 0.5)[:, None]).clip(
        *limits
    )
    found, *losses = (
        leave_one_out_loss(log_h, x, labels, held[:SCANNED], gradient=False)[0]
        for log_h in (fits[0].x, *scan)
    )
    padded = np.r_[np.inf, losses, np.inf]
    peaks = (losses < np.minimum(padded[:-2], padded[2:])) & (np.array(losses) < found + 0.1)
    fits += [climb(start) for start in scan[peaks] if abs(start - fits[0].x).max() > 0.5]
    return np.exp(min(fits, key=lambda fit: fit.fun).x)


def _resolution(column: Array) -> float:
    gaps = np.diff(np.unique(column))
    return max(float(np.median(gaps)), 2e-6) if len(gaps) else 2e-3


def leave_one_out_loss(
    log_h: Array, x: Array, labels: Array, held: Array, gradient: bool = True
) -> tuple[float, Array]:
    """Minus the mean of log f at x[held], up to a constant, and its gradient in log h.

    The estimate at a point leaves out the rows that have the point's label.
    """
    h = np.exp(log_h)
    logs, moments = _log_sums(x / h, x[held] / h, (labels, labels[held]), gradient)

    def normalisers(h: Array) -> tuple[Array, Array]:
        return np.log(_kernel_integral(x[held], h)).mean(axis=0), _log_term_masses(x, h)

    integrals, masses = normalisers(h)
    weights = np.exp(masses.sum(axis=1))
    loss = float(integrals.sum() + np.log(weights.mean()) - logs.mean())
    if not gradient:
        return loss, np.empty(0)
    # Column j of either normaliser depends on h_j alone, so one step gives every derivative.
    step = 1e-6
    next_integrals, next_masses = normalisers(h * (1 + step))
    change = next_integrals - integrals + np.average(next_masses - masses, axis=0, weights=weights)
    return loss, change / step - moments.mean(axis=1)
