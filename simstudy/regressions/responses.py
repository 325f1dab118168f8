"""The model Y = f(X) + noise, whatever X is: the noise, the losses and the checks of f."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, NonNegativeFloat, model_validator

from simstudy.contracts import Array, Kind, Method, Metric, Options, Sample
from simstudy.scikit import estimator_type
from simstudy.scoring import Loss, PointKind, Points, checked, off_zero


class Noise(Options):
    """The noise on the responses."""

    noise: Literal["gaussian", "laplace", "student"] = "gaussian"
    """The distribution of the noise."""
    noise_ratio: NonNegativeFloat = Field(0.5, le=1e6)
    """The standard deviation of the noise over that of the regression function."""
    noise_df: float = Field(5.0, gt=2)
    """The degrees of freedom of student noise."""

    @model_validator(mode="after")
    def _noise_options_agree(self) -> Self:
        if self.noise != "student" and self.noise_df != Noise.model_fields["noise_df"].default:
            raise ValueError(f"noise_df is for student noise, not {self.noise}")
        return self

    def unit_noise(self, n: int, rng: Generator) -> Array:
        """Draw noise of mean 0 and variance 1."""
        if self.noise == "student":
            return rng.standard_t(self.noise_df, n) * np.sqrt(1 - 2 / self.noise_df)
        if self.noise == "laplace":
            return rng.laplace(scale=np.sqrt(0.5), size=n)
        return rng.standard_normal(n)


def attributes(truth: Any, options: type[Options]) -> dict[str, Any]:
    """Those of the options that a truth has, whether or not it derives from their class."""
    return {name: getattr(truth, name) for name in options.model_fields if hasattr(truth, name)}


def exponent(metric: str) -> float:
    """Give the p of a metric such as "l4", which stands for E |estimate - f|^p."""
    match = re.fullmatch(r"l(\d+(?:\.\d+)?)", metric, re.IGNORECASE)
    if not match or not 1 <= float(match[1]) <= 16:
        raise ValueError(
            f"{metric!r} is no metric for regression; "
            "give l<p> with p from 1 to 16, such as l1, l2.5 or l4"
        )
    return float(match[1])


class ResponseKind(PointKind):
    """A truth with `value(x)` and, if it likes, the options of `Noise`, `mean` and `variance`."""

    columns = (*Kind.columns, "zero_error")

    @classmethod
    def adapt(cls, estimator: Any) -> Method:
        if estimator_type(estimator) not in (None, "regressor"):
            raise ValueError(f"{type(estimator).__name__} is no regressor")
        return super().adapt(estimator)

    @classmethod
    def metric(cls, name: str) -> Metric:
        if name == cls.loss.name:
            return cls.loss
        p = exponent(name)
        return Metric(name, "mean absolute error" + ("" if p == 1 else f" to the power {p:g}"))

    def __init__(self, truth: Any, dimension: int) -> None:
        if not callable(getattr(truth, "value", None)):
            raise ValueError(f"{type(truth).__name__} needs a method value({self.arguments[0]})")
        super().__init__(truth, dimension)
        self.noise = Noise(**attributes(truth, Noise))

    @abstractmethod
    def noiseless(self, n: int, rng: Generator) -> tuple[Array, Array]:
        """Draw n covariates, and give f at each."""

    def value(self, x: Array) -> Array:
        # Copies both ways: the truth may write to its argument, or use its buffer again.
        return checked(self.truth.value(x.copy()), (len(x),), "value()").copy()

    def draw(self, n: int, rng: Generator) -> Sample:
        """Draw n covariates and their responses."""
        x, values = self.noiseless(n, rng)
        spread = self.noise.noise_ratio * np.sqrt(self.moments[1])
        return x, values + spread * self.noise.unit_noise(n, rng)

    def test_points(self, n: int, rng: Generator) -> Points:
        return Points(*self.noiseless(n, rng))

    def check_metrics(self, metrics: Sequence[str]) -> None:
        for name in metrics:
            self.metric(name)

    def metric_loss(self, name: str) -> Loss:
        p = exponent(name)
        return lambda values, truth: np.abs(values - truth) ** p

    def baselines(self, blocks: Iterable[Points]) -> dict[str, float]:
        mean, variance = self.moments
        return {"zero": mean**2 + variance, "constant": variance}

    def _stated_moment(self, name: str) -> float | None:
        value = getattr(self.truth, name, None)
        return None if value is None else float(value() if callable(value) else value)

    @cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and variance of f: as stated, or else from points that are always the same."""
        mean, variance = self._stated_moment("mean"), self._stated_moment("variance")
        if mean is None or variance is None:
            rng, count = np.random.default_rng(0), 2**17 // self.block
            values = np.concatenate([self.noiseless(self.block, rng)[1] for _ in range(count)])
            mean = float(values.mean()) if mean is None else mean
            variance = float(values.var()) if variance is None else variance
        if not (np.isfinite(mean) and 0 <= variance < np.inf):
            raise ValueError(f"value() has mean {mean:g} and variance {variance:g}")
        return mean, variance

    def problems(self, rng: Generator) -> list[str]:
        try:
            return list(self.find_problems(min(200_000, 2**23 // self.dimension), rng))
        except Exception as error:  # the truth's own code, or a check of what it returned
            return [f"{type(error).__name__}: {error}"]

    @abstractmethod
    def find_problems(self, n: int, rng: Generator) -> Iterator[str]:
        """Test the truth on n draws; `value_problems` is a part of that."""

    def value_problems(self, x: Array, values: Array) -> Iterator[str]:
        few = np.asarray(x[:16])
        alone = np.concatenate([self.value(point[None]) for point in few])
        if not np.allclose(self.value(few), alone, rtol=1e-9, atol=1e-9 * values.std()):
            yield "value() is random, or depends on the other rows that it is given"
        if np.ptp(values) == 0:
            yield "value() is constant, so noise_ratio gives no noise"
        mean, variance = self._stated_moment("mean"), self._stated_moment("variance")
        if mean is not None and off_zero(values - mean, abs(mean)):
            yield f"mean is {mean:.4g}, but value() averages {values.mean():.4g}"
        if variance is not None and off_zero((values - values.mean()) ** 2 - variance, variance):
            yield f"variance is {variance:.4g}, but that of value() is {values.var():.4g}"
