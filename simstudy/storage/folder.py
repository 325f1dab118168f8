"""An output folder: whose it is, which plan it holds, and who may write to it now."""

import fcntl
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

from pydantic import TypeAdapter

from simstudy import files
from simstudy.columns import FIT, read_table
from simstudy.errors import InputError
from simstudy.plan.model import FORMAT, Plan
from simstudy.storage import dependencies, description, migrations
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import Record
from simstudy.storage.store import Store
from simstudy.storage.written_files import WrittenFiles

_CLUTTER = {".DS_Store", ".gitkeep", "Thumbs.db", "lost+found"}


class Folder:
    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self.path, self.warn = path, warn
        self.written = WrittenFiles(path, warn)
        self.private = path / "store"
        self.packs = self.private / "packs"
        self._lock = self.private / "simstudy.lock"
        self._plan = self.private / "plan.json"
        self._marker = self.private / "format.json"
        self._said_damaged = False

    def is_ours(self) -> bool:
        """Whether simstudy made this folder. One of a newer format is refused."""
        described = files.read_json(self.path / description.NAME)
        formats = [files.read_json(self._marker).get("format"), described.get("format")]
        newest = max((number for number in formats if isinstance(number, int)), default=0)
        if newest > FORMAT:
            raise InputError(
                f"{self.path} is in format {newest}, and this simstudy reads up to format "
                f"{FORMAT}; upgrade simstudy"
            )
        return self._lock.exists() or described.keys() >= {"format", "config", "versions"}

    def require_study(self) -> None:
        if not self.is_ours():
            what = "holds no study" if self.path.is_dir() else "is not a folder"
            raise InputError(f"{self.path} {what}; give the output folder of `simstudy run`")

    def require_plan(self) -> Plan:
        self.require_study()
        if plan := self.stored_plan():
            return plan
        raise InputError(f"{self.path} has tables but no store; run its study to make one")

    def errors(self, **options: Any) -> Any:
        """errors.csv, as a DataFrame. The options are those of pandas."""
        self.require_study()
        path = self.path / "errors.csv"
        if not path.exists():
            raise InputError(f"{path} does not exist yet; `simstudy report {self.path}` writes it")
        try:
            table = read_table(path, **options)
        except ValueError as error:
            raise InputError(f"{path} cannot be read: {error}") from None
        if absent := {*FIT, "status", "message"} - set(table.columns):
            raise InputError(
                f"{path} is not a table of simstudy's: it has no column '{min(absent)}'"
            )
        return table

    def require_usable(self) -> None:
        """Refuse a folder that a run should not, or could not, write to. Changes nothing."""
        remedy = "choose another with --output"
        try:
            nearest = next(path for path in (self.path, *self.path.parents) if path.exists())
            if not nearest.is_dir():
                raise InputError(f"{nearest} is a file, so it cannot hold the output; {remedy}")
            found = {path.name for path in self.path.glob("*")} - _CLUTTER
            if "store" in found and self.private.is_dir() and not any(self.private.iterdir()):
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
            return _plans().validate_python(migrations.plan(json.loads(self._plan.read_bytes())))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, LookupError, TypeError):
            if not self._said_damaged:
                self.warn(f"{self._plan} is damaged; a run of the study writes it again.")
            self._said_damaged = True
            return None

    def open_store(self, plan: Plan) -> Store:
        """Read the store, with the work of earlier formats converted for this plan."""
        store = Store(self.packs)
        for path in store.damaged:
            self.warn(f"{path} is damaged; a run computes again what it held.")
        migrations.convert_records(store, self.private, plan)
        return store

    def open_index(self, plan: Plan) -> ResultIndex:
        return ResultIndex(plan, self.open_store(plan))

    @contextmanager
    def claim(
        self, index: ResultIndex, source: Mapping[str, bytes], records: Sequence[Record] = ()
    ) -> Iterator[None]:
        """Hold the folder for one study. Other runs of the same study, such as shards, may join.

        `source` has the files that `source/` is to hold. The `records` are stored before any
        table is moved aside, since they may have been read from it.
        """
        with self._open_lock() as lock:
            is_alone = _try_lock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if is_alone:
                index.store.add(records)
                self._install(index, source)
            _try_lock(lock, fcntl.LOCK_SH)
            index.store.refresh()
            remedy = "or choose another folder with --output"
            if files.read_json(self._marker).get("study") != index.plan.identity:
                raise InputError(
                    f"{self.path} is in use by a run of another config; "
                    f"wait for it to end, {remedy}"
                )
            if not is_alone and (changed := self._changed_since_claim(index.plan)):
                raise InputError(
                    f"{self.path} is in use by a run that began before {changed} changed; "
                    f"stop it, {remedy}"
                )
            yield

    @contextmanager
    def visit(self) -> Iterator[None]:
        """Keep a run of another config out, while the folder's own study is written up."""
        with self._open_lock() as lock:
            _try_lock(lock, fcntl.LOCK_SH)
            yield

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Runs that share the folder take turns with its tables and its report."""
        with (self.private / "tables.lock").open("a+b") as lock:
            _try_lock(lock, fcntl.LOCK_EX)
            yield

    def holds_config_of(self, plan: Plan) -> bool:
        """Whether a study runs from the folder's own `source/`, which must then lose nothing."""
        return Path(plan.snapshot.config_folder).is_relative_to(self.path.resolve())

    def describe(self, plan: Plan) -> None:
        """Write study.json anew, with the versions and hardware of this machine."""
        files.update(self.path / description.NAME, files.as_json(description.of_plan(plan)))

    def _open_lock(self) -> IO[bytes]:
        self.require_usable()
        try:
            self.private.mkdir(parents=True, exist_ok=True)
            return self._lock.open("a+b")
        except OSError as error:
            raise InputError(f"{self.path} cannot be written: {error.strerror}") from None

    def _install(self, index: ResultIndex, source: Mapping[str, bytes]) -> None:
        """Make the folder that of this plan."""
        plan = index.plan
        index.store.refresh()
        files.update(self.private / ".gitignore", b"*\n")
        migrations.keep_old_plans(self.private, self.private)
        if not self._are_tables_valid(index):
            self.written.retire(index.store)
        index.store.set_damaged_aside()
        self.written.replace_source(source, remove_others=not self.holds_config_of(plan))
        files.update(self._plan, _plans().dump_json(plan))
        described = files.read_json(self.path / description.NAME)
        if (described.get("config"), described.get("format")) != (plan.config, plan.format):
            self.describe(plan)
        files.update(self._marker, files.as_json({"format": FORMAT, "study": plan.identity}))

    def _are_tables_valid(self, index: ResultIndex) -> bool:
        """Whether they are this study's, and their rows still count. They may lack newer rows."""
        made_from = self.written.receipt().get("dependencies")
        return (
            files.read_json(self._marker).get("study") == index.plan.identity
            and self.written.can_rebuild(index.store)
            and made_from is not None
            and index.dependency_ids().issuperset(made_from)
        )

    def _changed_since_claim(self, plan: Plan) -> str:
        holder = self.stored_plan() or plan
        differing = holder.snapshot.digests.items() ^ plan.snapshot.digests.items()
        return dependencies.names(item for item, _ in differing)


@cache
def _plans() -> TypeAdapter[Plan]:
    return TypeAdapter(Plan)


def _try_lock(file: Any, mode: int) -> bool:
    """False only if another process is in the way. Some cluster file systems have no locks."""
    try:
        fcntl.flock(file, mode)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
