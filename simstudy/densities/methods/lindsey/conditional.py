"""The fitted density of one coordinate, alone or given earlier ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from simstudy.arrays import nest, part
from simstudy.contracts import Array, State
from simstudy.densities.methods.lindsey import features, grid
from simstudy.densities.methods.lindsey.features import Feature, Points
from simstudy.densities.methods.lindsey.frames import Frame


@dataclass(frozen=True)
class Conditional:
    """A density of coordinate j in a frame, with log heights `features @ table` at the knots."""

    j: int
    frame: Frame
    features: tuple[Feature, ...]
    table: Array

    def pdf(self, points: Points) -> Array:
        v, slope, low, high = self.frame.place(points, self.j)
        if len(self.features) == 1 and not self.frame.has_windows:
            return slope * grid.density_and_cdf(self.heights(), v)[0]
        values = np.ascontiguousarray(points.features(self.features).T)
        return slope * grid.window_density(values, self.table, v, low, high)

    def heights(self) -> Array:
        """Return the density of v at the knots, for a conditional with no features or windows."""
        heights = np.exp(self.table[0].astype(np.float64) - self.table[0].max())
        return heights / np.trapezoid(heights, dx=1 / (len(heights) - 1))

    def dump(self) -> State:
        own = {"j": np.array(self.j), "features": features.encode(self.features)}
        return own | {"table": self.table} | nest("frame", self.frame.dump())

    @classmethod
    def restore(cls, state: State) -> Self:
        frame = Frame.restore(part("frame", state))
        chosen = features.decode(state["features"], len(state["table"]))
        return cls(int(state["j"]), frame, chosen, state["table"])


@dataclass(frozen=True)
class Margin:
    """A coordinate's own density, with a share `floor` of the uniform density mixed in."""

    fitted: Conditional
    floor: float
    mean: float
    deviation: float

    def density_and_cdf(self, y: Array) -> tuple[Array, Array]:
        placed = self.fitted.frame.place(Points(y[:, None]), 0)
        density, cdf = grid.density_and_cdf(self.fitted.heights(), placed.v)
        rest = 1 - self.floor
        return rest * placed.slope * density + self.floor, rest * cdf + self.floor * y

    def standardise(self, y: Array) -> Array:
        return (y - self.mean) / self.deviation

    def dump(self) -> State:
        return self.fitted.dump() | {"constants": np.array([self.floor, self.mean, self.deviation])}

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(Conditional.restore(state), *state["constants"].tolist())
