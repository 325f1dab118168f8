"""Mehler's formula: inner products of Hermite tensors, without building the tensors.

g_l(x, y; A) = <He_l(x), A * He_l(y)> / l! is the coefficient of t^l in exp(sum_j c_j t^j). With
A = U diag(d) V', p = U'x and q = V'y,

    c_j = sum d^j p q                       for odd j,
    c_j = sum d^j (1/j - (p^2 + q^2) / 2)   for even j.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simstudy.contracts import Array
from simstudy.numerics.arrays import blocks


def exp_series(c: Mapping[int, Any], order: int) -> list[Any]:
    """Coefficients g_0..g_order of exp(sum_j c[j] t^j), by l g_l = sum_j j c_j g_(l-j).

    The c[j] are arrays of one shape and must include c[1], unless the order is 0.
    """
    scaled = {j: value if j == 1 else j * value for j, value in c.items()}
    g = [1.0, c[1]] if order else [1.0]
    for degree in range(2, order + 1):
        total = c[1] * g[-1]
        for j, value in scaled.items():
            if 1 < j <= degree:
                total += value if j == degree else value * g[degree - j]
        total *= 1 / degree
        g.append(total)
    return g


class Mehler:
    """The functions g_l(x, y; A) of one square matrix A."""

    def __init__(self, matrix: Array) -> None:
        left, values, right = np.linalg.svd(matrix)
        rank = np.count_nonzero(values > 1e-14 * values[0])
        self.left, self.values, self.right = left[:, :rank], values[:rank], right[:rank].T

    def _even(self, squares: Array, j: int) -> Array:
        """The share of c_j, j even, that depends on one of the two points alone."""
        powers = self.values**j
        return (powers.sum() / j - squares @ powers) / 2

    def diagonal(self, z: Array, orders: int) -> Array:
        """Map points (n, N) to g_l(z, z; A), shape (orders, n), for l = 1..orders."""
        result = np.empty((orders, len(z)))
        for rows in blocks(len(z), 1024):
            p, q = z[rows] @ self.left, z[rows] @ self.right
            cross, squares = p * q, (p * p + q * q) / 2
            c = {
                j: cross @ self.values**j if j % 2 else 2 * self._even(squares, j)
                for j in range(1, orders + 1)
            }
            result[:, rows] = exp_series(c, orders)[1:]
        return result

    def _even_series(self, p: Array, order: int) -> Array:
        """Coefficients (n, order // 2 + 1) of t^0, t^2, ... in one point's own factor."""
        half, squares = order // 2, p * p
        g = exp_series({k: self._even(squares, 2 * k) for k in range(1, half + 1)}, half)
        return np.column_stack([np.ones(len(p)), *g[1:]])

    def sums(self, x: Array, y: Array, weights: Array, order: int) -> Array:
        """Give sum_j weights_j g_order(x_i, y_j; A) for each row x_i.

        Only the odd c_j couple x with y, so the series is a product of three: one for each point,
        and one for the pair, which alone costs work per pair.
        """
        p, q = x @ self.left, y @ self.right
        own_x = self._even_series(p, order)
        own_y = self._even_series(q, order) * weights[:, None]
        result = np.zeros(len(x))
        for columns in blocks(len(y), 128):
            factors = {j: (q[columns] * self.values**j).T.copy() for j in range(1, order + 1, 2)}
            for rows in blocks(len(x), 96):
                pair = exp_series({j: p[rows] @ factor for j, factor in factors.items()}, order)
                for degree in range(order, -1, -2):
                    terms = (order - degree) // 2 + 1
                    part = own_y[columns, :terms]
                    summed = pair[degree] @ part if degree else part.sum(axis=0)
                    result[rows] += (summed * own_x[rows, terms - 1 :: -1]).sum(axis=1)
        return result
