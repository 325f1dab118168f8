"""Turns estimates into rows: their scores, the user's own metrics, diagnostics and warnings."""

import errno
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy import machine
from simstudy.columns import FORMULA, LOSS, RESERVED, SWEPT, TRAINING_LOSS
from simstudy.contracts import Columns, DrawsWhileScoring, Kind, OwnMetric, State, Storable
from simstudy.errors import NeedsFreshWorker
from simstudy.execute.cache import load
from simstudy.execute.fitter import FAULTS, Fitter, Outcome, scalars
from simstudy.plan import seeds
from simstudy.plan.model import NO_MEMBER, Unit
from simstudy.plugins import guards
from simstudy.plugins.code import describe
from simstudy.storage.records import Record, encode_state, runs_of
from simstudy.tuning import TuningError


@dataclass(slots=True)
class Unscored:
    unit: Unit
    estimate: Any
    columns: Columns
    """Its diagnostics and warnings."""
    seconds: float


class RowMaker:
    """Scores the estimates of one task, and puts their rows and failures into its outbox."""

    def __init__(
        self,
        fitter: Fitter,
        batch: int = 1,
        stores_grids: bool = False,
        *,
        stores_estimates: bool = False,
        restored: Mapping[Unit, Record | None] = {},
    ) -> None:
        """Up to `batch` members are scored in one pass over the test points.

        The estimates that were `restored` from these records keep the diagnostics and the time of
        their fit.
        """
        self.fitter, self.task, self.outbox = fitter, fitter.task, fitter.outbox
        self._target = fitter.target
        # A plug-in's estimates may share state, with each other or with the method.
        can_wait = self.task.cell.members and not (fitter.is_plugin or self.task.stepwise)
        self._batch = batch if can_wait else 1
        self._stores_estimates = stores_estimates and isinstance(fitter.method, Storable)
        self._stores_grids, self._restored = stores_grids, restored
        self._metrics: dict[str, OwnMetric] = {
            name: load(part) for name, part in self.task.scoring.own_metrics.items()
        }
        self._taken = {*RESERVED, *self._target.columns, self._target.part} - {TRAINING_LOSS}

    def add(self, outcomes: Iterable[Outcome]) -> None:
        """If these are several members, they are those of one replicate."""
        batch: list[Unscored] = []
        for unit, outcome in outcomes:
            try:
                batch.append(self._accept(unit, outcome))
            except FAULTS as error:
                self.fail(unit, error)
            if len(batch) >= self._batch:
                self._score(batch)
                batch = []
        if batch:
            self._score(batch)

    def fail(self, unit: Unit, error: BaseException) -> None:
        cache = self.fitter.cache
        lacks_room = getattr(error, "errno", None) in (errno.ENOMEM, errno.EMFILE)
        if cache.has_finished_a_fit and (lacks_room or isinstance(error, MemoryError)):
            raise NeedsFreshWorker  # earlier fits may have leaked what this one lacks
        message = str(error) if isinstance(error, TuningError) else describe(error)
        self.outbox.failures.setdefault(message, []).append(unit)
        cache.has_finished_a_fit = True

    def _accept(self, unit: Unit, estimate: Any) -> Unscored:
        """Check an estimate that has just been made, and store it before it is scored."""
        seconds, warned = self.fitter.elapsed(), self.fitter.warnings.stop()
        if isinstance(estimate, BaseException):
            raise estimate
        if estimate is None:
            raise TypeError("fit returned None; it must return the estimate, often `self`")
        if record := self._restored.get(unit):
            return Unscored(unit, estimate, record.values["columns"], record.values["fit_seconds"])
        columns: Columns = {}
        if diagnostics := getattr(estimate, "diagnostics", None):
            columns = {self._column(name): value for name, value in scalars(diagnostics).items()}
        if warned:
            columns["warnings"] = warned
        if unit[1] != NO_MEMBER and not _is_finite(columns.get(TRAINING_LOSS)):
            raise ValueError(f"a member's diagnostics must hold a finite `{TRAINING_LOSS}`")
        if self._stores_estimates and (state := self.fitter.method.dump(estimate)):
            values = {"units": runs_of([unit]), "columns": columns, "fit_seconds": seconds}
            values["machine"] = machine.processor()
            self.outbox.records.append(
                Record(self.task.cell.state_key, values, encode_state(state))
            )
        return Unscored(unit, estimate, columns, seconds)

    def _column(self, diagnostic: str) -> str:
        """A diagnostic gives way to a column of simstudy's own."""
        clashes = diagnostic in self._taken or diagnostic.startswith((*FORMULA, *SWEPT))
        return f"diagnostic_{diagnostic}" if clashes else diagnostic

    def _score(self, batch: Sequence[Unscored]) -> None:
        scores: Sequence[Any]
        try:
            scores, seconds = self._scores(batch)
        except FAULTS as error:
            scores, seconds = [error] * len(batch), 0.0
        for fit, score in zip(batch, scores, strict=True):
            try:
                if isinstance(score, BaseException):
                    raise score
                row = fit.unit, self._row(fit, score), fit.seconds, seconds / len(batch)
            except FAULTS as error:
                self.fail(fit.unit, error)
                continue
            self.outbox.rows.append(row)
            self.fitter.cache.has_finished_a_fit = True
            if self._stores_grids:
                store_grid(self.fitter, fit.unit, fit.estimate)

    def _scores(self, batch: Sequence[Unscored]) -> tuple[Sequence[Columns | Exception], float]:
        """The scorer's columns for each, and the time that they took, without the test points'."""
        task, fitter, unit = self.task, self.fitter, batch[0].unit
        suffix = task.scoring.stream_suffix(task.cell.sample_size, unit[0])
        scorer = fitter.cache.scorer(self._target, task.problem, task.scoring, *suffix)
        if not task.scoring.has_test_points:
            fitter.begin(unit, "score")
            return scorer.score([fit.estimate for fit in batch]), fitter.elapsed()
        if task.timeout:
            self.outbox.step(unit, timed=False)
            scorer.prepare()
        drawn_before = _drawing_seconds(scorer)
        estimates = [_guarded(fit.estimate) for fit in batch]
        fitter.begin(unit, "score")
        scores, seconds = scorer.score(estimates), fitter.elapsed()
        drawing = _drawing_seconds(scorer) - drawn_before
        if drawing and unit[1] != NO_MEMBER:
            # A task that trains half of a sample's members is charged half of the time to draw its
            # test points. Otherwise, a first task of one member would make all others seem slow.
            share = np.count_nonzero(task.units[:, 0] == unit[0]) / task.cell.members
            self.outbox.discount(drawing * (1 - share))
        return scores, seconds - drawing

    def _row(self, fit: Unscored, score: Columns) -> Columns:
        """Join the scorer's columns, the user's own metrics and the diagnostics."""
        has_parts = self._target.part
        for columns in score.values() if has_parts else (score,):
            if not math.isfinite(columns[LOSS]):
                raise ArithmeticError("the test error is not finite")
        if not (fit.columns or self._metrics):
            return score
        measured = {name: self._measure(name, fit) for name in self._metrics}
        if has_parts:
            return {part: _joined(own | measured, fit.columns) for part, own in score.items()}
        return _joined(score | measured, fit.columns)

    def _measure(self, name: str, fit: Unscored) -> float:
        """All methods get the same stream on a replicate, so that comparisons are paired."""
        task = self.task
        rng = seeds.stream(task.problem.root, "metric", name, task.cell.sample_size, fit.unit[0])
        value = np.asarray(self._metrics[name](fit.estimate, self.fitter.truth, rng))
        if value.size != 1 or value.dtype.kind not in "biuf" or np.isnan(value):
            raise ValueError(f"the metric {name} returned {value!s:.60}, which is not a number")
        return float(value.item())


def store_grid(fitter: Fitter, unit: Unit, estimate: Any) -> None:
    fitter.begin(unit, "score")
    payload = grid_payload(fitter.target, _guarded(estimate))
    record = Record(fitter.task.cell.grid_key, {"units": runs_of([unit])}, payload)
    fitter.outbox.records.append(record)


def grid_payload(target: Kind, estimate: Any = None) -> bytes:
    """An estimate's values on the evaluation grid. One that cannot be drawn spoils no row."""
    try:
        state: State = {
            f"{axis}:{panel.name}": np.asarray(values, np.float32)
            for panel in target.evaluate_on_grid(estimate)
            for axis, values in (("x", panel.x), ("y", panel.y), ("value", panel.values))
            if values is not None
        }
    except FAULTS:
        return b""
    return encode_state(state) if state else b""


def _joined(scores: Columns, diagnostics: Columns) -> Columns:
    renamed = {f"diagnostic_{n}" if n in scores else n: value for n, value in diagnostics.items()}
    return scores | renamed


def _drawing_seconds(scorer: Any) -> float:
    return scorer.drawing_seconds if isinstance(scorer, DrawsWhileScoring) else 0.0


def _guarded(estimate: Any) -> Any:
    is_built_in = type(estimate).__module__.startswith("simstudy.")
    return estimate if is_built_in else guards.guarded(estimate)


def _is_finite(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
