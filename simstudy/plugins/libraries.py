"""Tells installed libraries from a user's own code, and gives their versions without importing."""

import hashlib
import os
import platform
import re
import sys
import sysconfig
from base64 import urlsafe_b64encode
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

SIMSTUDY = f"{Path(__file__).parents[1]}/"
_SITES = ("site-packages", "dist-packages")
_STANDARD = f"{sysconfig.get_path('stdlib')}/"


def is_installed(path: str) -> bool:
    """Whether a file is Python's own, or lies where pip puts libraries."""
    return path.startswith(_STANDARD) or any(f"/{site}/" in path for site in _SITES)


def is_released(module: str) -> bool:
    """Whether a loaded module is Python's, a library's or simstudy's."""
    file = "" if module == "__main__" else getattr(sys.modules.get(module), "__file__", None) or ""
    return module in sys.builtin_module_names or is_installed(file) or file.startswith(SIMSTUDY)


def is_library(name: str, folder: str) -> bool:
    """Whether an installer put the top-level module `name` in `folder`."""
    return bool(_distributions(name, folder))


@cache
def _metadata(folder: str) -> list[Path]:
    """An `.egg-info` outside Python's folders marks a project that is being worked on."""
    marks = ("dist", "egg") if folder.endswith(_SITES) else ("dist",)
    return sorted(path for mark in marks for path in Path(folder).glob(f"*.{mark}-info"))


@cache
def _record(metadata: Path) -> str:
    """The list of a distribution's files, or else of its top-level modules."""
    for name in ("RECORD", "top_level.txt"):
        with suppress(OSError):
            return "\n" + (metadata / name).read_text(errors="replace")
    return ""


@cache
def _distributions(name: str, folder: str) -> list[Path]:
    found = _metadata(folder)
    namesakes = [path for path in found if path.name.lower().startswith(f"{name.lower()}-")]
    starts = [f"\n{name}{end}" for end in "/.\n"]
    return namesakes or [path for path in found if any(map(_record(path).__contains__, starts))]


@cache
def version(name: str) -> str:
    """As "scikit-learn 1.6.0" for `sklearn`; empty if no such library is installed.

    A hash of its source follows where the number may not stand for the code: in simstudy, and in a
    library that was built from a folder, or edited since it was installed.
    """
    if name == "python":
        return f"python {platform.python_version()}"
    if name == "simstudy":
        from importlib.metadata import version as stated

        computing = (p for p in Path(SIMSTUDY).rglob("*.py") if not _only_reports(p))
        return f"simstudy {stated(name)}+{_source_hash(computing)}"
    spec = PathFinder.find_spec(name)
    places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
    return ", ".join(
        _release(metadata, place)
        for place in map(Path, places)
        for metadata in _distributions(name, str(place.parent))
    )


def _only_reports(path: Path) -> bool:
    return "report" in str(path).removeprefix(SIMSTUDY)


def _release(metadata: Path, place: Path) -> str:
    distribution, _, number = metadata.stem.partition("-")
    release = f"{distribution.replace('_', '-').lower()} {number}"
    if not _is_as_released(metadata, place):
        release += "+" + _source_hash(place.rglob("*.py") if place.is_dir() else [place])
    return release


def _is_as_released(metadata: Path, place: Path) -> bool:
    """Only the files that are younger than the record are compared with it."""
    if (metadata / "direct_url.json").exists():
        return False
    pattern = rf"\n({re.escape(place.name)}(?:/[^,\n]*\.py)?),sha256=([^,]*)"
    try:
        installed = (metadata / "RECORD").stat().st_mtime
        for file, stated in re.findall(pattern, _record(metadata)):
            if os.stat(path := f"{place.parent}/{file}").st_mtime > installed:  # noqa: PTH116
                found = hashlib.sha256(Path(path).read_bytes()).digest()
                if urlsafe_b64encode(found).decode().rstrip("=") != stated:
                    return False
    except OSError:
        return False
    return True


def _source_hash(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:12]


def loaded() -> dict[str, str]:
    """The versions of Python and of the libraries in this process, by their top-level modules."""
    return _versions(len(sys.modules))


@cache
def _versions(_modules: int) -> dict[str, str]:
    names = {name.partition(".")[0] for name in [*sys.modules]} - sys.stdlib_module_names
    found = {name: version(name) for name in sorted(names | {"python"}) if name[0] != "_"}
    return {name: release for name, release in found.items() if release}


def forget() -> None:
    """Look again: a notebook outlives upgrades."""
    for function in (_metadata, _record, _distributions, version, _versions):
        function.cache_clear()
