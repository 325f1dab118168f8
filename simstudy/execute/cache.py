"""A plan's targets and methods, built again in another process or at a later time, and kept."""

from functools import partial
from typing import Any, NamedTuple

from simstudy.config import catalog
from simstudy.config.catalog import Component
from simstudy.contracts import Calibrator, Kind, Sample, Scorer
from simstudy.plan import seeds
from simstudy.plan.model import Problem, Scoring
from simstudy.plugins import generators
from simstudy.storage.store import Values

KEPT_TARGETS = 4
KEPT_SCORERS = 256
KEPT_BYTES = 2**28


class StaleCodeError(RuntimeError):
    """The code on this machine is not the code that the study was planned with."""


class Built(NamedTuple):
    target: Kind
    truth: Any
    """What the config names, which the target wraps."""


class WorkerCache:
    """What a worker keeps from task to task: its latest targets, test points and calibrations."""

    def __init__(self) -> None:
        self.calibrations: dict[str, Values] = {}
        self.witnesses: dict[tuple[Any, ...], int | None] = {}
        self.met: set[str] = set()
        """The names of the methods that it has run."""
        self.used = False
        """Whether it has finished a fit, which may have left something behind."""
        self._verified: set[tuple[str, str]] = set()
        self._targets: dict[str, Built] = {}
        self._scorers: dict[tuple[Any, ...], Scorer] = {}

    def load(self, component: Component) -> Any:
        """Load a component, if this machine has the code for which the keys were made."""
        for part in component.family():
            if (part.name, part.version) not in self._verified:
                _settle(part)
                if (found := part.installed_version()) != part.version:
                    raise StaleCodeError(
                        f"{part.name} is at version {found} here, "
                        f"but at {part.version} in the study"
                    )
                self._verified.add((part.name, part.version))
        _settle(component)
        return component.load()

    def target(self, problem: Problem, scoring: Scoring) -> Built:
        built = self._targets.pop(problem.facts_key, None)
        if built is None:
            kind = self.load(scoring.kind)
            self.load(problem.component)
            truth = catalog.build(problem.component, kind, problem.dimension, guard=True)
            if not problem.component.built_in:
                generators.adopt(id(truth), "truth", truth)
            built = Built(kind(truth, problem.dimension, **scoring.settings), truth)
        self._targets[problem.facts_key] = built
        if len(self._targets) > KEPT_TARGETS:
            generators.release(id(self._targets.pop(next(iter(self._targets))).truth))
        return built

    def scorer(self, target: Kind, problem: Problem, scoring: Scoring, *own: int) -> Scorer:
        """The scorer of one replicate, which all methods share. `own` is from `Scoring.own`."""
        streams = partial(_scorer_stream, problem.root, own)
        if not scoring.test_size:
            return target.scorer(0, scoring.metrics, streams)
        key = problem.facts_key, scoring.test_size, *scoring.metrics, own
        kept = self._scorers
        scorer = kept.pop(key, None)
        if scorer is None:
            # Room is made before the new points are drawn. They will be about as many as the last.
            sizes = [older.nbytes for older in kept.values()]
            excess = sum(sizes) + sum(sizes[-1:]) - KEPT_BYTES
            while kept and (excess > 0 or len(kept) >= KEPT_SCORERS):
                excess -= kept.pop(next(iter(kept))).nbytes
            scorer = target.scorer(scoring.test_size, scoring.metrics, streams)
        kept[key] = scorer
        return scorer


def draw(target: Kind, problem: Problem, size: int, replicate: int) -> Sample:
    """The one sample that all methods get on a replicate."""
    if not (target.test_size or problem.component.built_in):  # otherwise its guard does this
        generators.seed(seeds.entropy(problem.root, "global", "sample", size, replicate))
    return target.draw(size, seeds.sample_stream(problem.root, size, replicate))


def calibration_samples(
    target: Kind, problem: Problem, calibrator: Calibrator, own: tuple[int, ...]
) -> list[Sample]:
    purpose = "calibration", calibrator.size
    return [
        target.draw(calibrator.size, seeds.stream(problem.root, *purpose, index, *own))
        for index in range(calibrator.samples)
    ]


def _scorer_stream(root: str, own: tuple[int, ...], purpose: str, block: int) -> Any:
    return seeds.stream(root, "scorer", purpose, block, *own)


def _settle(component: Component) -> None:
    """A plug-in may draw its parameters on import or in `__init__`; all workers must draw alike."""
    if not component.built_in:
        generators.settle()
