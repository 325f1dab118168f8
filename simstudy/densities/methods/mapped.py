"""An estimate that was fitted in the cube's units, as a density in the data's own."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array, Scalar, State
from simstudy.densities.cube import CubeMap
from simstudy.densities.methods.draws import draw_inside, log_density, metropolis
from simstudy.numerics.arrays import as_points, inside, nest

FLOOR_POINTS = 0.05
"""The floor weighs as much as this share of one sample point."""


@dataclass(frozen=True, eq=False)
class Mapped:
    """f(x) = (1 - floor) g(u(x))+ u'(x) / mass + floor r(x) on the support, and 0 outside it.

    r is the density that the closed map makes uniform. It keeps f positive however far out x lies.
    """

    estimate: Any
    """g."""
    cube: CubeMap
    floor: float
    mass: float = 1.0

    @classmethod
    def around(cls, estimate: Any, cube: CubeMap, sample_size: int) -> Self:
        return cls(estimate, cube, FLOOR_POINTS / sample_size)

    @property
    def diagnostics(self) -> dict[str, Scalar]:
        return dict(self.estimate.diagnostics)

    def log_pdf(self, x: Array) -> Array:
        """Map points (n, d) to log densities (n,)."""
        x = as_points(x, self.cube.box.shape[1])
        logs, rows = np.full(len(x), -np.inf), inside(x, self.cube.box)
        u, log_slopes = self.cube.to_cube(x[rows])
        u = u.clip(-1e100, 1e100)  # an open end may overflow
        logs[rows] = log_slopes.sum(axis=1) + np.logaddexp(
            math.log((1 - self.floor) / self.mass) + log_density(self.estimate, u),
            math.log(self.floor) + self.cube.log_uniform(u),
        )
        return logs

    def pdf(self, x: Array) -> Array:
        """Map points (n, d) to densities (n,)."""
        return np.exp(self.log_pdf(x))

    def sample(self, n: int, rng: Generator) -> Array:
        """Draw n points, shape (n, d)."""
        image = self.cube.image
        # In many dimensions, nearly all exact draws of a kernel estimate miss a finite box.
        draw = metropolis if self.mass < 1e-3 and np.isfinite(image).all() else draw_inside
        x = self.cube.from_cube(draw(self.estimate, image, n, rng))
        rows = np.flatnonzero(rng.random(n) < self.floor)
        x[rows] = self._closed.from_cube(rng.random((len(rows), x.shape[1])))
        return x

    def normalised(self) -> Self:
        """Scale g+ to mass 1 on the support: by its own `mass_in`, or else by a Sobol rule."""
        mass = getattr(self.estimate, "mass_in", lambda box: None)(self.cube.image)
        if mass is None:
            from scipy.stats import qmc

            points = qmc.Sobol(self.cube.box.shape[1], seed=0).random_base2(17)
            u = self.cube.to_cube(self._closed.from_cube(points))[0]
            mass = np.exp(log_density(self.estimate, u) - self.cube.log_uniform(u)).mean()
        if not 0 < mass < math.inf:
            raise ArithmeticError("the estimate is nowhere positive; try another method")
        return replace(self, mass=float(mass))

    @property
    def _closed(self) -> CubeMap:
        return replace(self.cube, open_ends=False)

    def dump(self) -> State:
        own: State = {"constants": np.array([self.floor, self.mass])}
        return own | nest("map", self.cube.dump()) | nest("mapped", self.estimate.dump())
