"""checksums.sha256, by which an edit to a table, to study.json or to the source is noticed."""

from collections.abc import Mapping
from pathlib import Path

from simstudy import files

NAME = "checksums.sha256"


def render(digests: Mapping[str, str]) -> bytes:
    """In the form that `sha256sum --check` reads."""
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(digests.items())).encode()


def read(folder: Path) -> dict[str, str]:
    """The digest of each listed file; empty if the folder has no checksums."""
    path = folder / NAME
    lines = path.read_text(errors="replace").splitlines() if path.is_file() else []
    listed = {name: digest for digest, _, name in (line.partition("  ") for line in lines)}
    return {name: digest for name, digest in listed.items() if name and files.is_inside(name)}


def edited(folder: Path) -> list[str]:
    """The listed files that are missing, or are not what the run wrote."""
    listed = read(folder).items()
    return [name for name, digest in listed if not files.has_digest(folder / name, [digest])]
