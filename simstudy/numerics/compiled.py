"""numba kernels whose machine code is kept on disk, under a hash of all that went into it.

numba's own cache watches a kernel's file alone. So it runs old code after a change to a constant
or a helper that comes from another module, and it fails where it cannot write beside the source.
"""

import fcntl
import hashlib
import itertools
import linecache
import logging
import os
import pickle
import secrets
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import bytecode, caching, compiler, serialize, sigutils
from numba.core.compiler_lock import global_compiler_lock

from simstudy.files import write_atomically
from simstudy.plugins import imports, libraries

PATIENCE = 180
"""Seconds to wait for another process's compiler, which may have been suspended."""

# numba numbers its symbols from 1 in each process. Code that two processes compiled from two
# versions of a function could then share a name, and one would be called in place of the other.
bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


def kernel(function: Any = None, /, **options: Any) -> Any:
    """Use as `njit(cache=True, **options)`, with or without brackets."""
    if function is None:
        return lambda function: kernel(function, **options)
    dispatcher = numba.njit(**options)(function)
    if dispatcher is not function:  # as it is with NUMBA_DISABLE_JIT
        KernelCache(dispatcher)
    return dispatcher


class KernelCache(caching.NullCache):
    """Takes the place of a dispatcher's cache. One process compiles, and the others wait for it."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher, self._compile = dispatcher, dispatcher.compile
        dispatcher._cache, dispatcher.compile = self, self._compile_once

    def _compile_once(self, signature: Any) -> Any:
        with global_compiler_lock, ExitStack() as stack:
            arguments, _ = sigutils.normalize_signature(signature)
            if tuple(arguments) not in self._dispatcher.overloads:
                path = self._path(signature)
                if not (path and path.exists()):
                    stack.enter_context(_announced(self._dispatcher.__name__))
                    if path:
                        stack.enter_context(_turn(path.with_suffix(".lock")))
            return self._compile(signature)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        if path := self._path(sig):
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                payload = pickle.loads(path.read_bytes())
                return compiler.CompileResult._rebuild(target_context, *payload)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        portable = not cres.library.has_dynamic_globals and all(x.can_cache for x in cres.lifted)
        if portable and (path := self._path(sig)):
            with suppress(OSError):
                write_atomically(path, serialize.dumps(cres._reduce()))

    @cached_property
    def _ingredients(self) -> str:
        """Read at the first call, as numba does: a helper may be defined below its caller."""
        processor = self._dispatcher.targetctx.codegen().magic_tuple()
        tools = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        settings = [getattr(numba.config, name) for name in ("OPT", "BOUNDSCHECK")]
        return repr([_describe(self._dispatcher, (), []), processor, tools, settings])

    def _path(self, signature: Any) -> Path | None:
        arguments, result = sigutils.normalize_signature(signature)
        fields = [getattr(argument, "fields", None) for argument in arguments]
        key = _hash(f"{self._ingredients}{tuple(arguments)}{fields}{result}".encode())
        return (folder := _folder()) and folder / f"{self._dispatcher.__name__}-{key}.nbc"


class PluginCacheLocator(caching.UserProvidedCacheLocator):
    """Tells numba where to cache a user's `njit(cache=True)`: in a folder for all that it uses.

    A worker names this class in NUMBA_CACHE_LOCATOR_CLASSES.
    """

    def __init__(self, py_func: FunctionType, py_file: str) -> None:
        super().__init__(py_func, py_file)
        self._stamp = _hash(
            repr([_describe(py_func, (), []), imports.code_and_data_so_far()]).encode()
        )

    @classmethod
    def from_function(cls, py_func: FunctionType, py_file: str) -> Any:
        return (
            None if libraries.is_library_file(py_file) or not _folder() else cls(py_func, py_file)
        )

    def get_cache_path(self) -> str:
        return f"{_folder()}/plugin-{self._stamp}"

    def get_source_stamp(self) -> str:
        return self._stamp


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _describe(value: Any, names: tuple[str, ...], seen: list[Any]) -> Any:
    """What the compiler can reach from `value`, through the attributes in `names`."""

    def inner(parts: Any) -> list[Any]:
        return [_describe(part, names, seen) for part in parts]

    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, _hash(value.tobytes())
    if isinstance(value, tuple | list):
        return getattr(value, "_fields", None), inner(value)
    if isinstance(value, set | frozenset):
        return sorted(inner(value), key=repr)
    if isinstance(value, dict):
        return inner(value.items())
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_varnames, inner(value.co_consts)
    if isinstance(value, ModuleType | FunctionType | type):
        return _describe_definition(value, names, seen)
    if hasattr(value, "__wrapped__"):  # a dispatcher or an intrinsic
        options = [getattr(value, name, None) for name in ("targetoptions", "locals")]
        return inner([value.__wrapped__, *options])
    return repr(value)


def _describe_definition(value: Any, names: tuple[str, ...], seen: list[Any]) -> Any:
    is_function = isinstance(value, FunctionType)
    module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__, sys)
    namespace = value.__globals__ if is_function else vars(module)
    home, file = namespace.get("__name__", ""), namespace.get("__file__") or ""
    name = home, getattr(value, "__qualname__", "")
    released = libraries.is_library_file(file) and not file.startswith(libraries.SIMSTUDY)
    if released or home in sys.builtin_module_names:
        return name, str(getattr(sys.modules.get(home.partition(".")[0]), "__version__", ""))
    if is_function:
        names = tuple(_names(value.__code__))
    if (value, names) in seen:
        return seen.index((value, names))
    seen.append((value, names))
    if is_function:
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
        parts = [value.__code__, value.__defaults__, cells, _named(namespace, names)]
    else:
        parts = [_named(vars(value), names)]
    # The text of the module stands for the overloads and data models that it registers.
    source = getattr(namespace.get("__loader__"), "text", "") or "".join(linecache.getlines(file))
    return name, _hash(source.encode()), _describe(parts, names, seen)


def _named(namespace: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: namespace[name] for name in names if name in namespace}


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@cache
def _folder() -> Path | None:
    """The first of these that is this user's own, since what is loaded from it gets run."""
    choices: list[Callable[[], Path]] = [
        lambda: Path(os.environ["NUMBA_CACHE_DIR"], "simstudy"),
        lambda: Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "simstudy"),
        lambda: Path(tempfile.gettempdir(), f"simstudy-{os.getuid()}"),
    ]
    for choice in choices:
        with suppress(KeyError, OSError, RuntimeError):
            (folder := choice()).mkdir(mode=0o700, parents=True, exist_ok=True)
            if folder.lstat().st_uid == os.getuid() and os.access(folder, os.W_OK):
                return folder
    return None


@contextmanager
def _announced(name: str) -> Iterator[None]:
    """Log to `simstudy.numerics.compiled`, where a worker can listen without importing numba."""
    log = logging.getLogger(__name__)
    log.info("compiling %s", name, extra={"compiling": True})
    try:
        yield
    finally:
        log.info("compiled %s", name, extra={"compiling": False})


@contextmanager
def _turn(lock: Path) -> Iterator[None]:
    """Hold the lock, or else wait until its holder is done. Without file locks, just go on."""
    with ExitStack() as stack:
        with suppress(OSError):
            file = stack.enter_context(lock.open("w"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                stack.callback(lock.unlink, missing_ok=True)
            except BlockingIOError:
                deadline = time.monotonic() + PATIENCE
                while time.monotonic() < deadline:
                    with suppress(BlockingIOError):
                        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                        break
                    time.sleep(0.05)
        yield
