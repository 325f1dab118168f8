"""A density as a product of conditionals, f(x) = prod_j f(x_j | earlier coordinates)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from simstudy.arrays import nest, part
from simstudy.contracts import Array, State
from simstudy.densities.methods.lindsey.conditional import Conditional, Margin
from simstudy.densities.methods.lindsey.features import Places, Points
from simstudy.densities.methods.lindsey.units import Units


@dataclass(frozen=True, eq=False)
class Chain:
    """Coordinate j's factor is a weighted mean of the conditionals for j, one for each frame.

    A point that breaks the pattern of its parents falls back on the margin or on the uniform
    density, each of which has the share `floor`.
    """

    margins: tuple[Margin, ...]
    conditionals: Sequence[Conditional]
    """Those of a coordinate come after those of its parents."""
    weights: Array

    def log_pdf(self, points: Points, pdf: Callable[[Conditional], Array] | None = None) -> Array:
        """Give the log density in the cube. `pdf` knows the conditionals' values at the points."""
        factors = [m.floor * (points.marginal(j)[0] + 1) for j, m in enumerate(self.margins)]
        for weight, conditional in zip(self.weights, self.conditionals, strict=True):
            values = pdf(conditional) if pdf else conditional.pdf(points)
            factors[conditional.j] += (1 - 2 * self.margins[conditional.j].floor) * weight * values
        return sum((np.log(factor) for factor in factors), np.zeros(1))

    def sample(self, n: int, rng: Generator, units: Units) -> Array:
        """Draw points (n, d) in the data's units, a coordinate at a time, by inversion."""
        x, places = np.empty((n, len(self.margins))), Places(*np.zeros((3, len(self.margins), n)))
        for j in dict.fromkeys(conditional.j for conditional in self.conditionals):
            margin, column = self.margins[j], units.column(j)
            own = [i for i, conditional in enumerate(self.conditionals) if conditional.j == j]
            sources = [*(self.conditionals[i] for i in own), margin.fitted]
            shares = [
                *(1 - 2 * margin.floor) * self.weights[own],
                margin.floor * (1 - margin.floor),
            ]
            labels = np.searchsorted(np.cumsum(shares), rng.random(n))
            x[:, [j]] = column.cube.from_cube(
                rng.random((n, 1))
            )  # the uniform density has the rest
            for label, source in enumerate(sources):
                if len(rows := np.flatnonzero(labels == label)):
                    points = Points(places.take(rows), self.margins)
                    x[rows, j] = self._invert(source, points, rng.random(len(rows)), column)[:, 0]
            for array, found in zip(places, column.places(x[:, [j]]), strict=True):
                array[j] = found[0]
        return x

    def _invert(self, source: Conditional, points: Points, ranks: Array, column: Units) -> Array:
        y = source.frame.invert(points, source.quantiles(points, ranks))[:, None]
        if source.frame.kind == "student":
            return column.from_raw(y)
        if source.frame.kind == "normal":  # y is a rank under the margin, so bisect for it
            goal, y = y, np.full_like(y, 0.5)
            for halvings in range(2, 50):
                alone = Points(column.places(column.cube.from_cube(y)))
                below = self.margins[source.j].density_and_cdf(alone, 0)[1][:, None] < goal
                y += (2 * below - 1) * 0.5**halvings
        return column.cube.from_cube(y.clip(0, 1))

    def dump(self) -> State:
        state: State = {"weights": self.weights, "dimension": np.array(len(self.margins))}
        for j, margin in enumerate(self.margins):
            state |= nest(f"margin{j}", margin.dump())
        for i, conditional in enumerate(self.conditionals):
            state |= nest(f"conditional{i}", conditional.dump())
        return state

    @classmethod
    def restore(cls, state: State) -> Self:
        dimension, weights = int(state["dimension"]), state["weights"]
        return cls(
            tuple(Margin.restore(part(f"margin{j}", state)) for j in range(dimension)),
            [Conditional.restore(part(f"conditional{i}", state)) for i in range(len(weights))],
            weights,
        )
