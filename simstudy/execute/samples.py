"""Draws the sample of a replicate."""

from numpy.random import Generator

from simstudy.contracts import Kind, Sample
from simstudy.plan import seeds
from simstudy.plan.model import Problem
from simstudy.plugins import generators, guards


def draw(target: Kind, problem: Problem, size: int, replicate: int) -> Sample:
    """The one sample that all methods get on a replicate."""
    return draw_from(
        seeds.sample_stream(problem.root, size, replicate), target, problem, size, replicate
    )


def draw_from(rng: Generator, target: Kind, problem: Problem, size: int, replicate: int) -> Sample:
    if problem.component.built_in:
        return target.draw(size, rng)
    if not target.has_test_points():  # with them, the truth's guard does this
        generators.seed(seeds.entropy(problem.root, "global", "sample", size, replicate))
    sample: Sample = guards.own_copy(target.draw(size, rng))
    return sample
