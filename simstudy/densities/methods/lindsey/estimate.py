"""What `lindsey` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array, Scalar, State
from simstudy.densities.methods.lindsey.blobs import Blobs
from simstudy.densities.methods.lindsey.chain import Chain
from simstudy.densities.methods.lindsey.conditional import Conditional, Margin
from simstudy.densities.methods.lindsey.features import Places, Points
from simstudy.densities.methods.lindsey.units import Units
from simstudy.numerics.arrays import as_points, nest, part

BLOCK = 8192
MixtureComponent = Chain | Blobs


@dataclass(frozen=True)
class LindseyEstimate:
    """A weighted mean of chains and blobs: positive and of mass 1 on its box, and 0 outside it."""

    units: Units
    weights: Array
    components: Sequence[MixtureComponent]

    @property
    def diagnostics(self) -> dict[str, Scalar]:
        return {"components": len(self.components)}

    def log_pdf(self, x: Array) -> Array:
        """Map points (n, d) to log densities (n,)."""
        low, high = self.units.cube.box
        x = as_points(x, len(low))
        logs = np.full(len(x), -np.inf)
        for start in range(0, len(x), BLOCK):
            rows: slice | Array = slice(start, start + BLOCK)
            outside = (x[rows] < low) | (x[rows] > high)
            if outside.any():
                rows = start + np.flatnonzero(~outside.any(axis=1))
            if len(some := x[rows]):
                logs[rows] = self._log_pdf(self.units.places(some))
        return logs - np.log(self.units.spread).sum()

    def _log_pdf(self, places: Places) -> Array:
        """Give the log density of r. Chains in several orders share margins and conditionals."""

        @cache
        def ranked(margins: tuple[Margin, ...]) -> Points:
            return Points(places, margins)

        known: dict[Conditional, Array] = {}
        jacobian, logs = sum(places.log_slopes), []
        for weight, component in zip(self.weights, self.components, strict=True):
            if isinstance(component, Blobs):
                logs.append(np.log(weight) + component.log_pdf(places.raw))
                continue
            points = ranked(component.margins)
            known |= {c: c.pdf(points) for c in component.conditionals if c not in known}
            logs.append(np.log(weight) + component.log_pdf(points, known.__getitem__) + jacobian)
        top = np.maximum.reduce(logs).clip(min=-1e300)
        return top + np.log(sum(np.exp(own - top) for own in logs))

    def pdf(self, x: Array) -> Array:
        """Map points (n, d) to densities (n,). Those beyond e^700 or e^-700 stop there."""
        logs = self.log_pdf(x)
        return np.exp(logs.clip(-700, 700)) * (logs > -np.inf)

    def sample(self, n: int, rng: Generator) -> Array:
        """Draw n independent points from the estimate, shape (n, d)."""
        x = np.empty((n, len(self.units.centre)))
        labels = rng.choice(len(self.weights), n, p=self.weights)
        for label, component in enumerate(self.components):
            rows = np.flatnonzero(labels == label)
            for some in np.array_split(rows, 1 + len(rows) // BLOCK):
                if isinstance(component, Blobs):
                    x[some] = self.units.from_raw(component.sample(len(some), rng))
                else:
                    x[some] = component.sample(len(some), rng, self.units)
        return x

    def dump(self) -> State:
        state: State = {"weights": self.weights} | nest("units", self.units.dump())
        for i, component in enumerate(self.components):
            state |= nest(f"{type(component).__name__.lower()}{i}", component.dump())
        return state

    @classmethod
    def restore(cls, state: State) -> Self:
        components: list[MixtureComponent] = [
            Blobs.restore(own)
            if (own := part(f"blobs{i}", state))
            else Chain.restore(part(f"chain{i}", state))
            for i in range(len(state["weights"]))
        ]
        units = Units.restore(part("units", state), int(state.get("chain0.dimension", 0)))
        return cls(units, state["weights"], components)
