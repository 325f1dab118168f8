"""The few lines of plain text that end a run."""

import textwrap
from dataclasses import replace

from simstudy.report import text, troubles
from simstudy.report.section import Exhibit, gather
from simstudy.report.tables import overall_table, risk_table
from simstudy.results.analysis import Analysis

_ROWS = 16
_WIDTH = 100
_ASCII = str.maketrans({text.MINUS: "-", text.NONE: "-", "∞": "inf", "…": "~"})


def digest(analysis: Analysis) -> str:
    """The sections' tables and warnings, or else one table of risks; then what went wrong."""
    sections = [module for module in analysis.results.sections if hasattr(module, "terminal")]
    tables = [table for table in gather("terminal", [], sections, analysis) if table.rows]
    claims = [f.claim for f in gather("findings", [], sections, analysis) if f.warning]
    claims += [finding.claim for finding in troubles.findings(analysis)]
    blocks = map(_block, [*map(_keeping_bold, tables)] or [_risks(analysis)])
    return "\n".join(["\n\n".join(blocks), *map(_wrapped, claims)]).translate(_ASCII)


def _risks(analysis: Analysis) -> Exhibit:
    """The risks if they fit on a screen, and else the overall comparison."""
    table = risk_table(analysis, analysis.risks)
    too_large = len(table.rows) > _ROWS or len(_lines(table)[0]) > _WIDTH
    return overall_table(analysis) if too_large and analysis.standings else table


def _keeping_bold(table: Exhibit) -> Exhibit:
    """Move to the end, where they are cut, only rows without a bold entry."""
    order = sorted(range(len(table.rows)), key=lambda i: not any(e.bold for e in table.rows[i]))
    return replace(table, rows=[table.rows[i] for i in sorted(order[:_ROWS]) + order[_ROWS:]])


def _block(table: Exhibit) -> str:
    lines = _lines(table)
    if len(table.rows) > _ROWS:
        lines.append(f"({text.count(len(table.rows) - _ROWS, 'more row')} in the report)")
    return "\n".join([*lines, "", _wrapped(table.full_caption.replace("Bold:", "Starred:"))])


def _wrapped(note: str) -> str:
    return textwrap.fill(text.one_line(note), _WIDTH)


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
