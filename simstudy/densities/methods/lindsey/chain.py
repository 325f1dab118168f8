"""A density as a product of conditionals, f(x) = prod_j f(x_j | earlier coordinates)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from simstudy.arrays import nest, part
from simstudy.contracts import Array, State
from simstudy.densities.methods.lindsey.conditional import Conditional, Margin
from simstudy.densities.methods.lindsey.features import Points


@dataclass(frozen=True)
class Chain:
    """Coordinate j's factor is a weighted mean of the conditionals for j, one for each frame."""

    margins: Sequence[Margin]
    conditionals: Sequence[Conditional]
    weights: Array

    def log_pdf(self, x: Array) -> Array:
        """Map points (n, d) in the unit cube to log densities (n,)."""
        points = Points(x, self.margins)
        factors = np.zeros((points.dimension, points.size))
        for weight, conditional in zip(self.weights, self.conditionals, strict=True):
            factors[conditional.j] += weight * conditional.pdf(points)
        total = np.zeros(points.size)
        for j, margin in enumerate(self.margins):
            # A point that breaks the pattern of its parents falls back on the margin or on 1.
            fallback = margin.floor * (points.marginal(j)[0] + 1)
            total += np.log((1 - 2 * margin.floor) * factors[j] + fallback)
        return total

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
            [Margin.restore(part(f"margin{j}", state)) for j in range(dimension)],
            [Conditional.restore(part(f"conditional{i}", state)) for i in range(len(weights))],
            weights,
        )
