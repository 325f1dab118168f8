"""The tasks that concern a problem, and no method."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from simstudy.contracts import Array
from simstudy.execute.cache import WorkerCache
from simstudy.execute.outbox import Outbox
from simstudy.execute.rows import grid_payload
from simstudy.execute.sampling_test import sampling_faults
from simstudy.execute.tasks.base import Task
from simstudy.plan.model import WHOLE_PROBLEM, Plan, Problem, Unit
from simstudy.storage.records import Record, runs_of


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

    def describe(self, plan: Plan, unit: Unit) -> None:
        """If the test itself fails, so will the target's fits, which say why."""

    def run(self, cache: WorkerCache, outbox: Outbox) -> None:
        faults = sampling_faults(self.problems, self.scoring)
        outbox.records.append(Record(self.key, {"units": runs_of(self.units), "faults": faults}))


@dataclass(frozen=True, kw_only=True)
class BaselineTask(Task):
    """Computes what the tables say of a problem itself: baselines, rates, curves and its grid."""

    @classmethod
    def of(cls, plan: Plan, problem: Problem, units: Array) -> Self:
        scoring = replace(plan.scoring, test_size=problem.baseline_size)
        return cls(key=problem.key, units=units, problem=problem, scoring=scoring)

    def describe(self, plan: Plan, unit: Unit) -> tuple[str, str]:
        return "the baselines", f"the baselines of {plan.describe(self.problem)}"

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
