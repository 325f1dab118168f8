"""Graphical models: a density proportional to a product of potentials on groups of coordinates.

The potentials are polynomials, which is what makes the normalisation and the sampler exact.
"""

from abc import abstractmethod
from functools import cached_property, reduce
from operator import mul
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, field_validator, model_validator

from simstudy.contracts import Array
from simstudy.densities.truths.base import Group, Listed, by_name
from simstudy.densities.truths.bernstein import MAX_DEGREE, Polynomial, Product, elimination_order
from simstudy.densities.truths.copulas import Coupled, Margins
from simstudy.densities.truths.margins import Uniform
from simstudy.densities.truths.pairs import Theta


class _Potential(Group):
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of the coefficients, known before they are built."""

    @abstractmethod
    def coefficients(self) -> Array:
        """The Bernstein coefficients, scaled to at most 1."""


class Ridge(_Potential):
    """sum_k prod_j B(k, degree; u_j), which is large where the coordinates are near each other."""

    name: Literal["ridge"]
    degree: int = Field(2, ge=1, le=MAX_DEGREE)
    """The higher, the narrower the ridge."""

    def shape(self) -> tuple[int, ...]:
        return (self.degree + 1,) * len(self.coordinates)

    def coefficients(self) -> Array:
        diagonal = np.zeros(self.shape())
        diagonal[(np.arange(self.degree + 1),) * diagonal.ndim] = 1
        return diagonal


class Interaction(_Potential):
    """(1 + theta prod_j (1 - 2 u_j))^power."""

    name: Literal["interaction"]
    theta: Theta = 0.5
    """The strength and sign of the interaction."""
    power: int = Field(1, ge=1, le=MAX_DEGREE)
    """The higher, the more of the mass lies in the favoured corners."""

    def shape(self) -> tuple[int, ...]:
        return (self.power + 1,) * len(self.coordinates)

    def coefficients(self) -> Array:
        signs = reduce(np.multiply.outer, [np.array([1.0, -1.0])] * len(self.coordinates))
        corners = (1 + self.theta * signs) / (1 + abs(self.theta))
        base = Polynomial(tuple(range(corners.ndim)), corners)
        return reduce(mul, [base] * self.power).coefficients


class Table(_Potential):
    """The Bernstein polynomial of a table: the table smoothed, and exact at its corners."""

    name: Literal["table"]
    values: list[Any]
    """Non-negative numbers in nested lists, one level for each coordinate."""

    @field_validator("values", mode="before")
    @classmethod
    def _is_a_table(cls, values: Any) -> Any:
        try:
            table = np.array(values, dtype=np.float64)
        except (TypeError, ValueError):
            raise ValueError("give numbers in nested lists, with rows of equal length") from None
        if not (np.isfinite(table).all() and (table >= 0).all() and table.any()):
            raise ValueError("the numbers must be finite and non-negative, and not all 0")
        return table.tolist()

    @model_validator(mode="after")
    def _has_a_level_per_coordinate(self) -> Self:
        if len(self.shape()) != len(self.coordinates):
            raise ValueError(
                f"values needs one level of lists for each of its {len(self.coordinates)} "
                f"coordinates, and has {len(self.shape())}"
            )
        return self

    def shape(self) -> tuple[int, ...]:
        return np.shape(self.values)

    def coefficients(self) -> Array:
        return np.array(self.values) / np.max(self.values)


_Kinds = Ridge | Interaction | Table
Potential = Annotated[_Kinds, Field(discriminator="name"), by_name(_Kinds, "potential")]


class Cliques(Coupled):
    """A Markov random field: the normalised product of potentials on groups of coordinates."""

    margins: Margins = (Uniform(name="uniform"),)
    """A factor for each coordinate; the potentials see the coordinate through that factor's CDF."""
    potentials: Annotated[tuple[Potential, ...], Listed] = (
        Ridge(name="ridge", coordinates=(0, 1), step=1),
    )
    """ridge, interaction or table, as in {name: ridge, coordinates: [0, 1, 2], step: 1}."""

    @model_validator(mode="after")
    def _is_tractable(self) -> Self:
        _ = self._order
        return self

    @cached_property
    def _order(self) -> list[int]:
        return elimination_order(
            [
                {j: size - 1 for j, size in zip(clique, potential.shape(), strict=True)}
                for potential in self.potentials
                for clique in potential.placements(self.dimension)
            ]
        )

    @cached_property
    def _polynomials(self) -> list[Polynomial]:
        polynomials = []
        for potential in self.potentials:
            coefficients = potential.coefficients()
            polynomials += [
                Polynomial(clique, coefficients) for clique in potential.placements(self.dimension)
            ]
        return polynomials

    @cached_property
    def _field(self) -> Product:
        return Product(self._polynomials, self._order)

    def _coupling(self, u: Array) -> Array:
        logs = np.full(u.shape[1], -self._field.log_mass)
        with np.errstate(divide="ignore"):
            for polynomial in self._polynomials:
                logs += np.log(polynomial.section(u)[0])
        return np.exp(logs)

    def _sample_coupling(self, n: int, rng: Generator) -> Array:
        return self._field.sample(self._uniform(n, rng), rng)
