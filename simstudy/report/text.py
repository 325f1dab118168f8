"""Formats numbers, lists and config values as text."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

NONE = "\N{EN DASH}"
"""Stands for a missing number."""
MINUS = "\N{MINUS SIGN}"

_Element = TypeVar("_Element")


def _magnitude(x: float, digits: int) -> int:
    """The power of ten of x, once it is rounded to so many digits."""
    return int(f"{x:.{digits - 1}e}".partition("e")[2])


def number(x: Any, digits: int = 3) -> str:
    """So many significant digits, trailing zeros included; whole numbers are not rounded."""
    x = float(x)
    if math.isnan(x):
        return NONE
    if math.isinf(x):
        return "∞" if x > 0 else f"{MINUS}∞"
    if x == 0:
        return "0"
    power = _magnitude(x, digits)
    if -5 < power < 6:
        return decimal(x, max(0, digits - 1 - power))
    return f"{x / 10.0**power:.{digits - 1}f}e{power}".replace("-", MINUS)


def decimal(x: Any, decimals: int) -> str:
    return NONE if math.isnan(x) else f"{float(x):z.{decimals}f}".replace("-", MINUS)


def with_error(value: float, se: float) -> str:
    """A value and its standard error, with equally many decimals: enough to show the error."""
    if not (math.isfinite(value) and math.isfinite(se)):
        return number(value)
    if value == 0 or se == 0:
        return f"{number(value)} ({number(se, 2)})"
    power = _magnitude(value, 3)
    digits = max(3, power - _magnitude(se, 1) + 1)
    if digits > 5 or not -5 < power < 6:
        return f"{number(value)} ({number(se, 2)})"
    decimals = max(0, digits - 1 - power)
    return f"{decimal(value, decimals)} ({decimal(se, decimals)})"


def bounds(low: Any, high: Any, decimals: int | None = None) -> str:
    """An interval, to three significant digits or to so many decimals."""
    if math.isnan(low) or math.isnan(high):
        return NONE
    ends = (number(x) if decimals is None else decimal(x, decimals) for x in (low, high))
    return f"[{', '.join(ends)}]"


def percent(part: float, whole: float) -> str:
    """A share that reads 0% or 100% only if it is exactly that."""
    share = 100 * part / whole
    if 0 < share < 1:
        return "<1%"
    if 99 < share < 100:
        return ">99%"
    return f"{share:.0f}%"


def count(n: Any, noun: str) -> str:
    """As in `1 fit` and `2,000 fits`."""
    return f"{int(n):,} {noun}{'' if n == 1 else 's'}"


def distinct(items: Iterable[_Element]) -> list[_Element]:
    """The items in their order, without repeats."""
    return list(dict.fromkeys(items))


def listing(
    items: Sequence[Any], limit: int = 8, conjunction: str = "and", separator: str = ","
) -> str:
    """As in `a, b and c`. A list much longer than `limit` ends as in `and 3 more`."""
    words = [str(item) for item in items]
    if len(words) > limit + 1:
        words = [*words[:limit], f"{len(words) - limit} more"]
    if len(words) <= 1:
        return "".join(words)
    return f"{separator} ".join(words[:-1]) + f" {conjunction} {words[-1]}"


def share(part: int, whole: int, noun: str) -> str:
    """As in `2 of 5 fits`, `all 5 fits` and `the only fit`."""
    if part == whole:
        return f"the only {noun}" if whole == 1 else f"all {count(whole, noun)}"
    return f"{part:,} of {count(whole, noun)}"


def span(values: Any, form: Callable[[Any], str] = number) -> str:
    """From the least value to the greatest, NaN aside."""
    known = [x for x in values if not math.isnan(x)]
    return " to ".join(distinct([form(min(known)), form(max(known))]))


def inline(value: Any) -> str:
    """A value of the config, much as one would write it there."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    return value if isinstance(value, str) else json.dumps(value)


def one_line(label: str, limit: int | None = None) -> str:
    """Text without line breaks or control characters; if too long, it loses its middle."""
    line = " ".join("".join(c if c.isprintable() else " " for c in label).split())
    if limit is None or len(line) <= limit:
        return line
    tail = limit // 2
    return f"{line[: limit - 1 - tail]}…{line[len(line) - tail :]}"


def sentence(words: str) -> str:
    """The words with a capital first letter, and the others as they are."""
    return words[:1].upper() + words[1:]
