"""An output folder: whose it is, who may write to it now, and what must be kept."""

import fcntl
import hashlib
import itertools
import json
import os
import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from simstudy.errors import InputError
from simstudy.report import files as report_files
from simstudy.runner import resources, tables
from simstudy.runner.plan import Plan
from simstudy.runner.store import Store, write_atomically

FORMAT = 1

_LIBRARIES = ["simstudy", "numpy", "scipy", "numba", "scikit-learn", "tensorflow", "tf-keras"]
_LIBRARIES += ["tensorflow-model-optimization", "pyvinecopulib"]
_REPORT = ("report.html", "figures", "tables", report_files.RECORD)
_CLUTTER = {".DS_Store", ".gitkeep", "Thumbs.db", "lost+found"}


class Folder:
    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self.path, self.warn = path, warn
        self._private = path / "store"
        self._lock = self._private / "simstudy.lock"
        self._plan = self._private / "plan.json"
        self._receipt = self._private / "tables.json"
        self.packs = self._private / "packs"

    def is_ours(self) -> bool:
        """Whether simstudy made this folder. One of a newer format is refused."""
        described = _read_json(self.path / "study.json")
        formats = [_read_json(self._private / "format.json").get("format"), described.get("format")]
        if (newest := max([0, *(f for f in formats if isinstance(f, int))])) > FORMAT:
            raise InputError(
                f"{self.path} is in format {newest}, and this simstudy reads up to format "
                f"{FORMAT}; upgrade simstudy"
            )
        return self._lock.exists() or described.keys() >= {"format", "config", "versions"}

    def require_study(self) -> None:
        if not self.is_ours():
            what = "holds no study" if self.path.is_dir() else "is not a folder"
            raise InputError(f"{self.path} {what}; give the output folder of `simstudy run`")

    def require_usable(self) -> None:
        """Refuse a folder that a run should not, or could not, write to. Changes nothing."""
        remedy = "choose another with --output"
        try:
            nearest = next(path for path in (self.path, *self.path.parents) if path.exists())
            if not nearest.is_dir():
                raise InputError(f"{nearest} is a file, so it cannot hold the output; {remedy}")
            found = {path.name for path in self.path.glob("*")} - _CLUTTER
            if "store" in found and self._private.is_dir() and not any(self._private.iterdir()):
                found.remove("store")  # another shard has only just begun
            if found and not self.is_ours():
                raise InputError(f"{self.path} holds other files, such as {min(found)}; {remedy}")
            if not os.access(nearest, os.W_OK | os.X_OK):
                raise InputError(f"{nearest} cannot be written; {remedy}")
        except OSError as error:
            raise InputError(f"{self.path} cannot be used: {error.strerror}; {remedy}") from None

    def stored_plan(self) -> Plan | None:
        """The plan of the latest run; None if there is no store, as in a fresh clone."""
        try:
            return TypeAdapter(Plan).validate_json(self._plan.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValidationError:
            self.warn(f"{self._plan} is damaged; a run of the study writes it again.")
            return None

    def open_store(self) -> Store:
        store = Store(self.packs)
        for path in store.damaged:
            self.warn(f"{path} is damaged; a run computes again what it held.")
        return store

    @contextmanager
    def claim(self, plan: Plan) -> Iterator[Store]:
        """Hold the folder for one study. Other runs of the same study, such as shards, may join."""
        self.require_usable()
        try:
            self._private.mkdir(parents=True, exist_ok=True)
            lock = self._lock.open("a+b")
        except OSError as error:
            raise InputError(f"{self.path} cannot be written: {error.strerror}") from None
        with lock:
            alone = _try_lock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if alone:
                store = self.open_store()
                self._install(plan, store)
            _try_lock(lock, fcntl.LOCK_SH)
            holder = _read_json(self._private / "format.json").get("study")
            if holder != plan.identity:
                raise InputError(
                    f"{self.path} is in use by a run of another config; "
                    "wait for it to end, or choose another folder with --output"
                )
            yield store if alone else self.open_store()

    def _install(self, plan: Plan, store: Store) -> None:
        marker = self._private / "format.json"
        if not self._tables_are_rebuildable(store):
            self._move_tables_aside()
        elif _read_json(marker).get("study") != plan.identity:
            # The old numbers stay in the store, but must not stand beside the new settings.
            for name in tables.NAMES:
                (self.path / name).unlink(missing_ok=True)
            if (self.path / report_files.RECORD).exists():
                report_files.replace(self.path, "", {})
        store.set_damaged_aside()
        _update(self._private / ".gitignore", b"*\n")
        _update(self._plan, TypeAdapter(Plan).dump_json(plan))
        if _read_json(self.path / "study.json").get("config") != plan.config:
            self.describe(plan)
        _update(marker, _json({"format": FORMAT, "study": plan.identity}))

    def describe(self, plan: Plan) -> None:
        """Write study.json, with the versions and hardware of this machine."""
        _update(self.path / "study.json", _json(_description(plan)))

    def _tables_are_rebuildable(self, store: Store) -> bool:
        """Whether errors.csv, if there is one, was made from packs that the store still has."""
        errors = self.path / "errors.csv"
        if not errors.exists():
            return True
        receipt = _read_json(self._receipt)
        ours = _hash(errors.read_bytes()) in receipt.get("errors", [])
        return ours and store.packs.issuperset(receipt["packs"])

    def _move_tables_aside(self) -> None:
        candidates = (self.path / "previous" / str(number) for number in itertools.count(1))
        aside = next(path for path in candidates if not path.exists())
        aside.mkdir(parents=True)
        with suppress(FileNotFoundError):
            shutil.copy(self.path / "study.json", aside)
        for name in (*_REPORT, *reversed(tables.NAMES)):
            with suppress(FileNotFoundError):
                (self.path / name).rename(aside / name)
        self.warn(f"The store cannot rebuild the tables that were here; they are now in {aside}.")

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """Make runs that share the folder take turns with its tables and report."""
        with (self._private / "tables.lock").open("a+b") as lock:
            _try_lock(lock, fcntl.LOCK_EX)
            yield

    def write_tables(self, built: tables.Tables) -> None:
        files = built.files()
        # The receipt comes first and names the old table too, so that a kill in between is safe.
        hashes = [_hash(files["errors.csv"]), *_read_json(self._receipt).get("errors", [])]
        receipt = {"errors": [*dict.fromkeys(hashes)][:4], "packs": sorted(built.store.packs)}
        _update(self._receipt, _json(receipt))
        for name, content in files.items():
            _update(self.path / name, content)


def _try_lock(file: Any, mode: int) -> bool:
    """False only if another process is in the way. Some cluster file systems have no locks."""
    try:
        fcntl.flock(file, mode)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def _description(plan: Plan) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    hardware = {
        "processor": resources.processor(),
        "cpus": resources.cpus(),
        "memory_gib": round(resources.memory() / 2**30, 1),
        "system": f"{platform.system()} {platform.machine()}",
    }
    return {"format": FORMAT, "config": plan.config, "versions": versions, "hardware": hardware}


def _read_json(path: Path) -> dict[str, Any]:
    """A JSON mapping; empty if the file is absent or is anything else."""
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return data if isinstance(data, dict) else {}


def _json(data: Any) -> bytes:
    return (json.dumps(data, indent=2, ensure_ascii=False) + "\n").encode()


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _update(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        write_atomically(path, content)
