"""Bayesian linear regression whose prior is chosen by the marginal likelihood, or evidence.

The model is y = intercept + features . w + noise, with independent Gaussian coefficients w. Their
variances, over that of the noise, are a combination `scales @ patterns` of given patterns.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, solve_triangular
from scipy.optimize import nnls

from simstudy.contracts import Array

_LEAST_NOISE = 1e-7
"""The share of the variance of y that counts as noise even if y has none. It bounds the scales."""


@dataclass(frozen=True)
class Sums:
    """All that the model needs of a sample: centred sums of products."""

    gram: Array
    cross: Array
    squares: float
    feature_means: Array
    mean: float
    count: int

    @classmethod
    def of(cls, features: Iterable[Array], y: Array, weights: Array | None = None) -> Self:
        """Sum over consecutive blocks (P, rows) of features, which should be roughly centred.

        Weights are the observations' precisions, and have mean 1.
        """
        roots = np.ones(len(y)) if weights is None else np.sqrt(weights)
        mean = float(np.average(y, weights=weights))
        y, start = roots * (y - mean), 0
        gram = cross = total = np.zeros(())
        for block in features:
            rows = slice(start, start := start + block.shape[1])
            scaled = block if weights is None else block * roots[rows]
            gram, cross = gram + scaled @ scaled.T, cross + scaled @ y[rows]
            total = total + scaled @ roots[rows]
        means, squares = total / len(y), (1 + _LEAST_NOISE) * float(y @ y)
        return cls(gram - np.outer(total, means), cross, squares, means, mean, len(y))

    def intercept(self, coefficients: Array) -> float:
        return self.mean - float(coefficients @ self.feature_means)


def _root(matrix: Array) -> Array:
    """The lower Cholesky factor of I + matrix, in its place. The other triangle is not cleared."""
    matrix.flat[:: len(matrix) + 1] += 1
    return cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)[0]


def _solve(root: Array, right: Array, trans: str = "N") -> Array:
    return solve_triangular(root, right, trans=trans, lower=True, check_finite=False)


class Posterior:
    """The model at given scales, by default 0."""

    def __init__(self, sums: Sums, patterns: Array, scales: Array | None = None) -> None:
        self.sums, self.patterns = sums, patterns
        self.scales = np.zeros(len(patterns)) if scales is None else scales
        self.variances = self.scales @ patterns
        # Features that the prior holds far below the noise change nothing, and cost time.
        self.used = np.flatnonzero(self.variances * sums.gram.diagonal() > 1e-3)
        self.spread = np.sqrt(self.variances[self.used])
        gram = sums.gram[self.used][:, self.used]
        self.root = _root(gram * self.spread * self.spread[:, None])
        self.whitened = _solve(self.root, self.spread * sums.cross[self.used])
        unexplained = sums.squares - self.whitened @ self.whitened
        self.noise = max(unexplained, _LEAST_NOISE / 2 * sums.squares) / (sums.count - 1)
        self.log_evidence = float(
            -(sums.count - 1) / 2 * np.log(self.noise) - np.log(self.root.diagonal()).sum()
        )

    @cached_property
    def coefficients(self) -> Array:
        """The posterior mean of w."""
        coefficients = np.zeros(len(self.variances))
        coefficients[self.used] = self.spread * _solve(self.root, self.whitened, "T")
        return coefficients

    def complexity(self, leading: int) -> float:
        """Minus the log of Occam's factor, for the leading coefficients if they stood alone."""
        used = slice(np.searchsorted(self.used, leading))
        standardised = self.coefficients[self.used[used]] / self.spread[used]
        return (
            np.log(self.root.diagonal()[used]).sum() + standardised @ standardised / self.noise / 2
        )

    def _scoring_step(self, free: Array) -> Array:
        """Give the scales >= 0 that maximise Fisher's quadratic model of the log evidence.

        With C the covariance of y over the noise, S = X' C^-1 X and q = X' C^-1 y, twice the
        gradient is V (q^2 / noise - diag S) and twice the information V (S * S) V'.
        """
        columns = np.flatnonzero(self.patterns[free].any(axis=0))
        patterns, gram = self.patterns[free][:, columns], self.sums.gram[columns]
        half = _solve(self.root, (gram[:, self.used] * self.spread).T)
        s = gram[:, columns] - half.T @ half
        q = self.sums.cross[columns] - self.whitened @ half
        gradient = patterns @ (q**2 / self.noise - s.diagonal())
        information = patterns @ np.square(s, out=s) @ patterns.T
        units = np.sqrt(information.diagonal()) + 1e-100
        # Patterns may be redundant, and without noise rounding can even make S indefinite.
        values, vectors = np.linalg.eigh(information / np.outer(units, units))
        roots = np.sqrt(np.maximum(values, 0) + 1e-6)
        root = vectors * roots
        target = (self.scales[free] * units) @ root + (gradient / units) @ vectors / roots
        scales = np.zeros(len(free))
        scales[free] = nnls(root.T, target, maxiter=100 * len(units))[0] / units
        # Rounding in the Gram matrix must stay far below the identity that is added to it.
        return np.minimum(scales, 1e11 / (self.patterns @ self.sums.gram.diagonal() + 1e-100))

    def maximised(self, free: Array | None = None, steps: int = 20) -> "Posterior":
        """Raise the evidence by Fisher scoring, over the scales that a mask leaves free."""
        best, usable = self, self.patterns @ self.sums.gram.diagonal() > 0
        free = usable if free is None else usable & free
        for _ in range(steps if free.any() else 0):
            step = best._scoring_step(free) - best.scales
            for length in (1, 0.5, 0.1):
                trial = Posterior(self.sums, self.patterns, best.scales + length * step)
                if (gain := trial.log_evidence - best.log_evidence) > 0:
                    best = trial
                    break
            if gain < 0.1:
                break
        return best

    def _without(self, pattern: int) -> "Posterior":
        kept = np.arange(len(self.scales)) != pattern
        return Posterior(self.sums, self.patterns, self.scales * kept)

    def eliminations(self, tolerance: float) -> Iterator["Posterior"]:
        """Yield this model, then drop in turn each pattern worth less than the tolerance."""
        worth = {
            pattern: self.log_evidence - self._without(pattern).log_evidence
            for pattern in np.flatnonzero(self.scales).tolist()
        }
        yield (model := self)
        for pattern in sorted(worth, key=worth.__getitem__):
            # The other patterns may make up for part of the loss.
            if model.scales[pattern] and worth[pattern] < 3 * tolerance:
                smaller = model._without(pattern)
                smaller = smaller.maximised(smaller.scales > 0, steps=1)
                if smaller.log_evidence > model.log_evidence - tolerance:
                    yield (model := smaller)
