"""`simstudy replay`: makes the fit of one row again, in this process."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from simstudy.columns import MEMBER
from simstudy.commands.reopen import reopened
from simstudy.commands.row_filter import RowFilter, only_one
from simstudy.contracts import Columns
from simstudy.execute.agreement import AGREEMENT_WORDS, Agreement, compare_with_tables
from simstudy.execute.cache import WorkerCache, load
from simstudy.execute.fitter import Fitter
from simstudy.execute.messages import TaskOutput
from simstudy.execute.outbox import Outbox
from simstudy.execute.rows import RowMaker
from simstudy.execute.tasks.fits import CombineTask, FitTask, RowTask
from simstudy.plan.model import NO_MEMBER, Cell, Plan, Unit
from simstudy.plugins import generators
from simstudy.storage import csv_text, description, table_records
from simstudy.storage.cell_results import OK, CellResults
from simstudy.storage.folder import Folder
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import Record, part_column
from simstudy.tuning import TuningError


@dataclass(frozen=True)
class Replayed:
    sample: Any = field(repr=False)
    """What `fit` was given before `rng`; a tuple if that is several arguments."""
    truth: Any
    estimate: Any
    columns: Columns
    """The cells of the row as they come out now; by part, in a kind with parts."""
    difference: str = ""
    """How the row in errors.csv is another one, if it is."""
    stored: Columns = field(default_factory=dict, repr=False)
    """The cells of that row."""
    part: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        """Each cell, and beside it the one in errors.csv if that differs."""
        lines = []
        for part, cells in self.columns.items() if self.part else [(None, self.columns)]:
            lines += [f"{self.part} {part}"] if self.part else []
            for name, value in cells.items():
                then, now = (
                    csv_text.text(self.stored.get(part_column(part, name))),
                    csv_text.text(value),
                )
                note = f"  (errors.csv has {then})" if then and then != now else ""
                lines += [f"{name:<18} {value}{note}"] if now else []
        if message := self.stored.get("message"):
            lines.append(f"In the study, it failed: {message}")
        return "\n".join(lines)


def replay(
    folder: Folder, choice: RowFilter, member: int | None, trust_code: bool, current: bool
) -> Replayed:
    """Raises what the fit raised."""
    folder.require_study()
    path, study = folder.path.resolve(), description.read_study(folder.path)
    labels = [
        only_one(side, getattr(choice, side), [e["label"] for e in study["config"][f"{side}s"]])
        for side in ("target", "method")
    ]
    with reopened(folder, trust_code, labels, current) as plan:
        cell = _one_cell(plan, replace(choice, target=labels[:1], method=labels[1:]))
        replicate = only_one("replicate", choice.replicate, range(cell.replicates))
        index = table_records.index_of_tables(path, plan, [cell])
        stored = index.read(cell, replicate, replicate + 1)
        unit = replicate, _member(cell, member, stored)
        replayed, record = _fit(index, cell, unit)
    comparison = compare_with_tables(index, study, cell, record)
    row = {name: cells[0, unit[1]] for name, cells in stored.columns.items()}
    was_ok = stored.status[0, unit[1]] == OK
    difference = ""
    if was_ok and not current and (agreement := comparison.agreements[0]) > Agreement.ROUNDING:
        how = comparison.difference or AGREEMENT_WORDS[agreement]
        difference = f"{plan.describe_fit(cell, unit)} {how}"
    return replace(replayed, stored=row, difference=difference)


def _one_cell(plan: Plan, choice: RowFilter) -> Cell:
    cells = choice.cells(plan)
    for column in ("dimension", "sample_size"):
        only_one(column, (), [plan.labels(cell)[column] for cell in cells])
    return cells[0]


def _member(cell: Cell, wanted: int | None, stored: CellResults) -> int:
    """By default, the method's answer."""
    if wanted is None and (not cell.members or cell.combination):
        return NO_MEMBER
    chosen = np.flatnonzero(stored.selected()[0]).tolist() if wanted is None else [wanted]
    return int(only_one(MEMBER, chosen, range(cell.members)))


class _RaisingRowMaker(RowMaker):
    def fail(self, unit: Unit, error: BaseException) -> None:
        raise error.__cause__ if isinstance(error, TuningError) and error.__cause__ else error


def _fit(index: ResultIndex, cell: Cell, unit: Unit) -> tuple[Replayed, Record]:
    task_type: type[RowTask] = CombineTask if cell.is_combination(unit) else FitTask
    task = task_type.of(index, cell, np.array([unit]))
    sent: list[Any] = []
    load(task.method)
    seeded = generators.imported_libraries()
    with threadpool_limits(1):
        fitter = Fitter(task, WorkerCache(), outbox := Outbox(task, sent.append, cold=False))
        with fitter.warnings:
            outcome = next(task.estimates(fitter, [unit]))
            _RaisingRowMaker(fitter).add([outcome])
        [(_, columns, _, _)] = outbox.rows
        outbox.flush()
        sample = fitter.sample(unit)
    if task.plugins and seeded != generators.imported_libraries():
        return _fit(index, cell, unit)  # as a worker does, now with that library's generator seeded
    output: TaskOutput = sent[-1]
    sample = sample[0] if len(sample) == 1 else sample
    replayed = Replayed(sample, fitter.truth, outcome[1], columns, part=fitter.target.part)
    return replayed, output.records[-1]
