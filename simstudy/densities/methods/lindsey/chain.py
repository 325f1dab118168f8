"""A density as a product of conditionals, f(x) = prod_j f(x_j | earlier coordinates)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array, State
from simstudy.densities.methods.lindsey.conditional import Conditional, Margin
from simstudy.densities.methods.lindsey.features import Places, Points
from simstudy.densities.methods.lindsey.units import Units
from simstudy.numerics.arrays import nest, part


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
        y = source.frame.invert(points, source.quantiles(points, ranks))
        if source.frame.kind == "normal":
            y = _margin_quantiles(self.margins[source.j], y, column)
        return _in_units(source, y, column)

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


def _in_units(source: Conditional, y: Array, column: Units) -> Array:
    """Take values of r, for a Student frame, or else of the cube to the data's units; (n, 1)."""
    if source.frame.kind == "student":
        return column.from_raw(y[:, None])
    return column.cube.from_cube(y[:, None].clip(0, 1))


def _margin_quantiles(margin: Margin, ranks: Array, column: Units) -> Array:
    """Find the values in the cube that have these ranks, by false position.

    The brackets are equal steps of both the cube and the frame, between which the CDF is all but
    straight, so a few iterations leave only rounding.
    """

    def cdf(u: Array) -> Array:
        points = Points(column.places(column.cube.from_cube(u[:, None])))
        return margin.density_and_cdf(points, 0)[1]

    steps = np.linspace(0, 1, 2049)
    y = margin.fitted.frame.invert(Points(Places(*np.zeros((3, 1, 1)))), steps[1:-1])
    nodes = np.union1d(steps, column.places(_in_units(margin.fitted, y, column)).cube)
    values = np.maximum.accumulate(cdf(nodes))
    upper = np.searchsorted(values, ranks).clip(1, len(nodes) - 1)
    low, high = (np.array([nodes[i], values[i] - ranks]) for i in (upper - 1, upper))
    for _ in range(4):
        u = low[0] + (high[0] - low[0]) * (low[1] / np.minimum(low[1] - high[1], -1e-300)).clip(
            0, 1
        )
        found = np.array([u, cdf(u) - ranks])
        low, high = np.where(found[1] < 0, found, low), np.where(found[1] < 0, high, found)
    return u
