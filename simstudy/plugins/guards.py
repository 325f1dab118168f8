"""Keeps the faults of users' code its own: writes to arrays, and draws outside its stream."""

import inspect
from functools import lru_cache
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.plugins import generators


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
        generators.seed(value.bytes(16))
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
    generators that it was not handed are seeded from that stream.
    """
    cls: type = type(inner)
    return _guard_for(cls)(inner)
