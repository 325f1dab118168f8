"""Regression on paths as a kind of study."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from simstudy import networks
from simstudy.chaos import FUNCTIONALS, METHODS
from simstudy.chaos.estimate import ChaosEstimate
from simstudy.chaos.functionals import Design, Ridges
from simstudy.chaos.grid import blocks, brownian_paths, cosine_basis, midpoints
from simstudy.chaos.paths import Paths
from simstudy.contracts import Array, Columns, Kind, Metric, Sample
from simstudy.scoring import Loss, Moments, PointKind, Points, Tally, checked


def _exponent(metric: str) -> float:
    """Give the p of a metric such as "l4", which stands for E |estimate - m|^p."""
    match = re.fullmatch(r"l(\d+(?:\.\d+)?)", metric, re.IGNORECASE)
    if not match or not 1 <= float(match[1]) <= 16:
        raise ValueError(
            f"{metric!r} is no metric for functionals; "
            "give l<p> with p from 1 to 16, such as l1, l2.5 or l4"
        )
    return float(match[1])


def weighted_increments(n: int, cells: int, rng: Generator) -> tuple[Array, Array]:
    """Draw Z (n, N) with importance weights (n,) that make means unbiased for standard normal Z.

    Squared errors are heavy-tailed: plain paths often miss the rare large ones that hold much of
    the risk, and then understate both it and its standard error. So half of the paths, at random,
    have their four slowest modes doubled. No weight exceeds 2.
    """
    basis = cosine_basis(cells, 4)
    z = rng.standard_normal((n, cells))
    z += (rng.random((n, 1)) < 0.5) * (z @ basis) @ basis.T
    density_ratio = np.exp(3 / 8 * np.sum((z @ basis) ** 2, axis=1)) / 2 ** basis.shape[1]
    return z, 2 / (1 + density_ratio)


class _Whole(Moments):
    """The moments of all blocks as one array."""

    values = np.empty(0)

    def add(self, values: Array) -> None:
        self.values = np.concatenate([self.values, values])
        self.mean, self.squares = float(self.values.mean()), float(self.values.var())

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self.squares) / np.sqrt(max(len(self.values) - 1, 1)))


class _PathTally(Tally):
    """Needs no test paths for a squared error that is known exactly."""

    def __init__(self, target: "FunctionalTarget", estimate: Any, metrics: Sequence[str]) -> None:
        losses, self._exact = target.losses(metrics), target.exact_error(estimate)
        squared = ["test_error", *(name for name in metrics if _exponent(name) == 2)]
        self._known = [] if self._exact is None else squared
        super().__init__(target, estimate, {k: losses[k] for k in losses if k not in self._known})
        self.means = {column: _Whole() for column in self.losses}

    def columns(self) -> Columns:
        columns = super().columns() | {"exact_loss": self._exact is not None}
        for column in self._known:
            columns |= {column: self._exact, f"{column}_se": 0.0}
        return columns


class FunctionalTarget(PointKind):
    """The model Y = m(W) + noise, with W observed through a covariate on `dimension` cells.

    It reads from a functional `value(w)` and, where it has them:

    - the options of `Design`;
    - `of_covariate`: True if `value` takes the observed paths in place of the Brownian ones;
    - `mean` and `variance` of the values;
    - `ridges(order)`: that order's kernel, or None where it is 0.
    """

    name = "functional"
    key = "functionals"
    truths = FUNCTIONALS
    methods = METHODS
    arguments = ("paths", "y")
    dimensions = (32,)
    shared = networks.SHARED
    columns = (*Kind.columns, "zero_error")
    diagnostics = ("bandwidth", *networks.COLUMNS)
    dimension_name = "grid cell"
    dimension_symbol = "N"

    @classmethod
    def metric(cls, name: str) -> Metric:
        if name == cls.loss.name:
            return cls.loss
        p = _exponent(name)
        return Metric(name, "mean absolute error" + ("" if p == 1 else f" to the power {p:g}"))

    def __init__(self, functional: Any, dimension: int | None = None) -> None:
        if not callable(getattr(functional, "value", None)):
            raise ValueError(f"{type(functional).__name__} needs a method value(paths)")
        options = {k: getattr(functional, k) for k in Design.model_fields if hasattr(functional, k)}
        if dimension is not None and options.setdefault("dimension", dimension) != dimension:
            raise ValueError(f"the functional has {options['dimension']} cells, not {dimension}")
        self.design = Design(**options)
        super().__init__(functional, self.design.dimension)
        self.block = min(2**19 // self.dimension, 2**13)

    def check_metrics(self, metrics: Sequence[str]) -> None:
        for name in metrics:
            self.metric(name)

    def metric_loss(self, name: str) -> Loss:
        p = _exponent(name)
        return lambda values, truth: np.abs(values - truth) ** p

    def draw(self, n: int, rng: Generator) -> Sample:
        """Draw the observed paths (n, N + 1) and their responses (n,)."""
        _, paths, values = self.simulate(n, rng)
        design, (_, variance) = self.design, self.moments
        return paths, values + design.noise_ratio * np.sqrt(variance) * design.unit_noise(n, rng)

    def test_points(self, n: int, rng: Generator) -> Points:
        z, weights = weighted_increments(self.block, self.dimension, rng)
        paths, values = self.observe(z, rng)
        return Points(paths[:n], values[:n], weights[:n])

    def tally(self, estimate: Any, metrics: Sequence[str]) -> Tally:
        return _PathTally(self, estimate, metrics)

    def baselines(self, blocks: Iterable[Points]) -> dict[str, float]:
        mean, variance = self.moments
        return {"zero": mean**2 + variance, "constant": variance}

    def curves(self) -> dict[str, tuple[Array, Array]]:
        if not self.has_kernels:
            return {}
        kernels = {
            "Kernel of order 1": self.kernel(1),
            "Kernel of order 2, on the diagonal": self.kernel(2).diagonal(),
        }
        return {title: (midpoints(self.dimension), f) for title, f in kernels.items() if f.any()}

    def stated(self) -> Iterator[ArrayLike]:
        """An exact error rests on the mean, the variance and the kernels."""
        from simstudy.chaos.method import MAX_ORDERS

        if self.has_kernels:
            yield self.moments
            for order in range(1, MAX_ORDERS + 1):
                yield from self.ridges(order)

    def problems(self, rng: Generator) -> list[str]:
        from simstudy.chaos.checks import problems

        try:
            return list(problems(self, rng))
        except Exception as error:
            return [f"{type(error).__name__}: {error}"]

    def simulate(self, n: int, rng: Generator) -> tuple[Array, Paths, Array]:
        """Draw the increments Z (n, N), the observed paths (n, N + 1) and the values of m (n,)."""
        z = rng.standard_normal((n, self.dimension))
        return z, *self.observe(z, rng)

    def observe(self, z: Array, rng: Generator) -> tuple[Paths, Array]:
        """Give the observed paths and the values of m for the increments Z."""
        w = brownian_paths(z)
        covariate = self.design.covariate
        x = covariate.observe(w, rng)
        argument = x if getattr(self.truth, "of_covariate", False) else w
        values = np.empty(len(z))
        for rows in blocks(len(z), 2**15 // self.dimension):
            values[rows] = self.value(argument[rows])
        return Paths.of(x, covariate), values

    def value(self, paths: Array) -> Array:
        # A copy, so that a functional that works in place cannot change the sample.
        return checked(self.truth.value(paths.copy()), (len(paths),), "value()").copy()

    def moment(self, name: str) -> float | None:
        value = getattr(self.truth, name, None)
        return None if value is None else float(value() if callable(value) else value)

    @cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and variance of m: as stated, or else from paths that are always the same."""
        mean, variance = self.moment("mean"), self.moment("variance")
        if mean is None or variance is None:
            rng = np.random.default_rng(0)
            count = 2**17 // self.block
            values = np.concatenate([self.simulate(self.block, rng)[2] for _ in range(count)])
            mean = float(values.mean()) if mean is None else mean
            variance = float(values.var()) if variance is None else variance
        if not (np.isfinite(mean) and 0 <= variance < np.inf):
            raise ValueError(f"the functional has mean {mean:g} and variance {variance:g}")
        return mean, variance

    @cached_property
    def has_kernels(self) -> bool:
        """Whether the whole chaos expansion is known exactly."""
        names = ("ridges", "mean", "variance")
        return all(getattr(self.truth, name, None) is not None for name in names)

    def ridges(self, order: int) -> Ridges:
        """Give the kernel of one order; a zero kernel is one ridge of weight 0."""
        ridges = self.truth.ridges(order)
        if ridges is None:
            return np.zeros(1), np.zeros((1, self.dimension))
        weights, directions = (np.asarray(part, dtype=float) for part in ridges)
        if weights.ndim != 1 or directions.shape != (len(weights), self.dimension):
            raise ValueError(
                f"ridges({order}) must return weights (K,) and directions (K, {self.dimension}), "
                f"not {weights.shape} and {directions.shape}"
            )
        return weights, directions

    def kernel(self, order: int) -> Array:
        """Give the cell averages of f_1, shape (N,), or of f_2, shape (N, N)."""
        weights, directions = self.ridges(order)
        tensor = weights @ directions if order == 1 else (directions.T * weights) @ directions
        return tensor * self.dimension ** (order / 2)

    def exact_error(self, estimate: Any) -> float | None:
        """Give E (estimate - m)^2 by the Ito isometry, or None where that does not apply.

        It applies to a chaos expansion in the very Brownian motion that drives a known expansion.
        """
        covariate = self.design.covariate
        if not (
            type(estimate) is ChaosEstimate
            and self.has_kernels
            and covariate.exact
            and (estimate.covariate, estimate.cells) == (covariate, self.dimension)
        ):
            return None
        mean, variance = self.moments
        error = (estimate.mean - mean) ** 2 + variance
        for order in estimate.kernels:
            error += estimate.variance(order) - 2 * estimate.covariance(order, *self.ridges(order))
        if not -1e-9 * variance <= error < np.inf:
            raise ValueError(
                f"the exact error is {error:g}: an overflow, or kernels that are not m's"
            )
        return max(error, 0.0)
