"""A fitted chaos expansion, the paper's (10)."""

from dataclasses import dataclass
from math import factorial, log2
from typing import Any

import numpy as np

from simstudy.chaos.cost import MAX_ENTRIES
from simstudy.chaos.covariates import Process
from simstudy.chaos.kernels import Kernel
from simstudy.chaos.paths import as_paths, covariate_of, recover
from simstudy.chaos.tensors import along_every_axis
from simstudy.contracts import Array, Scalar


@dataclass(frozen=True, repr=False)
class ChaosEstimate:
    """mean + sum_l I_l(f_l)(W) / l!, where W is recovered from a path of `covariate`."""

    mean: float
    kernels: dict[int, Kernel]
    """The orders that were kept."""
    basis: Array | None
    """Orthonormal columns (N, r) in whose coordinates the kernels are held; None for the cells."""
    cells: int
    covariate: Process
    diagnostics: dict[str, Scalar]

    def __repr__(self) -> str:
        return f"ChaosEstimate(mean={self.mean:.4g}, {self.diagnostics})"

    def _coordinates(self, vectors: Array) -> Array:
        return vectors if self.basis is None else vectors @ self.basis

    def predict(self, paths: Any) -> Array:
        """Map observed paths (n, N + 1) to estimates (n,) of the regression function."""
        covariate_of(paths, self.covariate)
        z = self._coordinates(recover(as_paths(paths, self.cells), self.covariate))
        result = np.full(len(z), self.mean)
        for kernel in self.kernels.values():
            result += kernel.integral(z)
        return result

    def kernel(self, order: int) -> Array:
        """Give the cell averages of the estimate of f_order, shape (N,) * order."""
        if not 1 <= order <= log2(MAX_ENTRIES) / log2(self.cells):
            raise ValueError(
                f"order must be at least 1, and {self.cells}^order at most {MAX_ENTRIES}"
            )
        if order not in self.kernels:
            return np.zeros((self.cells,) * order)
        tensor = self.kernels[order].dense()
        if self.basis is not None:
            tensor = along_every_axis(self.basis, tensor)
        return tensor * self.cells ** (order / 2)

    def variance(self, order: int) -> float:
        """Give the variance of one kept order, |f_l|^2 / l! by the Ito isometry."""
        return self.kernels[order].inner(self.kernels[order]) / factorial(order)

    def covariance(self, order: int, weights: Array, directions: Array) -> float:
        """Give a kept order's covariance with the chaos of kernel sum_k weights_k a_k^(x l)."""
        along = self.kernels[order].along(self._coordinates(directions))
        return float(weights @ along) / factorial(order)
