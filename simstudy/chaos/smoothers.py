"""The matrices A that smooth an estimated kernel along each of its axes."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.polynomial import Legendre

from simstudy.chaos.mehler import Mehler
from simstudy.contracts import Array, Scalar

WIDEST = 0.5
"""Windows point inward from t, so a wider one would leave [0, 1] and lose mass."""


@dataclass(frozen=True, eq=False)
class Smoother:
    matrix: Array
    settings: dict[str, Scalar]
    """What a row of results says about this choice."""

    @cached_property
    def mehler(self) -> Mehler:
        return Mehler(self.matrix)

    @cached_property
    def squared(self) -> Mehler:
        """Mehler's formula for A'A, which gives norms after smoothing."""
        return Mehler(self.matrix.T @ self.matrix)


def boundary_kernel(order: int) -> Legendre:
    """The polynomial k on [0, 1] with mass 1 and `order` zero moments. Its L2 norm is order + 1.

    It reproduces the value at 0: k(x) = sum_j (2j + 1) P_j(0) P_j(x), for Legendre's P_j on [0, 1].
    """
    degrees = np.arange(order + 1)
    return Legendre((2 * degrees + 1) * (-1.0) ** degrees, domain=[0, 1])


def _window_matrix(cells: int, bandwidth: float, order: int) -> Array:
    if cells % 2:
        # The windows turn round inside the middle cell: average the matrix of the half cells.
        halves = _window_matrix(2 * cells, bandwidth, order)
        return halves.reshape(cells, 2, cells, 2).sum(axis=(1, 3)) / 2
    # Averaging k over a pair of cells takes a second difference of Q, where Q'' = k.
    width = cells * bandwidth
    x = np.arange(-cells, cells + 1) / width
    q = boundary_kernel(order).integ(2, lbnd=0)(np.clip(x, 0, 1)) + np.maximum(x - 1, 0)
    by_offset = width * np.diff(q, 2)
    a, b = np.indices((cells, cells))
    return by_offset[np.where(a < cells // 2, b - a, a - b) + cells - 1]


@lru_cache(maxsize=16)
def window(cells: int, bandwidth: float, order: int) -> Smoother:
    """The paper's K_h(t, u), averaged over t in one cell and integrated over u in another."""
    matrix = _window_matrix(cells, bandwidth, order)
    return Smoother(matrix, {"bandwidth": bandwidth, "kernel_order": order})


def flat(cells: int) -> Smoother:
    """The average over all of [0, 1], which fits a constant kernel."""
    return Smoother(np.full((cells, cells), 1 / cells), {"bandwidth": 1.0, "kernel_order": 0})


@lru_cache(maxsize=16)
def projection(size: int, rank: int) -> Smoother:
    """Keep the first `rank` of `size` coordinates."""
    return Smoother(np.diag(np.arange(size) < rank).astype(float), {"rank": rank})
