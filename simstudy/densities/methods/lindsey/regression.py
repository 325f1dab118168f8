"""Lindsey's regression: the observed knot as a multinomial response, with Gaussian priors.

    log f(v | features) = sum over curves of feature * curve(v) - log normaliser

Rows with nearly equal features are pooled, so that a fit with few parents hardly depends on n.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey import grid, priors, sums
from simstudy.densities.methods.lindsey.posterior import Posterior, Term

FIRST_WAVES = 8


@dataclass(kw_only=True)
class Curve(Term):
    """A function of v: the first waves of the basis if it is smooth, and else one for an edge."""

    feature: int
    """The number of the feature that multiplies it."""
    first: int = 0
    """Its first column of the basis."""

    @classmethod
    def flat(cls, feature: int, cost: float, waves: int = FIRST_WAVES) -> Self:
        zeros, variances = np.zeros(waves), 0.3 * priors.SPECTRA[0, :waves]
        return cls(feature=feature, cost=cost, coefficients=zeros, variances=variances, smooth=True)

    @classmethod
    def at_edge(cls, end: int, cost: float) -> Self:
        zero, one, first = np.zeros(1), np.ones(1), grid.WAVES + end
        return cls(
            feature=0, first=first, cost=cost, coefficients=zero, variances=one, smooth=False
        )


@dataclass(frozen=True)
class Rows:
    """The data of one regression. Observation i has the response v[i] and lies in pool[i]."""

    v: Array
    pool: Array
    sizes: Array
    """The number of observations in each pool, as floats."""
    features: Array
    """Shape (features, pools), in float32; the first is 1."""
    window: Array
    """Each pool's part of [0, 1] that v can reach."""


@cache
def _basis(cells: int) -> Array:
    return grid.basis()[:: grid.FINEST // cells].T.copy()


class Regression(Posterior):
    def __init__(self, rows: Rows, curves: list[Curve]) -> None:
        self.rows = rows
        self.work = 0.0
        """Roughly the arithmetic done so far, in operations."""
        waves = max(curve.size for curve in curves)
        cells = min(max(1 << (4 * waves - 1).bit_length(), 32), grid.FINEST)
        self.basis = basis = _basis(cells)
        self.masses = grid.hat_masses(rows.window, cells)
        self.counts = sums.counts(rows.v, rows.pool, rows.features, cells)
        # For each coefficient: its feature, and its function at the knots.
        self.owner = np.array([c.feature for c in curves]).repeat([c.size for c in curves])
        self.functions = np.concatenate([basis[c.first : c.first + c.size] for c in curves])
        super().__init__(curves, len(rows.v))

    def _evaluate(self) -> None:
        features, sizes = self.rows.features, self.rows.sizes
        table = sums.table(self.coefficients, self.functions, self.owner, len(features))
        self.table = table.astype(np.float32)
        self.probabilities, top = grid.relative_heights(features, self.table)
        normalisers = sums.normalise(self.probabilities, top, self.masses, sizes)
        self.log_likelihood = float(np.vdot(self.counts, self.table)) - normalisers
        self.work += self.probabilities.size * (60 + 2 * len(table))

    @property
    def _model(self) -> tuple[Array, ...]:
        return self.rows.features, self.rows.sizes, self.probabilities, self.functions, self.owner

    def _differentiate(self) -> None:
        self.gradient = sums.gradient(self.counts, *self._model)

    def _inform(self) -> None:
        self.information = sums.information(*self._model, self.ends)
        rows, size = min(len(self.rows.sizes), sums.INFORMATION_ROWS), len(self.owner)
        self.work += len(self.table) ** 2 * rows * self.table.shape[1] + size**2 * (rows + 4 * size)

    def residuals(self) -> Array:
        """Return each observation's first waves less their fitted means; shape (n, FIRST_WAVES)."""
        waves = self.basis[:FIRST_WAVES].T.astype(np.float32, order="C")
        return sums.residuals(self.rows.v, self.rows.pool, waves, self.probabilities.T @ waves)
