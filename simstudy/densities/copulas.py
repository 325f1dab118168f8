"""Densities f(x) = c(F_0(x_0), ..., F_{d-1}(x_{d-1})) f_0(x_0) ... f_{d-1}(x_{d-1}).

Every copula here is of Farlie-Gumbel-Morgenstern (FGM) type. Given the others, one coordinate then
has the density 1 + tilt (1 - 2u), whose CDF is inverted in closed form.
"""

from abc import abstractmethod
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from simstudy.contracts import Array
from simstudy.densities.base import CubeDensity, Listed, repeated
from simstudy.densities.margins import Factor, Margin, Tilted, Uniform, check_paths

Theta = Annotated[float, Field(ge=-1, le=1)]


class Coupled(CubeDensity):
    """Margins f_j, and a density c on the cube that joins them."""

    margins: Annotated[tuple[Margin, ...], Listed] = (Uniform(name="uniform"),)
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
    """A vine with the pair copulas 1 + theta (1 - 2u) (1 - 2v), built one coordinate at a time.

    Coordinate j meets one earlier coordinate in each tree k = 0, 1, ... `partners[k]` is that
    coordinate's CDF given the k between them, and `own[k]` is the same CDF of coordinate j.
    """

    trees: Annotated[tuple[Annotated[tuple[Theta, ...], Listed], ...], Listed] = ((0.5,),)
    """For each tree, the theta in [-1, 1] of all its edges, or a list of them; a short one repeats."""

    @abstractmethod
    def _next_partners(
        self, partners: list[Array], own: list[Array], thetas: list[float]
    ) -> list[Array]:
        """The partners of coordinate j + 1, from those of coordinate j."""

    @model_validator(mode="after")
    def _trees_fit(self) -> Self:
        if len(self.trees) >= self.dimension:
            raise ValueError(
                f"{len(self.trees)} trees need a dimension of at least {len(self.trees) + 1}"
            )
        _ = self._thetas
        return self

    @cached_property
    def _thetas(self) -> list[list[float]]:
        """For each coordinate, the theta of its edge to an earlier one in each tree."""
        d = self.dimension
        trees = [
            repeated(tree, d - 1 - k, f"tree {k}", "edges in it")
            for k, tree in enumerate(self.trees)
        ]
        return [[tree[j - 1 - k] for k, tree in enumerate(trees[:j])] for j in range(d)]

    def _coupling(self, u: Array) -> Array:
        values = np.ones(u.shape[1])
        partners: list[Array] = []
        for j, thetas in enumerate(self._thetas):
            own = [u[j]]
            for theta, partner in zip(thetas, partners, strict=True):
                pair = Tilted(theta * (1 - 2 * partner))
                values *= pair.pdf(own[-1])
                own.append(pair.cdf(own[-1]))
            partners = self._next_partners(partners, own, thetas)
        return values

    def _sample_coupling(self, n: int, rng: Generator) -> Array:
        u = self._uniform(n, rng)
        partners: list[Array] = []
        for j, thetas in enumerate(self._thetas):
            own = [u[j].copy()]
            for theta, partner in zip(thetas[::-1], partners[::-1], strict=True):
                own.insert(0, Tilted(theta * (1 - 2 * partner)).ppf(own[0]))
            u[j] = own[0]
            partners = self._next_partners(partners, own, thetas)
        return u


class CVine(_Vine):
    """A C-vine with FGM pairs: tree k joins coordinate k to each later one, given 0, ..., k - 1."""

    def _next_partners(
        self, partners: list[Array], own: list[Array], thetas: list[float]
    ) -> list[Array]:
        return [*partners, own[-1]][: len(self.trees)]


class DVine(_Vine):
    """A D-vine with FGM pairs: tree k joins coordinates i and i + k + 1, given those between."""

    def _next_partners(
        self, partners: list[Array], own: list[Array], thetas: list[float]
    ) -> list[Array]:
        levels = range(min(len(partners), len(self.trees) - 1))
        return [own[0], *(Tilted(thetas[k] * (1 - 2 * own[k])).cdf(partners[k]) for k in levels)]
