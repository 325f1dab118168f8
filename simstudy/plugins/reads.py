"""Notes the files that a worker reads, from the audit event that Python raises for each `open`.

Files that compiled code or another program opens raise no event. A config declares them as
`inputs`, or else the spot check notices their effect.
"""

# This runs at each `open`, where pathlib would cost more than all the rest.
# ruff: noqa: PTH100, PTH112, PTH116

import os
import secrets
import sys
import time
from contextlib import suppress
from functools import cache
from importlib.util import source_from_cache
from types import FrameType
from typing import Any, NamedTuple

from simstudy.plugins import digests, libraries

CHANGED = "changed during the run"
"""Stands for the digest of an input that was read in two versions."""

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/")
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL
_CODE_CACHES = (".nbi", ".nbc", ".pyc")
_STARTED = time.time()


class FileList(NamedTuple):
    """What a worker tells the driver about the files that it has read."""

    id: str
    """The same as long as the list only grows or is corrected."""
    digests: dict[str, str]
    """By absolute path."""
    generated: list[str]
    """Those that were written while the worker ran, such as a cache."""
    import_path: list[str]
    """The folders from which the modules among them were imported."""


class ReadLog:
    """The files that some plug-ins have read, each with the digest that it had then.

    A file that the run generates counts too, unless it changes again after it was read. Such a
    scratch file holds nothing that the next run would find.
    """

    def __init__(self) -> None:
        self.id = secrets.token_hex(8)
        self.digests: dict[str, str] = {}
        self.import_path: set[str] = set()
        self._stamps: dict[str, tuple[int, int, float] | None] = {}
        self._generated: set[str] = set()
        self._writable: set[str] = set()
        """The files that were there before, and that this process has opened for writing."""
        self._scratch: set[str] = set()

    def note_module(self, path: str, source: str | None = None) -> None:
        """A module stays as it was imported, whatever happens to its file."""
        if source is not None:
            self.digests[path] = digests.of_source(source)
            self._stamps.pop(path, None)
        elif path not in self.digests:
            self.note_read(path)

    def note_read(self, path: str) -> None:
        if path in self._stamps:
            self._check(path)
        elif not (path in self.digests or path in self._scratch or os.path.isdir(path)):
            stamp = self._stamps[path] = _stamp(path)
            self.digests[path] = digests.of_file(path)
            if stamp is None or stamp[-1] > _STARTED:
                self._generated.add(path)

    def note_write(self, path: str) -> None:
        if path in self._stamps:
            self._writable.add(path)

    def file_list(self) -> FileList:
        for path in self._generated | self._writable:
            self._check(path)
        generated, import_path = sorted(self._generated), sorted(self.import_path)
        return FileList(self.id, dict(self.digests), generated, import_path)

    def _check(self, path: str) -> None:
        """See whether a file still is what was read."""
        if (stamp := _stamp(path)) == self._stamps[path]:
            return
        self._stamps[path] = stamp
        before, now = self.digests[path], digests.of_file(path)
        if before in (now, digests.ABSENT):
            self.digests[path] = now
        elif path in self._generated or path in self._writable:
            self._generated.discard(path)
            self._writable.discard(path)
            self._scratch.add(path)
            del self.digests[path], self._stamps[path]
        else:
            self.digests[path] = CHANGED


def _stamp(path: str) -> tuple[int, int, float] | None:
    """Changes whenever the file does, and is much quicker than a digest."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime


_log: ReadLog | None = None


def record_into(log: ReadLog) -> None:
    """Only a worker calls this, since an audit hook can never be removed."""
    global _log
    _install_hook()
    _log = log


def note_source(path: str, source: str) -> None:
    if _log:
        _log.note_module(path, source)


def digests_so_far() -> list[str]:
    return sorted(_log.digests.values()) if _log else []


@cache
def _install_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("open", "os.rename") and _log:
        with suppress(OSError, TypeError, ValueError):  # as for a file descriptor
            if event == "open":
                _opened(_log, os.path.abspath(os.fsdecode(arguments[0])), arguments[2])
            else:
                _log.note_write(os.path.abspath(os.fsdecode(arguments[1])))


def _opened(log: ReadLog, path: str, flags: int) -> None:
    if flags & _WRITING:
        log.note_write(path)
        return
    if "/__pycache__/" in path and path.endswith(".pyc"):
        path = source_from_cache(path)
    if path.startswith(_SYSTEM_FOLDERS) or path.endswith(_CODE_CACHES):
        return
    if libraries.is_library_file(path) or not _is_for_a_plugin(sys._getframe()):
        return
    log.note_read(path)
    if flags & os.O_RDWR:
        log.note_write(path)


def _is_for_a_plugin(frame: FrameType | None) -> bool:
    """Not if the file is opened for its digest, or by a library that is being imported."""
    while frame:
        file = frame.f_code.co_filename
        if file == digests.__file__:
            return False
        if not file.startswith("<frozen"):
            if not libraries.is_library_file(file):
                return True
            if frame.f_code.co_name == "<module>" and frame.f_globals["__name__"] != "__main__":
                return False
        frame = frame.f_back
    return True
