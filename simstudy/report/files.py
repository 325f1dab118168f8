"""The report's files: safe names, and replacing one report by the next."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

RECORD = "report-files.json"
_OWN_NAME = re.compile(r"report\.html|(figures|tables)/[\w-]+\.\w+", re.ASCII)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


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


def replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the files, and delete those of the last report that this one does not have.

    A file is deleted only if the record lists it with its present content, so one that the user
    added or edited stays.
    """
    for name, digest in _recorded(folder).items():
        path = folder / name
        stale = name not in files and _OWN_NAME.fullmatch(name) and path.is_file()
        if stale and _digest(path.read_bytes()) == digest:
            path.unlink()
    record = {name: _digest(files[name]) for name in sorted(files)}
    # The record goes first, so that an interrupted report leaves no file unlisted.
    for name, content in {RECORD: f"{json.dumps(record, indent=1)}\n".encode(), **files}.items():
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        draft = path.with_name(f".{path.name}.part")
        draft.write_bytes(content)
        draft.replace(path)


def _recorded(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / RECORD).read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        return {}
