"""Regression functions m(W) = mean + sum_l I_l(f_l)(W) / l!.

On a grid, one with known kernels stands for E[m(W) | W at the grid points], whose kernels are the
cell averages of the f_l. These are short sums of ridges: F_l = sum_k weights_k a_k^(x l). The
others are defined on the grid itself.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from simstudy.chaos.covariates import Brownian, Covariate
from simstudy.chaos.grid import MAX_CELLS, increments, midpoints, path_directions, trapezoids
from simstudy.contracts import Array
from simstudy.regressions.responses import Noise

Ridges = tuple[Array, Array]
"""Weights (K,) and directions (K, N)."""


class Design(Noise):
    """How a functional is observed: the grid, the paths and the noise on the responses."""

    dimension: int = Field(32, ge=2, le=MAX_CELLS)
    """The number of grid cells on [0, 1]."""
    covariate: Covariate = Brownian()
    """The observed process: brownian, ou or gbm, or with coefficients {name: ou, theta: 2}."""

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        self.covariate.check_cells(self.dimension)
        return self


class Functional(Design):
    """Base of the built-in functionals, and of any other that wants their options."""

    version: ClassVar[int] = 1
    kind: ClassVar[str] = "functional"

    @abstractmethod
    def value(self, w: Array) -> Array:
        """Map Brownian paths (n, N + 1) to m(W), shape (n,)."""


def _endpoint(cells: int, weight: float) -> Ridges:
    """The constant kernel, whose one direction has a.Z = W(1)."""
    return np.array([weight]), np.full((1, cells), cells**-0.5)


# Three Gauss nodes on each cell integrate the kernels exactly up to order 5.
_NODES = 0.5 + np.sqrt(0.15) * np.array([-1, 0, 1])
_WEIGHTS = np.array([5, 8, 5]) / 18


def _time_integral(cells: int) -> Ridges:
    """The kernel 1 - max t = int prod_j 1(t_j <= s) ds, with a direction for each node s."""
    times = np.add.outer(np.arange(cells), _NODES).ravel()
    directions = path_directions(cells, times)
    return np.tile(_WEIGHTS, cells) / cells, directions


def _interpolated(w: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Yield by Gauss node the weights (N,), E[W(s) | grid] (n, N) and its variance (N,)."""
    cells, steps = w.shape[1] - 1, np.diff(w, axis=1)
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        variance = (np.arange(cells) + node**2) / cells
        yield np.full(cells, weight / cells), w[:, :-1] + node * steps, variance


class Sine(Functional):
    """int sqrt(2) sin(2 pi t) dW: linear, with a smooth kernel."""

    mean: ClassVar[float] = 0.0
    rates: ClassVar[dict[str, float]] = {"Theorem 2, s = 1": -2 / 3, "Theorem 2, s = 2": -4 / 5}

    def _direction(self) -> Array:
        cells = self.dimension
        return np.sqrt(2 / cells) * np.sin(2 * np.pi * midpoints(cells)) * np.sinc(1 / cells)

    @property
    def variance(self) -> float:
        return float(np.sum(self._direction() ** 2))

    def value(self, w: Array) -> Array:
        return increments(w) @ self._direction()

    def ridges(self, order: int) -> Ridges | None:
        return (np.ones(1), self._direction()[None]) if order == 1 else None


class Square(Functional):
    """W(1)^2: one chaos of order 2, with the constant kernel 2."""

    mean: ClassVar[float] = 1.0
    variance: ClassVar[float] = 2.0

    def value(self, w: Array) -> Array:
        return w[:, -1] ** 2

    def ridges(self, order: int) -> Ridges | None:
        return _endpoint(self.dimension, 2.0) if order == 2 else None


class Energy(Functional):
    """int W(t)^2 dt: one chaos of order 2, with the Lipschitz kernel 2 (1 - max t)."""

    mean: ClassVar[float] = 0.5
    rates: ClassVar[dict[str, float]] = {"Theorem 2, s = 1": -1 / 2}

    @property
    def variance(self) -> float:
        weights, directions = _time_integral(self.dimension)
        return 2 * float(np.sum(((directions.T * weights) @ directions) ** 2))

    def value(self, w: Array) -> Array:
        return self.mean + np.sum([(x**2 - v) @ dt for dt, x, v in _interpolated(w)], axis=0)

    def ridges(self, order: int) -> Ridges | None:
        weights, directions = _time_integral(self.dimension)
        return (2 * weights, directions) if order == 2 else None


class Step(Functional):
    """X + (X^2 - 1)/2 + (X^3 - 3X)/6 for X = sqrt(2) (W(3/4) - W(1/4)): kernels with jumps."""

    mean: ClassVar[float] = 0.0
    variance: ClassVar[float] = 5 / 3

    @field_validator("dimension")
    @classmethod
    def _jumps_on_the_grid(cls, cells: int) -> int:
        if cells % 4:
            raise ValueError(f"step needs a number of cells divisible by 4, not {cells}")
        return cells

    def value(self, w: Array) -> Array:
        quarter = self.dimension // 4
        x = np.sqrt(2) * (w[:, 3 * quarter] - w[:, quarter])
        return x + (x**2 - 1) / 2 + x * (x**2 - 3) / 6

    def ridges(self, order: int) -> Ridges | None:
        inside = np.abs(midpoints(self.dimension) - 0.5) < 0.25
        return (np.ones(1), np.sqrt(2 / self.dimension) * inside[None]) if order <= 3 else None


class Exp(Functional):
    """exp(W(1) - 1/2): every order, each with the constant kernel 1."""

    mean: ClassVar[float] = 1.0
    variance: ClassVar[float] = np.e - 1

    def value(self, w: Array) -> Array:
        return np.exp(w[:, -1] - 0.5)

    def ridges(self, order: int) -> Ridges:
        return _endpoint(self.dimension, 1.0)


class Asian(Functional):
    """int exp(W(t) - t/2) dt: every order, each with the kernel 1 - max t."""

    mean: ClassVar[float] = 1.0

    @property
    def variance(self) -> float:
        weights, directions = _time_integral(self.dimension)
        return float(weights @ np.expm1(directions @ directions.T) @ weights)

    def value(self, w: Array) -> Array:
        return np.sum([np.exp(x - v / 2) @ dt for dt, x, v in _interpolated(w)], axis=0)

    def ridges(self, order: int) -> Ridges:
        return _time_integral(self.dimension)


class Holder(Functional):
    """int f dW for Weierstrass's f = c sum_k 2^(-k s) cos(2^k pi t), rough at every point."""

    mean: ClassVar[float] = 0.0
    variance: ClassVar[float] = 1.0

    smoothness: float = Field(0.5, gt=0, le=20)
    """The Hoelder exponent s of the kernel."""

    @property
    def rates(self) -> dict[str, float]:
        return {"Theorems 2 and 4": -2 * self.smoothness / (2 * self.smoothness + 1)}

    def _direction(self) -> Array:
        waves = 2.0 ** np.arange(20)
        amplitudes = waves**-self.smoothness * np.sinc(waves / (2 * self.dimension))
        averages = np.cos(np.pi * np.outer(midpoints(self.dimension), waves)) @ amplitudes
        return averages / np.linalg.norm(averages)

    def value(self, w: Array) -> Array:
        return increments(w) @ self._direction()

    def ridges(self, order: int) -> Ridges | None:
        return (np.ones(1), self._direction()[None]) if order == 1 else None


class Maximum(Functional):
    """The largest value of W on the grid."""

    def value(self, w: Array) -> Array:
        return w.max(axis=1)


class Range(Functional):
    """The largest less the smallest value of W on the grid."""

    def value(self, w: Array) -> Array:
        return np.ptp(w, axis=1)


def _price(w: Array) -> Array:
    return np.exp(w / 2 - np.linspace(0, 1 / 8, w.shape[1]))


class Call(Functional):
    """(S(1) - 1)+ for the price S = exp(W / 2 - t / 8): a European call at the money."""

    def value(self, w: Array) -> Array:
        return np.maximum(_price(w)[:, -1] - 1, 0)


class AsianCall(Functional):
    """(int S dt - 1)+ for the price S = exp(W / 2 - t / 8): an Asian call at the money."""

    def value(self, w: Array) -> Array:
        return np.maximum(trapezoids(_price(w)).mean(axis=1) - 1, 0)


class Occupation(Functional):
    """int 1(W > 0) dt: the time spent above 0."""

    def value(self, w: Array) -> Array:
        return trapezoids((w > 0).astype(float)).mean(axis=1)


class Wave(Functional):
    """int cos(2 W) dt."""

    def value(self, w: Array) -> Array:
        return trapezoids(np.cos(2 * w)).mean(axis=1)
