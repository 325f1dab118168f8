"""Confidence intervals from replicates. Replicates run along the last axis, and NaN marks a gap.

Losses are skewed: a few replicates that miss the rare large ones give too low a mean and too small
a standard error at once. So each interval is a t interval that is stretched on the side where its
method's true risk would then lie.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from simstudy.contracts import Array

LEVEL = 0.95


class Interval(NamedTuple):
    """An estimate with its bounds, which are NaN where there are too few replicates."""

    value: Array
    low: Array
    high: Array

    def at(self, *index: Any) -> "Interval":
        """The estimates and bounds at this index of the arrays."""
        return Interval(self.value[index], self.low[index], self.high[index])


def t_quantile(degrees: Array) -> Array:
    """The half-width of a t interval in standard errors; NaN without degrees of freedom."""
    if not np.any(degrees > 0):
        return np.full(np.shape(degrees), np.nan)
    from scipy.special import stdtrit  # A study with one replicate never pays for this import.

    return stdtrit(np.where(degrees > 0, degrees, np.nan), (1 + LEVEL) / 2)


@np.errstate(all="ignore")
def stretch(mean: Array, se: Array, n: Array, least: Array) -> Array:
    """The share by which to widen the upper side of a t interval for the mean of n losses.

    Losses that cannot be negative are skewed if they vary widely, and their coefficient of
    variation shows this in far fewer replicates than their third moment does. The constants were
    chosen on lognormal errors, as the narrowest that cover; benchmarks/intervals.py tries others.
    """
    cv4 = (n * (se / mean) ** 2) ** 2  # The coefficient of variation, to the fourth power.
    return np.where((least >= 0) & (cv4 > 0), 10 / (1 + 0.25 / cv4) / n ** (2 / 3), 0.0)


def mean_interval(mean: Array, se: Array, n: Array, least: Array) -> Interval:
    """For the mean of n losses, of which `least` is the smallest."""
    half = t_quantile(n - 1) * se
    low = np.where(least >= 0, np.maximum(mean - half, 0), mean - half)
    return Interval(mean, low, mean + half * (1 + stretch(mean, se, n, least)))


class Paired(NamedTuple):
    """Two sets of losses, a and b, on the replicates that both have."""

    pairs: Array
    """The number of those replicates."""
    a: Array
    b: Array
    """The two means."""
    stretch_a: Array
    stretch_b: Array
    variance: Array
    """The variance of the means' difference."""
    log_variance: Array
    log_bias: Array
    """The variance and the bias of the logarithm of the means' ratio, by the jackknife."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, a: Array, b: Array) -> Self:
        both = np.isfinite(a) & np.isfinite(b)
        n = both.sum(axis=-1)

        def centre(x: Array) -> tuple[Array, Array]:
            """The mean over the pairs, and the deviations from it, which are 0 outside them."""
            mean = x.sum(axis=-1, where=both) / n
            return mean, np.where(both, x - mean[..., None], 0)

        def variance_of_mean(deviations: Array) -> Array:
            return np.einsum("...i,...i", deviations, deviations) / (n * (n - 1))

        def stretch_of(x: Array, mean: Array, deviations: Array) -> Array:
            least = x.min(axis=-1, where=both, initial=0)
            return stretch(mean, np.sqrt(variance_of_mean(deviations)), n, least)

        a, b = np.broadcast_arrays(a, b)
        mean_a, deviations_a = centre(a)
        mean_b, deviations_b = centre(b)
        # To leave one replicate out multiplies a mean by this, over n - 1.
        others = (n - 1)[..., None]
        factor_a = others - deviations_a / mean_a[..., None]
        factor_b = others - deviations_b / mean_b[..., None]
        mean_shift, shifts = centre(np.log(factor_a / factor_b))
        return cls(
            pairs=n,
            a=mean_a,
            b=mean_b,
            stretch_a=stretch_of(a, mean_a, deviations_a),
            stretch_b=stretch_of(b, mean_b, deviations_b),
            variance=variance_of_mean(deviations_a - deviations_b),
            log_variance=(n - 1) ** 2 * variance_of_mean(shifts),
            log_bias=(n - 1) * mean_shift,
        )

    def difference(self) -> Interval:
        """For E a - E b, from the paired t interval."""
        value = self.a - self.b
        half = t_quantile(self.pairs - 1) * np.sqrt(self.variance)
        low, high = value - half * (1 + self.stretch_b), value + half * (1 + self.stretch_a)
        return Interval(value, low, high)

    @np.errstate(all="ignore")
    def ratio(self) -> Interval:
        """For E a / E b, from the t interval of its logarithm. Negative means have no ratio."""
        # A ratio is the geometric mean of itself alone.
        _, low, high = geometric_mean_ratio(Paired(*(np.asarray(x)[..., None] for x in self)))
        has_ratio = (self.a >= 0) & (self.b >= 0)
        return Interval(np.where(has_ratio, self.a / self.b, np.nan), low, high)


class Logs(NamedTuple):
    """Independent logarithms of means, along the last axis, each from n replicates."""

    value: Array
    variance: Array
    bias: Array
    n: Array
    below: Array
    above: Array
    """The stretch of the lower and of the upper side of each one's own interval."""


@np.errstate(all="ignore")
def welch(weights: Array, variances: Array, n: Array) -> tuple[Array, Array]:
    """The variance of a weighted sum along the last axis, and its degrees of freedom."""
    shares = np.where(weights != 0, weights**2 * variances, 0)
    variance = shares.sum(axis=-1)
    return variance, variance**2 / np.where(weights != 0, shares**2 / (n - 1), 0).sum(axis=-1)


@np.errstate(all="ignore")
def log_contrast(weights: Array, logs: Logs) -> Interval:
    """A weighted sum of logarithms, from Welch's interval. Terms of weight 0 are left out.

    The logarithm of a mean is biased, and over many terms the bias does not average out as the
    noise does, so the interval allows for it. A term's stretch counts as its skewness would: with
    its share of the variance, to the power 3/2.
    """

    def total(terms: Array) -> Array:
        return np.where(weights != 0, terms, 0).sum(axis=-1)

    value, bias = total(weights * logs.value), total(weights * logs.bias)
    variance, degrees = welch(weights, logs.variance, logs.n)
    half = np.where(variance == 0, 0, t_quantile(degrees) * np.sqrt(variance))
    influence = np.nan_to_num(weights**2 * logs.variance / variance[..., None]) ** 1.5
    below = total(influence * np.where(weights > 0, logs.below, logs.above))
    above = total(influence * np.where(weights > 0, logs.above, logs.below))
    low = value - half * (1 + below) - np.maximum(bias, 0)
    return Interval(value, low, value + half * (1 + above) - np.minimum(bias, 0))


@np.errstate(all="ignore")
def slope(sizes: Array, risks: Array, se: Array, n: Array, least: Array) -> Interval:
    """The least-squares slope of log risk on log size, over the sizes with a positive risk.

    The interval holds Monte Carlo error alone: it is for the slope that the true risks have at
    these sizes, whether or not they lie on a line.
    """
    usable = has_logarithm(risks)
    x = np.where(usable, np.log(sizes), 0)
    mean_x = x.sum(axis=-1, keepdims=True) / usable.sum(axis=-1, keepdims=True)
    x = np.where(usable, x - mean_x, 0)
    variances, above = (se / risks) ** 2, stretch(risks, se, n, least)
    logs = Logs(np.log(risks), variances, -variances / 2, n, np.zeros_like(above), above)
    return log_contrast(x / (x**2).sum(axis=-1, keepdims=True), logs)


@np.errstate(all="ignore")
def geometric_mean_ratio(paired: Paired) -> Interval:
    """The geometric mean of the positive ratios along the last axis, of independent settings."""
    usable = has_logarithm(paired.a) & has_logarithm(paired.b)
    logs = Logs(
        np.log(paired.a / paired.b),
        paired.log_variance,
        paired.log_bias,
        paired.pairs,
        paired.stretch_b,
        paired.stretch_a,
    )
    contrast = log_contrast(usable / usable.sum(axis=-1, keepdims=True), logs)
    return Interval(*map(np.exp, contrast))


def has_logarithm(x: Array) -> Array:
    return np.isfinite(x) & (x > 0)


def least_squares(x: Array, y: Array) -> tuple[float, float]:
    """The intercept and slope of y on x; NaN if x does not vary."""
    if len(x) < 2 or np.ptp(x) == 0:
        return np.nan, np.nan
    centred = x - x.mean()
    gradient = centred @ (y - y.mean()) / (centred @ centred)
    return y.mean() - gradient * x.mean(), gradient
