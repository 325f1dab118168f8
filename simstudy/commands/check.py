"""`simstudy check`: tests each target of a study against itself."""

import pickle
from collections.abc import Iterator

from simstudy.execute.cache import WorkerCache, draw
from simstudy.execute.fitter import FAULTS
from simstudy.plan import seeds
from simstudy.plan.model import Plan, Problem
from simstudy.plugins.code import describe


def check_targets(plan: Plan) -> Iterator[tuple[Problem, list[str]]]:
    for number, problem in enumerate(plan.problems):
        size = min((n for at, n in plan.settings if at == number), default=100)
        try:
            yield problem, _faults(plan, problem, size)
        except FAULTS as error:
            yield problem, [describe(error)]


def _faults(plan: Plan, problem: Problem, size: int) -> list[str]:
    target = WorkerCache().target(problem, plan.scoring).target
    if faults := target.problems(seeds.stream(problem.root, "check")):
        return faults
    twin = WorkerCache().target(problem, plan.scoring).target
    first, again, built_again, *others = (
        pickle.dumps(draw(source, problem, size, replicate))
        for source, replicate in [
            (target, 0),
            (target, 0),
            (twin, 0),
            *((target, r) for r in range(1, 9)),
        ]
    )
    if first != again:
        return ["one stream gave two different samples; draw only from the `rng` that is passed in"]
    if set(others) == {first}:
        return ["all streams gave the same sample; draw from the `rng` that is passed in"]
    if first != built_again:
        return ["built twice, it gave two different targets; seed the generator in `__init__`"]
    return []
