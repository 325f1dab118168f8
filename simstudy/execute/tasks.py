"""One class for each sort of work that a worker does.

The driver makes a task with `of`, from the plan and the store. The worker calls its `run`.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from time import monotonic
from typing import Any, ClassVar, Self

import numpy as np

from simstudy.contracts import Array
from simstudy.execute import samples
from simstudy.execute.cache import WorkerCache
from simstudy.execute.fitter import FAULTS, Fitter, Outcome, cpu_seconds
from simstudy.execute.messages import CellTask, Task
from simstudy.execute.outbox import SEND_EVERY, Outbox
from simstudy.execute.rows import RowMaker, grid_payload, store_grid
from simstudy.plan import seeds
from simstudy.plan.model import WHOLE_PROBLEM, Cell, Plan, Problem, Unit
from simstudy.plugins import generators
from simstudy.storage.cell_results import OK
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import Record, runs_of

QUICK = 2e-3
"""CPU seconds for a fit, below which seeding the global generators would be a noticeable cost."""
FEW_REPLICATES = 12
"""Among fewer, it is cheaper to evaluate all estimates on the grid than to fit one again."""


@dataclass(frozen=True, kw_only=True)
class SamplingTestTask(Task):
    """Tests that some targets from one file draw their samples properly, before any fit."""

    problems: list[tuple[Problem, int]]
    """Each with a sample size."""

    @classmethod
    def of(cls, plan: Plan, problems: list[tuple[Problem, int]]) -> Self:
        first, units = problems[0][0], np.array([WHOLE_PROBLEM])
        return cls(
            key=first.key, units=units, problem=first, scoring=plan.scoring, problems=problems
        )

    def run(self, cache: WorkerCache, outbox: Outbox) -> None:
        faults = samples.sampling_faults(self.problems, self.scoring)
        outbox.records.append(Record(self.key, {"units": runs_of(self.units), "faults": faults}))


@dataclass(frozen=True, kw_only=True)
class BaselineTask(Task):
    """Computes what the tables say of a problem itself: baselines, rates, curves and its grid."""

    @classmethod
    def of(cls, plan: Plan, problem: Problem) -> Self:
        scoring = replace(plan.scoring, test_size=problem.baseline_size)
        return cls(
            key=problem.key, units=np.array([WHOLE_PROBLEM]), problem=problem, scoring=scoring
        )

    def run(self, cache: WorkerCache, outbox: Outbox) -> None:
        target = cache.target(self.problem, self.scoring).target
        facts = cache.scorer(target, self.problem, self.scoring).facts()
        about = {"units": runs_of(self.units)}
        if payload := grid_payload(target):
            outbox.records.append(Record(self.problem.grid_key, about, payload))
        values = {
            "baselines": {name: float(error) for name, error in facts.baselines.items()},
            "rates": {label: float(exponent) for label, exponent in facts.rates.items()},
            "curves": {title: np.array(xy, float).tolist() for title, xy in facts.curves.items()},
        }
        outbox.records.append(Record(self.key, about | values))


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

    def row_maker(self, fitter: Fitter, **options: Any) -> RowMaker:
        return RowMaker(fitter, batch=self.batch, stores_grids=self.stores_grids, **options)


@dataclass(frozen=True, kw_only=True)
class FitTask(RowTask):
    """Fits the method to each replicate's sample."""

    most_units: ClassVar[int] = 2**18

    def estimates(self, fitter: Fitter, units: list[Unit]) -> Iterator[Outcome]:
        return fitter.fit_members(units) if self.cell.members else fitter.fit([units[0][0]])

    def row_maker(self, fitter: Fitter, **options: Any) -> RowMaker:
        return super().row_maker(fitter, stores_estimates=True)

    def make_rows(self, fitter: Fitter) -> None:
        """Without members, fit in chunks that grow to fill a message. Quick ones are unseeded."""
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

    def row_maker(self, fitter: Fitter, **options: Any) -> RowMaker:
        return super().row_maker(fitter, restored=self.states)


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
    def of(cls, source: RowTask) -> Self:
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
