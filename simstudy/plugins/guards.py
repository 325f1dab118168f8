"""Keeps users' code from changing arrays that others need, and from drawing outside its stream."""

import inspect
from copy import deepcopy
from functools import lru_cache
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.plugins import generators

_IMMUTABLE = {float, int, bool, str, np.float64, np.int64}


def own_copy(data: Any) -> Any:
    """A copy of a sample that a method may write to. A truth may return the same arrays again."""
    form = type(data)
    if form is np.ndarray and not data.dtype.hasobject:
        return data.copy("K")
    if form is tuple or form is list:
        return form([item if type(item) in _IMMUTABLE else own_copy(item) for item in data])
    if form is dict:
        return {key: own_copy(item) for key, item in data.items()}
    try:
        copy = deepcopy(data)
    except Exception:  # such as a connection to a database, or a generator
        return data
    # Arrays and data frames drop what a user, or patsy, has attached to them.
    for name, value in getattr(data, "__dict__", {}).items():
        if not name.startswith("_") and name not in vars(copy):
            vars(copy)[name] = value
    return copy


def guarded(inner: Any) -> Any:
    """Wrap a user's target or estimate.

    It gets copies of arrays, and so cannot alter the test points. When it is handed a stream, the
    generators that it was not handed are seeded from that stream.
    """
    cls: type = type(inner)
    return _guard_for(cls)(inner)


class _Guard:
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
    """A guard with the class's name, for messages, and its methods, for protocols' `isinstance`."""
    methods = {
        name: property(methodcaller("__getattr__", name))
        for name, _ in inspect.getmembers_static(cls, inspect.isroutine)
        if not name.startswith("_")
    }
    return type(cls.__name__, (_Guard,), methods)
