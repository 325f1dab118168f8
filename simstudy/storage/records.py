"""A record is a piece of finished work. This is how each sort is put into bytes, and read back."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simstudy.contracts import Array, State
from simstudy.plan.model import Unit

Values = dict[str, Any]


class Record(NamedTuple):
    """A block of rows, an estimate, its values on a grid, a problem's baselines, or a note on them.

    The usual values are `units`, the fits that it is about; `names`, the columns of a block;
    `dependencies`, the ids of its sets of dependencies; and `failure`, a message.
    """

    key: str
    values: Values
    payload: bytes = b""


class StoredRecord(NamedTuple):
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


KeyedRecord = tuple[str, StoredRecord]


def owner_of(key: str) -> str:
    """The key of the cell or the problem to which a record's key belongs."""
    return key.partition("/")[0]


def succeeded(values: Values) -> bool:
    return "failure" not in values


def runs_of(units: Array | Sequence[Unit]) -> list[list[int]]:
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


def block_record(
    key: str, units: Sequence[Unit], columns: Mapping[str, Any], **more: Any
) -> Record:
    values = {"units": runs_of(units), "names": list(columns)}
    return Record(key, values | more, encode_columns(columns))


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


def part_column(part: str | None, name: str) -> str:
    """A block has one row for each fit, so each part of a fit has columns of its own."""
    return name if part is None else f"{part}\0{name}"


def without_part(column: str) -> str:
    return column.rpartition("\0")[2]
