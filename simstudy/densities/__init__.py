"""Density estimation: the kind of study, its truths and its methods."""

from pkgutil import resolve_name
from typing import Any

from simstudy.densities.methods import BUILTIN

_PUBLIC = {path.partition(":")[2]: path for path in BUILTIN.values()}


def __getattr__(name: str) -> Any:
    """Import a built-in method's class on first use."""
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(_PUBLIC[name])


def __dir__() -> list[str]:
    return sorted([*globals(), *_PUBLIC])
