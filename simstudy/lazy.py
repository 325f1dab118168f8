"""A package's public classes, each imported on first use."""

import sys
from collections.abc import Callable, Iterable
from pkgutil import resolve_name
from typing import Any


def exports(
    package: str, paths: Iterable[str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a package that offers each "module:name" by its name."""
    public = {path.partition(":")[2]: path for path in paths}

    def find(name: str) -> Any:
        if name not in public:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve_name(public[name])

    return find, lambda: sorted({*vars(sys.modules[package]), *public})
