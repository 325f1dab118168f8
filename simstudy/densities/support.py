"""The box over which a density's integrals run, with a simple density of its own."""

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array
from simstudy.numerics.arrays import inside


class Support:
    """A box, whose ends may be infinite, and a reference density r that is positive on all of it.

    r has independent coordinates: uniform between finite ends, and otherwise a Cauchy density that
    is cut to the box and takes its centre and scale from a pilot sample.
    """

    def __init__(self, box: Array, pilot: Array) -> None:
        self._box = box
        self._open = ~np.isfinite(box).all(axis=0)
        lower, self._centre, upper = np.quantile(pilot[:, self._open], [0.25, 0.5, 0.75], axis=0)
        self._scale = np.where(upper > lower, (upper - lower) / 2, 1.0)
        self._start, end = self._bend(box)
        self._length = end - self._start

    def _bend(self, x: Array) -> Array:
        """Coordinates in which r is uniform."""
        y = x.copy()
        y[:, self._open] = np.arctan((x[:, self._open] - self._centre) / self._scale)
        return y

    def to_cube(self, x: Array) -> Array:
        """The CDFs of r's coordinates."""
        return (self._bend(x) - self._start) / self._length

    def from_cube(self, u: Array) -> Array:
        x = self._start + u * self._length
        x[:, self._open] = self._centre + self._scale * np.tan(x[:, self._open])
        return np.clip(x, *self._box, out=x)

    def sample(self, n: int, rng: Generator) -> Array:
        return self.from_cube(rng.random((n, len(self._start))))

    def contains(self, x: Array) -> Array:
        return inside(x, self._box)

    def log_pdf(self, x: Array) -> Array:
        """log r at points of the box."""
        z = (x[:, self._open] - self._centre) / self._scale
        return -np.log(self._scale * (1 + z * z)).sum(axis=1) - np.log(self._length).sum()
