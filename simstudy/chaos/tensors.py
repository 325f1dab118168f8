"""Symmetric tensors against powers of points, at the cost of their distinct entries.

A tensor of order l is folded into a matrix between the distinct monomials of degree ceil(l/2) and
those of degree floor(l/2), so that the work on n points is one matrix product.
"""

from functools import lru_cache
from math import comb, factorial

import numpy as np

from simstudy.contracts import Array
from simstudy.numerics.arrays import blocks


def _monomials(columns: Array, degree: int) -> Array:
    """Map points (N, n) to their distinct monomials of one degree, in lexicographic order."""
    cells, count = columns.shape
    if degree < 2:
        return columns if degree else np.ones((1, count))
    lower = _monomials(columns, degree - 1)
    result = np.empty((comb(cells + degree - 1, degree), count))
    start = 0
    for cell in range(cells):
        size = comb(cells - cell + degree - 2, degree - 1)
        np.multiply(columns[cell], lower[-size:], out=result[start : start + size])
        start += size
    return result


@lru_cache(maxsize=16)
def _folding(cells: int, degree: int) -> tuple[Array, Array, Array]:
    """Give each monomial's first flat index, each flat index's monomial, and the multiplicities."""
    indices = np.indices((cells,) * degree).reshape(degree, cells**degree)
    keys = cells ** np.arange(degree)[::-1] @ np.sort(indices, axis=0)
    return np.unique(keys, return_inverse=True, return_counts=True)


def _halves(order: int) -> tuple[int, int]:
    return order - order // 2, order // 2


def _block_size(monomials: int) -> int:
    return min(max(2**16 // monomials, 128), 2048)


def power_moment(z: Array, weights: Array, order: int) -> Array:
    """Give sum_i weights_i z_i^(x order), shape (N,) * order."""
    cells = z.shape[1]
    high, low = _halves(order)
    (tall, rows_of, _), (wide, columns_of, _) = _folding(cells, high), _folding(cells, low)
    folded = np.zeros((len(tall), len(wide)))
    for rows in blocks(len(z), _block_size(len(tall))):
        columns = z[rows].T.copy()
        folded += _monomials(columns, high) @ (_monomials(columns, low) * weights[rows]).T
    return folded[:, columns_of][rows_of].reshape((cells,) * order)


def power_form(tensor: Array, z: Array) -> Array:
    """Give <tensor, z_i^(x order)> for each row of z. The tensor must be symmetric."""
    cells = z.shape[1]
    high, low = _halves(tensor.ndim)
    (tall, _, tall_counts), (wide, _, wide_counts) = _folding(cells, high), _folding(cells, low)
    folded = tensor.reshape(cells**low, -1)[wide][:, tall] * np.outer(wide_counts, tall_counts)
    result = np.empty(len(z))
    for rows in blocks(len(z), _block_size(len(tall))):
        columns = z[rows].T.copy()
        halfway = folded @ _monomials(columns, high)
        result[rows] = np.einsum("kn,kn->n", halfway, _monomials(columns, low))
    return result


def _hermite_coefficient(order: int, pairs: int) -> float:
    """The coefficient of x^(order - 2 pairs) in He_order(x)."""
    return (-0.5) ** pairs * factorial(order) / (factorial(pairs) * factorial(order - 2 * pairs))


def _symmetrise(tensor: Array) -> Array:
    for last in range(1, tensor.ndim):
        tensor = sum((tensor.swapaxes(axis, last) for axis in range(last)), tensor) / (last + 1)
    return tensor


def hermite_moment(z: Array, weights: Array, order: int) -> Array:
    """Give sum_i weights_i He_order(z_i), shape (N,) * order."""
    moment = power_moment(z, weights, order)
    if order < 2:
        return moment
    # Horner's scheme in the identity matrix, from the most pairs of equal indices to one pair.
    correction: Array = np.zeros(())
    for pairs in range(order // 2, 0, -1):
        term = _hermite_coefficient(order, pairs) * power_moment(z, weights, order - 2 * pairs)
        correction = np.multiply.outer(np.eye(z.shape[1]), correction + term)
    return moment + _symmetrise(correction)


def hermite_form(tensor: Array, z: Array) -> Array:
    """Give <tensor, He_order(z_i)> for each row of z. The tensor must be symmetric."""
    order = tensor.ndim
    result = power_form(tensor, z)
    for pairs in range(1, order // 2 + 1):
        tensor = np.asarray(np.trace(tensor))
        result += _hermite_coefficient(order, pairs) * power_form(tensor, z)
    return result


def along_every_axis(matrix: Array, tensor: Array) -> Array:
    """Give A * T, the matrix applied along each axis of the tensor."""
    order = tensor.ndim
    for _ in range(order):
        # Contracts the first axis and puts the new one last, so the axes come full circle.
        tensor = tensor.reshape(matrix.shape[1], -1).T @ matrix.T
    return tensor.reshape((len(matrix),) * order)
