"""Tests that a user's target draws its samples from the stream that it is given."""

import hashlib
import io
import pickle
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any

from simstudy.contracts import Kind
from simstudy.execute.cache import build_target
from simstudy.execute.samples import draw, draw_from
from simstudy.plan import seeds
from simstudy.plan.model import Problem, Scoring
from simstudy.plugins import generators, imports

STREAMS_TRIED = 50
"""A target must give another sample from one of so many streams."""
_ONLY_RNG = "draw only from the `rng` that is passed in"


def sampling_faults(problems: Sequence[tuple[Problem, int]], scoring: Scoring) -> list[str]:
    """For each problem, with a sample size, what is wrong with its randomness; empty if nothing.

    A target that raises is passed over, since its fits will show that.
    """
    faults, first_builds = [""] * len(problems), {}
    with generators.restored():
        for number, (problem, size) in enumerate(problems):
            with suppress(Exception, SystemExit):
                target = build_target(problem, scoring).target
                faults[number] = _stream_fault(target, problem, size)
                first_builds[number] = _signature(target, problem, size)
    with imports.imported_anew():
        for number, first in first_builds.items():
            problem, size = problems[number]
            with suppress(Exception, SystemExit):
                again = _signature(build_target(problem, scoring).target, problem, size)
                if again != first and not faults[number]:
                    faults[number] = (
                        "built twice, it gave two different targets; seed the generator that "
                        "draws its parameters, and draw them in `__init__`"
                    )
    return faults


def _stream_fault(target: Kind, problem: Problem, size: int) -> str:
    draw(target, problem, size, 1)  # it may import a library, whose generator is then seeded
    rng = seeds.sample_stream(problem.root, size, 0)
    unused = rng.bit_generator.state
    first = _digest(draw_from(rng, target, problem, size, 0))
    if first != _digest(draw(target, problem, size, 0)):
        return f"one stream gave two different samples, so methods would not be paired; {_ONLY_RNG}"
    # A rare event may well be absent from all samples. The guard of a truth always uses `rng`.
    if rng.bit_generator.state != unused and not target.has_test_points():
        return ""
    others = (_digest(draw(target, problem, size, r)) for r in range(1, STREAMS_TRIED))
    if all(other == first for other in others):
        return f"all streams gave the same sample; seed no generator in `sample`, and {_ONLY_RNG}"
    return ""


def _signature(target: Kind, problem: Problem, size: int) -> bytes:
    """Of one sample, and of the truth's values at a few test points."""
    scorer = target.scorer(8, [], partial(seeds.stream, problem.root))
    return _digest((draw(target, problem, size, 0), scorer.facts().baselines))


def _digest(data: Any) -> bytes:
    _DataPickler(stream := io.BytesIO()).dump(data)
    return hashlib.sha256(stream.getbuffer()).digest()


class _DataPickler(pickle.Pickler):
    """Takes functions and classes by their names, and equal strings alike whatever their origin."""

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, FunctionType | type):
            value = value.__qualname__
        return zlib.crc32(value.encode(errors="replace")) if type(value) is str else None
