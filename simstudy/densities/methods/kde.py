"""The paper's kernel density estimator."""

from typing import ClassVar, Literal

from numpy.random import Generator
from pydantic import Field

from simstudy.contracts import Array, Demand, State
from simstudy.densities.cube import CubeMap
from simstudy.densities.methods.kernel_estimate import KernelEstimate
from simstudy.densities.methods.kernel_method import KernelMethod, Width
from simstudy.densities.methods.kernels import Kernel


class KDE(KernelMethod):
    """Kernel density estimate without boundary correction, as in Bos and Schmidt-Hieber."""

    version: ClassVar[int] = 1
    open_ends: ClassVar[bool] = True

    bandwidth: Literal["calibrated"] | Width = "calibrated"
    """The radius in the data's units, or `calibrated` for h200 (200/n)^(1/(2 smoothness + d))."""
    smoothness: float = Field(default=0.5, gt=0)
    """The Hölder smoothness that sets how fast a calibrated bandwidth shrinks with n."""

    def map_of(self, x: Array) -> CubeMap | None:
        return super().map_of(x) if self.bandwidth == "calibrated" else None

    def fit_mapped(self, u: Array, box: Array, rng: Generator) -> KernelEstimate:
        exponent = -1 / (2 * self.smoothness + u.shape[1])
        chosen = self._scaled_bandwidth(u, len(u), lambda n: n**exponent)
        return KernelEstimate(u, Kernel(self.kernel, self.order), chosen["bandwidth"], chosen)

    def demand(self, dimension: int, sample_size: int) -> Demand:
        if sample_size < 2 and self.bandwidth == "calibrated" and self.calibration == "sample":
            raise ValueError("calibration on the sample needs at least 2 points")
        return Demand(
            seconds=0.001 if self.calibration == "fresh" else 0.1,
            memory=32 * sample_size * dimension,
            seconds_per_point=self._seconds_per_point(dimension, sample_size),
        )

    # No `dump`: a study would then store a copy of the sample, when fitting again costs nothing.
    def restore_mapped(self, state: State) -> KernelEstimate:
        return KernelEstimate.restore(state)
