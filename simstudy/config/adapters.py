"""Wrappers that fit other people's classes to the contracts, and keep their faults their own."""

import inspect
import random
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array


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
        from sklearn.base import clone

        *sample, rng = arguments
        model = clone(self.estimator)
        for name, value in model.get_params().items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                model.set_params(**{name: int(rng.integers(2**32))})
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


class Guarded:
    """A user's target or estimate. It gets copies of the points, and so cannot alter them."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        attribute = getattr(self._inner, name)
        if not inspect.isroutine(attribute):
            return attribute
        return lambda *values, **keywords: attribute(*map(_isolate, values), **keywords)

    def __dir__(self) -> list[str]:
        return dir(self._inner)


def _isolate(value: Any) -> Any:
    if isinstance(value, Generator):
        seed_globals(value.bytes(16))
    return value.copy() if isinstance(value, np.ndarray) else value


def guarded(inner: Any) -> Any:
    """Wrap `inner` so that it also passes the `isinstance` checks of the protocols it meets."""
    wrapper = Guarded(inner)
    # From Python 3.12, protocols look attributes up without calling __getattr__.
    for name in dir(type(inner)):
        if not name.startswith("_") and inspect.isroutine(getattr(type(inner), name, None)):
            setattr(wrapper, name, getattr(wrapper, name))
    return wrapper
