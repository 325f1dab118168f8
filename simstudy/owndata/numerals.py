"""Numbers as people write them: with a decimal point or comma, and perhaps grouped digits."""

import re
from collections.abc import Sequence

import numpy as np

from simstudy.contracts import Array

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?", "."}
_MINUS = "\N{MINUS SIGN}"
_GROUPERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


def _pattern(mark: str, grouper: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouper}{_GROUPERS}]\d{{3}})+)"
    sign = f"[-+{_MINUS}]?"
    return re.compile(rf"{sign}(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE]{sign}\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {
    mark: str.maketrans({mark: ".", _MINUS: "-"} | dict.fromkeys(grouper + _GROUPERS))
    for mark, grouper in (".,", ",.")
}


def decimal_marks(cell: str) -> list[str]:
    """The decimal marks under which a cell is a number: none, one, or both as for 12 and 1,234."""
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell.strip())]


def parse(cells: Sequence[str], mark: str) -> Array:
    """Read cells as floats; one that is no number gives NaN."""
    try:
        if mark == ".":
            return np.array(cells, dtype=np.float64)
        if "." not in "".join(cells):
            return np.array([cell.replace(",", ".") for cell in cells], dtype=np.float64)
    except ValueError:
        pass  # grouped digits or a bad cell: look at each
    valid, plain = _PATTERNS[mark].fullmatch, _PLAIN[mark]
    stripped = map(str.strip, cells)
    return np.array([float(cell.translate(plain)) if valid(cell) else np.nan for cell in stripped])
