"""Writes files so that nothing is lost: whole or not at all, and never over what is not ours."""

import hashlib
import itertools
import json
import os
import secrets
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

Json = dict[str, Any]


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Readers see the old file or the whole new one, also after a crash or on a full disk."""
    temporary = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def digest(path: Path) -> str | None:
    """A file's SHA-256; None if there is no such file."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None


def has_digest(path: Path, expected: Collection[str]) -> bool:
    """Whether a file's SHA-256 starts with one of these, if need be with its line ends put back.

    Git may check text files out with Windows' line ends.
    """
    if (found := digest(path)) is None:
        return False
    if found.startswith(tuple(expected)):
        return True
    restored = hashlib.sha256()
    with path.open("rb") as file:
        for line in file:
            restored.update(line.replace(b"\r\n", b"\n"))
    return restored.hexdigest().startswith(tuple(expected))


def update(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        write_atomically(path, content)


def read_json(path: Path) -> Json:
    """A JSON mapping; empty if the file is absent or is anything else."""
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return data if isinstance(data, dict) else {}


def as_json(data: Any) -> bytes:
    return (json.dumps(data, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def is_inside(name: str) -> bool:
    """Whether a path from a list that anyone may have written stays below its folder."""
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def signed(image: bytes) -> bytes:
    """Append the image's digest. Readers of PNG and PDF pass over it; in SVG it is a comment."""
    return image + f"\n<!-- simstudy {hashlib.sha256(image).hexdigest()[:16]} -->\n".encode()


def is_own_plot(path: Path) -> bool:
    """Whether a file is empty, or a signed image that nobody has changed."""
    content = path.read_bytes() if path.is_file() and os.access(path, os.R_OK) else b"?"
    return content in (b"", signed(content[: -len(signed(b""))]))


def set_aside(folder: Path, names: Sequence[str], copies: Sequence[str] = ()) -> Path | None:
    """Move `names` to a new `previous/N`, with copies of the files `copies`; None if none exists.

    Processes that do so at once need no lock. They all find the same last file, which moves last,
    and so they all use the folder that one of them has marked for it.
    """
    for name in reversed(names):
        with suppress(FileNotFoundError):
            last = (folder / name).stat()
            break
    else:
        return None
    mark = f".moved-{last.st_ino}-{last.st_mtime_ns}"
    draft = folder / "previous" / f".{secrets.token_hex(8)}.part"
    (draft / mark).mkdir(parents=True)
    for name in copies:
        with suppress(FileNotFoundError):
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / name, draft / name)
    for number in itertools.count(1):
        aside = draft.with_name(str(number))
        try:
            draft.rename(aside)
        except OSError:
            if not aside.exists():
                raise
        if (aside / mark).exists():
            break
    shutil.rmtree(draft, ignore_errors=True)
    for name in names:
        with suppress(FileNotFoundError):
            (folder / name).stat()
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).rename(aside / name)
    return aside
