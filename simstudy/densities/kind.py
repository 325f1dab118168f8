"""Density estimation as a kind of study."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy import networks
from simstudy.contracts import Array, Density, Kind, Method, Metric, ReportOptions, Sample, Streams
from simstudy.densities import methods, truths
from simstudy.densities.cube import is_unit, unit_box
from simstudy.densities.metrics import (
    INTEGRALS,
    DensityPoints,
    DensityTally,
    integral_named,
    logs_of,
)
from simstudy.densities.support import Support
from simstudy.densities.truths.distributions import from_scipy
from simstudy.grids import views
from simstudy.numerics.arrays import inside
from simstudy.scikit import ScikitLearnMethod, estimator_type, transforms_first
from simstudy.scoring import Moments, PointKind, Points, Source, Tally, View, checked, off_zero

PILOT = 1000
"""Points that show where a density lies."""


@dataclass(frozen=True)
class _ScikitLearnDensity:
    model: Any

    def pdf(self, x: Array) -> Array:
        return np.exp(self.log_pdf(x))

    def log_pdf(self, x: Array) -> Array:
        return np.asarray(self.model.score_samples(x))


class DensityTarget(PointKind):
    """Any object with `pdf` and `sample`, behind checks of what it returns."""

    name = "density"
    key = "densities"
    version = 1
    truths = truths.BUILTIN
    methods = methods.BUILTIN
    arguments = ("x",)
    shared = networks.SHARED | {
        "calibration": "simstudy.densities.methods.kernel_method:CalibrationSource"
    }
    columns = (*Kind.columns, "zero_error")
    diagnostics = ("bandwidth", *networks.COLUMNS)
    report = ReportOptions(
        networks.SECTIONS,
        colours={"KDE": "#000000", "SD": "#1f5fc4", "FD": "#d1262b"},  # as in their paper
        robust_metrics=("l1", "hellinger"),
    )
    evaluates = "pdf"

    @classmethod
    def truth_class(cls, named: Any) -> Callable[..., Any]:
        return from_scipy(named)

    @classmethod
    def adapt(cls, estimator: Any) -> Method:
        name = type(estimator).__name__
        if estimator_type(estimator) == "outlier_detector":
            raise ValueError(f"{name} is an outlier detector: its scores are no log densities")
        if not hasattr(estimator, "score_samples"):
            raise ValueError(f"{name} has no score_samples, so it estimates no density")
        if transforms_first(estimator):
            raise ValueError(
                "a Pipeline gives the density of the transformed points, not of the sample. "
                "Write a method that multiplies it by the transformation's Jacobian"
            )
        return ScikitLearnMethod(estimator, cls.name, _ScikitLearnDensity)

    @classmethod
    def metric(cls, name: str) -> Metric:
        name = integral_named(name)
        if name == cls.loss.name:
            return cls.loss
        return Metric(name, INTEGRALS[name].label, None if name == "mass" else "lower")

    def __init__(self, density: Density, dimension: int) -> None:
        super().__init__(density, dimension)
        self.title = type(density).__name__
        for method in ("pdf", "sample"):
            if not callable(getattr(density, method, None)):
                raise ValueError(
                    f"{self.title} has no {method} method; "
                    "a density needs pdf(x) and sample(n, rng)"
                )
        self.bounds = self._read_support()
        """The declared support, as lower and upper ends of shape (2, d); None if there is none."""

    def _read_support(self) -> Array | None:
        support = getattr(self.truth, "support", None)
        if support is None:
            return None
        message = (
            f"{self.title}.support must be (low, high) with low < high, each a number or a list "
            f"of {self.dimension}, which may be infinite"
        )
        try:
            low, high = (np.broadcast_to(np.array(end, float), self.dimension) for end in support)
        except (TypeError, ValueError):
            raise ValueError(message) from None
        if not (low < high).all():
            raise ValueError(message)
        return np.array([low, high])

    @cached_property
    def pilot(self) -> Array:
        """A sample that is always the same."""
        return self.sample(PILOT, np.random.default_rng(0))

    @cached_property
    def box(self) -> Array:
        """The declared support; or else the unit cube if it holds the pilot, and otherwise R^d."""
        if self.bounds is not None:
            return self.bounds
        cube = unit_box(self.dimension)
        return cube if inside(self.pilot, cube).all() else np.where(cube, np.inf, -np.inf)

    @cached_property
    def _height(self) -> float:
        """The scale of the density's values: its mean on a bounded support, or else its median."""
        if np.isfinite(self.box).all():
            return float(np.exp(-np.log(self.box[1] - self.box[0]).sum()))
        return float(np.median(self.pdf(self.pilot)))

    def require_inside(self, x: Array) -> None:
        if self.bounds is not None and not inside(x, self.bounds).all():
            raise ValueError(
                f"{self.title}.sample drew points outside its declared support. Give the class an "
                "attribute `support = (low, high)` that holds them; the ends may be infinite"
            )

    def sample(self, n: int, rng: Generator) -> Array:
        x = checked(self.truth.sample(n, rng), (n, self.dimension), f"{self.title}.sample")
        return np.array(x, order="C")  # a copy: the density may use its buffer again

    def pdf(self, x: Array) -> Array:
        # Copies both ways: the density may write to its argument, or use its buffer again.
        values = checked(self.truth.pdf(x.copy()), (len(x),), f"{self.title}.pdf").copy()
        if (values < 0).any():
            raise ValueError(
                f"{self.title}.pdf returned negative values; it must give the density, not its log"
            )
        return values

    def log_pdf(self, x: Array) -> Array:
        return logs_of(self.truth, x, self.pdf(x), self.title)

    def check_metrics(self, metrics: Sequence[str]) -> None:
        """Refuse unknown metrics, and integrals over R^d of a formula for a part of it."""
        integrals = {*map(self.metric, metrics)} - {self.loss}
        if not integrals or self.bounds is not None or is_unit(self.box):
            return
        try:
            with np.errstate(all="ignore"):
                rng = np.random.default_rng(0)
                f, r = (
                    draw(4 * PILOT, rng).control for draw in self._pooled(lambda *_: rng).values()
                )
            if off_zero(f + r, 1):
                raise ValueError("its mass there is not 1")
        except ValueError as error:
            raise ValueError(
                f"{self.title} draws outside the unit cube, so the metrics integrate over all of "
                f"R^d, but {error}. Give the class an attribute `support = (low, high)`"
            ) from None

    def inform(self, method: Any) -> Any:
        """A method that asks is told the support. A cube that was only guessed is not told."""
        known = hasattr(method, "with_support") and (
            self.bounds is not None or not is_unit(self.box)
        )
        return method.with_support(self.box.copy()) if known else method

    def draw(self, n: int, rng: Generator) -> Sample:
        return (self.sample(n, rng),)

    def test_points(self, n: int, rng: Generator) -> Points:
        x = self.sample(n, rng)
        return Points(x, self.pdf(x))

    def sources(self, metrics: Sequence[str], streams: Streams) -> Mapping[str, Source]:
        """Integrals need as many points again, from the support's reference density."""
        return self._pooled(streams) if metrics else super().sources(metrics, streams)

    def _pooled(self, streams: Streams) -> dict[str, Callable[[int, Generator], DensityPoints]]:
        @cache
        def support() -> Support:
            return Support(self.box, self.sample(PILOT, streams("support", 0)))

        def pooled(x: Array, from_truth: bool) -> DensityPoints:
            self.require_inside(x)
            log_r = np.where(support().contains(x), support().log_pdf(x), -np.inf)
            f = self.pdf(x)
            log_f = logs_of(self.truth, x, f, self.title)
            return DensityPoints.of(x, f, log_f, log_r, from_truth=from_truth, at=at)

        def at(x: Array) -> DensityPoints:
            return pooled(x[support().contains(x)], False)

        return {
            "test": lambda n, rng: pooled(self.sample(n, rng), True),
            "metrics": lambda n, rng: pooled(support().sample(n, rng), False),
        }

    def tally(self, estimate: Any, metrics: Sequence[str]) -> Tally:
        return DensityTally(self, estimate, metrics, self._height)

    def baselines(self, blocks: Iterable[Points]) -> dict[str, float]:
        """E f(X)^2 is the test error of 0, and Var f(X) that of the best constant, E f(X)."""
        values, squares = Moments(), Moments()
        for points in blocks:
            values.add(points.truth)
            squares.add(np.square(points.truth))
        return {"zero": squares.mean, "constant": values.squares / values.count}

    def views(self) -> list[View]:
        return views(self.pilot, self.box, self.pdf)

    def prepare(self) -> None:
        _ = self._height

    def curves(self) -> dict[str, tuple[Array, Array]]:
        return getattr(self.truth, "report_curves", dict)()

    def problems(self, rng: Generator) -> list[str]:
        """Test the total mass, and the agreement of sampler and pdf."""
        from simstudy.densities.checks import problems  # loads scikit-learn

        return problems(self, rng)
