"""Finds the table in the first lines of a CSV file: its delimiter and its header."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from simstudy.errors import InputError
from simstudy.owndata.numerals import MISSING, decimal_marks

Row = tuple[int, list[str]]
"""A line number, from 1, and the cells that end on that line."""

DELIMITERS = ("\t", ";", ",", "|", " ")
ONE_COLUMN = "\x1f"
"""Stands for the delimiter of a file that has none."""


@dataclass(frozen=True)
class FileLayout:
    delimiter: str
    names: list[str]
    """One for each column; empty where the header has none."""
    header_line: int
    """The data follow this line."""
    notes: list[str]


def split(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    elif delimiter == ONE_COLUMN:  # so that a blank line has no cell, and differs from ""
        lines = ("" if line.isspace() else line for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def is_blank(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def clean_name(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).split())


def find_layout(lines: Sequence[str], header: int | None) -> FileLayout:
    """Judge from a file's first lines. `header` is the header's line, or 0 for none, if known."""
    splits = {mark: _filled_rows(lines, mark) for mark in (*DELIMITERS, ONE_COLUMN)}
    # Spaces also stand between words, so they count only if no other mark sets all numbers apart.
    parted = any(_parts_all_numbers(splits[mark]) for mark in DELIMITERS[:-1])
    delimiter = max(
        DELIMITERS[:-1] if parted else DELIMITERS, key=lambda mark: _digits_in_columns(splits[mark])
    )
    if _has_one_column(splits[ONE_COLUMN], splits[delimiter], header):
        delimiter = ONE_COLUMN
    rows = splits[delimiter]
    if not rows:
        raise InputError("the file has no rows")
    width = _usual(_width(cells) for _, cells in rows)
    line, cells = _header_row(rows, width) if header is None else _given_row(rows, header)
    titles = [number for number, _ in rows if number < line + (not cells)]
    notes = [f"skipped {len(titles)} line(s) above the table as a title"] if titles else []
    if not cells:
        notes.append(f"found no header, so the columns are called x1 to x{width}")
        return FileLayout(delimiter, [f"x{j + 1}" for j in range(width)], line, notes)
    names = [clean_name(cell) for cell in cells[: _width(cells)]]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    data = [cells for number, cells in rows if number > line]
    if _has_row_names(data, len(names)):
        names.insert(0, "")
    return FileLayout(delimiter, names, line, notes)


def _filled_rows(lines: Sequence[str], delimiter: str) -> list[Row]:
    return [
        (line, cells)
        for line, cells in split(lines, delimiter)
        if not is_blank(cells) and not re.fullmatch(r"sep=.\s*", lines[line - 1])  # Excel's hint
    ]


def _usual(values: Iterable[int]) -> int:
    """The most frequent value, and the largest of those."""
    return max(((count, value) for value, count in Counter(values).items()), default=(0, 0))[1]


def _width(cells: Sequence[str]) -> int:
    """The number of cells, without empty ones at the end."""
    return max(j + 1 for j, cell in enumerate(cells) if cell.strip())


def _numbers(cells: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in cells if decimal_marks(cell)]


def _digits_in_columns(rows: Sequence[Row]) -> tuple[int, int]:
    """How well a delimiter does: the length of the numbers that it sets apart, then the rows."""
    divided = [cells for _, cells in rows if len(cells) > 1]
    return sum(len(number) for cells in divided for number in _numbers(cells)), len(divided)


def _parts_all_numbers(rows: Sequence[Row]) -> bool:
    """Whether a delimiter finds numbers in most rows, and leaves no cell with several of them."""
    divided = [cells for _, cells in rows if len(cells) > 1 and _numbers(cells)]
    return 2 * len(divided) > len(rows) and not any(
        len(_numbers(cell.split())) > 1 and not _has_words(cell.split())
        for _, cells in rows
        for cell in cells
    )


def _has_row_names(data: Sequence[Sequence[str]], names: int) -> bool:
    """R's write.table begins each row with a label of its own, which the header does not name."""
    labels = {cells[0].strip() for cells in data}
    return (
        len(labels) == len(data) > 0
        and all(_width(cells) <= names + 1 <= len(cells) for cells in data)
        and 2 * sum(_width(cells) > names for cells in data) > len(data)
        and all(label.isdigit() or _has_words([label]) for label in labels)
    )


def _has_one_column(whole: Sequence[Row], divided: Sequence[Row], header: int | None) -> bool:
    """Lines such as 1,5 are one column or two; the line above them tells which."""
    if 2 * sum(len(cells) > 1 for _, cells in divided) < len(divided) and not any(
        len(cells) > 1 and _numbers(cells) for _, cells in divided[-1:]
    ):
        return True
    numeric = [line for line, cells in whole if _numbers(cells)]
    if 2 * len(numeric) < len(whole) or header == 0 or not numeric:
        return False
    firsts = [cells[0] for line, cells in divided if line >= numeric[0]]
    if len(firsts) > 3 and firsts == [str(k + 1) for k in range(len(firsts))]:  # R's row names
        return False
    above = [cells for line, cells in divided if line < numeric[0] and not _numbers(cells)]
    return bool(above) and len(above[-1]) == 1


def _given_row(rows: Sequence[Row], header: int) -> Row:
    if header == 0:
        return 0, []
    if header not in dict(rows):
        raise InputError(f"--header {header}: that line is empty, or is not near the file's top")
    return header, dict(rows)[header]


def _header_row(rows: Sequence[Row], width: int) -> Row:
    """The row of names above the data; with none, the line before the data and no cells."""
    numbers = max(_usual(len(_numbers(cells)) for _, cells in rows), 1)
    start = next((k for k, (_, cells) in enumerate(rows) if len(_numbers(cells)) >= numbers), None)
    if start is None:
        raise InputError("found no row of numbers near the top of the file")
    # A row that is narrower than the data, as "Rows,200" may be, is part of the title.
    above = [row for row in rows[:start] if _width(row[1]) >= width and _has_words(row[1])]
    worded = [row for row in above if not _numbers(row[1])] or above
    # Any title is as wide as a single column, so there the lower row is in doubt only if it could
    # be a spoilt number.
    adjacent = len(worded) > 1 and worded[-2][0] == worded[-1][0] - 1
    if adjacent and (width > 1 or re.search(r"(?i)\d|^#|^\W?inf$", worded[-1][1][0])):
        first, second = worded[-2][0], worded[-1][0]
        raise InputError(
            f"line {first} and line {second} could each be the header; if line {first} is a "
            f"title, give --header {second}, and if line {second} holds units or bad data, "
            "mend or delete it"
        )
    if worded:
        return worded[-1]
    if _is_short_header(rows, start, width):
        return rows[start - 1]
    # The data begin with the first row that holds any number or missing value and no word.
    line, cells = next(row for k, row in enumerate(rows) if k == start or not _has_words(row[1]))
    if _has_words(cells) or all(number.isdigit() for number in _numbers(cells)):
        raise InputError(
            f"line {line} could be the header or data; give --header {line} if it names the "
            "columns, or --header 0 if the file has no header"
        )
    return line - 1, []


def _is_short_header(rows: Sequence[Row], start: int, width: int) -> bool:
    """Whether the row just above the data names them, but for row names or remarks."""
    (line, cells), data = rows[start - 1], [cells for _, cells in rows[start:]]
    if not start or line != rows[start][0] - 1 or _numbers(cells) or not _has_words(cells):
        return False
    names = _width(cells)
    if _has_row_names(data, names) or not any(_numbers(row[names : names + 1]) for row in data):
        return True
    if 1 < names == width - 1:
        raise InputError(
            f"line {line} has {names} names for {width} columns; name each column, or delete "
            "the line if it is a title"
        )
    return False


def _has_words(cells: Sequence[str]) -> bool:
    return any(cell.strip().lower() not in MISSING and not decimal_marks(cell) for cell in cells)
