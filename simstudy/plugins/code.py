"""Where a class comes from: simstudy, an installed library, a user's file or a notebook."""

import hashlib
import inspect
import os
import re
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from importlib.util import decode_source
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from simstudy.errors import ConfigError, suggest
from simstudy.plugins import imports

IMPORTED = "import "
"""A folder's copy of a dict config names a user's class that was given as an object so."""


@dataclass(frozen=True)
class Code:
    """Enough to load a class in another process, on another machine."""

    module: str
    """An importable module or, with a `folder`, the path of a file there."""
    attribute: str
    version: str = ""
    """Identifies the class in keys: by its place or a notebook's fingerprint, and its `version`."""
    folder: str = ""
    imported_as: str = ""
    """The name of a class that was given as an object, where a config's copy names it again."""
    files: Annotated[dict[str, str], Field(exclude=True)] = field(default_factory=dict)
    """The text of the file and of its neighbours that it may import. It is never stored."""
    pickled: Annotated[bytes, Field(exclude=True)] = b""
    """A class from a notebook or script. It is never stored either."""

    @property
    def name(self) -> str:
        """What the tables' config shows, and what the random streams depend on."""
        return self.imported_as or f"{self.module}:{self.attribute}"

    @property
    def path(self) -> str:
        """The file that the config names; empty for a module that is imported by its name."""
        return f"{self.folder}/{self.module}" if self.folder else ""

    @cached_property
    def imported_names(self) -> set[str]:
        """The modules and packages in its folder that its files import."""
        words = {word for text in self.files.values() for word in _imported_words(text)}
        names = words & set(map(imports.top_level_name, self.files))
        is_in_package = "/" in self.module
        return names | {imports.top_level_name(self.module)} if is_in_package else names

    def load(self) -> Any:
        if self.pickled:
            from simstudy.plugins import notebooks

            return notebooks.unpack(self.pickled)
        module = imports.load(self.folder, self.module, self.files)
        try:
            return reduce(getattr, self.attribute.split("."), module)
        except AttributeError:
            hint = suggest(self.attribute, (n for n, v in vars(module).items() if callable(v)))
            raise ConfigError(f"{self.module} defines no '{self.attribute}'; {hint}") from None


@dataclass(frozen=True)
class Project:
    """Where a config's plug-ins are looked for, and whether they may be."""

    base: Path = field(default_factory=Path.cwd)
    """The folder at which the config's paths start."""
    copies: Mapping[Path, Path] = field(default_factory=dict)
    """Files to read in place of others, such as an output folder's copies of the plug-ins."""
    refusal: str = ""
    """If no plug-in may run, the message to refuse one with; `{name}` stands for its name."""

    def has(self, path: Path) -> bool:
        return self.copies.get(path, path).is_file()

    def read(self, path: Path) -> str:
        return decode_source(self.copies.get(path, path).read_bytes())


def locate(reference: Any, project: Project) -> Code:
    """Find `file.py:Name`, `package.module:Name` or a class itself. This runs the user's module."""
    try:
        code = _parse(reference, project) if isinstance(reference, str) else _of_class(reference)
        if not callable(loaded := code.load()):
            raise ConfigError(f"'{code.attribute}' is not a class")
    except ConfigError:
        raise
    except (Exception, SystemExit) as error:
        raise ConfigError(f"cannot be loaded: {describe(error)}") from error
    folder = os.path.relpath(code.folder, project.base) if code.folder else ""
    place = f"{folder}/{code.module}:{code.attribute}".encode(errors="replace")
    version = code.version or hashlib.sha256(place).hexdigest()[:12]
    if isinstance(stated := getattr(loaded, "version", None), int | str):
        version += f"/{stated}"
    return replace(code, version=version)


def _parse(reference: str, project: Project) -> Code:
    if reference.startswith(IMPORTED):
        name = reference.removeprefix(IMPORTED)
        return replace(_parse(name, project), imported_as=name)
    module, _, attribute = reference.rpartition(":" if ":" in reference else ".")
    if attribute == "py" or not attribute:
        raise ConfigError(f"add the class to use, as in {reference.rstrip(':')}:MyClass")
    if module.endswith(".py"):
        path = (project.base / Path(module).expanduser()).resolve()
        if not project.has(path):
            shown = os.path.relpath(project.base / module)
            raise ConfigError(f"there is no file {shown} (paths start at the config)")
        folder, main = path.parent, path.name
    else:
        stem = module.replace(".", "/")
        beside = [n for n in (f"{stem}.py", f"{stem}/__init__.py") if project.has(project.base / n)]
        if not beside:
            return Code(module, attribute)
        folder, main = project.base, beside[0]
    return Code(main, attribute, folder=str(folder), files=_gather(project, folder, main))


def _gather(project: Project, folder: Path, main: str) -> dict[str, str]:
    """Read `main`, and the modules and packages beside it that are named where it imports.

    This decides only what travels with a task. Any other module is read from the worker's disk.
    """
    files = {main: project.read(folder / main)}
    waiting = {main.partition("/")[0], *_imported_words(files[main])}
    seen = set(sys.stdlib_module_names)
    while waiting := waiting - seen:
        name = waiting.pop()
        seen.add(name)
        for path in [folder / f"{name}.py", *(folder / name).rglob("*.py")]:
            with suppress(OSError, SyntaxError, ValueError):  # an import of it will say so
                text = files[str(path.relative_to(folder))] = project.read(path)
                waiting |= _imported_words(text)
    return dict(sorted(files.items()))


def _imported_words(text: str) -> set[str]:
    clauses = re.findall(r"from +(\w+)[\w.]* +import|import(?:_module|__)?\b([^#\n]*)", text)
    return set(re.findall(r"\w+", " ".join(map("".join, clauses))))


def _of_class(loaded: Any) -> Code:
    if not (inspect.isclass(loaded) or inspect.isfunction(loaded)):
        raise ConfigError(f"should be a name or a class; got {loaded!r:.80}")
    from simstudy.plugins import notebooks

    if notebooks.is_importable(loaded):
        return Code(loaded.__module__, loaded.__qualname__)
    version = notebooks.fingerprint(loaded)
    return Code("__main__", loaded.__name__, version, pickled=notebooks.pack(loaded))


def describe(error: BaseException) -> str:
    """One line on an exception, with the place in a user's file where there is one."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if isinstance(frame.f_globals.get("__loader__"), imports.SourceLoader):
            place = f" ({Path(frame.f_code.co_filename).name}, line {line})"
    text = " ".join(str(error).split())[:500]
    return f"{type(error).__name__}{': ' if text else ''}{text}{place}"
