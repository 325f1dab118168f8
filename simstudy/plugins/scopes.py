"""Gives each combination of plug-in files its own imports in a worker.

A target and a method then run as if the worker had imported nothing else of the user's. So the
files that are read in a scope are those that its plug-ins depend on, whatever ran before, and
v1/mine.py and v2/mine.py can each have a helper.py.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from simstudy.errors import NeedsFreshWorker
from simstudy.plugins import imports, libraries, notebooks, reads
from simstudy.plugins.code import Code
from simstudy.plugins.imports import ImportState

ScopeKey = tuple[tuple[str, str], ...]


def scope_key(codes: Sequence[Code]) -> ScopeKey:
    """Classes from one file share a scope."""
    return tuple(dict.fromkeys((code.folder, code.module) for code in codes))


@dataclass
class Scope:
    key: ScopeKey
    state: ImportState
    log: reads.ReadLog = field(default_factory=reads.ReadLog)
    metric_files: set[str] = field(default_factory=set)
    """The files that only a metric has imported. Stored estimates do not depend on them."""

    def file_lists(self) -> list[reads.FileList]:
        """What the fits depend on and, if there is more, what only their scores do."""
        for name, place in imports.own_modules().items():
            depth = name.count(".") + place.endswith("/__init__.py")
            self.log.import_path.add(str(Path(place).parents[depth]))
            if Path(place).is_file():  # compiled modules are loaded without an `open` event
                self.log.note_module(place)
        fits = self.log.file_list()
        scores = {path: fits.digests.pop(path) for path in self.metric_files}
        return [fits, reads.FileList(f"{fits.id}-metrics", scores, [], [])] if scores else [fits]


class Scopes:
    """A worker's scopes, of which one is active."""

    def __init__(self) -> None:
        libraries.refresh()
        self._blank = ImportState()
        self.active = Scope((), self._blank)
        self._all = {self.active.key: self.active}
        reads.record_into(self.active.log)

    def activate(self, fitting: Sequence[Code], metrics: Sequence[Code], anew: bool) -> None:
        """Switch to the scope of these plug-ins, and import them in this order if it is new.

        With `anew`, that is a scope which no task has had before.
        """
        key = scope_key([*fitting, *metrics])
        if anew:
            key += (("", f"number {len(self._all)}"),)
        if key != self.active.key:
            if _folders(key) != _folders(self.active.key) and _has_child_processes():
                raise NeedsFreshWorker  # joblib would reuse them, with the other folder's modules
            scope = self._all.setdefault(key, Scope(key, self._blank))
            self.active.state = scope.state.swap()
            self.active = scope
            reads.record_into(scope.log)
            notebooks.forget_unpacked()  # so that they import their modules in this scope too
        for code in fitting:
            code.load()
        for code in metrics:
            if code.path and code.path not in self.active.log.digests:
                code.load()
                self.active.metric_files.add(code.path)


def _folders(key: ScopeKey) -> set[str]:
    return {folder for folder, _ in key if folder}


def _has_child_processes() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.active_children())
