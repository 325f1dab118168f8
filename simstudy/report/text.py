"""Numbers, lists and options in words."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

NONE = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"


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


def decimal(x: Any, places: int) -> str:
    return NONE if math.isnan(x) else f"{float(x):z.{places}f}".replace("-", MINUS)


def with_error(value: float, se: float) -> str:
    """A value and its standard error, to the same place, and far enough for the error to show."""
    if not (math.isfinite(value) and math.isfinite(se)):
        return number(value)
    if value == 0 or se == 0:
        return f"{number(value)} ({number(se, 2)})"
    power = _magnitude(value, 3)
    digits = max(3, power - _magnitude(se, 1) + 1)
    if digits > 5 or not -5 < power < 6:
        return f"{number(value)} ({number(se, 2)})"
    places = max(0, digits - 1 - power)
    return f"{decimal(value, places)} ({decimal(se, places)})"


def bounds(low: Any, high: Any, places: int | None = None) -> str:
    """An interval, to three significant digits or to so many places."""
    if math.isnan(low) or math.isnan(high):
        return NONE
    ends = (number(x) if places is None else decimal(x, places) for x in (low, high))
    return f"[{', '.join(ends)}]"


def percent(part: float, whole: float) -> str:
    """A share that reads 0% or 100% only if it is exactly that."""
    share = 100 * part / whole
    return "<1%" if 0 < share < 1 else ">99%" if 99 < share < 100 else f"{share:.0f}%"


def count(n: Any, noun: str) -> str:
    return f"{int(n):,} {noun}{'' if n == 1 else 's'}"


def listing(items: Sequence[Any], limit: int = 8, joint: str = "and", separator: str = ",") -> str:
    words = [str(item) for item in items]
    if len(words) > limit + 1:
        words = [*words[:limit], f"{len(words) - limit} more"]
    return f" {joint} ".join(filter(None, [f"{separator} ".join(words[:-1]), *words[-1:]]))


def share(part: int, whole: int, noun: str) -> str:
    if part == whole:
        return f"the only {noun}" if whole == 1 else f"all {count(whole, noun)}"
    return f"{part:,} of {count(whole, noun)}"


def span(values: Any, form: Callable[[Any], str] = number) -> str:
    """From the least value to the greatest, NaN aside."""
    known = [x for x in values if not math.isnan(x)]
    return " to ".join(dict.fromkeys(map(form, (min(known), max(known)))))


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
