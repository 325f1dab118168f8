"""Regression on paths as a kind of study."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy import networks
from simstudy.chaos import FUNCTIONALS, METHODS
from simstudy.chaos.estimate import ChaosEstimate
from simstudy.chaos.functionals import Design, Ridges
from simstudy.chaos.grid import brownian_paths, cosine_basis, midpoints
from simstudy.chaos.paths import Paths
from simstudy.contracts import Array, Columns, ReportOptions
from simstudy.numerics.arrays import blocks
from simstudy.regressions.responses import ResponseKind, attributes, exponent
from simstudy.scoring import Points, Tally, View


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


class _PathTally(Tally):
    """Needs no test paths for a squared error that is known exactly."""

    def __init__(self, target: "FunctionalTarget", estimate: Any, metrics: Sequence[str]) -> None:
        losses, self._exact = target.losses(metrics), target.exact_error(estimate)
        squared = ["test_error", *(name for name in metrics if exponent(name) == 2)]
        self._known = [] if self._exact is None else squared
        super().__init__(target, estimate, {k: losses[k] for k in losses if k not in self._known})

    def columns(self) -> Columns:
        columns = super().columns() | {"exact_loss": self._exact is not None}
        for column in self._known:
            columns |= {column: self._exact, f"{column}_se": 0.0}
        return columns


class FunctionalTarget(ResponseKind):
    """The model Y = m(W) + noise, with W observed through a covariate on `dimension` cells.

    It reads from a functional `value(w)` and, where it has them:

    - the options of `Design`;
    - `of_covariate`: True if `value` takes the observed paths in place of the Brownian ones;
    - `mean` and `variance` of the values;
    - `ridges(order)`: that order's kernel, or None where it is 0.
    """

    name = "functional"
    key = "functionals"
    version = 1
    truths = FUNCTIONALS
    methods = METHODS
    arguments = ("paths", "y")
    dimensions = (32,)
    shared = networks.SHARED
    diagnostics = ("bandwidth", *networks.COLUMNS)
    report = ReportOptions(networks.SECTIONS, robust_metrics=("l1",), point_symbol="t")
    dimension_name = "grid cell"
    dimension_symbol = "N"

    def __init__(self, functional: Any, dimension: int | None = None) -> None:
        options = attributes(functional, Design)
        if dimension is not None and options.setdefault("dimension", dimension) != dimension:
            raise ValueError(f"the functional has {options['dimension']} cells, not {dimension}")
        self.design = Design(**options)
        super().__init__(functional, self.design.dimension)
        self.block = min(2**19 // self.dimension, 2**13)

    def noiseless(self, n: int, rng: Generator) -> tuple[Array, Array]:
        return self.observe(rng.standard_normal((n, self.dimension)), rng)

    def test_points(self, n: int, rng: Generator) -> Points:
        z, weights = weighted_increments(n, self.dimension, rng)
        return Points(*self.observe(z, rng), weights)

    def tally(self, estimate: Any, metrics: Sequence[str]) -> Tally:
        return _PathTally(self, estimate, metrics)

    def views(self) -> list[View]:
        """A typical path, with each of its two slowest modes moved through its range in turn."""
        steps = np.linspace(-3, 3, 61)
        typical = np.random.default_rng(0).normal(size=self.dimension)
        modes = cosine_basis(self.dimension, 2).T
        rest = typical - modes @ typical @ modes
        names = "Along W(1)", "Along the second cosine mode of dW"
        found = []
        for name, mode in zip(names, modes, strict=True):
            points = Points(*self.observe(rest + np.outer(steps, mode), np.random.default_rng(0)))
            found.append(View(f"{name}, through a typical path", steps, None, points))
        return found

    def curves(self) -> dict[str, tuple[Array, Array]]:
        if not self.has_kernels:
            return {}
        kernels = {
            "Kernel of order 1": self.kernel(1),
            "Kernel of order 2, on the diagonal": self.kernel(2).diagonal(),
        }
        return {title: (midpoints(self.dimension), f) for title, f in kernels.items() if f.any()}

    def prepare(self) -> None:
        """An exact error rests on the truth's mean and variance."""
        if self.has_kernels:
            _ = self.moments

    def find_problems(self, n: int, rng: Generator) -> Iterator[str]:
        from simstudy.chaos.checks import problems

        return problems(self, n, rng)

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
        for order in (chaoses := estimate.chaoses).orders:
            try:
                ridges = self.ridges(order)
            except OverflowError:  # a factorial, at an order in the hundreds
                return None
            error += chaoses.variance(order) - 2 * chaoses.covariance(order, *ridges)
        if not -1e-9 * variance <= error < np.inf:
            raise ValueError(
                f"the exact error is {error:g}: an overflow, or kernels that are not m's"
            )
        return max(error, 0.0)
