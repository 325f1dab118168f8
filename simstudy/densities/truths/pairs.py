"""Pair copulas, the edges of a vine.

`given(v)` is the law of one coordinate when the other is v, point by point. Its density is the
copula's, and its CDF is the h-function. Each copula is symmetric, so either may be the given one.
"""

from dataclasses import dataclass
from math import expm1, sqrt
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, model_serializer

from simstudy.contracts import Array
from simstudy.densities.truths.base import Part, by_name
from simstudy.densities.truths.margins import Factor, Tilted

Theta = Annotated[float, Field(ge=-1, le=1)]

_INDEPENDENT = 1e-7  # below this, rounding in Frank's formulas outweighs the dependence


def _off_the_ends(u: Array) -> Array:
    return np.clip(u, 1e-15, 1 - 1e-15)


@dataclass(frozen=True)
class _FrankGiven:
    """In terms of a = exp(-theta u) and b = exp(-theta v), with no sum of unlike signs."""

    theta: float
    v: Array

    def _terms(self, u: Array) -> tuple[Array, Array]:
        """b (1 - a), and its sum with a - exp(-theta)."""
        below = -np.exp(-self.theta * self.v) * np.expm1(-self.theta * u)
        return below, below - np.exp(-self.theta * u) * np.expm1(-self.theta * (1 - u))

    def pdf(self, u: Array) -> Array:
        height = -self.theta * expm1(-self.theta)
        return height * np.exp(-self.theta * (u + self.v)) / np.square(self._terms(u)[1])

    def cdf(self, u: Array) -> Array:
        below, total = self._terms(u)
        return below / total

    def ppf(self, p: Array) -> Array:
        rest = (1 - p) * np.exp(-self.theta * self.v)
        a = (rest + p * np.exp(-self.theta)) / (rest + p)
        return np.clip(-np.log(a) / self.theta, 0.0, 1.0)


class _GaussianGiven:
    """The normal score of u is N(rho z, 1 - rho^2), where z is that of v."""

    def __init__(self, rho: float, v: Array) -> None:
        from scipy.special import ndtr, ndtri

        self._ndtr, self._score = ndtr, lambda u: ndtri(_off_the_ends(u))
        self._mean, self._sd = rho * self._score(v), sqrt(1 - rho * rho)

    def pdf(self, u: Array) -> Array:
        z = self._score(u)
        return np.exp((z * z - np.square((z - self._mean) / self._sd)) / 2) / self._sd

    def cdf(self, u: Array) -> Array:
        return self._ndtr((self._score(u) - self._mean) / self._sd)

    def ppf(self, p: Array) -> Array:
        return self._ndtr(self._mean + self._sd * self._score(p))


class _ClaytonGiven:
    """The CDF is (1 + t)^(-1 - 1/theta), with t = v^theta (u^-theta - 1)."""

    def __init__(self, theta: float, v: Array) -> None:
        self._theta, self._power = theta, _off_the_ends(v) ** theta

    def _log1p_t(self, u: Array) -> Array:
        return np.log1p(self._power * np.expm1(-self._theta * np.log(_off_the_ends(u))))

    def pdf(self, u: Array) -> Array:
        theta = self._theta
        logs = (2 + 1 / theta) * self._log1p_t(u) + (1 + theta) * np.log(_off_the_ends(u))
        return (1 + theta) * np.exp(np.log(self._power) - logs)

    def cdf(self, u: Array) -> Array:
        return np.exp(-(1 + 1 / self._theta) * self._log1p_t(u))

    def ppf(self, p: Array) -> Array:
        t = np.expm1(-self._theta / (1 + self._theta) * np.log(_off_the_ends(p)))
        return np.exp(-np.logaddexp(0, np.log(t) - np.log(self._power)) / self._theta)


class _Pair(Part):
    bounded: ClassVar[bool]
    """The bounded ones are analytic; the others have a pole in a corner, unless theta is 0."""
    theta: float


class FGMPair(_Pair):
    """1 + theta (1 - 2u) (1 - 2v). A plain number stands for it."""

    bounded = True
    name: Literal["fgm"]
    theta: Theta
    """Kendall's tau is 2 theta / 9."""

    def given(self, v: Array) -> Factor:
        return Tilted(self.theta * (1 - 2 * v))

    @model_serializer
    def _as_number(self) -> float:
        return self.theta


class Frank(_Pair):
    """Frank's copula: as strong as one likes, of either sign, and without tail dependence."""

    bounded = True
    name: Literal["frank"]
    theta: float = Field(ge=-100, le=100)
    """Kendall's tau is 0.5 at about 5.74."""

    def given(self, v: Array) -> Factor:
        return _FrankGiven(self.theta, v) if abs(self.theta) > _INDEPENDENT else Tilted(0.0)


class Gaussian(_Pair):
    """The copula of a bivariate normal density."""

    bounded = False
    name: Literal["gaussian"]
    theta: float = Field(gt=-1, lt=1)
    """The correlation."""

    def given(self, v: Array) -> Factor:
        return _GaussianGiven(self.theta, v)


class Clayton(_Pair):
    """Clayton's copula, with dependence in the lower tail."""

    bounded = False
    name: Literal["clayton"]
    theta: float = Field(ge=0, le=20)
    """Kendall's tau is theta / (theta + 2)."""

    def given(self, v: Array) -> Factor:
        return _ClaytonGiven(self.theta, v) if self.theta > _INDEPENDENT else Tilted(0.0)


def _read_number(value: Any) -> Any:
    named = isinstance(value, dict | BaseModel) or (isinstance(value, str) and value.isalpha())
    return value if named else {"name": "fgm", "theta": value}


_Pairs = FGMPair | Frank | Gaussian | Clayton
Pair = Annotated[
    _Pairs, Field(discriminator="name"), by_name(_Pairs, "pair"), BeforeValidator(_read_number)
]
