"""A fitted chaos expansion, the paper's (10)."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log2
from typing import Any, Protocol

import numpy as np

from simstudy.chaos.assumptions import Assumption
from simstudy.chaos.cost import MAX_ENTRIES
from simstudy.chaos.covariates import Process
from simstudy.chaos.paths import as_paths, covariate_of, recover
from simstudy.contracts import Array, Scalar


class Chaoses(Protocol):
    """The sum of I_l(f_l) / l! over some orders l >= 1. Its methods take those orders only."""

    @property
    def orders(self) -> Sequence[int]: ...

    def __call__(self, z: Array) -> Array:
        """Map standardised increments (n, N) to values (n,)."""

    def tensor(self, order: int) -> Array:
        """The cell averages of f_l times N^(-l/2)."""

    def variance(self, order: int) -> float:
        """|f_l|^2 / l!, by the Ito isometry."""

    def covariance(self, order: int, weights: Array, directions: Array) -> float:
        """One order's covariance with the chaos of the tensor sum_k weights_k a_k^(x l)."""


@dataclass(frozen=True, repr=False)
class ChaosEstimate:
    """mean + sum_l I_l(f_l)(W) / l!, where W is recovered from a path of `covariate`."""

    mean: float
    chaoses: Chaoses
    cells: int
    covariate: Process
    """With its coefficients as they were given or estimated."""
    assumed: Process | Assumption
    """What the process that simulated paths carry must agree with."""
    diagnostics: dict[str, Scalar]

    def __repr__(self) -> str:
        return f"ChaosEstimate(mean={self.mean:.4g}, {self.diagnostics})"

    def predict(self, paths: Any) -> Array:
        """Map observed paths (n, N + 1) to estimates (n,) of the regression function."""
        covariate_of(paths, self.assumed)
        return self.mean + self.chaoses(recover(as_paths(paths, self.cells), self.covariate))

    def kernel(self, order: int) -> Array:
        """Give the cell averages of the estimate of f_order, shape (N,) * order."""
        if not 1 <= order <= log2(MAX_ENTRIES) / log2(self.cells):
            raise ValueError(
                f"order must be at least 1, and {self.cells}^order at most {MAX_ENTRIES}"
            )
        if order not in self.chaoses.orders:
            return np.zeros((self.cells,) * order)
        return self.chaoses.tensor(order) * self.cells ** (order / 2)

    def variance(self, order: int) -> float:
        """Give the variance that one order adds, |f_l|^2 / l!."""
        return self.chaoses.variance(order) if order in self.chaoses.orders else 0.0
