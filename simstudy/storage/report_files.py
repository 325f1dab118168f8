"""The report's files, and its list of them, by which one report replaces the next."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from simstudy.files import digest, has_digest, set_aside

RECORD = "report-files.json"
_OWN_NAME = re.compile(r"report\.html|(figures|tables)/[\w-]+\.\w+", re.ASCII)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _file_digest(path: Path) -> str | None:
    return (whole := digest(path)) and whole[:16]


class Listing(NamedTuple):
    """What the last report was made from, its files with their digests, and its short table."""

    source: str
    files: dict[str, str]
    terminal: str


def fingerprint(folder: Path, options: object) -> str:
    """A digest of all that decides a report: the tables, this package's code and the options."""
    code = Path(__file__).parents[1]
    inputs = [folder / "study.json", *sorted(folder.glob("*.csv"))]
    inputs += sorted([*code.rglob("*.py"), *code.glob("report/templates/*")])
    return _digest(repr([options, *map(_file_digest, inputs)]).encode())


def is_current(folder: Path, source: str) -> bool:
    made_from, listed, _ = read_record(folder)
    return made_from == source and all(has_digest(folder / n, [d]) for n, d in listed.items())


def edited(folder: Path) -> dict[str, bool]:
    """For each listed file that is there, whether it has changed since it was written."""
    listed = read_record(folder).files.items()
    present = {name: written for name, written in listed if (folder / name).exists()}
    return {name: not has_digest(folder / name, [written]) for name, written in present.items()}


def replace(
    folder: Path, source: str, files: Mapping[str, bytes], terminal: str = ""
) -> Path | None:
    """Put these files in place of the last report's.

    A file is deleted only if the record lists it with its present content. One that the user added
    or edited stays, unless it is in the way: then it is set aside, and the result says where.
    """
    digests = {name: _digest(files[name]) for name in sorted(files)}
    for name, is_edited in edited(folder).items():
        if not is_edited:
            (folder / name).unlink(missing_ok=True)
    in_the_way = [n for n in files if _file_digest(folder / n) not in (None, digests[n])]
    aside = set_aside(folder, in_the_way)
    record = Listing(source, digests, terminal)._asdict()
    # The record goes first, so that an interrupted report leaves no file unlisted.
    for name, content in {RECORD: f"{json.dumps(record, indent=1)}\n".encode(), **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    return aside


def read_record(folder: Path) -> Listing:
    """A damaged record lists nothing."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        listed = {n: d for n, d in dict(record["files"]).items() if _OWN_NAME.fullmatch(n)}
        return Listing(record["source"], listed, str(record.get("terminal", "")))
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return Listing("", {}, "")
