"""`simstudy check`: tests each target of a study against itself."""

from collections.abc import Iterator

from simstudy.execute.cache import build_target
from simstudy.execute.fitter import FAULTS
from simstudy.execute.sampling_test import sampling_faults
from simstudy.plan import seeds
from simstudy.plan.model import Plan, Problem
from simstudy.plugins.code import describe


def check_targets(plan: Plan) -> Iterator[tuple[Problem, list[str]]]:
    """Each problem, with what is wrong with it."""
    for position, problem in enumerate(plan.problems):
        size = min((n for at, n in plan.settings if at == position), default=100)
        try:
            target = build_target(problem, plan.scoring).target
            target.draw(size, seeds.stream(problem.root, "check"))
            faults = target.problems(seeds.stream(problem.root, "check"))
        except FAULTS as error:
            faults = [describe(error)]
        yield problem, faults or [*filter(None, sampling_faults([(problem, size)], plan.scoring))]
