"""Points, and the functions of their coordinates that a conditional may depend on."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from simstudy.contracts import Array, State
from simstudy.densities.methods.lindsey import grid, normal
from simstudy.numerics.compiled import kernel

SPREAD, SQUARE, RAW, VALUE, SCORE = range(-4, 1)
"""Forms of a coordinate: log(1 + r^2), r^2 and r, for r in the data's units; its value in the cube,
and its normal score. Form k >= 1 is a polynomial of its rank."""
DEGREES = range(1, 9)
FARTHEST = 1e9
"""Features stop growing at this r."""


class Factor(NamedTuple):
    coordinate: int
    form: int


Feature = tuple[Factor, ...]
"""A product of factors in different coordinates. The empty product is the constant 1."""


class Margin(Protocol):
    def density_and_cdf(self, points: "Points", j: int) -> tuple[Array, Array]: ...

    def standardise(self, y: Array) -> Array: ...


class Places(NamedTuple):
    """Where n points lie. Each array has shape (d, n)."""

    cube: Array
    raw: Array
    """r: the data in their own units, less a centre and over a spread."""
    log_slopes: Array
    """The logarithm of d cube / d raw."""

    def take(self, some: Array | slice) -> "Places":
        return Places(*(np.ascontiguousarray(array[:, some]) for array in self))


class Points:
    """Places with the margins that give their ranks. Computes each function of them once."""

    def __init__(self, places: Places, margins: Sequence[Margin] = ()) -> None:
        self.places, self.margins, self.columns = places, margins, places.cube
        self.dimension, self.size = self.columns.shape
        self._marginals: dict[int, tuple[Array, Array]] = {}
        self._factors: dict[Factor, Array] = {}

    def marginal(self, j: int) -> tuple[Array, Array]:
        """Return the marginal density of coordinate j at the points, and its CDF: their rank."""
        if j not in self._marginals:
            self._marginals[j] = self.margins[j].density_and_cdf(self, j)
        return self._marginals[j]

    def factor(self, factor: Factor) -> Array:
        """Evaluate a factor. From VALUE on, it has a mean near 0 and a variance near 1."""
        if factor not in self._factors:
            j, form = factor
            if form < VALUE:
                r = self.places.raw[j].clip(-FARTHEST, FARTHEST)
                values = r if form == RAW else r * r if form == SQUARE else np.log1p(r * r)
            elif form == VALUE:
                values = self.margins[j].standardise(self.columns[j])
            elif form == SCORE:
                values = normal.scores(self.marginal(j)[1])
            else:
                values = legendre(self.marginal(j)[1], form)[-1].copy()
            self._factors[factor] = values
        return self._factors[factor]

    def feature(self, feature: Feature) -> Array:
        values = self.factor(feature[0]) if feature else np.ones(self.size)
        for factor in feature[1:]:
            values = values * self.factor(factor)
        return values

    def features(self, features: Sequence[Feature]) -> Array:
        """Evaluate features; shape (features, n)."""
        return np.array([self.feature(feature) for feature in features])


@dataclass(frozen=True)
class Surface:
    """A weighted sum of features, plus a curve in each of some parents, kept within limits."""

    regressors: tuple[Feature, ...]
    """The first is the constant."""
    weights: Array
    limits: Array
    curves: tuple[tuple[int, Array], ...] = ()
    """Parents, each with its function of their value in the cube, at the knots of a grid."""

    @classmethod
    def constant(cls, value: float) -> Self:
        return cls(((),), np.array([value]), np.array([value, value]))

    @property
    def parents(self) -> set[int]:
        return coordinates(self.regressors) | {j for j, _ in self.curves}

    def __call__(self, points: Points) -> Array:
        """Evaluate at n points; shape (n,), or (1,) if it is constant."""
        total = self.weights[:1]
        for weight, regressor in zip(self.weights[1:], self.regressors[1:], strict=True):
            total = total + weight * points.feature(regressor)
        for j, curve in self.curves:
            total = total + grid.interpolate(curve[None], points.columns[j])[0]
        return np.minimum(np.maximum(total, self.limits[0]), self.limits[1])

    def dump(self) -> State:
        state: State = {f"curve{j}": curve for j, curve in self.curves}
        own = {"regressors": encode(self.regressors), "weights": self.weights}
        return state | own | {"limits": self.limits}

    @classmethod
    def restore(cls, state: State) -> Self:
        names = [name.removeprefix("curve") for name in state if name.startswith("curve")]
        curves = tuple((j, state[f"curve{j}"]) for j in sorted(map(int, names)))
        regressors = decode(state["regressors"], len(state["weights"]))
        return cls(regressors, state["weights"], state["limits"], curves)


@kernel
def legendre(ranks: Array, degree: int) -> Array:
    """Evaluate the polynomials of degree 1 to `degree` that are orthonormal on [0, 1]."""
    out = np.empty((degree, len(ranks)))
    for i in range(len(ranks)):
        out[0, i] = math.sqrt(3) * (2 * ranks[i] - 1)
    for k in range(2, degree + 1):
        a = math.sqrt(4 * k * k - 1) / k
        b = a * (k - 1) / math.sqrt(4 * (k - 1) ** 2 - 1)
        for i in range(len(ranks)):
            out[k - 1, i] = a * (2 * ranks[i] - 1) * out[k - 2, i] - b * (
                out[k - 3, i] if k > 2 else 1.0
            )
    return out


def coordinates(features: Iterable[Feature]) -> set[int]:
    return {factor.coordinate for feature in features for factor in feature}


def encode(features: Sequence[Feature]) -> Array:
    """Write features as rows of (feature, coordinate, form)."""
    rows = [(i, *factor) for i, feature in enumerate(features) for factor in feature]
    return np.array(rows, dtype=np.int64).reshape(-1, 3)


def decode(rows: Array, count: int) -> tuple[Feature, ...]:
    return tuple(
        tuple(Factor(j, form) for owner, j, form in rows.tolist() if owner == i)
        for i in range(count)
    )
