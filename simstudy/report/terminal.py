"""The few lines of plain text that end a run."""

import textwrap

from simstudy.report import text, troubles
from simstudy.report.analysis import Analysis
from simstudy.report.section import Exhibit
from simstudy.report.tables import overall_table, risk_table

_ROWS = 16
_WIDTH = 100
_ASCII = str.maketrans({text.MINUS: "-", text.NONE: "-", "∞": "inf", "…": "~"})


def digest(analysis: Analysis) -> str:
    """A section's table; or the risks if they fit on a screen, and else the overall comparison."""
    sections = [module for module in analysis.results.sections if hasattr(module, "terminal")]
    own = next(filter(None, (module.terminal(analysis) for module in sections)), None)
    table = own if own and own.rows else risk_table(analysis, analysis.risks)
    lines = _lines(table)
    too_large = len(table.rows) > _ROWS or len(lines[0]) > _WIDTH
    if too_large and table is not own and analysis.standings:
        table = overall_table(analysis)
        lines = _lines(table)
    if len(table.rows) > _ROWS:
        lines.append(f"({text.count(len(table.rows) - _ROWS, 'more row')} in the report)")
    notes = [table.full_caption.replace("Bold:", "Starred:")]
    notes += [finding.claim for finding in troubles.findings(analysis)]
    wrapped = [textwrap.fill(text.one_line(note), _WIDTH) for note in notes]
    return "\n".join([*lines, "", *wrapped]).translate(_ASCII)


def _lines(table: Exhibit) -> list[str]:
    rows = [table.header, *(["*" * c.bold + c.text for c in row] for row in table.rows[:_ROWS])]
    rows = [[text.one_line(words, 40).translate(_ASCII) for words in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    aligns = [str.rjust if numeric else str.ljust for numeric in table.numeric]
    return [
        "  ".join(align(x, w) for align, x, w in zip(aligns, row, widths, strict=True)).rstrip()
        for row in rows
    ]
