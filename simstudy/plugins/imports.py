"""Imports users' modules: from the text that the driver read, and each folder's apart.

So workers need no shared disk, and v1/helper.py and v2/helper.py can both be `helper`. Every import
is seen, also of a module that is loaded already, and `sys.modules` is then given the module that
the importing code means.
"""

import builtins
import importlib
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from simstudy.plugins import adapters, generators, libraries, usage
from simstudy.plugins.usage import Package, Use

_texts: dict[str, str] = {}
"""Source that takes the place of the file on disk, by path."""
_packages: dict[str, Package] = {}
"""By origin, so that a module that two plug-ins import is one module."""
_entries: dict[tuple[str, str], Package] = {}
_placed: dict[str, Package] = {}
"""The packages whose modules are in `sys.modules`."""
_displaced: dict[str, Package] = {}
"""Modules that a notebook imported for itself, while a plug-in's have their names."""
_STANDARD = frozenset({"simstudy", "__main__", *sys.stdlib_module_names})
_libraries = set(_STANDARD)
_import, _import_module = builtins.__import__, importlib.import_module


class TextLoader(SourceFileLoader):
    """Runs the very text whose digest is recorded, and never a file of bytecode."""

    def __init__(self, name: str, path: str, package: Package) -> None:
        super().__init__(name, path)
        self.package = package
        self.text = _texts[path] if path in _texts else decode_source(Path(path).read_bytes())

    def get_source(self, fullname: str) -> str:
        return self.text

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.text, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        before = Counter(sys.path)
        with generators.importing(module):
            super().exec_module(module)
        self.package.folders += [str(Path(path).resolve()) for path in Counter(sys.path) - before]


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package = _placed.get(name.partition(".")[0])
        if not package or (target and not usage.caller(sys._getframe(1))):  # a notebook reloads
            return None
        if path is not None:
            spec = _search(name, path) or _ask_others(name, path)
        elif package.origin.endswith("/"):
            spec = _search(name, package.folders[:1]) or _ask_others(name)
        else:
            spec = spec_from_file_location(name, package.origin)
        package.modules[name] = None
        file = spec.origin if spec else f"{[*path, ''][0]}/{name.rpartition('.')[2]}.py"
        if file:
            use = Use("module", package.folders[0], file.removeprefix(f"{package.folders[0]}/"))
            if spec and file.endswith(".py"):
                spec.loader = loader = TextLoader(name, file, package)
                package.uses[use] = usage.text_digest(loader.text)
            else:
                package.uses[use] = usage.digest(use)
        return spec


def _ask_others(name: str, path: Any = None) -> ModuleSpec | None:
    finders = (f for f in sys.meta_path if f is not _Finder and hasattr(f, "find_spec"))
    return next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)


def _search(name: str, folders: Iterable[str]) -> ModuleSpec | None:
    """Find a module in these folders, among the texts or on disk."""
    tail, portions = name.rpartition(".")[2], []
    for folder in folders:
        stem = f"{folder}/{tail}"
        for path in (f"{stem}/__init__.py", f"{stem}.py"):
            if path in _texts:
                return spec_from_file_location(name, path)
        if (spec := PathFinder.find_spec(tail, [folder])) and spec.origin:
            return spec_from_file_location(name, spec.origin)
        if spec or any(path.startswith(f"{stem}/") for path in _texts):
            portions.append(stem)
    if not portions:
        return None
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = portions
    return spec


def _place_of(spec: ModuleSpec) -> Path:
    return Path(next(iter(spec.submodule_search_locations or ()), None) or spec.origin or "")


def resolve(name: str, folders: Sequence[str]) -> tuple[str, str] | None:
    """The folder and the file of the user's module that `import name` means; None for a library.

    An installed library comes first, then `folders`, then the path. A package without an
    `__init__.py` has its folder for a file, with a final slash. Raises ModuleNotFoundError.
    """
    if name in _libraries:
        return None
    general = _ask_others(name)
    if general and (
        not (general.has_location or general.submodule_search_locations)
        or libraries.is_library(name, str(_place_of(general).parent))
    ):
        _libraries.add(name)
        return None
    found = [spec for spec in (_search(name, folders), general) if spec]
    if not found:
        raise ModuleNotFoundError(name)
    spec = min(found, key=lambda spec: not spec.origin)
    place = _place_of(spec)
    folder = place.parent.resolve()
    file = Path(spec.origin).relative_to(place.parent) if spec.origin else f"{place.name}/"
    return str(folder), f"{folder}/{file}"


def _package(name: str, folder: str, origin: str) -> Package:
    return _packages.setdefault(origin, Package(name, [folder], origin))


def _link(name: str, importer: Package, frame: FrameType | None, direct: bool) -> Package | None:
    """Work out, once, what `import name` means to this importer."""
    folders = [folder for each in (importer, *usage.callers(frame)) for folder in each.folders]
    package = None
    try:
        found = resolve(name, folders)
    except ModuleNotFoundError:
        if direct:
            importer.uses[Use("import", "", name)] = usage.ABSENT
        elif name in _placed:  # pickle asks for the module of any object that it meets
            package = _placed[name]
        else:
            return None
    else:
        # A module that this process has loaded for itself may not bear being loaded twice.
        taken = name in _displaced or (name in sys.modules and name not in _placed)
        if found and (found[0] in folders or not taken):
            package = _package(name, *found)
        elif found and usage.stray:  # a library has imported it, unseen
            root = Path(found[0])
            for path in [*root.glob(f"{name}.py"), *(root / name).rglob("*.py")]:
                use = Use("module", found[0], str(path.relative_to(root)))
                importer.uses[use] = usage.digest(use)
    importer.imports[name] = package
    return package


def _place(name: str, package: Package | None) -> None:
    """Give this name in `sys.modules` to a package, or back to the process."""
    if (old := _placed.get(name)) is package:
        return
    if old is None:
        names = [key for key in sys.modules if key.partition(".")[0] == name]
        old = Package(name, [], modules=dict.fromkeys(names))
        if names:
            _displaced[name] = old
    old.modules = {key: sys.modules.pop(key, None) for key in old.modules}
    if package:
        _placed[name] = package
    else:
        del _placed[name]
    if new := package or _displaced.pop(name, None):
        sys.modules.update({key: module for key, module in new.modules.items() if module})


def _claim(name: str, frame: FrameType, by_statement: bool) -> None:
    importer = usage.caller(frame)
    if importer is None:
        if name in _displaced:
            _place(name, None)
    elif name == importer.name:
        _place(name, importer)
    elif name in importer.imports:
        _place(name, importer.imports[name])
    elif name:
        direct = by_statement and usage.package_of(frame) is importer
        _place(name, _link(name, importer, frame, direct))


def _watched_import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> ModuleType:
    top = (globals.get("__package__") or "" if level else name).partition(".")[0]
    if top not in _libraries:
        _claim(top, sys._getframe(1), not isinstance(fromlist, list))  # C code passes a list
    module = _import(name, globals, locals, fromlist, level)
    if top in adapters.LIBRARIES:
        adapters.adapt()
    return module


def _watched_import_module(name: str, package: str | None = None) -> ModuleType:
    top = (package or "" if name.startswith(".") else name).partition(".")[0]
    if top not in _libraries:
        _claim(top, sys._getframe(1), True)
    module = _import_module(name, package)
    adapters.adapt()
    return module


@cache
def _install() -> None:
    builtins.__import__, importlib.import_module = _watched_import, _watched_import_module
    sys.addaudithook(usage.audit)
    adapters.adapt()


@cache
def watch_worker() -> None:
    """From now on, also note what is used with no module of a user's on the stack."""
    usage.stray = Package("", [])
    adapters.announce_missing_files()
    _install()
    _lead_finders()


def _lead_finders() -> None:
    sys.meta_path[:] = [_Finder, *(finder for finder in sys.meta_path if finder is not _Finder)]


def entry(folder: str, module: str) -> Package:
    """The package that stands for a config's reference to a module, or to a file in `folder`."""
    return _entries.setdefault((folder, module), Package("", [folder] if folder else []))


def load(folder: str, module: str, files: Mapping[str, str]) -> ModuleType:
    """Import a module by its name or, with `files`, the one of them at this path below `folder`."""
    texts = {f"{folder}/{relative}": text for relative, text in files.items()}
    if not usage.stray and any(_texts.get(path, text) != text for path, text in texts.items()):
        forget()
    _texts.update(texts | _texts)
    importer, name = entry(folder, module), module
    for outer in usage.callers(sys._getframe()):  # a plug-in may build another by its name
        outer.imports[f"{folder}/{module}"] = importer
    if not importer.uses:  # these count even if only a process that it starts imports them
        importer.uses |= {Use("module", folder, n): usage.text_digest(t) for n, t in files.items()}
    if files:
        name = module.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        if "/" not in module:
            # pickle needs the name that `import` would give, but random.py must hide no library.
            if not importer.imports and ("." in name or not resolve(name, [folder])):
                name = "simstudy_plugin_" + name.replace(".", "_")
            name = next(iter(importer.imports), name)
            importer.imports[name] = _package(name, folder, f"{folder}/{module}")
    top = name.partition(".")[0]
    package = importer.imports[top] if top in importer.imports else _link(top, importer, None, True)
    if package:
        _install()
        _lead_finders()
    _place(top, package)
    try:
        return _import_module(name)
    finally:
        for name in [*_displaced]:  # a notebook keeps what it imported itself
            _place(name, None)


def refresh() -> None:
    """Load users' modules anew if anything that they used has changed, as it may in a notebook."""
    if usage.stray:  # a worker keeps what its run began with
        return
    importlib.invalidate_caches()
    _libraries.intersection_update(_STANDARD)
    held = {Use("file", "", path): usage.text_digest(text) for path, text in _texts.items()}
    if any(usage.digest(use) != then for use, then in held.items()) or any(
        now(use, importer) != then
        for importer in [*_entries.values()]
        for use, then in usage.uses(importer).items()
    ):
        forget()


def now(use: Use, importer: Package | None) -> str:
    """The digest that a use would have now. An importer may find another module than it did."""
    if importer and use.what in ("module", "import"):
        folders = [folder for package in importer.reach() for folder in package.folders]
        with suppress(ModuleNotFoundError):
            found = resolve(use.name.partition("/")[0].partition(".")[0], folders)
            if use.what == "import":
                return "found"
            use = use._replace(folder=found[0]) if found else use
    if use.what == "module" and use.path in _texts:
        return usage.text_digest(_texts[use.path])
    return usage.ABSENT if use.what == "import" else usage.digest(use)


def forget() -> None:
    for name, package in [*_placed.items()]:
        if any(use.name.endswith(".so") for use in package.uses if use.what == "module"):
            del _placed[name]  # compiled modules cannot be loaded twice
        else:
            _place(name, None)
    for known in (_texts, _packages, _entries):
        known.clear()
    usage.forget()
    generators.forget()
