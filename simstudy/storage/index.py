"""What a store holds of a plan: which fits are done, their rows, and how many replicates count."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simstudy.columns import LOSS
from simstudy.commands.freshness.footprints import Judge
from simstudy.contracts import Array, select
from simstudy.plan.model import NO_MEMBER, Cell, Plan, Problem
from simstudy.storage.store import (
    Store,
    Stored,
    Values,
    count_of,
    decode_columns,
    runs_of,
    succeeded,
    units_of,
)

MISSING, OK, FAILED = range(3)
"""Positions in `results.STATUSES`."""


def part_column(part: str | None, name: str) -> str:
    """A block has one row for each fit, so each part of a fit has columns of its own."""
    return name if part is None else f"{part}\0{name}"


@dataclass(frozen=True)
class Fits:
    """Some replicates of a cell. Each array has a line for a replicate, with the cell's `rows`."""

    status: Array
    columns: dict[str, Array]
    """Floats with NaN for a gap, or objects with None."""
    combined: bool

    def numbers(self, name: str) -> Array:
        cells = self.columns.get(name)
        if cells is None:
            return np.broadcast_to(np.nan, self.status.shape)
        if cells.dtype == object:
            found = [x if isinstance(x, int | float) else np.nan for x in cells.flat]
            return np.array(found, float).reshape(cells.shape)
        return cells

    def _train_errors(self) -> Array:
        """Of the members; NaN for one that failed, and for all while one is missing."""
        width = self.status.shape[1] - self.combined
        waiting = (self.status[:, :width] == MISSING).any(axis=1, keepdims=True)
        errors = np.full(self.status.shape, np.nan)
        errors[:, :width] = np.where(waiting, np.nan, self.numbers("train_error")[:, :width])
        return errors

    def best_members(self) -> Array:
        """Marks the member of least training error on each replicate."""
        errors = self._train_errors()
        chosen = [select(line) for line in np.nan_to_num(errors, nan=np.inf)]
        return (np.arange(errors.shape[1]) == np.array(chosen)[:, None]) & ~np.isnan(errors)

    def selected(self) -> Array:
        """Marks each replicate's answer."""
        marks = self.status == OK
        if marks.shape[1] > 1 and not self.combined:
            return self.best_members()
        marks[:, :-1] = False
        return marks

    def optimisation_errors(self) -> Array:
        """How far each member's training error lies above the least of its replicate."""
        errors = self._train_errors()
        return errors - np.fmin.reduce(errors, axis=1, keepdims=True)


class Reach(NamedTuple):
    """How far a setting has come in a study with a precision."""

    replicates: int
    """Those of the round under way, or of the last."""
    precision: float = math.nan
    """The greatest relative standard error after the latest whole round."""
    measured_at: int = 0


class ResultIndex:
    def __init__(self, plan: Plan, store: Store, overlooked: Collection[str] = ()) -> None:
        self.plan, self.store, self.judge = plan, store, Judge(plan, store, overlooked)

    def records(self, key: str) -> list[Stored]:
        """The records under a key that count for this plan."""
        return self.judge.records(key)

    def _success(self, key: str) -> Values | None:
        return next((r.values for r in self.records(key) if succeeded(r.values)), None)

    def facts(self, problem: Problem) -> Values | None:
        return self._success(problem.facts_key)

    def calibration(self, cell: Cell, replicate: int) -> Values | None:
        return self._success(cell.calibration_key(replicate))

    def states(self, cell: Cell) -> dict[tuple[int, int], Stored]:
        """The stored estimates, by replicate and member."""
        found: dict[tuple[int, int], Stored] = {}
        for record in self.records(cell.state_key):
            member, replicate, _ = record.values["units"][0]
            # In format 1, all replicates had the calibration of the first.
            recalibrated = cell.calibration and replicate and self.plan.format > 1
            if not (recalibrated and record.values.get("format") == 1):
                found.setdefault((replicate, member), record)
        return found

    def portrait(self, key: str, unit: tuple[int, int] = (0, NO_MEMBER)) -> Stored | None:
        about = runs_of([unit])
        found = (r for r in self.records(key) if succeeded(r.values))
        return next((record for record in found if record.values["units"] == about), None)

    def median(self, cell: Cell) -> tuple[int, int] | None:
        """The replicate and member of the answer of median loss; of two, the better."""
        fits = self.fits(cell, 0, self.replicates(cell), [LOSS, "train_error"])
        answers = np.argwhere(fits.selected())
        if not len(answers):
            return None
        order = np.argsort(fits.numbers(LOSS)[*answers.T], kind="stable")
        replicate, row = answers[order[(len(order) - 1) // 2]].tolist()
        return replicate, row if row < cell.members else NO_MEMBER

    def seconds(self, cell: Cell) -> float | None:
        """What a fit and its score have taken on average, if any is stored."""
        blocks = [r.values for r in self.records(cell.score_key) if "seconds" in r.values]
        return sum(b["seconds"] for b in blocks) / sum(map(count_of, blocks)) if blocks else None

    def names(self, cell: Cell) -> set[str]:
        """The columns that its rows may have."""
        keys = [cell.score_key]
        if cell.combination:
            status = self.fits(cell, 0, self.replicates(cell), ()).status
            keys += [key for key, _ in self.combinations(cell, status)]
        return {
            name for key in keys for r in self.records(key) for name in r.values.get("names", ())
        }

    def fits(self, cell: Cell, start: int, stop: int, names: Collection[str] | None = None) -> Fits:
        """Read these replicates; all columns, or those that are named."""
        fits = Fits(np.zeros((stop - start, cell.rows), np.int8), {}, bool(cell.combination))
        self._fill(fits, cell.score_key, start, names, cell.width)
        for key, lines in self.combinations(cell, fits.status):
            self._fill(fits, key, start, names, cell.width, lines)
        if self.plan.format == 1 and names is None:  # its rows had this from the target's facts
            facts = self.facts(self.plan.problems[cell.problem]) or {"baselines": {}}
            zero = facts["baselines"].get("zero", np.nan)
            fits.columns["zero_error"] = np.full(fits.status.shape, zero)
        return fits

    def combinations(self, cell: Cell, status: Array) -> Iterator[tuple[str, Array]]:
        """Each key under which members are combined, with a mask of the lines that it is for."""
        if cell.combination:
            members = status[:, :-1]
            for pattern in np.unique(members[(members != MISSING).all(axis=1)], axis=0):
                key = cell.combination_key(np.flatnonzero(pattern == OK).tolist())
                yield key, (members == pattern).all(axis=1)

    def _fill(
        self,
        fits: Fits,
        key: str,
        start: int,
        names: Collection[str] | None,
        width: int,
        combining: Array | None = None,
    ) -> None:
        status, stop = fits.status, start + len(fits.status)
        for record in self.records(key):
            values = record.values
            if not any(first < stop and start < end for _, first, end in values["units"]):
                continue
            replicates, members = units_of(values).T
            used = np.flatnonzero((start <= replicates) & (replicates < stop) & (members < width))
            lines, rows = replicates[used] - start, np.maximum(members[used], 0)
            if combining is not None:
                rows[:] = width
            free = status[lines, rows] == MISSING
            free &= True if combining is None else combining[lines]
            used, place = used[free], (lines[free], rows[free])
            status[place] = OK if succeeded(values) else FAILED
            constants = {name: values.get(name) for name in ("machine", "versions")}
            constants["message"] = values.get("failure")
            for name, text in constants.items():
                if text is not None and (names is None or name in names):
                    _put(fits, name, place, np.array(text, object))
            held = values.get("names", ())
            if len(used) and any(names is None or name in names for name in held):
                for name, cells in decode_columns(record.read(), names).items():
                    _put(fits, name, place, cells[used])

    def replicates(self, cell: Cell) -> int:
        return self.reach(cell).replicates if self.plan.precision else cell.replicates

    def reach(self, cell: Cell) -> Reach:
        """Go through the rounds of the cell's setting, to the first that is enough or unfinished.

        This depends on the rows alone, so a study stops at the same count however it was run.
        """
        precision = self.plan.precision
        assert precision is not None
        cells = self.plan.settings[cell.problem, cell.sample_size]
        ends = (end for r in self.records(cell.score_key) for *_, end in r.values["units"])
        done = min(precision.most, max(ends, default=0))
        parts: list[str | None] = [*self.plan.problems[cell.problem].parts] or [None]
        names = [part_column(part, LOSS) for part in parts]
        losses = []
        for fits in (self.fits(other, 0, done, [*names, "train_error"]) for other in cells):
            done = min([done, *np.flatnonzero((fits.status == MISSING).any(axis=1))[:1]])
            chosen = fits.selected()
            losses += [(np.nonzero(chosen)[0], fits.numbers(name)[chosen]) for name in names]
        reach = Reach(precision.least)
        for count in precision.rounds():
            if count > done:
                return reach._replace(replicates=count)
            errors = [_relative_error(x[: np.searchsorted(r, count)]) for r, x in losses]
            reach = Reach(count, max(errors), count)
            # Without a margin, a setting would often stop because its first errors happen to agree.
            if reach.precision * (1 + 5 / count) <= precision.precision:
                break
        return reach


def _put(fits: Fits, name: str, place: tuple[Array, Array], cells: Array) -> None:
    column = fits.columns.get(name)
    if column is None:
        column = np.full(fits.status.shape, None if cells.dtype == object else np.nan)
    elif cells.dtype == object and column.dtype != object:
        column = column.astype(object)
    column[place] = cells
    fits.columns[name] = column


def _relative_error(losses: Array) -> float:
    """0 for a method without results, which more replicates would not help."""
    losses = losses[~np.isnan(losses)]
    if len(losses) < 2:
        return math.inf if len(losses) else 0.0
    spread, size = float(losses.std(ddof=1)), abs(float(losses.mean()))
    return spread and (spread / size / math.sqrt(len(losses)) if size else math.inf)
