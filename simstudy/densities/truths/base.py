"""What the built-in densities share: the unit cube, and the forms that their options take."""

from abc import abstractmethod
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, ClassVar, TypeVar, get_args

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from pydantic import BaseModel, BeforeValidator, Field, model_validator

from simstudy.arrays import as_rows
from simstudy.contracts import Array, Options

T = TypeVar("T")

MAX_DIMENSION = 1000
_CHUNK = 2**14  # points at a time, so that the temporaries stay in the processor's cache


class CubeDensity(Options):
    """A density on [0, 1]^d. Subclasses work on `columns`: one row per coordinate, (d, n)."""

    version: ClassVar[int] = 1
    support: ClassVar[tuple[float, float]] = (0.0, 1.0)

    dimension: int = Field(ge=1, le=MAX_DIMENSION)
    """The number of coordinates."""

    @abstractmethod
    def _pdf(self, columns: Array) -> Array:
        """The density at points that lie in the cube."""

    @abstractmethod
    def _sample(self, n: int, rng: Generator) -> Array:
        """Draw n points, as columns."""

    def pdf(self, x: ArrayLike) -> Array:
        """Map points (n, d) to densities (n,): 0 outside the cube, NaN at a point with a NaN."""
        x = as_rows(x, self.dimension)
        values = np.empty(len(x))
        for start in range(0, len(x), _CHUNK):
            columns = np.ascontiguousarray(x[start : start + _CHUNK].T)
            values[start : start + _CHUNK] = self._pdf_anywhere(columns)
        return values

    def _pdf_anywhere(self, columns: Array) -> Array:
        if columns.min() >= 0 and columns.max() <= 1:
            return self._pdf(columns)
        inside = ((columns >= 0) & (columns <= 1)).all(axis=0)
        values = np.where(np.isnan(columns).any(axis=0), np.nan, 0.0)
        values[inside] = self._pdf(np.ascontiguousarray(columns[:, inside]))
        return values

    def sample(self, n: int, rng: Generator | int | None = None) -> Array:
        """Draw n independent points, shape (n, d). `rng` is a generator or a seed."""
        rng = np.random.default_rng(rng)
        x = np.empty((n, self.dimension))
        for start in range(0, n, _CHUNK):
            x[start : start + _CHUNK] = self._sample(min(_CHUNK, n - start), rng).T
        return np.clip(x, 0.0, 1.0, out=x)  # an inverse CDF may round past an end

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
    close = get_close_matches(text, choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(f"unknown {what} {name!r}.{hint} The choices are {', '.join(choices)}")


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
