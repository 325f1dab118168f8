"""The default rule: the posterior mean under a Gaussian prior that the evidence chooses."""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from simstudy.chaos.features import Combination
from simstudy.chaos.grid import brownian_paths
from simstudy.chaos.index import find_index
from simstudy.chaos.priors import DEGREE, fixed_parts, index_parts, legendre_basis, profiles_for
from simstudy.contracts import Array, Scalar
from simstudy.numerics.arrays import blocks
from simstudy.regressions.evidence import Posterior, Sums


def _average(sums: Sums, patterns: Array, of_index: Array, index_cost: float) -> Array:
    """Average the coefficients of ever smaller models, with and without the index."""
    # The log of the prior odds against a pattern. Larger samples can afford to be stricter.
    price = 0.3 * np.log(sums.count)

    def score(model: Posterior) -> float:
        owed = index_cost if model.scales[of_index].any() else 0.0
        return model.log_evidence - price * np.count_nonzero(model.scales) - owed

    largest = [Posterior(sums, patterns).maximised(~of_index)]
    if of_index.any():
        largest.append(largest[0].maximised())
    least = max(map(score, largest)) - 10
    scores, coefficients = zip(
        *(
            (score(model), model.coefficients)
            for start in largest
            if score(start) > least
            for model in start.eliminations(2 * price)
        ),
        strict=True,
    )
    weights = softmax(scores)
    weights[weights < 0.02 * weights.max()] = 0  # so that most parts drop out altogether
    return weights / weights.sum() @ np.array(coefficients)


class _Fit(NamedTuple):
    mean: float
    chaoses: Combination
    parts: list[str]


def _precisions(z: Array, y: Array, fit: _Fit, unit: float) -> Array | None:
    """Weights for noise whose size plainly depends on the path; None if it does not.

    Unweighted, the evidence takes the large noise of extreme paths for terms of high order.
    """

    def regressors(rows: slice) -> Array:
        w, fitted = brownian_paths(z[rows]), fit.chaoses(z[rows]) / unit
        signed = np.array([fitted, w[:, -1], w.mean(axis=1)])
        return np.vstack([signed, np.abs(signed), np.sqrt(np.mean(w**2, axis=1))])

    some = slice(None, None, ceil(len(y) / 2000))
    x = regressors(some)
    sizes = np.abs((y[some] - fit.mean) / unit - x[0])
    if not np.ptp(sizes):
        return None
    constant = Posterior(Sums.of([x], sizes), np.eye(len(x)))
    model = constant.maximised()
    explained = np.std(model.coefficients @ x) / sizes.mean()
    if model.log_evidence < constant.log_evidence + 6 or explained < 0.15:
        return None
    slopes = model.coefficients
    expected = model.sums.intercept(slopes) + slopes @ regressors(slice(None))
    weights = np.maximum(expected, sizes.mean() / 2) ** -2
    return weights / weights.mean()


def posterior_mean(
    z: Array, y: Array, orders: int | None
) -> tuple[float, Combination, dict[str, Scalar]]:
    """Give the estimate's mean, its chaoses and what a row of results says about it."""
    n, cells = z.shape
    # In this unit the squares of any responses stay within range.
    centre, unit = float(y.mean()), float(np.ptp(y))
    if not unit:
        return float(y[0]), Combination([]), {"orders": "none", "parts": "none", "weighted": False}
    standard = (y - centre) / unit
    parts = fixed_parts(cells, n, orders)
    fixed, cost = sum(len(part.patterns) for part in parts), 0.0
    basis, profiles = legendre_basis(cells), profiles_for(n, orders)
    smoother = replace(profiles, waves=min(profiles.waves, 14))
    if orders != 1 and (index := find_index(basis.T @ z.T, standard, smoother)):
        parts, cost = parts + index_parts(basis @ index.direction, profiles), index.cost
    patterns = block_diag(*(part.patterns for part in parts))

    def weighted_by(weights: Array | None) -> _Fit:
        features = (np.vstack([part.family(z[rows]) for part in parts]) for rows in blocks(n, 2048))
        sums = Sums.of(features, standard, weights)
        coefficients = _average(sums, patterns, np.arange(len(patterns)) >= fixed, cost)
        pieces = np.split(coefficients, np.cumsum([part.patterns.shape[1] for part in parts[:-1]]))
        kept = [(part, piece) for part, piece in zip(parts, pieces, strict=True) if piece.any()]
        chaoses = Combination([(part.family, unit * piece) for part, piece in kept])
        mean = centre + unit * sums.intercept(coefficients) + chaoses.mean
        return _Fit(mean, chaoses, [part.name for part, _ in kept])

    fit = weighted_by(None)
    if (weights := _precisions(z, y, fit, unit)) is not None:
        fit = weighted_by(weights)
    kept = "all"
    if len(fit.chaoses.orders) <= DEGREE:
        kept = " ".join(str(k) for k in fit.chaoses.orders if fit.chaoses.ridges(k)[0].size)
    diagnostics = {"orders": kept or "none", "parts": " ".join(fit.parts) or "none"}
    return fit.mean, fit.chaoses, {**diagnostics, "weighted": weights is not None}
