"""What a worker finds out about users' code: what it used, and what a target gives."""

import hashlib
import os
import pickle
import select
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from simstudy.commands.freshness.footprints import Role
from simstudy.config.catalog import Component
from simstudy.contracts import Sample
from simstudy.execute.cache import WorkerCache, calibration_samples, draw
from simstudy.execute.tasks import Task, Used
from simstudy.plan import seeds
from simstudy.plan.model import Problem, Scoring
from simstudy.plugins import libraries, usage
from simstudy.plugins.code import Code

KEPT_WITNESSES = 10**5


def codes(*components: Component | None) -> list[Code]:
    return [part.code for whole in components if whole for part in whole.family() if part.code]


def roles(task: Task) -> dict[Role, list[Code]]:
    metrics = task.scoring.own_metrics.values() if task.method else ()
    return {
        "target": codes(task.problem.component),
        "method": codes(task.method, task.scoring.kind),
        "metrics": codes(*metrics),
    }


def used(task: Task) -> Used:
    """What this process has used for the plug-ins of a task, in this task or before."""
    stray = [usage.stray] if usage.stray else []
    files = {
        role: {code.version: usage.uses(code.importer, *stray) for code in found}
        for role, found in roles(task).items()
    }
    return Used(files, libraries.loaded())


def _hash(*parts: Any) -> int:
    return int.from_bytes(hashlib.sha256(pickle.dumps(parts, protocol=4)).digest()[:8])


class _Listener:
    """Stands for a method, and keeps what a target tells it."""

    def __init__(self) -> None:
        self.heard: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        def hear(*values: Any, **keywords: Any) -> "_Listener":
            self.heard.append((name, values, keywords))
            return self

        if not name.startswith("with_"):
            raise AttributeError(name)
        return hear


class Witness:
    """Digests of all that a user's target gives to a replicate's fits, and to their scores.

    After an edit to the target's files, equal digests show that the fits still stand.
    """

    def __init__(self, task: Task, bench: WorkerCache, method: Any) -> None:
        assert task.cell is not None
        self._task, self._cell, self._bench, self._method = task, task.cell, bench, method
        self._target = bench.target(task.problem, task.scoring).target
        self._setting = task.problem.facts_key, task.cell.sample_size
        if len(bench.witnesses) > KEPT_WITNESSES:
            bench.witnesses.clear()

    @staticmethod
    def is_of_use(task: Task) -> bool:
        """Not if the method is in the target's file, as any edit there fits it again."""
        target, method, _ = (
            {(code.folder, code.module) for code in found if code.is_own}
            for found in roles(task).values()
        )
        return bool(task.scoring.test_size) and not target <= method

    def of_fit(self, replicate: int, sample: Sample | None = None) -> int | None:
        """None where the target's data cannot be hashed."""
        key, known = (*self._setting, replicate, self._cell.calibration), self._bench.witnesses
        if key not in known:
            problem, size, target = self._task.problem, self._cell.sample_size, self._target
            given = [sample or draw(target, problem, size, replicate), target.inform(_Listener())]
            if self._cell.calibration:
                own = self._task.scoring.own(size, replicate)
                given += calibration_samples(target, problem, self._method.calibrator(), own)
            try:
                known[key] = _hash(*given)
            except (pickle.PicklingError, AttributeError, TypeError):
                known[key] = None
        return known[key]

    def of_score(self, replicate: int) -> int | None:
        key, known = (*self._setting, replicate, self._cell.scoring), self._bench.witnesses
        if key not in known:
            own = self._task.scoring.own(self._cell.sample_size, replicate)
            scorer: Any = self._bench.scorer(
                self._target, self._task.problem, self._task.scoring, *own
            )
            known[key] = _hash(scorer.fingerprint()) if hasattr(scorer, "fingerprint") else None
        parts = self.of_fit(replicate), known[key]
        return None if None in parts else _hash(*parts)


def fickle(problems: Iterable[tuple[Problem, int]], scoring: Scoring) -> list[int]:
    """The positions of those targets, each with a sample size, that differ between two processes.

    Neither has imported their files before, so this also finds what is drawn on import.
    """
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            with os.fdopen(writing, "wb") as pipe:
                pickle.dump([_signature(*pair, scoring, 1) for pair in problems], pipe)
        finally:
            os._exit(0)
    os.close(writing)
    began = time.monotonic()
    ours, theirs = [_signature(*pair, scoring, 2) for pair in problems], []
    with os.fdopen(reading, "rb") as pipe, suppress(EOFError):
        # Not every library bears a fork.
        if select.select([pipe], [], [], 30 + 5 * (time.monotonic() - began))[0]:
            theirs = pickle.load(pipe)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    pairs = enumerate(zip(ours, theirs, strict=False))
    return [place for place, pair in pairs if None not in pair and pair[0] != pair[1]]


def _signature(problem: Problem, size: int, scoring: Scoring, other: int) -> int | None:
    """A digest of one sample and some values, after the target has drawn for another replicate.

    None for a target that fails, which its fits will show, or that gives no sample twice.
    """
    with suppress(Exception, SystemExit):
        target = WorkerCache().target(problem, scoring).target
        draw(target, problem, size, other)
        first, again = (_hash(draw(target, problem, size, 0)) for _ in range(2))
        scorer: Any = target.scorer(8, [], lambda *purpose: seeds.stream(problem.root, *purpose))
        values = scorer.fingerprint() if hasattr(scorer, "fingerprint") else ""
        return _hash(first, values) if first == again else None
    return None
