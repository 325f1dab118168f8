"""Any object with `pdf` and `sample`, behind checks of what it returns."""

from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array, Density


def checked(result: Any, shape: tuple[int, ...], source: str) -> Array:
    """The result of a user's function as finite float64 numbers, or an error that names the fault."""
    values = np.asarray(result)
    if values.dtype.kind not in "fiub":
        found = f"an array of {values.dtype}" if values.ndim else type(result).__name__
        raise TypeError(f"{source} returned {found}, not real numbers of shape {shape}")
    if values.shape != shape:
        raise ValueError(f"{source} returned shape {values.shape}, not {shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"{source} returned {'NaN' if np.isnan(values).any() else 'infinity'}")
    return values.astype(np.float64, copy=False)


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
        self._name = type(density).__name__

    def sample(self, n: int, rng: Generator) -> Array:
        x = checked(self.density.sample(n, rng), (n, self.dimension), f"{self._name}.sample")
        return np.array(x, order="C")  # a copy: the density may use its buffer again

    def pdf(self, x: Array) -> Array:
        # Copies both ways: the density may write to its argument, or use its buffer again.
        values = checked(self.density.pdf(x.copy()), (len(x),), f"{self._name}.pdf").copy()
        if (values < 0).any():
            raise ValueError(
                f"{self._name}.pdf returned negative values; it must give the density, not its log"
            )
        return values
