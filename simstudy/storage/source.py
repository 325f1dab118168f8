"""A folder's `source/`: the config and the user's own files, from which the study runs again."""

import os
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any, NoReturn

from simstudy.commands.freshness.footprints import ROLES, Item, Judge
from simstudy.commands.freshness.survey import use_of
from simstudy.config import catalog
from simstudy.config.catalog import Component
from simstudy.config.resolve import Study, load_study
from simstudy.config.yamlfile import dump_yaml
from simstudy.errors import InputError
from simstudy.plan.model import Plan
from simstudy.plan.planner import make_plan
from simstudy.plugins import usage
from simstudy.storage.description import read_study

NAME = "source"
LARGEST = 2**25
"""Bytes of a data file that is copied."""


def components(plan: Plan, only: Sequence[str] | None = None) -> list[Component]:
    """All that a plan names, or that the labels of one target and one method need."""
    named = [plan.scoring.kind, *plan.scoring.own_metrics.values()]
    named += [p.component for p in plan.problems if not only or p.label == only[0]]
    named += [method for label, method in plan.methods.items() if not only or label == only[1]]
    return [part for component in named for part in component.family()]


def files(study: Study, judge: Judge) -> dict[str, bytes]:
    """The contents by path within the output folder, the config first; none for live classes.

    The files keep their places relative to one another.
    """
    codes = [part.code for part in components(judge.plan) if part.code]
    if any(code.pickled for code in codes):
        return {}
    base = study.base.resolve()
    own = {Path(c.folder, name): text.encode() for c in codes for name, text in c.files.items()}
    own = _used(judge, base, {code.version: Path(code.folder or base) for code in codes}) | own
    top = os.path.commonpath([base, *(path.parent for path in own)])
    config = {base / _config_name(study.name): _config(study, base)}
    return {Path(NAME, path.relative_to(top)).as_posix(): x for path, x in (config | own).items()}


def _used(judge: Judge, base: Path, homes: dict[str, Path]) -> dict[Path, bytes]:
    """The further modules and the data that the rows used, by their places in the copy.

    A package from outside the project goes beside the plug-in, where an import finds it. What was
    read from the working directory goes beside the config.
    """
    footprints = (judge.footprints[name] for name in judge.footprints_in_use())
    texts = {text for footprint in footprints for role in ROLES for text in footprint[role]}
    uses = {text: use_of(str(base), Item.of(text)) for text in sorted(texts)}
    moves, found = {}, {}
    for text, use in uses.items():
        if use.what == "module" and not Path(use.folder).is_relative_to(base):
            top = use.name.partition("/")[0]
            moves[Path(use.folder, top)] = homes.get(Item.of(text).owner, base) / top
    for text, use in uses.items():
        path = Path(use.path)
        place = Path(os.path.normpath(base / use.folder / use.name))
        for old in moves.keys() & {path, *path.parents}:
            place = moves[old] / path.relative_to(old)
        way = Path(os.path.relpath(place, base)).parts
        is_near = way.count("..") < min(3, len(base.parts) - 2) or way[0] != ".."
        is_hidden = any(part[0] == "." and part != ".." for part in way)
        if use.what in ("module", "file") and is_near and not is_hidden and path.is_file():
            is_small = path.stat().st_size <= LARGEST
            if is_small and usage.digest(use) == judge.seen.get(text):
                found[place] = path.read_bytes()
    return found


def _config_name(study: str | None) -> str:
    return f"{study or 'study'}.yaml"


def _config(study: Study, base: Path) -> bytes:
    """The file as it was written, unless it was overridden or names a place on this machine."""

    def portable(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: portable(item) for key, item in value.items()}
        if isinstance(value, list):
            return [portable(item) for item in value]
        if isinstance(value, str) and value.startswith(("/", "~")) and ".py:" in value:
            file, _, name = value.rpartition(":")
            return f"{os.path.relpath(Path(file).expanduser().resolve(), base)}:{name}"
        if isinstance(value, set | frozenset):
            return sorted(value)
        return f"{value.__module__}:{value.__qualname__}" if callable(value) else value

    document = study.document
    data = {key: portable(value) for key, value in document.data.items() if key != "output"}
    if document.content and not document.overridden and data == document.data:
        return document.content
    return dump_yaml(data)


@contextmanager
def reopened(
    folder: Path, trust_code: bool, only: Sequence[str] | None = None
) -> Iterator[Plan | None]:
    """Plan a folder's study from its own copy, and work there; None if it has none.

    `only` has the labels of one target and one method. The code of the others is not loaded.
    """
    described = read_study(folder)
    name = _config_name(described["config"].get("name"))
    found = [path.resolve() for path in (folder / NAME).rglob("*.yaml") if path.name == name]
    if described.get("format") == 1 or not found:
        yield None
        return
    config = min(found, key=lambda path: (len(path.parts), path))
    labels = ([e["label"] for e in described["config"][key]] for key in ("targets", "methods"))
    places = (
        [names.index(label) for names, label in zip(labels, only, strict=True)] if only else None
    )
    with chdir(config.parent):
        with catalog.vetting(lambda name: trust_code or refuse(folder, name)):
            study = load_study(config, only=places)
        yield make_plan(study)


def refuse(folder: Path, name: str) -> NoReturn:
    """A folder may come from anyone, so the code that it names runs only when asked for."""
    raise InputError(
        f"this would run {name}, which {folder} names; add --trust-code "
        "(in Python, trust_code=True) if the folder is your own"
    )


def require_trust(folder: Path, trust_code: bool, *named: Component) -> None:
    """The same for the components of a stored plan."""
    for part in (part for component in named for part in component.family()):
        if part.code and not trust_code:
            refuse(folder, part.name)
        if part.code and part.code.module == "__main__":
            raise InputError(f"{part.name} came from a notebook or script, and was not stored")
