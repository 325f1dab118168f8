"""The store: records in pack files that are written once, whole, and never changed.

A pack is named by the hash of its bytes and appears by an atomic rename. So any number of runs can
share a folder, on a network file system too; damage is always noticed; and to join two stores is to
copy files. It holds, in order: MAGIC, the length of the index (8 bytes, little-endian), the index
(JSON, compressed), and the payloads that the index points to.
"""

import hashlib
import json
import math
import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simstudy.contracts import Array, State
from simstudy.files import write_atomically

MAGIC = b"simstudy pack 2\n"
_LENGTH = 8

Values = dict[str, Any]


class Record(NamedTuple):
    """Finished work: a block of rows, an estimate's state, a calibration or a target's facts.

    `values["units"]` says which fits it is about. A failure has its message under `failure`.
    """

    key: str
    values: Values
    payload: bytes = b""


class Stored(NamedTuple):
    """A record in a pack, whose payload is read only when it is asked for."""

    values: Values
    payload: "tuple[Path, int, int] | bytes"

    def read(self) -> bytes:
        if isinstance(self.payload, bytes):
            return self.payload
        path, start, length = self.payload
        with path.open("rb") as file:
            file.seek(start)
            return file.read(length)


def succeeded(values: Values) -> bool:
    return "failure" not in values


def runs_of(units: Array | Sequence[tuple[int, int]]) -> list[list[int]]:
    """Write pairs (replicate, member), in their order, as runs [member, first replicate, stop]."""
    replicates, members = np.asarray(units).reshape(-1, 2).T
    breaks = np.flatnonzero((np.diff(replicates) != 1) | (np.diff(members) != 0))
    firsts, lasts = np.append(0, breaks + 1), np.append(breaks, len(members) - 1)
    return np.column_stack([members[firsts], replicates[firsts], replicates[lasts] + 1]).tolist()


def units_of(values: Values) -> Array:
    """The pairs (replicate, member) that a record is about, shape (k, 2)."""
    members, firsts, stops = np.array(values["units"]).T
    lengths = stops - firsts
    replicates = np.arange(lengths.sum()) + (stops - lengths.cumsum()).repeat(lengths)
    return np.column_stack([replicates, members.repeat(lengths)])


def count_of(values: Values) -> int:
    return sum(stop - first for _, first, stop in values["units"])


def encode_state(state: State) -> bytes:
    arrays = {name: np.asarray(array) for name, array in state.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "biufcUS":
            raise TypeError(f"the state's '{name}' is not an array of numbers or text")
    layout = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    return b"".join([json.dumps(layout).encode(), b"\n", *(a.tobytes() for a in arrays.values())])


def decode_state(data: bytes, names: Collection[str] | None = None) -> State:
    start = data.index(b"\n") + 1
    state = {}
    for name, dtype, shape in json.loads(data[:start]):
        array = np.frombuffer(data, dtype, math.prod(shape), start)
        if names is None or name in names:
            state[name] = array.reshape(shape).copy()
        start += array.nbytes
    return state


def encode_columns(columns: Mapping[str, Sequence[Any]]) -> bytes:
    """A block of rows, with None for a gap. A column of anything but floats is kept as JSON."""
    state: State = {}
    for name, cells in columns.items():
        types = {float} if isinstance(cells, np.ndarray) else set(map(type, cells))
        if types <= {float, np.float64, type(None)}:
            state[name] = np.array(cells, float)
        else:
            state[name] = np.array(json.dumps(cells, default=_builtin).encode())
    return encode_state(state)


def _builtin(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)


def decode_columns(data: bytes, names: Collection[str] | None = None) -> dict[str, Array]:
    """Floats with NaN for a gap, or objects with None."""
    return {
        name: cells if cells.ndim else np.fromiter(json.loads(cells.item()), object)
        for name, cells in decode_state(data, names).items()
    }


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32] + ".pack"


class Store:
    """All records of a folder, by key. Several may share one: they are about different units."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.packs: set[str] = set()
        self.damaged: list[Path] = []
        self.size = 0
        """How many records it has."""
        self._records: dict[str, list[Stored]] = defaultdict(list)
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

    def records(self, key: str) -> list[Stored]:
        """Those that count come first: successes from the earliest, then failures from the last."""
        found = self._records.get(key, [])
        found.sort(
            key=lambda r: (0, r.values["at"]) if succeeded(r.values) else (1, -r.values["at"])
        )
        return found

    def add(self, records: Sequence[Record]) -> None:
        """Write the records as one pack."""
        now = {"at": time.time()}
        index = [[key, values | now, len(payload)] for key, values, payload in records]
        packed = zlib.compress(json.dumps(index, separators=(",", ":")).encode(), 1)
        head = [MAGIC, len(packed).to_bytes(_LENGTH, "little"), packed]
        self._write(b"".join(head + [record.payload for record in records]))

    def remember(self, records: Sequence[Record]) -> None:
        """Hold records as if they were written."""
        for key, values, payload in records:
            self._records[key].append(Stored(values | {"at": time.time()}, payload))
            self.size += 1

    def _write(self, content: bytes) -> None:
        name = _name(content)
        self.folder.mkdir(exist_ok=True)
        write_atomically(self.folder / name, content)
        self._index(name, content)

    def _index(self, name: str, content: bytes) -> None:
        first, path = len(MAGIC) + _LENGTH, self.folder / name
        start = first + int.from_bytes(content[len(MAGIC) : first], "little")
        found = []
        for key, values, length in json.loads(zlib.decompress(content[first:start])):
            found.append((key, Stored(values, (path, start, length))))
            start += length
        records: Iterable[tuple[str, Stored]] = found
        if not content.startswith(MAGIC):
            from simstudy.storage.migrations import format1

            records = format1.records(found)
        for key, record in records:
            self._records[key].append(record)
            self.size += 1
        self.packs.add(name)
