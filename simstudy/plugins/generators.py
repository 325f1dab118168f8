"""Random generators that code draws from without being handed them.

They are the global ones, and those that a user's module or truth keeps. Left alone, they would give
each fit what the worker's earlier fits have left, so they are seeded for each purpose.
"""

import gc
import hashlib
import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, RandomState

from simstudy.plugins import libraries

_DEPTH = 7
"""How many references away from its holder a generator is looked for."""
_LIBRARIES = ("numba._helperlib", "torch", "tensorflow", "keras", "tf_keras")
"""These have global generators of their own, which can be seeded only once they are imported."""
_GLOBAL = np.random.random.__self__, random.random.__self__  # type: ignore[attr-defined]


class _UserGenerator(NamedTuple):
    generator: Any
    label: bytes
    first_state: Any


_user_generators: dict[object, list[_UserGenerator]] = {}
"""The generators in users' code, by the module, truth or notebook's class that keeps them."""
_entropy: bytes | None = None
"""That of the latest `seed`, for a module that is imported in the midst of a fit."""
_importing = False


def seed(entropy: bytes) -> None:
    """Seed them all, each with a stream of its own."""
    global _entropy
    _entropy = entropy
    _seed_libraries(entropy)
    _seed_global(entropy)  # after the libraries, since Keras seeds these too
    for kept in _all():
        _seed_own(kept, entropy)


def imported_libraries() -> list[str]:
    """A fit that adds to these has drawn from a generator that nobody seeded."""
    return [name for name in _LIBRARIES if name in sys.modules]


def _seed_libraries(entropy: bytes) -> None:
    modules = sys.modules
    for offset, pointer in enumerate(_numba_pointers()):
        modules["numba._helperlib"].rnd_seed(pointer, entropy + bytes(4 * offset))
    for keras in filter(None, map(modules.get, ("keras", "tf_keras"))):
        keras.utils.set_random_seed(int.from_bytes(entropy[:4]))
    if tensorflow := modules.get("tensorflow"):
        tensorflow.random.set_seed(int.from_bytes(entropy[:4]))
    if torch := modules.get("torch"):
        torch.default_generator.manual_seed(int.from_bytes(entropy[:7]))


def _numba_pointers() -> list[int]:
    numba = sys.modules.get("numba._helperlib")
    return [numba.rnd_get_np_state_ptr(), numba.rnd_get_py_state_ptr()] if numba else []


def reset() -> None:
    """Put them as they are after the imports, so that all processes build the same truth."""
    global _entropy
    _entropy = None
    _seed_global(bytes(16))
    for kept in _all():
        _set_state(kept.generator, kept.first_state)


def state() -> bytes | None:
    """Changes with any draw from any of them. None if a library does not show its generator."""
    if not sys.modules.keys().isdisjoint(("tensorflow", "keras")):
        return None
    states = [_state(generator) for generator in _generators()]
    states += [sys.modules["numba._helperlib"].rnd_get_state(p) for p in _numba_pointers()]
    if torch := sys.modules.get("torch"):
        states.append(torch.default_generator.get_state().numpy())
    return pickle.dumps(states)


def adopt(owner: object, label: str, holder: Any) -> None:
    """From now on, seed the generators inside `holder` too. `label` decides their streams."""
    known = {id(generator) for generator in _generators()}
    new = (generator for generator in _inside(holder) if id(generator) not in known)
    if found := [_UserGenerator(g, f"{label}/{i}".encode(), _state(g)) for i, g in enumerate(new)]:
        _user_generators[owner] = found


def release(owner: object) -> None:
    _user_generators.pop(owner, None)


@contextmanager
def importing(module: ModuleType) -> Iterator[None]:
    """A module draws the same on import whenever that happens, and leaves a fit's streams alone."""
    global _importing, _entropy
    is_outermost, entropy, _importing = not _importing, _entropy, True
    if is_outermost:
        before = _states()
        reset()
    try:
        yield
        values = [value for name, value in vars(module).items() if not name.startswith("__")]
        adopt(module, module.__name__, values)
    finally:
        if is_outermost:
            _importing, _entropy = False, entropy
            for generator, old in before.items():
                _set_state(generator, old)
            for kept in _all():
                if entropy and kept.generator not in before:
                    _seed_own(kept, entropy)


@contextmanager
def restored() -> Iterator[None]:
    """The caller's own draws go on afterwards as if nothing had happened."""
    global _entropy
    before, owners, entropy = _states(), set(_user_generators), _entropy
    try:
        yield
    finally:
        _entropy = entropy
        for owner in _user_generators.keys() - owners:
            release(owner)
        for generator, old in before.items():
            _set_state(generator, old)


def _states() -> dict[Any, Any]:
    return {generator: _state(generator) for generator in _generators()}


def _all() -> list[_UserGenerator]:
    return [kept for group in _user_generators.values() for kept in group]


def _generators() -> list[Any]:
    return [*_GLOBAL, *(kept.generator for kept in _all())]


def _seed_global(entropy: bytes) -> None:
    np.random.seed(np.frombuffer(entropy, "<u4"))  # noqa: NPY002
    random.seed(entropy)


def _seed_own(kept: _UserGenerator, entropy: bytes) -> None:
    generator, own = kept.generator, int.from_bytes(hashlib.sha256(entropy + kept.label).digest())
    if isinstance(generator, random.Random):
        generator.seed(own)
    elif isinstance(generator, Generator):
        type(generator.bit_generator).__init__(generator.bit_generator, own)
    else:
        generator.set_state(RandomState(type(generator._bit_generator)(own)).get_state(False))


def _state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, Generator):
        return generator.bit_generator.state
    return generator.get_state(False)


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


def _inside(holder: Any) -> Iterator[Any]:
    """The generators that can be reached from an object, the nearest first."""
    level, seen = [holder], set()
    for _ in range(_DEPTH):
        below: list[Any] = []
        for value in level:
            if id(value) not in seen:
                seen.add(id(value))
                if not issubclass(type(value), Generator | RandomState | random.Random):
                    below += _parts(value)
                elif not isinstance(value, random.SystemRandom):
                    yield value
        level = below


def _parts(value: Any) -> list[Any]:
    """What an object refers to, short of other modules and of libraries' code."""
    kind = type(value)
    if issubclass(kind, ModuleType) or str(kind.__module__).startswith(("numba.", "logging")):
        return []
    if kind is not FunctionType and not issubclass(kind, type):
        return [*filter(gc.is_tracked, gc.get_referents(value))]
    if libraries.is_library_module(str(value.__module__)):
        return []
    if kind is FunctionType:
        named = [value.__globals__.get(name) for name in value.__code__.co_names]
        return [value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ()), *named]
    return [*vars(value).values(), *value.__bases__]
