"""Densities f(x) = c(F_0(x_0), ..., F_{d-1}(x_{d-1})) f_0(x_0) ... f_{d-1}(x_{d-1}).

In every copula here, a coordinate's CDF given the earlier ones is inverted in closed form.
"""

from abc import abstractmethod
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from simstudy.contracts import Array
from simstudy.densities.truths.base import CubeDensity, Group, Listed, repeated
from simstudy.densities.truths.margins import Factor, Margin, Tilted, Uniform, check_paths
from simstudy.densities.truths.pairs import FGMPair, Pair, Theta
from simstudy.densities.truths.smoothness import Smoothness, roughest

Margins = Annotated[tuple[Margin, ...], Listed]

_MAX_CORNER_COORDINATES = 20


class Coupled(CubeDensity):
    """Margins f_j, and a density c on the cube that joins them."""

    margins: Margins = (Uniform(name="uniform"),)
    """The margins of coordinates 0, 1, ...; a short list repeats."""

    @abstractmethod
    def _coupling(self, u: Array) -> Array:
        """The density c at columns u."""

    @abstractmethod
    def _sample_coupling(self, n: int, rng: Generator) -> Array:
        """Draw n points from c, as columns."""

    @model_validator(mode="after")
    def _margins_fit(self) -> Self:
        check_paths(repeated(self.margins, self.dimension, "margins"))
        return self

    @cached_property
    def _factors(self) -> list[Factor]:
        margins = repeated(self.margins, self.dimension, "margins")
        return [margin.at(j, self.dimension) for j, margin in enumerate(margins)]

    def regularity(self) -> Smoothness:
        """That of the margins, if c is analytic."""
        return roughest(margin.regularity() for margin in self.margins)

    def _product(self, columns: Array) -> Array:
        values = np.ones(columns.shape[1])
        for factor, x in zip(self._factors, columns, strict=True):
            values *= factor.pdf(x)
        return values

    def _pdf(self, columns: Array) -> Array:
        u = np.array([factor.cdf(x) for factor, x in zip(self._factors, columns, strict=True)])
        return self._product(columns) * self._coupling(np.clip(u, 0.0, 1.0, out=u))

    def _sample(self, n: int, rng: Generator) -> Array:
        columns = self._sample_coupling(n, rng)
        np.clip(columns, 0.0, 1.0, out=columns)
        for j, factor in enumerate(self._factors):
            columns[j] = factor.ppf(columns[j])
        return columns


class Independent(Coupled):
    """Independent coordinates with given margins."""

    def _pdf(self, columns: Array) -> Array:
        return self._product(columns)  # no CDF is needed

    def _coupling(self, u: Array) -> Array:
        return np.ones(u.shape[1])

    def _sample_coupling(self, n: int, rng: Generator) -> Array:
        return self._uniform(n, rng)


class _Vine(Coupled):
    """A simplified vine of pair copulas, built one coordinate at a time.

    Coordinate j meets one earlier coordinate in each tree k = 0, 1, ... `partners[k]` is that
    coordinate's CDF given the k between them, and `own[k]` is the same CDF of coordinate j.
    """

    trees: Annotated[tuple[Annotated[tuple[Pair, ...], Listed], ...], Listed] = (
        (FGMPair(name="fgm", theta=0.5),),
    )
    """For each tree, a pair or a list of them: {name: frank, theta: 4}, gaussian, clayton or fgm.
    A plain number is the theta of an FGM pair."""

    @abstractmethod
    def _next_partners(
        self, partners: list[Array], own: list[Array], pairs: list[Pair]
    ) -> list[Array]:
        """The partners of coordinate j + 1, from those of coordinate j."""

    @model_validator(mode="after")
    def _trees_fit(self) -> Self:
        if len(self.trees) >= self.dimension:
            raise ValueError(
                f"{len(self.trees)} trees need a dimension of at least {len(self.trees) + 1}"
            )
        _ = self._pairs
        return self

    def regularity(self) -> Smoothness:
        if all(pair.bounded or not pair.theta for tree in self.trees for pair in tree):
            return super().regularity()
        return Smoothness(0.0)

    @cached_property
    def _pairs(self) -> list[list[Pair]]:
        """For each coordinate, the copula of its edge to an earlier one in each tree."""
        d = self.dimension
        trees = [
            repeated(tree, d - 1 - k, f"tree {k}", "edges in it")
            for k, tree in enumerate(self.trees)
        ]
        return [[tree[j - 1 - k] for k, tree in enumerate(trees[:j])] for j in range(d)]

    def _coupling(self, u: Array) -> Array:
        values = np.ones(u.shape[1])
        partners: list[Array] = []
        for j, pairs in enumerate(self._pairs):
            own = [u[j]]
            for pair, partner in zip(pairs, partners, strict=True):
                law = pair.given(partner)
                values *= law.pdf(own[-1])
                own.append(law.cdf(own[-1]))
            partners = self._next_partners(partners, own, pairs)
        return values

    def _sample_coupling(self, n: int, rng: Generator) -> Array:
        u = self._uniform(n, rng)
        partners: list[Array] = []
        for j, pairs in enumerate(self._pairs):
            own = [u[j].copy()]
            for pair, partner in zip(pairs[::-1], partners[::-1], strict=True):
                own.insert(0, pair.given(partner).ppf(own[0]))
            u[j] = own[0]
            partners = self._next_partners(partners, own, pairs)
        return u


class CVine(_Vine):
    """A C-vine copula: tree k joins coordinate k to each later one, given 0, ..., k - 1."""

    def _next_partners(
        self, partners: list[Array], own: list[Array], pairs: list[Pair]
    ) -> list[Array]:
        return [*partners, own[-1]][: len(self.trees)]


class DVine(_Vine):
    """A D-vine copula: tree k joins coordinates i and i + k + 1, given those between."""

    def _next_partners(
        self, partners: list[Array], own: list[Array], pairs: list[Pair]
    ) -> list[Array]:
        levels = range(min(len(partners), len(self.trees) - 1))
        return [own[0], *(pairs[k].given(own[k]).cdf(partners[k]) for k in levels)]


class Term(Group):
    """theta times the product of 1 - 2 u_j over two or more coordinates."""

    coordinates: tuple[int, ...] = Field(min_length=2)
    """The coordinates that it joins, counted from 0."""
    theta: Theta
    """The term's weight."""


class FGM(Coupled):
    """The Farlie-Gumbel-Morgenstern copula, 1 + a sum of theta_I prod_{j in I} (1 - 2 u_j)."""

    terms: Annotated[tuple[Term, ...], Listed] = (Term(coordinates=(0, 1), theta=1),)
    """Each as {coordinates: [0, 1, 2], theta: 0.5}; `step: k` repeats it k coordinates further."""

    @cached_property
    def _terms(self) -> list[tuple[list[int], float]]:
        return [
            (sorted(coordinates), term.theta)
            for term in self.terms
            for coordinates in term.placements(self.dimension)
        ]

    @model_validator(mode="after")
    def _is_nonnegative(self) -> Self:
        """The copula is linear in each coordinate, so its least value is at a corner."""
        if sum(abs(theta) for _, theta in self._terms) <= 1 + 1e-12:
            return self
        used = sorted({j for coordinates, _ in self._terms for j in coordinates})
        if len(used) > _MAX_CORNER_COORDINATES:
            raise ValueError(
                f"terms on more than {_MAX_CORNER_COORDINATES} coordinates must have thetas "
                "whose absolute values add up to at most 1"
            )
        corners = np.zeros((2,) * len(used))
        for coordinates, theta in self._terms:
            corners[tuple(int(j in coordinates) for j in used)] += theta
        for axis in range(len(used)):  # the Walsh-Hadamard transform: thetas to corner values
            without, within = np.moveaxis(corners, axis, 0)
            without[...], within[...] = without + within, without - within
        if corners.min() < -1 - 1e-12:
            corner = np.unravel_index(corners.argmin(), corners.shape)
            raise ValueError(
                f"these terms give no density: the copula is {1 + corners.min():.3g} where "
                f"coordinates {used} are {[int(end) for end in corner]}. Use smaller thetas"
            )
        return self

    def _coupling(self, u: Array) -> Array:
        values = np.ones(u.shape[1])
        for coordinates, theta in self._terms:
            values += theta * (1 - 2 * u[coordinates]).prod(axis=0)
        return np.maximum(values, 0.0)

    def _sample_coupling(self, n: int, rng: Generator) -> Array:
        # A term integrates to 0 over its last coordinate. So the density of u_0, ..., u_j is the
        # density of u_0, ..., u_{j-1}, plus the terms that end at j.
        u = self._uniform(n, rng)
        earlier = np.ones(n)
        for j in sorted({coordinates[-1] for coordinates, _ in self._terms}):
            slope = np.zeros(n)
            for (*others, last), theta in self._terms:
                if last == j:
                    slope += theta * (1 - 2 * u[others]).prod(axis=0)
            u[j] = Tilted(np.clip(slope / np.maximum(earlier, 1e-300), -1.0, 1.0)).ppf(u[j])
            earlier += slope * (1 - 2 * u[j])
        return u
