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
_GLOBAL = np.random.random.__self__, random.random.__self__  # type: ignore[attr-defined]


class _Kept(NamedTuple):
    generator: Any
    label: bytes
    first_state: Any


_kept: dict[object, list[_Kept]] = {}
_entropy: bytes | None = None
_importing = False


def seed(entropy: bytes) -> None:
    """Seed them all, each with a stream of its own."""
    global _entropy
    _entropy = entropy
    _seed_global(entropy)
    seed_libraries()
    for kept in _all():
        _seed_kept(kept, entropy)


def seed_libraries() -> None:
    """numba and PyTorch have global generators of their own, once they are loaded."""
    if _entropy:
        numba, torch = _libraries()
        for offset, pointer in enumerate(_numba_states(numba)):
            numba.rnd_seed(pointer, _entropy + bytes(4 * offset))
        if torch:
            torch.manual_seed(int.from_bytes(_entropy[:7]))


def _libraries() -> tuple[Any, Any]:
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    return sys.modules.get("numba._helperlib"), torch


def _numba_states(numba: Any) -> list[int]:
    return [numba.rnd_get_np_state_ptr(), numba.rnd_get_py_state_ptr()] if numba else []


def settle() -> None:
    """Put them as they are after the imports, so that all processes build the same truth."""
    global _entropy
    _entropy = None
    _seed_global(bytes(16))
    for kept in _all():
        _set_state(kept.generator, kept.first_state)


def state() -> bytes:
    """Changes with any draw from any of them."""
    numba, torch = _libraries()
    states = [numba.rnd_get_state(pointer) for pointer in _numba_states(numba)]
    states += [torch.get_state().numpy()] if torch else []
    return pickle.dumps(states + [_state(generator) for generator in _generators()])


def adopt(owner: object, label: str, holder: Any) -> None:
    """Look after the generators inside `holder`, in place of this owner's earlier ones."""
    release(owner)
    known = {id(generator) for generator in _generators()}
    new = (generator for generator in _inside(holder) if id(generator) not in known)
    if found := [_Kept(g, f"{label}/{i}".encode(), _state(g)) for i, g in enumerate(new)]:
        _kept[owner] = found


def release(owner: object) -> None:
    _kept.pop(owner, None)


@contextmanager
def importing(module: ModuleType) -> Iterator[None]:
    """A module draws the same on import whenever that happens, and leaves a fit's streams alone."""
    global _importing, _entropy
    outermost, entropy, _importing = not _importing, _entropy, True
    if outermost:
        before = {id(generator): (generator, _state(generator)) for generator in _generators()}
        settle()
    try:
        yield
        values = [value for name, value in vars(module).items() if not name.startswith("__")]
        adopt(str(module.__file__), module.__name__, values)
    finally:
        if outermost:
            _importing, _entropy = False, entropy
            for generator, old in before.values():
                _set_state(generator, old)
            for kept in _all():
                if entropy and id(kept.generator) not in before:
                    _seed_kept(kept, entropy)


def forget() -> None:
    _kept.clear()


def _all() -> list[_Kept]:
    return [kept for group in _kept.values() for kept in group]


def _generators() -> list[Any]:
    return [*_GLOBAL, *(kept.generator for kept in _all())]


def _seed_global(entropy: bytes) -> None:
    np.random.seed(np.frombuffer(entropy, "<u4"))  # noqa: NPY002
    random.seed(entropy)


def _seed_kept(kept: _Kept, entropy: bytes) -> None:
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
    if libraries.is_released(str(value.__module__)):
        return []
    if kind is FunctionType:
        named = [value.__globals__.get(name) for name in value.__code__.co_names]
        return [value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ()), *named]
    return [*vars(value).values(), *value.__bases__]
