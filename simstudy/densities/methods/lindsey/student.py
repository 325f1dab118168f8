"""A frame in the data's own units: r = centre + exp(log_scale) e, for noise e of Student's kind.

Both are surfaces in the earlier coordinates. This suits what the map to the cube bends: a linear
or quadratic relation between heavy-tailed coordinates, or a scale that spans many magnitudes.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import stdtrit

from simstudy.contracts import Array, State
from simstudy.densities.methods.lindsey import grid
from simstudy.densities.methods.lindsey.features import Points, Surface
from simstudy.densities.methods.lindsey.frames import Placed
from simstudy.numerics.arrays import nest, part

FARTHEST = 1e30
"""Noise beyond this is left to the uniform density on the cube, whose tails go on."""
_NODES = np.linspace(-1, 1, 2049)[1:-1]
_ANGLES = (3 * _NODES / (1 - abs(_NODES))).clip(-300, 300)
_SQUARES, _STRETCHES = np.sinh(_ANGLES) ** 2, np.cosh(_ANGLES) / (1 - abs(_NODES)) ** 2


def log_constant(df: float, dimension: int = 1) -> float:
    """Give the log density of Student's distribution at its centre."""
    gammas = math.lgamma((df + dimension) / 2) - math.lgamma(df / 2)
    return gammas - dimension / 2 * math.log(df * math.pi)


@dataclass(frozen=True)
class Noise:
    """sinh(a) has Student's distribution, for the angle a = power asinh(e) - skew.

    This sinh-arcsinh family holds the normal and Cauchy densities, and skewed or flat-topped ones.
    """

    skew: float
    power: float
    df: float

    def angles(self, e: Array) -> Array:
        return self.power * np.arcsinh(e) - self.skew

    def log_pdf(self, e: Array, angles: Array) -> Array:
        squares = np.sinh(angles) ** 2
        student = log_constant(self.df) - (self.df + 1) / 2 * np.log1p(squares / self.df)
        return student + np.log(self.power**2 * (1 + squares) / (1 + e * e)) / 2

    @cached_property
    def _cdf(self) -> Array:
        """The CDF at equal steps of a / (3 + |a|), to 1e-6: SciPy's takes 50 times as long."""
        heights = np.exp(-(self.df + 1) / 2 * np.log1p(_SQUARES / self.df)) * _STRETCHES
        total = np.cumsum(heights)
        return np.concatenate([[0], (total - heights / 2) / total[-1], [1]])[None]

    def cdf(self, angles: Array) -> Array:
        return grid.interpolate(self._cdf, 0.5 + angles / (6 + 2 * abs(angles)))[0]

    def quantile(self, v: Array) -> Array:
        w = stdtrit(self.df, v.clip(1e-16, 1 - 1e-16))
        return np.sinh(((np.arcsinh(w) + self.skew) / self.power).clip(-70, 70))


@dataclass(frozen=True)
class StudentFrame:
    """v is the noise's CDF, so a flat curve gives the noise's density, cut to the bounds of r."""

    kind: ClassVar[str] = "student"
    centre: Surface
    log_scale: Surface
    noise: Noise

    @property
    def parents(self) -> set[int]:
        return self.centre.parents | self.log_scale.parents

    def place(self, points: Points, j: int) -> Placed:
        m, s = self.centre(points), self.log_scale(points)
        shrink = np.exp(-s)
        e = ((points.places.raw[j] - m) * shrink).clip(-FARTHEST, FARTHEST)
        angles = self.noise.angles(e)
        logs = self.noise.log_pdf(e, angles) - s - points.places.log_slopes[j]
        slope = np.exp(np.minimum(logs, 500)) * (abs(e) < FARTHEST)
        window = grid.WHOLE
        if np.isfinite(self.centre.limits).any():  # the centre's limits are the bounds
            ends = ((self.centre.limits[:, None] - m) * shrink).clip(-FARTHEST, FARTHEST)
            window = np.array([self.noise.cdf(self.noise.angles(end)) for end in ends])
            window = np.broadcast_to(window, (2, points.size)).copy()
        return Placed(self.noise.cdf(angles), slope, window)

    def invert(self, points: Points, v: Array) -> Array:
        """Return the r that goes to v."""
        return self.centre(points) + np.exp(self.log_scale(points)) * self.noise.quantile(v)

    def dump(self) -> State:
        noise = np.array([self.noise.skew, self.noise.power, self.noise.df])
        surfaces = nest("centre", self.centre.dump()) | nest("log_scale", self.log_scale.dump())
        return surfaces | {"kind": np.array(self.kind), "noise": noise}

    @classmethod
    def restore(cls, state: State) -> Self:
        centre, log_scale = (Surface.restore(part(name, state)) for name in ("centre", "log_scale"))
        return cls(centre, log_scale, Noise(*state["noise"].tolist()))
