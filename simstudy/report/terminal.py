"""The few lines of plain text that end a run."""

import textwrap
from dataclasses import replace

from simstudy.report import text, warnings
from simstudy.report.risk_tables import overall_table, risk_table
from simstudy.report.section import collect
from simstudy.report.table import Table
from simstudy.results.analysis import Analysis

_MAX_ROWS = 16
_WIDTH = 100
_MAX_CELL_WIDTH = 40
_ASCII = str.maketrans({text.MINUS: "-", text.NONE: "-", "∞": "inf", "…": "~"})


def render(analysis: Analysis) -> str:
    """The sections' tables, or else one table of risks; then the warnings."""
    sections = [module for module in analysis.results.sections if hasattr(module, "terminal")]
    tables = [
        _bold_rows_first(table)
        for table in collect("terminal", [], sections, analysis)
        if table.rows
    ]
    findings = [*collect("findings", [], sections, analysis), *warnings.findings(analysis)]
    blocks = [_with_caption(table) for table in tables or [_main_table(analysis)]]
    claims = [_wrapped(finding.claim) for finding in findings if finding.warning]
    return "\n".join(["\n\n".join(blocks), *claims]).translate(_ASCII)


def _main_table(analysis: Analysis) -> Table:
    """The risks if they fit on a screen, and else the overall comparison."""
    table = risk_table(analysis, analysis.risks)
    too_large = len(table.rows) > _MAX_ROWS or len(_lines(table)[0]) > _WIDTH
    return overall_table(analysis) if too_large and analysis.overall_ratios else table


def _bold_rows_first(table: Table) -> Table:
    """Let rows with a bold cell survive the cut to `_MAX_ROWS`. Those shown keep their order."""
    is_plain = [not any(cell.bold for cell in row) for row in table.rows]
    by_priority = sorted(range(len(table.rows)), key=is_plain.__getitem__)
    shown, cut = sorted(by_priority[:_MAX_ROWS]), by_priority[_MAX_ROWS:]
    return replace(table, rows=[table.rows[i] for i in shown + cut])


def _with_caption(table: Table) -> str:
    lines = _lines(table)
    if len(table.rows) > _MAX_ROWS:
        lines.append(f"({text.count(len(table.rows) - _MAX_ROWS, 'more row')} in the report)")
    return "\n".join([*lines, "", _wrapped(table.full_caption.replace("Bold:", "Starred:"))])


def _wrapped(paragraph: str) -> str:
    return textwrap.fill(text.one_line(paragraph), _WIDTH)


def _lines(table: Table) -> list[str]:
    rows = [table.header]
    for shown in table.rows[:_MAX_ROWS]:
        rows.append([f"*{cell.text}" if cell.bold else cell.text for cell in shown])
    rows = [[text.one_line(x, _MAX_CELL_WIDTH).translate(_ASCII) for x in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    aligns = [str.rjust if numeric else str.ljust for numeric in table.numeric]
    lines = []
    for row in rows:
        cells = [align(x, width) for align, x, width in zip(aligns, row, widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return lines
