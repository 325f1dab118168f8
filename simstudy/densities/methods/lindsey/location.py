"""Regressions of a coordinate on the earlier ones, which say where a frame is centred."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey import features, grid
from simstudy.densities.methods.lindsey.features import Factor, Feature, Points

LEAST_SCALE = 1e-5
"""Noise is taken to be at least this large, so that an exact relation has a finite density."""
MOST_REGRESSORS = 30
MOST_SHARPENED = 4  # with more weights than this, the entropy would fit the noise


def parameter_cost(size: int) -> float:
    """Give the log evidence that one freely fitted number costs, much as BIC does."""
    return max(float(np.log(size)) / 2 - 0.5, 1.0)


def regress(
    points: Points, y: Array, earlier: Sequence[int], linear: int
) -> tuple[tuple[Feature, ...], Array, Array, float]:
    """Select regressors for y; return them, their values, their weights and their cost."""
    n, noise = points.size, points.size * LEAST_SCALE**2

    def gain(explained: Array, unexplained: Array) -> Array:
        left = np.maximum(unexplained - explained[:, 0], 0)
        freedom = n - len(chosen) - 2
        return freedom / 2 * np.log((unexplained + noise) / (left + noise)) - parameter_cost(n)

    chosen: list[Feature] = [()]
    residuals, cost = y - y.mean(), parameter_cost(n)
    for _ in range(2):  # the second pass finds products that the main effects hid
        offered = features.candidates(points, earlier, linear, chosen, residuals[:, None])
        # A new parent's rank is so like its linear form that noise would decide between them.
        strangers = set(earlier) - features.coordinates(chosen)
        ranks = {(Factor(j, 1),) for j in strangers}
        offered = [feature for feature in offered if feature not in ranks]
        most = min(MOST_REGRESSORS, n // 8) + 1 - len(chosen)
        added = features.select(points, offered, chosen, y[:, None], gain, most)
        chosen += [feature for feature, _ in added]
        cost += sum(price + parameter_cost(n) for _, price in added)
        values = points.features(chosen)
        weights = np.linalg.lstsq(values @ values.T, values @ y)[0]
        residuals = y - weights @ values
        if not added:
            break
    rest = [feature for j in earlier if (feature := (Factor(j, linear),)) not in chosen]
    if len(rest) > 1 and (ridge := _ridge(values, points.features(rest), residuals)):
        small, offsets, occam = ridge
        chosen += rest
        values, cost = points.features(chosen), cost + occam
        weights = np.concatenate([weights - offsets, small])
    return tuple(chosen), values, weights, cost


def _ridge(chosen: Array, rest: Array, residuals: Array) -> tuple[Array, Array, float] | None:
    """Fit many effects that are each too small to select, if together they have the evidence.

    Returns their weights, what the chosen regressors' weights give up for them, and their cost.
    """
    n = len(residuals) - len(chosen)
    overlap = np.linalg.lstsq(chosen @ chosen.T, chosen @ rest.T)[0]
    rest = rest - overlap.T @ chosen
    spreads, axes = np.linalg.eigh(rest @ rest.T)
    spreads, scores = np.maximum(spreads, 1e-6 * n), axes.T @ (rest @ residuals)
    ratios = np.logspace(-4, 1, 11)[:, None]  # prior variance of a weight over the noise's
    total = residuals @ residuals + n * LEAST_SCALE**2
    left = np.maximum(1 - (scores**2 / (spreads + 1 / ratios)).sum(axis=1) / total, 1e-12)
    log_factors = -(n * np.log(left) + np.log1p(ratios * spreads).sum(axis=1)) / 2
    log_factor = logsumexp(log_factors) - np.log(len(ratios))
    if log_factor < 0:
        return None
    weights = axes @ (softmax(log_factors) @ (scores / (spreads + 1 / ratios)))
    fit = -n / 2 * np.log((((residuals - weights @ rest) ** 2).sum() + n * LEAST_SCALE**2) / total)
    return weights, overlap @ weights, fit - log_factor


def sharpen(y: Array, values: Array, weights: Array) -> Array:
    """Move least-squares weights to where the residuals' kernel estimate has the least entropy.

    Edges and bumps of the noise's density locate a ridge far better than its mean does.
    """
    n, residuals = len(y), y - weights @ values
    spread = residuals.std()
    if spread < LEAST_SCALE or len(weights) > MOST_SHARPENED:
        return weights
    centred = values - values.mean(axis=1, keepdims=True)
    whitener = np.linalg.inv(np.linalg.cholesky(centred @ centred.T + 1e-6 * np.eye(len(weights))))
    directions = whitener @ centred  # a unit step along each is one standard error
    standard = (residuals - residuals.mean()) / spread
    cells, reach = 2048, 8.0
    width = 1.5 * (n / len(weights)) ** (-1 / 3) * cells / (2 * reach)

    def entropy(step: Array) -> tuple[float, Array]:
        cell, part = grid.locate((standard - step @ directions) / (2 * reach) + 0.5, cells)
        smooth = (
            gaussian_filter1d(grid.share(cell, part, cells + 1), width, mode="constant")
            + 1e-3 / width
        )
        slopes = gaussian_filter1d(np.log(smooth), width, mode="nearest")
        pull = np.diff(slopes)[cell] * cells / (2 * reach)
        return -float(smooth @ np.log(smooth)), directions @ pull

    options = {"maxfun": 15, "gtol": 0.05}
    step = minimize(entropy, np.zeros(len(weights)), jac=True, method="L-BFGS-B", options=options).x
    return weights + spread * step @ whitener
