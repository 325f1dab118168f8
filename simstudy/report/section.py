"""What a report is made of, and how a kind of study adds to it.

A section is a module that a built-in kind names in `Kind.report`. It may define any of:

- `findings(analysis)`, which yields `Finding`s;
- `tables(analysis)`, which yields `Exhibit`s; those without rows are left out;
- `notes(analysis)`, which yields paragraphs on its statistics;
- `figures(subject)`, which yields functions that each draw one `Plot`. They may be called in
  another process. A module that has other parts too imports matplotlib in this function only;
- `terminal(analysis)`, which yields the `Exhibit`s that end a run, above the section's warnings;
- `rates(results)`, which yields the `Rate`s that `simstudy compare` guards beside the loss;
- `COLUMNS`, the further numeric columns of errors.csv that it reads. Absent ones are NaN;
- `LEADS = True`, to come before the generic sections and not after them;
- `OMITS`, the generic modules to leave out, such as "simstudy.report.figures.boxes".
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple


class Finding(NamedTuple):
    claim: str
    detail: str = ""
    warning: bool = False
    """Warnings come first, and are printed at the end of a run."""


class Entry(NamedTuple):
    """One cell of an exhibit."""

    text: str
    value: float | None = None
    """What a numeric entry sorts by; None in one of text."""
    bold: bool = False
    row: int | None = None
    """The row of `Results.errors` to which the entry leads in the page."""


@dataclass(frozen=True)
class Exhibit:
    """A table of the report, as text for any markup."""

    name: str
    title: str
    caption: str
    header: list[str]
    rows: list[list[Entry]]
    keys: int
    """How many leading columns say what a row is about."""
    grouping: int = 0
    """How many of those a group of rows has in common."""

    @property
    def full_caption(self) -> str:
        return f"{self.title}. {self.caption}"

    @property
    def numeric(self) -> list[bool]:
        return [entry.value is not None for entry in self.rows[0]]

    def starts_group(self, row: int) -> bool:
        return row > 0 and self.rows[row][: self.grouping] != self.rows[row - 1][: self.grouping]


def gather(
    part: str, generic: Sequence[ModuleType], sections: Sequence[ModuleType], argument: Any
) -> Iterator[Any]:
    """What the generic modules and a kind's sections yield for one part, in the report's order."""
    leading = [module for module in sections if getattr(module, "LEADS", False)]
    omitted = {name for module in sections for name in getattr(module, "OMITS", ())}
    for module in dict.fromkeys([*leading, *generic, *sections]):
        if hasattr(module, part) and module.__name__ not in omitted:
            yield from getattr(module, part)(argument)
