"""Reads named columns of numbers from a CSV file. Whatever is left out is refused or noted."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TextIO

import numpy as np

from simstudy.contracts import Array
from simstudy.errors import InputError, suggest
from simstudy.owndata import numerals
from simstudy.owndata.layout import Layout, Row, clean_name, find_layout, is_blank, split

MAX_BYTES = 2**30
MAX_LINE = 2**20
HEAD_LINES = 200
CHUNK_CELLS = 2**12


@dataclass(frozen=True)
class Dialect:
    """What the user has said about the file; None leaves a point to be found out."""

    header: int | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"


@dataclass(frozen=True)
class Table:
    names: list[str]
    values: Array
    """Finite numbers, shape (rows, columns)."""
    lines: Array
    """The line of the file that each row came from."""
    notes: list[str]


def read_table(
    path: Path, columns: Sequence[str] | None = None, dialect: Dialect | None = None
) -> Table:
    """Read the named columns, or else all of them."""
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


def write_table(stream: BinaryIO, names: Sequence[str], values: Array) -> None:
    """Write UTF-8 CSV whose numbers read back exactly, and whose names no spreadsheet runs."""
    header = [f"'{name}" if name.startswith(("=", "+", "-", "@")) else name for name in names]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(header)
    stream.write(text.getvalue().encode())
    line = b",".join([b"%r"] * len(names)) + b"\n"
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
        self.blank_rows, self.first_blank = 0, 0
        self.layout: Layout = find_layout(self._head(), dialect.header)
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

    def _rows(self) -> Iterator[Row]:
        """The rows of data, each with a cell for every name."""
        width, after_blanks, self.blank_rows = len(self.layout.names), 0, 0
        for line, cells in split(self._text(), self.layout.delimiter):
            if line <= self.layout.header_line:
                continue
            # A lone "" is how pandas writes a missing value in a table of one column.
            if is_blank(cells) and not (width == 1 and cells == [""]):
                after_blanks += 1
                self.first_blank = self.first_blank or line
                continue
            if len(cells) != width and (len(cells) < width or not is_blank(cells[width:])):
                raise InputError(
                    f"line {line} has {len(cells)} cell(s) where the table has {width} column(s): "
                    f"it begins {_quoted(cells[0])}"
                )
            self.blank_rows = after_blanks
            yield line, cells

    def read(self, columns: Sequence[str] | None) -> Table:
        names = self.layout.names
        chosen = [match_column(name, names) for name in columns or filter(None, names)]
        if len(set(chosen)) < len(chosen):
            raise InputError("a column was asked for twice")
        self._note_left_out([j for j in range(len(names)) if j not in chosen], bool(columns))
        mark = self.dialect.decimal or self._decimal_mark(chosen)
        values, lines = (mark == "." and self._plain(chosen)) or self._cell_by_cell(chosen, mark)
        # Adding 0 turns -0 into 0, so that both give the same model.
        return Table([names[j] for j in chosen], values + 0.0, lines, self.notes)

    def _plain(self, chosen: Sequence[int]) -> tuple[Array, Array] | None:
        """Values and their lines, many times faster, if every line is full of plain numbers."""
        first, delimiter = self.layout.header_line, self.layout.delimiter
        lines = np.arange(first, sum(1 for _ in self._text())) + 1
        if next(self._rows(), None) is None:
            return None
        try:
            values = np.loadtxt(
                self._text(), delimiter=delimiter, comments=None, skiprows=first, ndmin=2
            )
        except ValueError:
            return None
        if values.shape != (len(lines), len(self.layout.names)) or not np.isfinite(values).all():
            return None
        return values[:, chosen], lines

    def _cell_by_cell(self, chosen: Sequence[int], mark: str) -> tuple[Array, Array]:
        rows, blocks, lines = self._rows(), [], []
        while chunk := list(islice(rows, 1 + CHUNK_CELLS // len(self.layout.names))):
            cells = [[row[j] for _, row in chunk] for j in chosen]
            block = np.column_stack([numerals.parse(column, mark) for column in cells])
            if not np.isfinite(block).all():
                raise InputError(self._faults(chunk, chosen, np.isfinite(block), mark))
            blocks.append(block)
            lines.append([line for line, _ in chunk])
        if not blocks:
            raise InputError("the file has a header but no rows of numbers")
        if self.blank_rows:
            note = f"skipped {self.blank_rows} blank row(s), the first on line {self.first_blank}"
            if len(self.layout.names) == 1:
                note += "; in a table of one column, these may be missing values"
            self.notes.append(note)
        return np.concatenate(blocks), np.concatenate(lines)

    def _note_left_out(self, others: list[int], selected: bool) -> None:
        names = self.layout.names
        if named := [f"'{names[j]}'" for j in others if names[j]]:
            self.notes.append(f"left out the column(s) {', '.join(named)}")
        for j in others:
            if names[j] or not any(cells[j].strip() for _, cells in self._rows()):
                continue
            if not selected and j > 0:
                raise InputError(f"column {j + 1} has no name; name it, or choose with --columns")
            # pandas and R write their row labels as a first column without a name.
            self.notes.append(f"left out column {j + 1}, which has no name")

    def _decimal_mark(self, chosen: Sequence[int]) -> str:
        """Go by the first cell that only one mark can explain, or else by the delimiter."""
        doubtful: dict[str, tuple[int, str]] = {}
        for line, cells in self._rows():
            for cell in (cells[j] for j in chosen if "." in cells[j] or "," in cells[j]):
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

    def _faults(self, rows: Sequence[Row], chosen: Sequence[int], good: Array, mark: str) -> str:
        """Name the first bad cell of each column that has one."""
        faults = []
        for j, column in zip(chosen, good.T, strict=True):
            if column.all():
                continue
            line, cells = rows[column.argmin()]
            cell, where = cells[j].strip(), f"column '{self.layout.names[j]}'"
            if cell.lower() in numerals.MISSING:
                what = f"a missing value ({_quoted(cell)})" if cell else "an empty cell"
                faults.append(f"{where} has {what} on line {line}; fill it in or delete the row")
            elif numerals.decimal_marks(cell) and mark not in numerals.decimal_marks(cell):
                faults.append(
                    f"{where} has {_quoted(cell)} on line {line}, but the decimal mark is '{mark}'"
                )
            elif column.any():
                faults.append(f"{where} has {_quoted(cell)} on line {line}: not a finite number")
            else:
                faults.append(
                    f"{where} holds text ({_quoted(cell)} on line {line}); make it plain numbers, "
                    "or fit only other columns with --columns"
                )
        more = [f"and {len(faults) - 5} more columns"] if len(faults) > 5 else []
        return "\n  ".join(faults[:5] + more)


def _quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else cell[:40] + "...")
