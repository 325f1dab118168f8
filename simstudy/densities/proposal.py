"""A known density that resembles a given sample, as a yardstick for the density tests."""

import warnings

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from simstudy.contracts import Array
from simstudy.densities.support import Support

_LEVELS = ndtr(np.r_[-np.inf, np.linspace(-3.5, 3.5, 29), np.inf])
_MIXTURES = [(1, "diag"), (1, "full"), (8, "full")]
_DEFENSIVE = 0.1


class Proposal:
    """Histogram margins, joined by a Gaussian mixture of the normal scores.

    A share of its points comes from the support's reference density instead, to find mass of the
    pdf in places that the sampler never visits.
    """

    def __init__(self, support: Support, pilot: Array, rng: Generator) -> None:
        self._support = support
        edges = np.quantile(support.to_cube(pilot), _LEVELS, axis=0).T
        edges[:, 0], edges[:, -1] = 0, 1
        self._edges = edges + 1e-9 * (_LEVELS - edges)  # no bin is empty of width, even with ties
        z, seed = _normal_scores(self._ranks(pilot)[0]), rng.integers(2**32)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # a poor fit only costs power
            fits = [
                GaussianMixture(
                    count, covariance_type=kind, reg_covar=1e-4, max_iter=15, random_state=seed
                ).fit(z)
                for count, kind in _MIXTURES
                if count == 1 or count * z.shape[1] ** 2 < 4 * len(z)
            ]
        # In many dimensions, a rich model's noise costs more power than its detail gains.
        self._mixture = min(fits, key=lambda mixture: mixture.aic(z))

    def _ranks(self, x: Array) -> tuple[Array, Array]:
        """The margins' CDFs at x, and the log of the product of their densities."""
        u, logs = np.ascontiguousarray(self._support.to_cube(x).T), np.zeros(len(x))
        for row, edges in zip(u, self._edges, strict=True):
            bins = np.searchsorted(edges[1:-1], row, side="right")
            heights = np.diff(_LEVELS) / np.diff(edges)
            row[:] = _LEVELS[bins] + heights[bins] * (row - edges[bins])
            logs += np.log(heights)[bins]
        return np.clip(u.T, 0.0, 1.0), logs

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        """The log density at x, and the points' ranks in [0, 1], shape (n, d)."""
        ranks, logs = self._ranks(x)
        z = _normal_scores(ranks)
        logs += self._mixture.score_samples(z) + (z * z + np.log(2 * np.pi)).sum(axis=1) / 2
        logs = np.logaddexp(logs + np.log1p(-_DEFENSIVE), np.log(_DEFENSIVE))
        return np.where(self._support.contains(x), logs + self._support.log_pdf(x), -np.inf), ranks

    def sample(self, n: int, rng: Generator) -> Array:
        defensive = rng.binomial(n, _DEFENSIVE)
        self._mixture.random_state = rng.integers(2**32)
        ranks = ndtr(self._mixture.sample(n - defensive)[0])
        u = [np.interp(r, _LEVELS, edges) for r, edges in zip(ranks.T, self._edges, strict=True)]
        fitted = self._support.from_cube(np.transpose(u))
        return np.concatenate([fitted, self._support.sample(defensive, rng)])


def _normal_scores(ranks: Array) -> Array:
    return ndtri(np.clip(ranks, 1e-15, 1 - 1e-15))
