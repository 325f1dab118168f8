"""Any object with `pdf` and `sample`, behind checks of what it returns."""

from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array, Density


def checked(result: Any, shape: tuple[int, ...], source: str) -> Array:
    """A user's result as finite float64 numbers, or an error that names the fault."""
    values = np.asarray(result)
    if values.dtype.kind not in "fiub":
        found = f"an array of {values.dtype}" if values.ndim else type(result).__name__
        raise TypeError(f"{source} returned {found}, not real numbers of shape {shape}")
    if values.shape != shape:
        raise ValueError(f"{source} returned shape {values.shape}, not {shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"{source} returned {'NaN' if np.isnan(values).any() else 'infinity'}")
    return values.astype(np.float64, copy=False)


def inside(x: Array, box: Array) -> Array:
    return ((box[0] <= x) & (x <= box[1])).all(axis=1)


class Truth:
    """A known density whose samples and values have the right shape and are finite."""

    def __init__(self, density: Density, dimension: int) -> None:
        for method in ("pdf", "sample"):
            if not callable(getattr(density, method, None)):
                raise ValueError(
                    f"{type(density).__name__} has no {method} method; "
                    "a density needs pdf(x) and sample(n, rng)"
                )
        self.density, self.dimension = density, dimension
        self.name = type(density).__name__
        self.bounds = self._read_support()
        """The declared support, as lower and upper ends of shape (2, d); None if there is none."""

    def _read_support(self) -> Array | None:
        support = getattr(self.density, "support", None)
        if support is None:
            return None
        message = (
            f"{self.name}.support must be (low, high) with low < high, each a number or a list "
            f"of {self.dimension}, which may be infinite"
        )
        try:
            low, high = (np.broadcast_to(np.array(end, float), self.dimension) for end in support)
        except (TypeError, ValueError):
            raise ValueError(message) from None
        if not (low < high).all():
            raise ValueError(message)
        return np.array([low, high])

    @property
    def box(self) -> Array:
        """The declared support, or else the unit cube."""
        cube = np.repeat([[0.0], [1.0]], self.dimension, axis=1)
        return cube if self.bounds is None else self.bounds

    def require_inside(self, x: Array) -> None:
        if not inside(x, self.box).all():
            where = "the unit cube" if self.bounds is None else "its declared support"
            raise ValueError(
                f"{self.name}.sample drew points outside {where}. Give the class an attribute "
                "`support = (low, high)` that holds them; the ends may be infinite"
            )

    def sample(self, n: int, rng: Generator) -> Array:
        x = checked(self.density.sample(n, rng), (n, self.dimension), f"{self.name}.sample")
        return np.array(x, order="C")  # a copy: the density may use its buffer again

    def pdf(self, x: Array) -> Array:
        # Copies both ways: the density may write to its argument, or use its buffer again.
        values = checked(self.density.pdf(x.copy()), (len(x),), f"{self.name}.pdf").copy()
        if (values < 0).any():
            raise ValueError(
                f"{self.name}.pdf returned negative values; it must give the density, not its log"
            )
        return values
