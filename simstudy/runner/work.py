"""Carries out tasks inside a worker."""

from functools import partial
from typing import Any

import numpy as np

from simstudy.contracts import Kind as Target
from simstudy.contracts import Scorer
from simstudy.plugins import guards
from simstudy.plugins.code import describe
from simstudy.runner import seeds
from simstudy.runner.fitter import FAULTS, Fitter, scalars
from simstudy.runner.outbox import Outbox, Send
from simstudy.runner.plan import Truth
from simstudy.runner.rebuild import build_here, build_target
from simstudy.runner.store import Record, Values
from simstudy.runner.tasks import Task, failure

KEPT_TARGETS = 2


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
        outbox = Outbox(task, send)
        try:
            if task.stage in ("facts", "calibrate"):
                values = (
                    self._facts(task) if task.stage == "facts" else self._calibrate(task, outbox)
                )
                outbox.add(Record(task.items[0].key, values))
            else:
                Fitter(task, self.target(task.truth), self.scorer(task), outbox).run()
        except FAULTS as error:
            for key in list(outbox.unfinished):
                outbox.add(failure(key, describe(error)))
        outbox.flush()

    def _facts(self, task: Task) -> Values:
        facts = self.scorer(task).facts()
        return {
            "baselines": {name: float(error) for name, error in facts.baselines.items()},
            "rates": {label: float(exponent) for label, exponent in facts.rates.items()},
            "curves": {title: np.array(xy, float).tolist() for title, xy in facts.curves.items()},
        }

    def _calibrate(self, task: Task, outbox: Outbox) -> Values:
        assert task.method is not None
        target, root = self.target(task.truth), task.truth.root
        calibrator = build_here(task.method).calibrator()
        samples = [
            target.draw(calibrator.size, seeds.stream(root, "calibration", calibrator.size, index))
            for index in range(calibrator.samples)
        ]
        guards.seed_globals(seeds.entropy(root, "calibration"))
        outbox.step(task.items[0])
        return {"values": scalars(calibrator(samples))}
