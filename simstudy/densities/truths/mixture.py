"""Mixtures a_1 f_1 + ... + a_r f_r of any densities, built-in or a user's own."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat, model_validator

from simstudy.contracts import Array, Nested, Options
from simstudy.densities.kind import DensityTarget
from simstudy.densities.truths.base import CubeDensity, Listed, shares
from simstudy.densities.truths.smoothness import Smoothness, roughest
from simstudy.numerics.arrays import as_rows, inside


class Mixture(Options):
    """A weighted mixture of any densities."""

    version: ClassVar[int] = 1

    dimension: int = Field(ge=1)
    """The number of coordinates."""
    components: Annotated[tuple[Any, ...], Listed, Nested("density")]
    """The densities, each named as under `densities`."""
    weights: Annotated[tuple[NonNegativeFloat, ...], Listed] | None = None
    """One for each component, scaled to a sum of 1; equal by default."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        _ = self._shares
        for part in self._parts:
            dimension = getattr(part.truth, "dimension", self.dimension)
            if dimension != self.dimension:
                raise ValueError(f"{part.title} has dimension {dimension}, not {self.dimension}")
        return self

    @cached_property
    def _parts(self) -> list[DensityTarget]:
        return [DensityTarget(component, self.dimension) for component in self.components]

    @property
    def _shares(self) -> Array:
        return shares(self.weights, len(self.components))

    @property
    def support(self) -> tuple[Array, Array] | None:
        """The least box around the components' supports; None if it rests on no declaration."""
        ends = np.concatenate([part.box for part in self._parts])
        low, high = ends.min(axis=0), ends.max(axis=0)
        is_cube = (low == 0).all() and (high == 1).all()
        return None if is_cube and any(p.bounds is None for p in self._parts) else (low, high)

    def regularity(self) -> Smoothness:
        """The roughest component sets the rates (Bos and Schmidt-Hieber, Theorem 4.5)."""
        return roughest(
            part.regularity() if isinstance(part, CubeDensity | Mixture) else Smoothness(0.0)
            for part, share in zip(self.components, self._shares, strict=True)
            if share
        )

    def theoretical_rates(self) -> dict[str, float]:
        return self.regularity().rates(self.dimension)

    def _terms(self, x: Array) -> Iterator[tuple[float, DensityTarget, Array]]:
        """Each component with its weight, and the rows of x at which its formula holds."""
        known = np.asarray(~np.isnan(x).any(axis=1))
        for share, part in zip(self._shares, self._parts, strict=True):
            rows = known if part.bounds is None else inside(x, part.bounds)
            if share and rows.any():
                yield share, part, rows

    def pdf(self, x: ArrayLike) -> Array:
        """Map points (n, d) to densities (n,): NaN at a point with a NaN."""
        x = as_rows(x, self.dimension)
        values = np.where(np.isnan(x).any(axis=1), np.nan, 0.0)
        for share, part, rows in self._terms(x):
            values[rows] += share * part.pdf(x if rows.all() else x[rows])
        return values

    def log_pdf(self, x: ArrayLike) -> Array:
        """The same as logarithms, which underflow only where the components' own do."""
        x = as_rows(x, self.dimension)
        logs = np.where(np.isnan(x).any(axis=1), np.nan, -np.inf)
        for share, part, rows in self._terms(x):
            logs[rows] = np.logaddexp(logs[rows], np.log(share) + part.log_pdf(x[rows]))
        return logs

    def sample(self, n: int, rng: Generator | int | None = None) -> Array:
        """Draw n independent points, shape (n, d). `rng` is a generator or a seed."""
        rng = np.random.default_rng(rng)
        labels = rng.choice(len(self._parts), size=n, p=self._shares)
        x = np.empty((n, self.dimension))
        for label, part in enumerate(self._parts):
            rows = np.flatnonzero(labels == label)
            if len(rows):
                x[rows] = part.sample(len(rows), rng)
        return x
