"""Tables for LaTeX. They need booktabs, and longtable if they outgrow a page."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache

from simstudy.report import text
from simstudy.report.table import INTERVAL_HEADER, Table, TableCell

_PAGE_ROWS = 42
_PAGE_WIDTH = 105
"""A line of 16 cm, in digits of \\footnotesize."""
_PARAGRAPH_WIDTH = 36
"""Longer text is set as a paragraph of this width, 5.5 cm."""

_SPECIAL = {
    **{c: f"\\{c}" for c in "&%#_{}"},
    # In braces, these cannot be read as arguments of the \\ above them, or join into ligatures.
    **{c: f"{{{c}}}" for c in "[]*`"},
    **{c: f"${c}$" for c in "<>|"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "$": r"$\$$",  # The text dollar is a bitmap font in small installations.
    '"': r"\texttt{\char34}",
    text.MINUS: "$-$",
    text.NONE: "--",
    "∞": r"$\infty$",
    "…": r"\dots{}",
}
_BETWEEN_DASHES = re.compile("(?<=-)(?=-)")
_GREEK = re.compile(r"GREEK SMALL LETTER (?!OMICRON)(\w+)")
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0308\u030a\u030c\u0327]")


@cache
def _character(c: str) -> str:
    """What prints this character."""
    if c in _SPECIAL or c.isascii():
        return _SPECIAL.get(c, c)
    if "\u03b1" <= c <= "\u03c9" and (greek := _GREEK.fullmatch(unicodedata.name(c))):
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    if c in "ßæÆøØœŒłŁ" or (c < "\u017f" and _ACCENTED.fullmatch(unicodedata.normalize("NFD", c))):
        return c
    # pdfLaTeX stops at a character that it has no glyph for; XeLaTeX and LuaLaTeX do not.
    return rf"\ifdefined\Umathchar {c}\else(U+{ord(c):04X})\fi{{}}"


def escape(words: str) -> str:
    # Empty braces between hyphens keep LaTeX from joining them into a dash.
    runs = _BETWEEN_DASHES.split(text.one_line(words))
    return "{}".join("".join(map(_character, run)) for run in runs)


def _cell(cell: TableCell) -> str:
    words = escape(cell.text)
    if cell.value is not None:  # An interval never starts a row, so its brackets are safe.
        words = words.replace("{[}", "[").replace("{]}", "]")
    return rf"\textbf{{{words}}}" if cell.bold else words


def _width(words: str) -> float:
    """Roughly, in widths of a digit."""
    return sum(map(_character_width, words))


def _character_width(c: str) -> float:
    if c in " .,()[]-il":
        return 0.65
    if c.islower():
        return 1.1
    return 1 if c.isdigit() else 1.55


def _blocks(table: Table, widths: Sequence[float]) -> list[list[int]]:
    """Cut the columns into blocks that fit the page, each with the key columns."""
    keys = list(range(table.key_columns))
    groups: list[list[int]] = []
    for column in range(table.key_columns, len(widths)):
        # An interval stays beside its estimate.
        if table.header[column] != INTERVAL_HEADER or not groups:
            groups.append([])
        groups[-1].append(column)
    blocks = [keys + groups[0]]
    for group in groups[1:]:
        if sum(widths[j] + 2 for j in blocks[-1] + group) > _PAGE_WIDTH:
            blocks.append(keys.copy())
        blocks[-1] += group
    return blocks


def _environment(table: Table, columns: Sequence[int], layout: str, caption: str) -> str:
    """Some columns as one table: a float if it fits on a page, and else a longtable."""
    # A key column whose title is one letter, such as n, is a symbol.
    titles = [
        f"${title}$" if j < table.key_columns and re.fullmatch("[A-Za-z]", title) else escape(title)
        for j, title in enumerate(table.header)
    ]
    head = ["\\toprule", " & ".join(titles[j] for j in columns) + r" \\", "\\midrule"]
    body = []
    for i, row in enumerate(table.rows):
        space = "\\addlinespace\n" if table.starts_group(i) else ""
        body.append(space + " & ".join(_cell(row[j]) for j in columns) + r" \\")
    style = r"\footnotesize\setlength{\tabcolsep}{4pt}"
    if len(body) <= _PAGE_ROWS:
        lines = [r"\begin{table}[!htbp]", r"\centering", caption, r"\medskip" + style]
        lines += [rf"\begin{{tabular}}{{{layout}}}", *head, *body, r"\bottomrule"]
        lines += [r"\end{tabular}", r"\end{table}"]
    else:
        lines = [r"\begingroup\setlength{\LTcapwidth}{\linewidth}" + style]
        lines += [rf"\begin{{longtable}}{{{layout}}}", caption + r" \\"]
        lines += [*head, r"\endfirsthead", *head, r"\endhead", r"\bottomrule", r"\endfoot", *body]
        lines += [r"\end{longtable}", r"\endgroup"]
    return "\n".join(lines) + "\n"


def render(table: Table) -> str:
    """The table, cut into several if it is wider than the page."""
    widths, layouts = [], []
    for j, (title, numeric) in enumerate(zip(table.header, table.numeric, strict=True)):
        width = max(map(_width, {title, *(row[j].text for row in table.rows)}))
        if width > _PARAGRAPH_WIDTH:
            layouts.append("p{5.5cm}")
        else:
            layouts.append("r" if numeric else "l")
        widths.append(min(width, _PARAGRAPH_WIDTH))
    first = rf"\caption{{{escape(table.full_caption)}}}\label{{tab:{table.name}}}"
    later = rf"\caption{{{escape(table.title)}, continued from Table~\ref{{tab:{table.name}}}.}}"
    environments = []
    for i, block in enumerate(_blocks(table, widths)):
        layout = "".join(layouts[j] for j in block)
        environments.append(_environment(table, block, layout, later if i else first))
    return "\n".join(environments)


def document(tables: Sequence[Table]) -> str:
    """A document that shows all the tables."""
    inputs = "".join(f"\\input{{{table.name}}}\n\\clearpage\n" for table in tables)
    return (
        "\\documentclass[a4paper]{article}\n\\usepackage[textwidth=16cm,textheight=24cm]{geometry}\n"
        f"\\usepackage{{booktabs,longtable}}\n\\begin{{document}}\n{inputs}\\end{{document}}\n"
    )
