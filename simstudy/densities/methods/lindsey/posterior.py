"""A regression's coefficients under Gaussian priors, which are tuned by the evidence."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey import priors

STALE = 0.04
"""The information is kept until the model has moved this far, as the root of a divergence."""
LEAST_ODDS = -1.5
"""The log posterior odds below which a fitted term is dropped."""


@dataclass(kw_only=True)
class Term:
    """Coefficients that share a prior."""

    cost: float
    """Prior log odds against its presence."""
    coefficients: Array
    variances: Array
    smooth: bool
    """Whether the coefficients belong to waves of rising frequency."""
    log_factor: float = 0.0
    """Its log Bayes factor, given the other terms."""
    log_correction: float = 0.0
    """What the evidence gains when `variances` is replaced by the family of priors."""

    @property
    def size(self) -> int:
        return len(self.coefficients)

    @property
    def is_useful(self) -> bool:
        return self.log_factor - self.cost > LEAST_ODDS

    def resize(self, size: int) -> None:
        more = max(size - self.size, 0)
        self.coefficients = np.append(self.coefficients[:size], np.zeros(more))
        self.variances = np.append(self.variances[:size], np.full(more, self.variances[-1] / 4))


class Posterior(ABC):
    """The posterior of some terms' coefficients. It updates the terms that it is given."""

    log_likelihood: float
    gradient: Array
    information: Array

    def __init__(self, terms: Sequence[Term], n: int) -> None:
        self.terms, self._n, self._drift = terms, n, 0.0
        self.ends = np.cumsum([term.size for term in terms])
        ends = self.ends.tolist()
        self.spans = [slice(end - term.size, end) for end, term in zip(ends, terms, strict=True)]
        self.variances = np.concatenate([term.variances for term in terms])
        self.coefficients = np.concatenate([term.coefficients for term in terms])
        self._evaluate()
        self._differentiate()
        self._inform()

    @abstractmethod
    def _evaluate(self) -> None:
        """Set the log likelihood at the coefficients."""

    @abstractmethod
    def _differentiate(self) -> None:
        """Set its gradient, where it was last evaluated."""

    @abstractmethod
    def _inform(self) -> None:
        """Set the Fisher information there."""

    def _log_prior(self) -> float:
        return -float(self.coefficients @ (self.coefficients / self.variances)) / 2

    def _newton(self) -> tuple[Array, float]:
        """Return Newton's step, and twice the gain that it promises."""
        slope = self.gradient - self.coefficients / self.variances
        precision = self.information + np.diag(1 / self.variances)
        self._root, step, _ = dposv(precision.T, slope, overwrite_a=True)
        return step, slope @ step

    def maximise(self) -> None:
        """Take damped Newton steps until the next one would gain next to nothing."""
        step, promise = self._newton()
        for _ in range(20):
            if promise < 0.2:
                break
            start, before = self.coefficients, self.log_likelihood + self._log_prior()
            for halvings in range(12):
                self.coefficients = start + step / 2 ** (halvings + max(halvings - 2, 0))
                self._evaluate()
                gain = self.log_likelihood + self._log_prior() - before
                if gain > 0:
                    break
            self._differentiate()
            self._drift += math.sqrt(abs(gain) / self._n)
            if self._drift > STALE:
                self._drift = 0.0
                self._inform()
            step, promise = self._newton()
            if gain < 0.1:
                break
        for term, span in zip(self.terms, self.spans, strict=True):
            term.coefficients = self.coefficients[span]

    def settle(self) -> Array:
        """Fit and tune in turn. Returns roughly the share of each coefficient that data decide."""
        smooth = np.array([term.smooth for term in self.terms])
        costs = np.array([term.cost for term in self.terms], float)
        self.maximise()
        freedom = self.freedom()
        for _ in range(3):
            factors, corrections = priors.retune(
                self.information,
                self.gradient,
                self.coefficients,
                self.variances,
                self.ends,
                smooth,
                costs,
            )
            change = np.abs(self.freedom() - freedom).sum()
            self.maximise()
            freedom = self.freedom()
            if change < 0.5 + 0.05 * freedom.sum():
                break
        for term, span, factor, correction in zip(
            self.terms, self.spans, factors.tolist(), corrections.tolist(), strict=True
        ):
            term.variances = self.variances[span]
            term.log_factor, term.log_correction = factor, correction
        return freedom

    def freedom(self) -> Array:
        return 1 - 1 / (1 + self.variances * self.information.diagonal())

    def log_occam(self) -> float:
        """Return the log evidence less the log likelihood at the maximum, by Laplace's method."""
        volume = np.log(self._root.diagonal() ** 2 * self.variances).sum()
        return float(self._log_prior() - volume / 2 + sum(t.log_correction for t in self.terms))
