"""Carries out a task: draws samples, fits, restores or combines estimates, and scores them."""

import errno
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from time import monotonic, process_time
from typing import Any, NamedTuple

import numpy as np

from simstudy.columns import FORMULA, LOSS, RESERVED
from simstudy.commands.freshness import evidence
from simstudy.config import catalog
from simstudy.contracts import Columns, Kind, Sample, Scalar, State
from simstudy.execute.cache import WorkerCache, calibration_samples, draw
from simstudy.execute.notices import Notices
from simstudy.execute.tasks import SEND_EVERY, Outbox, Results, Send, Task, Unit, unfinished
from simstudy.plan import seeds
from simstudy.plan.model import NO_MEMBER
from simstudy.plugins import generators, guards
from simstudy.plugins.code import describe
from simstudy.storage.store import Record, Values, decode_state, encode_state, runs_of

FAULTS = (Exception, SystemExit)
"""What a plug-in may raise without harm to its worker."""

QUICK = 2e-3
"""CPU seconds for a fit, below which seeding the global generators would be a noticeable cost."""


class WornOut(BaseException):
    """Earlier fits may have used up what a fit lacks, so it gets a fresh worker."""


class CalibrationError(Exception):
    """Stands in the place of a fit whose calibration raised its cause."""


class Fitted(NamedTuple):
    unit: Unit
    estimate: Any
    columns: Columns
    """Its diagnostics and warnings."""
    seconds: float


def perform(task: Task, bench: WorkerCache, send: Send) -> None:
    """Send a record about each unit, whatever goes wrong short of the worker's end."""
    name = task.method.name if task.method else ""
    outbox = Outbox(task, send, name not in bench.met, partial(evidence.used, task))
    bench.met.add(name)
    try:
        if task.stage == "facts":
            outbox.records.append(Record(task.key, _facts(task, bench, outbox)))
        elif task.stage == "vet":
            values = {"fickle": evidence.fickle(task.vetted, task.scoring)}
            send(Results([Record(task.key, values | {"units": runs_of(task.units)})]))
        else:
            Fitter(task, bench, outbox).run()
    except FAULTS as error:
        outbox.flush()
        if len(left := unfinished(task.units, outbox.sent)):
            outbox.records.append(task.failure(left, describe(error)))
    finally:
        outbox.flush()


def _facts(task: Task, bench: WorkerCache, outbox: Outbox) -> Values:
    scoring = replace(task.scoring, test_size=task.problem.facts_size)
    target = bench.target(task.problem, scoring).target
    facts = bench.scorer(target, task.problem, scoring).facts()
    if (portrait := _portrait(target, None, task.problem.portrait_key, (0, NO_MEMBER))).payload:
        outbox.records.append(portrait)
    return {
        "units": runs_of(task.units),
        "baselines": {name: float(error) for name, error in facts.baselines.items()},
        "rates": {label: float(exponent) for label, exponent in facts.rates.items()},
        "curves": {title: np.array(xy, float).tolist() for title, xy in facts.curves.items()},
    }


def _portrait(target: Kind, estimate: Any, key: str, unit: Unit) -> Record:
    """An estimate's values along lines or on a grid. One that cannot be drawn spoils no row."""
    try:
        state: State = {
            f"{axis}:{panel.name}": np.asarray(values, np.float32)
            for panel in target.evaluate_on_grid(estimate)
            for axis, values in (("x", panel.x), ("y", panel.y), ("value", panel.values))
            if values is not None
        }
    except FAULTS:
        state = {}
    return Record(key, {"units": runs_of([unit])}, encode_state(state) if state else b"")


def _cpu_seconds() -> float:
    """This process's time, and that of programs which a plug-in has run."""
    times = os.times()
    return process_time() + times.children_user + times.children_system


class Fitter:
    """Makes the estimates of one task, and scores them in batches."""

    def __init__(self, task: Task, bench: WorkerCache, outbox: Outbox) -> None:
        assert task.cell is not None
        assert task.method is not None
        self.task, self.cell, self.bench, self.outbox = task, task.cell, bench, outbox
        self.root, self.size, self.name = task.problem.root, task.cell.sample_size, task.method.name
        self.target, self.truth = bench.target(task.problem, task.scoring)
        self.metrics = {name: bench.load(part) for name, part in task.scoring.own_metrics.items()}
        bench.load(task.method)
        # A plug-in is built anew for each fit, so that no fit can see an earlier one.
        self.new_method = catalog.builder(task.method, type(self.target))
        self.method = self.target.inform(self.new_method())
        self.foreign = not task.method.built_in
        self.storable = hasattr(self.method, "dump") and hasattr(self.method, "restore")
        self.taken = {*RESERVED, *self.target.columns, self.target.part} - {"train_error"}
        wanted = task.stage == "witness" or evidence.Witness.is_of_use(task)
        self.witness = evidence.Witness(task, bench, self.method) if wanted else None
        self.notices = Notices()
        self.hurried = False
        """While true, nothing is seeded or sent, and a fit's time leaves out other programs."""
        self.clock, self.started = _cpu_seconds, 0.0
        self._failed_calibrations: dict[int, CalibrationError] = {}

    def run(self) -> None:
        with self.notices:
            if self.task.stage == "witness":
                self._testify()
            elif self.task.stage != "fit":
                self._settle(self._from_states())
            elif self.cell.members:
                for _, units in groupby(map(tuple, self.task.units.tolist()), lambda u: u[0]):
                    self._settle(self._members(list(units)))
            else:
                self._in_chunks()

    def _testify(self) -> None:
        witness, replicates = self.witness, self.task.units[:, 0].tolist()
        assert witness is not None
        digests = [[r, witness.of_fit(r) or 0, witness.of_score(r) or 0] for r in replicates]
        values = {"units": runs_of(self.task.units), "digests": digests}
        self.outbox.records.append(Record(self.task.key, values))

    def _in_chunks(self) -> None:
        """Fit in chunks that grow to fill a message. Quick ones are first tried in a hurry."""
        task = self.task
        # A calibration seeds the global generators, and so does the guard around a user's truth.
        seeds_anyway = self.cell.calibration or (
            self.guarded and not task.problem.component.built_in
        )
        may_hurry = not (task.careful or seeds_anyway)
        start, size, quick = 0, 1, False
        while replicates := task.units[start : start + size, 0].tolist():
            began, spent = monotonic(), _cpu_seconds()
            if not (may_hurry and quick and (may_hurry := self._hurry(replicates))):
                self._settle(self._plain(replicates))
            quick = _cpu_seconds() - spent < QUICK * len(replicates)
            each = (monotonic() - began) / len(replicates)
            start, size = start + size, max(1, min(8 * size, int(SEND_EVERY / each)))

    @property
    def guarded(self) -> bool:
        return bool(self.task.scoring.test_size)

    def _hurry(self, replicates: list[int]) -> bool:
        """Fit without seeding the global generators. If one of them was used, keep nothing."""
        self.outbox.flush()
        generators.seed(seeds.entropy(self.root, "unused"))
        before = generators.state()
        self.hurried, self.clock = True, process_time
        try:
            self._settle(self._plain(replicates))
        finally:
            self.hurried, self.clock = False, _cpu_seconds
            if not (sound := generators.state() == before):
                self.outbox.discard()
        return sound

    def sample(self, unit: Unit) -> Sample:
        """Drawn anew for each use, so that a method may write to it."""
        self.outbox.step(unit, timed=False)
        sample = draw(self.target, self.task.problem, self.size, unit[0])
        if self.witness:
            self.witness.of_fit(unit[0], sample)
        return sample

    def _purpose(self, unit: Unit) -> tuple[Any, ...]:
        return self.size, unit[0], self.name, None if unit[1] == NO_MEMBER else unit[1]

    def _begin(self, unit: Unit, stage: str = "fit") -> None:
        if not self.hurried:
            self.outbox.step(unit)
            # Without test points, scoring calls nothing of the estimate's.
            foreign = self.foreign and (stage != "score" or self.guarded)
            if foreign or self.metrics or not self.task.scoring.kind.built_in:
                generators.seed(seeds.entropy(self.root, "global", stage, *self._purpose(unit)))
        if stage == "fit":
            self.notices.listen()
        self.started = self.clock()

    def _method(self, calibration: Values | None) -> Any:
        method = self.target.inform(self.new_method()) if self.foreign else self.method
        return method if calibration is None else method.with_calibration(calibration)

    def _calibration(self, unit: Unit) -> Values | None:
        """The replicate's own, which all methods with an equal calibrator share."""
        if self.cell.calibration is None:
            return None
        replicate, known = unit[0], self.bench.calibrations
        key = self.cell.calibration_key(replicate)
        if replicate in self._failed_calibrations:
            raise self._failed_calibrations[replicate]
        if replicate not in self.task.calibrations and key not in known:
            try:
                known[key] = {"values": self._calibrate(unit)}
            except FAULTS as error:
                failure = CalibrationError(f"the calibration failed: {describe(error)}")
                raise self._failed_calibrations.setdefault(replicate, failure) from error
            self.outbox.records.append(Record(key, known[key]))
        values: Values = (self.task.calibrations.get(replicate) or known[key])["values"]
        return values

    def _calibrate(self, unit: Unit) -> Values:
        calibrator, own = self._method(None).calibrator(), self.task.scoring.own(self.size, unit[0])
        self.outbox.step(unit, timed=False)
        samples = calibration_samples(self.target, self.task.problem, calibrator, own)
        generators.seed(seeds.entropy(self.root, "calibration", *own))
        self.outbox.step(unit)
        return scalars(calibrator(samples))

    def _plain(self, replicates: list[int]) -> Iterator[tuple[Unit, Any]]:
        """Each unit with its estimate, or with the exception that took its place."""
        sources = seeds.streams(self.root, ("sample", self.size), replicates)
        for_fits = seeds.streams(self.root, ("fit", self.size), replicates, (self.name, None))
        for replicate, rng in zip(replicates, for_fits, strict=True):
            unit = replicate, NO_MEMBER
            try:
                calibration = self._calibration(unit)
                sample = (
                    self.target.draw(self.size, next(sources))
                    if self.hurried
                    else self.sample(unit)
                )
                self._begin(unit)
                outcome = self._method(calibration).fit(*sample, rng)
            except FAULTS as error:
                outcome = error
            yield unit, outcome

    def _members(self, units: list[Any]) -> Iterator[tuple[Unit, Any]]:
        done = 0
        if len(units) == 1 or not self.task.careful:
            try:
                calibration = self._calibration(units[0])
                sample, members = self.sample(units[0]), None
                rngs = [seeds.stream(self.root, "fit", *self._purpose(unit)) for unit in units]
                for unit in units:
                    self._begin(unit)
                    members = members or iter(self._method(calibration).fit_members(sample, rngs))
                    yield unit, next(members, RuntimeError("fit_members gave too few members"))
                    done += 1
            except FAULTS as error:
                if len(units) == 1:
                    yield units[0], error
                    return
        # Members that were trained together and raised: only one at a time shows whose fault it is.
        for unit in units[done:]:
            yield from self._members([unit])

    def _from_states(self) -> Iterator[tuple[Unit, Any]]:
        for unit in map(tuple, self.task.units.tolist()):
            try:
                calibration = self._calibration(unit)
                if self.task.stage == "rescore":
                    outcome = self._restore(unit, calibration)
                else:
                    trained = (member for member in self.task.states if member[0] == unit[0])
                    members = [self._restore(member, calibration, unit) for member in trained]
                    if not members:
                        raise ValueError("no member was trained, so there is nothing to combine")
                    self._begin(unit)
                    outcome = self._method(calibration).combine(members)
            except FAULTS as error:
                outcome = error
            yield unit, outcome

    def _restore(self, unit: Unit, calibration: Values | None, whole: Unit | None = None) -> Any:
        if record := self.task.states[unit]:
            self._begin(whole or unit)
            return self._method(calibration).restore(decode_state(record.payload))
        _, member = next(self._members([unit]))
        if isinstance(member, BaseException):
            raise member
        return member

    def _settle(self, outcomes: Iterable[tuple[Unit, Any]]) -> None:
        # A plug-in's estimates may share state, with each other or with the method.
        size = 1 if self.foreign or self.task.careful or not self.cell.members else self.task.batch
        batch: list[Fitted] = []
        for unit, outcome in outcomes:
            try:
                fitted = self._keep(unit, outcome)
            except FAULTS as error:
                self.fail(unit, error)
                continue
            if batch and batch[0].unit[0] != unit[0]:  # a replicate has its own test points
                self.score(batch)
                batch = []
            batch.append(fitted)
            if len(batch) >= size:
                self.score(batch)
                batch = []
        if batch:
            self.score(batch)

    def fail(self, unit: Unit, error: BaseException) -> None:
        lacking = getattr(error, "errno", None) in (errno.ENOMEM, errno.EMFILE)
        if self.bench.used and (lacking or isinstance(error, MemoryError)):
            raise WornOut
        message = str(error) if isinstance(error, CalibrationError) else describe(error)
        self.outbox.failures.setdefault(message, []).append(unit)
        self.bench.used = True

    def _keep(self, unit: Unit, estimate: Any) -> Fitted:
        """Note an estimate's diagnostics, and send its state to the store before it is scored."""
        seconds, warned = self.clock() - self.started, self.notices.heard()
        if isinstance(estimate, BaseException):
            raise estimate
        if estimate is None:
            raise TypeError("fit returned None; it must return the estimate, often `self`")
        if self.task.stage == "rescore" and (record := self.task.states[unit]):
            return Fitted(unit, estimate, record.values["columns"], record.values["fit_seconds"])
        columns: Columns = {}
        if diagnostics := getattr(estimate, "diagnostics", None):
            columns = {self._free(name): value for name, value in scalars(diagnostics).items()}
        if warned:
            columns["warnings"] = warned
        if unit[1] != NO_MEMBER and not _is_finite(columns.get("train_error")):
            raise ValueError("a member's diagnostics must hold a finite `train_error`")
        if self.storable and self.task.stage == "fit" and (state := self.method.dump(estimate)):
            values = {"units": runs_of([unit]), "columns": columns, "fit_seconds": seconds}
            if self.witness and (digest := self.witness.of_fit(unit[0])):
                values["witness"] = digest
            self.outbox.records.append(Record(self.cell.state_key, values, encode_state(state)))
        return Fitted(unit, estimate, columns, seconds)

    def _free(self, name: str) -> str:
        """A diagnostic gives way to a column of simstudy's own."""
        clashes = name in self.taken or name.startswith((*FORMULA, "target.", "method."))
        return f"diagnostic_{name}" if clashes else name

    def score(self, batch: Sequence[Fitted]) -> None:
        task, first = self.task, batch[0].unit
        estimates = [fit.estimate for fit in batch]
        if task.key == self.cell.portrait_key:
            if self.witness:
                self.outbox.witnesses[first[0]] = self.witness.of_score(first[0])
            self._portray(batch[0])
            return
        try:
            own = self.task.scoring.own(self.size, first[0])
            scorer = self.bench.scorer(self.target, task.problem, task.scoring, *own)
            if self.guarded:
                estimates = [*map(_shielded, estimates)]
                if task.timeout:
                    self.outbox.step(first, timed=False)
                    scorer.prepare()
                # A user's metric is handed the truth itself, of which no digest shows all.
                if self.witness and not self.metrics:
                    self.outbox.witnesses[first[0]] = self.witness.of_score(first[0])
            self._begin(first, "score")
            drawing = getattr(scorer, "drawing_seconds", 0.0)
            scores: Sequence[Any] = scorer.score(estimates)
            if drawing := getattr(scorer, "drawing_seconds", 0.0) - drawing:
                self._discount(drawing, first)
        except FAULTS as error:
            scores = [error] * len(batch)
        seconds = (self.clock() - self.started) / len(batch)
        for fit, score in zip(batch, scores, strict=True):
            try:
                if isinstance(score, BaseException):
                    raise score
                self.outbox.rows.append((fit.unit, self._row(fit, score), fit.seconds, seconds))
                self.bench.used = True
            except FAULTS as error:
                self.fail(fit.unit, error)
            else:
                if task.portray:
                    self._portray(fit)

    def _discount(self, drawing: float, unit: Unit) -> None:
        """Keep test points out of a fit's time. A task's pace bears its members' share of them."""
        self.started += drawing
        if unit[1] != NO_MEMBER:
            share = np.count_nonzero(self.task.units[:, 0] == unit[0]) / self.cell.members
            self.outbox.discount(drawing * (1 - share))

    def _portray(self, fit: Fitted) -> None:
        self._begin(fit.unit, "portrait")
        portrait = _portrait(self.target, _shielded(fit.estimate), self.cell.portrait_key, fit.unit)
        if digest := self.outbox.witnesses.get(fit.unit[0]):
            portrait.values["witness"] = digest
        self.outbox.records.append(portrait)

    def _row(self, fit: Fitted, score: Columns) -> Columns:
        """Join the scorer's columns, the user's own metrics and the diagnostics."""
        parts = score.values() if self.target.part else (score,)
        for columns in parts:
            if not math.isfinite(columns[LOSS]):
                raise ArithmeticError("the test error is not finite")
        if not (fit.columns or self.metrics):
            return score
        measured = {name: self._measure(name, fit) for name in self.metrics}

        def joined(columns: Columns) -> Columns:
            columns = columns | measured
            return columns | {
                f"diagnostic_{name}" if name in columns else name: value
                for name, value in fit.columns.items()
            }

        if self.target.part:
            return {part: joined(columns) for part, columns in score.items()}
        return joined(score)

    def _measure(self, name: str, fit: Fitted) -> float:
        """All methods get the same stream on a replicate, so that comparisons are paired."""
        rng = seeds.stream(self.root, "metric", name, self.size, fit.unit[0])
        value = np.asarray(self.metrics[name](fit.estimate, self.truth, rng))
        if value.size != 1 or value.dtype.kind not in "biuf" or np.isnan(value):
            raise ValueError(f"the metric {name} returned {value!s:.60}, which is not a number")
        return float(value.item())


def _shielded(estimate: Any) -> Any:
    ours = type(estimate).__module__.startswith("simstudy.")
    return estimate if ours else guards.guarded(estimate)


def _is_finite(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def scalars(columns: Mapping[str, Any]) -> dict[str, Scalar]:
    """Python's own numbers and text, which JSON keeps exactly."""
    result = {}
    for name, value in columns.items():
        if isinstance(value, np.generic | np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, Scalar):
            result[str(name)] = value
        elif value is not None:
            raise TypeError(f"the diagnostic '{name}' is a {type(value).__name__}, not one value")
    return result
