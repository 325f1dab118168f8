"""A Gaussian kernel estimate on the unit cube that does not sag at the faces."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from simstudy.arrays import as_sample, require_cube
from simstudy.contracts import Array, Demand, Options, State

if TYPE_CHECKING:  # loads numba and SciPy, which checking a config must not
    from simstudy.densities.methods.boundary_estimate import BoundaryEstimate


class BoundaryKDE(Options):
    """Gaussian product kernel divided by its mass inside the unit cube, and scaled to mass 1."""

    version: ClassVar[int] = 1
    kind: ClassVar[str] = "density"

    bandwidth: Literal["likelihood"] | Annotated[float, Field(ge=1e-6, le=1e6, strict=True)] = (
        "likelihood"
    )
    """The kernel's standard deviation, or one per coordinate by leave-one-out `likelihood`."""

    def fit(self, x: Array, rng: Generator | int) -> "BoundaryEstimate":
        """Fit to a sample (n, d) in the unit cube. `rng` may be a seed."""
        from simstudy.densities.methods.boundary_estimate import (
            BoundaryEstimate,
            likeliest_bandwidths,
        )

        x = as_sample(x)
        require_cube(x)
        if self.bandwidth == "likelihood":
            return BoundaryEstimate.fit(x, likeliest_bandwidths(x, np.random.default_rng(rng)))
        return BoundaryEstimate.fit(x, np.full(x.shape[1], self.bandwidth))

    def demand(self, dimension: int, sample_size: int) -> Demand:
        if sample_size < 2 and self.bandwidth == "likelihood":
            raise ValueError("choosing a bandwidth needs at least 2 points")
        per_point = 5e-7 + sample_size * (dimension + 10) * 3e-11
        fit = 0.05 + 30 * min(sample_size, 4096) * per_point
        return Demand(fit, memory=96 * sample_size * dimension, seconds_per_point=per_point)

    # Not `dump`: a study would then store a copy of the sample.
    def export(self, estimate: "BoundaryEstimate") -> State:
        """Turn an estimate into data, for a model file."""
        return estimate.dump()

    def restore(self, state: State) -> "BoundaryEstimate":
        from simstudy.densities.methods.boundary_estimate import BoundaryEstimate

        return BoundaryEstimate(state["sample"], state["bandwidths"], state["mass"].item())
