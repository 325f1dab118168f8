"""What the built-in densities share: their supports, and the forms that their options take."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar, get_args

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from pydantic import BaseModel, BeforeValidator, Field, model_validator

from simstudy.contracts import Array, Options
from simstudy.densities.truths.smoothness import Smoothness
from simstudy.errors import suggest
from simstudy.numerics.arrays import as_rows

T = TypeVar("T")

MAX_DIMENSION = 1000
_CHUNK = 2**14  # points at a time, so that the temporaries stay in the processor's cache


class Exact(ABC):
    """A density with an exact sampler. Subclasses work on `columns`: a row per coordinate, (d, n).

    `support` is (low, high), each a number or one for each coordinate.
    """

    dimension: int

    @property
    @abstractmethod
    def support(self) -> tuple[Any, Any]: ...

    @abstractmethod
    def _sample(self, n: int, rng: Generator) -> Array:
        """Draw n points, as columns."""

    def sample(self, n: int, rng: Generator | int | None = None) -> Array:
        """Draw n independent points, shape (n, d). `rng` is a generator or a seed."""
        rng = np.random.default_rng(rng)
        x = np.empty((n, self.dimension))
        for start in range(0, n, _CHUNK):
            x[start : start + _CHUNK] = self._sample(min(_CHUNK, n - start), rng).T
        return np.clip(x, *self.support, out=x)  # an inverse CDF may round past an end

    def _evaluate(self, formula: Callable[[Array], Array], x: ArrayLike, outside: float) -> Array:
        """Apply a formula that holds at the finite points of the support; NaN stays NaN."""
        x = as_rows(x, self.dimension)
        low, high = (np.nan_to_num(np.reshape(end, (-1, 1))) for end in self.support)
        values = np.empty(len(x))
        for start in range(0, len(x), _CHUNK):
            columns = np.ascontiguousarray(x[start : start + _CHUNK].T)
            out = values[start : start + _CHUNK]
            if columns.min() >= low.max() and columns.max() <= high.min():
                out[:] = formula(columns)
                continue
            inside = ((columns >= low) & (columns <= high)).all(axis=0)
            out[:] = np.where(np.isnan(columns).any(axis=0), np.nan, outside)
            if inside.any():
                out[inside] = formula(np.ascontiguousarray(columns[:, inside]))
        return values


class LogDensity(Exact):
    """A density that is computed through its logarithm, which no tail makes underflow."""

    @abstractmethod
    def _log_pdf(self, columns: Array) -> Array:
        """The log density at finite points of the support."""

    def log_pdf(self, x: ArrayLike) -> Array:
        """Map points (n, d) to log densities (n,): -inf outside the support."""
        with np.errstate(over="ignore", divide="ignore"):
            return self._evaluate(self._log_pdf, x, -np.inf)

    def pdf(self, x: ArrayLike) -> Array:
        """Map points (n, d) to densities (n,): 0 outside the support."""
        return np.exp(self.log_pdf(x))


class Family(Options):
    """The options of a built-in density."""

    version: ClassVar[int] = 1

    dimension: int = Field(ge=1, le=MAX_DIMENSION)
    """The number of coordinates."""


class CubeDensity(Family, Exact):
    """A density on [0, 1]^d."""

    support: ClassVar[tuple[float, float]] = (0.0, 1.0)

    @abstractmethod
    def _pdf(self, columns: Array) -> Array:
        """The density at points that lie in the cube."""

    @abstractmethod
    def regularity(self) -> Smoothness: ...

    def theoretical_rates(self) -> dict[str, float]:
        return self.regularity().rates(self.dimension)

    def pdf(self, x: ArrayLike) -> Array:
        """Map points (n, d) to densities (n,): 0 outside the cube, NaN at a point with a NaN."""
        return self._evaluate(self._pdf, x, 0.0)

    def _uniform(self, n: int, rng: Generator) -> Array:
        """Uniform columns, drawn point by point, so that a longer sample extends a shorter one."""
        return np.ascontiguousarray(rng.random((n, self.dimension)).T)


def check_coordinates(coordinates: Sequence[int], dimension: int) -> None:
    for j in coordinates:
        if not 0 <= j < dimension:
            raise ValueError(
                f"there is no coordinate {j} in dimension {dimension}: "
                f"coordinates count from 0 to {dimension - 1}"
            )
    if len(set(coordinates)) < len(coordinates):
        raise ValueError(f"a coordinate occurs twice in {list(coordinates)}")


class Part(Options):
    """A mapping inside a density's options."""

    @model_validator(mode="before")
    @classmethod
    def _knows_its_keys(cls, options: Any) -> Any:
        if not isinstance(options, dict):
            return options
        what = f"option of {options['name']}" if "name" in options else "option"
        return {choose(key, list(cls.model_fields), what): options[key] for key in options}


class Group(Part):
    """A term that joins some coordinates, and perhaps their shifted copies."""

    coordinates: tuple[int, ...] = Field(min_length=1)
    """The coordinates that it joins, counted from 0."""
    step: int | None = Field(None, ge=1)
    """Repeats the term, moved on by this many coordinates each time, as long as it fits."""

    def placements(self, dimension: int) -> list[tuple[int, ...]]:
        check_coordinates(self.coordinates, dimension)
        shifts = range(0, dimension - max(self.coordinates), self.step or dimension)
        return [tuple(j + shift for j in self.coordinates) for shift in shifts]


def repeated(entries: Sequence[T], count: int, option: str, what: str = "coordinates") -> list[T]:
    """Repeat a list to the length needed, so that one entry of a config suits many dimensions."""
    if len(entries) > count:
        raise ValueError(f"{option} has {len(entries)} entries, but there are only {count} {what}")
    return [entries[i % len(entries)] for i in range(count)]


def shares(weights: Sequence[float] | None, count: int) -> Array:
    """The weights of a mixture's components, scaled to a sum of 1; equal if none are given."""
    if weights is not None and len(weights) != count:
        raise ValueError(f"there are {count} components, but {len(weights)} weights")
    if weights is not None and not any(weights):
        raise ValueError("the weights are all 0")
    scaled = np.array(weights or [1.0] * count)
    scaled /= scaled.max()
    return scaled / scaled.sum()


def _listed(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple) and not value:
        raise ValueError("the list is empty")
    return value if isinstance(value, list | tuple) else [value]


Listed = BeforeValidator(_listed)
"""Lets a single value stand for a list of one, and refuses an empty list."""


def choose(name: object, choices: Sequence[str], what: str) -> str:
    """Match a name in any letter case, or say which names there are."""
    text = str(name).lower()
    if text in choices:
        return text
    raise ValueError(f"unknown {what} {name!r}; {suggest(name, choices)}")


def by_name(union: Any, what: str) -> BeforeValidator:
    """Read `rough` or `{name: beta, a: 2, b: 5}` as the member of a union that has this name."""
    names = [
        name
        for member in get_args(union)
        for name in get_args(member.model_fields["name"].annotation)
    ]

    def read(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value
        options = value if isinstance(value, dict) else {"name": value}
        if "name" not in options:
            raise ValueError(f"a {what} needs a name, one of {', '.join(names)}")
        return {**options, "name": choose(options["name"], names, what)}

    return BeforeValidator(read)
