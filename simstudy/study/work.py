"""Carries out a task inside a worker: calibrates, fits, combines and scores."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from time import monotonic, process_time
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.config import adapters, catalog
from simstudy.config.catalog import Component
from simstudy.config.code import describe
from simstudy.contracts import Sample, Scalar, Scorer, Target
from simstudy.study import resources, seeds
from simstudy.study.plan import Truth
from simstudy.study.store import Record, Values, decode_state, encode_state, succeeded
from simstudy.study.tasks import Item, Results, Step, Task, failure

Send = Callable[[Results | Step], None]
FAULTS = (Exception, SystemExit)
SEND_EVERY = 0.02  # seconds
KEPT_TARGETS = 2


class StaleCodeError(RuntimeError):
    """The code on this machine is not the code that the study was planned with."""


def build_here(component: Component, dimension: int | None = None) -> Any:
    """Build a component, provided that this machine has the code for which the keys were made."""
    for part in component.family():
        if (found := part.code.installed_version()) != part.code.version:
            raise StaleCodeError(
                f"{part.name} is at version {found} here, but at {part.code.version} in the study"
            )
    return catalog.build(component, dimension, guard=True)


def build_target(truth: Truth) -> Target:
    built = build_here(truth.component, truth.dimension)
    return catalog.target_of(truth.component.kind, built, truth.dimension)


class Bench:
    """What a worker keeps from task to task: its latest targets, and one set of test points."""

    def __init__(self) -> None:
        self._targets: dict[str, Target] = {}
        self._scorer: tuple[Any, Scorer] | None = None

    def target(self, truth: Truth) -> Target:
        target = self._targets.pop(truth.facts_key, None) or build_target(truth)
        self._targets[truth.facts_key] = target
        if len(self._targets) > KEPT_TARGETS:
            del self._targets[next(iter(self._targets))]
        return target

    def scorer(self, task: Task) -> Scorer:
        key = task.truth.facts_key, task.metrics
        if self._scorer is None or self._scorer[0] != key:
            self._scorer = None  # frees the old points before the new ones are drawn
            streams = partial(seeds.stream, task.truth.root, "scorer")
            self._scorer = (
                key,
                self.target(task.truth).scorer(task.test_size, task.metrics, streams),
            )
        return self._scorer[1]

    def perform(self, task: Task, send: Send) -> None:
        """Send one record for each item, whatever goes wrong short of the worker's death."""
        outbox = _Outbox(task, send)
        try:
            if task.stage in ("facts", "calibrate"):
                stage = self._facts if task.stage == "facts" else self._calibrate
                outbox.add(Record(task.items[0].key, stage(task, outbox)))
            else:
                _Fitter(task, self.target(task.truth), self.scorer(task), outbox).run()
        except FAULTS as error:
            for key in list(outbox.unfinished):
                outbox.add(failure(key, describe(error)))
        outbox.flush()

    def _facts(self, task: Task, outbox: "_Outbox") -> Values:
        facts = self.scorer(task).facts()
        return {
            "baselines": {name: float(error) for name, error in facts.baselines.items()},
            "rates": {label: float(exponent) for label, exponent in facts.rates.items()},
            "curves": {title: np.array(xy, float).tolist() for title, xy in facts.curves.items()},
        }

    def _calibrate(self, task: Task, outbox: "_Outbox") -> Values:
        assert task.method is not None
        target, root = self.target(task.truth), task.truth.root
        calibrator = build_here(task.method).calibrator()
        samples = [
            target.draw(calibrator.size, seeds.stream(root, "calibration", calibrator.size, index))
            for index in range(calibrator.samples)
        ]
        adapters.seed_globals(seeds.entropy(root, "calibration"))
        outbox.step(task.items[0])
        return {"values": _scalars(calibrator(samples))}


class _Outbox:
    """Gathers the records of quick fits, so that they do not cost a message each."""

    def __init__(self, task: Task, send: Send) -> None:
        self.unfinished = dict.fromkeys(item.key for item in task.items)
        self._careful, self._send = task.careful, send
        self._records: list[Record] = []
        self._sent_at = self._finished_at = monotonic()
        self._finishes = self._urgent = False

    def add(self, record: Record) -> None:
        self._records.append(record)
        self._urgent |= not succeeded(record.values)
        if record.key in self.unfinished:
            del self.unfinished[record.key]
            self._finishes = True

    def step(self, item: Item, timed: bool = True) -> None:
        """Called before anything that may take long, so that little finished work waits on it."""
        if self._careful or self._urgent or monotonic() - self._sent_at > SEND_EVERY:
            self.flush()
        if self._careful:
            self._send(Step(item.key, timed))

    def flush(self) -> None:
        if not self._records:
            return
        self._sent_at, seconds = monotonic(), 0.0
        if self._finishes:  # a state alone finishes nothing, so its time goes with the score
            seconds, self._finished_at = self._sent_at - self._finished_at, self._sent_at
        self._send(Results(self._records, seconds))
        self._records, self._finishes, self._urgent = [], False, False


class _Fitted(NamedTuple):
    item: Item
    estimate: Any
    values: Values


def _cpu_seconds() -> float:
    """This process's time, and that of programs which a plug-in has run."""
    times = os.times()
    return process_time() + times.children_user + times.children_system


class _Fitter:
    """Makes the estimates of one task, and scores them in batches."""

    def __init__(self, task: Task, target: Target, scorer: Scorer, outbox: _Outbox) -> None:
        assert task.cell is not None
        assert task.method is not None
        self.task, self.cell, self.component = task, task.cell, task.method
        self.target, self.scorer, self.outbox = target, scorer, outbox
        self.foreign = not task.method.built_in
        self.method = self._calibrated(build_here(task.method))
        self.started = 0.0

    def run(self) -> None:
        # A plug-in's estimates may share state, with each other or with the method.
        size = 1 if self.foreign or self.task.careful else self.task.batch
        if self.task.timeout:
            self.scorer.score([])  # draws the test points, which is no part of any fit's time
        batch: list[_Fitted] = []
        for item, outcome in self._outcomes():
            try:
                batch.append(self._keep(item, outcome))
            except FAULTS as error:
                self.outbox.add(failure(item.key, describe(error)))
            if len(batch) >= size:
                self._score(batch)
                batch = []
        if batch:
            self._score(batch)

    def _calibrated(self, method: Any) -> Any:
        calibrates = self.cell.calibration_key is not None
        return method.with_calibration(self.task.calibration) if calibrates else method

    def _fresh_method(self) -> Any:
        """A plug-in is built anew for each fit, so that no fit can see an earlier one."""
        if self.foreign:
            return self._calibrated(catalog.build(self.component, guard=True))
        return self.method

    def _sample(self, item: Item) -> Sample:
        """Drawn anew for each use, so that a method may write to it."""
        self.outbox.step(item, timed=False)
        size = self.cell.sample_size
        return self.target.draw(
            size, seeds.sample_stream(self.task.truth.root, size, item.replicate)
        )

    def _purpose(self, item: Item) -> tuple[Any, ...]:
        return self.cell.sample_size, item.replicate, self.component.name, item.member

    def _rng(self, item: Item) -> Generator:
        return seeds.stream(self.task.truth.root, "fit", *self._purpose(item))

    def _begin(self, item: Item, stage: str = "fit") -> None:
        self.outbox.step(item)
        if self.foreign:
            adapters.seed_globals(
                seeds.entropy(self.task.truth.root, "global", stage, *self._purpose(item))
            )
        self.started = _cpu_seconds()

    def _outcomes(self) -> Iterator[tuple[Item, Any]]:
        """Each item with its estimate, or with the exception that took its place."""
        if self.task.stage == "fit" and self.cell.members:
            for _, items in groupby(self.task.items, lambda item: item.replicate):
                yield from self._members(list(items))
            return
        make = {"fit": self._fit, "rescore": self._restore, "combine": self._combine}
        for item in self.task.items:
            try:
                outcome = make[self.task.stage](item)
            except FAULTS as error:
                outcome = error
            yield item, outcome

    def _fit(self, item: Item) -> Any:
        sample = self._sample(item)
        self._begin(item)
        return self._fresh_method().fit(*sample, self._rng(item))

    def _members(self, items: list[Item]) -> Iterator[tuple[Item, Any]]:
        done = 0
        if len(items) == 1 or not self.task.careful:
            try:
                sample, members = self._sample(items[0]), None
                for item in items:
                    self._begin(item)
                    members = members or iter(
                        self._fresh_method().fit_members(sample, [*map(self._rng, items)])
                    )
                    yield item, next(members, RuntimeError("fit_members gave too few members"))
                    done += 1
            except FAULTS as error:
                if len(items) == 1:
                    yield items[0], error
                    return
        # Members that were trained together and raised: only one at a time shows whose fault it is.
        for item in items[done:]:
            yield from self._members([item])

    def _restore(self, item: Item) -> Any:
        assert item.stored is not None
        record = item.stored[item.member]
        if record is None:
            _, member = next(self._members([item]))
            if isinstance(member, BaseException):
                raise member
            return member
        self._begin(item)
        return self._fresh_method().restore(decode_state(record.state))

    def _combine(self, item: Item) -> Any:
        assert item.stored is not None
        members = [self._restore(item._replace(member=member)) for member in item.stored]
        self._begin(item)
        return self._fresh_method().combine(members)

    def _keep(self, item: Item, estimate: Any) -> _Fitted:
        """Note an estimate's diagnostics, and send its state to the store before it is scored."""
        seconds = _cpu_seconds() - self.started
        if isinstance(estimate, BaseException):
            raise estimate
        if estimate is None:
            raise TypeError("fit returned None; it must return the estimate, often `self`")
        if self.task.stage == "rescore" and item.stored and (record := item.stored[item.member]):
            return _Fitted(item, estimate, record.values)
        columns = _scalars(getattr(estimate, "diagnostics", {}))
        train_error = columns.get("train_error")
        if item.member is not None and not _is_finite(train_error):
            raise ValueError("a member's diagnostics must hold a finite `train_error`")
        values = {"columns": columns, "fit_seconds": round(seconds, 6)}
        storable = hasattr(self.method, "dump") and hasattr(self.method, "restore")
        if self.task.stage == "fit" and storable and (state := self.method.dump(estimate)):
            key = self.cell.state_key(item.replicate, item.member)
            self.outbox.add(Record(key, values, encode_state(state)))
        return _Fitted(item, estimate, values)

    def _score(self, batch: Sequence[_Fitted]) -> None:
        self._begin(batch[0].item, "score")
        try:
            scores: Sequence[Any] = self.scorer.score([_shielded(fit.estimate) for fit in batch])
        except FAULTS as error:
            scores = [error] * len(batch)
        seconds = round((_cpu_seconds() - self.started) / len(batch), 6)
        timing = {"score_seconds": seconds, "machine": resources.processor()}
        for (item, _, values), score in zip(batch, scores, strict=True):
            if isinstance(score, BaseException):
                self.outbox.add(failure(item.key, describe(score)))
            elif not _is_finite(score["test_error"]):
                self.outbox.add(failure(item.key, "the test error is not finite"))
            else:
                columns = values["columns"] | _scalars(score)
                self.outbox.add(Record(item.key, values | timing | {"columns": columns}))


def _shielded(estimate: Any) -> Any:
    ours = type(estimate).__module__.startswith("simstudy.")
    return estimate if ours else adapters.guarded(estimate)


def _is_finite(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _scalars(columns: Mapping[str, Any]) -> dict[str, Scalar]:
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
