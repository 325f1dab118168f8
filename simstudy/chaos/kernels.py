"""Estimated chaos kernels, in two forms that answer the same questions.

On N cells a kernel f of order l is the tensor F of its cell averages times N^(-l/2). Then
|f| = |F|, and the multiple integral I_l(f) is <F, He_l(Z)>.
"""

from dataclasses import dataclass
from math import factorial
from typing import Protocol, Self

import numpy as np

from simstudy.chaos.mehler import Mehler, exp_series
from simstudy.chaos.tensors import along_every_axis, hermite_form, hermite_moment, power_form
from simstudy.contracts import Array
from simstudy.numerics.arrays import blocks


class Kernel(Protocol):
    @classmethod
    def moment(cls, z: Array, weights: Array, order: int) -> Self:
        """T_l(w) = mean_i w_i He_l(Z_i), the estimate before any smoothing."""

    def smooth(self, matrix: Array) -> Self:
        """A * F, the matrix applied along every axis."""

    def plus(self, other: Self) -> Self:
        """F + G, for a kernel made from the same sample."""

    def inner(self, other: Self) -> float:
        """<F, G>, for a kernel made from the same sample."""

    def integral(self, z: Array) -> Array:
        """I_l(f) / l! for each row of z."""

    def along(self, directions: Array) -> Array:
        """<F, a^(x l)> for each row a."""

    def dense(self) -> Array:
        """F itself. The caller checks that it fits."""


@dataclass(frozen=True)
class TensorKernel:
    """All N^l entries. Time is linear in the sample size."""

    tensor: Array

    @classmethod
    def moment(cls, z: Array, weights: Array, order: int) -> Self:
        return cls(hermite_moment(z, weights / len(z), order))

    def smooth(self, matrix: Array) -> Self:
        return type(self)(along_every_axis(matrix, self.tensor))

    def plus(self, other: Self) -> Self:
        return type(self)(self.tensor + other.tensor)

    def inner(self, other: Self) -> float:
        return float(np.vdot(self.tensor, other.tensor))

    def integral(self, z: Array) -> Array:
        return hermite_form(self.tensor, z) / factorial(self.tensor.ndim)

    def along(self, directions: Array) -> Array:
        return power_form(self.tensor, directions)

    def dense(self) -> Array:
        return self.tensor


@dataclass(frozen=True)
class GramKernel:
    """F = sum over parts (A, w) of A * sum_i w_i He_l(Z_i). Time is quadratic in n."""

    order: int
    z: Array
    parts: tuple[tuple[Array, Array], ...]

    @classmethod
    def moment(cls, z: Array, weights: Array, order: int) -> Self:
        return cls(order, z, ((np.eye(z.shape[1]), weights / len(z)),))

    def smooth(self, matrix: Array) -> Self:
        return type(self)(self.order, self.z, tuple((matrix @ a, w) for a, w in self.parts))

    def plus(self, other: Self) -> Self:
        return type(self)(self.order, self.z, self.parts + other.parts)

    def inner(self, other: Self) -> float:
        total = sum(w @ other.smooth(a.T).integral(self.z) for a, w in self.parts)
        return factorial(self.order) * float(total)

    def integral(self, z: Array) -> Array:
        return np.sum([Mehler(a).sums(z, self.z, w, self.order) for a, w in self.parts], axis=0)

    def along(self, directions: Array) -> Array:
        result = np.zeros(len(directions))
        for a, w in self.parts:
            turned = directions @ a
            for rows in blocks(len(w), 2**14 // len(directions)):
                result += w[rows] @ ridge_integrals(turned, self.z[rows], self.order)
        return factorial(self.order) * result

    def dense(self) -> Array:
        parts = [along_every_axis(a, hermite_moment(self.z, w, self.order)) for a, w in self.parts]
        return np.sum(parts, axis=0)


@dataclass(frozen=True)
class SmoothedChaoses:
    """A kernel for each order that was kept."""

    kernels: dict[int, Kernel]
    basis: Array | None
    """Orthonormal columns (N, r) in whose coordinates the kernels are held; None for the cells."""

    @property
    def orders(self) -> list[int]:
        return list(self.kernels)

    def _coordinates(self, vectors: Array) -> Array:
        return vectors if self.basis is None else vectors @ self.basis

    def __call__(self, z: Array) -> Array:
        z = self._coordinates(z)
        return sum((kernel.integral(z) for kernel in self.kernels.values()), np.zeros(len(z)))

    def tensor(self, order: int) -> Array:
        tensor = self.kernels[order].dense()
        return tensor if self.basis is None else along_every_axis(self.basis, tensor)

    def variance(self, order: int) -> float:
        return self.kernels[order].inner(self.kernels[order]) / factorial(order)

    def covariance(self, order: int, weights: Array, directions: Array) -> float:
        along = self.kernels[order].along(self._coordinates(directions))
        return float(weights @ along) / factorial(order)


def ridge_integrals(directions: Array, z: Array, order: int) -> Array:
    """Give I_l(a^(x l)) / l!, the coefficient of t^l in exp(t a.z - t^2 |a|^2 / 2).

    The result has a row for each row of z and a column for each direction a.
    """
    return exp_series({1: z @ directions.T, 2: -np.sum(directions**2, axis=1) / 2}, order)[order]
