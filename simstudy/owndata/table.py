"""Reads named columns of numbers from a CSV file. Whatever is left out is refused or noted."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path
from typing import BinaryIO, TextIO

import numpy as np

from simstudy.contracts import Array
from simstudy.errors import InputError, suggest
from simstudy.owndata import numerals
from simstudy.owndata.layout import FileLayout, Row, clean_name, find_layout, is_blank, split

MAX_BYTES = 2**30
MAX_LINE = 2**20
HEAD_LINES = 200
CHUNK_CELLS = 2**12
_QUANTITY = re.compile(r"[^\w\s]{0,2}\s?\d[\d.,]*\s?[^\d\s]{0,3}")
"""A number with a sign or a unit, such as 12 kg, 45% or <0.5: data, and no remark."""


@dataclass(frozen=True)
class Dialect:
    """What the user has said about the file; None leaves a point to be found out."""

    header: int | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    missing: str = "error"


@dataclass(frozen=True)
class Data:
    names: list[str]
    values: Array
    """Finite numbers, shape (rows, columns)."""
    lines: Array
    """The line of the file that each row came from."""
    notes: list[str]


@dataclass
class _Column:
    """What the cells of one column have held so far."""

    blocks: list[Array] = field(default_factory=list)
    """The numbers, with NaN for any other cell."""
    numbers: int = 0
    """Cells that hold a number, even a spoilt one."""
    words: int = 0
    gap: tuple[int, str] | None = None
    """The first missing value, with its line."""
    fault: tuple[int, str] | None = None
    """The first other cell that is no finite number."""

    def add(self, lines: Sequence[int], cells: Sequence[str], mark: str) -> None:
        self.blocks.append(numerals.parse(cells, mark))
        others = np.flatnonzero(~np.isfinite(self.blocks[-1])).tolist()
        self.numbers += len(cells) - len(others)
        for i in others:
            cell = cells[i].strip()
            if cell.lower() in numerals.MISSING:
                self.gap = self.gap or (lines[i], cell)
                continue
            self.fault = self.fault or (lines[i], cell)
            if _QUANTITY.fullmatch(cell) or numerals.decimal_marks(cell):
                self.numbers += 1
            else:
                self.words += 1

    @property
    def is_numeric(self) -> bool:
        return self.numbers >= max(self.words, 1)


def read_table(
    path: Path, columns: Sequence[str] | None = None, dialect: Dialect | None = None
) -> Data:
    """Read the named columns, or else all that hold numbers."""
    dialect = dialect or Dialect()
    try:
        return _Reader(_contents(path), dialect).read(columns)
    except UnicodeError:
        problem = (
            f"this is not {dialect.encoding.removesuffix('-sig')} text; save it as CSV UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        )
    except OSError as error:
        problem = error.strerror or str(error)
    except (InputError, csv.Error) as error:
        problem = str(error)
    raise InputError(f"{path}: {problem}")


def write_table(stream: BinaryIO, names: Sequence[str], blocks: Iterable[Array]) -> None:
    """Write UTF-8 CSV whose numbers read back exactly, and whose names no spreadsheet runs."""
    header = [f"'{name}" if name.startswith(("=", "+", "-", "@")) else name for name in names]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(header)
    stream.write(text.getvalue().encode())
    line = b",".join([b"%r"] * len(names)) + b"\n"
    for values in blocks:
        for start in range(0, len(values), 4096):
            block = values[start : start + 4096]
            stream.write(line * len(block) % tuple(block.ravel().tolist()))


def _contents(path: Path) -> bytes:
    """The file is read only once, so that a pipe will do."""
    if path.stat().st_size <= MAX_BYTES:
        with path.open("rb") as file:
            data = b"".join(islice(iter(lambda: file.read(2**20), b""), MAX_BYTES // 2**20 + 1))
        if len(data) <= MAX_BYTES:
            return data
    raise InputError(f"the file is larger than the limit of {MAX_BYTES // 2**30} GiB")


def match_column(name: str, names: Sequence[str]) -> int:
    """Find a column by its name; by its name in another letter case if there is no such one."""
    name = clean_name(name)
    found = [j for j, other in enumerate(names) if other == name] or [
        j for j, other in enumerate(names) if other.casefold() == name.casefold()
    ]
    if not found or not name:
        raise InputError(f"there is no column '{name}'; {suggest(name, filter(None, names))}")
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are called '{name}'; give each its own name")
    return found[0]


class _Reader:
    def __init__(self, data: bytes, dialect: Dialect) -> None:
        self.data, self.dialect = data, dialect
        self.layout: FileLayout = find_layout(self._head(), dialect.header)
        self.notes = list(self.layout.notes)

    def _text(self) -> TextIO:
        return io.TextIOWrapper(io.BytesIO(self.data), self.dialect.encoding, newline="")

    def _head(self) -> list[str]:
        text, lines, size = self._text(), list[str](), 0
        while len(lines) < HEAD_LINES and size < MAX_LINE and (line := text.readline(MAX_LINE)):
            if "\0" in line:
                raise UnicodeError
            if len(line) == MAX_LINE:
                raise InputError(f"line {len(lines) + 1} is longer than the limit of 1 MiB")
            lines.append(line)
            size += len(line)
        return lines

    def _chunks(self) -> Iterator[list[Row]]:
        """The rows below the header, some thousand cells at a time."""
        rows = split(self._text(), self.layout.delimiter)
        while chunk := list(islice(rows, 1 + CHUNK_CELLS // len(self.layout.names))):
            yield [row for row in chunk if row[0] > self.layout.header_line]

    def read(self, wanted: Sequence[str] | None) -> Data:
        names = self.layout.names
        chosen = [match_column(name, names) for name in wanted or filter(None, names)]
        if len(set(chosen)) < len(chosen):
            raise InputError("a column was asked for twice")
        mark = self.dialect.decimal or self._decimal_mark(chosen)
        columns, lines = self._parse(mark)
        if not wanted and any(columns[j].is_numeric for j in chosen):
            chosen = [j for j in chosen if columns[j].is_numeric]
        self._note_left_out(columns, chosen, bool(wanted))
        if faults := [text for j in chosen if (text := self._fault(names[j], columns[j], mark))]:
            more = [f"and {len(faults) - 5} more columns"] if len(faults) > 5 else []
            raise InputError("\n  ".join(faults[:5] + more))
        values = np.column_stack([np.concatenate(columns[j].blocks) for j in chosen])
        if (gaps := np.isnan(values).any(axis=1)).any():
            self.notes.append(
                f"left out {gaps.sum()} of {len(gaps)} row(s) for missing values, "
                f"the first on line {lines[gaps][0]}"
            )
            values, lines = values[~gaps], lines[~gaps]
        values += 0.0  # turns -0 into 0, so that both give the same model
        return Data([names[j] for j in chosen], values, lines, self.notes)

    def _parse(self, mark: str) -> tuple[list[_Column], Array]:
        """Every column, and the line of each row. A row may lack remarks, or have unnamed ones."""
        width = len(self.layout.names)
        columns, lines = [_Column() for _ in range(width)], []
        blanks, remarks, shortest = [], [], (0, [""] * width)
        for chunk in self._chunks():
            odd = [row for row in chunk if len(row[1]) != width or not row[1][0].strip()]
            for line, cells in odd:
                extra = [cell for cell in cells[width:] if cell.strip()]
                # A lone "" is how pandas writes a missing value in a table of one column.
                if is_blank(cells) and not (width == 1 and cells == [""]):
                    blanks.append(line)
                elif extra and numerals.decimal_marks(extra[0]):
                    raise InputError(self._ragged(line, cells))
                elif extra:
                    remarks.append(line)
                elif len(cells) < len(shortest[1]):
                    shortest = line, cells
            skipped = set(blanks[-len(chunk) :])
            if rows := [row for row in chunk if row[0] not in skipped]:
                numbers, table = zip(*rows, strict=True)
                lines.append(np.array(numbers))
                # The first, full row pads the others.
                by_column = zip_longest([""] * width, *table, fillvalue="")
                for column, texts in zip(columns, by_column, strict=False):
                    column.add(numbers, texts[1:], mark)
        if not lines:
            raise InputError("the file has a header but no rows of numbers")
        if any(column.is_numeric for column in columns[len(shortest[1]) :]):
            raise InputError(self._ragged(*shortest))
        if inner := [line for line in blanks if line < lines[-1][-1]]:
            doubt = "; in a table of one column, these may be missing values" * (width == 1)
            self.notes.append(
                f"skipped {len(inner)} blank row(s), the first on line {inner[0]}{doubt}"
            )
        if remarks:
            self.notes.append(f"left out text after the last column, first on line {remarks[0]}")
        return columns, np.concatenate(lines)

    def _ragged(self, line: int, cells: Sequence[str]) -> str:
        return (
            f"line {line} has {len(cells)} cell(s) where the table has "
            f"{len(self.layout.names)} column(s): it begins {_quoted(cells[0])}"
        )

    def _note_left_out(self, columns: list[_Column], chosen: list[int], selected: bool) -> None:
        names = self.layout.names
        others = [j for j in range(len(names)) if j not in chosen]
        if named := [f"'{names[j]}'" for j in others if names[j]]:
            reason = "" if selected else ", which hold text or nothing"
            self.notes.append(f"left out the column(s) {', '.join(named)}{reason}")
        for j in others:
            if names[j] or not columns[j].numbers + columns[j].words:
                continue
            # pandas and R write their row labels as a first column without a name.
            if not selected and j > 0 and columns[j].is_numeric:
                raise InputError(f"column {j + 1} has no name; name it, or choose with --columns")
            self.notes.append(f"left out column {j + 1}, which has no name")

    def _decimal_mark(self, chosen: Sequence[int]) -> str:
        """Go by the first cell that only one mark can explain, or else by the delimiter."""
        doubtful: dict[str, tuple[int, str]] = {}
        for line, cells in (row for chunk in self._chunks() for row in chunk):
            if "." not in (text := "".join(cells)) and "," not in text:
                continue
            texts = (cells[j] for j in chosen if j < len(cells))
            for cell in (cell for cell in texts if "." in cell or "," in cell):
                marks = numerals.decimal_marks(cell)
                if len(marks) == 1:
                    return marks[0]
                if marks:
                    doubtful.setdefault("." if "." in cell else ",", (line, cell))
        usual = "," if self.layout.delimiter == ";" else "."
        for line, cell in (found for mark, found in doubtful.items() if mark != usual):
            raise InputError(
                f"line {line}: {_quoted(cell)} could have decimals or grouped thousands; "
                "name the decimal mark with --decimal point or --decimal comma"
            )
        return usual

    def _fault(self, name: str, column: _Column, mark: str) -> str | None:
        """Name a column's first bad cell."""
        if column.fault:
            line, cell = column.fault
            what = f"column '{name}' has {_quoted(cell)} on line {line}"
            if numerals.decimal_marks(cell) and mark not in numerals.decimal_marks(cell):
                return f"{what}, but the decimal mark is '{mark}'"
            if any(np.isfinite(block).any() for block in column.blocks):
                return f"{what}: not a finite number"
            return (
                f"column '{name}' holds text ({_quoted(cell)} on line {line}); make it plain "
                "numbers, or fit only other columns with --columns"
            )
        if column.gap and self.dialect.missing != "drop":
            line, cell = column.gap
            what = f"a missing value ({_quoted(cell)})" if cell else "an empty cell"
            return f"column '{name}' has {what} on line {line}; fill it in, or give --missing drop"
        return None


def _quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else cell[:40] + "...")
