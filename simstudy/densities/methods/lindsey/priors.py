"""Gaussian priors on a curve's coefficients, averaged over their size and smoothness.

A curve's k-th coefficient has variance size * spectrum[k]. The likelihood of the coefficients c is
taken as exp(score . c - c . information . c / 2), so every Bayes factor has a closed form.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey.grid import WAVES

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
EDGE_SPECTRA = np.ones((1, 2))


def _average(log_factors: Array) -> tuple[Array, Array]:
    """Turn log Bayes factors (..., spectra, sizes) into their prior mean and posterior weights."""
    joint = log_factors + _LOG_SIZE_PRIOR - np.log(log_factors.shape[-2])
    top = joint.max(axis=(-2, -1), keepdims=True)
    weights = np.exp(joint - top)
    total = weights.sum(axis=(-2, -1), keepdims=True)
    return (top + np.log(total))[..., 0, 0], weights / total


def screening_factors(squares: Array, information: float) -> Array:
    """Give the log Bayes factors of m curves from their squared z-scores, shape (m, k)."""
    ratios = information * SIZES[:, None] * SPECTRA[:, None, : squares.shape[1]]
    fit = np.tensordot(squares, ratios / (1 + ratios), axes=(1, 2))
    return _average((fit - np.log1p(ratios).sum(axis=2)) / 2)[0]


def log_factor(score: Array, information: Array, variances: Array) -> float:
    """Give the log Bayes factor of N(0, diag(variances)) against a curve that is 0."""
    root = np.sqrt(variances)
    spread = np.eye(len(root)) + root[:, None] * information * root
    fit = (root * score) @ np.linalg.solve(spread, root * score)
    return float(fit - np.linalg.slogdet(spread)[1]) / 2


def tuned_variances(
    score: Array, information: Array, spectra: Array, cost: float
) -> tuple[Array, float]:
    """Find the one Gaussian prior that shrinks as the whole family does on average.

    The family holds the zero curve too, with prior log odds of `cost` in its favour. Returns the
    variances, and the log Bayes factor of the rest of the family against the zero curve.
    """
    log_factors = np.full((len(spectra), len(SIZES)), -np.inf)
    tried = _promising(score, information, spectra)
    roots = np.sqrt(spectra[tried])
    values, vectors = np.linalg.eigh(roots[:, :, None] * information * roots[:, None, :])
    ratios = SIZES[:, None] * np.maximum(values, 0)[:, None, :]
    squares = SIZES[:, None] * np.einsum("sk,skl->sl", roots * score, vectors)[:, None, :] ** 2
    log_factors[tried] = (squares / (1 + ratios) - np.log1p(ratios)).sum(axis=2) / 2
    factor, weights = _average(log_factors)

    variances = SIZES[:, None] * spectra[:, None, :]
    present, absent = expit(factor - cost), expit(cost - factor)
    shrunk = present * weights[:, :, None] / (1 + variances * np.maximum(information.diagonal(), 0))
    return (shrunk * variances).sum(axis=(0, 1)) / (shrunk.sum(axis=(0, 1)) + absent), float(factor)


def _promising(score: Array, information: Array, spectra: Array) -> Array:
    """Say which spectra deserve an eigendecomposition: all for a short curve, else the best few."""
    if len(score) <= 16:
        return np.arange(len(spectra))
    # Eliminating the slow waves first leaves nearly independent tests of the faster ones.
    ridge = 1e-3 * abs(information.diagonal().mean()) + 1e-3
    root = np.linalg.cholesky(information + ridge * np.eye(len(score)))
    squares = solve_triangular(root, score, lower=True, check_finite=False) ** 2
    ratios = SIZES[:, None] * spectra[:, None, :] * root.diagonal() ** 2
    rough = (squares * ratios / (1 + ratios) - np.log1p(ratios)).sum(axis=2) / 2
    rough = (rough + _LOG_SIZE_PRIOR).max(axis=1)
    best = np.argsort(-rough, kind="stable")[:3]
    return best[rough[best] > rough.max() - 8]
