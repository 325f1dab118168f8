"""The store: records in pack files that are written once, whole, and never changed.

A pack is named by the hash of its bytes and appears by an atomic rename. So any number of runs can
share a folder, on a network file system too; damage is always noticed; and to join two stores is to
copy files. It holds, in order: MAGIC, the length of the index (8 bytes, little-endian), the index
(JSON, compressed), and the states that the index points to.
"""

import hashlib
import json
import os
import secrets
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simstudy.contracts import State

MAGIC = b"simstudy pack 1\n"
_LENGTH = 8

Values = dict[str, Any]


class Record(NamedTuple):
    """The outcome of one stage of work. A failure's values hold its message under `failure`."""

    key: str
    values: Values
    state: bytes = b""


def succeeded(values: Values | None) -> bool:
    return values is not None and "failure" not in values


def encode_state(state: State) -> bytes:
    arrays = {name: np.asarray(array) for name, array in state.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "biufcUS":
            raise TypeError(f"the state's '{name}' is not an array of numbers or text")
    layout = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    return b"".join([json.dumps(layout).encode(), b"\n", *(a.tobytes() for a in arrays.values())])


def decode_state(data: bytes) -> State:
    start = data.index(b"\n") + 1
    state = {}
    for name, dtype, shape in json.loads(data[:start]):
        array = np.frombuffer(data, dtype, int(np.prod(shape)), start)
        state[name] = array.reshape(shape).copy()
        start += array.nbytes
    return state


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the whole new one, also after a crash or on a full disk."""
    temporary = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32] + ".pack"


class Store:
    """All records of a folder. Values are held in memory, and states are read when asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.packs: set[str] = set()
        self.damaged: list[Path] = []
        self._values: dict[str, Values] = {}
        self._places: dict[str, tuple[str, int, int]] = {}
        self.refresh()

    def refresh(self) -> None:
        """Read the packs that have appeared since the last look."""
        for name, content in self._unread(self.folder):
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

    def get(self, key: str) -> Values | None:
        return self._values.get(key)

    def has(self, key: str) -> bool:
        """Whether the work under `key` was done, and succeeded."""
        return succeeded(self._values.get(key))

    def record(self, key: str) -> Record | None:
        """The record of a fit, with its state."""
        if key not in self._places:
            return None
        name, start, length = self._places[key]
        with (self.folder / name).open("rb") as file:
            file.seek(start)
            return Record(key, self._values[key], file.read(length))

    def add(self, records: Sequence[Record]) -> None:
        """Write the records as one pack."""
        index = []
        for key, values, state in records:
            if not succeeded(values):  # numbered, so that the tables show the latest message
                values = values | {"attempt": (self.get(key) or {}).get("attempt", 0) + 1}
            index.append([key, values, len(state)])
        packed = zlib.compress(json.dumps(index, separators=(",", ":")).encode(), 1)
        head = [MAGIC, len(packed).to_bytes(_LENGTH, "little"), packed]
        self._write(b"".join(head + [record.state for record in records]))

    def _write(self, content: bytes) -> None:
        name = _name(content)
        self.folder.mkdir(exist_ok=True)
        write_atomically(self.folder / name, content)
        self._index(name, content)

    def _index(self, name: str, content: bytes) -> None:
        first = len(MAGIC) + _LENGTH
        start = first + int.from_bytes(content[len(MAGIC) : first], "little")
        for key, values, length in json.loads(zlib.decompress(content[first:start])):
            known = self._values.get(key)
            if known is None or _rank(values) > _rank(known):
                self._values[key] = values
                if length:
                    self._places[key] = name, start, length
            start += length
        self.packs.add(name)


def _rank(values: Values) -> float:
    """A success outranks any failure, and a later failure an earlier one."""
    return values.get("attempt", 0) if "failure" in values else float("inf")
