"""Losses that are integrals over the support, with f the truth and g the estimate.

Test points alone cannot give them: they never fall where f is 0, and 1/f is unbounded. So as many
points are drawn from the support's reference density r (uniform on the cube), and both sets count
as one sample from q = (f + r)/2. The weights f/q and r/q are then at most 2, and f/q, whose mean is
known, is a control variate (Owen and Zhou 2000, "Safe and effective importance sampling").
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, isfinite, nan, sqrt

import numpy as np

from simstudy.contracts import Array, Scalar
from simstudy.densities.moments import Moments, dot
from simstudy.densities.truths.base import choose


def _kullback_leibler(f: Array, g: Array) -> Array:
    # A difference of logs, since f/g may overflow. It is infinite where g <= 0 < f.
    g = np.maximum(g, 0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(f > 0, f * (np.log(f) - np.log(g)), 0.0) - f + g


INTEGRANDS: dict[str, Callable[[Array, Array], Array]] = {
    "ise": lambda f, g: np.square(g - f),
    "l1": lambda f, g: np.abs(g - f),
    "hellinger": lambda f, g: np.square(np.sqrt(np.maximum(g, 0.0)) - np.sqrt(f)) / 2,
    "kl": _kullback_leibler,
    "mass": lambda f, g: g,
    "negative_mass": lambda f, g: np.maximum(-g, 0.0),
}


def integrals_among(metrics: Sequence[str]) -> dict[str, str]:
    """Map each metric, as it was spelt, to its integrand's name; `mse` is the test error itself."""
    names = {metric: choose(metric, ["mse", *INTEGRANDS], "metric") for metric in metrics}
    return {metric: name for metric, name in names.items() if name != "mse"}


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


@dataclass(frozen=True)
class Points:
    """A block of points from f or from r, with the truth there."""

    x: Array
    f: Array
    from_truth: bool
    weights: Array | None = None
    """1/q, if integrals are wanted."""


class Integrals:
    """The running estimates of some integrals, for one estimate."""

    def __init__(self, names: dict[str, str]) -> None:
        self._names = names
        self._strata = _Stratum(list(names)), _Stratum(list(names))
        self._infinite: set[str] = set()

    def add(self, points: Points, g: Array) -> None:
        if points.weights is None:
            return
        stratum = self._strata[points.from_truth]
        control = points.f * points.weights - 1  # its mean under q is 0
        stratum.control.add(control)
        for metric, name in self._names.items():
            if metric in self._infinite:
                continue
            values = INTEGRANDS[name](points.f, g) * points.weights
            stratum.values[metric].add(values)
            stratum.products[metric] += dot(values, control)
            if not isfinite(stratum.values[metric].squares):
                self._infinite.add(metric)

    def columns(self) -> dict[str, Scalar]:
        columns: dict[str, Scalar] = {}
        for metric in self._names:
            result = (inf, nan) if metric in self._infinite else self._estimate(metric)
            columns[metric], columns[f"{metric}_se"] = result
        return columns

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
