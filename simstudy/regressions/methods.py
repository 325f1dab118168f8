"""The pruned networks, and classical baselines that tune themselves by leaving one point out."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import floor, log2
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from simstudy.contracts import Array, Demand, Options, Sample, Scalar
from simstudy.networks.ensemble import Average, Member, NetworkMethod, Responses
from simstudy.numerics.arrays import as_points, as_responses, as_sample, blocks

_Fit = tuple[Callable[[Array], Array], dict[str, Scalar]]


class Networks(NetworkMethod):
    """Pruned ReLU networks, trained on standardised coordinates and responses."""

    version: ClassVar[int] = 1
    kind: ClassVar[str] = "regression"
    standardises: ClassVar[bool] = True

    def fit(self, x: Array, y: Array, rng: Generator | int) -> Member | Average:
        """Fit responses (n,) to points (n, d). `rng` may be a seed."""
        return self.answer((x, y), np.random.default_rng(rng))

    def training_data(self, sample: Sample) -> Responses:
        x = as_sample(sample[0])
        self.demand(x.shape[1], len(x))
        return Responses(x, as_responses(sample[1], len(x)))

    def demand(self, dimension: int, sample_size: int) -> Demand:
        if sample_size < 2:
            raise ValueError(f"a network needs at least 2 points, not {sample_size}")
        network = self.recipe(dimension, sample_size, sample_size).demand()
        return replace(network, memory=network.memory + 32 * sample_size * dimension)


@dataclass(frozen=True)
class BaselineEstimate:
    coordinates: Callable[[Any], Array]
    regression: Callable[[Array], Array]
    diagnostics: dict[str, Scalar]

    def predict(self, x: Any) -> Array:
        """Map n covariates to estimates (n,) of the regression function."""
        z = self.coordinates(x)
        return self.regression(z) if len(z) else np.empty(0)


class Baseline(Options):
    """Works on centred coordinates, in which distance is Euclidean."""

    version: ClassVar[int] = 1
    kind: ClassVar[str] = "regression"
    noun: ClassVar[str] = "point"

    @abstractmethod
    def _demand(self, dimension: int, n: int) -> Demand: ...

    @abstractmethod
    def _fit(self, x: Array, y: Array) -> _Fit: ...

    def demand(self, dimension: int, sample_size: int) -> Demand:
        if sample_size < 3:
            raise ValueError(f"this method needs at least 3 {self.noun}s, not {sample_size}")
        return self._demand(dimension, sample_size)

    def _coordinates(self, sample: Any) -> Callable[[Any], Array]:
        """Check the sample, and give the map to coordinates: each of them has variance 1."""
        x = as_sample(sample)
        self.demand(x.shape[1], len(x))
        centre, spread = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
        return lambda new: (as_points(new, len(centre)) - centre) / spread

    def _dimension(self, x: Array) -> float:
        """The fewer dimensions there are, the wider is the range in which tuning must search."""
        return x.shape[1]

    def fit(self, x: Any, y: Any, rng: Generator | None = None) -> BaselineEstimate:
        """Fit responses (n,) to n covariates. Draws nothing."""
        coordinates = self._coordinates(x)
        z = coordinates(x)
        y = as_responses(y, len(z), self.noun)
        if (z == z[0]).all():
            raise ValueError(f"all {self.noun}s are the same")
        return BaselineEstimate(coordinates, *self._fit(z, y))


class _Local(Baseline):
    """A method whose every prediction looks at the whole sample."""

    held_out: int = Field(2000, ge=10)
    """How many observations, at most, cross-validation leaves out in turn."""

    def _left_out(self, n: int) -> Array:
        return np.linspace(0, n - 1, min(n, self.held_out)).round().astype(int)

    def _demand(self, dimension: int, n: int) -> Demand:
        per_point = n * (dimension + 32) * 3e-11
        return Demand(0.01 + 3 * min(n, self.held_out) * per_point, 24 * n * dimension, per_point)


class NearestNeighbours(_Local):
    """The mean response of the k nearest points, in standardised coordinates."""

    k: PositiveInt | None = None
    """The number of neighbours; by default cross-validated."""

    def _demand(self, dimension: int, n: int) -> Demand:
        if self.k and self.k > n:
            raise ValueError(f"k = {self.k} is more than the {n} {self.noun}s")
        return super()._demand(dimension, n)

    def _fit(self, x: Array, y: Array) -> _Fit:
        from sklearn.neighbors import KNeighborsRegressor

        n, dimension = len(x), self._dimension(x)
        model = KNeighborsRegressor(algorithm="kd_tree" if dimension <= 3 else "brute").fit(x, y)
        diagnostics: dict[str, Scalar] = {}
        k = self.k
        if k is None:
            # The best k for a function with two derivatives grows as n^(4 / (4 + d)).
            most = min(int(max(2 * np.sqrt(n), n ** (4 / (4 + dimension)))), n - 1)
            rows = self._left_out(n)
            near = model.kneighbors(x[rows], most + 1, return_distance=False)
            # A point need not come first among its own neighbours when others equal it.
            others = np.argsort(near == rows[:, None], axis=1, kind="stable")[:, :most]
            sums = y[np.take_along_axis(near, others, axis=1)].cumsum(axis=1)
            errors = (sums / np.arange(1, most + 1) - y[rows, None]) ** 2
            k = 1 + int(np.argmin(errors.sum(axis=0)))
            diagnostics["on_grid_edge"] = k == most
        model.set_params(n_neighbors=k)

        def regression(new: Array) -> Array:
            parts = blocks(len(new), 2**22 // k)  # bounds the table of neighbours
            return np.concatenate([model.predict(new[rows]) for rows in parts])

        return regression, {"k": k, **diagnostics}


class _GaussianAverage:
    """Averages of y with weights exp(-|x - x_i|^2 / (2 h^2)).

    Single precision halves the time, and keeps about four digits down to h = `scale` / 32.
    """

    def __init__(self, x: Array, y: Array, dtype: type) -> None:
        self.dtype = dtype
        self.scale = float(np.sqrt(np.vdot(x, x) / len(x)))
        self.mean, self.spread = y.mean(), y.std() or 1.0
        x = x / self.scale
        # (x, 1) times this is -|x - x_i|^2 / 2, up to a term that cancels in the average.
        self.sample: Array = np.vstack([x.T, -np.sum(x**2, axis=1) / 2]).astype(dtype, order="C")
        self.responses = ((y - self.mean) / self.spread).astype(dtype)
        self.ones = np.ones_like(self.responses)
        self.floor = -60 * self.ones

    def _average(self, closeness: Array, precisions: Array) -> Array:
        # The nearest point gets weight 1, so no average is 0 / 0.
        closeness -= closeness.max(axis=1, keepdims=True)
        averages = np.empty((len(precisions), len(closeness)))
        for average, precision in zip(averages, precisions, strict=True):
            weights = precision * closeness
            # The floor keeps the weights clear of denormal numbers, which are slow.
            np.exp(np.maximum(weights, self.floor, out=weights), out=weights)
            average[:] = (weights @ self.responses) / (weights @ self.ones)
        return averages

    def __call__(self, x: Array, bandwidths: Array, without: Array | None = None) -> Array:
        """Give the averages (len(bandwidths), len(x)), each row of x `without` one point."""
        points: Array = np.column_stack([x / self.scale, np.ones(len(x))]).astype(self.dtype)
        precisions: Array = ((self.scale / bandwidths) ** 2).astype(self.dtype)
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
    """The mean response under Gaussian weights, in standardised coordinates."""

    bandwidth: PositiveFloat | None = Field(None, ge=1e-9)
    """The standard deviation of the weights; by default cross-validated."""

    def _fit(self, x: Array, y: Array) -> _Fit:
        # The grid reaches down to the gaps between the points, n^(-1/d).
        finest = min(-5, floor(-log2(len(x)) / self._dimension(x)))
        average = _GaussianAverage(x, y, np.float32 if finest == -5 else np.float64)
        diagnostics: dict[str, Scalar] = {}
        bandwidth = self.bandwidth
        if bandwidth is None:
            grid, rows = average.scale * 2 ** np.arange(finest, 1.25, 0.5), self._left_out(len(x))
            best = int(np.argmin(np.sum((average(x[rows], grid, rows) - y[rows]) ** 2, axis=1)))
            bandwidth = float(grid[best])
            diagnostics["on_grid_edge"] = best in {0, len(grid) - 1}
        chosen = np.array([bandwidth])
        return lambda new: average(new, chosen)[0], {"bandwidth": bandwidth, **diagnostics}


class GaussianProcess(Baseline):
    """A Gaussian process with the Gaussian kernel, tuned by its marginal likelihood."""

    length_scales: Literal["each", "one"] = "each"
    """A length scale for each standardised coordinate, or one for all."""
    points: int = Field(500, ge=10, le=5000)
    """Larger samples tune the kernel on so many points, and project on so many centres."""

    def _demand(self, dimension: int, n: int) -> Demand:
        m, steps = min(n, self.points), 15 if self.length_scales == "one" else 50
        seconds = 0.01 + 5e-11 * m**2 * (steps * (m + 4 * dimension) + 4 * n)
        return Demand(seconds, 24 * n * dimension + 120 * m**2, m * (dimension + 100) * 4e-11)

    def _fit(self, x: Array, y: Array) -> _Fit:
        from simstudy.regressions.gaussian import gaussian_process

        return gaussian_process(x, y, 1 if self.length_scales == "one" else x.shape[1], self.points)


class LeastSquares(Baseline):
    """Least squares with an intercept, on all coordinates or on leading principal components."""

    components: NonNegativeInt | Literal["all"] | None = "all"
    """The number of principal components; null to have it cross-validated."""

    def _demand(self, dimension: int, n: int) -> Demand:
        if isinstance(self.components, int) and self.components > min(dimension, n - 1):
            raise ValueError(
                f"{n} {self.noun}s in {dimension} dimensions have fewer than "
                f"{self.components} components"
            )
        return Demand(1e-3 + 1e-9 * n * dimension**2, 48 * n * dimension, 1e-8 * dimension)

    def _fit(self, x: Array, y: Array) -> _Fit:
        mean = y.mean()
        if self.components == "all":
            slope, _, count, _ = np.linalg.lstsq(x, y - mean, rcond=1e-9)
        else:
            slope, count = _on_components(x, y, self.components)
        return lambda new: mean + new @ slope, {"components": int(count)}


def _on_components(x: Array, y: Array, components: int | None) -> tuple[Array, int]:
    """The slopes of principal component regression, and the number of components in it."""
    from sklearn.decomposition import PCA

    pca = PCA(svd_solver="covariance_eigh").fit(x)
    variances = pca.explained_variance_
    rank = np.count_nonzero(variances > 1e-12 * variances[0])
    # The scores are orthonormal, so each adds its own term to the fit and to the leverage.
    axes = pca.components_[:rank].T / np.sqrt((len(x) - 1) * variances[:rank])
    scores = np.column_stack([np.full(len(x), len(x) ** -0.5), x @ axes])
    coefficients = y @ scores
    if components is None:
        usable = scores[:, : len(x) // 2 + 1]
        residuals = y[:, None] - np.cumsum(usable * coefficients[: usable.shape[1]], axis=1)
        freedom = np.maximum(1 - np.cumsum(usable**2, axis=1), 1e-12)
        count = int(np.argmin(np.sum((residuals / freedom) ** 2, axis=0)))
    else:
        count = min(components, int(rank))
    return axes[:, :count] @ coefficients[1 : count + 1], count
