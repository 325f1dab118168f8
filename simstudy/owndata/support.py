"""The map from the data's own units to the unit cube, on which the estimators work."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from simstudy.contracts import Array

TAIL_SHARE = 0.05
"""The part of [0, 1] that stands for all that lies beyond the data, on a side with no bound."""
TAIL_LENGTHS = 36
"""A tail ends after this many of its decay lengths, where it has fallen to rounding error."""


@dataclass(frozen=True, eq=False)
class Support:
    """An increasing, smooth map u of each column onto [0, 1]; a density g there is g(u(x)) u'(x).

    u is linear on the core: between the bounds, or the extreme data where there is no bound.
    Beyond such an extreme, u' decays exponentially. A box around the data would instead give
    density 0 to about two in n new values of each column, and a wide one would waste the cube.
    """

    core: Array
    """Shape (2, d): where the linear part begins and ends."""
    tails: Array
    """Shape (2, d): the part of [0, 1] below and above the core; 0 at a bound."""

    @classmethod
    def around(cls, x: Array, bounds: Array) -> Self:
        """For data (n, d), and bounds (2, d) that are infinite where there is none."""
        given = np.isfinite(bounds)
        core = np.where(given, bounds, [x.min(axis=0), x.max(axis=0)])
        return cls(core, np.where(given, 0.0, TAIL_SHARE))

    @property
    def _unit(self) -> Array:
        """1 / u' on the core."""
        return (self.core[1] - self.core[0]) / (1 - self.tails.sum(axis=0))

    @property
    def limits(self) -> Array:
        """Shape (2, d): the box outside which the density is 0."""
        return self.core + [[-1], [1]] * (TAIL_LENGTHS * self.tails * self._unit)

    def contains(self, x: Array) -> Array:
        low, high = self.limits
        return np.asarray(((low <= x) & (x <= high)).all(axis=1))

    def to_cube(self, x: Array) -> tuple[Array, Array]:
        """Map points (n, d) within the limits to u (n, d) and the log Jacobian (n,)."""
        inner = np.clip(x, *self.core)
        u = self.tails[0] + (inner - self.core[0]) / self._unit
        share = np.where(x < inner, self.tails[0], self.tails[1])
        depth = np.divide(abs(x - inner) / self._unit, share, np.zeros_like(u), where=share > 0)
        u -= np.sign(x - inner) * share * np.expm1(-depth)
        return np.clip(u, 0, 1), -depth.sum(axis=1) - np.log(self._unit).sum()

    def from_cube(self, u: Array) -> Array:
        """The inverse of u, for points strictly inside the cube."""
        inner = np.clip(u, self.tails[0], 1 - self.tails[1])
        share = np.where(u < inner, self.tails[0], self.tails[1])
        used = np.divide(abs(u - inner), share, np.zeros_like(u), where=share > 0)
        beyond = -np.sign(u - inner) * share * np.log1p(-used)
        return self.core[0] + (inner - self.tails[0] + beyond) * self._unit
