"""Plans an output folder's study again, so that `replay`, `verify` and `export` can run its code.

The config and the files that it names come from the folder's `source/`. All other modules and the
data are used where they lie, and only if they have the digests that study.json gives.
"""

import linecache
import os
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path

from simstudy import files
from simstudy.config.resolve import load_study
from simstudy.errors import ChangedError, InputError
from simstudy.files import Json
from simstudy.plan.model import Plan
from simstudy.plan.planner import make_plan
from simstudy.plugins import digests, imports
from simstudy.plugins.code import Code, Project
from simstudy.storage import dependencies, description, source
from simstudy.storage.dependencies import CurrentDigests
from simstudy.storage.folder import Folder


@dataclass(frozen=True)
class Location:
    """Where a study's files are."""

    working_directory: Path
    config_folder: Path
    copies: dict[Path, Path]
    """The folder's copy of each file that the config names."""


@contextmanager
def reopened(
    folder: Folder, trust_code: bool, only: Sequence[str] | None = None, current: bool = False
) -> Iterator[Plan]:
    """The plan, with this process in the study's working directory until the block ends.

    `only` has the labels of one target and one method; the code of the others is not loaded. With
    `current`, the user's files are taken as they are now, those that the config names too.
    """
    study, config = description.read_study(folder.path), source.config_path(folder.path)
    if config is None:
        with imports.isolated():
            yield _stored_plan(folder, trust_code, only)
        return
    config = config.resolve()
    location = locate(folder, only, current)
    refusal = "" if trust_code else _refusal(folder)
    project = Project(location.config_folder, {} if current else location.copies, refusal)
    for path in project.copies:  # so that a traceback shows the lines that ran
        text = project.read(path)
        if not path.is_file() or path.read_bytes() != text.encode():
            linecache.cache[str(path)] = len(text), None, text.splitlines(keepends=True), str(path)
    positions = None
    if only:
        labels = [[e["label"] for e in study["config"][key]] for key in ("targets", "methods")]
        positions = [labels[0].index(only[0]), labels[1].index(only[1])]
    with imports.isolated(), chdir(location.working_directory):
        yield make_plan(load_study(config, project=project, only=positions))


def locate(folder: Folder, only: Sequence[str] | None = None, current: bool = False) -> Location:
    """The first place with the files that the rows depend on. The options are as in `reopened`."""
    study = description.read_study(folder.path)
    wanted = description.dependencies_of(study, *(only or ()))
    *projects, copy = _candidates(folder, study)
    present = [place for place in projects if all(path.is_file() for path in place.copies)]
    if current and copy.copies and not present:
        raise InputError(f"the files that {folder.path} was run from are not found; go to them")
    if current:
        return [*present, copy][0]
    complaints = []
    for place in (*present, copy, *projects):
        base = place.config_folder
        copied = {dependencies.file_item(str(path), str(base)) for path in place.copies}
        now = CurrentDigests(base, folder.path, {})
        changed = [item for item in now.changed(wanted) if item not in copied]
        changed = [item for item in changed if not _has_other_line_ends(base, item, wanted[item])]
        if not changed:
            return place
        state = "is missing" if all(now[item] == digests.ABSENT for item in changed) else "changed"
        complaints.append(f"{dependencies.names(changed)} {state}")
    raise ChangedError(f"{complaints[0]}, and the rows of {folder.path} depend on that")


def _has_other_line_ends(base: Path, item: str, digest: str) -> bool:
    sort, _, name = item.partition(" ")
    return sort == "file" and files.has_digest(base / name, [digest])


def _candidates(folder: Folder, study: Json) -> Iterator[Location]:
    """Where the study was run, as seen from the folder; here; as its store says; and `source/`."""
    config = source.config_path(folder.path)
    assert config is not None
    home = config.parent.resolve()
    named = [(folder.path / name).resolve() for name in source.named_files(folder.path)]
    plugins = {os.path.relpath(path, home): path for path in named if path.suffix == ".py"}

    def location(directory: Path, base: Path) -> Location:
        return Location(directory, base, {(base / n).resolve(): p for n, p in plugins.items()})

    if project := study.get("project"):
        directories = [folder.path.resolve() / project["working_directory"], Path.cwd()]
        if (plan := folder.stored_plan()) and plan.snapshot.working_directory:
            directories.append(Path(plan.snapshot.working_directory))
        for directory in (path.resolve() for path in directories if path.is_dir()):
            yield location(directory, (directory / project["config_folder"]).resolve())
    yield location(home, home)


def _stored_plan(folder: Folder, trust_code: bool, only: Sequence[str] | None) -> Plan:
    """For a folder without `source/`."""
    if (plan := folder.stored_plan()) is None:
        raise InputError(f"{folder.path} holds neither its source nor a store; run its study again")
    cells = [c for c in plan.cells if not only or [*only] == [plan.labels(c)["target"], c.method]]
    for code in (code for cell in cells for code in plan.plugins_of(cell)):
        _require_runnable(folder, code, trust_code)
    return plan


def _require_runnable(folder: Folder, code: Code, trust_code: bool) -> None:
    if not trust_code:
        raise InputError(_refusal(folder).replace("{name}", code.name))
    if code.module == "__main__":
        raise InputError(f"{code.name} came from a notebook or script, and was not stored")
    if code.path and not code.files:
        raise InputError(f"{folder.path} has no copy of {code.module}; run its study again")


def _refusal(folder: Folder) -> str:
    """A folder may come from anyone, so the code that it names runs only when asked for."""
    return (
        f"this would run {{name}}, which {folder.path} names; add --trust-code "
        "(in Python, trust_code=True) if the folder is your own"
    )
