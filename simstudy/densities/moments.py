"""The mean and spread of numbers that arrive block by block."""

from dataclasses import dataclass
from math import nan, sqrt

import numpy as np

from simstudy.contracts import Array


def dot(a: Array, b: Array) -> float:
    """The inner product without BLAS, whose sums depend on its number of threads."""
    return float(np.einsum("i,i", a, b))


@dataclass
class Moments:
    """Blocks are centred, then pooled (Chan, Golub and LeVeque), so no digits cancel."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    """The sum of squared deviations from the mean."""

    def add(self, values: Array) -> None:
        n, mean = len(values), float(values.mean())
        centred = values - mean
        squares = dot(centred, centred)
        gap, share = mean - self.mean, n / (self.count + n)
        self.squares += squares + gap * (gap * self.count * share)
        self.mean += gap * share
        self.count += n

    @property
    def variance(self) -> float:
        return self.squares / (self.count - 1) if self.count > 1 else nan

    @property
    def standard_error(self) -> float:
        return sqrt(self.variance / self.count)
