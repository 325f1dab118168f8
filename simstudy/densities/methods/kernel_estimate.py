"""The kernel density estimate for a given kernel and bandwidth."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from simstudy.arrays import as_points, as_sample
from simstudy.contracts import Array, Scalar, State
from simstudy.densities.methods.kernels import Kernel


class KernelEstimate:
    """f(x) = 1 / (n h^d) * sum over i of K((X_i - x) / h)."""

    def __init__(
        self,
        sample: Array,
        kernel: Kernel,
        bandwidth: float,
        diagnostics: Mapping[str, Scalar] | None = None,
    ) -> None:
        self.sample = as_sample(sample).copy()
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.diagnostics = dict(diagnostics or {"bandwidth": bandwidth})

    def pdf(self, x: Array) -> Array:
        """Map points (n, d) to estimated densities (n,)."""
        points = as_points(x, self.sample.shape[1])
        sums = kernel_sums(self.sample, points, self.kernel, np.array([self.bandwidth]))
        return sums[0] / len(self.sample)

    def dump(self) -> State:
        return {
            "sample": self.sample,
            "kernel": np.array(self.kernel.shape),
            "order": np.array(self.kernel.order),
            "bandwidth": np.array(self.bandwidth),
        }

    @classmethod
    def restore(cls, state: Mapping[str, Array]) -> Self:
        kernel = Kernel(state["kernel"].item(), state["order"].item())
        return cls(state["sample"], kernel, state["bandwidth"].item())


def held_out_densities(sample: Array, folds: Array, kernel: Kernel, bandwidths: Array) -> Array:
    """Estimate the density at each sample point from the points of all other folds.

    folds: (n,) integers from 0. Returns shape (bandwidths, n).
    """
    others = len(sample) - np.bincount(folds)[folds]
    return kernel_sums(sample, sample, kernel, bandwidths, folds) / others


def kernel_sums(
    sample: Array, points: Array, kernel: Kernel, bandwidths: Array, folds: Array | None = None
) -> Array:
    """Sum K((X_i - x) / h) / h^d over the sample, for each h and x: shape (bandwidths, points)."""
    from simstudy.densities.methods.pair_sums import (
        Pairs,  # loads numba, which checking a config must not
    )

    pairs = Pairs(sample, points, None if folds is None else (folds, folds))
    if kernel.shape == "radial":
        sums = pairs.radial(bandwidths)
    else:
        sums = pairs.product(bandwidths, kernel.coefficients)
    dimension = sample.shape[1]
    return sums * np.exp(kernel.log_constant(dimension) - dimension * np.log(bandwidths))[:, None]
