"""An output folder: whose it is, who may write to it now, and what must be kept."""

import fcntl
import hashlib
import json
import math
import os
import platform
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from simstudy import files, machine
from simstudy.columns import COLUMNS, FORMAT, SETTING
from simstudy.commands.freshness.footprints import Judge
from simstudy.errors import InputError
from simstudy.plan.model import Plan
from simstudy.report import write as write_report
from simstudy.storage import report_files, source
from simstudy.storage.index import ResultIndex
from simstudy.storage.migrations import format1
from simstudy.storage.store import Store
from simstudy.storage.tables import Tables

CHECKSUMS = "checksums.sha256"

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
        self._old_plan = self._private / "plan-of-format-1.json"
        self._marker = self._private / "format.json"
        self._receipt = self._private / "tables.json"
        self.packs = self._private / "packs"
        self._damaged = False

    def is_ours(self) -> bool:
        """Whether simstudy made this folder. One of a newer format is refused."""
        described = _read_json(self.path / "study.json")
        formats = [_read_json(self._marker).get("format"), described.get("format")]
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

    def plan_of_format_1(self) -> Plan | None:
        """It has the source of the plug-ins that made the estimates of that format."""
        plan = self.stored_plan(self._old_plan if self._old_plan.exists() else None)
        return plan if plan and plan.format == 1 else None

    def stored_plan(self, path: Path | None = None) -> Plan | None:
        """The plan of the latest run; None if there is no store, as in a fresh clone."""
        try:
            plan = json.loads((path or self._plan).read_bytes())
            return _plans().validate_python(plan if "format" in plan else format1.plan(plan))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, LookupError, TypeError):
            if not (path or self._damaged):
                self.warn(f"{self._plan} is damaged; a run of the study writes it again.")
            self._damaged = True
            return None

    def open_store(self) -> Store:
        store = Store(self.packs)
        for path in store.damaged:
            self.warn(f"{path} is damaged; a run computes again what it held.")
        return store

    @contextmanager
    def claim(self, plan: Plan, store: Store) -> Iterator[None]:
        """Hold the folder for one study. Other runs of the same study, such as shards, may join."""
        with self._held() as lock:
            if alone := _try_lock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB):
                self._install(plan, store)
            _try_lock(lock, fcntl.LOCK_SH)
            store.refresh()
            if _read_json(self._marker).get("study") != plan.identity:
                raise InputError(
                    f"{self.path} is in use by a run of another config; "
                    "wait for it to end, or choose another folder with --output"
                )
            if not alone and (changed := _changes(self.stored_plan(), plan, store)):
                raise InputError(
                    f"{self.path} is in use by a run that began before {changed} changed; "
                    "stop it, or choose another folder with --output"
                )
            yield

    @contextmanager
    def visit(self) -> Iterator[None]:
        """Keep a run of another config out, while the folder's own study is written up."""
        with self._held() as lock:
            _try_lock(lock, fcntl.LOCK_SH)
            yield

    def _held(self) -> Any:
        self.require_usable()
        try:
            self._private.mkdir(parents=True, exist_ok=True)
            return self._lock.open("a+b")
        except OSError as error:
            raise InputError(f"{self.path} cannot be written: {error.strerror}") from None

    def _install(self, plan: Plan, store: Store) -> None:
        store.refresh()
        old = self.stored_plan()
        if old and old.format < plan.format:
            _update(self._old_plan, self._plan.read_bytes())
        if _read_json(self._marker).get("study") != plan.identity or _changes(old, plan, store):
            self.retire(store)
        elif not self._can_rebuild(store):
            self._set_aside(self._results())
        store.set_damaged_aside()
        _update(self._private / ".gitignore", b"*\n")
        _update(self._plan, _plans().dump_json(plan))
        if _read_json(self.path / "study.json").get("config") != plan.config:
            self.describe(plan)
        _update(self._marker, _json({"format": FORMAT, "study": plan.identity}))

    def retire(self, store: Store) -> None:
        """Old numbers stay in the store, but must not stand beside new settings or new code."""
        if self._can_rebuild(store) and not any(map(self._is_edited, self._tables())):
            self._set_aside(["export"], "What was exported belongs to the earlier results; it is")
            for name in self._tables():
                (self.path / name).unlink(missing_ok=True)
            if (self.path / report_files.RECORD).exists():
                report_files.replace(self.path, "", {})
        else:
            self._set_aside(["export", *self._results()])

    def _tables(self) -> list[str]:
        """errors.csv comes last."""
        names = {*(f"{name}.csv" for name in COLUMNS), *self._hashes()} - {*self._sources()}
        return sorted(names, key=lambda name: (name == "errors.csv", name))

    def _sources(self) -> list[str]:
        return [name for name in self._hashes() if name.startswith(f"{source.NAME}/")]

    def _results(self) -> list[str]:
        return [*_REPORT, CHECKSUMS, *self._tables()]

    def _hashes(self) -> dict[str, list[str]]:
        """The latest contents that simstudy has given each table, and each file of the source."""
        receipt = _read_json(self._receipt)
        found = receipt.get("tables", {"errors.csv": receipt.get("errors", [])})
        return {name: hashes for name, hashes in found.items() if _is_inside(name)}

    def _is_edited(self, name: str) -> bool:
        return files.digest(self.path / name) not in [None, *self._hashes().get(name, [])]

    def _can_rebuild(self, store: Store) -> bool:
        """Whether errors.csv, if there is one, was made from packs that the store still has."""
        packs = _read_json(self._receipt).get("packs")
        absent = not (self.path / "errors.csv").exists()
        return absent or (packs is not None and store.packs.issuperset(packs))

    def _set_aside(
        self, names: list[str], why: str = "The store cannot rebuild the tables here; they are"
    ) -> None:
        if aside := files.set_aside(self.path, names, ["study.json", source.NAME]):
            self.warn(f"{why} now in {aside}.")

    def describe(self, plan: Plan) -> None:
        """Write study.json, with the versions and hardware of this machine."""
        _update(self.path / "study.json", _json(_description(plan)))

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Runs that share the folder take turns with its files."""
        with (self._private / "tables.lock").open("a+b") as lock:
            _try_lock(lock, fcntl.LOCK_EX)
            yield

    def keep_source(self, contents: Mapping[str, bytes]) -> None:
        """Make `source/` hold these files in place of the earlier ones."""
        with self._turn():
            hashes = self._hashes()
            for name in set(self._sources()) - set(contents):
                if not self._is_edited(name):
                    (self.path / name).unlink(missing_ok=True)
                del hashes[name]
                _update(self._receipt, _json(_read_json(self._receipt) | {"tables": hashes}))
            for name, content in contents.items():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                self._write(name, [content])

    def source(self) -> dict[str, bytes]:
        present = (name for name in self._sources() if (self.path / name).is_file())
        return {name: (self.path / name).read_bytes() for name in present}

    def publish(
        self, ledger: ResultIndex, report: bool, jobs: int | None = None, **lead: Any
    ) -> Counter[str]:
        """Write the tables and the report, and count the fits by status."""
        with self._turn():
            ledger.store.refresh()
            if not self._can_rebuild(ledger.store):
                self._set_aside(self._results())
            tables = Tables(ledger)
            sums = {name: self._hashes()[name][0] for name in self._sources()}
            for name, pieces in tables.files():
                encoded = (piece.encode(errors="backslashreplace") for piece in pieces)
                sums[f"{name}.csv"] = self._write(f"{name}.csv", encoded, ledger.store)
            if ledger.plan.format == FORMAT:
                lines = (f"{digest}  {name}\n".encode() for name, digest in sorted(sums.items()))
                self._write(CHECKSUMS, lines)
                study = _read_json(self.path / "study.json") or _description(ledger.plan)
                study["environments"] = ledger.judge.environments()
                if ledger.plan.precision:
                    study["imprecise"] = list(_imprecise(ledger))
                _update(self.path / "study.json", _json(study))
            if report:
                write_report(self.path, jobs=jobs, warn=self.warn, **lead)
        return tables.counts

    def _write(self, name: str, pieces: Iterable[bytes], store: Store | None = None) -> str:
        """Write a file, note it in the receipt, and give its digest. `store` is what it is from."""
        path, digest = self.path / name, hashlib.sha256()
        with files.replacing(path) as file:
            for piece in pieces:
                digest.update(piece)
                file.write(piece)
            hashes, new, old = self._hashes(), digest.hexdigest(), files.digest(path)
            if old not in [None, new, *hashes.get(name, [])]:
                self._set_aside([name], f"{path} was edited; that version is")
            # The receipt comes first and names the old file too, so a kill in between is safe.
            hashes[name] = [*dict.fromkeys([new, *hashes.get(name, [])])][:4]
            packs = sorted(store.packs) if store else _read_json(self._receipt).get("packs")
            _update(self._receipt, _json({"tables": hashes, "packs": packs}))
        return new


def _is_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


@cache
def _plans() -> TypeAdapter[Plan]:
    return TypeAdapter(Plan)


def _changes(old: Plan | None, new: Plan, store: Store) -> str:
    return Judge(old, store).conflicts(Judge(new, store)) if old else ""


def _imprecise(ledger: ResultIndex) -> Iterator[dict[str, Any]]:
    """The settings that stopped at the most replicates, short of the precision."""
    plan = ledger.plan
    assert plan.precision is not None
    for cells in plan.settings.values():
        reach = ledger.reach(cells[0])
        if (
            reach.measured_at == plan.precision.most
            and not reach.precision <= plan.precision.precision
        ):
            reached = reach.precision if math.isfinite(reach.precision) else None
            row = {"replicates": reach.replicates, "precision": reached}
            yield {key: plan.keys(cells[0])[key] for key in SETTING} | row


def _try_lock(file: Any, mode: int) -> bool:
    """False only if another process is in the way. Some cluster file systems have no locks."""
    try:
        fcntl.flock(file, mode)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found


def _description(plan: Plan) -> dict[str, Any]:
    hardware = {
        "processor": machine.processor(),
        "cpus": os.cpu_count(),
        "memory_gib": round(machine.memory() / 2**30, 1),
        "system": f"{platform.system()} {platform.machine()}",
    }
    study = {"format": FORMAT, "config": plan.config, "kind": asdict(plan.layout)}
    return study | {"versions": versions(), "hardware": hardware}


def _read_json(path: Path) -> dict[str, Any]:
    """A JSON mapping; empty if the file is absent or is anything else."""
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return data if isinstance(data, dict) else {}


def _json(data: Any) -> bytes:
    return (json.dumps(data, indent=2, ensure_ascii=False) + "\n").encode()


def _update(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        files.write_atomically(path, content)
