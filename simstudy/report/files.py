"""The report's files: safe names, and replacing one report by the next."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

TABLES = ("errors", "summary", "timings", "baselines", "rates", "curves")
RECORD = "report-files.json"
_OWN_NAME = re.compile(r"report\.html|(figures|tables)/[\w-]+\.\w+", re.ASCII)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _file_digest(path: Path) -> str | None:
    return _digest(path.read_bytes()) if path.is_file() else None


def stems(labels: Sequence[str]) -> dict[str, str]:
    """For each label, a part of a file name that no other has, even where case is ignored."""
    plain = {label: "-".join(re.findall("[A-Za-z0-9]+", label))[:40] for label in labels}
    uses = Counter(stem.lower() for stem in plain.values())
    return {
        label: stem
        if stem == label and uses[stem.lower()] == 1
        else f"{stem}--{_digest(label.encode())[:8]}"
        for label, stem in plain.items()
    }


def fingerprint(folder: Path, options: object) -> str:
    """A digest of all that decides a report: the tables, this package's code and the options."""
    code = Path(__file__).parent
    inputs = [folder / "study.json", *(folder / f"{name}.csv" for name in TABLES)]
    inputs += sorted([*code.rglob("*.py"), *code.glob("templates/*")])
    parts = [options, *map(_file_digest, inputs)]
    return _digest(repr(parts).encode())


def is_current(folder: Path, source: str) -> bool:
    made_from, listed = _record(folder)
    return made_from == source and all(_file_digest(folder / n) == d for n, d in listed.items())


def replace(folder: Path, source: str, files: Mapping[str, bytes]) -> None:
    """Write the files, and delete those of the last report that this one does not have.

    A file is deleted only if the record lists it with its present content, so one that the user
    added or edited stays.
    """
    for name, digest in _record(folder)[1].items():
        if name not in files and _file_digest(folder / name) == digest:
            (folder / name).unlink(missing_ok=True)
    record = {"source": source, "files": {name: _digest(files[name]) for name in sorted(files)}}
    # The record goes first, so that an interrupted report leaves no file unlisted.
    for name, content in {RECORD: f"{json.dumps(record, indent=1)}\n".encode(), **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def _record(folder: Path) -> tuple[str, dict[str, str]]:
    """What the last report was made from, and its files. A damaged record lists nothing."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        listed = dict(record["files"])
        return record["source"], {n: d for n, d in listed.items() if _OWN_NAME.fullmatch(n)}
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return "", {}
