"""The stages that make rows: fitting, restoring or combining estimates, and scoring them."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from time import process_time
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.config import catalog
from simstudy.contracts import Kind as Target
from simstudy.contracts import Sample, Scalar, Scorer
from simstudy.plugins import guards
from simstudy.plugins.code import describe
from simstudy.runner import resources, seeds
from simstudy.runner.outbox import Outbox
from simstudy.runner.rebuild import build_here
from simstudy.runner.store import Record, Values, decode_state, encode_state
from simstudy.runner.tasks import Item, Task, failure

FAULTS = (Exception, SystemExit)
"""What a plug-in may raise without harm to its worker."""


class _Fitted(NamedTuple):
    item: Item
    estimate: Any
    values: Values


def _cpu_seconds() -> float:
    """This process's time, and that of programs which a plug-in has run."""
    times = os.times()
    return process_time() + times.children_user + times.children_system


class Fitter:
    """Makes the estimates of one task, and scores them in batches."""

    def __init__(self, task: Task, target: Target, scorer: Scorer, outbox: Outbox) -> None:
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
            self.scorer.prepare()  # draws the test points, which is no part of any fit's time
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
            guards.seed_globals(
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
        columns = scalars(getattr(estimate, "diagnostics", {}))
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
                columns = values["columns"] | scalars(score)
                self.outbox.add(Record(item.key, values | timing | {"columns": columns}))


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
