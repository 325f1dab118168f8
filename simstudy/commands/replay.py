"""`simstudy replay`: one row's sample, stream, calibration and code again, in this process."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from simstudy.columns import FIT, inert, read_table
from simstudy.commands.export import Choice, narrow
from simstudy.contracts import Columns
from simstudy.errors import InputError
from simstudy.execute.cache import StaleCodeError, WorkerCache
from simstudy.execute.fitter import CalibrationError, Fitted, Fitter
from simstudy.execute.tasks import Outbox, Stage, Task, Unit
from simstudy.plan.model import NO_MEMBER, Cell, Plan
from simstudy.storage import source
from simstudy.storage.description import read_study
from simstudy.storage.folder import Folder


@dataclass(frozen=True)
class Replayed:
    sample: Any = field(repr=False)
    """What `fit` was given before `rng`; a tuple if that is several arguments."""
    truth: Any
    estimate: Any
    columns: Columns
    """The cells of the row as they come out now; by part, in a kind with parts."""
    stored: list[Columns] = field(repr=False)
    """The fit's rows in errors.csv."""
    part: str | None = field(repr=False)

    def __str__(self) -> str:
        """Each cell, and beside it the one in errors.csv if that differs."""
        lines = []
        for part, cells in self.columns.items() if self.part else [(None, self.columns)]:
            rows = (row for row in self.stored if row.get(self.part or "") == inert(part))
            then = next(rows, {})
            lines += [f"{self.part} {part}"] if self.part else []
            for name, value in cells.items():
                old = then.get(name, value)
                differs = old == old and old != inert(value) and str(old) != str(value)
                if value is not None and value == value:
                    lines.append(f"{name:<18} {value}" + f"  (errors.csv has {old})" * differs)
        failed = {row["message"] for row in self.stored if row["status"] == "failed"}
        return "\n".join([*lines, *(f"In the study, it failed: {message}" for message in failed)])


def fresh_task(plan: Plan, cell: Cell, unit: Unit, trained: Sequence[int]) -> Task:
    """Makes one row from nothing that is stored. `trained` is for a combination."""
    stage: Stage = "combine" if cell.members and unit[1] == NO_MEMBER else "fit"
    states = dict.fromkeys((unit[0], member) for member in trained if stage == "combine")
    problem, method = plan.problems[cell.problem], plan.methods[cell.method]
    units = np.array([unit])
    return Task(stage, cell.score_key, units, problem, plan.scoring, cell, method, states=states)


@contextmanager
def planned(folder: Folder, trust_code: bool, only: Sequence[str] | None = None) -> Iterator[Plan]:
    """The folder's study, from its copy of the source, or else from the plan in its store."""
    with source.reopened(folder.path, trust_code, only) as plan:
        if plan is None and (plan := folder.stored_plan()):
            named = source.components(plan, only)
            source.require_trust(folder.path, trust_code, *named)
        if plan is None:
            raise InputError(
                f"{folder.path} holds neither its source nor a store; run its study there again"
            )
        yield plan


class _Replayer(Fitter):
    """Lets an exception through, and keeps the estimate."""

    def fail(self, unit: Unit, error: BaseException) -> None:
        raise error.__cause__ if isinstance(error, CalibrationError) and error.__cause__ else error

    def score(self, batch: Sequence[Fitted]) -> None:
        self.estimate = batch[0].estimate
        super().score(batch)


def replay(folder: Folder, choice: Choice, network: int | None, trust_code: bool) -> Replayed:
    """Raises what the fit raised."""
    folder.require_study()
    config = read_study(folder.path)["config"]
    labels = [
        _one(column, getattr(choice, column), [entry["label"] for entry in config[f"{column}s"]])
        for column in ("target", "method")
    ]
    table = (folder.path / "errors.csv").resolve()
    with planned(folder, trust_code, labels) as plan:
        chosen = Choice([labels[0]], choice.dimension, choice.sample_size, [labels[1]])
        cell, *others = cells = chosen.cells(plan)
        for column in ("dimension", "sample_size") if others else ():
            _one(column, (), [plan.keys(other)[column] for other in cells])
        replicate = _one("replicate", choice.replicate, range(cell.replicates))
        rows = _rows(table, plan.keys(cell) | {"replicate": replicate})
        unit = replicate, _member(cell, network, rows)
        failed = {_member_of(row) for row in rows if row["status"] == "failed"}
        task = fresh_task(plan, cell, unit, [m for m in range(cell.members) if m not in failed])
        return _perform(task, [row for row in rows if _member_of(row) == unit[1]])


def _one(column: str, wanted: Sequence[Any], present: Sequence[Any]) -> Any:
    """An option may be left out where the study has one value for it."""
    first, *others = sorted(narrow(column, wanted, present if wanted else present[:10_000]))
    if others:
        shown = ", ".join(map(str, [first, *others[:9]])) + ", ..." * (len(others) > 9)
        raise InputError(f"choose one {column} with --{column.replace('_', '-')}: {shown}")
    return first


def _rows(table: Any, keys: Columns) -> list[Columns]:
    found: list[Columns] = []
    if table.exists():
        with read_table(table, chunksize=250_000) as blocks:
            for block in blocks:
                matches = np.all([block[name] == value for name, value in keys.items()], axis=0)
                found += block[matches].to_dict("records")
    return found


def _member_of(row: Columns) -> int:
    network = row[FIT[-1]]
    return network if isinstance(network, int) else NO_MEMBER


def _member(cell: Cell, network: int | None, rows: list[Columns]) -> int:
    """By default, the method's answer."""
    if network is not None:
        return int(_one("network", [network], range(cell.members)))
    if not cell.members or cell.combination:
        return NO_MEMBER
    selected = [_member_of(row) for row in rows if row["selected"]]
    return int(_one("network", selected[:1], range(cell.members)))


def _perform(task: Task, stored: list[Columns]) -> Replayed:
    outbox = Outbox(task, lambda message: None, cold=False)
    states = np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        with threadpool_limits(1):
            try:
                replayer = _Replayer(task, WorkerCache(), outbox)
            except StaleCodeError as error:
                raise InputError(f"{error}, so it would give other numbers") from None
            replayer.run()
            (unit, columns, *_), *_ = outbox.rows
            sample = replayer.sample(unit)
    finally:  # the caller's own draws go on as if nothing had happened
        np.random.set_state(states[0])  # noqa: NPY002
        random.setstate(states[1])
    sample = sample[0] if len(sample) == 1 else sample
    return Replayed(
        sample, replayer.truth, replayer.estimate, columns, stored, replayer.target.part
    )
