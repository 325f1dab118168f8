"""Regressions of a coordinate on the earlier ones, which say where a frame is centred."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dposv, dsyev

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey.features import Factor, Feature, coordinates
from simstudy.densities.methods.lindsey.selection import Selector

LEAST_SCALE = 1e-5
"""Noise is taken to be at least this large, so that an exact relation has a finite density."""
MOST_REGRESSORS = 30
RATIOS = np.logspace(-4, 1, 11)[:, None]
"""Prior variances of a small weight, over the noise's."""


def parameter_cost(size: float) -> float:
    """Give the log evidence that one freely fitted number costs, much as BIC does."""
    return max(math.log(size) / 2 - 0.5, 1.0)


def regress(
    selector: Selector, y: Array, earlier: Sequence[int], linear: int
) -> tuple[tuple[Feature, ...], Array, Array, float]:
    """Select regressors for y; return them, their values, their weights and their cost."""
    points, n = selector.points, len(y)
    chosen: list[Feature] = [()]
    values, weights = np.ones((1, n)), np.array([y.sum() / n])
    residuals, cost = y - weights[0], parameter_cost(n)
    for second in (False, True):  # products wait, since the main effects would hide them
        total = float(residuals @ residuals)
        least = n * LEAST_SCALE**2 + 1e-5 * total  # the selection rounds to float32
        responses = (residuals * math.sqrt(n / (total + least))).astype(np.float32)[:, None]
        # A new parent's rank is so like its linear form that noise would decide between them.
        ranks = {(Factor(j, 1),) for j in set(earlier) - coordinates(chosen)}
        added = selector.select(
            selector.rows(earlier, linear),
            selector.products(earlier, chosen, responses) if second else [],
            chosen,
            responses,
            min(MOST_REGRESSORS, n // 8) + 1 - len(chosen),
            ranks,
            (n * total / (total + least), n * least / (total + least), parameter_cost(n)),
        )
        if added:
            chosen += [feature for feature, _ in added]
            cost += sum(price + parameter_cost(n) for _, price in added)
            values = points.features(chosen)
            weights = _least_squares(values, y)
            residuals = y - weights @ values
    rest = [feature for j in earlier if (feature := (Factor(j, linear),)) not in chosen]
    if len(rest) > 1 and (ridge := _ridge(values, points.features(rest), residuals)):
        small, offsets, occam = ridge
        chosen += rest
        values, cost = points.features(chosen), cost + occam
        weights = np.concatenate([weights - offsets, small])
    return tuple(chosen), values, weights, cost


def _least_squares(values: Array, responses: Array) -> Array:
    """The selection admits only regressors that are not collinear."""
    return dposv(values @ values.T, values @ responses)[1]


def _ridge(chosen: Array, rest: Array, residuals: Array) -> tuple[Array, Array, float] | None:
    """Fit many effects that are each too small to select, if together they have the evidence.

    Returns their weights, what the chosen regressors' weights give up for them, and their cost.
    """
    n = len(residuals) - len(chosen)
    overlap = _least_squares(chosen, rest.T)
    spreads, axes, _ = dsyev(rest @ rest.T - (rest @ chosen.T) @ overlap)
    spreads, scores = np.maximum(spreads, 1e-6 * n), axes.T @ (rest @ residuals)
    total = residuals @ residuals + n * LEAST_SCALE**2
    shrunk = scores / (spreads + 1 / RATIOS)
    left = np.maximum(1 - shrunk @ scores / total, 1e-12)
    log_factors = -(n * np.log(left) + np.log1p(RATIOS * spreads).sum(axis=1)) / 2
    log_total = np.logaddexp.reduce(log_factors)
    log_factor = log_total - math.log(len(RATIOS))
    if log_factor < 0:
        return None
    mean = np.exp(log_factors - log_total) @ shrunk
    fit = -n / 2 * math.log(max(1 - mean @ (2 * scores - spreads * mean) / total, 1e-12))
    return axes @ mean, overlap @ axes @ mean, fit - log_factor
