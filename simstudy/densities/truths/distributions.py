"""SciPy's continuous distributions as densities, named as in {name: "scipy.stats:gamma", a: 2}."""

import sys
from collections.abc import Callable
from functools import partial
from inspect import Parameter, Signature, signature
from math import inf
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array
from simstudy.densities.truths.base import LogDensity, repeated
from simstudy.errors import ConfigError

_REQUIRED = Parameter.empty


def from_scipy(named: Any) -> Callable[..., Any]:
    """What builds a density, if `named` is one of SciPy's distributions; else `named` itself."""
    stats = sys.modules.get("scipy.stats")  # loaded already, if `named` is one of its own
    if stats is None:
        return named
    cls = named if isinstance(named, type) else type(named)
    family = {base.__name__ for base in cls.__mro__ if base.__module__.startswith("scipy.stats")}
    if isinstance(named, stats.rv_continuous):
        shapes = dict.fromkeys((named.shapes or "").replace(",", " ").split(), _REQUIRED)
        # vonmises repeats along the whole line, and vonmises_line is one period of it.
        law = stats.vonmises_line if named is stats.vonmises else named
        return _taking(partial(Univariate, law), shapes | {"loc": 0, "scale": 1})
    if family and hasattr(named, "pmf") and "ContinuousDistribution" not in family:
        raise ConfigError("this distribution is discrete, so it has no density")
    if "ContinuousDistribution" in family:
        return partial(RandomVariable, named)
    if "multi_rv_generic" not in family:
        return named
    name = cls.__name__.removesuffix("_gen")
    if name not in _MULTIVARIATE:
        raise ConfigError(
            "this distribution has no density on R^d; of SciPy's multivariate ones, these do: "
            + ", ".join(_MULTIVARIATE)
        )
    defaults = {
        option: parameter.default
        for option, parameter in signature(named).parameters.items()
        if option not in ("seed", "allow_singular", "kwds")
    }
    return _taking(partial(_MULTIVARIATE[name], named), defaults)


def _taking(build: Callable[..., Any], defaults: dict[str, Any]) -> Callable[..., Any]:
    """Declare a builder's keywords, so that a config is checked against them like any other."""

    def checked(**given: Any) -> Any:
        if missing := [name for name, value in (defaults | given).items() if value is _REQUIRED]:
            raise ValueError(f"this distribution needs a value for {' and '.join(missing)}")
        return build(**given)

    checked.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            Parameter(name, Parameter.KEYWORD_ONLY, default=default)
            for name, default in {"dimension": _REQUIRED, **defaults}.items()
        ]
    )
    return checked


def _per_coordinate(name: str, value: Any, dimension: int) -> Array:
    """A parameter for each coordinate, as a column."""
    values = np.atleast_1d(value)
    if values.ndim > 1 or not values.size or values.dtype.kind not in "fiu":
        raise ValueError(f"{name} must be a number, or a list with one for each coordinate")
    return np.c_[repeated(values.tolist(), dimension, name)]


class Univariate(LogDensity):
    """Independent coordinates, from a distribution such as `scipy.stats.gamma`."""

    def __init__(self, family: Any, /, dimension: int, **parameters: Any) -> None:
        self.dimension, self._family = dimension, family
        self._parameters = {
            name: _per_coordinate(name, value, dimension) for name, value in parameters.items()
        }
        self._law = family(**self._parameters)
        low, high = self.support
        if not (low < high).all():
            given = ", ".join(f"{name} = {value}" for name, value in parameters.items())
            raise ValueError(f"SciPy does not define this distribution for {given}")

    @property
    def support(self) -> tuple[Array, Array]:
        low, high = (np.broadcast_to(np.ravel(end), self.dimension) for end in self._law.support())
        return low.astype(float), high.astype(float)

    def _log_pdf(self, columns: Array) -> Array:
        return self._law.logpdf(columns).sum(axis=0)

    def _sample(self, n: int, rng: Generator) -> Array:
        # A draw that rounds to an end of the support may have an infinite density there.
        low, high = np.array(self.support)[..., None]
        columns = self._draw((self.dimension, n), rng)
        return np.clip(columns, np.nextafter(low, high), np.nextafter(high, low))

    def _draw(self, shape: tuple[int, int], rng: Generator) -> Array:
        # SciPy would wrap a circular distribution's draws after it moves them, but not its pdf.
        shapes = dict(self._parameters)
        loc, scale = shapes.pop("loc", 0), shapes.pop("scale", 1)
        return loc + scale * self._family.rvs(**shapes, size=shape, random_state=rng)

    def report_curves(self) -> dict[str, tuple[Array, Array]]:
        """The bulk of the first margin: as far as a plot of it stays readable with heavy tails."""
        least, lower, upper, most = np.quantile(
            self.sample(2000, 0)[:, 0], [0.001, 0.25, 0.75, 0.999]
        )
        reach = 4 * (upper - lower)
        x = np.linspace(max(least, lower - reach), min(most, upper + reach), 401)
        return {"margin of coordinate 0": (x, self._law.pdf(x[None])[0])}


class RandomVariable(Univariate):
    """The same, from a class of SciPy's newer kind, such as `scipy.stats.Normal`."""

    def _draw(self, shape: tuple[int, int], rng: Generator) -> Array:
        return self._law.icdf(rng.random(shape))


class Multivariate(LogDensity):
    """A distribution of vectors in R^d."""

    def __init__(self, family: Any, /, dimension: int, **parameters: Any) -> None:
        self.dimension, self._law = dimension, family(**parameters)
        own = len(self._sample(2, np.random.default_rng(0)))
        if own != dimension:
            raise ValueError(f"these parameters give {own} coordinates, but d is {dimension}")

    @property
    def support(self) -> tuple[Any, Any]:
        return -inf, inf

    def _log_pdf(self, columns: Array) -> Array:
        return np.ravel(self._law.logpdf(columns.T))

    def _sample(self, n: int, rng: Generator) -> Array:
        return np.reshape(self._law.rvs(n, random_state=rng), (n, -1)).T


class Dirichlet(Multivariate):
    """All parts but the last, which the others determine: k alphas give k - 1 coordinates."""

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def _log_pdf(self, columns: Array) -> Array:
        parts = np.vstack([columns, 1 - columns.sum(axis=0)])
        inside = (parts > 0).all(axis=0)
        logs = np.full(columns.shape[1], -inf)
        if inside.any():
            logs[inside] = self._law.logpdf(parts[:, inside])
        return logs

    def _sample(self, n: int, rng: Generator) -> Array:
        # The margins keep every part positive after rounding, the last one too.
        return np.maximum(super()._sample(n, rng)[:-1] * (1 - 1e-14), 1e-300)


class NormalInverseGamma(Multivariate):
    """A normal variable and its variance."""

    @property
    def support(self) -> tuple[Any, Any]:
        return (-inf, 0.0), (inf, inf)

    def _log_pdf(self, columns: Array) -> Array:
        return self._law.logpdf(*columns)

    def _sample(self, n: int, rng: Generator) -> Array:
        return np.array(self._law.rvs(n, random_state=rng))


_MULTIVARIATE = {
    "multivariate_normal": Multivariate,
    "multivariate_t": Multivariate,
    "dirichlet": Dirichlet,
    "normal_inverse_gamma": NormalInverseGamma,
}
