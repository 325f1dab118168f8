"""Where a class comes from: simstudy, an installed library, a user's file or a live session."""

import inspect
import os
import re
import traceback
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from importlib.util import decode_source
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from simstudy.errors import ConfigError, suggest
from simstudy.plugins import imports, libraries, usage


@dataclass(frozen=True)
class Code:
    """Enough to load a class in another process, on another machine."""

    module: str
    """An importable module or, with `files`, the path of one of them."""
    attribute: str
    version: str = ""
    """Stands in keys for the class: its place, or a live one's fingerprint, and its `version`."""
    folder: str = ""
    files: dict[str, str] = field(default_factory=dict)
    pickled: Annotated[bytes, Field(exclude=True)] = b""
    """A class from a notebook or script. It travels to the workers and is never stored."""

    def load(self) -> Any:
        if self.pickled:
            from simstudy.plugins import live

            return live.unpack(self.pickled)
        module = imports.load(self.folder, self.module, self.files)
        try:
            return reduce(getattr, self.attribute.split("."), module)
        except AttributeError:
            hint = suggest(self.attribute, (n for n, v in vars(module).items() if callable(v)))
            raise ConfigError(f"{self.module} defines no '{self.attribute}'; {hint}") from None

    @property
    def is_own(self) -> bool:
        """Whether it is a user's, and no installed library's."""
        return bool(self.files or self.pickled) or not libraries.is_released(self.module)

    @property
    def importer(self) -> usage.Package:
        return imports.entry(self.folder, self.module)


def locate(reference: Any, base: Path) -> Code:
    """Find `file.py:Name`, `package.module:Name` or a class itself. This runs the user's module."""
    try:
        imports.refresh()
        code = _parse(reference, base) if isinstance(reference, str) else _live(reference)
        if not callable(loaded := code.load()):
            raise ConfigError(f"'{code.attribute}' is not a class")
        way = os.path.relpath(code.folder, base.resolve()) if code.folder else ""
        version = code.version or usage.text_digest(f"{way}/{code.module}:{code.attribute}")[:12]
        stated = getattr(loaded, "version", None)
        return replace(code, version=version + f"/{stated}" * isinstance(stated, int | str))
    except ConfigError:
        raise
    except (Exception, SystemExit) as error:
        raise ConfigError(f"cannot be loaded: {describe(error)}") from error


def _parse(reference: str, base: Path) -> Code:
    module, _, attribute = reference.rpartition(":" if ":" in reference else ".")
    if attribute == "py" or not attribute:
        raise ConfigError(f"add the class to use, as in {reference.rstrip(':')}:MyClass")
    if module.endswith(".py"):
        path = (base / Path(module).expanduser()).resolve()
        if not path.is_file():
            raise ConfigError(f"there is no file {base / module} (paths start at the config)")
        folder, main = path.parent, path.name
    elif _is_beside(base.resolve(), module.partition(".")[0]):
        folder, stem = base.resolve(), module.replace(".", "/")
        main = f"{stem}.py" if (folder / f"{stem}.py").is_file() else f"{stem}/__init__.py"
    else:
        return Code(module, attribute)
    return Code(main, attribute, folder=str(folder), files=_gather(folder, main))


def _is_beside(folder: Path, name: str) -> bool:
    """Whether `import name` means a file or a package in `folder`."""
    if not ((folder / f"{name}.py").is_file() or (folder / name).is_dir()):
        return False
    found = imports.resolve(name, [str(folder)])
    return found is not None and found[0] == str(folder)


def _gather(folder: Path, main: str) -> dict[str, str]:
    """Read `main`, and the modules and packages beside it that are named where it imports.

    This decides only what travels with a task. Any other module is read from the worker's disk.
    """
    files = {main: decode_source((folder / main).read_bytes())}
    waiting, seen = {main.partition("/")[0], *_imported_words(files[main])}, set[str]()
    while waiting := waiting - seen:
        seen.add(name := waiting.pop())
        if _is_beside(folder, name):
            for path in [*folder.glob(f"{name}.py"), *(folder / name).rglob("*.py")]:
                with suppress(OSError, SyntaxError, ValueError):  # an import of it will say so
                    text = files[str(path.relative_to(folder))] = decode_source(path.read_bytes())
                    waiting |= _imported_words(text)
    return dict(sorted(files.items()))


def _imported_words(text: str) -> set[str]:
    clauses = re.findall(r"from +(\w+)[\w.]* +import|import(?:_module|__)?\b([^#\n]*)", text)
    return set(re.findall(r"\w+", " ".join(map("".join, clauses))))


def _live(loaded: Any) -> Code:
    if not (inspect.isclass(loaded) or inspect.isfunction(loaded)):
        raise ConfigError(f"should be a name or a class; got {loaded!r:.80}")
    from simstudy.plugins import live

    if not live.is_live(loaded):
        return Code(loaded.__module__, loaded.__qualname__)
    return Code("__main__", loaded.__name__, live.fingerprint(loaded), pickled=live.pack(loaded))


def describe(error: BaseException) -> str:
    """One line on an exception, with the place in a user's file where there is one."""
    frames = traceback.walk_tb(error.__traceback__)
    places = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in frames
        if isinstance(frame.f_globals.get("__loader__"), imports.TextLoader)
    ]
    text = " ".join(str(error).split())[:500]
    return f"{type(error).__name__}{': ' if text else ''}{text}{places[-1] if places else ''}"
