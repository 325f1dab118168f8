"""A Gaussian kernel estimate on the unit cube that does not sag at the faces."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from simstudy.contracts import Array, Demand, State
from simstudy.densities.methods.base import DensityMethod

if TYPE_CHECKING:  # loads numba and SciPy, which checking a config must not
    from simstudy.densities.methods.boundary_estimate import BoundaryEstimate


class BoundaryKDE(DensityMethod):
    """Gaussian product kernel divided by its mass inside the unit cube, and scaled to mass 1."""

    version: ClassVar[int] = 2

    bandwidth: Literal["likelihood"] | Annotated[float, Field(ge=1e-6, le=1e6, strict=True)] = (
        "likelihood"
    )
    """The kernel's standard deviation, or one per coordinate by leave-one-out `likelihood`."""

    def fit_mapped(self, u: Array, box: Array, rng: Generator) -> "BoundaryEstimate":
        from simstudy.densities.methods.boundary_estimate import (
            BoundaryEstimate,
            likeliest_bandwidths,
        )

        if self.bandwidth == "likelihood":
            return BoundaryEstimate.fit(u, likeliest_bandwidths(u, rng))
        return BoundaryEstimate.fit(u, np.full(u.shape[1], self.bandwidth))

    def demand(self, dimension: int, sample_size: int) -> Demand:
        if sample_size < 2 and self.bandwidth == "likelihood":
            raise ValueError("choosing a bandwidth needs at least 2 points")
        per_point = 5e-7 + sample_size * (dimension + 10) * 3e-11
        fit = 0.05 + 0.03 * dimension + 30 * min(sample_size, 4096) * per_point
        return Demand(fit, memory=96 * sample_size * dimension, seconds_per_point=per_point)

    # No `dump`: a study would then store a copy of the sample.
    def restore_mapped(self, state: State) -> "BoundaryEstimate":
        from simstudy.densities.methods.boundary_estimate import BoundaryEstimate

        return BoundaryEstimate(state["sample"], state["bandwidths"], state["mass"].item())
