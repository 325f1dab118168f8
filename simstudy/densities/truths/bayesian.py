"""Bayesian networks: f(x) is the product over j of f_j(x_j | the parents of j).

A conditional density sees its parents through one number s in [0, 1], such as their mean.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from simstudy.contracts import Array
from simstudy.densities.truths.base import (
    MAX_DIMENSION,
    CubeDensity,
    Listed,
    Part,
    by_name,
    check_coordinates,
    choose,
    repeated,
)
from simstudy.densities.truths.margins import Brownian, Factor, Margin, Ramp, Uniform, check_paths
from simstudy.densities.truths.smoothness import Smoothness, roughest

_SUMMARIES: dict[str, Callable[..., Array]] = {
    "mean": np.mean,
    "product": np.prod,
    "min": np.min,
    "max": np.max,
}
_GRAPHS: dict[str, Callable[[int], int]] = {
    "chain": lambda j: j - 1,
    "star": lambda j: 0,
    "binary-tree": lambda j: (j - 1) // 2,
}


class Mixing(Part):
    """(1 - s) h(x) + s h(1 - x)."""

    name: Literal["mixing"]
    h: Margin = Ramp(name="ramp")
    """The density that is mixed with its mirror image."""

    def pdf(self, h: Factor, x: Array, s: Array) -> Array:
        return (1 - s) * h.pdf(x) + s * h.pdf(1 - x)

    def draw(self, h: Factor, u: Array, s: Array) -> Array:
        # u picks the component, and its place within that component's share is uniform again.
        mirrored = u < s
        x = h.ppf(np.where(mirrored, u, u - s) / np.where(mirrored, s, 1 - s))
        return np.where(mirrored, 1 - x, x)

    def regularity(self) -> Smoothness:
        return self.h.regularity()


class Shifting(Part):
    """h, squeezed onto an interval of length 1 - shift that starts at shift * s."""

    name: Literal["shifting"]
    h: Margin = Brownian(name="bump")
    """The density that is moved."""
    shift: float = Field(0.25, ge=0, lt=1)
    """How far it moves as s goes from 0 to 1."""

    def pdf(self, h: Factor, x: Array, s: Array) -> Array:
        t = (x - self.shift * s) / (1 - self.shift)
        inside = np.clip(t, 0.0, 1.0)
        return h.pdf(inside) * (inside == t) / (1 - self.shift)

    def draw(self, h: Factor, u: Array, s: Array) -> Array:
        return self.shift * s + (1 - self.shift) * h.ppf(u)

    def regularity(self) -> Smoothness:
        """A shift moves the ends of h inside the cube."""
        own = self.h.regularity()
        return Smoothness(min(own), own.edge) if self.shift else own


_Conditional = Mixing | Shifting
Conditional = Annotated[
    _Conditional, Field(discriminator="name"), by_name(_Conditional, "conditional")
]


class _Node(NamedTuple):
    coordinate: int
    parents: list[int]
    conditional: Conditional
    h: Factor


class _Network(CubeDensity):
    root: Margin = Uniform(name="uniform")
    """The density of each coordinate that has no parents."""
    conditionals: Annotated[tuple[Conditional, ...], Listed] = (Mixing(name="mixing"),)
    """mixing or shifting, for coordinates 0, 1, ... (roots skip theirs); a short list repeats."""
    summary: Annotated[
        str, BeforeValidator(lambda name: choose(name, list(_SUMMARIES), "summary"))
    ] = "mean"
    """How several parents become one number: mean, product, min or max."""

    @abstractmethod
    def _parents_of(self, j: int) -> list[int]: ...

    @model_validator(mode="after")
    def _is_well_formed(self) -> Self:
        check_paths(node.conditional.h if node.parents else self.root for node in self._nodes)
        return self

    @cached_property
    def _nodes(self) -> list[_Node]:
        """The coordinates, each after its parents."""
        graph = {j: self._parents_of(j) for j in range(self.dimension)}
        try:
            order = list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            cycle = " -> ".join(map(str, error.args[1]))
            raise ValueError(f"parents has the cycle {cycle}") from None
        conditionals = repeated(self.conditionals, self.dimension, "conditionals")
        margins = [conditionals[j].h if graph[j] else self.root for j in graph]
        return [
            _Node(j, graph[j], conditionals[j], margins[j].at(j, self.dimension)) for j in order
        ]

    def regularity(self) -> Smoothness:
        inside, edge = roughest(
            (node.conditional if node.parents else self.root).regularity() for node in self._nodes
        )
        kinked = self.summary in ("min", "max") and any(len(n.parents) > 1 for n in self._nodes)
        return Smoothness(min(inside, 1.0) if kinked else inside, edge)

    def _summarise(self, columns: Array, parents: list[int]) -> Array:
        if len(parents) == 1:
            return columns[parents[0]]
        return _SUMMARIES[self.summary](columns[parents], axis=0)

    def _pdf(self, columns: Array) -> Array:
        values = np.ones(columns.shape[1])
        for j, parents, conditional, h in self._nodes:
            if parents:
                values *= conditional.pdf(h, columns[j], self._summarise(columns, parents))
            else:
                values *= h.pdf(columns[j])
        return values

    def _sample(self, n: int, rng: Generator) -> Array:
        columns = self._uniform(n, rng)
        for j, parents, conditional, h in self._nodes:
            if parents:
                columns[j] = conditional.draw(h, columns[j], self._summarise(columns, parents))
            else:
                columns[j] = h.ppf(columns[j])
        return columns


class MarkovChain(_Network):
    """A Markov chain: each coordinate depends on the one before it, or on the last few."""

    order: int = Field(1, ge=1)
    """How many earlier coordinates each depends on."""

    def _parents_of(self, j: int) -> list[int]:
        return list(range(max(0, j - self.order), j))


class BayesianNetwork(_Network):
    """A Bayesian network on any directed acyclic graph."""

    parents: str | dict[int, tuple[int, ...]] = "binary-tree"
    """chain, star, binary-tree, or each coordinate's parents, as in {1: [0], 2: [0, 1]}."""

    @field_validator("parents", mode="before")
    @classmethod
    def _read_parents(cls, value: Any) -> Any:
        if isinstance(value, str):
            return choose(value, list(_GRAPHS), "graph")
        if not isinstance(value, dict):
            raise ValueError(
                f"give {', '.join(_GRAPHS)}, or each coordinate's parents, as in {{2: [0, 1]}}"
            )
        return {j: [p] if isinstance(p, int) else p or [] for j, p in value.items()}

    @field_validator("parents")
    @classmethod
    def _check_parents(cls, value: str | dict[int, tuple[int, ...]], info: ValidationInfo) -> Any:
        if isinstance(value, str):
            return value
        for j, parents in value.items():
            if j in parents:
                raise ValueError(f"coordinate {j} is its own parent")
            check_coordinates([j, *parents], info.data.get("dimension", MAX_DIMENSION))
        return {j: tuple(sorted(value[j])) for j in sorted(value) if value[j]}  # one spelling

    def _parents_of(self, j: int) -> list[int]:
        if isinstance(self.parents, str):
            return [_GRAPHS[self.parents](j)] if j else []
        return list(self.parents.get(j, ()))
