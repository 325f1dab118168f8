"""Wrappers that fit other people's classes to the contracts, and keep their faults their own."""

import inspect
import random
from dataclasses import dataclass
from functools import lru_cache
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array
from simstudy.estimators.seeding import seeded_clone


def is_scikit_learn(method: Any) -> bool:
    """Whether `method` follows scikit-learn's conventions, and not simstudy's."""
    return (
        hasattr(method, "get_params")
        and (hasattr(method, "score_samples") or hasattr(method, "predict"))
        and not hasattr(method, "pdf")
        and "rng" not in inspect.signature(method.fit).parameters
    )


@dataclass(frozen=True)
class ScikitLearnMethod:
    """A density estimator with `score_samples`, or a regressor, as a method."""

    estimator: Any

    @property
    def kind(self) -> str:
        return "density" if hasattr(self.estimator, "score_samples") else "functional"

    def fit(self, *arguments: Any) -> Any:
        *sample, rng = arguments
        model = seeded_clone(self.estimator, rng)
        model.fit(*sample)
        return _LogDensity(model) if self.kind == "density" else model


@dataclass(frozen=True)
class _LogDensity:
    model: Any

    def pdf(self, x: Array) -> Array:
        return np.exp(self.model.score_samples(x))


def seed_globals(entropy: bytes) -> None:
    """Seed the global generators, so that code which draws from them still repeats exactly."""
    np.random.seed(np.frombuffer(entropy, "<u4"))  # noqa: NPY002
    random.seed(entropy)


class _Guarded:
    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        attribute = getattr(self._inner, name)
        if not inspect.isroutine(attribute) and name not in ("pdf", "predict", "sample"):
            return attribute
        return lambda *values, **keywords: attribute(*map(_isolate, values), **keywords)


def _isolate(value: Any) -> Any:
    if isinstance(value, Generator):
        seed_globals(value.bytes(16))
    return value.copy() if isinstance(value, np.ndarray) else value


@lru_cache(maxsize=64)
def _guard_for(cls: type) -> type:
    """It has the class's name, for messages, and its methods, for `isinstance` on protocols."""
    methods = {
        name: property(methodcaller("__getattr__", name))
        for name, _ in inspect.getmembers_static(cls, inspect.isroutine)
        if not name.startswith("_")
    }
    return type(cls.__name__, (_Guarded,), methods)


def guarded(inner: Any) -> Any:
    """Wrap a user's target or estimate.

    It gets copies of arrays, and so cannot alter the test points. When it is handed a stream, the
    global generators are seeded from that stream.
    """
    cls: type = type(inner)
    return _guard_for(cls)(inner)
