"""Regression on points of R^d as a kind of study."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy import networks
from simstudy.contracts import Array, ReportOptions
from simstudy.densities.kind import DensityTarget
from simstudy.grids import View, slices, views
from simstudy.regressions import METHODS, TRUTHS
from simstudy.regressions.responses import ResponseKind


@dataclass(frozen=True)
class _Uniform:
    dimension: int
    support = (0.0, 1.0)

    def pdf(self, x: Array) -> Array:
        return np.ones(len(x))

    def sample(self, n: int, rng: Generator) -> Array:
        return rng.random((n, self.dimension))


class RegressionTarget(ResponseKind):
    """X follows the truth's `design`, a density, or else is uniform on the unit cube."""

    name = "regression"
    key = "regressions"
    truths = TRUTHS
    methods = METHODS
    test_size = 10_000
    shared = networks.SHARED
    diagnostics = ("bandwidth", *networks.COLUMNS)
    report = ReportOptions(networks.SECTIONS, robust_metrics=("l1",))

    def __init__(self, truth: Any, dimension: int) -> None:
        super().__init__(truth, dimension)
        design = getattr(truth, "design", None)
        if isinstance(design, str | dict):
            raise ValueError(
                f"{type(truth).__name__}.design must be an object with pdf and sample. To name "
                "one in a config, derive the class from simstudy.regressions.Regression"
            )
        self.design = DensityTarget(_Uniform(dimension) if design is None else design, dimension)
        self.block = min(2**19 // dimension, 2**16)

    def noiseless(self, n: int, rng: Generator) -> tuple[Array, Array]:
        x = self.design.sample(n, rng)
        return x, self.value(x)

    def views(self) -> list[View]:
        return views(self.design.pilot, self.design.box, self.value)

    def curves(self) -> dict[str, tuple[Array, Array]]:
        found = slices(self.design.pilot, self.design.box, self.value)
        return {view.name: (view.x, view.points.truth) for view in found}

    def find_problems(self, n: int, rng: Generator) -> Iterator[str]:
        if getattr(self.truth, "design", None) is not None:
            yield from (f"design: {problem}" for problem in self.design.problems(rng))
        yield from self.value_problems(*self.noiseless(n, rng))
