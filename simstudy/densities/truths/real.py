"""Test densities on all of R^d: normal mixtures, Student's t, the banana and the funnel."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from math import inf, lgamma, log, pi, sqrt
from typing import Annotated, ClassVar, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from simstudy.contracts import Array
from simstudy.densities.truths.base import (
    MAX_DIMENSION,
    Family,
    Listed,
    LogDensity,
    repeated,
    shares,
)

Curves = dict[str, tuple[Array, Array]]
Correlation = Annotated[float, Field(gt=-1, lt=1)]

_LOG_ROOT_TWO_PI = log(2 * pi) / 2
_CURVE_POINTS = 801

# Table 1 of Marron and Wand (1992), Annals of Statistics 20, 712-736: (weight, mean, sd).
_BIMODAL = [(mean, 2 / 3) for mean in (-1, 1)]
_MARRON_WAND: dict[str, list[tuple[float, ...]]] = {
    "Gaussian": [(1, 0, 1)],
    "skewed unimodal": [(1 / 5, 0, 1), (1 / 5, 1 / 2, 2 / 3), (3 / 5, 13 / 12, 5 / 9)],
    "strongly skewed": [(1 / 8, 3 * ((2 / 3) ** k - 1), (2 / 3) ** k) for k in range(8)],
    "kurtotic unimodal": [(2 / 3, 0, 1), (1 / 3, 0, 1 / 10)],
    "outlier": [(1 / 10, 0, 1), (9 / 10, 0, 1 / 10)],
    "bimodal": [(1 / 2, *mode) for mode in _BIMODAL],
    "separated bimodal": [(1 / 2, -3 / 2, 1 / 2), (1 / 2, 3 / 2, 1 / 2)],
    "skewed bimodal": [(3 / 4, 0, 1), (1 / 4, 3 / 2, 1 / 3)],
    "trimodal": [(9 / 20, -6 / 5, 3 / 5), (9 / 20, 6 / 5, 3 / 5), (1 / 10, 0, 1 / 4)],
    "claw": [(1 / 2, 0, 1), *((1 / 10, k / 2 - 1, 1 / 10) for k in range(5))],
    "double claw": [
        *((49 / 100, *mode) for mode in _BIMODAL),
        *((1 / 350, (k - 3) / 2, 1 / 100) for k in range(7)),
    ],
    "asymmetric claw": [
        (1 / 2, 0, 1),
        *((2 ** (1 - k) / 31, k + 1 / 2, 2**-k / 10) for k in range(-2, 3)),
    ],
    "asymmetric double claw": [
        *((46 / 100, *mode) for mode in _BIMODAL),
        *((1 / 300, -k / 2, 1 / 100) for k in (1, 2, 3)),
        *((7 / 300, k / 2, 7 / 100) for k in (1, 2, 3)),
    ],
    "smooth comb": [(2 ** (5 - k) / 63, (65 - 96 / 2**k) / 21, 32 / 63 / 2**k) for k in range(6)],
    "discrete comb": [
        *((2 / 7, (12 * k - 15) / 7, 2 / 7) for k in range(3)),
        *((1 / 21, 2 * k / 7, 1 / 21) for k in (8, 9, 10)),
    ],
}


def _log_normal(x: Array, mean: Array | float = 0.0, sd: Array | float = 1.0) -> Array:
    return -np.square((x - mean) / sd) / 2 - (np.log(sd) + _LOG_ROOT_TWO_PI)


def _log_mixture(x: Array, components: Iterable[Iterable[float]]) -> Array:
    """The log density, at each entry of x, of normals given as (weight, mean, sd)."""
    return reduce(np.logaddexp, (np.log(w) + _log_normal(x, m, s) for w, m, s in components))


def _mixture_curve(components: Array) -> tuple[Array, Array]:
    """Each component brings points of its own, so that no spike falls between two."""
    _, means, sds = components.T
    steps = np.linspace(-3.5, 3.5, max(41, _CURVE_POINTS // len(components)) | 1)
    x = np.unique(means + np.outer(steps, sds))
    return x, np.exp(_log_mixture(x, components))


@dataclass(frozen=True)
class _Equicorrelation:
    """The correlation matrix with rho everywhere off its diagonal.

    Its eigenvalues are 1 + (d - 1) rho along (1, ..., 1), and 1 - rho across that.
    """

    rho: float
    d: int

    def __post_init__(self) -> None:
        if self._along <= 0:
            raise ValueError(
                f"in dimension {self.d}, a correlation of all pairs must be above "
                f"{-1 / (self.d - 1):.3g}, not {self.rho}"
            )

    @property
    def _along(self) -> float:
        return 1 + (self.d - 1) * self.rho

    @property
    def log_determinant(self) -> float:
        return log(self._along) + (self.d - 1) * log(1 - self.rho)

    def squared_distance(self, columns: Array) -> Array:
        mean = columns.mean(axis=0)
        across = np.square(columns - mean).sum(axis=0)
        return across / (1 - self.rho) + self.d * np.square(mean) / self._along

    def normals(self, n: int, rng: Generator) -> Array:
        z = rng.standard_normal((self.d, n))
        mean = z.mean(axis=0)
        return sqrt(1 - self.rho) * (z - mean) + sqrt(self._along) * mean


class _Real(Family, LogDensity):
    support: ClassVar[tuple[float, float]] = (-inf, inf)


class MarronWand(_Real):
    """One of Marron and Wand's fifteen normal mixtures, independently in each coordinate."""

    number: int = Field(10, ge=1, le=len(_MARRON_WAND))
    """Its place in their Table 1, from 1 (Gaussian) to 15 (discrete comb); 10 is the claw."""

    @property
    def _title(self) -> str:
        return list(_MARRON_WAND)[self.number - 1]

    @property
    def _components(self) -> Array:
        return np.array(_MARRON_WAND[self._title], float)

    def _log_pdf(self, columns: Array) -> Array:
        return _log_mixture(columns, self._components).sum(axis=0)

    def _sample(self, n: int, rng: Generator) -> Array:
        weights, means, sds = self._components.T
        labels = rng.choice(len(weights), (self.dimension, n), p=weights)
        return rng.normal(means[labels], sds[labels])

    def report_curves(self) -> Curves:
        return {f"{self._title} density": _mixture_curve(self._components)}


class NormalMixture(_Real):
    """A mixture of multivariate normal densities."""

    means: Annotated[tuple[Annotated[tuple[float, ...], Listed], ...], Listed] = ((-1.5,), (1.5,))
    """For each component, one number for all coordinates, or a list of them."""
    sds: Annotated[tuple[Annotated[tuple[PositiveFloat, ...], Listed], ...], Listed] = ((1.0,),)
    """The standard deviations, written like the means; a short list repeats."""
    correlations: Annotated[tuple[Correlation, ...], Listed] = (0.0,)
    """For each component, the correlation of every pair of coordinates; a short list repeats."""
    weights: Annotated[tuple[NonNegativeFloat, ...], Listed] | None = None
    """One for each component, scaled to a sum of 1; equal by default."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        _ = self._components
        return self

    @cached_property
    def _components(self) -> list[tuple[float, list[float], list[float], _Equicorrelation]]:
        d, count = self.dimension, len(self.means)
        parts = zip(
            shares(self.weights, count).tolist(),
            [repeated(mean, d, "a mean") for mean in self.means],
            [repeated(sd, d, "an sd") for sd in repeated(self.sds, count, "sds", "means")],
            [
                _Equicorrelation(rho, d)
                for rho in repeated(self.correlations, count, "correlations", "means")
            ],
            strict=True,
        )
        return [part for part in parts if part[0] > 0]

    def _log_pdf(self, columns: Array) -> Array:
        logs = np.full(columns.shape[1], -inf)
        for weight, mean, sd, matrix in self._components:
            distance = matrix.squared_distance((columns - np.c_[mean]) / np.c_[sd])
            height = log(weight) - np.log(sd).sum() - matrix.log_determinant / 2
            logs = np.logaddexp(logs, height - distance / 2)
        return logs - self.dimension * _LOG_ROOT_TWO_PI

    def _sample(self, n: int, rng: Generator) -> Array:
        labels = rng.choice(len(self._components), n, p=[part[0] for part in self._components])
        columns = np.empty((self.dimension, n))
        for label, (_, mean, sd, matrix) in enumerate(self._components):
            points = np.flatnonzero(labels == label)
            columns[:, points] = np.c_[mean] + np.c_[sd] * matrix.normals(len(points), rng)
        return columns

    def report_curves(self) -> Curves:
        return {
            f"margin of coordinate {j}": _mixture_curve(
                np.array([(weight, mean[j], sd[j]) for weight, mean, sd, _ in self._components])
            )
            for j in range(min(self.dimension, 2))
        }


class Student(_Real):
    """The multivariate t density. Its coordinates share one random scale, so they are dependent."""

    df: float = Field(3.0, ge=0.1, le=1e6)
    """The degrees of freedom: moments of lower order exist. With 1 it is Cauchy's density."""
    correlation: Correlation = 0.0
    """The entries off the diagonal of the shape matrix, whose diagonal is 1."""

    @model_validator(mode="after")
    def _shape_exists(self) -> Self:
        _ = self._shape
        return self

    @property
    def _shape(self) -> _Equicorrelation:
        return _Equicorrelation(self.correlation, self.dimension)

    def _log_pdf(self, columns: Array) -> Array:
        df, d = self.df, self.dimension
        height = lgamma((df + d) / 2) - lgamma(df / 2) - d * log(df * pi) / 2
        decay = (df + d) * np.log1p(self._shape.squared_distance(columns) / df)
        return height - (self._shape.log_determinant + decay) / 2

    def _sample(self, n: int, rng: Generator) -> Array:
        return self._shape.normals(n, rng) / np.sqrt(rng.chisquare(self.df, n) / self.df)

    def report_curves(self) -> Curves:
        x = np.linspace(-6, 6, _CURVE_POINTS)
        return {"marginal density": (x, Student(dimension=1, df=self.df).pdf(x[:, None]))}


class _Driven(_Real):
    """Coordinate 0 is N(0, sd^2). Given it, the others are independent and normal."""

    dimension: int = Field(ge=2, le=MAX_DIMENSION)
    """The number of coordinates."""
    sd: float

    @abstractmethod
    def _given(self, first: Array) -> tuple[Array | float, Array | float]:
        """The means and standard deviations of the others, which broadcast to (d - 1, n)."""

    def _log_pdf(self, columns: Array) -> Array:
        others = _log_normal(columns[1:], *self._given(columns[0]))
        return _log_normal(columns[0], sd=self.sd) + others.sum(axis=0)

    def _sample(self, n: int, rng: Generator) -> Array:
        columns = rng.standard_normal((self.dimension, n))
        columns[0] *= self.sd
        mean, sd = self._given(columns[0])
        columns[1:] = mean + sd * columns[1:]
        return columns

    def report_curves(self) -> Curves:
        """The margin of coordinate 1, with coordinate 0 summed out on a fine grid."""
        plane = self.model_copy(update={"dimension": 2})
        low, high = np.quantile(plane.sample(10_000, 0)[:, 1], [0.025, 0.975])
        x = low + (high - low) * np.linspace(-0.1, 1.1, _CURVE_POINTS)
        first, step = np.linspace(-6 * self.sd, 6 * self.sd, 2001, retstep=True)
        logs = _log_normal(first, sd=self.sd) + _log_normal(x[:, None], *plane._given(first))
        return {"margin of coordinate 1": (x, np.exp(logs).sum(axis=1) * step)}


class Banana(_Driven):
    """The twisted normal density of Haario, Saksman and Tamminen (d >= 2).

    Coordinate 1 has the mean -curvature (x_0^2 - sd^2), any others the mean 0, and all the
    variance 1.
    """

    sd: float = Field(10.0, ge=0.01, le=100)
    """The standard deviation of coordinate 0."""
    curvature: float = Field(0.03, ge=-100, le=100)
    """Their b: 0.03 is moderately twisted, and 0.1 strongly."""

    def _given(self, first: Array) -> tuple[Array, float]:
        means = np.zeros((self.dimension - 1, len(first)))
        means[0] = self.curvature * (self.sd - first) * (self.sd + first)
        return means, 1.0


class Funnel(_Driven):
    """Neal's funnel (d >= 2): coordinate 0 is the logarithm of the others' variance."""

    sd: float = Field(3.0, ge=0.01, le=10)
    """The standard deviation of coordinate 0."""

    def _given(self, first: Array) -> tuple[float, Array]:
        return 0.0, np.exp(np.clip(first / 2, -700, 700))  # never 0 or infinite
