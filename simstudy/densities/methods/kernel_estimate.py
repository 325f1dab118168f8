"""The kernel density estimate for a given kernel and bandwidth."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array, Scalar, State
from simstudy.densities.methods.draws import log_positive, metropolis
from simstudy.densities.methods.kernels import Kernel
from simstudy.numerics.arrays import as_points, as_sample


class KernelEstimate:
    """f(x) = 1 / (n h^d) * sum over i of K((X_i - x) / h)."""

    def __init__(
        self,
        sample: Array,
        kernel: Kernel,
        bandwidth: float,
        diagnostics: Mapping[str, Scalar] | None = None,
    ) -> None:
        self.data = as_sample(sample).copy()
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.diagnostics = dict(diagnostics or {"bandwidth": bandwidth})

    def pdf(self, x: Array) -> Array:
        """Map points (n, d) to estimated densities (n,)."""
        points = as_points(x, self.data.shape[1])
        sums = kernel_sums(self.data, points, self.kernel, np.array([self.bandwidth]))
        return sums[0] / len(self.data)

    def log_pdf(self, x: Array) -> Array:
        """The logarithm of the estimate's positive part, also where that would round to 0."""
        points = as_points(x, self.data.shape[1])
        logs = log_kernel_sums(self.data, points, self.kernel, np.array([self.bandwidth]))
        return logs[0] - np.log(len(self.data))

    def sample(self, n: int, rng: Generator) -> Array:
        """Draw n points: exactly, or from the positive part if the kernel has negative lobes."""
        h, d = self.bandwidth, self.data.shape[1]
        if self.kernel.order > 1:
            reach = np.array([self.data.min(axis=0) - h, self.data.max(axis=0) + h])
            return metropolis(self, reach, n, rng)
        return rng.choice(self.data, n) + h * self.kernel.sample(n, d, rng)

    def mass_in(self, box: Array) -> float | None:
        """The mass in a box that holds the sample; None if negative lobes make that unknown."""
        if self.kernel.order > 1:
            return None
        if np.isinf(box).all():
            return 1.0
        centres = self.data[:: 1 + len(self.data) // 20_000]  # enough for 0.5%
        return float(self.kernel.mass_in_box(centres, box, self.bandwidth).mean())

    def dump(self) -> State:
        return {
            "sample": self.data,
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
    sums, log_factors = _unscaled_sums(sample, points, kernel, bandwidths, folds)
    # In many dimensions the factor may overflow where no point is in reach.
    with np.errstate(over="ignore"):
        return np.multiply(sums, np.exp(log_factors), out=sums, where=sums != 0)


def log_kernel_sums(
    sample: Array, points: Array, kernel: Kernel, bandwidths: Array, folds: Array | None = None
) -> Array:
    """The logarithms of `kernel_sums`, with -inf where those are not positive."""
    sums, log_factors = _unscaled_sums(sample, points, kernel, bandwidths, folds)
    return log_positive(sums) + log_factors


def _unscaled_sums(
    sample: Array, points: Array, kernel: Kernel, bandwidths: Array, folds: Array | None
) -> tuple[Array, Array]:
    # This loads numba, which checking a config must not.
    from simstudy.densities.methods.pair_sums import Pairs

    pairs = Pairs(sample, points, None if folds is None else (folds, folds))
    if kernel.shape == "radial":
        sums = pairs.radial(bandwidths)
    else:
        sums = pairs.product(bandwidths, kernel.coefficients)
    dimension = sample.shape[1]
    return sums, (kernel.log_constant(dimension) - dimension * np.log(bandwidths))[:, None]
