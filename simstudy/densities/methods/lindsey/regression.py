"""Lindsey's regression: the observed knot as a multinomial response, with Gaussian priors.

    log f(v | features) = sum over curves of feature * curve(v) - log normaliser

Rows with nearly equal features are pooled, so that a fit with few parents hardly depends on n.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey import grid, priors

INFORMATION_ROWS = 1500  # the information depends on the features only, so a subsample will do
FIRST_WAVES = 8
LEAST_VARIANCE = 1e-12


@dataclass
class Curve:
    """A function of v, as coefficients of consecutive columns of the basis, with their prior."""

    feature: int
    """The column of the features that multiplies it."""
    cost: float
    """Prior log odds against its presence."""
    coefficients: Array
    variances: Array
    edges: bool = False
    log_factor: float = 0.0
    """Its log Bayes factor, given the other curves."""
    log_correction: float = 0.0
    """What the evidence gains when `variances` is replaced by the family of priors."""

    @classmethod
    def flat(cls, feature: int, cost: float, waves: int = FIRST_WAVES) -> "Curve":
        return cls(feature, cost, np.zeros(waves), 0.3 * priors.SPECTRA[0, :waves])

    @classmethod
    def at_edges(cls, cost: float) -> "Curve":
        return cls(0, cost, np.zeros(2), np.ones(2), edges=True)

    @property
    def columns(self) -> Array:
        return np.arange(len(self.coefficients)) + (grid.WAVES if self.edges else 0)

    @property
    def spectra(self) -> Array:
        return priors.EDGE_SPECTRA if self.edges else priors.SPECTRA[:, : len(self.coefficients)]

    def resize(self, waves: int) -> None:
        more = max(waves - len(self.coefficients), 0)
        self.coefficients = np.pad(self.coefficients[:waves], (0, more))
        self.variances = np.pad(
            self.variances[:waves], (0, more), constant_values=self.variances[-1] / 4
        )


@dataclass(frozen=True)
class Rows:
    """The data of one regression. Observation i has the response v[i] and lies in pool[i]."""

    v: Array
    pool: Array
    sizes: Array
    """The number of observations in each pool."""
    features: Array
    """Shape (pools, features); the first column is 1."""
    low: Array
    high: Array
    """Each pool's window, the part of [0, 1] that v can reach."""


class Regression:
    """The posterior of some curves' coefficients. It updates the curves that it is given."""

    def __init__(self, rows: Rows, curves: list[Curve]) -> None:
        self.rows, self.curves = rows, curves
        self.work = 0.0
        """Roughly the arithmetic done so far, in operations."""
        waves = max(len(curve.coefficients) for curve in curves)
        self.cells = int(np.clip(2 ** np.ceil(np.log2(4 * waves)), 32, grid.FINEST))
        self.basis = grid.basis()[:: grid.FINEST // self.cells]
        self.masses = grid.hat_masses(rows.low, rows.high, self.cells)
        self.cell, self.part = grid.locate(rows.v, self.cells)
        self.counts = self._counts()

        # For each coefficient: its feature, and its function at the knots.
        self.owner = np.concatenate([np.full(len(c.columns), c.feature) for c in curves])
        self.column = np.concatenate([curve.columns for curve in curves])
        self.functions = self.basis[:, self.column].T
        ends = np.cumsum([len(curve.columns) for curve in curves])
        self.spans = [slice(end - len(c.columns), end) for end, c in zip(ends, curves, strict=True)]
        self.variances = np.concatenate([curve.variances for curve in curves])
        self._move(np.concatenate([curve.coefficients for curve in curves]))
        self._differentiate()

    def _counts(self) -> Array:
        """Sum each feature over the observations at each knot; shape (features, knots)."""
        rows, knots = self.rows, self.cells + 1
        if len(rows.sizes) * knots <= 8 * len(rows.v):
            counts = grid.share(rows.pool * knots + self.cell, self.part, len(rows.sizes) * knots)
            return rows.features.T @ counts.reshape(-1, knots)
        observed = rows.features.T[:, rows.pool]
        return np.array([grid.share(self.cell, self.part, knots, row) for row in observed])

    def _move(self, coefficients: Array) -> None:
        """Set the coefficients, and with them the table, the probabilities and the likelihood."""
        self.coefficients = coefficients
        owned = self.owner == np.arange(len(self.counts))[:, None]
        self.table = (owned * coefficients) @ self.functions
        heights = self.rows.features @ self.table
        top = heights.max(axis=1)
        heights -= top[:, None]
        np.exp(np.maximum(heights, -200, out=heights), out=heights)
        heights *= self.masses
        totals = heights.sum(axis=1)
        heights /= totals[:, None]
        self.probabilities = heights
        self.work += heights.size * (60 + 2 * len(self.table))
        self.log_likelihood = np.vdot(self.counts, self.table) - self.rows.sizes @ (
            top + np.log(totals)
        )

    def _differentiate(self) -> None:
        """Set the likelihood's gradient and the Fisher information."""
        features, sizes = self.rows.features, self.rows.sizes
        surplus = self.counts - (features.T * sizes) @ self.probabilities
        self.gradient = (surplus @ self.basis)[self.owner, self.column]

        some = slice(None, None, -(-len(sizes) // INFORMATION_ROWS))
        weighted = features[some] * np.sqrt(sizes[some] * sizes.sum() / sizes[some].sum())[:, None]
        probabilities = self.probabilities[some]
        squares = np.empty((len(self.owner), len(self.owner)))
        for curve, span in zip(self.curves, self.spans, strict=True):
            moments = (weighted.T * weighted[:, curve.feature]) @ probabilities
            squares[span] = self.functions[span] @ (moments[self.owner] * self.functions).T
        used, position = np.unique(self.column, return_inverse=True)
        means = (probabilities @ self.basis[:, used])[:, position] * weighted[:, self.owner]
        self.information = squares - means.T @ means
        self.work += len(self.table) ** 2 * probabilities.size + squares.size * (
            len(means) + 4 * len(squares)
        )

    def _log_posterior(self) -> float:
        return float(self.log_likelihood - (self.coefficients**2 / self.variances).sum() / 2)

    def _precision(self) -> Array:
        return self.information + np.diag(1 / self.variances)

    def maximise(self) -> None:
        """Take damped Newton steps until the next one would gain next to nothing."""
        for _ in range(20):
            slope = self.gradient - self.coefficients / self.variances
            step = cho_solve(cho_factor(self._precision(), check_finite=False), slope)
            if slope @ step < 0.2:
                break
            start, before = self.coefficients, self._log_posterior()
            for halvings in range(20):
                self._move(start + step / 2**halvings)
                if self._log_posterior() > before:
                    break
            self._differentiate()
            if self._log_posterior() - before < 0.1:
                break
        for curve, span in zip(self.curves, self.spans, strict=True):
            curve.coefficients = self.coefficients[span]

    def retune(self) -> float:
        """Tune each curve's prior given the others; return the change in degrees of freedom."""
        covariance = np.linalg.inv(self._precision())
        mean = covariance @ (self.gradient + self.information @ self.coefficients)
        before = self.freedom()
        for curve, span in zip(self.curves, self.spans, strict=True):
            # Dividing the curve's prior out of its marginal posterior leaves its likelihood.
            precision = np.linalg.inv(covariance[span, span])
            score, information = precision @ mean[span], precision - np.diag(1 / curve.variances)
            variances, curve.log_factor = priors.tuned_variances(
                score, information, curve.spectra, curve.cost
            )
            self.variances[span] = curve.variances = np.maximum(variances, LEAST_VARIANCE)
            curve.log_correction = np.logaddexp(
                0, curve.log_factor - curve.cost
            ) - priors.log_factor(score, information, curve.variances)
            updated = np.linalg.inv(information + np.diag(1 / curve.variances))
            gain = covariance[:, span] @ precision
            mean += gain @ (updated @ score - mean[span])
            covariance += gain @ (updated - covariance[span, span]) @ gain.T
        return float(np.abs(self.freedom() - before).sum())

    def freedom(self) -> Array:
        """Say roughly what share of each coefficient the data decide, not the prior."""
        return 1 - 1 / (1 + self.variances * self.information.diagonal())

    def log_occam(self) -> float:
        """Return the log evidence less the log likelihood, by Laplace's approximation."""
        volume = np.linalg.slogdet(self._precision())[1] + np.log(self.variances).sum()
        corrections = sum(curve.log_correction for curve in self.curves)
        return float(self._log_posterior() - self.log_likelihood - volume / 2 + corrections)

    def residuals(self) -> Array:
        """Return each observation's first waves less their fitted means; shape (n, FIRST_WAVES)."""
        waves = self.basis[:, :FIRST_WAVES]
        observed = waves[self.cell] + self.part[:, None] * np.diff(waves, axis=0)[self.cell]
        return observed - (self.probabilities @ waves)[self.rows.pool]
