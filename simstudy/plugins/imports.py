"""Imports a plug-in as Python imports a script's neighbours: with its folder on `sys.path`.

Its modules are compiled from the text that the driver read at the start, and never from bytecode.
So the user can go on editing, and a dask worker needs no copy of the files.
"""

import hashlib
import importlib
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from simstudy.plugins import generators, libraries, reads

_sources: dict[str, str] = {}
"""The text that takes the place of each file on disk, by path."""


class SourceLoader(SourceFileLoader):
    def __init__(self, name: str, path: str) -> None:
        super().__init__(name, path)
        self.text = _sources[path] if path in _sources else decode_source(Path(path).read_bytes())

    def get_source(self, fullname: str) -> str:
        return self.text

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.text, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        reads.note_source(self.path, self.text)
        with generators.importing(module):
            super().exec_module(module)


class _SourceFinder:
    """Finds what Python would find, and gives the user's own modules a `SourceLoader`."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: Any = None) -> Any:
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None:
            return _find_among_sources(name, path or sys.path) or spec
        if type(spec.loader) is SourceFileLoader and not libraries.is_library_file(spec.origin):
            spec.loader = SourceLoader(name, spec.origin)
        return spec


def _find_among_sources(name: str, folders: Sequence[str]) -> ModuleSpec | None:
    """Find a module whose file is not on this machine's disk."""
    for stem in (f"{folder}/{name.rpartition('.')[2]}" for folder in folders):
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if file in _sources:
                return spec_from_file_location(name, file, loader=SourceLoader(name, file))
        if any(file.startswith(f"{stem}/") for file in _sources) and not Path(stem).is_dir():
            package = ModuleSpec(name, None, is_package=True)
            package.submodule_search_locations = [stem]
            return package
    return None


def load(folder: str, module: str, files: Mapping[str, str]) -> ModuleType:
    """Import a module by its name or, with a `folder`, by its path among the `files` there."""
    if _SourceFinder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _SourceFinder)
    if not folder:
        return importlib.import_module(module)
    sources = {f"{folder}/{name}": text for name, text in files.items()}
    edited = any(_sources.get(path, text) != text for path, text in sources.items())
    _sources.update(sources)
    name = module.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    needed = {top_level_name(file) for file in files}
    if "/" not in module and _is_taken(name, folder):
        needed.remove(name)
        name = f"simstudy_plugin_{hashlib.sha256(f'{folder}/{module}'.encode()).hexdigest()[:8]}"
        needed.add(name)
    outdated = {top for top in needed & sys.modules.keys() if edited or not _is_from(top, folder)}
    if outdated or name not in sys.modules:
        _take_out([key for key in own_modules() if key.partition(".")[0] in outdated])
        _put_first(folder)
    if "/" in module or name in sys.modules:
        return importlib.import_module(name)
    return _import_file(name, f"{folder}/{module}")


def code_and_data_so_far() -> list[str]:
    """The text of the plug-ins' files, and the digests of all that they have read until now."""
    return [*sorted(_sources.values()), *reads.digests_so_far()]


def top_level_name(file: str) -> str:
    return file.partition("/")[0].removesuffix(".py")


def _is_taken(name: str, folder: str) -> bool:
    """Whether a file's module needs another name, as random.py or a second mine.py does."""
    if "." in name or name in sys.stdlib_module_names:
        return True
    if name not in sys.modules or _is_from(name, folder):
        return False
    is_plugin = isinstance(getattr(sys.modules[name], "__loader__", None), SourceLoader)
    return is_plugin or libraries.is_library_module(name)


def _is_from(name: str, folder: str) -> bool:
    """Whether a loaded module is this folder's, and no copy that a notebook imported earlier."""
    module = sys.modules[name]
    loader, place = getattr(module, "__loader__", None), libraries.location(module)
    is_ours = isinstance(loader, SourceLoader) or not place.endswith(".py")
    return is_ours and place.removesuffix("/__init__.py").rpartition("/")[0] == folder


def _put_first(folder: str) -> None:
    """Only the standard library comes before it, so that a user's signal.py harms nothing."""
    standard = Path(sysconfig.get_path("stdlib"))
    first = [str(standard), str(standard / "lib-dynload"), folder]
    sys.path[:] = [*first, *(entry for entry in sys.path if entry not in first)]
    importlib.invalidate_caches()


def _import_file(name: str, path: str) -> ModuleType:
    spec = spec_from_file_location(name, path, loader=(loader := SourceLoader(name, path)))
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


_MAIN_MODULES = ("__main__", "__mp_main__")
_library_modules = set(_MAIN_MODULES)
"""Names that `own_modules` need not look at again."""


def own_modules() -> dict[str, str]:
    """The place of each loaded module of the user's."""
    found = {}
    for name in sys.modules.keys() - _library_modules:
        place = libraries.location(sys.modules[name])
        if place and not libraries.is_library_file(place):
            found[name] = place
        elif place:
            _library_modules.add(name)
    return found


def _take_out(names: Sequence[str]) -> dict[str, ModuleType]:
    """Remove modules from `sys.modules`, but for packages with compiled code, which load once."""
    compiled = {
        name.partition(".")[0]
        for name in names
        if libraries.location(sys.modules[name]).endswith(tuple(EXTENSION_SUFFIXES))
    }
    return {name: sys.modules.pop(name) for name in names if name.partition(".")[0] not in compiled}


@dataclass
class ImportState:
    """All that importing a plug-in changes in the interpreter."""

    modules: dict[str, ModuleType] = field(default_factory=dict)
    """The user's own."""
    path: list[str] = field(default_factory=lambda: list(sys.path))
    directory: Path = field(default_factory=Path.cwd)

    def swap(self) -> "ImportState":
        """Put the interpreter into this state, and return the state that it had."""
        previous = ImportState(_take_out(list(own_modules())))
        sys.modules.update(self.modules)
        sys.path[:] = self.path
        os.chdir(self.directory)
        return previous


@contextmanager
def imported_anew() -> Iterator[None]:
    """Inside, the user's modules run again when they are imported, as in another process."""
    previous = ImportState().swap()
    try:
        with generators.restored():
            yield
    finally:
        previous.swap()


@contextmanager
def isolated() -> Iterator[None]:
    """Undo on leaving what the plug-ins that are loaded inside do to the caller's interpreter."""
    libraries.refresh()
    _library_modules.intersection_update(_MAIN_MODULES)
    state = ImportState({name: sys.modules[name] for name in own_modules()})
    finders, variables, sources = list(sys.meta_path), dict(os.environ), dict(_sources)
    try:
        with generators.restored():
            yield
    finally:
        state.swap()
        if _SourceFinder in sys.meta_path and _SourceFinder not in finders:
            sys.meta_path.remove(_SourceFinder)
        for mapping, content in (os.environ, variables), (_sources, sources):
            for key in mapping.keys() - content.keys():
                del mapping[key]
            mapping.update(content)
