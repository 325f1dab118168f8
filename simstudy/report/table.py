"""A table of the report as plain text, which `latex`, `markdown`, `page` and `terminal` render."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from simstudy.report import text
from simstudy.results.design import StudyDesign
from simstudy.results.inference import Interval

INTERVAL_HEADER = "95% interval"
HEAVY_TAIL = "heavy tail"
"""Stands in place of a risk that a few test points rule."""


class TableCell(NamedTuple):
    text: str
    value: float | None = None
    """What a numeric cell sorts by; None in a cell of text."""
    bold: bool = False
    link: int | None = None
    """The row of `Results.errors` that a click on the cell opens in the page."""


@dataclass(frozen=True)
class Table:
    name: str
    """Its file name without the suffix, and its label in LaTeX."""
    title: str
    caption: str
    header: list[str]
    rows: list[list[TableCell]]
    key_columns: int
    """How many leading columns say what a row is about."""
    group_columns: int = 0
    """Rows that agree in so many leading columns form a group, which is set off from the next."""

    @property
    def full_caption(self) -> str:
        return f"{self.title}. {self.caption}"

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers."""
        return [cell.value is not None for cell in self.rows[0]]

    def starts_group(self, row: int) -> bool:
        shared = slice(self.group_columns)
        return row > 0 and self.rows[row][shared] != self.rows[row - 1][shared]


def number_cell(value: Any, form: Callable[[Any], str] = text.number) -> TableCell:
    return TableCell(form(value), float(value))


def integer_cell(value: Any) -> TableCell:
    return TableCell(text.decimal(value, 0), float(value))


def interval_cell(interval: Interval) -> TableCell:
    return TableCell(text.bounds(interval.low, interval.high), float(interval.low))


def setting_header(design: StudyDesign) -> list[str]:
    return ["Target", design.dimension_symbol, "n"] if design.has_dimension else ["Target", "n"]


def setting_cells(design: StudyDesign, key: Sequence[Any]) -> list[TableCell]:
    """The cells under `setting_header` for a target and dimension, and perhaps a sample size."""
    target, dimension, *size = key
    numbers = [dimension, *size] if design.has_dimension else size
    return [TableCell(target), *map(integer_cell, numbers)]
