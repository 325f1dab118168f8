"""What a store holds of a plan: which fits are done, their rows, and how many replicates count."""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from simstudy.columns import LOSS, TRAINING_LOSS
from simstudy.contracts import Array
from simstudy.plan.model import NO_MEMBER, WHOLE_PROBLEM, Cell, Plan, Problem, Unit
from simstudy.plan.seeds import digest
from simstudy.storage.cell_results import FAILED, MISSING, OK, CellResults
from simstudy.storage.dependencies import DependencySet
from simstudy.storage.records import (
    StoredRecord,
    Values,
    count_of,
    decode_columns,
    part_column,
    runs_of,
    succeeded,
    units_of,
)
from simstudy.storage.store import Store
from simstudy.storage.validator import Validator

_BLOCK_VALUES = {"machine": "machine", "versions": "versions", "message": "failure"}
"""The columns that are equal in all rows of a record, with the value that holds each."""


class Round(NamedTuple):
    """How far a setting has come in a study with a precision."""

    replicates: int
    """The number at the end of the round under way, or of the last."""
    precision: float = math.nan
    """The greatest relative standard error after the latest whole round."""
    measured_at: int = 0
    """The replicates of that round."""


class ResultIndex:
    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self.store, self.validator = plan, store, Validator(plan, store)

    def records(self, key: str) -> list[StoredRecord]:
        """The records under a key that count for this plan, in order of preference."""
        return self.validator.accepted(key)

    def baselines(self, problem: Problem) -> Values | None:
        return next((r.values for r in self.records(problem.key) if succeeded(r.values)), None)

    def states(self, cell: Cell) -> dict[Unit, StoredRecord]:
        """The stored estimates."""
        found: dict[Unit, StoredRecord] = {}
        for record in self.records(cell.state_key):
            member, replicate, _ = record.values["units"][0]
            found.setdefault((replicate, member), record)
        return found

    def has_state(self, cell: Cell, replicates: int) -> Array:
        """Marks the fits whose estimates are stored; shape (replicates, cell.width)."""
        marks = np.zeros((replicates, cell.width), bool)
        for replicate, member in self.states(cell):
            if replicate < replicates and member < cell.width:
                marks[replicate, max(member, 0)] = True
        return marks

    def grid(self, key: str, unit: Unit = WHOLE_PROBLEM) -> StoredRecord | None:
        """The values of one estimate, or of a truth, on the evaluation grid."""
        about = runs_of([unit])
        found = (r for r in self.records(key) if succeeded(r.values))
        return next((record for record in found if record.values["units"] == about), None)

    def not_reproducible(self) -> dict[str, set[str]]:
        """Each method that has given two answers for one fit, with the columns that differed."""
        found: dict[str, set[str]] = {}
        for cell in self.plan.cells:
            for record in self.records(cell.not_reproducible_key):
                found.setdefault(cell.method, set()).update(record.values["columns"])
        return found

    def row_keys(self, cell: Cell) -> list[str]:
        """The keys under which its rows are stored."""
        if not cell.combination:
            return [cell.score_key]
        status = self.status(cell)
        return [cell.score_key, *(key for key, _ in self._combinations(cell, status))]

    def blocks(self, cell: Cell) -> list[StoredRecord]:
        """The records that hold its rows, but for failures."""
        records = (record for key in self.row_keys(cell) for record in self.records(key))
        return [record for record in records if succeeded(record.values)]

    def names(self, cell: Cell) -> set[str]:
        """The columns that its rows may have."""
        return {name for block in self.blocks(cell) for name in block.values["names"]}

    def seconds(self, cell: Cell) -> float | None:
        """The wall time that a fit and its score have taken on average, if that is stored."""
        blocks = [r.values for r in self.records(cell.score_key) if "seconds" in r.values]
        return sum(b["seconds"] for b in blocks) / sum(map(count_of, blocks)) if blocks else None

    def dependency_sets(self, cells: Iterable[Cell]) -> list[DependencySet]:
        """The sets under which the rows of these cells count, failures included."""
        ids = set()
        for cell in cells:
            records = (record for key in self.row_keys(cell) for record in self.records(key))
            named = {i for record in records for i in record.values.get("dependencies", ())}
            ids |= {self.validator.counts_as(cell.key, set_id) or "" for set_id in named}
        sets = self.validator.sets
        return [sets[set_id] for set_id in sorted(ids & sets.keys())]

    def dependency_ids(self) -> set[str]:
        """The dependency sets that the study's rows name."""
        blocks = (block for cell in self.plan.cells for block in self.blocks(cell))
        return {set_id for block in blocks for set_id in block.values.get("dependencies", ())}

    def fingerprint(self) -> str:
        """A digest of all that the tables are made from."""
        keys = [key for problem in self.plan.problems for key in (problem.key, problem.grid_key)]
        keys += [key for cell in self.plan.cells for key in (*self.row_keys(cell), cell.grid_key)]
        records = [[(r.values["at"], r.values["units"]) for r in self.records(k)] for k in keys]
        return digest(self.plan.config, self.plan.identity, records)

    def status(self, cell: Cell) -> Array:
        """Of all fits that the study may come to use: with a precision, also in later rounds."""
        return self.read(
            cell, 0, max(self.replicates(cell), self._stored_replicates(cell)), ()
        ).status

    def _stored_replicates(self, cell: Cell) -> int:
        records = [*self.records(cell.score_key), *self.records(cell.state_key)]
        ends = (end for record in records for *_, end in record.values["units"])
        return min(cell.replicates, max(ends, default=0))

    def median(self, cell: Cell) -> Unit | None:
        """The answer of median loss; of two, the better."""
        results = self.read(cell, 0, self.replicates(cell), [LOSS, TRAINING_LOSS])
        answers = np.argwhere(results.selected())
        if not len(answers):
            return None
        order = np.argsort(results.numbers(LOSS)[*answers.T], kind="stable")
        replicate, row = answers[order[(len(order) - 1) // 2]].tolist()
        return replicate, row if row < cell.members else NO_MEMBER

    def read(
        self, cell: Cell, start: int, stop: int, names: Collection[str] | None = None
    ) -> CellResults:
        """Read these replicates: all columns, or those that are named."""
        status = np.full((stop - start, cell.rows), MISSING, np.int8)
        results = CellResults(status, {}, combined=bool(cell.combination))
        for record, used, lines, members in self._within(cell.score_key, start, stop):
            fits = members < cell.width
            _fill(results, record, used[fits], lines[fits], np.maximum(members[fits], 0), names)
        for key, has_these_members in self._combinations(cell, status):
            for record, used, lines, _ in self._within(key, start, stop):
                fits = has_these_members[lines]
                last = np.full(fits.sum(), cell.width)
                _fill(results, record, used[fits], lines[fits], last, names)
        return results

    def _within(
        self, key: str, start: int, stop: int
    ) -> Iterator[tuple[StoredRecord, Array, Array, Array]]:
        """Each record about these replicates, with the position, line and member of those units."""
        for record in self.records(key):
            if any(first < stop and start < end for _, first, end in record.values["units"]):
                replicates, members = units_of(record.values).T
                used = np.flatnonzero((start <= replicates) & (replicates < stop))
                yield record, used, replicates[used] - start, members[used]

    @staticmethod
    def _combinations(cell: Cell, status: Array) -> Iterator[tuple[str, Array]]:
        """Each key under which members are combined, with a mask of the lines that it is for."""
        if cell.combination:
            members = status[:, :-1]
            for pattern in np.unique(members[(members != MISSING).all(axis=1)], axis=0):
                key = cell.combination_key(np.flatnonzero(pattern == OK).tolist())
                yield key, (members == pattern).all(axis=1)

    def replicates(self, cell: Cell) -> int:
        return self.round(cell).replicates if self.plan.precision else cell.replicates

    def round(self, cell: Cell) -> Round:
        """Go through the rounds of the cell's setting, to the first that is enough or unfinished.

        This depends on the rows alone, so a study stops at the same count however it was run.
        """
        precision = self.plan.precision
        assert precision is not None
        finished, losses = self._finished_losses(cell)
        current = Round(precision.least)
        for count in precision.rounds():
            if count > finished:
                return current._replace(replicates=count)
            worst = max(_relative_error(x[replicates < count]) for replicates, x in losses)
            current = Round(count, worst, count)
            # Without a margin, a setting would often stop because its first errors happen to agree.
            # With this one, intervals keep their coverage in benchmarks/precision.py.
            if worst * (1 + 5 / count) <= precision.precision:
                break
        return current

    def _finished_losses(self, cell: Cell) -> tuple[int, list[tuple[Array, Array]]]:
        """How many replicates of the cell's setting all methods have finished; and for each method
        and part, the replicates that have an answer, with its loss."""
        finished = self._stored_replicates(cell)
        names = loss_columns(self.plan.problems[cell.problem])
        losses = []
        for other in self.plan.settings[cell.problem, cell.sample_size]:
            results = self.read(other, 0, finished, [*names, TRAINING_LOSS])
            unfinished = np.flatnonzero((results.status == MISSING).any(axis=1))
            finished = int(unfinished[0]) if len(unfinished) else finished
            chosen = results.selected()
            losses += [(np.nonzero(chosen)[0], results.numbers(name)[chosen]) for name in names]
        return finished, losses


def loss_columns(problem: Problem) -> list[str]:
    return [part_column(part, LOSS) for part in problem.parts_or_none]


def _fill(
    results: CellResults,
    record: StoredRecord,
    used: Array,
    lines: Array,
    rows: Array,
    names: Collection[str] | None,
) -> None:
    """Put the record's units at the positions `used` into those lines and rows that are empty."""
    empty = results.status[lines, rows] == MISSING
    used, where = used[empty], (lines[empty], rows[empty])
    results.status[where] = OK if succeeded(record.values) else FAILED
    for name, value in _BLOCK_VALUES.items():
        if record.values.get(value) is not None and (names is None or name in names):
            results.put(name, where, np.array(record.values[value], object))
    held = record.values.get("names", ())
    if len(used) and any(names is None or name in names for name in held):
        for name, cells in decode_columns(record.read(), names).items():
            results.put(name, where, cells[used])


def _relative_error(losses: Array) -> float:
    """0 for a method without results, which more replicates would not help."""
    losses = losses[~np.isnan(losses)]
    if len(losses) < 2:
        return math.inf if len(losses) else 0.0
    spread, size = float(losses.std(ddof=1)), abs(float(losses.mean()))
    if spread == 0:
        return 0.0
    return spread / size / math.sqrt(len(losses)) if size else math.inf
