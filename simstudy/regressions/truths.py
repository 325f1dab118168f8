"""The built-in regression functions. Each is defined on all of R^d, so it takes any design."""

from abc import abstractmethod
from math import ceil, log2
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from simstudy.contracts import Array, Nested
from simstudy.regressions.responses import Noise


class Regression(Noise):
    """Base of the built-in regression functions, and of any other that wants their options."""

    version: ClassVar[int] = 1
    kind: ClassVar[str] = "regression"
    least_dimension: ClassVar[int] = 1

    dimension: int = Field(ge=1, le=1000)
    """The number of coordinates."""
    design: Annotated[Any, Nested("density")] = None
    """The density of X, named as under `densities`; by default uniform on the unit cube."""

    @model_validator(mode="after")
    def _has_its_coordinates(self) -> Self:
        if self.dimension < self.least_dimension:
            raise ValueError(
                f"it needs at least {self.least_dimension} dimensions, not {self.dimension}"
            )
        if (own := getattr(self.design, "dimension", self.dimension)) != self.dimension:
            raise ValueError(f"the design has dimension {own}, not {self.dimension}")
        return self

    @abstractmethod
    def value(self, x: Array) -> Array:
        """Map points (n, d) to f(x), shape (n,)."""


class Linear(Regression):
    """x_1 + ... + x_d."""

    rates: ClassVar[dict[str, float]] = {"parametric rate": -1.0}

    @property
    def mean(self) -> float | None:
        return self.dimension / 2 if self.design is None else None

    @property
    def variance(self) -> float | None:
        return self.dimension / 12 if self.design is None else None

    def value(self, x: Array) -> Array:
        return x.sum(axis=1)


class Friedman1(Regression):
    """10 sin(pi x_1 x_2) + 20 (x_3 - 1/2)^2 + 10 x_4 + 5 x_5."""

    least_dimension: ClassVar[int] = 5
    rates: ClassVar[dict[str, float]] = {"minimax rate of analytic functions": -1.0}

    def value(self, x: Array) -> Array:
        a, b, c, d, e = x.T[:5]
        return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def _circuit(x: Array) -> tuple[Array, Array]:
    """The resistance and reactance of Friedman's circuit, with the cube mapped to its ranges."""
    low, high = np.array([[0, 40 * np.pi, 0, 1], [100, 560 * np.pi, 1, 11]])
    resistance, frequency, inductance, capacitance = (low + (high - low) * x[:, :4].clip(0, 1)).T
    return resistance, frequency * inductance - 1 / (frequency * capacitance)


class Friedman2(Regression):
    """The impedance of an alternating current circuit, from the first four coordinates."""

    least_dimension: ClassVar[int] = 4

    def value(self, x: Array) -> Array:
        return np.hypot(*_circuit(x))


class Friedman3(Regression):
    """The phase shift of an alternating current circuit, from the first four coordinates."""

    least_dimension: ClassVar[int] = 4

    def value(self, x: Array) -> Array:
        resistance, reactance = _circuit(x)
        return np.arctan2(reactance, resistance)


class _Compositional(Regression):
    """Made of smooth maps and one function w of one variable, which is equally rough everywhere."""

    smoothness: float = Field(2.0, ge=0.25, le=20)
    """s in Weierstrass's w(t) = sum_k 2^(-k s) sin(2 pi 2^k t), whose Hoelder exponent it is."""

    @property
    def _amplitudes(self) -> list[float]:
        """Those of w, without the terms under 2^-16 and those of over 2^24 periods."""
        return [2 ** (-k * self.smoothness) for k in range(min(int(16 / self.smoothness), 24) + 1)]

    def _wave(self, t: Array) -> Array:
        turn = np.exp(2j * np.pi * t)
        total = turn.imag.copy()
        for amplitude in self._amplitudes[1:]:
            turn *= turn
            total += amplitude * turn.imag
        return total

    def _effective_smoothness(self) -> float:
        return self.smoothness

    @property
    def rates(self) -> dict[str, float]:
        """Exponents up to logarithms (Bos and Schmidt-Hieber, formula 3.4, with every t_i = 1)."""
        s = self._effective_smoothness()
        return {
            "minimax rate with the structure": -2 * s / (2 * s + 1),
            "minimax rate without it": -2 * s / (2 * s + self.dimension),
        }


class Additive(_Compositional):
    """The sum of w(x_j + j/d) over the coordinates j = 1, ..., d."""

    @property
    def mean(self) -> float | None:
        return 0.0 if self.design is None else None

    @property
    def variance(self) -> float | None:
        uniform = self.dimension * sum(amplitude**2 for amplitude in self._amplitudes) / 2
        return uniform if self.design is None else None

    def value(self, x: Array) -> Array:
        d = self.dimension
        return sum((self._wave(x[:, j] + (j + 1) / d) for j in range(d)), np.zeros(len(x)))


class SingleIndex(_Compositional):
    """w of the index (x_1 + ... + x_d - d/2) / sqrt(d)."""

    def value(self, x: Array) -> Array:
        return self._wave((x - 0.5).sum(axis=1) / np.sqrt(self.dimension))


class Composition(_Compositional):
    """A binary tree over all coordinates, whose nodes are w((u + v)/4)."""

    least_dimension: ClassVar[int] = 3

    def value(self, x: Array) -> Array:
        level = list(x.T)
        while len(level) > 1:
            pairs = zip(level[::2], level[1::2], strict=False)
            odd = level[len(level) // 2 * 2 :]
            level = [self._wave((u + v) / 4) for u, v in pairs] + odd
        return level[0]

    def _effective_smoothness(self) -> float:
        return self.smoothness * min(self.smoothness, 1) ** (ceil(log2(self.dimension)) - 1)


class _DonohoJohnstone(Regression):
    """A test signal of Donoho and Johnstone (1994), in the first coordinate."""

    rates: ClassVar[dict[str, float]] = {"minimax rate of bounded variation": -2 / 3}


_PLACES = np.array([0.1, 0.13, 0.15, 0.23, 0.25, 0.4, 0.44, 0.65, 0.76, 0.78, 0.81])


class Blocks(_DonohoJohnstone):
    """Donoho and Johnstone's step function, with eleven jumps in x_1."""

    def value(self, x: Array) -> Array:
        levels = np.cumsum([0, 4, -5, 3, -4, 5, -4.2, 2.1, 4.3, -3.1, 2.1, -4.2])
        return levels[np.searchsorted(_PLACES, x[:, 0])]


class Bumps(_DonohoJohnstone):
    """Donoho and Johnstone's eleven narrow peaks in x_1."""

    def value(self, x: Array) -> Array:
        heights = np.array([4, 5, 3, 4, 5, 4.2, 2.1, 4.3, 3.1, 5.1, 4.2])
        widths = np.array([5, 5, 6, 10, 10, 30, 10, 10, 5, 8, 5]) / 1000
        squares = np.square(1 + np.abs(x[:, :1] - _PLACES) / widths)
        return (heights / squares / squares).sum(axis=1)


class Heavisine(_DonohoJohnstone):
    """Donoho and Johnstone's 4 sin(4 pi x_1), with jumps at 0.3 and 0.72."""

    def value(self, x: Array) -> Array:
        t = x[:, 0]
        return 4 * np.sin(4 * np.pi * t) - np.sign(t - 0.3) - np.sign(0.72 - t)


class Doppler(_DonohoJohnstone):
    """Donoho and Johnstone's sqrt(t (1 - t)) sin(2.1 pi / (t + 0.05)), with t = x_1."""

    def value(self, x: Array) -> Array:
        t = x[:, 0].clip(0, 1)
        return np.sqrt(t * (1 - t)) * np.sin(2.1 * np.pi / (t + 0.05))
