"""Tells the files of installed libraries, and of simstudy, from a user's own."""

import sysconfig
from pathlib import Path

SIMSTUDY = f"{Path(__file__).parents[1]}/"
_LIBRARIES = tuple(
    f"{sysconfig.get_path(name)}/" for name in ("stdlib", "platstdlib", "purelib", "platlib")
)


def is_installed(path: str) -> bool:
    """Whether a file is Python's own, or lies where pip puts released libraries."""
    return path.startswith(_LIBRARIES) or "/site-packages/" in path or "/dist-packages/" in path
