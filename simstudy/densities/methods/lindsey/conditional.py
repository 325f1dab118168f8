"""The fitted density of one coordinate, alone or given earlier ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from simstudy.contracts import Array, State
from simstudy.densities.methods.lindsey import features, grid
from simstudy.densities.methods.lindsey.features import Feature, Points
from simstudy.densities.methods.lindsey.frames import Frame, Placed
from simstudy.densities.methods.lindsey.student import StudentFrame
from simstudy.numerics.arrays import nest, part

AnyFrame = Frame | StudentFrame


@dataclass(frozen=True, eq=False)
class Conditional:
    """A density of coordinate j in a frame, with log heights `features @ table` at the knots."""

    j: int
    frame: AnyFrame
    features: tuple[Feature, ...]
    table: Array

    def pdf(self, points: Points, placed: Placed | None = None) -> Array:
        """Give the density in the cube at the points, which may be placed in the frame already."""
        v, slope, window = placed or self.frame.place(points, self.j)
        if len(self.features) == 1 and window is grid.WHOLE:
            return slope * grid.interpolate(self.heights[None], v)[0]
        chunks = grid.chunks(points.features(self.features), self.table, window)
        return slope * np.concatenate([grid.window_density(h, w, v[some]) for some, h, w in chunks])

    def quantiles(self, points: Points, ranks: Array) -> Array:
        """Give the v at which the CDF is the rank, for the earlier coordinates of each point."""
        window = self.frame.place(points, self.j).window
        chunks = grid.chunks(points.features(self.features), self.table, window)
        return np.concatenate([grid.window_quantiles(h, w, ranks[some]) for some, h, w in chunks])

    @cached_property
    def heights(self) -> Array:
        """The density of v at the knots, for a conditional with no features or windows."""
        heights = np.exp(self.table[0].astype(np.float64) - self.table[0].max())
        return heights * ((len(heights) - 1) / (heights.sum() - (heights[0] + heights[-1]) / 2))

    def dump(self) -> State:
        own = {"j": np.array(self.j), "features": features.encode(self.features)}
        return own | {"table": self.table} | nest("frame", self.frame.dump())

    @classmethod
    def restore(cls, state: State) -> Self:
        kind = StudentFrame if state["frame.kind"] == StudentFrame.kind else Frame
        chosen = features.decode(state["features"], len(state["table"]))
        return cls(int(state["j"]), kind.restore(part("frame", state)), chosen, state["table"])


@dataclass(frozen=True, eq=False)
class Margin:
    """A coordinate's own density, with a share `floor` of the uniform density mixed in."""

    fitted: Conditional
    floor: float
    mean: float
    deviation: float

    def density_and_cdf(self, points: Points, j: int) -> tuple[Array, Array]:
        v, slope, _ = self.fitted.frame.place(points, j)
        density, cdf = grid.density_and_cdf(self.fitted.heights, v)
        rest = 1 - self.floor
        return density * (rest * slope) + self.floor, rest * cdf + self.floor * points.columns[j]

    def standardise(self, y: Array) -> Array:
        return (y - self.mean) / self.deviation

    def dump(self) -> State:
        return self.fitted.dump() | {"constants": np.array([self.floor, self.mean, self.deviation])}

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(Conditional.restore(state), *state["constants"].tolist())
