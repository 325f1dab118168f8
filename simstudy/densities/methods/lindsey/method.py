"""The `lindsey` estimator."""

from functools import cache
from typing import TYPE_CHECKING, ClassVar

from numpy.random import Generator, default_rng
from pydantic import Field
from threadpoolctl import ThreadpoolController

from simstudy.contracts import Array, Demand, State
from simstudy.densities.methods.base import DensityMethod
from simstudy.numerics.arrays import as_sample

if TYPE_CHECKING:  # reading a config should not load numba
    from simstudy.densities.methods.lindsey.estimate import LindseyEstimate

FEWEST_POINTS = 2
MOST_DIMENSIONS = 200
WORK = 3e10
"""Operations that the search for one chain's features may use: a few seconds."""


@cache
def _libraries() -> ThreadpoolController:
    """Finding the loaded libraries takes as long as a small fit."""
    return ThreadpoolController()


class Lindsey(DensityMethod):
    """Lindsey's regression of each coordinate's log density on the others, tuned by evidence."""

    version: ClassVar[int] = 2

    orders: int = Field(3, ge=1, le=100)
    """How many orders of the coordinates to fit and average."""
    max_clusters: int = Field(6, ge=1, le=100)
    """The most clusters that may each get a density of their own; 1 for no clustering."""
    effort: float = Field(1.0, gt=0, le=1000)
    """Scales the arithmetic that the search for interactions may use."""

    def fit(self, x: Array, rng: Generator | int | None = None) -> "LindseyEstimate":
        """Fit to a sample (n, d). It works in the data's units as well as in the cube's."""
        from simstudy.densities.methods.lindsey.fitting import fit_estimate

        x = as_sample(x)
        self.demand(x.shape[1], len(x))
        settings = self.orders, self.max_clusters, WORK * self.effort
        with _libraries().limit(
            limits=1
        ):  # the matrices are small, and threads change the rounding
            return fit_estimate(x, self.support_of(x), default_rng(rng), *settings)

    def demand(self, dimension: int, sample_size: int) -> Demand:
        if sample_size < FEWEST_POINTS:
            raise ValueError(f"lindsey needs at least {FEWEST_POINTS} points, not {sample_size}")
        if dimension > MOST_DIMENSIONS:
            raise ValueError(f"lindsey takes at most {MOST_DIMENSIONS} dimensions, not {dimension}")
        return Demand(
            seconds=dimension * (0.015 + 8e-6 * sample_size),
            memory=sample_size * (12_000 + 400 * dimension),
            seconds_per_point=1e-7 * dimension,
        )

    def dump(self, estimate: "LindseyEstimate") -> State:
        return estimate.dump()

    def restore_mapped(self, state: State) -> "LindseyEstimate":
        from simstudy.densities.methods.lindsey.estimate import LindseyEstimate

        return LindseyEstimate.restore(state)
