"""Ridge regression on the signature of the path (t, X(t)), taken as linear between grid points."""

from collections.abc import Callable

import numpy as np

from simstudy.contracts import Array, Scalar
from simstudy.numerics.arrays import blocks

PENALTIES = 10 ** np.arange(-8, 2.25, 0.5)
"""On the squared coefficients of standardised terms, beside the mean squared residual."""


def terms(depth: int) -> int:
    return 2 ** (depth + 1) - 2


def signature(x: Array, depth: int) -> Array:
    """Map paths (n, N + 1) to their iterated integrals (terms, n), level by level.

    Within a level, bit j of a term's place is 1 if its j-th innermost integral is against X.
    """
    result = np.empty((terms(depth), len(x)))
    for rows in blocks(len(x), 2**16 >> depth):
        rises = np.diff(x[rows]).T
        levels = [np.zeros((2**k, rises.shape[1])) for k in range(1, depth + 1)]
        for rise in rises:
            # Chen's identity: multiply by the exponential of the step, in Horner's scheme.
            step = np.stack([np.full_like(rise, 1 / len(rises)), rise])
            shares = [step[:, None] / k for k in range(1, depth + 1)]
            for k in range(depth, 0, -1):
                term = shares[k - 1][:, 0]
                for j in range(1, k):
                    term = (shares[k - j - 1] * (term + levels[j - 1])).reshape(-1, len(rise))
                levels[k - 1] += term
        result[:, rows] = np.vstack(levels)
    return result


def _ridge(features: Array, gram: Array, y: Array, penalties: Array) -> tuple[float, float, Array]:
    """Give the least leave-one-out error on centred data, its penalty and its coefficients."""
    values, vectors = np.linalg.eigh(gram)
    # Time's own integrals are constant, and by the shuffle identity half of the terms redundant.
    kept = values > 1e-12 * values[-1]
    scores = vectors[:, kept].T @ features
    inverses = 1 / (values[kept] + len(y) * penalties[:, None])
    coefficients = inverses * (scores @ y)
    residuals = y - coefficients @ scores
    freedom = 1 - 1 / len(y) - inverses @ np.square(scores, out=scores)
    errors = np.mean((residuals / np.maximum(freedom, 1e-12)) ** 2, axis=1)
    best = errors.argmin()
    return errors[best], float(penalties[best]), vectors[:, kept] @ coefficients[best]


def signature_ridge(
    x: Array, y: Array, depths: range, penalties: Array
) -> tuple[Callable[[Array], Array], dict[str, Scalar]]:
    """Choose the depth and the penalty by leave-one-out cross-validation."""
    features = signature(x, depths[-1])
    means = features.mean(axis=1)
    features -= means[:, None]
    spreads = np.sqrt(np.einsum("pn,pn->p", features, features) / len(y))
    spreads[spreads <= 1e-9 * np.abs(means) + 1e-100] = np.inf
    features /= spreads[:, None]
    gram, mean, fits = features @ features.T, y.mean(), {}
    for depth in depths:
        used = slice(terms(depth))
        fits[depth] = _ridge(features[used], gram[used, used], y - mean, penalties)
    depth = min(fits, key=lambda depth: fits[depth][0])
    _, penalty, coefficients = fits[depth]
    slopes = coefficients / spreads[: terms(depth)]
    intercept = mean - slopes @ means[: terms(depth)]

    def regression(new: Array) -> Array:
        parts = [slopes @ signature(new[rows], depth) for rows in blocks(len(new), 4096)]
        return intercept + np.concatenate(parts)

    on_edge = len(depths) > 1 and depth == depths[-1]
    return regression, {"depth": depth, "penalty": penalty, "on_grid_edge": on_edge}
