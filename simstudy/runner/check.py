"""`simstudy check`: tests each target of a study against itself."""

from collections.abc import Iterator

import numpy as np

from simstudy.plugins.code import describe
from simstudy.runner import seeds
from simstudy.runner.fitter import FAULTS
from simstudy.runner.plan import Plan, Truth
from simstudy.runner.rebuild import build_target


def check_targets(plan: Plan) -> Iterator[tuple[Truth, list[str]]]:
    for truth in plan.truths:
        try:
            yield truth, _problems(truth)
        except FAULTS as error:
            yield truth, [describe(error)]


def _problems(truth: Truth) -> list[str]:
    target = build_target(truth)
    problems = target.problems(seeds.stream(truth.root, "check"))
    if problems:
        return problems
    first, again, other, twin = (
        source.draw(100, seeds.sample_stream(truth.root, 100, replicate))
        for source, replicate in [(target, 0), (target, 0), (target, 1), (build_target(truth), 0)]
    )
    if not all(map(np.array_equal, first, again)):
        return ["one stream gave two different samples; draw only from the `rng` that is passed in"]
    if all(map(np.array_equal, first, other)):
        return ["two streams gave the same sample; draw from the `rng` that is passed in"]
    if not all(map(np.array_equal, first, twin)):
        return ["built twice, it gave two different targets; seed the generator in `__init__`"]
    return []
