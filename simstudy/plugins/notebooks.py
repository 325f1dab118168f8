"""Classes from a notebook or script: no other process can import them, so they travel by value."""

import hashlib
import inspect
import io
import pickle
from functools import cache
from types import CodeType
from typing import Any
from weakref import WeakValueDictionary

import cloudpickle

from simstudy.plugins import generators

_BOOKKEEPING = {"__dict__", "__weakref__", "_abc_impl", "__firstlineno__", "__slotnames__"}
# Python and pydantic make these when they first need them, so they come and go.
_BOOKKEEPING |= {"__annotations__", "__signature__"} | {
    f"__pydantic_{name}__"
    for name in ("core_schema", "validator", "serializer", "complete", "parent_namespace")
}
_originals: "WeakValueDictionary[bytes, Any]" = WeakValueDictionary()


def pack(definition: Any) -> bytes:
    packed: bytes = cloudpickle.dumps(definition)
    _originals[packed] = definition
    return packed


def unpack(packed: bytes) -> Any:
    """The process that packed a class gets the original, which follows its globals' changes."""
    return _originals[packed] if packed in _originals else _rebuilt(packed)


def forget_unpacked() -> None:
    _rebuilt.cache_clear()


@cache
def _rebuilt(packed: bytes) -> Any:
    definition = pickle.loads(packed)
    generators.adopt(packed, definition.__name__, definition)
    return definition


def fingerprint(definition: Any) -> str:
    """Hash the code and the values that a definition refers to, alike in every session."""
    stream = io.BytesIO()
    _DeterministicPickler(stream).dump(definition)
    return hashlib.sha256(stream.getvalue()).hexdigest()[:20]


def is_importable(definition: Any) -> bool:
    return definition.__module__ != "__main__" and "<locals>" not in definition.__qualname__


class _DeterministicPickler(cloudpickle.Pickler):
    """Leaves out what differs between sessions: ids of classes, places of code, orders of sets."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self._classes: list[type] = []

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return value.replace(co_filename="", co_firstlineno=1, co_linetable=b"")
        if type(value) is dict and "__file__" in value:  # of the module that defines a function
            return {name: item for name, item in value.items() if name != "__file__"}
        if type(value) is str and value.endswith(tuple(f":{id(cls)}" for cls in self._classes)):
            return value.rpartition(":")[0]  # pydantic's reference to a class holds its address
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
            return value.py_func, value.targetoptions, value.locals
        if inspect.isclass(value) and not is_importable(value):
            return self._class(value)
        return None

    def _class(self, cls: type) -> Any:
        if cls in self._classes:
            return self._classes.index(cls)
        self._classes.append(cls)
        members = {name: part for name, part in vars(cls).items() if name not in _BOOKKEEPING}
        return cls.__qualname__, type(cls), cls.__bases__, sorted(members.items())
