"""`simstudy archive`: one zip file with a study's results and what it takes to run it again."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

from simstudy import files
from simstudy.commands import own_wheel
from simstudy.commands.reopen import Location, locate
from simstudy.errors import ChangedError, InputError
from simstudy.files import Json
from simstudy.plugins import digests
from simstudy.report import write as write_report
from simstudy.storage import checksums, description, report_files, source
from simstudy.storage.folder import Folder

RESULTS, PROJECT = "results", "project"
"""The folders in the archive."""
_CODE = (".py", ".so")


class Archived(NamedTuple):
    names: list[str]
    """Of the files in the archive."""
    left_out: list[str]
    """The data that it lacks, by their paths from the config's folder."""


def archive(folder: Folder, output: Path, with_data: bool) -> Archived:
    """Runs none of the study's code."""
    study, config = _checked_study(folder, output)
    place = locate(folder)
    code, data = _used_files(folder, study, place)
    left_out = [] if with_data else [os.path.relpath(path, place.config_folder) for path in data]

    own = {place.config_folder / config.name: config, **place.copies}
    own = {path: path for path in (*code, *(data if with_data else ()))} | own
    top = Path(os.path.commonpath([place.working_directory, *(path.parent for path in own)]))
    taken = {f"{PROJECT}/{path.relative_to(top).as_posix()}": own[path] for path in sorted(own)}

    if not (folder.path / "report.html").exists():
        write_report(folder.path, warn=folder.warn)
    taken |= {f"{RESULTS}/{name}": folder.path / name for name in _result_files(folder.path)}
    wheel_name, wheel = own_wheel.build()
    readme = _readme(study, place, top, config.name, wheel_name, left_out)
    made = {"README.md": readme.encode(), "requirements.txt": _requirements(study).encode()}
    made[wheel_name] = wheel

    output.parent.mkdir(parents=True, exist_ok=True)
    with (
        files.replacing(output) as file,
        ZipFile(file, "w", ZIP_DEFLATED, strict_timestamps=False) as zipped,
    ):
        zipped.mkdir(Path(PROJECT, place.working_directory.relative_to(top)).as_posix(), 0o755)
        for name, content in made.items():
            zipped.writestr(name, content)
        for name, path in taken.items():
            zipped.write(path, name)
    return Archived([*made, *taken], left_out)


def _checked_study(folder: Folder, output: Path) -> tuple[Json, Path]:
    """The content of study.json, and the folder's copy of the config."""
    folder.errors(nrows=1)
    if output.exists():
        raise InputError(f"{output} exists already; delete it, or choose another --output")
    if edited := checksums.edited(folder.path):
        raise ChangedError(f"{folder.path / edited[0]} is not the file that the run wrote")
    study, config = description.read_study(folder.path), source.config_path(folder.path)
    if config is None:
        raise InputError(
            f"{folder.path} has no copy of its config; run its study again, with any classes from "
            "a notebook or script moved to a file"
        )
    if len(source.named_files(folder.path)) > 1 and "project" not in study:
        raise InputError(
            f"{folder.path} does not say which files its plug-ins use; run its study with --keep"
        )
    return study, config


def _used_files(folder: Folder, study: Json, place: Location) -> tuple[list[Path], list[Path]]:
    """The modules that were loaded, and all other files that were read or declared."""
    base, code, data = place.config_folder, set[Path](), set[Path]()
    import_path = study.get("project", {}).get("import_path", [])
    for sort, _, name in (item.partition(" ") for item in description.dependencies_of(study)):
        if sort == "file":
            is_code = name.endswith(_CODE) or name in import_path  # a zip file of modules
            (code if is_code else data).add(Path(os.path.normpath(base / name)))
        elif not digests.variable_name(name):
            data.update(digests.files_of_input(name, base, folder.path.resolve()))
    return sorted(code), sorted(data - code)


def _result_files(folder: Path) -> list[str]:
    """Those that simstudy wrote, and no others."""
    listed = [name for name in checksums.read(folder) if not name.startswith(f"{source.NAME}/")]
    listed += [description.NAME, checksums.NAME, *source.named_files(folder)]
    listed += [report_files.RECORD, *report_files.edited(folder)]
    return sorted(name for name in set(listed) if (folder / name).is_file())


def _libraries(study: Json) -> dict[str, str]:
    found: dict[str, str] = {}
    for versions in (*study["environments"].values(), study.get("libraries", {})):
        found |= versions
    return found or study["versions"]


def _requirements(study: Json) -> str:
    versions = _libraries(study) | {"simstudy": own_wheel.version()}
    lines = []
    for name, version in sorted(versions.items()):
        number, is_from_source, _ = version.partition("+source.")
        note = "  # was installed from a folder or a repository" if is_from_source else ""
        lines += [] if name == "python" else [f"{name}=={number}{note}\n"]
    return "".join(lines)


def _readme(
    study: Json, place: Location, top: Path, config: str, wheel: str, left_out: list[str]
) -> str:
    directory, base = place.working_directory, place.config_folder

    def from_here(path: Path) -> str:
        return os.path.relpath(path, directory)

    unpacked = Path(os.path.normpath(f"{from_here(top)}/.."))
    import_path = study.get("project", {}).get("import_path", [])
    on_path_anyway = {base, *(path.parent for path in place.copies)}
    folders = (Path(os.path.normpath(base / entry)) for entry in import_path)
    further = [from_here(folder) for folder in folders if folder not in on_path_anyway]
    commands = [
        "python -m venv .venv",
        ". .venv/bin/activate",
        f"pip install {wheel} --requirement requirements.txt",
        f"cd {shlex.quote(Path(PROJECT, directory.relative_to(top)).as_posix())}",
        *([f"export PYTHONPATH={shlex.quote(os.pathsep.join(further))}"] if further else []),
        f"simstudy run {shlex.quote(from_here(base / config))} --output {unpacked / 'again'}",
    ]
    paragraphs = [
        "# A simulation study",
        f"`{RESULTS}/` has its tables and `report.html`, and `{PROJECT}/` its config and code. "
        f"It ran with Python {study['versions']['python']}. To run it again, in this folder:",
        "\n".join(["```sh", *commands, "```"]),
        f"On the same type of processor ({study['hardware']['processor']}), `again/errors.csv` "
        f"then equals `{RESULTS}/errors.csv`. To check some fits only, replace the last line by "
        f"`simstudy verify {unpacked / RESULTS} --trust-code`.",
        *_what_is_lacking(study, left_out),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _what_is_lacking(study: Json, left_out: list[str]) -> Iterator[str]:
    items = [item.removeprefix("input ") for item in description.dependencies_of(study)]
    lists = {
        "These data are not in the archive. Their paths start at the config's folder.": left_out,
        "Set these variables as they were set for the study.": [
            *filter(digests.variable_name, items)
        ],
    }
    for heading, names in lists.items():
        if names:
            yield heading + "\n\n" + indent("\n".join(names), "    ")
    if any(item.startswith("file ") and not item.endswith(_CODE) for item in items):
        yield "If the code opens data by a full path, change that to where the data now lie."
    if (then := study["versions"].get("simstudy")) != own_wheel.version():
        yield f"The results are of simstudy {then}, and the wheel is of {own_wheel.version()}."
    if study["kept"]:
        yield "Some rows were kept across a change with `--keep`; the report says which."
