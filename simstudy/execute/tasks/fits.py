"""The tasks that make the rows of a cell, or the values of one of its estimates."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from time import monotonic
from typing import ClassVar, Self

import numpy as np

from simstudy.contracts import Array
from simstudy.execute.cache import WorkerCache
from simstudy.execute.fitter import FAULTS, Fitter, Outcome, cpu_seconds
from simstudy.execute.outbox import SEND_EVERY, Outbox
from simstudy.execute.rows import RowMaker, store_grid
from simstudy.execute.tasks.base import CellTask
from simstudy.plan import seeds
from simstudy.plan.model import Cell, Plan, Unit
from simstudy.plugins import generators
from simstudy.storage.cell_results import OK
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import Record

QUICK = 2e-3
"""CPU seconds for a fit, below which seeding the global generators would be a noticeable cost."""
FEW_REPLICATES = 12
"""With fewer, all estimates are evaluated on the grid, which is cheaper than to fit one again."""


@dataclass(frozen=True, kw_only=True)
class RowTask(CellTask):
    """Makes a row for each unit. The subclasses differ in where the estimates come from."""

    states: dict[Unit, Record | None] = field(default_factory=dict)
    """The stored estimates that it builds on; None for one that must be fitted again."""
    batch: int = 1
    """How many estimates may be scored in one pass over the test points."""
    stores_grids: bool = False

    @classmethod
    def of(cls, index: ResultIndex, cell: Cell, units: Array) -> Self:
        plan = index.plan
        return cls(
            key=cell.score_key,
            units=units,
            problem=plan.problems[cell.problem],
            scoring=plan.scoring,
            timeout=cell.timeout,
            cell=cell,
            method=plan.methods[cell.method],
            stores_grids=cell.replicates < FEW_REPLICATES
            and not cell.members
            and cell in plan.plotted,
        )

    @property
    def inherited_dependencies(self) -> list[str]:
        stored = filter(None, self.states.values())
        return sorted({set_id for state in stored for set_id in state.values["dependencies"]})

    def describe(self, plan: Plan, unit: Unit) -> tuple[str, str]:
        return self.cell.method, plan.describe_fit(self.cell, unit)

    @abstractmethod
    def estimates(self, fitter: Fitter, units: list[Unit]) -> Iterator[Outcome]:
        """Make the estimates of some units of one replicate."""

    def run(self, cache: WorkerCache, outbox: Outbox) -> None:
        fitter = Fitter(self, cache, outbox)
        with fitter.warnings:
            self.make_rows(fitter)

    def make_rows(self, fitter: Fitter) -> None:
        rows = self.row_maker(fitter)
        for _, units in groupby(_pairs(self.units), lambda unit: unit[0]):
            rows.add(self.estimates(fitter, list(units)))

    def row_maker(self, fitter: Fitter) -> RowMaker:
        return RowMaker(fitter, self.batch, self.stores_grids)


@dataclass(frozen=True, kw_only=True)
class FitTask(RowTask):
    """Fits the method to each replicate's sample."""

    most_units: ClassVar[int] = 2**18

    def estimates(self, fitter: Fitter, units: list[Unit]) -> Iterator[Outcome]:
        return fitter.fit_members(units) if self.cell.members else fitter.fit([units[0][0]])

    def row_maker(self, fitter: Fitter) -> RowMaker:
        return RowMaker(fitter, self.batch, self.stores_grids, stores_estimates=True)

    def make_rows(self, fitter: Fitter) -> None:
        """Without members, fit in chunks that grow until one fills a message.

        Quick fits are tried without seeding the global generators. If one of those was used after
        all, that chunk is fitted again with them seeded, and so are all later ones.
        """
        if self.cell.members:
            super().make_rows(fitter)
            return
        rows, may_skip_seeding = self.row_maker(fitter), fitter.may_skip_seeding
        start, size, is_quick = 0, 1, False
        while replicates := self.units[start : start + size, 0].tolist():
            began, spent = monotonic(), cpu_seconds()
            if is_quick and may_skip_seeding:
                may_skip_seeding = self._fit_unseeded(fitter, rows, replicates)
            if not (is_quick and may_skip_seeding):
                rows.add(fitter.fit(replicates))
            is_quick = cpu_seconds() - spent < QUICK * len(replicates)
            each = (monotonic() - began) / len(replicates)
            start, size = start + size, max(1, min(8 * size, int(SEND_EVERY / each)))

    def _fit_unseeded(self, fitter: Fitter, rows: RowMaker, replicates: list[int]) -> bool:
        """Fit without seeding the global generators. If one was used, keep nothing and say so."""
        fitter.outbox.flush()
        generators.seed(seeds.entropy(self.problem.root, "unused"))
        if (before := generators.state()) is None:
            return False
        try:
            with fitter.unseeded():
                rows.add(fitter.fit(replicates))
        finally:
            if generators.state() != before:
                fitter.outbox.discard()
        return generators.state() == before


@dataclass(frozen=True, kw_only=True)
class RescoreTask(RowTask):
    """Scores stored estimates, as after a change of the metrics."""

    most_units: ClassVar[int] = 5000

    @classmethod
    def of(cls, index: ResultIndex, cell: Cell, units: Array) -> Self:
        return replace(super().of(index, cell, units), states=_states(index, cell, _pairs(units)))

    def estimates(self, fitter: Fitter, units: list[Unit]) -> Iterator[Outcome]:
        for unit in units:
            state = self.states[unit]
            assert state is not None
            try:
                outcome = fitter.restore(unit, state)
            except FAULTS as error:
                outcome = error
            yield unit, outcome

    def row_maker(self, fitter: Fitter) -> RowMaker:
        return RowMaker(fitter, self.batch, self.stores_grids, restored=self.states)


@dataclass(frozen=True, kw_only=True)
class CombineTask(RowTask):
    """Combines those members of one replicate that were fitted without a failure."""

    @classmethod
    def of(cls, index: ResultIndex, cell: Cell, units: Array) -> Self:
        replicate = int(units[0, 0])
        status = index.read(cell, replicate, replicate + 1, ()).status[0, : cell.members]
        trained = np.flatnonzero(status == OK).tolist()
        states = _states(index, cell, [(replicate, member) for member in trained])
        return replace(
            super().of(index, cell, units), key=cell.combination_key(trained), states=states
        )

    def estimates(self, fitter: Fitter, units: list[Unit]) -> Iterator[Outcome]:
        try:
            outcome = fitter.combine(units[0], self.states)
        except FAULTS as error:
            outcome = error
        yield units[0], outcome

    def units_of_step(self, unit: Unit) -> Array:
        return self.units


@dataclass(frozen=True, kw_only=True)
class GridTask(CellTask):
    """Makes one estimate again, only to evaluate it on the grid for the figures."""

    source: RowTask
    """The task that would make its row."""

    @classmethod
    def of(cls, source_type: type[RowTask], index: ResultIndex, cell: Cell, units: Array) -> Self:
        source = source_type.of(index, cell, units)
        return cls(
            key=source.cell.grid_key,
            units=source.units,
            problem=source.problem,
            scoring=source.scoring,
            timeout=source.timeout,
            cell=source.cell,
            method=source.method,
            source=source,
        )

    @property
    def inherited_dependencies(self) -> list[str]:
        return self.source.inherited_dependencies

    def describe(self, plan: Plan, unit: Unit) -> None:
        """An estimate that cannot be drawn is left out of the figure."""

    def run(self, cache: WorkerCache, outbox: Outbox) -> None:
        fitter = Fitter(self, cache, outbox)
        with fitter.warnings:
            unit, estimate = next(self.source.estimates(fitter, _pairs(self.units)))
            if isinstance(estimate, BaseException):
                raise estimate
            store_grid(fitter, unit, estimate)

    def units_of_step(self, unit: Unit) -> Array:
        return self.units


def _pairs(units: Array) -> list[Unit]:
    return [(replicate, member) for replicate, member in units.tolist()]


def _states(index: ResultIndex, cell: Cell, units: Sequence[Unit]) -> dict[Unit, Record | None]:
    stored = index.states(cell)
    found = {unit: stored.get(unit) for unit in units}
    return {u: Record(cell.state_key, s.values, s.read()) if s else None for u, s in found.items()}
