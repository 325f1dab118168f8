"""The five densities of Bos and Schmidt-Hieber (arXiv 2306.10471), as instances of the families."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from simstudy.contracts import Array
from simstudy.densities.truths.base import CubeDensity
from simstudy.densities.truths.bayesian import BayesianNetwork, Mixing, Shifting
from simstudy.densities.truths.copulas import DVine
from simstudy.densities.truths.margins import PATH_SEED, Brownian, Cusp, Cusps, check_paths
from simstudy.densities.truths.pairs import FGMPair
from simstudy.densities.truths.smoothness import Smoothness


class _Named(CubeDensity):
    @abstractmethod
    def _build(self) -> CubeDensity: ...

    @cached_property
    def family(self) -> CubeDensity:
        """The same density, spelt out as a member of its family."""
        return self._build()

    def _pdf(self, columns: Array) -> Array:
        return self.family._pdf(columns)

    def _sample(self, n: int, rng: Generator) -> Array:
        return self.family._sample(n, rng)

    def regularity(self) -> Smoothness:
        return self.family.regularity()


class _NamedNetwork(_Named):
    """Coordinate 0 is rough, every third one is Brownian too, and the rest mix a ramp."""

    graph: ClassVar[str]
    shifts: ClassVar[bool]

    path_seed: int = Field(PATH_SEED, ge=0)
    """Chooses the Brownian paths. The study's seed never changes them."""

    @model_validator(mode="after")
    def _paths_fit(self) -> Self:
        check_paths(Brownian(name="rough") for _ in range(0, self.dimension, 3))
        return self

    def _build(self) -> CubeDensity:
        rough = Brownian(name="rough", path_seed=self.path_seed)
        bump = Brownian(name="bump", path_seed=self.path_seed)
        third = Shifting(name="shifting", h=bump) if self.shifts else Mixing(name="mixing", h=rough)
        ramp = Mixing(name="mixing")
        return BayesianNetwork(
            dimension=self.dimension,
            parents=self.graph,
            root=rough,
            conditionals=(third, ramp, ramp)[: self.dimension],
        )


class NBm(_NamedNetwork):
    """The paper's naive Bayes network with mixing conditionals."""

    graph, shifts = "star", False


class NBs(_NamedNetwork):
    """The paper's naive Bayes network in which every third conditional shifts."""

    graph, shifts = "star", True


class BTm(_NamedNetwork):
    """The paper's binary tree network with mixing conditionals."""

    graph, shifts = "binary-tree", False


class BTs(_NamedNetwork):
    """The paper's binary tree network in which every third conditional shifts."""

    graph, shifts = "binary-tree", True


class Copula(_Named):
    """The paper's D-vine: one tree of FGM pairs, and margins with square-root cusps (d >= 3)."""

    @model_validator(mode="after")
    def _has_two_edges(self) -> Self:
        if self.dimension < 3:
            raise ValueError(
                f"copula needs a dimension of at least 3, not {self.dimension}: "
                "its thetas are -1 + 2i/(d - 2). The d-vine family has no such limit"
            )
        return self

    def _build(self) -> CubeDensity:
        d = self.dimension
        thetas = tuple(0.01 if 2 * i == d - 2 else -1 + 2 * i / (d - 2) for i in range(d - 1))
        pairs = tuple(FGMPair(name="fgm", theta=theta) for theta in thetas)
        return DVine(dimension=d, margins=(Cusp(name="cusp"),), trees=(pairs,))

    def report_curves(self) -> dict[str, tuple[Array, Array]]:
        """The margin, with points on both cusps."""
        x = np.linspace(0, 1, 1001)
        return {"Marginal density": (x, Cusps(self.dimension).pdf(x))}
