"""Classical regression on curves, tuned by leave-one-out cross-validation.

These methods work on the paths as they are observed, whatever their process.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from simstudy.chaos.covariates import Process
from simstudy.chaos.grid import blocks
from simstudy.chaos.paths import as_paths, as_responses, check_cells, covariate_of
from simstudy.contracts import Array, Demand, Options, Scalar

_Fit = tuple[Callable[[Array], Array], dict[str, Scalar]]


def _l2_coordinates(x: Array) -> Array:
    """Scale paths so that Euclidean distance is the L2 distance on [0, 1], by trapezoids."""
    weights = np.full(x.shape[1], 1 / (x.shape[1] - 1))
    weights[[0, -1]] /= 2
    return x * np.sqrt(weights)


@dataclass(frozen=True)
class CurveEstimate:
    regression: Callable[[Array], Array]
    diagnostics: dict[str, Scalar]
    origin: Array
    """The mean path. Distances are computed from products, which lose digits far from 0."""
    covariate: Process | None

    def predict(self, paths: Any) -> Array:
        """Map observed paths (n, N + 1) to estimates (n,) of the regression function."""
        covariate_of(paths, self.covariate)
        x = as_paths(paths, len(self.origin) - 1)
        return self.regression(_l2_coordinates(x - self.origin)) if len(x) else np.empty(0)


class _Baseline(Options):
    version: ClassVar[int] = 2
    kind: ClassVar[str] = "functional"

    @abstractmethod
    def _demand(self, cells: int, n: int) -> Demand: ...

    @abstractmethod
    def _fit(self, x: Array, y: Array) -> _Fit: ...

    def demand(self, dimension: int, sample_size: int) -> Demand:
        check_cells(dimension)
        if sample_size < 3:
            raise ValueError(f"cross-validation needs at least 3 paths, not {sample_size}")
        return self._demand(dimension, sample_size)

    def fit(self, paths: Any, y: Any, rng: Generator | None = None) -> CurveEstimate:
        """Fit responses (n,) to paths (n, N + 1) observed at t = 0, 1/N, ..., 1. Draws nothing."""
        x = as_paths(paths)
        y = as_responses(y, len(x))
        self.demand(x.shape[1] - 1, len(x))
        if (x == x[0]).all():
            raise ValueError("all paths are the same")
        origin = x.mean(axis=0)
        regression, diagnostics = self._fit(_l2_coordinates(x - origin), y)
        return CurveEstimate(regression, diagnostics, origin, covariate_of(paths, None))


class _Local(_Baseline):
    """A method whose every prediction looks at the whole sample."""

    held_out: int = Field(2000, ge=10)
    """How many paths, at most, cross-validation leaves out in turn."""

    def _left_out(self, n: int) -> Array:
        return np.linspace(0, n - 1, min(n, self.held_out)).round().astype(int)

    def _demand(self, cells: int, n: int) -> Demand:
        per_point = n * (cells + 32) * 3e-11
        return Demand(0.01 + 3 * min(n, self.held_out) * per_point, 24 * n * cells, per_point)


class NearestNeighbours(_Local):
    """The mean response of the k nearest paths in L2 distance."""

    k: PositiveInt | None = None
    """The number of neighbours; by default cross-validated, up to 2 sqrt(n)."""

    def _demand(self, cells: int, n: int) -> Demand:
        if self.k and self.k > n:
            raise ValueError(f"k = {self.k} is more than the {n} paths")
        return super()._demand(cells, n)

    def _fit(self, x: Array, y: Array) -> _Fit:
        from sklearn.neighbors import KNeighborsRegressor

        model = KNeighborsRegressor(algorithm="brute").fit(x, y)
        if self.k:
            return model.set_params(n_neighbors=self.k).predict, {"k": self.k}
        most, rows = min(int(2 * np.sqrt(len(x))), len(x) - 1), self._left_out(len(x))
        near = model.kneighbors(x[rows], most + 1, return_distance=False)
        # A path need not come first among its own neighbours when others equal it.
        others = np.argsort(near == rows[:, None], axis=1, kind="stable")[:, :most]
        means = y[np.take_along_axis(near, others, axis=1)].cumsum(axis=1) / np.arange(1, most + 1)
        k = 1 + int(np.argmin(np.sum((means - y[rows, None]) ** 2, axis=0)))
        diagnostics: dict[str, Scalar] = {"k": k, "on_grid_edge": k == most}
        return model.set_params(n_neighbors=k).predict, diagnostics


class _GaussianAverage:
    """Averages of y with weights exp(-|x - x_i|^2 / (2 h^2)).

    The weights are in single precision, which halves the time and keeps about four digits.
    """

    def __init__(self, x: Array, y: Array) -> None:
        self.scale = float(np.sqrt(np.vdot(x, x) / len(x)))
        self.mean, self.spread = y.mean(), y.std() or 1.0
        x = x / self.scale
        # (x, 1) times this is -|x - x_i|^2 / 2, up to a term that cancels in the average.
        self.sample = np.vstack([x.T, -np.sum(x**2, axis=1) / 2]).astype(np.float32, order="C")
        self.responses = ((y - self.mean) / self.spread).astype(np.float32)
        self.ones = np.ones_like(self.responses)
        self.floor = -60 * self.ones

    def _average(self, closeness: Array, precisions: Array) -> Array:
        # The nearest path gets weight 1, so no average is 0 / 0.
        closeness -= closeness.max(axis=1, keepdims=True)
        averages = np.empty((len(precisions), len(closeness)))
        for average, precision in zip(averages, precisions, strict=True):
            weights = precision * closeness
            # The floor keeps the weights clear of denormal numbers, which are slow.
            np.exp(np.maximum(weights, self.floor, out=weights), out=weights)
            average[:] = (weights @ self.responses) / (weights @ self.ones)
        return averages

    def __call__(self, x: Array, bandwidths: Array, without: Array | None = None) -> Array:
        """Give the averages (len(bandwidths), len(x)), each row of x `without` one path."""
        points = np.column_stack([x / self.scale, np.ones(len(x))]).astype(np.float32)
        precisions = ((self.scale / bandwidths) ** 2).astype(np.float32)
        cached_rows = 2**16 // len(self.ones)
        parts = []
        for rows in blocks(len(x), max(cached_rows, 64)):
            closeness = points[rows] @ self.sample
            if without is not None:
                closeness[np.arange(len(closeness)), without[rows]] = -np.inf
            few = blocks(len(closeness), cached_rows)
            parts += [self._average(closeness[some], precisions) for some in few]
        return self.mean + self.spread * np.hstack(parts)


class NadarayaWatson(_Local):
    """The mean response under Gaussian weights on the L2 distance between paths."""

    bandwidth: PositiveFloat | None = Field(None, ge=1e-9)
    """The standard deviation of the weights; by default cross-validated."""

    def _fit(self, x: Array, y: Array) -> _Fit:
        average = _GaussianAverage(x, y)
        diagnostics: dict[str, Scalar] = {}
        bandwidth = self.bandwidth
        if bandwidth is None:
            grid, rows = average.scale * 2 ** np.arange(-5, 1.25, 0.5), self._left_out(len(x))
            best = int(np.argmin(np.sum((average(x[rows], grid, rows) - y[rows]) ** 2, axis=1)))
            bandwidth = float(grid[best])
            diagnostics["on_grid_edge"] = best in {0, len(grid) - 1}
        chosen = np.array([bandwidth])
        return lambda new: average(new, chosen)[0], {"bandwidth": bandwidth, **diagnostics}


class Linear(_Baseline):
    """Least squares on the leading principal components of the paths."""

    components: NonNegativeInt | None = None
    """The number of principal components; by default cross-validated."""

    def _demand(self, cells: int, n: int) -> Demand:
        if self.components and self.components > min(cells, n - 1):
            raise ValueError(
                f"{n} paths on {cells} cells have fewer than {self.components} components"
            )
        return Demand(0.005 + 1e-9 * n * cells**2, 48 * n * cells, 1e-8 * cells)

    def _fit(self, x: Array, y: Array) -> _Fit:
        from sklearn.decomposition import PCA

        pca = PCA(svd_solver="covariance_eigh").fit(x)
        variances = pca.explained_variance_
        rank = np.count_nonzero(variances > 1e-12 * variances[0])
        # The scores are orthonormal, so each adds its own term to the fit and to the leverage.
        axes = pca.components_[:rank].T / np.sqrt((len(x) - 1) * variances[:rank])
        scores = np.column_stack([np.full(len(x), len(x) ** -0.5), x @ axes])
        coefficients = y @ scores
        if self.components is None:
            usable = scores[:, : len(x) // 2 + 1]
            residuals = y[:, None] - np.cumsum(usable * coefficients[: usable.shape[1]], axis=1)
            freedom = np.maximum(1 - np.cumsum(usable**2, axis=1), 1e-12)
            count = int(np.argmin(np.sum((residuals / freedom) ** 2, axis=0)))
        else:
            count = min(self.components, int(rank))
        slope, mean = axes[:, :count] @ coefficients[1 : count + 1], y.mean()
        return lambda new: mean + new @ slope, {"components": count}
