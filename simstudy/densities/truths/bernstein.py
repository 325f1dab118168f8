"""Polynomials on the cube in Bernstein form, with non-negative coefficients.

p(u) = sum_k c[k] prod_j B(k_j, m_j; u_j), where B(k, m; u) = C(m, k) u^k (1 - u)^(m - k).

Products and integrals of such polynomials have the same form, and (m + 1) B(k, m; .) is the density
Beta(k + 1, m - k + 1). So their product is normalised and sampled exactly by variable elimination.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import comb, log, prod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array

MAX_DEGREE = 200
MAX_COEFFICIENTS = 2**16
_WORKSPACE = 2**18  # numbers held at once in an evaluation

Degrees = dict[int, int]
"""A polynomial's degree in each of its coordinates."""


def _binomials(m: int) -> Array:
    return np.array([float(comb(m, k)) for k in range(m + 1)])


def _basis(m: int, u: Array) -> Array:
    """B(k, m; u) for k = 0, ..., m, shape (m + 1, n)."""
    basis = np.empty((m + 1, len(u)))
    basis[0] = 1
    for k in range(m):
        np.multiply(basis[k], u, out=basis[k + 1])
    falling, rest = np.ones(len(u)), 1 - u
    for k in range(m, -1, -1):
        basis[k] *= falling
        falling *= rest
    basis *= _binomials(m)[:, None]
    return basis


@dataclass(frozen=True, eq=False)
class Polynomial:
    coordinates: tuple[int, ...]
    coefficients: Array
    """One axis for each of the coordinates."""

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        # With the binomials taken into the coefficients, a product is a convolution. It is summed
        # directly: an FFT would turn zeros into small numbers of either sign.
        coordinates = tuple(sorted({*self.coordinates, *other.coordinates}))
        small, large = sorted((self._spread(coordinates), other._spread(coordinates)), key=np.size)
        small, large = small * _weights(small.shape), large * _weights(large.shape)
        product = np.zeros(np.add(small.shape, large.shape) - 1)
        for index in np.argwhere(small):
            window = tuple(map(slice, index, index + large.shape))
            product[window] += small[tuple(index)] * large
        return Polynomial(coordinates, product / _weights(product.shape))

    def _spread(self, coordinates: Sequence[int]) -> Array:
        """The coefficients, with axes in the order given and of degree 0 where they are new."""
        new = [j for j in coordinates if j not in self.coordinates]
        axes = [*self.coordinates, *new]
        padded = self.coefficients.reshape(self.coefficients.shape + (1,) * len(new))
        return padded.transpose([axes.index(j) for j in coordinates])

    def integral(self, j: int) -> "Polynomial":
        """Integrate over u_j. Each B(k, m; .) has the integral 1/(m + 1)."""
        mean = self.coefficients.mean(axis=self.coordinates.index(j))
        return Polynomial(tuple(i for i in self.coordinates if i != j), np.asarray(mean))

    def section(self, u: Array, j: int | None = None) -> Array:
        """The coefficients in u_j, shape (m_j + 1, n), with the other coordinates fixed at u.

        Without j, the one row holds the polynomial's values.
        """
        others = [i for i in self.coordinates if i != j]
        coefficients = self._spread([-1 if j is None else j, *others])
        rows, n = len(coefficients), u.shape[1]
        if not others:
            return np.repeat(coefficients[:, None], n, axis=1)
        matrix = coefficients.reshape(-1, coefficients.shape[-1])
        degrees = [size - 1 for size in coefficients.shape[1:]]
        out, chunk = np.empty((rows, n)), max(64, _WORKSPACE // len(matrix))
        for start in range(0, n, chunk):
            points = slice(start, start + chunk)
            *bases, last = [_basis(m, u[i, points]) for m, i in zip(degrees, others, strict=True)]
            partial = matrix @ last
            for basis in reversed(bases):
                partial = np.einsum("akn,kn->an", partial.reshape(-1, *basis.shape), basis)
            out[:, points] = partial
        return out


def _weights(shape: tuple[int, ...]) -> Array:
    return reduce(np.multiply.outer, [_binomials(size - 1) for size in shape], np.ones(()))


def elimination_order(factors: Sequence[Degrees]) -> list[int]:
    """Take next the coordinate whose factors have the smallest product; refuse a large one."""
    around: dict[int, list[Degrees]] = {}
    for factor in factors:
        for j in factor:
            around.setdefault(j, []).append(factor)

    def joined(j: int) -> Counter[int]:
        degrees: Counter[int] = Counter()
        for factor in around[j]:
            degrees.update(factor)
        return degrees

    def size(j: int) -> int:
        return prod(m + 1 for m in joined(j).values())

    sizes, order = {j: size(j) for j in sorted(around)}, []
    while sizes:
        j = min(sizes, key=sizes.__getitem__)
        message = joined(j)
        if sizes.pop(j) > MAX_COEFFICIENTS or max(message.values()) > MAX_DEGREE:
            raise ValueError(
                f"the potentials around coordinate {j} make a polynomial of degrees "
                f"{list(message.values())}; the limits are degree {MAX_DEGREE} and "
                f"{MAX_COEFFICIENTS:,} coefficients. Use lower degrees or a thinner graph"
            )
        del message[j]
        for i in message:
            around[i] = [factor for factor in around[i] if j not in factor] + [message]
            sizes[i] = size(i)
        order.append(j)
    return order


class _Step(NamedTuple):
    coordinate: int
    joint: Polynomial
    """Up to a factor, the density of the coordinate given those that are eliminated after it."""


class Product:
    """The density on the cube that is proportional to a product of polynomials."""

    def __init__(self, factors: Sequence[Polynomial], order: Sequence[int]) -> None:
        self.log_mass = 0.0
        """The log of the product's integral."""
        self._steps: list[_Step] = []
        for j in order:
            joint, *others = [factor for factor in factors if j in factor.coordinates]
            for other in others:
                joint = self._scaled(joint * other)
            self._steps.append(_Step(j, joint))
            factors = [factor for factor in factors if j not in factor.coordinates]
            factors.append(self._scaled(joint.integral(j)))

    def _scaled(self, polynomial: Polynomial) -> Polynomial:
        """Move the size of a polynomial into log_mass, so that long products cannot underflow."""
        top = polynomial.coefficients.max()
        self.log_mass += log(top)
        return Polynomial(polynomial.coordinates, polynomial.coefficients / top)

    def sample(self, u: Array, rng: Generator) -> Array:
        """Turn uniform columns into a sample: each picks a term, whose beta density is drawn."""
        for j, joint in reversed(self._steps):
            running = joint.section(u, j)
            for k in range(1, len(running)):
                running[k] += running[k - 1]
            term = (running[:-1] <= u[j] * running[-1]).sum(axis=0)
            u[j] = rng.beta(term + 1, len(running) - term)
        return u
