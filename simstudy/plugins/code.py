"""Where a class comes from: simstudy, an installed library, a user's file or a live session."""

import hashlib
import inspect
import sys
import traceback
from dataclasses import dataclass, field, replace
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from simstudy.errors import ConfigError, suggest
from simstudy.plugins import sources


@dataclass(frozen=True)
class Code:
    """Enough to load a class in another process, on another machine."""

    module: str
    """An importable module or, with `files`, the path of one of them."""
    attribute: str
    version: str = ""
    """Changes whenever the same options might give other numbers."""
    folder: str = ""
    files: dict[str, str] = field(default_factory=dict)
    pickled: Annotated[bytes, Field(exclude=True)] = b""
    """A class from a notebook or script. It travels to the workers and is never stored."""

    @property
    def built_in(self) -> bool:
        return not self.files and self.module.startswith("simstudy.")

    def load(self) -> Any:
        if self.pickled:
            from simstudy.plugins import live

            return live.unpack(self.pickled)
        if self.files:
            module = sources.import_text(self.folder, self.files, self.module)
        else:
            module = import_module(self.module)
        try:
            return reduce(getattr, self.attribute.split("."), module)
        except AttributeError:
            hint = suggest(self.attribute, (n for n, v in vars(module).items() if callable(v)))
            raise ConfigError(f"{self.module} defines no '{self.attribute}'; {hint}") from None

    def installed_version(self) -> str:
        """The version of this code as this process finds it."""
        if self.pickled:
            return self.version
        if self.files:
            self.load()  # it may add to sys.path
            elsewhere = sources.own_code(sources.outside_imports(self.files))
            return sources.fingerprint(self.files, self.module, self.attribute) + elsewhere
        own = getattr(self.load(), "version", 0)
        if self.built_in:
            return str(own)
        stated = f"/{own}" if own and isinstance(own, int | str) else ""
        return _library_version(self.load()) + stated


def _library_version(loaded: Any) -> str:
    """A released library has a version. Any other package is known by all of its source."""
    top = sys.modules[loaded.__module__.partition(".")[0]]
    origin = Path(getattr(top, "__file__", None) or ".")
    if not sources.is_installed(origin):
        return sources.own_code([top.__name__])
    if hasattr(top, "__version__"):
        return str(top.__version__)
    paths = sources.python_files(top.__name__)
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:20]


def locate(reference: Any, base: Path) -> Code:
    """Find `file.py:Name`, `package.module:Name` or a class itself. This runs the user's module."""
    try:
        code = _parse(reference, base) if isinstance(reference, str) else _live(reference)
        if not callable(code.load()):
            raise ConfigError(f"'{code.attribute}' is not a class")
        return replace(code, version=code.installed_version())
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
    elif sources.is_local(base.resolve(), module.partition(".")[0]):
        folder, stem = base.resolve(), module.replace(".", "/")
        main = f"{stem}.py" if (folder / f"{stem}.py").is_file() else f"{stem}/__init__.py"
    else:
        return Code(module, attribute)
    return Code(main, attribute, folder=str(folder), files=sources.gather(folder, main))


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
        if isinstance(frame.f_globals.get("__loader__"), sources.TextLoader)
    ]
    text = " ".join(str(error).split())[:500]
    return f"{type(error).__name__}{': ' if text else ''}{text}{places[-1] if places else ''}"
