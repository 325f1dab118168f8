"""Densities on [0, 1]: the margins of copulas and the factors of Bayesian networks.

A config names a `Margin`; `at(coordinate, dimension)` turns it into a `Factor`, which computes.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import inf
from typing import Annotated, Any, Literal, Protocol, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from simstudy.contracts import Array
from simstudy.densities.truths.base import Part, by_name
from simstudy.densities.truths.smoothness import Smoothness

PATH_SEED = 15252
PATH_STEPS = 2**21
MAX_PATHS = 64  # each takes 18 MB
_OCTAVES = 16


class Factor(Protocol):
    """A density, its CDF and the CDF's inverse, each on vectors with entries in [0, 1]."""

    def pdf(self, x: Array, /) -> Array: ...

    def cdf(self, x: Array, /) -> Array: ...

    def ppf(self, u: Array, /) -> Array: ...


@dataclass(frozen=True)
class Tilted:
    """The density 1 + tilt (1 - 2x), with |tilt| <= 1. Each point may have its own tilt."""

    tilt: Array | float

    def pdf(self, x: Array) -> Array:
        return 1 + self.tilt * (1 - 2 * x)

    def cdf(self, x: Array) -> Array:
        return x * (1 + self.tilt * (1 - x))

    def ppf(self, u: Array) -> Array:
        # The root of tilt x^2 - (1 + tilt) x + u = 0, in the form that is stable near tilt = 0.
        left = 1 + self.tilt
        divisor = left + np.sqrt(np.abs(left * left - 4 * self.tilt * u))
        return 2 * u / np.maximum(divisor, 1e-300)


@dataclass(frozen=True)
class Cusps:
    """1 + (1/2 - sqrt|x - 1/4|)/d below 1/2, and 1 - (1/2 - sqrt|x - 3/4|)/d from 1/2 on."""

    d: int

    def pdf(self, x: Array) -> Array:
        side = np.where(x < 0.5, 1 / self.d, -1 / self.d)
        return 1 + side * (0.5 - np.sqrt(np.abs(np.minimum(x, 1 - x) - 0.25)))

    def cdf(self, x: Array) -> Array:
        y = np.minimum(x, 1 - x) - 0.25
        return x + (1 / 24 + y * (0.5 - 2 / 3 * np.sqrt(np.abs(y)))) / self.d

    def ppf(self, u: Array) -> Array:
        # With c the nearer cusp and r = sqrt|x - c|, |F(x) - F(c)| = r^2 (a - b r). Its square root
        # is smooth and nearly linear in r: four Newton steps reach rounding error, even at d = 1.
        lower = u < 0.5 + 1 / (12 * self.d)
        cusp, side = np.where(lower, 0.25, 0.75), np.where(lower, 1 / self.d, -1 / self.d)
        a, b = 1 + side / 2, 2 / 3 * side
        gap = u - (cusp + 1 / (24 * self.d))
        goal = np.sqrt(np.abs(gap))
        r = goal / np.sqrt(a - b * goal)
        for _ in range(4):
            square = a - b * r
            r -= (r * square - goal * np.sqrt(square)) / (square - b * r / 2)
        return cusp + np.copysign(r * r, gap)


class TruncatedNormal:
    def __init__(self, mean: float, sd: float) -> None:
        from scipy.special import ndtr, ndtri

        self._mean, self._sd, self._ndtr, self._ndtri = mean, sd, ndtr, ndtri
        self._below = ndtr(-mean / sd)
        self._mass = ndtr((1 - mean) / sd) - self._below

    def pdf(self, x: Array) -> Array:
        z = (x - self._mean) / self._sd
        return np.exp(-z * z / 2) / (np.sqrt(2 * np.pi) * self._sd * self._mass)

    def cdf(self, x: Array) -> Array:
        return (self._ndtr((x - self._mean) / self._sd) - self._below) / self._mass

    def ppf(self, u: Array) -> Array:
        p = np.minimum(self._below + u * self._mass, 1.0)
        return np.clip(self._mean + self._sd * self._ndtri(p), 0.0, 1.0)


class BetaFactor:
    def __init__(self, a: float, b: float) -> None:
        from scipy import special

        self._a, self._b, self._special = a, b, special

    def pdf(self, x: Array) -> Array:
        a, b, special = self._a, self._b, self._special
        return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))

    def cdf(self, x: Array) -> Array:
        return self._special.betainc(self._a, self._b, x)

    def ppf(self, u: Array) -> Array:
        return self._special.betaincinv(self._a, self._b, u)


class Lazy:
    """A factor that is built at first use, and whose tables are never pickled."""

    def __init__(self, build: Callable[..., Factor], *arguments: Any) -> None:
        self._build, self._arguments = build, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return Lazy, (self._build, *self._arguments)

    @cached_property
    def _factor(self) -> Factor:
        return self._build(*self._arguments)

    def pdf(self, x: Array) -> Array:
        return self._factor.pdf(x)

    def cdf(self, x: Array) -> Array:
        return self._factor.cdf(x)

    def ppf(self, u: Array) -> Array:
        return self._factor.ppf(u)


def _through(heights: Any) -> Factor:
    from simstudy.densities.truths.piecewise import PiecewiseLinear  # loads numba

    return PiecewiseLinear(np.asarray(heights, dtype=np.float64))


@lru_cache(maxsize=8)  # the paper's densities use seven between them
def _brownian(path_seed: int, coordinate: int, tapered: bool) -> Factor:
    """exp(B(t)), times t (1 - t) if tapered, for the Brownian path of this coordinate."""
    rng = np.random.default_rng(np.random.SeedSequence(path_seed, spawn_key=(coordinate,)))
    heights = np.zeros(PATH_STEPS + 1)
    rng.standard_normal(out=heights[1:])
    heights /= np.sqrt(PATH_STEPS)
    np.exp(np.cumsum(heights, out=heights), out=heights)
    if tapered:
        t = np.linspace(0, 1, PATH_STEPS + 1)
        heights *= t
        heights *= t[::-1]
    return _through(heights)


@lru_cache(maxsize=8)
def _weierstrass(smoothness: float, amplitude: float) -> Factor:
    """Four knots resolve the shortest wave."""
    t = np.linspace(0, 1, 2 ** (_OCTAVES + 2) + 1)
    weights = 2.0 ** (-smoothness * np.arange(_OCTAVES))
    waves = sum(w * np.cos(2 ** (k + 2) * np.pi * t) for k, w in enumerate(weights / weights.sum()))
    return _through((4 * t * (1 - t)) ** smoothness * np.maximum(1 + amplitude * waves, 0))


class _Margin(Part):
    def regularity(self) -> Smoothness:
        """Unless a margin says otherwise, it is analytic and does not vanish at both ends."""
        return Smoothness()


class Uniform(_Margin):
    """The constant 1."""

    name: Literal["uniform"]

    def at(self, coordinate: int, dimension: int) -> Factor:
        return Tilted(0.0)


class Ramp(_Margin):
    """1 + slope (2x - 1)."""

    name: Literal["ramp"]
    slope: float | None = Field(None, ge=-1, le=1)
    """By default 1/d, which keeps a product of d ramps away from 0 and infinity."""

    def at(self, coordinate: int, dimension: int) -> Factor:
        return Tilted(-1 / dimension if self.slope is None else -self.slope)


class Cusp(_Margin):
    """Square-root cusps at 1/4 and 3/4, of height 1/(2d): the margin of the paper's copula."""

    name: Literal["cusp"]

    def at(self, coordinate: int, dimension: int) -> Factor:
        return Cusps(dimension)

    def regularity(self) -> Smoothness:
        return Smoothness(1 / 2)


class Brownian(_Margin):
    """exp(B(x)) (`rough`) or exp(B(x)) x (1 - x) (`bump`). Each coordinate has its own path B."""

    name: Literal["rough", "bump"]
    path_seed: int = Field(PATH_SEED, ge=0)
    """Chooses the paths. The study's seed never changes them."""

    def at(self, coordinate: int, dimension: int) -> Factor:
        return Lazy(_brownian, self.path_seed, coordinate, self.name == "bump")

    def regularity(self) -> Smoothness:
        return Smoothness(1 / 2, edge=float(self.name == "bump"))


class Holder(_Margin):
    """(x (1 - x))^s (1 + amplitude W(x)), which has the Hölder exponent s on the whole line.

    W is Weierstrass's sum of 2^(-ks) cos(2 pi 2^k x) over k >= 1, scaled to a maximum of 1. It is
    equally rough everywhere, so the exponent rules integrated errors too, as a cusp's does not.
    """

    name: Literal["holder"]
    smoothness: float = Field(1.0, gt=0, le=100)
    """The exponent s."""
    amplitude: float = Field(0.5, gt=0, le=1)
    """The size of the rough part."""

    def at(self, coordinate: int, dimension: int) -> Factor:
        return Lazy(_weierstrass, self.smoothness, self.amplitude)

    def regularity(self) -> Smoothness:
        return Smoothness(self.smoothness, self.smoothness)


class Linear(_Margin):
    """Straight lines through given heights, scaled to mass 1."""

    name: Literal["linear"]
    heights: tuple[NonNegativeFloat, ...] = Field(min_length=2)
    """The heights at equally spaced points from 0 to 1."""

    @model_validator(mode="after")
    def _has_mass(self) -> Self:
        if not any(self.heights):
            raise ValueError("heights are all 0")
        return self

    def at(self, coordinate: int, dimension: int) -> Factor:
        top = max(self.heights)
        return Lazy(_through, tuple(height / top for height in self.heights))

    def regularity(self) -> Smoothness:
        first, *inner, last = self.heights
        return Smoothness(1.0 if inner else inf, edge=float(first == last == 0))


class Normal(_Margin):
    """A normal density, cut to [0, 1] and scaled to mass 1."""

    name: Literal["normal"]
    mean: float = Field(0.5, ge=0, le=1)
    """The mean before the cut."""
    sd: float = Field(0.2, ge=1e-6, le=1000)
    """The standard deviation before the cut."""

    def at(self, coordinate: int, dimension: int) -> Factor:
        return Lazy(TruncatedNormal, self.mean, self.sd)


class Beta(_Margin):
    """x^(a - 1) (1 - x)^(b - 1), scaled to mass 1. With a, b >= 1 it is bounded."""

    name: Literal["beta"]
    a: float = Field(2.0, ge=1, le=1000)
    """The first shape parameter."""
    b: float = Field(2.0, ge=1, le=1000)
    """The second shape parameter."""

    def at(self, coordinate: int, dimension: int) -> Factor:
        return Lazy(BetaFactor, self.a, self.b)

    def regularity(self) -> Smoothness:
        powers = self.a - 1, self.b - 1
        return Smoothness(min(power if power % 1 else inf for power in powers), min(powers))


_Margins = Uniform | Ramp | Cusp | Brownian | Holder | Linear | Normal | Beta
Margin = Annotated[_Margins, Field(discriminator="name"), by_name(_Margins, "margin")]


def check_paths(margins: Iterable[Margin]) -> None:
    """Refuse more Brownian paths than a worker should hold."""
    paths = sum(isinstance(margin, Brownian) for margin in margins)
    if paths > MAX_PATHS:
        raise ValueError(
            f"{paths} coordinates are rough or bump, and the limit is {MAX_PATHS}: "
            "each holds a Brownian path of 18 MB"
        )
