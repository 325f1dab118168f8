"""What a worker keeps from task to task: its latest targets, test points and tuned constants."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

from numpy.random import Generator

from simstudy.config import building
from simstudy.config.catalog import Component
from simstudy.contracts import Kind, Scalar, Scorer
from simstudy.errors import InputError
from simstudy.plan import seeds
from simstudy.plan.model import Problem, Scoring
from simstudy.plugins import generators

KEPT_TARGETS = 8
KEPT_SCORERS = 256
KEPT_BYTES = 2**28


class BuiltTarget(NamedTuple):
    target: Kind
    truth: Any
    """What the config names, which the target wraps."""


class WorkerCache:
    def __init__(self) -> None:
        self.scope: Hashable = ()
        """Tells apart the imports of a plug-in, of which a worker may have several."""
        self.tuned: dict[Hashable, dict[str, Scalar]] = {}
        self.warm_methods: set[str] = set()
        """The names of the methods that it has run, and so imported and compiled."""
        self.has_finished_a_fit = False
        self._targets: dict[Hashable, BuiltTarget] = {}
        self._scorers: dict[Hashable, Scorer] = {}

    def forget(self) -> None:
        """Drop all that was drawn."""
        self.tuned.clear()
        self._scorers.clear()

    def target(self, problem: Problem, scoring: Scoring) -> BuiltTarget:
        key = self._key(problem, scoring)
        built = self._targets.pop(key, None) or build_target(problem, scoring)
        self._targets[key] = built  # the most recently used comes last
        if len(self._targets) > KEPT_TARGETS:
            oldest = self._targets.pop(next(iter(self._targets)))
            generators.release(id(oldest.truth))
        return built

    def scorer(self, target: Kind, problem: Problem, scoring: Scoring, *suffix: int) -> Scorer:
        """The scorer of one replicate, which all methods share; see `Scoring.stream_suffix`."""
        streams = partial(_scorer_stream, problem.root, suffix)
        if not scoring.has_test_points:
            return target.scorer(0, scoring.metrics, streams)
        key = self._key(problem, scoring), scoring.test_size, *scoring.metrics, suffix
        scorer = self._scorers.pop(key, None)
        if scorer is None:
            self._make_room()
            scorer = target.scorer(scoring.test_size, scoring.metrics, streams)
        self._scorers[key] = scorer
        return scorer

    def _make_room(self) -> None:
        """Before new test points are drawn. They will be about as many as the last."""
        kept = self._scorers
        sizes = [scorer.nbytes for scorer in kept.values()]
        excess = sum(sizes) + sum(sizes[-1:]) - KEPT_BYTES
        while kept and (excess > 0 or len(kept) >= KEPT_SCORERS):
            excess -= kept.pop(next(iter(kept))).nbytes

    def _key(self, problem: Problem, scoring: Scoring) -> Hashable:
        is_built_in = problem.component.built_in and scoring.kind.built_in
        return problem.key if is_built_in else (problem.key, self.scope)


def build_target(problem: Problem, scoring: Scoring) -> BuiltTarget:
    kind = load(scoring.kind)
    load(problem.component)
    truth = building.build(problem.component, kind, problem.dimension, guard=True)
    if not problem.component.built_in:
        generators.adopt(id(truth), "truth", truth)
    return BuiltTarget(kind(truth, problem.dimension, **scoring.settings), truth)


def load(component: Component) -> Any:
    """Load a component, if this machine has the versions for which the keys were made."""
    for part in component.family():
        if (found := part.installed_version()) != part.version:
            effect = "draw other samples" if part.role == "truth" else "give other numbers"
            raise InputError(
                f"{part.name} is at version {found} here, but at {part.version} in the study, "
                f"so it would {effect}"
            )
    if not component.built_in:  # it may draw its parameters in `__init__`, alike in all workers
        generators.reset()
    return component.load()


def _scorer_stream(root: str, suffix: tuple[int, ...], purpose: str, block: int) -> Generator:
    return seeds.stream(root, "scorer", purpose, block, *suffix)
