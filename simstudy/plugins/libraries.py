"""Tells installed libraries from a user's own code, and gives their versions without importing."""

import hashlib
import platform
import re
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

SIMSTUDY = f"{Path(__file__).parents[1]}/"
_SITES = ("site-packages", "dist-packages")
_INSTALLED_PATH = re.compile(r"/(site|dist)-packages/|\.(dist|egg)-info/")
_STANDARD = f"{sysconfig.get_path('stdlib')}/"
_PRESENTATION = {"report", "results", "cli"}
"""The folders of simstudy whose code decides no stored number."""


def is_library_file(path: str) -> bool:
    """Whether a file is part of Python, of simstudy or of an installed library."""
    if path.startswith((_STANDARD, SIMSTUDY)) or _INSTALLED_PATH.search(path):
        return True
    return bool(_distributions_of(path))


def is_library_module(name: str) -> bool:
    """The same for a module that is loaded."""
    place = "" if name == "__main__" else location(sys.modules.get(name))
    return name in sys.builtin_module_names or is_library_file(place)


def location(module: Any) -> str:
    """A module's file, or a namespace package's first folder; empty if it has neither."""
    attributes = getattr(module, "__dict__", {})
    place = str(attributes.get("__file__") or next(iter(attributes.get("__path__") or ()), ""))
    return place if place.startswith("/") else ""  # PyTorch makes up names for some modules


def version(distribution: str) -> str:
    """The installed version of a distribution or of "python"; empty if there is none.

    A digest of the source follows where one number may stand for different code: in simstudy, and
    in a library that was installed from a folder or a repository.
    """
    if distribution == "python":
        return platform.python_version()
    if distribution == "simstudy":
        return _own_version()
    for found in _installed().values():
        if metadata := found.get(distribution):
            number = metadata.stem.split("-")[1]
            if not (metadata / "direct_url.json").exists():
                return number
            code = re.findall(r"\n[^\n]*\.(?:py|so),sha256=[^,]*", _record(metadata))
            return f"{number}+source.{_digest(line.encode() for line in sorted(code))}"
    return ""


def loaded() -> dict[str, str]:
    """The versions of Python, of simstudy and of the libraries that this process has imported."""
    return _loaded(len(sys.modules))


def refresh() -> None:
    """Look at the installation again, since a notebook outlives upgrades.

    Call this before a plug-in can add to `sys.path`: what lies in its additions is its own code.
    """
    for function in (_installed, _record, _providers, _own_version, _loaded):
        function.cache_clear()
    _installed()


@cache
def _loaded(_module_count: int) -> dict[str, str]:
    top_level = [module for name, module in list(sys.modules.items()) if "." not in name]
    names = {name for module in top_level for name in _distributions_of(location(module))}
    return {name: version(name) for name in sorted(names | {"python", "simstudy"})}


@cache
def _installed() -> dict[str, dict[str, Path]]:
    """For each folder on the path that holds libraries, the metadata of each by its name."""
    found = {}
    for folder in (Path(entry).absolute() for entry in sys.path):
        # Outside Python's own folders, an .egg-info marks a project that is being worked on.
        suffixes = ["dist-info", "egg-info"] if folder.name in _SITES else ["dist-info"]
        metadata = [path for suffix in suffixes for path in folder.glob(f"*-*.{suffix}")]
        if metadata:
            found[f"{folder}/"] = {_distribution_name(path): path for path in sorted(metadata)}
    return found


def _distribution_name(metadata: Path) -> str:
    return metadata.name.partition("-")[0].replace("_", "-").lower()


def _distributions_of(path: str) -> list[str]:
    """The distributions that installed the top-level package or module in which a file lies."""
    for folder in _installed():
        if path.startswith(folder):
            top_level = re.split("[/.]", path.removeprefix(folder))[0]
            if providers := _providers(folder, top_level):
                return providers
    return []


@cache
def _providers(folder: str, top_level: str) -> list[str]:
    installed = _installed()[folder]
    if top_level.lower() in installed:
        return [top_level.lower()]
    mention = re.compile(rf"\n{re.escape(top_level)}[/.\n]")
    return [name for name, metadata in installed.items() if mention.search(_record(metadata))]


@cache
def _record(metadata: Path) -> str:
    """The list of a distribution's files, or else of its top-level modules, after a line break."""
    for name in ("RECORD", "top_level.txt"):
        with suppress(OSError):
            return "\n" + (metadata / name).read_text(errors="replace")
    return ""


@cache
def _own_version() -> str:
    from importlib import metadata

    files = sorted(Path(SIMSTUDY).rglob("*.py"))
    computing = [
        path for path in files if _PRESENTATION.isdisjoint(path.relative_to(SIMSTUDY).parts)
    ]
    return f"{metadata.version('simstudy')}+source.{_digest(map(Path.read_bytes, computing))}"


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]
