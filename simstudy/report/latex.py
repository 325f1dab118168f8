"""Tables for LaTeX. They need booktabs, and longtable if they outgrow a page."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache

from simstudy.report import text
from simstudy.report.section import Entry, Exhibit
from simstudy.report.tables import INTERVAL

_PAGE_ROWS = 42
_PAGE_WIDTH = 105
"""A line of 16 cm, in digits of \\footnotesize."""
_PARAGRAPH = 36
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
    if c in _SPECIAL or c.isascii():
        return _SPECIAL.get(c, c)
    if "\u03b1" <= c <= "\u03c9" and (greek := _GREEK.fullmatch(unicodedata.name(c))):
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    if c in "ßæÆøØœŒłŁ" or (c < "\u017f" and _ACCENTED.fullmatch(unicodedata.normalize("NFD", c))):
        return c
    # pdfLaTeX stops at a character that it has no glyph for; XeLaTeX and LuaLaTeX do not.
    return rf"\ifdefined\Umathchar {c}\else(U+{ord(c):04X})\fi{{}}"


def escape(words: str) -> str:
    runs = _BETWEEN_DASHES.split(text.one_line(words))
    return "{}".join("".join(map(_character, run)) for run in runs)


def _cell(cell: Entry) -> str:
    words = escape(cell.text)
    if cell.value is not None:
        words = words.replace("{[}", "[").replace("{]}", "]")
    return rf"\textbf{{{words}}}" if cell.bold else words


def _width(words: str) -> float:
    """Roughly, in digits."""
    return sum(
        0.65 if c in " .,()[]-il" else 1.1 if c.islower() else 1 if c.isdigit() else 1.55
        for c in words
    )


def _blocks(table: Exhibit, widths: Sequence[float]) -> list[list[int]]:
    """Cut the columns into blocks that fit the page, each with the key columns."""
    keys = list(range(table.keys))
    groups: list[list[int]] = []
    for column in range(table.keys, len(widths)):
        # An interval stays beside its estimate.
        if table.header[column] != INTERVAL or not groups:
            groups.append([])
        groups[-1].append(column)
    blocks = [keys + groups[0]]
    for group in groups[1:]:
        if sum(widths[j] + 2 for j in blocks[-1] + group) > _PAGE_WIDTH:
            blocks.append(keys.copy())
        blocks[-1] += group
    return blocks


def _environment(table: Exhibit, columns: Sequence[int], layout: str, caption: str) -> str:
    titles = [
        f"${x}$" if j < table.keys and re.fullmatch("[A-Za-z]", x) else escape(x)
        for j, x in enumerate(table.header)
    ]
    head = ["\\toprule", " & ".join(titles[j] for j in columns) + r" \\", "\\midrule"]
    body = [
        "\\addlinespace\n" * table.starts_group(i)
        + " & ".join(_cell(row[j]) for j in columns)
        + r" \\"
        for i, row in enumerate(table.rows)
    ]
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


def render(table: Exhibit) -> str:
    columns = zip(table.header, *([cell.text for cell in row] for row in table.rows), strict=True)
    lengths = [max(map(_width, set(column))) for column in columns]
    layouts = [
        "p{5.5cm}" if length > _PARAGRAPH else "r" if numeric else "l"
        for length, numeric in zip(lengths, table.numeric, strict=True)
    ]
    first = rf"\caption{{{escape(table.full_caption)}}}\label{{tab:{table.name}}}"
    later = rf"\caption{{{escape(table.title)}, continued from Table~\ref{{tab:{table.name}}}.}}"
    return "\n".join(
        _environment(table, block, "".join(layouts[j] for j in block), later if i else first)
        for i, block in enumerate(_blocks(table, [min(n, _PARAGRAPH) for n in lengths]))
    )


def document(tables: Sequence[Exhibit]) -> str:
    """A document that shows all the tables."""
    inputs = "".join(f"\\input{{{table.name}}}\n\\clearpage\n" for table in tables)
    return (
        "\\documentclass[a4paper]{article}\n\\usepackage[textwidth=16cm,textheight=24cm]{geometry}\n"
        f"\\usepackage{{booktabs,longtable}}\n\\begin{{document}}\n{inputs}\\end{{document}}\n"
    )
