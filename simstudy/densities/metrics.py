"""Losses that are integrals over the support, with f the truth and g the estimate.

Test points alone cannot give them: they never fall where f is 0, and 1/f is unbounded. So as many
points are drawn from the support's reference density r (uniform on the cube), and both sets count
as one sample from q = (f + r)/2. The weights f/q and r/q are then at most 2, and f/q, whose mean is
known, is a control variate (Owen and Zhou 2000, "Safe and effective importance sampling").
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, isfinite, nan, sqrt
from typing import Any, NamedTuple, Self

import numpy as np

from simstudy.contracts import Array, Columns
from simstudy.densities.truths.base import choose
from simstudy.scoring import Moments, PointKind, Points, Tail, Tally, checked, dot, loss_columns

COLLAPSED = 1e-4
"""An estimate whose standard deviation is below this share of the density's height is constant."""
HIDDEN = 0.1
"""An estimate's integrals are not trusted if this much of its mass is out of the points' reach."""
PROBES = 100
"""The draws from an estimate that look for such mass."""


def logs_of(density: Any, x: Array, values: Array, source: str) -> Array:
    """log |values| of a density at x, from its `log_pdf`, if it has one, where they underflow."""
    sizes = np.abs(values)
    with np.errstate(divide="ignore"):
        logs = np.log(sizes)
    faint = sizes < 1e-290
    if faint.any() and hasattr(density, "log_pdf"):
        own = np.asarray(density.log_pdf(x[faint]))
        zero = own == -inf
        own = checked(np.where(zero, 0, own), (int(faint.sum()),), f"{source}'s log_pdf")
        logs[faint] = np.where(zero, -inf, own)
    return logs


@dataclass(frozen=True, kw_only=True)
class DensityPoints(Points):
    """A block of points from f or from r."""

    from_truth: bool
    log_f: Array
    log_q: Array
    ratio: Array
    """f/q."""
    inverse_q: Array | None
    """None if q comes close to underflow anywhere in the block."""
    at: Callable[[Array], "DensityPoints"]
    """Gives the same for other points."""

    @classmethod
    def of(cls, x: Array, f: Array, log_f: Array, log_r: Array, **others: Any) -> Self:
        log_q = np.logaddexp(log_f, log_r) - np.log(2)
        return cls(
            x,
            f,
            log_f=log_f,
            log_q=log_q,
            ratio=np.exp(log_f - log_q),
            inverse_q=np.exp(-log_q) if log_q.min() > -600 else None,
            **others,
        )

    @property
    def control(self) -> Array:
        """f/q - 1, whose mean under q is 0."""
        return self.ratio - 1


class _Values:
    """An estimate g at a block of points."""

    def __init__(self, estimate: Any, points: DensityPoints, plain: Array) -> None:
        self._estimate, self._x, self.plain = estimate, points.x, plain
        if points.inverse_q is None:
            self.ratio = np.copysign(np.exp(self.log - points.log_q), plain)
        else:
            self.ratio = plain * points.inverse_q

    @cached_property
    def log(self) -> Array:
        return logs_of(self._estimate, self._x, self.plain, "the estimate")


def _kullback_leibler(f: DensityPoints, g: _Values) -> Array:
    # It is infinite where g <= 0 < f, but for places whose mass is lost in rounding: there an
    # estimate without log_pdf may have underflowed.
    log_g = np.where(g.plain < 0, -inf, g.log)
    counts = f.ratio > np.where(log_g == -inf, np.finfo(float).eps, 0)
    return np.where(counts, f.ratio * (f.log_f - log_g), 0.0) - f.ratio + np.maximum(g.ratio, 0.0)


class Integral(NamedTuple):
    label: str
    integrand: Callable[[DensityPoints, _Values], Array]
    """Of f and g, and divided by q."""


INTEGRALS = {
    "ise": Integral(
        "integrated squared error", lambda f, g: (g.plain - f.truth) * (g.ratio - f.ratio)
    ),
    "l1": Integral("L1 distance", lambda f, g: np.abs(g.ratio - f.ratio)),
    "hellinger": Integral(
        "squared Hellinger distance",
        lambda f, g: np.square(np.sqrt(np.maximum(g.ratio, 0.0)) - np.sqrt(f.ratio)) / 2,
    ),
    "kl": Integral("Kullback-Leibler divergence", _kullback_leibler),
    "mass": Integral("total mass", lambda f, g: g.ratio),
    "negative_mass": Integral("negative mass", lambda f, g: np.maximum(-g.ratio, 0.0)),
}


def integral_named(metric: str) -> str:
    """A metric's name in small letters; `mse` is the test error itself."""
    return choose(metric, ["mse", *INTEGRALS], "metric")


class _Stratum:
    """Sums over the points from one of the two densities."""

    def __init__(self, metrics: Sequence[str]) -> None:
        self.control = Moments()
        self.values = {metric: Moments() for metric in metrics}
        self.products = dict.fromkeys(metrics, 0.0)

    def covariance(self, metric: str) -> float:
        """The sum of products of the deviations of a metric's values and of the control."""
        values = self.values[metric]
        return self.products[metric] - values.count * values.mean * self.control.mean

    def residual_variance(self, metric: str, slope: float) -> float:
        """The variance of the mean of value - slope * control."""
        n = self.control.count
        squares = self.values[metric].squares
        squares += slope * (slope * self.control.squares - 2 * self.covariance(metric))
        return max(squares, 0.0) / (n * (n - 1)) if n > 1 else nan


class DensityTally(Tally):
    """The running test error of one estimate, its spread over `height` and its integrals."""

    def __init__(
        self, target: PointKind, estimate: Any, metrics: Sequence[str], height: float
    ) -> None:
        super().__init__(target, estimate, target.losses([]))
        self._names = {metric: integral_named(metric) for metric in metrics}
        self._height, self._values = height, Moments()
        self._strata = _Stratum(metrics), _Stratum(metrics)
        self._integrands = {metric: Tail() for metric in metrics}
        self._infinite: set[str] = set()
        self._mass = Moments()
        self._at: Callable[[Array], DensityPoints] | None = None

    def record(self, points: Points, values: Array) -> None:
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            if not isinstance(points, DensityPoints) or points.from_truth:
                super().record(points, values)
                self._values.add(values if self._height == 1 else values / self._height)
            if isinstance(points, DensityPoints):
                self._integrate(points, values)

    def _integrate(self, points: DensityPoints, plain: Array) -> None:
        g = _Values(self.estimate, points, plain)
        stratum, control = self._strata[points.from_truth], points.control
        stratum.control.add(control)
        self._mass.add(g.ratio)
        self._at = points.at
        for metric, name in self._names.items():
            if metric in self._infinite:
                continue
            values = INTEGRALS[name].integrand(points, g)
            stratum.values[metric].add(values)
            stratum.products[metric] += dot(values, control)
            self._integrands[metric].add(values)
            if not isfinite(stratum.values[metric].squares):
                self._infinite.add(metric)

    def columns(self) -> Columns:
        columns = super().columns() | {"collapsed": self._values.variance < COLLAPSED**2}
        for metric, tail in self._integrands.items():
            if metric in self._infinite:
                columns |= {metric: inf, f"{metric}_se": nan}
            else:
                columns |= loss_columns(metric, *self._estimate(metric), tail)
        if self._names and self._hides_mass():
            columns |= {
                f"{metric}_tail": inf for metric in self._names if metric not in self._infinite
            }
        return columns

    def _hides_mass(self) -> bool:
        """Whether mass that the points do not find lies in spikes that are too narrow for them.

        Only the estimate's own draws can tell that from mass which it does not have.
        """
        if self._mass.mean > 1 - HIDDEN or not self._at or not hasattr(self.estimate, "sample"):
            return False
        try:
            points = self._at(np.asarray(self.estimate.sample(PROBES, np.random.default_rng(0))))
            g = _Values(self.estimate, points, self.target.evaluate(self.estimate, points.x))
        except Exception:  # a study asks no estimate for draws, so it need not manage them
            return False
        return bool(np.count_nonzero(g.ratio > self._mass.count) > HIDDEN * PROBES)

    def _estimate(self, metric: str) -> tuple[float, float]:
        a, b = self._strata
        # The slope comes from both strata as one sample. Fitted within them, it is wild where f and
        # r hardly overlap, since the control is then all but constant in each.
        half, gap = a.control.count / 2, a.control.mean - b.control.mean
        spread = a.control.squares + b.control.squares + half * gap * gap
        covariance = a.covariance(metric) + b.covariance(metric)
        covariance += half * gap * (a.values[metric].mean - b.values[metric].mean)
        slope = covariance / spread if spread > 1e-20 * half else 0.0  # f = r needs no control
        value = sum(s.values[metric].mean - slope * s.control.mean for s in self._strata) / 2
        error = sqrt(sum(s.residual_variance(metric, slope) for s in self._strata)) / 2
        return value if self._names[metric] == "mass" else max(value, 0.0), error
