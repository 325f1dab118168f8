"""The baselines of regression, on paths as they are observed."""

from collections.abc import Callable
from math import inf
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field, NonNegativeInt, PositiveFloat

from simstudy.chaos.paths import as_paths, check_cells, covariate_of
from simstudy.chaos.signature import PENALTIES, signature_ridge, terms
from simstudy.contracts import Array, Demand, Scalar
from simstudy.regressions import methods


class _OnPaths(methods.Baseline):
    version: ClassVar[int] = 2
    kind: ClassVar[str] = "functional"
    noun: ClassVar[str] = "path"

    def demand(self, dimension: int, sample_size: int) -> Demand:
        check_cells(dimension)
        return super().demand(dimension, sample_size)

    def _embedding(self, x: Array) -> Callable[[Array], Array]:
        """Euclidean distance in these coordinates is the L2 distance on [0, 1], by trapezoids."""
        origin, weights = x.mean(axis=0), np.full(x.shape[1], 1 / (x.shape[1] - 1))
        weights[[0, -1]] /= 2
        return lambda new: (new - origin) * np.sqrt(weights)

    def _coordinates(self, sample: Any) -> Callable[[Any], Array]:
        x = as_paths(sample)
        cells, covariate = x.shape[1] - 1, covariate_of(sample, None)
        self.demand(cells, len(x))
        embedding = self._embedding(x)

        def coordinates(paths: Any) -> Array:
            covariate_of(paths, covariate)
            return embedding(as_paths(paths, cells))

        return coordinates

    def _dimension(self, x: Array) -> float:
        return inf

    def fit(self, paths: Any, y: Any, rng: Generator | None = None) -> methods.BaselineEstimate:
        """Fit responses (n,) to paths (n, N + 1) observed at t = 0, 1/N, ..., 1. Draws nothing."""
        return super().fit(paths, y)


class NearestNeighbours(_OnPaths, methods.NearestNeighbours):
    """The mean response of the k nearest paths in L2 distance."""


class NadarayaWatson(_OnPaths, methods.NadarayaWatson):
    """The mean response under Gaussian weights on the L2 distance between paths."""


class Linear(_OnPaths, methods.LeastSquares):
    """Least squares on the leading principal components of the paths."""

    components: NonNegativeInt | Literal["all"] | None = None
    """The number of principal components; by default cross-validated."""


class GaussianProcess(_OnPaths, methods.GaussianProcess):
    """A Gaussian process with the Gaussian kernel of the L2 distance, by marginal likelihood."""

    length_scales: Literal["each", "one"] = "one"
    """One length scale, or one for each point of the grid."""


class Signature(_OnPaths):
    """Ridge regression on the standardised terms of the signature of (t, X(t))."""

    depth: int | None = Field(None, ge=1, le=10)
    """The number of levels; by default cross-validated, up to 8."""
    penalty: PositiveFloat | None = None
    """The ridge penalty, beside the mean squared residual; by default cross-validated."""

    def _depths(self, n: int) -> range:
        """The deepest has at most n terms that are linearly independent."""
        return range(self.depth or 1, (self.depth or min(max(n.bit_length() - 1, 3), 8)) + 1)

    def _demand(self, dimension: int, n: int) -> Demand:
        size = terms(self._depths(n)[-1])
        per_point = 1.5e-9 * dimension * size
        return Demand(0.005 + n * (per_point + 1e-10 * size**2), 16 * n * size, per_point)

    def _embedding(self, x: Array) -> Callable[[Array], Array]:
        """Standardising undoes any unit; this one keeps the powers of X in range."""
        unit = np.linalg.norm(np.diff(x)) / np.sqrt(len(x)) or 1.0
        return lambda new: (new - new[:, :1]) / unit

    def _fit(self, x: Array, y: Array) -> tuple[Callable[[Array], Array], dict[str, Scalar]]:
        penalties = np.array([self.penalty]) if self.penalty else PENALTIES
        return signature_ridge(x, y, self._depths(len(x)), penalties)
