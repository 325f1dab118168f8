"""Gaussian priors on a curve's coefficients, averaged over their size and smoothness.

A curve's k-th coefficient has variance size * spectrum[k]. The likelihood of the coefficients c is
taken as exp(score . c - c . information . c / 2), so every Bayes factor has a closed form.
"""

import math

import numpy as np

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey.grid import WAVES
from simstudy.numerics.compiled import kernel

SIZES = 10.0 ** np.arange(-3.5, 2.6, 0.25)
"""Prior variances of a curve's first coefficient."""
# Broad, with its mode where a curve moves the density by about a fifth.
_LOG_SIZE_PRIOR = -np.abs(np.log10(SIZES) + 1.5) * 0.7
_LOG_SIZE_PRIOR -= np.logaddexp.reduce(_LOG_SIZE_PRIOR)

# (power, corner): flat up to the corner, then falling as k^-power. Power 2 is Brownian motion.
_SHAPES = [(2, 0.5), (3, 0.5), (4, 1), (7, 0.5), (20, 3), (4, 3), (8, 3), (8, 8), (8, 24)]
_FREQUENCIES = np.arange(1, WAVES + 1)
SPECTRA = np.array(
    [((1 + (_FREQUENCIES / c) ** 2) / (1 + c**-2.0)) ** (-p / 2) for p, c in _SHAPES]
)
FLAT = np.ones((1, 256))
"""The one spectrum of coefficients that have no order, such as a weight for each coordinate."""
LEAST_VARIANCE = 1e-12
_ONE = np.ones(1)
_NEGLIGIBLE = -12.0
_SUMS = {"reassoc", "contract"}


@kernel
def average(log_factors: Array) -> float:
    """Give the log of the prior mean of Bayes factors (spectra, sizes); leave their weights."""
    top, total = -np.inf, 0.0
    for s in range(len(log_factors)):
        for t in range(len(SIZES)):
            log_factors[s, t] += _LOG_SIZE_PRIOR[t]
            top = max(top, log_factors[s, t])
    weights = log_factors.reshape(-1)
    for i in range(len(weights)):
        weights[i] = math.exp(weights[i] - top) if weights[i] - top > _NEGLIGIBLE else 0.0
        total += weights[i]
    for i in range(len(weights)):
        weights[i] /= total
    return top + math.log(total / len(log_factors))


@kernel(fastmath=_SUMS, error_model="numpy")
def _tridiagonal(score: Array, information: Array, spectrum: Array) -> tuple[Array, Array]:
    """Whiten by the spectrum, and rotate so that the information is tridiagonal (Householder).

    Returns its diagonal, and the squares of the entries that lead to each: the first is the
    score, which now lies along the first axis.
    """
    k = len(score)
    a, v, p = np.empty((k, k)), np.empty(k), np.empty(k)
    for i in range(k):
        p[i] = math.sqrt(spectrum[i])
    for i in range(k):  # reversed, so that the part still to do always begins at 0
        v[k - 1 - i] = p[i] * score[i]
        for j in range(k):
            a[k - 1 - i, k - 1 - j] = p[i] * information[i, j] * p[j]
    diagonal, links = np.empty(k), np.zeros(k)
    for step in range(k):
        m, square = k - step, 0.0
        for i in range(m):
            square += v[i] * v[i]
        links[step] = square
        if square > 1e-200:
            length = math.copysign(math.sqrt(square), v[m - 1])
            v[m - 1] += length
            scale, along = 1 / (length * v[m - 1]), 0.0
            for i in range(m):
                total = 0.0
                for j in range(m):
                    total += a[i, j] * v[j]
                p[i] = scale * total
                along += p[i] * v[i]
            for i in range(m):
                p[i] -= scale * along / 2 * v[i]
            for i in range(m):
                vi, pi = v[i], p[i]
                for j in range(m):
                    a[i, j] -= vi * p[j] + pi * v[j]
        diagonal[step] = a[m - 1, m - 1]
        for i in range(m - 1):
            v[i] = a[m - 1, i]
    return diagonal, links


@kernel(error_model="numpy")
def log_factors(score: Array, information: Array, spectrum: Array, sizes: Array) -> Array:
    """Give the log Bayes factors of N(0, size * diag(spectrum)) against 0, for each size."""
    diagonal, links = _tridiagonal(score, information, spectrum)
    count = len(sizes)
    fits, products, logs = np.zeros(count), np.ones(count), np.zeros(count)
    for i in range(len(diagonal) - 1, -1, -1):  # a continued fraction, whose pivots are >= 1
        for t in range(count):
            pivot = max(1 + sizes[t] * (diagonal[i] - fits[t]), 1.0)
            fits[t] = sizes[t] * links[i] / pivot
            products[t] *= pivot
        if i % 12 == 0:  # before the determinant can overflow
            for t in range(count):
                logs[t], products[t] = logs[t] + math.log(products[t]), 1.0
    for t in range(count):
        logs[t] = (fits[t] - logs[t]) / 2
    return logs


@kernel(error_model="numpy")
def tuned_variances(
    score: Array, information: Array, smooth: bool, cost: float
) -> tuple[Array, float]:
    """Find the one Gaussian prior that shrinks as the whole family does on average.

    The family holds the zero curve too, with prior log odds of `cost` in its favour. Returns the
    variances, and the log Bayes factor of the rest of the family against the zero curve.
    """
    k, spectra = len(score), SPECTRA if smooth else FLAT
    weights = np.empty((len(spectra), len(SIZES)))
    for s in range(len(spectra)):
        seen = k  # waves that even the largest size leaves at 0 need no arithmetic
        while (
            seen > 1 and SIZES[-1] * spectra[s, seen - 1] * information[seen - 1, seen - 1] < 0.01
        ):
            seen -= 1
        logs = log_factors(score[:seen], information, spectra[s], SIZES)
        for t in range(len(SIZES)):
            weights[s, t] = logs[t]
    factor = average(weights)
    absent = 1 / (1 + math.exp(min(factor - cost, 700.0)))
    variances, totals = np.zeros(k), np.full(k, absent)
    for s in range(len(spectra)):
        for t in range(len(SIZES)):
            weight = (1 - absent) * weights[s, t]
            for i in range(k if weight else 0):
                variance = SIZES[t] * spectra[s, i]
                shrunk = weight / (1 + variance * max(information[i, i], 0.0))
                variances[i] += shrunk * variance
                totals[i] += shrunk
    for i in range(k):
        variances[i] = max(variances[i] / totals[i], LEAST_VARIANCE)
    return variances, factor


@kernel
def retune(
    information: Array,
    gradient: Array,
    coefficients: Array,
    variances: Array,
    ends: Array,
    smooth: Array,
    costs: Array,
) -> tuple[Array, Array]:
    """Tune the variances of each term in turn, given the others. Term c ends before ends[c].

    Returns each term's log Bayes factor, and what the evidence gains when its one prior is
    replaced by the whole family.
    """
    size = len(variances)
    covariance = np.linalg.inv(_with_prior(information, variances, 1.0))
    pull = np.dot(information, coefficients)
    for i in range(size):
        pull[i] += gradient[i]
    mean = np.dot(covariance, pull)
    factors, corrections = np.empty(len(ends)), np.empty(len(ends))
    for c in range(len(ends)):
        start, end = ends[c - 1] if c else 0, ends[c]
        k = end - start
        # Dividing the term's prior out of its marginal posterior leaves its likelihood.
        own = covariance[start:end, start:end].copy()
        precision = np.linalg.inv(own)
        score = np.dot(precision, mean[start:end])
        alone = _with_prior(precision, variances[start:end], -1.0)
        tuned, factors[c] = tuned_variances(score, alone, smooth[c], costs[c])
        odds = factors[c] - costs[c]
        family = max(odds, 0.0) + math.log1p(math.exp(-abs(odds)))
        corrections[c] = family - log_factors(score, alone, tuned, _ONE)[0]
        for i in range(k):
            variances[start + i] = tuned[i]
        if end < size:  # the later terms see this one's new posterior
            updated = np.linalg.inv(_with_prior(alone, tuned, 1.0))
            shift = np.dot(updated, score)
            for i in range(k):
                shift[i] -= mean[start + i]
                for j in range(k):
                    updated[i, j] -= own[i, j]
            gain = np.dot(covariance[end:, start:end].copy(), precision)
            moved, change = np.dot(gain, shift), np.dot(np.dot(gain, updated), gain.T)
            for i in range(size - end):
                mean[end + i] += moved[i]
                for j in range(size - end):
                    covariance[end + i, end + j] += change[i, j]
    return factors, corrections


@kernel
def _with_prior(information: Array, variances: Array, sign: float) -> Array:
    """Add a prior's precision, or take it away."""
    total = information.copy()
    for i in range(len(total)):
        total[i, i] += sign / variances[i]
    return total
