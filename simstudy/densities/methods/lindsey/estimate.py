"""What `lindsey` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from simstudy.arrays import as_points, inside_cube, nest, part
from simstudy.contracts import Array, Scalar, State
from simstudy.densities.methods.lindsey.chain import Chain

BLOCK = 4096


@dataclass(frozen=True)
class LindseyEstimate:
    """A weighted mean of chains: positive and of mass 1 on the unit cube, and 0 outside it."""

    weights: Array
    chains: Sequence[Chain]

    @property
    def diagnostics(self) -> dict[str, Scalar]:
        return {"components": len(self.chains)}

    def pdf(self, x: Array) -> Array:
        """Map points (n, d) to densities (n,)."""
        x = as_points(x, len(self.chains[0].margins))
        density = np.zeros(len(x))
        for start in range(0, len(x), BLOCK):
            rows = start + np.flatnonzero(inside_cube(x[start : start + BLOCK]))
            for weight, chain in zip(self.weights, self.chains, strict=True):
                # In many dimensions a product of positive factors may round to 0 or overflow.
                density[rows] += weight * np.exp(np.clip(chain.log_pdf(x[rows]), -700, 700))
        return density

    def dump(self) -> State:
        state: State = {"weights": self.weights}
        for i, chain in enumerate(self.chains):
            state |= nest(f"chain{i}", chain.dump())
        return state

    @classmethod
    def restore(cls, state: State) -> Self:
        weights = state["weights"]
        return cls(weights, [Chain.restore(part(f"chain{i}", state)) for i in range(len(weights))])
