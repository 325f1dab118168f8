"""Models of format 1, which hold an estimate on the unit cube and a map of their own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array
from simstudy.densities.cube import unit_box
from simstudy.densities.methods.draws import draw_inside, log_density
from simstudy.numerics.arrays import inside

TAIL_LENGTHS = 36
"""A tail ends after this many of its decay lengths."""


@dataclass(frozen=True, eq=False)
class Format1:
    """f(x) = g(u(x))+ u'(x) / mass. u is linear on the core, and u' decays exponentially beyond."""

    estimate: Any
    """g."""
    core: Array
    """Shape (2, d): where the linear part begins and ends."""
    tails: Array
    """Shape (2, d): the part of [0, 1] below and above the core; 0 at a bound."""
    mass: float

    @property
    def _unit(self) -> Array:
        """1 / u' on the core."""
        return (self.core[1] - self.core[0]) / (1 - self.tails.sum(axis=0))

    @property
    def box(self) -> Array:
        """Shape (2, d): the box outside which the density is 0."""
        return self.core + [[-1], [1]] * (TAIL_LENGTHS * self.tails * self._unit)

    def log_pdf(self, x: Array) -> Array:
        logs, rows = np.full(len(x), -np.inf), inside(x, self.box)
        x = x[rows]
        inner = np.clip(x, *self.core)
        u = self.tails[0] + (inner - self.core[0]) / self._unit
        share = np.where(x < inner, self.tails[0], self.tails[1])
        depth = np.divide(abs(x - inner) / self._unit, share, np.zeros_like(u), where=share > 0)
        u -= np.sign(x - inner) * share * np.expm1(-depth)
        logs[rows] = log_density(self.estimate, np.clip(u, 0, 1)) - depth.sum(axis=1)
        return logs - np.log(self._unit).sum() - np.log(self.mass)

    def sample(self, n: int, rng: Generator) -> Array:
        u = draw_inside(self.estimate, unit_box(self.core.shape[1]), n, rng).clip(1e-15, 1 - 1e-15)
        inner = np.clip(u, self.tails[0], 1 - self.tails[1])
        share = np.where(u < inner, self.tails[0], self.tails[1])
        used = np.divide(abs(u - inner), share, np.zeros_like(u), where=share > 0)
        beyond = -np.sign(u - inner) * share * np.log1p(-used)
        return self.core[0] + (inner - self.tails[0] + beyond) * self._unit
