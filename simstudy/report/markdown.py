"""Tables in GitHub's Markdown."""

import re

from simstudy.report import text
from simstudy.report.table import Table, TableCell

_SPECIAL = re.compile(r"[\\`*_\[\]<>|&$~]")


def escape(words: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text.one_line(words))


def _cell(cell: TableCell) -> str:
    words = escape(cell.text) if cell.value is None else cell.text
    return f"**{words}**" if cell.bold else words


def render(table: Table) -> str:
    rows = [
        [escape(title) for title in table.header],
        ["--:" if numeric else ":--" for numeric in table.numeric],
        *([_cell(cell) for cell in row] for row in table.rows),
    ]
    lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"{escape(table.full_caption)}\n\n{lines}"
