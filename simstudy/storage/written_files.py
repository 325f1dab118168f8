"""Writes and removes a folder's tables and copies so that nothing of the user's is ever lost.

A receipt in the store has the digests of what simstudy wrote, and the packs that the tables were
made from. A file that was edited, or that the store cannot rebuild, moves to `previous/`.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from simstudy import files
from simstudy.columns import COLUMNS
from simstudy.storage import checksums, description, migrations, report_files, source
from simstudy.storage.store import Store

_REPORT = ["report.html", "figures", "tables", report_files.RECORD]
_EXPORT = "export"
_REMEMBERED_VERSIONS = 4


class WrittenFiles:
    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self.folder, self.warn = folder, warn
        self._receipt = folder / "store" / "tables.json"

    def receipt(self) -> dict[str, Any]:
        return migrations.receipt(files.read_json(self._receipt))

    def note(self, **entries: Any) -> None:
        files.update(self._receipt, files.as_json(self.receipt() | entries))

    def digests(self) -> dict[str, list[str]]:
        """The digests of the latest contents that simstudy gave each file, the newest first."""
        found = self.receipt()["tables"]
        return {name: versions for name, versions in found.items() if files.is_inside(name)}

    def is_edited(self, name: str) -> bool:
        path = self.folder / name
        return path.is_file() and not files.has_digest(path, self.digests().get(name, []))

    def can_rebuild(self, store: Store) -> bool:
        """Whether errors.csv, if there is one, was made from packs that the store still has."""
        packs = self.receipt().get("packs")
        is_absent = not (self.folder / "errors.csv").exists()
        return is_absent or (packs is not None and store.packs.issuperset(packs))

    def write(self, name: str, pieces: Iterable[bytes], **entries: Any) -> str:
        """Write a file, and return its digest. It goes into the receipt, with these entries."""
        path, digest = self.folder / name, hashlib.sha256()
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(path) as file:
            for piece in pieces:
                digest.update(piece)
                file.write(piece)
            new = digest.hexdigest()
            if self.is_edited(name) and not files.has_digest(path, [new]):
                self._set_aside([name], f"{path} was edited; that version is")
            # The receipt comes first and names the old file too, so a kill in between is safe.
            self._note_digests({name: new}, **entries)
        return new

    def replace_source(self, contents: Mapping[str, bytes], remove_others: bool) -> None:
        """Call this while study.json still names the earlier files."""
        for name in source.named_files(self.folder) if remove_others else ():
            if name not in contents and not self.is_edited(name):
                (self.folder / name).unlink(missing_ok=True)
        for name, content in contents.items():
            self.write(name, [content])

    def retire(self, store: Store) -> None:
        """Old numbers stay in the store, but must not stand beside new settings or new code."""
        if not self.can_rebuild(store) or any(map(self.is_edited, self._tables())):
            self.set_results_aside()
            return
        self._set_aside([_EXPORT], "What was exported belongs to the earlier results; it is")
        for name in self._tables():
            (self.folder / name).unlink(missing_ok=True)
        if (self.folder / report_files.RECORD).exists():
            report_files.replace(self.folder, "", {})

    def set_results_aside(self) -> None:
        why = "The store cannot rebuild the tables here; they are"
        if self._set_aside([_EXPORT, *_REPORT, *self._tables()], why):
            # Copies of the source went with them, so that may now be replaced without a loss.
            copied = source.named_files(self.folder)
            self._note_digests({name: files.digest(self.folder / name) or "" for name in copied})

    def _tables(self) -> list[str]:
        """With the checksums. errors.csv comes last, as the sign that there are tables."""
        listed = [*self.digests(), *checksums.read(self.folder)]
        names = {name for name in listed if name.endswith(".csv") and "/" not in name}
        names |= {f"{name}.csv" for name in COLUMNS}
        return [checksums.NAME, *sorted(names - {"errors.csv"}), "errors.csv"]

    def _note_digests(self, new: Mapping[str, str], **entries: Any) -> None:
        known = self.digests()
        for name, digest in new.items():
            versions = dict.fromkeys([digest, *known.get(name, [])])
            known[name] = list(versions)[:_REMEMBERED_VERSIONS]
        self.note(tables=known, **entries)

    def _set_aside(self, names: list[str], why: str) -> Path | None:
        copies = [description.NAME, *source.named_files(self.folder)]
        if aside := files.set_aside(self.folder, names, copies):
            self.warn(f"{why} now in {aside}.")
        return aside
