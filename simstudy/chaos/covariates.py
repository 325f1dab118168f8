"""Diffusions through which the Brownian path W is observed.

Each simulates X from W, and recovers W from X by the paper's formula (6):
W_t = int_0^t dX / sigma(s, X) - int_0^t b(s, X) / sigma(s, X) ds.
"""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.random import Generator
from pydantic import BeforeValidator, Field, PositiveFloat, model_serializer

from simstudy.chaos.grid import brownian_paths, increments, trapezoids
from simstudy.contracts import Array, Options


class Process(Options):
    """The law of the observed paths."""

    name: ClassVar[str]
    exact: ClassVar[bool] = False
    """Whether `recover` undoes `observe` to rounding, rather than to a quadrature error."""

    start: float = 0.0
    """The value at time 0."""

    @model_serializer
    def _with_name(self) -> dict[str, Any]:
        return {"name": self.name, **dict(self)}

    def check_cells(self, cells: int) -> None:
        """Raise ValueError if W cannot be recovered from a grid this coarse."""

    def admits(self, process: "Process") -> bool:
        return process == self

    def most_likely(self, x: Array, unknown: Collection[str]) -> dict[str, float]:
        """Maximise the likelihood of paths over the unknown coefficients, the start aside."""
        return {}

    @abstractmethod
    def observe(self, w: Array, rng: Generator) -> Array:
        """Draw the paths X (n, N + 1) given their Brownian paths (n, N + 1)."""

    @abstractmethod
    def recover(self, x: Array) -> Array:
        """Map paths X (n, N + 1) to the standardised increments (n, N) of W."""


class Brownian(Process):
    """X = start + W."""

    name = "brownian"
    exact = True

    def observe(self, w: Array, rng: Generator) -> Array:
        return self.start + w

    def recover(self, x: Array) -> Array:
        return increments(x)


class OrnsteinUhlenbeck(Process):
    """dX = -theta (X - mu) dt + sigma dW."""

    name = "ou"

    theta: float = Field(1.0, ge=1e-6)
    """The speed of reversion to the mean."""
    mu: float = 0.0
    """The long-run mean."""
    sigma: PositiveFloat = 1.0
    """The volatility."""

    def check_cells(self, cells: int) -> None:
        # The trapezoids leave an error of theta / (N sqrt 12) in Z: 14% at this limit.
        if self.theta > cells / 2:
            raise ValueError(
                f"{cells} cells are too few to recover the Brownian path at theta = "
                f"{self.theta:g}; use at least 2 theta cells"
            )

    def most_likely(self, x: Array, unknown: Collection[str]) -> dict[str, float]:
        """On the grid, X - mu is an autoregression with the coefficient exp(-theta / N).

        A known sigma is not used for theta, of which it says next to nothing.
        """
        cells, before, rises = x.shape[1] - 1, x[:, :-1], np.diff(x)
        centre, trend = (before.mean(), rises.mean()) if "mu" in unknown else (self.mu, 0.0)
        levels, theta = before - centre, self.theta
        if "theta" in unknown:
            slope = np.vdot(levels, rises) / (np.vdot(levels, levels) or 1.0)
            # Paths that do not revert get the least theta; mu then carries their drift.
            theta = max(-cells * np.log1p(max(slope, -0.999)), 1e-6)
        pull = -np.expm1(-theta / cells)
        shocks = np.mean((rises - trend + pull * levels) ** 2)
        sigma = np.sqrt(2 * theta * shocks / -np.expm1(-2 * theta / cells))
        return {"theta": theta, "mu": centre + trend / pull, "sigma": sigma}

    def observe(self, w: Array, rng: Generator) -> Array:
        # Exact: a cell's shock int exp(-theta (t - s)) dW_s is jointly Gaussian with its increment.
        z = increments(w)
        cells = z.shape[1]
        rate = self.theta / cells
        slope, variance = -np.expm1(-rate) / rate, -np.expm1(-2 * rate) / (2 * rate)
        shocks = slope * z + np.sqrt(max(variance - slope**2, 0)) * rng.standard_normal(z.shape)
        shocks *= self.sigma / np.sqrt(cells)
        x = np.full(w.shape, self.start)
        for j in range(cells):
            x[:, j + 1] = self.mu + np.exp(-rate) * (x[:, j] - self.mu) + shocks[:, j]
        return x

    def recover(self, x: Array) -> Array:
        pull = self.theta * (trapezoids(x) - self.mu) / np.sqrt(x.shape[1] - 1)
        return (increments(x) + pull) / self.sigma


class GeometricBrownian(Process):
    """dX = mu X dt + sigma X dW."""

    name = "gbm"
    exact = True

    start: PositiveFloat = 1.0
    """The value at time 0."""
    mu: float = Field(0.0, ge=-100, le=100)
    """The growth rate."""
    sigma: float = Field(1.0, ge=1e-6, le=20)
    """The volatility."""

    def _trend(self, points: int) -> Array:
        return (self.mu - self.sigma**2 / 2) * np.linspace(0, 1, points)

    def observe(self, w: Array, rng: Generator) -> Array:
        return self.start * np.exp(self.sigma * w + self._trend(w.shape[1]))

    def _logarithms(self, x: Array) -> Array:
        refuse_paths(x <= 0, x, "geometric Brownian motion is positive")
        return np.log(x)

    def most_likely(self, x: Array, unknown: Collection[str]) -> dict[str, float]:
        """The log returns are normal, with mean (mu - sigma^2 / 2) / N and variance sigma^2 / N."""
        cells, returns = x.shape[1] - 1, np.diff(self._logarithms(x))
        if "sigma" not in unknown:
            variance = self.sigma**2
        elif "mu" in unknown:
            variance = cells * returns.var()
        else:
            square = np.mean((returns - self.mu / cells) ** 2)
            variance = 2 * cells * square / (1 + np.sqrt(1 + square))
        return {"mu": cells * returns.mean() + variance / 2, "sigma": np.sqrt(variance)}

    def recover(self, x: Array) -> Array:
        return increments(self._logarithms(x) - self._trend(x.shape[1])) / self.sigma


class Diffusion(Process):
    """dX = drift(t, X) dt + volatility(t, X) dW, for functions that work on arrays."""

    name = "diffusion"

    drift: Callable[[Any, Array], Any]
    """b(t, x)."""
    volatility: Callable[[Any, Array], Any]
    """sigma(t, x), which must be positive."""
    substeps: int = Field(16, ge=1, le=1024)
    """Milstein steps per cell in a simulation."""

    def _volatility_slope(self, t: Any, x: Array) -> Array:
        step = 1e-6 * np.where(x == 0, 1, np.abs(x))
        return (self.volatility(t, x + step) - self.volatility(t, x - step)) / (2 * step)

    def observe(self, w: Array, rng: Generator) -> Array:
        cells = w.shape[1] - 1
        dt = 1 / (cells * self.substeps)
        x = np.full(w.shape, self.start)
        for j in range(cells):
            bridge = np.diff(brownian_paths(rng.standard_normal((len(w), self.substeps))))
            bridge /= np.sqrt(cells)
            bridge += (w[:, j + 1] - w[:, j] - bridge.sum(axis=1))[:, None] / self.substeps
            now = x[:, j]
            for k, dw in enumerate(bridge.T):
                t = j / cells + k * dt
                shock = dw + self._volatility_slope(t, now) * (dw**2 - dt) / 2
                now = now + self.drift(t, now) * dt + self.volatility(t, now) * shock
            x[:, j + 1] = now
        return x

    def recover(self, x: Array) -> Array:
        t = np.linspace(0, 1, x.shape[1])
        sigma = np.broadcast_to(self.volatility(t, x), x.shape)
        refuse_paths(~(sigma > 0), x, "the volatility must be positive there")
        # Trapezoids give the Stratonovich integral of dX / sigma; Ito's has sigma' dt / 2 more.
        trend = self.drift(t, x) / sigma - self._volatility_slope(t, x) / 2
        refuse_paths(~np.isfinite(trend), x, "the coefficients must be finite there")
        return increments(x) * trapezoids(1 / sigma) - trapezoids(trend) / np.sqrt(len(t) - 1)


def refuse_paths(bad: Array, x: Array, reason: str) -> None:
    """Raise ValueError naming the first path with a True in `bad`, if there is one."""
    if bad.any():
        path, point = np.unravel_index(bad.argmax(), bad.shape)
        raise ValueError(
            f"path {path} has the value {x[path, point]:g} at point {point} "
            f"(both count from 0): {reason}"
        )


_NAMED: dict[str, type[Process]] = {
    "brownian": Brownian,
    "ou": OrnsteinUhlenbeck,
    "ornstein-uhlenbeck": OrnsteinUhlenbeck,
    "gbm": GeometricBrownian,
    "geometric-brownian": GeometricBrownian,
}


def as_process(value: Any) -> Process:
    if isinstance(value, Process):
        return value
    options = dict(value) if isinstance(value, Mapping) else {"name": value}
    name = str(options.pop("name", "")).lower()
    if name not in _NAMED:
        raise ValueError(
            f"{value!r} is no covariate; give brownian, ou or gbm, "
            "or one with its coefficients, as in {name: ou, theta: 2}"
        )
    return _NAMED[name](**options)


Covariate = Annotated[Process, BeforeValidator(as_process)]
"""An option that takes a process, its name, or a mapping of its name and coefficients."""
