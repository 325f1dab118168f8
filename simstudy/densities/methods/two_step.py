"""SD and FD: a kernel estimate supplies responses, and a regression on them is the density."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import model_validator

from simstudy.contracts import Array, Demand, Nested, Sample, State
from simstudy.densities.cube import unit_box
from simstudy.densities.methods.kernel_estimate import KernelEstimate, held_out_densities
from simstudy.densities.methods.kernel_method import KernelMethod, Width
from simstudy.densities.methods.kernels import Kernel
from simstudy.densities.methods.mapped import Mapped
from simstudy.networks.ensemble import Average, Member, NetworkMethod, Responses
from simstudy.numerics.arrays import as_points, as_sample
from simstudy.scikit import seeded_clone


class Regression:
    """A scikit-learn regressor that was fitted to the responses."""

    def __init__(self, regressor: Any, data: Responses, rng: Generator) -> None:
        self.regressor, self.dimension = seeded_clone(regressor, rng), data.x.shape[1]
        self.regressor.fit(data.x, data.y)
        error = float(np.mean((self.pdf(data.x) - data.y) ** 2))
        self.diagnostics = {**data.diagnostics, "train_error": error}

    def pdf(self, x: Array) -> Array:
        """Map points (n, d) to the regressor's predictions (n,), which may be negative."""
        return np.ravel(self.regressor.predict(as_points(x, self.dimension))).astype(np.float64)


def theory_bandwidth(m: int, dimension: int) -> float:
    """Lemma 3.2: the power of two in (r, 2r], r = (log m / m)^(1/d), so that 1/h is an integer."""
    return 2.0 ** math.floor(1 + math.log2(math.log(m) / m) / dimension)


class TwoStep(KernelMethod, NetworkMethod):
    """Base of SD and FD, which differ in whether they split the sample."""

    version: ClassVar[int] = 1
    splits: ClassVar[bool]

    bandwidth: Literal["calibrated", "theory"] | Width = "calibrated"
    """The kernel's radius; `calibrated` scales h200 by (log m/m)^(1/d); `theory` is Lemma 3.2's."""
    boundary_correction: bool = False
    """Divide each response by its kernel's mass inside the unit cube."""
    leave_one_out: bool = False
    """Leave a point's own term out of its response (SD's responses never have it)."""
    regressor: Annotated[Any, Nested()] = None
    """A scikit-learn regressor to take the networks' place."""

    @model_validator(mode="after")
    def _regressor_is_usable(self) -> Self:
        if self.regressor is None:
            return self
        if isinstance(self.regressor, type) or not all(
            hasattr(self.regressor, name) for name in ("fit", "predict")
        ):
            raise ValueError("`regressor` must be one object with `fit` and `predict` methods")
        if self.average:
            raise ValueError("`average` is for networks, so it cannot go with `regressor`")
        return self

    def fit_mapped(self, u: Array, box: Array, rng: Generator) -> Member | Average | Regression:
        if self.regressor is not None:
            return Regression(self.regressor, self.responses(u), rng)
        return self.with_support((0, 1)).answer((u,), rng)

    def responses(self, x: Array) -> Responses:
        """Carry out the first step on a sample (n, d) in the unit cube, in random order."""
        x = as_sample(x)
        n, d = x.shape
        m = self._regression_points(n)
        if self.bandwidth == "theory":
            chosen: dict[str, Any] = {"bandwidth": theory_bandwidth(m, d)}
        else:
            chosen = self._scaled_bandwidth(x, m, lambda k: (math.log(k) / k) ** (1 / d))
        kernel, h = Kernel(self.kernel, self.order), chosen["bandwidth"]
        if self.splits:
            y = KernelEstimate(x[m:], kernel, h).pdf(x[:m])
        elif self.leave_one_out:
            y = held_out_densities(x, np.arange(n), kernel, np.array([h]))[0]
        else:
            y = KernelEstimate(x, kernel, h).pdf(x)
        if self.boundary_correction:
            y /= kernel.mass_in_box(x[:m], unit_box(d), h)
        return Responses(x[:m], y, chosen)

    def _regression_points(self, n: int) -> int:
        least = 4 if self.splits else 2  # the bandwidth and the budget need log m > 0
        if n < least:
            reason = "split" if self.splits else "fit"
            raise ValueError(f"a sample of {n} is too small to {reason}: use at least {least}")
        return n // 2 if self.splits else n

    def demand(self, dimension: int, sample_size: int) -> Demand:
        m = self._regression_points(sample_size)
        if self.regressor is not None:  # its own cost is unknown
            seconds = m * (self._seconds_per_point(dimension, m) + 1e-4)
            return Demand(seconds, memory=64 * sample_size * dimension, seconds_per_point=1e-6)
        network = self.recipe(dimension, sample_size, m).demand()
        return replace(network, memory=network.memory + 64 * sample_size * dimension)

    @property
    def members(self) -> int:
        return self.networks if self.regressor is None else 0

    def training_data(self, sample: Sample) -> Responses:
        x = as_sample(sample[0])
        return _remembered_responses(self, x.tobytes(), x.shape[1])

    def fit_members(self, sample: Sample, rngs: Sequence[Generator]) -> Iterator[Any]:
        x = as_sample(sample[0])
        if (cube := self.map_of(x)) is None:
            return super().fit_members(sample, rngs)
        return (
            Mapped.around(member, cube, len(x)) if isinstance(member, Member) else member
            for member in super().fit_members((cube.to_cube(x)[0],), rngs)
        )

    def combine(self, members: Sequence[Any]) -> Any:
        if not isinstance(members[0], Mapped):
            return super().combine(members)
        return replace(members[0], estimate=Average([member.estimate for member in members]))

    def dump(self, estimate: Any) -> State | None:
        return estimate.dump() if self.regressor is None else None

    def restore_mapped(self, state: State) -> Member | Average:
        return NetworkMethod.restore(self, state)


@lru_cache(maxsize=4)
def _remembered_responses(method: TwoStep, sample: bytes, dimension: int) -> Responses:
    """A study asks for one sample's networks in many calls; they share the first step."""
    return method.responses(np.frombuffer(sample).reshape(-1, dimension).copy())


class SD(TwoStep):
    """Split data: networks fit one half of the sample to a kernel estimate from the other half."""

    splits: ClassVar[bool] = True


class FD(TwoStep):
    """Full data: networks fit the whole sample to a kernel estimate from the whole sample."""

    splits: ClassVar[bool] = False
