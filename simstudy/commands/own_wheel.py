"""Packs the running simstudy as a wheel, so that an archive can be installed on its own."""

import hashlib
import io
from base64 import urlsafe_b64encode
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

_PACKAGE = Path(__file__).parents[1]
_WHEEL = "Wheel-Version: 1.0\nGenerator: simstudy\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def version() -> str:
    return metadata.version("simstudy")


def build() -> tuple[str, bytes]:
    """Its file name and its content."""
    installed, info = metadata.distribution("simstudy"), f"simstudy-{version()}.dist-info"
    paths = (path for path in sorted(_PACKAGE.rglob("*")) if "__pycache__" not in path.parts)
    contents = {
        path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes()
        for path in paths
        if path.is_file()
    }
    for name in ("METADATA", "entry_points.txt"):
        contents[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    contents[f"{info}/WHEEL"] = _WHEEL.encode()
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in contents.items()]
    contents[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    with ZipFile(wheel := io.BytesIO(), "w", ZIP_DEFLATED) as zipped:
        for name, data in contents.items():
            zipped.writestr(name, data)
    return f"simstudy-{version()}-py3-none-any.whl", wheel.getvalue()


def _digest(data: bytes) -> str:
    return urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
