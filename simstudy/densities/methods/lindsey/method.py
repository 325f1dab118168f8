"""The `lindsey` estimator."""

from typing import TYPE_CHECKING, ClassVar

from numpy.random import Generator
from pydantic import Field
from threadpoolctl import threadpool_limits

from simstudy.contracts import Array, Demand, State
from simstudy.densities.methods.base import DensityMethod

if TYPE_CHECKING:  # reading a config should not load numba
    from simstudy.densities.methods.lindsey.estimate import LindseyEstimate

FEWEST_POINTS = 2
MOST_DIMENSIONS = 200
WORK = 3e10
"""Operations that the search for one chain's features may use: a few seconds."""


class Lindsey(DensityMethod):
    """Lindsey's regression of each coordinate's log density on the others, tuned by evidence."""

    version: ClassVar[int] = 1

    orders: int = Field(3, ge=1, le=100)
    """How many orders of the coordinates to fit and average."""
    max_clusters: int = Field(6, ge=1, le=100)
    """The most clusters that may each get a density of their own; 1 for no clustering."""
    effort: float = Field(1.0, gt=0, le=1000)
    """Scales the arithmetic that the search for interactions may use."""

    def fit_mapped(self, u: Array, box: Array, rng: Generator) -> "LindseyEstimate":
        from simstudy.densities.methods.lindsey.fitting import fit_estimate

        with threadpool_limits(1):  # the matrices are small, and threads would change the rounding
            return fit_estimate(u, rng, self.orders, self.max_clusters, WORK * self.effort)

    def demand(self, dimension: int, sample_size: int) -> Demand:
        if sample_size < FEWEST_POINTS:
            raise ValueError(f"lindsey needs at least {FEWEST_POINTS} points, not {sample_size}")
        if dimension > MOST_DIMENSIONS:
            raise ValueError(f"lindsey takes at most {MOST_DIMENSIONS} dimensions, not {dimension}")
        return Demand(
            seconds=dimension * (0.05 + 1.5e-5 * sample_size),
            memory=sample_size * (12_000 + 400 * dimension),
            seconds_per_point=2e-7 * dimension,
        )

    def dump(self, estimate: "LindseyEstimate") -> State:
        return estimate.dump()

    def restore_mapped(self, state: State) -> "LindseyEstimate":
        from simstudy.densities.methods.lindsey.estimate import LindseyEstimate

        return LindseyEstimate.restore(state)
