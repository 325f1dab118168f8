"""The boundary-corrected kernel estimate, and the choice of its bandwidths.

With phi_j the normal density of standard deviation h_j,

    f(x) = 1 / (Z n) * sum_i prod_j phi_j(x_j - X_ij) / m_j(x_j)   on [0, 1]^d.

m_j(x) is the mass that phi_j(. - x) has in [0, 1]; dividing by it removes the bias of order 1 at
the faces. Z = mean_i prod_j g_j(X_ij), with g_j(c) the integral of phi_j(x - c) / m_j(x) over
[0, 1], makes the total mass 1.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize
from scipy.special import erf

from simstudy.arrays import as_points, inside_cube
from simstudy.contracts import Array, Scalar, State
from simstudy.densities.methods.pair_sums import Pairs

HELD_OUT = 4096
"""The most points at which the leave-one-out likelihood is taken; each still meets all others."""
WIDEST = 10.0
"""A kernel this wide is flat on [0, 1]."""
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

    def pdf(self, x: Array) -> Array:
        """Map points (n, d) to estimated densities (n,), which are 0 outside the cube."""
        x, h = as_points(x, len(self.bandwidths)), self.bandwidths
        inside = inside_cube(x)
        sums = Pairs(self.data / h, x[inside] / h).gaussian()[0]
        density = np.zeros(len(x))
        density[inside] = sums / _kernel_integral(x[inside], h).prod(axis=1)
        return density / (self.mass * len(self.data))

    def dump(self) -> State:
        return {"sample": self.data, "bandwidths": self.bandwidths, "mass": np.array(self.mass)}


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
    """
    n, d = x.shape
    distinct, labels = np.unique(x, axis=0, return_inverse=True)
    if len(distinct) < 2:
        raise ValueError("choosing a bandwidth needs at least 2 distinct points")
    held = rng.permutation(n)[:HELD_OUT]
    least = np.array([_resolution(column) / 2 for column in x.T])
    scott = np.clip(x.std(axis=0) * n ** (-1 / (d + 4)), least, WIDEST)
    best = minimize(
        leave_one_out_loss,
        np.log(scott),
        args=(x, labels.ravel(), held),
        jac=True,
        method="L-BFGS-B",
        bounds=[(math.log(h), math.log(WIDEST)) for h in least],
        options={"ftol": 1e-5, "gtol": 1e-3, "maxiter": 50},
    )
    return np.exp(best.x)


def _resolution(column: Array) -> float:
    gaps = np.diff(np.unique(column))
    return max(float(np.median(gaps)), 2e-6) if len(gaps) else 2e-3


def leave_one_out_loss(log_h: Array, x: Array, labels: Array, held: Array) -> tuple[float, Array]:
    """Minus the mean of log f at x[held], up to a constant, and its gradient in log h.

    The estimate at a point leaves out the rows that have the point's label.
    """
    h = np.exp(log_h)
    sums = Pairs(x / h, x[held] / h, (labels, labels[held])).gaussian(moments=True)
    total = sums[0] + 1e-280  # a far outlier's sum may be exactly 0

    def normalisers(h: Array) -> tuple[Array, Array]:
        return np.log(_kernel_integral(x[held], h)).mean(axis=0), _log_term_masses(x, h)

    # Column j of either normaliser depends on h_j alone, so one step gives every derivative.
    step = 1e-6
    (integrals, masses), (next_integrals, next_masses) = normalisers(h), normalisers(h * (1 + step))
    weights = np.exp(masses.sum(axis=1))
    loss = integrals.sum() + np.log(weights.mean()) - np.log(total).mean()
    change = next_integrals - integrals + np.average(next_masses - masses, axis=0, weights=weights)
    return float(loss), change / step - (sums[1:] / total).mean(axis=1)
