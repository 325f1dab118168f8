"""Confidence intervals from replicates. Replicates run along the last axis, and NaN marks a gap."""

from typing import NamedTuple

import numpy as np

from simstudy.contracts import Array

LEVEL = 0.95


class Interval(NamedTuple):
    """An estimate with its bounds, which are NaN where there are too few replicates."""

    value: Array
    low: Array
    high: Array


class Paired(NamedTuple):
    """Errors a against errors b, on the replicates that both have."""

    pairs: Array
    difference: Interval
    ratio: Interval
    log_variance: Array
    """The variance of the ratio's logarithm, by the jackknife."""
    log_bias: Array
    """The bias of the ratio's logarithm, by the jackknife."""


def t_quantile(degrees: Array) -> Array:
    """The half-width of a t interval in standard errors; NaN without degrees of freedom."""
    if not np.any(degrees > 0):
        return np.full(np.shape(degrees), np.nan)
    from scipy.special import stdtrit  # A study with one replicate never pays for this import.

    return stdtrit(np.where(degrees > 0, degrees, np.nan), (1 + LEVEL) / 2)


@np.errstate(all="ignore")
def paired(a: Array, b: Array) -> Paired:
    """The paired t interval for E a - E b, and Fieller's interval for E a / E b."""
    both = np.isfinite(a) & np.isfinite(b)
    n = both.sum(axis=-1)

    def mean(x: Array) -> Array:
        return np.where(both, x, 0).sum(axis=-1) / n

    def covariance_of_means(x: Array, y: Array) -> Array:
        return mean((x - mean(x)[..., None]) * (y - mean(y)[..., None])) / (n - 1)

    t = t_quantile(n - 1)
    difference = mean(a - b)
    half = t * np.sqrt(covariance_of_means(a - b, a - b))

    # Scaled to mean 1, the errors give the ratio's interval as a factor on its estimate.
    ratio = mean(a) / mean(b)
    u, v = a / mean(a)[..., None], b / mean(b)[..., None]
    vv, ww = covariance_of_means(v, v), covariance_of_means(u - v, u - v)
    low, high = _fieller(t**2 * ww, t**2 * covariance_of_means(u - v, v), t**2 * vv)
    # How the ratio's logarithm moves when one replicate is left out.
    moves = np.log((n[..., None] - u) / (n[..., None] - v))
    return Paired(
        n,
        Interval(difference, difference - half, difference + half),
        Interval(ratio, ratio * low, ratio * high),
        log_variance=(n - 1) ** 2 * covariance_of_means(moves, moves),
        log_bias=(n - 1) * mean(moves),
    )


def _fieller(ww: Array, wv: Array, vv: Array) -> tuple[Array, Array]:
    """Enclose the factors r >= 0 for which the t test accepts E(u - r v) = 0.

    With w = u - v and r = 1 + s, that is s^2 <= ww - 2 s wv + s^2 vv, where the arguments are
    covariances of means times t^2. For vv >= 1 the denominator cannot be told from 0, and the set
    has no upper end.
    """
    root = np.sqrt(wv**2 + (1 - vv) * ww)
    first, second = 1 + (-wv - root) / (1 - vv), 1 + (-wv + root) / (1 - vv)
    unbounded = vv >= 1
    accepts_zero = ww + 2 * wv + vv >= 1
    return np.where(accepts_zero, 0.0, first), np.where(unbounded, np.inf, second)


@np.errstate(all="ignore")
def log_contrast(
    weights: Array, logs: Array, variances: Array, biases: Array, n: Array
) -> Interval:
    """The weighted sum of independent logarithms of means, each from n replicates.

    The interval is Welch's. The logarithm of a mean is biased, and over many terms the bias does
    not average out as the noise does, so the interval is stretched to allow for it. Terms of
    weight 0 are left out.
    """

    def total(terms: Array) -> Array:
        return np.where(weights != 0, terms, 0).sum(axis=-1)

    value, bias = total(weights * logs), total(weights * biases)
    shares = weights**2 * variances
    variance = total(shares)
    degrees = variance**2 / total(shares**2 / (n - 1))
    half = np.where(variance == 0, 0, t_quantile(degrees) * np.sqrt(variance))
    return Interval(value, value - half - np.maximum(bias, 0), value + half - np.minimum(bias, 0))


@np.errstate(all="ignore")
def slope(sizes: Array, risks: Array, standard_errors: Array, n: Array) -> Interval:
    """The least-squares slope of log risk on log size, over the sizes with a positive risk.

    The interval holds Monte Carlo error alone: it is for the slope that the true risks have at
    these sizes, whether or not they lie on a line.
    """
    usable = np.isfinite(risks) & (risks > 0)
    x = np.where(usable, np.log(sizes), 0)
    x = np.where(usable, x - x.sum(axis=-1, keepdims=True) / usable.sum(axis=-1, keepdims=True), 0)
    variances = (standard_errors / risks) ** 2
    weights = x / (x**2).sum(axis=-1, keepdims=True)
    return log_contrast(weights, np.log(risks), variances, -variances / 2, n)


@np.errstate(all="ignore")
def geometric_mean_ratio(comparison: Paired) -> Interval:
    """The geometric mean of the positive ratios along the last axis, of independent settings."""
    usable = has_logarithm(comparison.ratio.value)
    logs = log_contrast(
        usable / usable.sum(axis=-1, keepdims=True),
        np.log(comparison.ratio.value),
        comparison.log_variance,
        comparison.log_bias,
        comparison.pairs,
    )
    return Interval(*map(np.exp, logs))


def has_logarithm(x: Array) -> Array:
    return np.isfinite(x) & (x > 0)


def least_squares(x: Array, y: Array) -> tuple[float, float]:
    """The intercept and slope of y on x; NaN if x does not vary."""
    if len(x) < 2 or np.ptp(x) == 0:
        return np.nan, np.nan
    centred = x - x.mean()
    gradient = centred @ (y - y.mean()) / (centred @ centred)
    return y.mean() - gradient * x.mean(), gradient
