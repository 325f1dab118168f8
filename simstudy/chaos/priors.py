"""The parts that a functional may have: each a family of features, with priors on them.

A pattern is a row of prior variances, one for each feature. The evidence chooses how much of each
pattern to use. Larger samples get more features.
"""

import heapq
from dataclasses import dataclass
from functools import lru_cache
from math import log

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.linalg import eigh_tridiagonal

from simstudy.chaos.features import Family, Products, Profiles, RidgeSums
from simstudy.chaos.grid import path_directions
from simstudy.contracts import Array

DEGREE = 8
"""The highest order of a polynomial feature."""


@dataclass(frozen=True)
class Part:
    name: str
    family: Family
    patterns: Array


@lru_cache(maxsize=4)
def legendre_basis(cells: int) -> Array:
    """Orthonormal columns: the polynomials of degree 0, 1, ... on the cells, 128 at most.

    They are the eigenvectors of the discrete form of Legendre's operator -(t (1 - t) f')'.
    """
    edges = np.arange(cells + 1.0) * np.arange(cells, -1, -1)
    return eigh_tridiagonal(edges[:-1] + edges[1:], -edges[1:-1])[1][:, :128]


def direction_patterns(size: int) -> Array:
    """For the Legendre coefficients of a function of time: from analytic to white noise."""
    j = np.arange(size)
    analytic = [np.exp(-((j / width) ** 2)) for width in (2, 4)]
    return np.array([*analytic, *((1.0 + j) ** -decay for decay in (4, 2, 0))])


def profile_patterns(profiles: Profiles) -> Array:
    """Order 1; order 2; two kinds of entire function; bounded functions from smooth to rough."""
    orders, w = np.arange(1, profiles.degree + 1), profiles.frequencies
    factorials = np.cumprod(orders)
    powers = [orders == 1, orders == 2, 1 / factorials, 3.0**orders / factorials]
    spectra = [np.exp(-(w**2) / 2), np.exp(-(w**2) / 10), (1 + w**2) ** -2, 1 / (1 + w**2)]
    return np.array(
        [*(np.r_[v, 0 * w, 0 * w] for v in powers), *(np.r_[0 * orders, v, v] for v in spectra)]
    )


def _ridge_part(
    name: str, family: RidgeSums, mixings: list[Array], shapes: slice | list[int] = slice(None)
) -> Part:
    """Cross the chosen patterns of the profiles with patterns over the rows of the mixing."""
    by_profile = profile_patterns(family.profiles)[shapes]
    patterns = [np.outer(p, m)[family.kept] for m in mixings for p in by_profile]
    return Part(name, family, np.array(patterns))


def _one_ridge(name: str, direction: Array, profiles: Profiles) -> Part:
    kept = np.ones((len(profiles.ranks), 1), dtype=bool)
    return _ridge_part(name, RidgeSums(direction[None], np.eye(1), profiles, kept), [np.ones(1)])


def _fewer(profiles: Profiles, degree: int, waves: int) -> Profiles:
    return Profiles(min(profiles.degree, degree), min(profiles.waves, waves))


def _integral(cells: int, n: int, profiles: Profiles) -> Part:
    """int g(t, W(t)) dt, where g depends on t smoothly or not at all."""
    nodes = min(cells, 64)
    t, q = np.arange(1, nodes + 1) / nodes, np.arange(min(8, nodes))
    mixing = legvander(2 * t - 1, q[-1]).T * np.sqrt(2 * q + 1)[:, None] / nodes
    mixing[:, -1] /= 2  # trapezoids; W(0) is constant
    kept = np.outer(profiles.ranks, np.r_[0, q[1:] + 1]) <= min(1.5 * n ** (1 / 3), 32)
    family = RidgeSums(path_directions(cells, t * cells), mixing, profiles, kept)
    return _ridge_part("integral", family, [q == 0, (1.0 + q) ** -2])


def _increments(cells: int, n: int, profiles: Profiles) -> Part:
    """int g(s, W(1) - W(s)) ds, and the integral of g(s, t, W(t) - W(s)) over s < t."""
    nodes = min(cells, 16 if n < 2000 else 32)
    first, last = np.triu_indices(nodes + 1, 1)
    w = path_directions(cells, np.arange(nodes + 1) * cells / nodes)
    s, t = first / nodes, last / nodes
    powers = np.array([(i, degree - i) for degree in range(5) for i in range(degree + 1)])
    powers = powers[powers.sum(axis=1) < nodes]
    surfaces = np.linalg.qr(np.column_stack([s**i * t**j for i, j in powers]))[0].T
    to_end = np.array([t == 1, (t == 1) * (3 * s - 1.5)]) / nodes
    mixing, degrees = np.vstack([to_end, surfaces / np.sqrt(len(s))]), powers.sum(axis=1)
    profiles = _fewer(profiles, 4, 4)
    kept = np.ones((len(profiles.ranks), len(mixing)), dtype=bool)
    kept[0] = kept[3:, 8:] = False  # order 1 is the linear part; above order 3, few surfaces
    mixings = [np.r_[1, 0.2, 0 * degrees], np.r_[0, 0, degrees == 0], np.r_[0, 0, 0.5**degrees]]
    family = RidgeSums(w[last] - w[first], mixing, profiles, kept)
    return _ridge_part("increments", family, mixings, [1, 3, 6])


def _slowest_exponents(size: int, count: int, degree: int) -> Array:
    """The products of 2 to `degree` of the coordinates that have the fewest and slowest factors."""
    heap: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
    found: list[Array] = []
    while heap and len(found) < count:
        cost, factors = heapq.heappop(heap)
        if len(factors) > 1:
            found.append(np.bincount(factors, minlength=size))
        if len(factors) < degree:
            for j in range(max(factors, default=0), size):
                heapq.heappush(heap, (cost + 0.6 + log(1 + j), (*factors, j)))
    return np.array(found, dtype=int).reshape(-1, size)


def _products(basis: Array, n: int, degree: int) -> Part:
    """Any smooth kernels: those of order 2, of order 3, of all even or of all odd orders."""
    exponents = _slowest_exponents(basis.shape[1], int(min(60 + 3.5 * n**0.5, 450)), degree)
    orders, speeds = exponents.sum(axis=1), exponents @ np.log1p(np.arange(basis.shape[1]))
    by_order = [orders == 2, orders == 3, *(0.5**orders * (orders % 2 == odd) for odd in (0, 1))]
    patterns = [np.exp(-decay * speeds) * v for decay in (2, 3.5) for v in by_order]
    return Part("products", Products(basis, exponents), np.array(patterns))


def profiles_for(n: int, orders: int | None) -> Profiles:
    """Waves hold every order, so a limit on the orders leaves the polynomials alone."""
    return (
        Profiles(min(orders, DEGREE), 0) if orders else Profiles(DEGREE, int(min(3 * n**0.25, 32)))
    )


@lru_cache(maxsize=4)
def fixed_parts(cells: int, n: int, orders: int | None) -> list[Part]:
    """The parts whose features do not depend on the sample."""
    basis, profiles = legendre_basis(cells), profiles_for(n, orders)
    size = basis.shape[1]
    linear = Part("linear", Products(basis, np.eye(size, dtype=int)), direction_patterns(size))
    if orders == 1:
        return [linear]
    return [
        linear,
        _one_ridge("endpoint", np.full(cells, cells**-0.5), profiles),
        _integral(cells, n, profiles),
        _increments(cells, n, profiles),
        _products(basis, n, profiles.degree),
    ]


def index_parts(direction: Array, profiles: Profiles) -> list[Part]:
    """g(a . Z), and its products with the slowest modes: differences across directions near a."""
    modes = legendre_basis(len(direction)).T[:4]
    steps = 0.2 * (modes - np.outer(modes @ direction, direction))
    directions = direction + np.vstack([steps, -steps, 0 * direction])
    eye, decay = np.eye(len(steps)), (1.0 + np.arange(len(steps))) ** -2
    mixing = np.block([[eye, -eye, 0 * eye[:, :1]], [eye, eye, -2 + 0 * eye[:, :1]]])
    few = _fewer(profiles, 4, 7)
    kept = np.outer(np.arange(len(few.ranks)) > 0, np.ones(len(mixing), dtype=bool))
    family = RidgeSums(directions, mixing, few, kept)
    mixings = [np.r_[decay, 0 * decay], np.r_[0 * decay, decay]]
    return [
        _one_ridge("index", direction, profiles),
        _ridge_part("interactions", family, mixings, [3, 5, 6]),
    ]
