"""The baselines of regression, on paths as they are observed and with the L2 distance."""

from collections.abc import Callable
from math import inf
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import NonNegativeInt

from simstudy.chaos.paths import as_paths, check_cells, covariate_of
from simstudy.contracts import Array, Demand
from simstudy.regressions import methods


class _OnPaths(methods.Baseline):
    version: ClassVar[int] = 2
    kind: ClassVar[str] = "functional"
    noun: ClassVar[str] = "path"

    def demand(self, dimension: int, sample_size: int) -> Demand:
        check_cells(dimension)
        return super().demand(dimension, sample_size)

    def _coordinates(self, sample: Any) -> Callable[[Any], Array]:
        """Euclidean distance in these is the L2 distance on [0, 1], by trapezoids."""
        x = as_paths(sample)
        cells, covariate = x.shape[1] - 1, covariate_of(sample, None)
        self.demand(cells, len(x))
        origin, weights = x.mean(axis=0), np.full(cells + 1, 1 / cells)
        weights[[0, -1]] /= 2

        def coordinates(paths: Any) -> Array:
            covariate_of(paths, covariate)
            return (as_paths(paths, cells) - origin) * np.sqrt(weights)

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
