"""The few lines of plain text that end a run."""

import textwrap

from simstudy.report import findings, text
from simstudy.report.analysis import Analysis
from simstudy.report.tables import Table, overall_table, risk_table

_ROWS = 16
_WIDTH = 100
_ASCII = str.maketrans({text.MINUS: "-", text.NONE: "-", "∞": "inf", "…": "~"})


def digest(analysis: Analysis) -> str:
    """The risks if they fit on a screen, and otherwise the comparison over all settings."""
    table = risk_table(analysis.results, analysis.risks)
    lines = _lines(table)
    if (len(table.rows) > _ROWS or len(lines[0]) > _WIDTH) and analysis.standings:
        table = overall_table(analysis)
        lines = _lines(table)
    if len(table.rows) > _ROWS:
        lines.append(f"({text.count(len(table.rows) - _ROWS, 'more row')} in the report)")
    notes = [table.full_caption.replace("Bold:", "Starred:")]
    notes += [finding.claim for finding in findings.completeness(analysis)]
    wrapped = [textwrap.fill(text.one_line(note), _WIDTH) for note in notes]
    return "\n".join([*lines, "", *wrapped]).translate(_ASCII)


def _lines(table: Table) -> list[str]:
    rows = [table.header, *(["*" * c.bold + c.text for c in row] for row in table.rows[:_ROWS])]
    rows = [[text.one_line(words, 40).translate(_ASCII) for words in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    aligns = [str.rjust if numeric else str.ljust for numeric in table.numeric]
    return [
        "  ".join(align(x, w) for align, x, w in zip(aligns, row, widths, strict=True)).rstrip()
        for row in rows
    ]
