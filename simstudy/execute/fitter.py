"""Makes the estimates of one task: draws each sample, seeds the generators, calls the method."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from time import process_time
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy import tuning
from simstudy.config import building
from simstudy.contracts import Sample, Scalar
from simstudy.execute import samples
from simstudy.execute.cache import WorkerCache
from simstudy.execute.fit_warnings import WarningRecorder
from simstudy.execute.outbox import Outbox
from simstudy.execute.tasks.base import CellTask
from simstudy.plan import seeds
from simstudy.plan.model import NO_MEMBER, Unit
from simstudy.plugins import generators, guards
from simstudy.plugins.code import describe
from simstudy.storage.records import Record, decode_state

FAULTS = (Exception, SystemExit)
"""What a plug-in may raise without harm to its worker."""

Outcome = tuple[Unit, Any]
"""A unit with its estimate, or with the exception that took its place."""
Constants = dict[str, Scalar] | None
"""What was tuned on a replicate's pilot samples, for a method that asks for them."""


def cpu_seconds() -> float:
    """This process's time, and that of programs which a plug-in has run."""
    times = os.times()
    return process_time() + times.children_user + times.children_system


class Fitter:
    def __init__(self, task: CellTask, cache: WorkerCache, outbox: Outbox) -> None:
        self.task, self.cache, self.outbox = task, cache, outbox
        self.target, self.truth = cache.target(task.problem, task.scoring)
        self.is_plugin = not task.method.built_in
        self.warnings = WarningRecorder()
        self._root, self._size = task.problem.root, task.cell.sample_size
        self._build_method = building.builder(task.method, type(self.target))
        self.method = self.target.inform(self._build_method())
        self._failed_tunings: dict[int, tuning.TuningError] = {}
        self._is_unseeded = False
        self._clock, self._started = cpu_seconds, 0.0
        plugin_scores = bool(task.scoring.own_metrics) or not task.scoring.kind.built_in
        self._needs_seeding = {
            "fit": plugin_scores or self.is_plugin,
            # Without test points, scoring calls nothing of the estimate's.
            "score": plugin_scores or (self.is_plugin and task.scoring.has_test_points),
        }

    def begin(self, unit: Unit, step: str = "fit") -> None:
        """Seed the global generators for a unit's "fit" or "score", and start the clock."""
        if not self._is_unseeded:
            self.outbox.step(unit)
            if self._needs_seeding[step]:
                generators.seed(seeds.entropy(self._root, "global", step, *self._purpose(unit)))
        if step == "fit":
            self.warnings.start()
        self._started = self._clock()

    def elapsed(self) -> float:
        return self._clock() - self._started

    @property
    def may_skip_seeding(self) -> bool:
        """Tuning seeds the global generators anyway, as does the guard around a user's truth."""
        task = self.task
        has_guard = task.scoring.has_test_points and not task.problem.component.built_in
        return not (task.stepwise or task.cell.tuning or has_guard)

    @contextmanager
    def unseeded(self) -> Iterator[None]:
        """Inside, nothing is seeded or sent, and a fit's time leaves out other programs."""
        self._is_unseeded, self._clock = True, process_time
        try:
            yield
        finally:
            self._is_unseeded, self._clock = False, cpu_seconds

    def sample(self, unit: Unit) -> Sample:
        """Drawn anew for each use, so that a method may write to it."""
        self.outbox.step(unit, timed=False)
        return samples.draw(self.target, self.task.problem, self._size, unit[0])

    def fit(self, replicates: list[int]) -> Iterator[Outcome]:
        """Fit a method without members."""
        name, is_tuned = self.task.method.name, self.task.cell.tuning is not None
        for_samples = seeds.streams(self._root, ("sample", self._size), replicates)
        for_fits = seeds.streams(self._root, ("fit", self._size), replicates, (name, None))
        for replicate, rng in zip(replicates, for_fits, strict=True):
            unit = replicate, NO_MEMBER
            try:
                constants = self._constants(unit) if is_tuned else None
                sample: Sequence[Any]
                if self._is_unseeded:
                    sample = [
                        *map(guards.own_copy, self.target.draw(self._size, next(for_samples)))
                    ]
                else:
                    sample = self.sample(unit)
                self.begin(unit)
                outcome = self._new_method(constants).fit(*sample, rng)
            except FAULTS as error:
                outcome = error
            yield unit, outcome

    def fit_members(self, units: list[Unit]) -> Iterator[Outcome]:
        """Fit some members on one replicate, in one call where that is safe."""
        done = 0
        if len(units) == 1 or not self.task.stepwise:
            try:
                for outcome in self._fit_together(units):
                    yield outcome
                    done += 1
            except FAULTS as error:
                if len(units) == 1:
                    yield units[0], error
                    return
        # If members raised together, only one at a time shows whose fault it is.
        for unit in units[done:]:
            yield from self.fit_members([unit])

    def _fit_together(self, units: list[Unit]) -> Iterator[Outcome]:
        constants, sample = self._constants(units[0]), self.sample(units[0])
        rngs = [seeds.stream(self._root, "fit", *self._purpose(unit)) for unit in units]
        members = None
        for unit in units:
            self.begin(unit)
            members = members or iter(self._new_method(constants).fit_members(sample, rngs))
            yield unit, next(members, RuntimeError("fit_members gave too few members"))

    def restore(self, unit: Unit, state: Record) -> Any:
        constants = self._constants(unit)
        self.begin(unit)
        return self._new_method(constants).restore(decode_state(state.payload))

    def combine(self, unit: Unit, states: Mapping[Unit, Record | None]) -> Any:
        """Combine these members, of which those that are not stored are fitted again."""
        if not states:
            raise ValueError("no member was trained, so there is nothing to combine")
        members = []
        for member, state in states.items():
            estimate = self.restore(member, state) if state else next(self.fit_members([member]))[1]
            if isinstance(estimate, BaseException):
                raise estimate
            members.append(estimate)
        constants = self._constants(unit)
        self.begin(unit)
        return self._new_method(constants).combine(members)

    def _purpose(self, unit: Unit) -> tuple[seeds.Purpose, ...]:
        replicate, member = unit
        return self._size, replicate, self.task.method.name, None if member == NO_MEMBER else member

    def _new_method(self, constants: Constants) -> Any:
        """A plug-in is built anew for each fit, so that no fit can see an earlier one."""
        method = self.target.inform(self._build_method()) if self.is_plugin else self.method
        return method if constants is None else tuning.tuned(method, constants)

    def _constants(self, unit: Unit) -> Constants:
        if self.task.cell.tuning is None:
            return None
        if unit[0] in self._failed_tunings:
            raise self._failed_tunings[unit[0]]
        suffix = self.task.scoring.stream_suffix(self._size, unit[0])
        key = self.task.cell.tuning, suffix
        if key not in self.cache.tuned:
            try:
                self.cache.tuned[key] = self._tune(unit, suffix)
            except FAULTS as error:
                failure = self._failed_tunings[unit[0]] = tuning.TuningError(describe(error))
                raise failure from error
        return self.cache.tuned[key]

    def _tune(self, unit: Unit, suffix: tuple[int, ...]) -> dict[str, Scalar]:
        tuner = tuning.tuner_of(self._new_method(None))
        assert tuner is not None
        self.outbox.step(unit, timed=False)
        stream = partial(_pilot_stream, self._root, suffix)
        pilots = [*map(guards.own_copy, tuning.pilot_samples(tuner, self.target, stream))]
        generators.seed(seeds.entropy(self._root, tuning.PURPOSE, *suffix))
        self.outbox.step(unit)
        return scalars(tuner(pilots))


def _pilot_stream(root: str, suffix: tuple[int, ...], *purpose: seeds.Purpose) -> Generator:
    return seeds.stream(root, *purpose, *suffix)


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
