"""Digests of the files and environment variables on which results depend."""

import ast
import glob
import hashlib
import os
import re
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path

from simstudy.files import digest

ABSENT = "absent"
"""The digest of a file or a variable that does not exist."""

_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")


def of_file(path: str) -> str:
    """A Python file counts by its syntax tree, and any other by its bytes."""
    try:
        if path.endswith(".py"):
            return of_source(Path(path).read_bytes())
        if not Path(path).is_file():
            return ABSENT
        return (digest(Path(path)) or ABSENT)[:32]
    except OSError:
        return ABSENT


@lru_cache(maxsize=4096)
def of_source(source: str | bytes) -> str:
    """The same for two sources that differ only in comments, layout and line ends."""
    try:
        text = source if isinstance(source, str) else decode_source(source)
        return _of_text(ast.unparse(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return _of_text(repr(source))


def of_input(pattern: str, base: Path, output: Path) -> str:
    """The digest of one item of a config's `inputs`: a variable, or the files that it matches."""
    if name := variable_name(pattern):
        return _of_text(os.environ[name]) if name in os.environ else ABSENT
    files = files_of_input(pattern, base, output)
    listing = [(os.path.relpath(path, base), of_file(str(path))) for path in files]
    return _of_text(repr(listing)) if listing else ABSENT


def variable_name(pattern: str) -> str | None:
    """The NAME of an input that is written `$NAME`."""
    match = _VARIABLE.fullmatch(pattern)
    return match and (match[1] or match[2])


def files_of_input(pattern: str, base: Path, output: Path) -> list[Path]:
    """The files that a path or a glob matches from `base`, and all those in a folder that it does.

    Files in the study's `output` folder and Python's bytecode are left out.
    """
    expanded = Path(os.path.expandvars(pattern)).expanduser()
    if (base / expanded).exists():
        matches = [base / expanded]
    else:
        names = glob.glob(str(expanded), root_dir=base, recursive=True)  # noqa: PTH207
        matches = [base / name for name in names]
    inside = [  # unlike pathlib, glob follows links to folders
        match / name
        for match in matches
        for name in glob.glob("**", root_dir=match, recursive=True, include_hidden=True)  # noqa: PTH207
    ]
    paths = {Path(os.path.normpath(path)) for path in (*matches, *inside) if path.is_file()}
    return sorted(
        path
        for path in paths
        if "__pycache__" not in path.parts and not path.is_relative_to(output)
    )


def _of_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
