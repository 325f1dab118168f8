"""Records what users' code has used: its modules, the files that it read, the folders it listed.

A use belongs to the module of a user's that is innermost on the stack. A plug-in has used whatever
the modules that it imports have used, at any time in this process, so caches hide nothing.
"""

# This runs at each `open`, where pathlib would cost more than all the rest.
# ruff: noqa: PTH100, PTH111, PTH113, PTH116, PTH118, PTH123, PTH207

import glob
import hashlib
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from importlib.util import decode_source, source_from_cache
from os.path import abspath, expanduser, isfile, join, lexists, normpath, split
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from simstudy.plugins import libraries

ABSENT = ""
"""The digest of what was looked for, and not found."""


class Use(NamedTuple):
    what: str
    """A "module", an "import" that failed, a "file", or the "list" of what matches a pattern."""
    folder: str
    """A relative one starts at the working directory. A module's is where its import found it."""
    name: str

    @property
    def path(self) -> str:
        return abspath(join(self.folder, self.name))


@dataclass(eq=False)
class Package:
    """A top-level module or package of a user's, or a reference to one from a config."""

    name: str
    folders: list[str]
    """Where its imports are looked for first: beside it, then where it added to `sys.path`."""
    origin: str = ""
    imports: "dict[str, Package | None]" = field(default_factory=dict)
    modules: dict[str, ModuleType | None] = field(default_factory=dict)
    """Its modules, as they were when it last left `sys.modules`."""
    uses: dict[Use, str] = field(default_factory=dict)

    def reach(self) -> "list[Package]":
        """This package, and those that it imports, directly or not."""
        found = [self]
        for package in found:
            found += [
                other for other in {*package.imports.values()} if other and other not in found
            ]
        return found


stray: Package | None = None
"""In a worker, takes the uses with no module of a user's on the stack, as of a notebook's class."""

_BOOKKEEPERS = {
    __name__,
    libraries.__name__,
    "simstudy.numerics.compiled",
    "importlib.metadata",
    "linecache",
    "tempfile",
    "threadpoolctl",
    "_find_and_load",  # a library that is being imported
    "find_spec",
    "_link",
    "_rmtree_safe_fd",
}
"""Modules and functions whose own reading is nobody's use."""
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/run/", "/usr/lib", "/usr/share/", "/usr/bin/")
_SCRIPTS = (".r", ".py", ".jl", ".sh", ".m", ".do", ".stan", ".jar")

_written: set[str] = set()
"""Files that this process wrote, which are no input; with a final slash, whole folders."""
_writable: set[str] = set()
"""Files that it could write unseen. One of them that changes counts as written."""
_first_program = float("inf")
_digests: dict[str, tuple[tuple[int, ...], str]] = {}


def package_of(frame: FrameType) -> Package | None:
    package = getattr(frame.f_globals.get("__loader__"), "package", None)
    return package if isinstance(package, Package) else None


def callers(frame: FrameType | None) -> Iterator[Package]:
    """The packages on the stack, innermost first."""
    while frame:
        if package := package_of(frame):
            yield package
        frame = frame.f_back


def caller(frame: FrameType | None) -> Package | None:
    """The package on whose behalf this frame runs."""
    while frame:
        if package := package_of(frame):
            return package
        if frame.f_code.co_name in _BOOKKEEPERS or frame.f_globals.get("__name__") in _BOOKKEEPERS:
            return None
        frame = frame.f_back
    return stray


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def digest(use: Use) -> str:
    """What a module's file, a file or a listing holds now. Line ends do not count in source."""
    path = use.path
    if use.what == "list":
        found = glob.glob(use.name, root_dir=use.folder or None, recursive=True)
        return text_digest(repr(sorted(name for name in found if "__pycache__" not in name)))
    try:
        status = os.stat(path)
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if (known := _digests.get(path)) and known[0] == stamp:
            return known[1]
        if not stat.S_ISREG(status.st_mode):
            return "no file"
        with open(path, "rb") as file:
            if path.endswith(".py"):
                result = text_digest(decode_source(file.read()))
            else:
                result = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except (OSError, SyntaxError, ValueError):
        return ABSENT
    # A second write within one tick of the file system's clock would leave the stamp as it is.
    if time.time() - status.st_ctime > (0.05 if status.st_ctime_ns % 10**9 else 2):
        _digests[path] = stamp, result
    return result


def uses(*packages: Package) -> dict[Use, str]:
    """All that these packages have used, with the digest that each thing had then."""
    found = {
        u: d for root in packages for package in root.reach() for u, d in [*package.uses.items()]
    }
    _written.update(
        use.path for use, then in found.items() if use.path in _writable and digest(use) != then
    )
    return {use: then for use, then in found.items() if not _is_output(use)}


def _is_output(use: Use) -> bool:
    path = use.path
    if use.what == "list":
        return any(fnmatch(name, path) or path.startswith(name) for name in [*_written])
    parents = (path[: place + 1] for place, letter in enumerate(path) if letter == "/")
    return use.what == "file" and (path in _written or not _written.isdisjoint(parents))


def _note(package: Package, use: Use) -> None:
    path = use.path
    foreign = (*_SYSTEM, libraries.SIMSTUDY, expanduser("~/."))
    near = any(path.startswith(f"{folder}/") for folder in package.folders)
    if libraries.is_installed(path) or (path.startswith(foreign) and not near) or _is_output(use):
        return
    if use.what == "list" and use in package.uses:
        return
    now = digest(use)
    if (then := package.uses.get(use)) == now:
        return
    with suppress(OSError):
        if then is None and use.what == "file" and os.lstat(path).st_ctime > _first_program:
            _writable.add(path)
            then = "made by a program"
    # Data may be left in a module that others import, so it is that module's use too.
    for other in package.reach():
        other.uses[use] = now if then is None else "changed"


def _open(frame: FrameType, name: Any, _mode: Any, flags: int) -> None:
    if isinstance(name, int) or not (package := caller(frame)):
        return
    name = os.fsdecode(name)
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL):
        _written.add(abspath(name))
        return
    if flags & os.O_RDWR:
        _writable.add(abspath(name))
    name = source_from_cache(name) if name.endswith(".pyc") else name  # a module loaded by hand
    _note(package, Use("file", *split(normpath(name))))


def _list(frame: FrameType, name: Any) -> None:
    home, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
    globbing = home.startswith(("glob", "pathlib")) and function not in ("iterdir", "walk")
    if not globbing and not isinstance(name, int):
        _match(frame, "*", name)


def _match(frame: FrameType, pattern: Any, folder: Any = None) -> None:
    if package := caller(frame):
        start, rest = split(os.fsdecode(pattern))
        while glob.has_magic(start):
            start, part = split(start)
            rest = f"{part}/{rest}"
        _note(package, Use("list", normpath(join(os.fsdecode(folder or ""), start)), rest))


def _write(frame: FrameType, *names: Any) -> None:
    if stray or any(callers(frame)):
        _written.update(abspath(os.fsdecode(name)) for name in names)


def _make_temporary_folder(frame: FrameType, name: Any) -> None:
    if stray or any(callers(frame)):
        _written.update([abspath(name), f"{abspath(name)}/"])


def _run(frame: FrameType, command: Any, folder: Any = None) -> None:
    """Another program's reading is unseen, but the files that its command names are known."""
    global _first_program
    if caller(frame):
        words = [command] if isinstance(command, str | bytes | os.PathLike) else command
        for word in map(os.fsdecode, words):
            for name in {word, *(part.strip("'\"") for part in word.split())}:
                if isfile(name := join(folder or "", name)):
                    is_script = name.lower().endswith(_SCRIPTS) or os.access(name, os.X_OK)
                    _open(frame, name, None, os.O_RDONLY if is_script else os.O_RDWR)
        while frame.f_back and frame.f_globals.get("__name__") == "subprocess":
            frame = frame.f_back
        if not libraries.is_released(frame.f_globals.get("__name__", "")):
            _first_program = min(_first_program, time.time() - 0.02)


_HANDLERS: dict[str, Any] = {
    "open": _open,
    "ctypes.dlopen": lambda frame, name: _open(frame, name, None, 0) if "/" in str(name) else None,
    "os.listdir": _list,
    "os.scandir": _list,
    "glob.glob/2": lambda frame, pattern, _, folder, __: _match(frame, pattern, folder),
    "pathlib.Path.glob": lambda frame, folder, pattern: _match(frame, pattern, folder),
    "pathlib.Path.rglob": lambda frame, folder, pattern: _match(frame, f"**/{pattern}", folder),
    "os.mkdir": lambda frame, name, *_: None if lexists(name) else _write(frame, name),
    "os.remove": lambda frame, name, start: _write(frame, name) if start == -1 else None,
    "os.rename": lambda frame, old, new, *_: _write(frame, old, new),
    "tempfile.mkstemp": _write,
    "tempfile.mkdtemp": _make_temporary_folder,
    "subprocess.Popen": lambda frame, _, command, folder, __: _run(frame, command, folder),
    "os.system": _run,
}


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    """For `sys.addaudithook`. Odd arguments are for the audited call to refuse."""
    if event in _HANDLERS:
        with suppress(OSError, TypeError, ValueError):
            _HANDLERS[event](sys._getframe(1), *arguments)


def forget() -> None:
    global _first_program
    _first_program = float("inf")
    _written.clear()
    _writable.clear()
