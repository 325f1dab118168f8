"""A plug-in's source files as text: found, fingerprinted, and imported from memory.

Workers import the text that the driver read. So they need no shared disk, and an edit during a run
cannot put the numbers of new code under the key of the old.
"""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source, find_spec, spec_from_file_location
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

Files = Mapping[str, str]
"""Source text by path below the plug-in's folder."""

_REFLECTION = {"globals", "vars", "eval", "exec", "modules", "__subclasses__", "__init_subclass__"}


def gather(folder: Path, main: str) -> dict[str, str]:
    """Read `main` and the modules and packages beside it that it imports, directly or not."""
    files: dict[str, str] = {}
    waiting = [folder / main]
    if "/" in main:
        waiting += _beside(folder, main.partition("/")[0])
    while waiting:
        path = waiting.pop()
        relative = path.relative_to(folder).as_posix()
        if relative not in files:
            files[relative] = decode_source(path.read_bytes())
            for name in _imports(ast.parse(files[relative], path.name)):
                waiting += _beside(folder, name)
    return dict(sorted(files.items()))


def _imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _beside(folder: Path, name: str) -> list[Path]:
    if not is_local(folder, name):
        return []
    module = folder / f"{name}.py"
    return [module] if module.is_file() else sorted((folder / name).rglob("*.py"))


def is_local(folder: Path, name: str) -> bool:
    """Whether `import name` means a file or folder in `folder`. An installed library wins."""
    exists = (folder / f"{name}.py").is_file() or (folder / name).is_dir()
    return exists and not _is_library(folder, name)


def _is_library(folder: Path, name: str) -> bool:
    if name == "simstudy" or name in sys.stdlib_module_names:
        return True
    spec = PathFinder.find_spec(name)
    own = (folder / f"{name}.py", folder / name / "__init__.py")
    return bool(spec and spec.origin and Path(spec.origin).resolve() not in own)


def is_installed(path: Path) -> bool:
    libraries = {"site-packages", "dist-packages"}
    return path.is_relative_to(sysconfig.get_path("purelib")) or bool(libraries & set(path.parts))


def python_files(name: str) -> list[Path]:
    """The source files of a top-level module or package, which this does not import."""
    return [
        path
        for place in _places(name)
        for path in (sorted(place.rglob("*.py")) if place.is_dir() else [place])
        if path.is_file()
    ]


def _places(name: str) -> list[Path]:
    try:
        spec = find_spec(name)
    except ValueError:  # a module that was made by hand has no spec
        return []
    if spec and spec.submodule_search_locations:
        return [*map(Path, spec.submodule_search_locations)]
    return [Path(spec.origin)] if spec and spec.origin else []


def outside_imports(files: Files) -> set[str]:
    """The top-level names that `files` import, other than their own."""
    own = {relative.partition("/")[0].removesuffix(".py") for relative in files}
    return {name for text in files.values() for name in _imports(ast.parse(text))} - own


def own_code(modules: Iterable[str]) -> str:
    """Hash those modules that are work in progress, such as an editable package; "" if none is."""
    waiting = {module.partition(".")[0] for module in modules}
    seen = {"simstudy", "__main__", *sys.stdlib_module_names}
    texts: dict[str, list[bytes]] = {}
    while waiting := waiting - seen:
        seen.add(name := waiting.pop())
        if not any(map(is_installed, _places(name))) and (paths := python_files(name)):
            texts[name] = [path.read_bytes() for path in paths]
            if [path.name for path in paths] == [f"{name}.py"]:  # loose scripts import one another
                waiting.update(_imports(ast.parse(texts[name][0], paths[0].name)))
    return hashlib.sha256(repr(sorted(texts.items())).encode()).hexdigest()[:20] if texts else ""


def fingerprint(files: Files, main: str = "", name: str = "") -> str:
    """Hash the text on which the definition `name` in the file `main` may depend."""
    texts = dict(files)
    if main and "/" not in main:
        texts[main] = _without_unused(files[main], name)
    return hashlib.sha256(repr(sorted(texts.items())).encode()).hexdigest()[:20]


def _without_unused(text: str, name: str) -> str:
    """Drop the classes and functions that `name` never mentions, directly or through others.

    One file often holds several methods and a density, and an edit to one should refit only that.
    """
    body = ast.parse(text).body
    local = {node.name for node in body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    local |= {n.id for node in body if isinstance(node, ast.Assign) for n in _words(node.targets)}
    # A decorator from this file may register what it wraps, so such a definition always counts.
    unused = [
        node
        for node in body
        if isinstance(node, ast.ClassDef | ast.FunctionDef)
        and not local & {word.id for word in _words(node.decorator_list)}
    ]
    reached = {name.partition(".")[0]} | _mentions([node for node in body if node not in unused])
    while found := [node for node in unused if node.name in reached]:
        unused = [node for node in unused if node not in found]
        reached |= _mentions(found)
    lines = text.split("\n")
    for node in [] if reached & _REFLECTION else unused:
        first = min(part.lineno for part in [node, *node.decorator_list])
        for number in range(first - 1, node.end_lineno or first):
            lines[number] = ""
    return "\n".join(line for line in lines if line.strip())


def _words(nodes: list[Any]) -> list[ast.Name]:
    return [part for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)]


def _mentions(nodes: list[Any]) -> set[str]:
    parts = [part for node in nodes for part in ast.walk(node)]
    return {getattr(part, slot, "") for part in parts for slot in ("id", "attr", "name")}


@dataclass(frozen=True)
class TextLoader(SourceLoader):
    path: str
    text: str = field(repr=False)

    def get_filename(self, fullname: str | None = None) -> str:
        return self.path

    def get_data(self, path: str) -> bytes:
        return self.text.encode()

    def get_code(self, fullname: str) -> Any:
        return compile(self.text, self.path, "exec", dont_inherit=True)


class _TextFinder(MetaPathFinder):
    def __init__(self) -> None:
        self.loaders: dict[str, TextLoader] = {}

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader = self.loaders.get(fullname)
        return spec_from_file_location(fullname, loader.path, loader=loader) if loader else None

    @contextmanager
    def serving(self, loaders: dict[str, TextLoader]) -> Iterator[None]:
        """Import these modules from their text, in place of any other version of them."""
        present = {name: sys.modules[name] for name in loaders if name in sys.modules}
        found = {name: getattr(module, "__loader__", None) for name, module in present.items()}
        if any(loader != loaders[name] for name, loader in found.items()):
            for name in present:
                del sys.modules[name]
        self.loaders |= loaders
        sys.meta_path[:] = [self, *(finder for finder in sys.meta_path if finder is not self)]
        try:
            yield
        finally:
            # A notebook keeps what it imported itself, and can still reload that from disk. The
            # finder stays, last, for the imports inside a plug-in's functions.
            sys.modules.update(
                {name: present[name] for name in found if not isinstance(found[name], TextLoader)}
            )
            sys.meta_path.remove(self)
            sys.meta_path.append(self)


_finder = _TextFinder()
_imported: dict[Any, ModuleType] = {}


def import_text(folder: str, files: Files, main: str) -> ModuleType:
    """Import the file `main` from `files`, once for each version of their text."""
    key = folder, main, *files.items()
    if key not in _imported:
        loaders: dict[str, TextLoader] = {}
        for relative, text in files.items():
            for parent in PurePosixPath(relative).parents[:-1]:
                empty = TextLoader(f"{folder}/{parent}/__init__.py", "")
                loaders.setdefault(".".join(parent.parts), empty)
            loaders[_module_name(folder, relative)] = TextLoader(f"{folder}/{relative}", text)
        with _finder.serving(loaders):
            _imported[key] = import_module(_module_name(folder, main))
    return _imported[key]


def _module_name(folder: str, relative: str) -> str:
    """The name that `import` would give, which pickle and numba's cache rely on.

    A plug-in in a file such as random.py gets another, so that it hides no library.
    """
    stem = relative.removesuffix(".py").removesuffix("/__init__")
    if "/" not in relative and ("." in stem or _is_library(Path(folder), stem)):
        return "simstudy_plugin_" + stem.replace(".", "_")
    return stem.replace("/", ".")
