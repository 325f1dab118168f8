"""The store: records in pack files that are written once, whole, and never changed.

A pack is named by the hash of its bytes and appears by an atomic rename. So any number of runs can
share a folder, on a network file system too; damage is always noticed; and to join two stores is to
copy files. It holds, in order: MAGIC, the length of the index (8 bytes, little-endian), the index
(JSON, compressed), and the payloads that the index points to.
"""

import hashlib
import json
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from simstudy.files import write_atomically
from simstudy.plan.model import FORMAT
from simstudy.storage.records import KeyedRecord, Record, StoredRecord, owner_of, succeeded

MAGIC = b"simstudy pack %d\n" % FORMAT
_LENGTH = 8


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32] + ".pack"


class Store:
    """All records of a folder, by key. Several may share one: they are about different units."""

    def __init__(self, folder: Path | None = None) -> None:
        """A store without a folder lives in memory."""
        self.folder = folder
        self.packs: set[str] = set()
        self.damaged: list[Path] = []
        self.older: dict[int, list[KeyedRecord]] = defaultdict(list)
        """The records in packs of earlier formats, by format, for `migrations` to convert."""
        self._by_owner: dict[str, dict[str, list[StoredRecord]]] = {}
        self.refresh()

    def refresh(self) -> None:
        """Read the packs that have appeared since the last look."""
        for name, content in self._unread(self.folder) if self.folder else ():
            self._index(name, content)

    def absorb(self, other: Path) -> None:
        """Copy in the sound packs of another store."""
        for _, content in self._unread(other):
            self._write(content)

    def _unread(self, folder: Path) -> Iterator[tuple[str, bytes]]:
        for path in sorted(folder.glob("[0-9a-f]*.pack")):
            if path.name in self.packs or path in self.damaged:
                continue
            try:
                content = path.read_bytes()
            except FileNotFoundError:  # another run has just set it aside as damaged
                continue
            if _name(content) == path.name:
                yield path.name, content
            else:
                self.damaged.append(path)

    def set_damaged_aside(self) -> None:
        for path in self.damaged:
            if path.exists():
                path.replace(path.with_suffix(".damaged"))
        self.damaged = []

    def records(self, key: str) -> list[StoredRecord]:
        """In order of preference: successes from the earliest, then failures from the latest."""
        found = self._by_owner.get(owner_of(key), {}).get(key, [])
        found.sort(
            key=lambda r: (0, r.values["at"]) if succeeded(r.values) else (1, -r.values["at"])
        )
        return found

    def keys_of(self, owner: str) -> list[str]:
        """All keys under which a cell or a problem has records."""
        return list(self._by_owner.get(owner, ()))

    def add(self, records: Iterable[Record]) -> None:
        """Write the records as one pack."""
        if not (records := list(records)):
            return
        now = {"at": time.time()}
        index = [[key, values | now, len(payload)] for key, values, payload in records]
        packed = zlib.compress(json.dumps(index, separators=(",", ":")).encode(), 1)
        head = [MAGIC, len(packed).to_bytes(_LENGTH, "little"), packed]
        self._write(b"".join(head + [record.payload for record in records]))

    def remember(self, records: Iterable[Record]) -> None:
        """Hold records as if they were written."""
        for key, values, payload in records:
            self.insert(key, StoredRecord({"at": time.time()} | values, payload))

    def insert(self, key: str, record: StoredRecord) -> None:
        self._by_owner.setdefault(owner_of(key), {}).setdefault(key, []).append(record)

    def _write(self, content: bytes) -> None:
        assert self.folder is not None
        name = _name(content)
        self.folder.mkdir(exist_ok=True)
        write_atomically(self.folder / name, content)
        self._index(name, content)

    def _index(self, name: str, content: bytes) -> None:
        assert self.folder is not None
        path, pack_format = self.folder / name, int(content[: len(MAGIC)].split()[-1])
        first = len(MAGIC) + _LENGTH
        start = first + int.from_bytes(content[len(MAGIC) : first], "little")
        for key, values, length in json.loads(zlib.decompress(content[first:start])):
            record = StoredRecord(values, (path, start, length))
            if pack_format == FORMAT:
                self.insert(key, record)
            else:
                self.older[pack_format].append((key, record))
            start += length
        self.packs.add(name)
