"""The two scales on which `lindsey` sees data: the unit cube, and their own units, standardised."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from simstudy.contracts import Array, State
from simstudy.densities.cube import CubeMap, is_unit, unit_box
from simstudy.densities.methods.lindsey.features import Places
from simstudy.numerics.arrays import nest, part

FARTHEST = 1e100
"""r stops here, so that its square is finite."""


@dataclass(frozen=True, eq=False)
class Units:
    """r = (x - centre) / spread, and the map from x to the cube."""

    cube: CubeMap
    centre: Array
    spread: Array

    @classmethod
    def fit(cls, x: Array, box: Array) -> Self:
        cube, d = CubeMap.fit(x, box), x.shape[1]
        if is_unit(box):
            return cls(cube, np.zeros(d), np.ones(d))
        lower, median, upper = np.quantile(x, [0.25, 0.5, 0.75], axis=0)
        spread = np.where(upper > lower, upper - lower, np.ptp(x, axis=0)) / 1.35
        return cls(cube, median, np.where(spread > 0, spread, 1.0))

    @cached_property
    def bounds(self) -> Array:
        """Shape (2, d): the ends of r."""
        return (self.cube.box - self.centre) / self.spread

    def places(self, x: Array) -> Places:
        """Place points (n, d) of the box."""
        if is_unit(self.cube.box):
            columns = np.ascontiguousarray(x.T)
            return Places(columns, columns, np.zeros(columns.shape))
        with np.errstate(over="ignore"):
            r = ((x - self.centre) / self.spread).clip(-FARTHEST, FARTHEST)
        u, log_slopes = self.cube.to_cube(x)
        return Places(
            *(np.ascontiguousarray(a.T) for a in (u, r, log_slopes + np.log(self.spread)))
        )

    def from_raw(self, r: Array) -> Array:
        return (self.centre + self.spread * r).clip(*self.cube.box)

    def column(self, j: int) -> "Units":
        return Units(self.cube.column(j), self.centre[[j]], self.spread[[j]])

    def dump(self) -> State:
        return nest("cube", self.cube.dump()) | {"centre": self.centre, "spread": self.spread}

    @classmethod
    def restore(cls, state: State, dimension: int) -> Self:
        """A state without units, as in format 1, is on the unit cube."""
        if not state:
            return cls.fit(np.empty((0, dimension)), unit_box(dimension))
        return cls(CubeMap.restore(part("cube", state)), state["centre"], state["spread"])
