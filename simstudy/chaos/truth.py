"""A functional, built-in or a user's own, with defaults for all that it leaves out."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.chaos.functionals import Design, Ridges
from simstudy.chaos.grid import blocks, brownian_paths
from simstudy.chaos.paths import Paths
from simstudy.contracts import Array


def one_number_per_path(values: Any, count: int, source: str) -> Array:
    """Check what `source`, possibly a user's code, returned for `count` paths."""
    values = np.asarray(values)
    if values.shape != (count,):
        raise ValueError(f"{source} returned shape {values.shape}, not one number per path")
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{source} returned {values.dtype} values, not real numbers")
    if not np.isfinite(values).all():
        raise ValueError(f"{source} returned NaN or infinity")
    return values.astype(float)


class Truth:
    """Reads from a functional `value(w)` and, where it has them:

    - the options of `Design`;
    - `of_covariate`: True if `value` takes the observed paths in place of the Brownian ones;
    - `mean` and `variance` of the values;
    - `ridges(order)`: that order's kernel, or None where it is 0.
    """

    def __init__(self, functional: Any, dimension: int | None = None) -> None:
        if not callable(getattr(functional, "value", None)):
            raise ValueError(f"{type(functional).__name__} needs a method value(paths)")
        self.functional = functional
        options = {k: getattr(functional, k) for k in Design.model_fields if hasattr(functional, k)}
        if dimension is not None and options.setdefault("dimension", dimension) != dimension:
            raise ValueError(f"the functional has {options['dimension']} cells, not {dimension}")
        self.design = Design(**options)
        self.cells = self.design.dimension
        self.block_size = min(2**19 // self.cells, 2**13)

    def simulate(self, n: int, rng: Generator) -> tuple[Array, Paths, Array]:
        """Draw the increments Z (n, N), the observed paths (n, N + 1) and the values of m (n,)."""
        z = rng.standard_normal((n, self.cells))
        return z, *self.observe(z, rng)

    def observe(self, z: Array, rng: Generator) -> tuple[Paths, Array]:
        """Give the observed paths and the values of m for the increments Z."""
        w = brownian_paths(z)
        covariate = self.design.covariate
        x = covariate.observe(w, rng)
        argument = x if getattr(self.functional, "of_covariate", False) else w
        values = np.empty(len(z))
        for rows in blocks(len(z), 2**15 // self.cells):
            values[rows] = self.value(argument[rows])
        return Paths.of(x, covariate), values

    def value(self, paths: Array) -> Array:
        # A copy, so that a functional that works in place cannot change the sample.
        return one_number_per_path(self.functional.value(paths.copy()), len(paths), "value()")

    def stated(self, name: str) -> float | None:
        value = getattr(self.functional, name, None)
        return None if value is None else float(value() if callable(value) else value)

    @cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and variance of m: as stated, or else from paths that are always the same."""
        mean, variance = self.stated("mean"), self.stated("variance")
        if mean is None or variance is None:
            rng = np.random.default_rng(0)
            count = 2**17 // self.block_size
            values = np.concatenate([self.simulate(self.block_size, rng)[2] for _ in range(count)])
            mean = float(values.mean()) if mean is None else mean
            variance = float(values.var()) if variance is None else variance
        if not (np.isfinite(mean) and 0 <= variance < np.inf):
            raise ValueError(f"the functional has mean {mean:g} and variance {variance:g}")
        return mean, variance

    @cached_property
    def has_kernels(self) -> bool:
        """Whether the whole chaos expansion is known exactly."""
        names = ("ridges", "mean", "variance")
        return all(getattr(self.functional, name, None) is not None for name in names)

    def ridges(self, order: int) -> Ridges:
        """Give the kernel of one order; a zero kernel is one ridge of weight 0."""
        ridges = self.functional.ridges(order)
        if ridges is None:
            return np.zeros(1), np.zeros((1, self.cells))
        weights, directions = (np.asarray(part, dtype=float) for part in ridges)
        if weights.ndim != 1 or directions.shape != (len(weights), self.cells):
            raise ValueError(
                f"ridges({order}) must return weights (K,) and directions (K, {self.cells}), "
                f"not {weights.shape} and {directions.shape}"
            )
        return weights, directions

    def kernel(self, order: int) -> Array:
        """Give the cell averages of f_1, shape (N,), or of f_2, shape (N, N)."""
        weights, directions = self.ridges(order)
        tensor = weights @ directions if order == 1 else (directions.T * weights) @ directions
        return tensor * self.cells ** (order / 2)
