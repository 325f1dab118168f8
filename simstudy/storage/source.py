"""A folder's `source/`: the config and the files that it names, and nothing else of the user's."""

import json
import os
import re
from pathlib import Path
from typing import Any

from simstudy import files
from simstudy.config.resolve import Study
from simstudy.config.yamlfile import dump_yaml
from simstudy.plan.model import Plan
from simstudy.plugins import libraries
from simstudy.plugins.code import IMPORTED
from simstudy.storage import description

NAME = "source"


def contents(study: Study, plan: Plan) -> dict[str, bytes]:
    """The files by their path in the output folder, in their places relative to one another.

    A class from a notebook is never stored, so a study with one has none.
    """
    if any(code.pickled for code in plan.plugins):
        return {}
    base = study.project.base
    found = {base / _config_name(study.name): _portable_config(study).replace(b"\r\n", b"\n")}
    named = [code for code in plan.plugins if code.path and not code.imported_as]
    found |= {Path(c.path): c.files[c.module].encode() for c in named}
    top = os.path.commonpath([path.parent for path in found])
    return {Path(NAME, path.relative_to(top)).as_posix(): text for path, text in found.items()}


def config_path(folder: Path) -> Path | None:
    """The folder's copy of its config, if it has one."""
    name = _config_name(_described_config(folder).get("name"))
    found = [path for path in (folder / NAME).rglob("*.yaml") if path.name == name]
    return min(found, key=lambda path: (len(path.parts), path), default=None)


def named_files(folder: Path) -> list[str]:
    """The folder's copies of the config in study.json, and of the plug-ins that it names."""
    described = json.dumps(_described_config(folder), ensure_ascii=False)
    endings = tuple(f"/{file}" for file in re.findall(r'"([^"]+\.py):[\w.]+"', described))
    config = config_path(folder)
    named = (p for p in _all_files(folder) if p == config or p.as_posix().endswith(endings))
    return [path.relative_to(folder).as_posix() for path in named]


def other_files(folder: Path) -> list[Path]:
    """Copies of data and of further modules, which version 0.2.0 made, also under `previous/`."""
    found = []
    for one in (folder, *sorted(folder.glob("previous/*/"))):
        named = {one / name for name in named_files(one)}
        found += [path for path in _all_files(one) if path not in named]
    return found


def _all_files(folder: Path) -> list[Path]:
    found = sorted((folder / NAME).rglob("*"))
    return [path for path in found if path.is_file() and "__pycache__" not in path.parts]


def _described_config(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = files.read_json(folder / description.NAME).get("config", {})
    return config


def _config_name(study: str | None) -> str:
    return f"{study or 'study'}.yaml"


def _portable_config(study: Study) -> bytes:
    """The file as it was written, unless it was overridden or has a full path or a link."""

    def portable(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: portable(item) for key, item in value.items()}
        if isinstance(value, list):
            return [portable(item) for item in value]
        if isinstance(value, str) and ".py:" in value:
            file, _, name = value.rpartition(":")
            real = os.path.relpath((base / Path(file).expanduser()).resolve(), base)
            return value if real == os.path.normpath(file) else f"{real}:{name}"
        if isinstance(value, set | frozenset):
            return sorted(value)
        if not callable(value):
            return value
        prefix = "" if libraries.is_library_module(value.__module__) else IMPORTED
        return f"{prefix}{value.__module__}:{value.__qualname__}"

    document, base = study.document, study.project.base
    data = {key: portable(value) for key, value in document.data.items() if key != "output"}
    if document.content and not document.overridden and data == document.data:
        return document.content
    return dump_yaml(data)
