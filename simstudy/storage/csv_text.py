"""The cells of the tables as text, and back. Numbers come back to the last bit."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from simstudy.columns import inert
from simstudy.contracts import Array, Columns, Scalar


def table(header: Sequence[str], rows: Iterable[Columns]) -> list[str]:
    return [line(header), *(line(map(row.get, header)) for row in rows)]


def line(cells: Iterable[Any]) -> str:
    return ",".join(map(text, cells)) + "\n"


def text(value: Any) -> str:
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"  # the only spelling that both R and pandas know
    return "" if value is None or value != value else str(value)


def texts(cells: Array) -> str | list[str]:
    """The text of each cell, or the one text that all have."""
    values = cells.tolist()
    if not values:
        return ""
    if cells.dtype == object:
        all_alike = isinstance(values[0], str) and values.count(values[0]) == len(values)
    else:
        all_alike = cells.tobytes() == cells[:1].tobytes() * len(cells)
    if all_alike:
        return text(values[0])
    if cells.dtype.kind in "Ob":
        return [*map(text, values)]
    result = [*map(repr, values)]
    for gap in np.flatnonzero(cells != cells).tolist():
        result[gap] = ""
    return result


@lru_cache(maxsize=4096)
def _quoted(cell: str) -> str:
    cell = inert(cell)
    return '"' + cell.replace('"', '""') + '"' if re.search('[",\r\n]', cell) else cell


def parse(cell: str, booleans: Sequence[str] = ()) -> Scalar | None:
    """The value that is written as this text. `booleans` are the words for false and true."""
    with suppress(ValueError):
        number = int(cell) if cell.lstrip("-").isdigit() else float(cell)
        if str(number) == cell and number == number:
            return number
    return cell == booleans[1] if cell in booleans else cell or None
