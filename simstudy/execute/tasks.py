"""What the driver and a worker say to each other."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Literal, NamedTuple

import numpy as np

from simstudy import machine
from simstudy.commands.freshness.footprints import Role, total_witness
from simstudy.config.catalog import Component
from simstudy.contracts import Array, Columns
from simstudy.plan.model import Cell, Problem, Scoring
from simstudy.plugins.usage import Use
from simstudy.storage.index import OK, ResultIndex, part_column
from simstudy.storage.store import Record, Values, encode_columns, runs_of, units_of

SEND_EVERY = 0.2  # seconds

Stage = Literal["facts", "fit", "rescore", "combine", "vet", "witness"]
"""The last two come before a run, and are described in `evidence`."""
Unit = tuple[int, int]
"""A replicate and a member."""


@dataclass(frozen=True)
class Task:
    """All that a worker needs, which therefore reads no file."""

    stage: Stage
    key: str
    """A unit is finished when a record about it comes back under this key."""
    units: Array
    """Shape (k, 2), by replicate."""
    problem: Problem
    scoring: Scoring
    cell: Cell | None = None
    method: Component | None = None
    calibrations: dict[int, Values] = field(default_factory=dict)
    """Those that are stored, by replicate."""
    states: dict[Unit, Record | None] = field(default_factory=dict)
    """The fits that it builds on: None for one that must be fitted again."""
    vetted: list[tuple[Problem, int]] = field(default_factory=list)
    """The targets to vet, each with a sample size."""
    batch: int = 1
    """How many estimates may be scored in one pass over the test points."""
    portray: bool = False
    """Keep a portrait of each estimate. Under the cell's `portrait_key`, a task does no more."""
    careful: bool = False
    """Announce every step, so that a crash or a hang can be laid at one unit's door."""

    @property
    def timeout(self) -> float | None:
        return self.cell.timeout if self.cell else None

    def failure(self, units: Array | Sequence[Unit], message: str) -> Record:
        return Record(self.key, {"units": runs_of(units), "failure": steady(message)})


def make_task(ledger: ResultIndex, stage: Stage, cell: Cell, units: Array) -> Task:
    """Put with some units of a cell what the store has for them. A combination has one unit."""
    plan, key = ledger.plan, cell.score_key
    inputs: list[Any] = [*map(tuple, units.tolist())] if stage == "rescore" else []
    if stage == "combine":
        replicate = int(units[0, 0])
        status = ledger.fits(cell, replicate, replicate + 1, ()).status[0, :-1]
        trained = np.flatnonzero(status == OK).tolist()
        key, inputs = cell.combination_key(trained), [(replicate, member) for member in trained]
    stored = ledger.states(cell) if inputs else {}
    states = {
        unit: Record(cell.state_key, found.values, found.read()) if found else None
        for unit, found in zip(inputs, map(stored.get, inputs), strict=True)
    }
    replicates = np.unique(units[:, 0]).tolist() if cell.calibration else []
    calibrations = {r: found for r in replicates if (found := ledger.calibration(cell, r))}
    problem, method = plan.problems[cell.problem], plan.methods[cell.method]
    return Task(stage, key, units, problem, plan.scoring, cell, method, calibrations, states)


def unfinished(units: Array, records: Sequence[Values]) -> Array:
    """The units that none of these records is about."""
    done = np.concatenate([units[:0], *map(units_of, records)])
    wanted, found = (pairs.astype(np.int64) @ [2**32, 1] for pairs in (units, done))
    return units[~np.isin(wanted, found)]


def steady(message: str) -> str:
    """Addresses differ from run to run, and the tables must not."""
    return re.sub(r"\b0x[0-9a-fA-F]{6,}", "0x...", message)


class Used(NamedTuple):
    """What a worker has used for a task."""

    files: dict[Role, dict[str, dict[Use, str]]]
    """Digests by role, and by the version of each plug-in in it."""
    libraries: dict[str, str]


class Results(NamedTuple):
    records: list[Record]
    seconds: float = 0.0
    """The wall time that they took."""
    cold: bool = False
    """Whether that includes a worker's first imports and compiling."""
    used: Used | None = None


class Step(NamedTuple):
    """A careful worker is about to work on one unit."""

    unit: Unit
    timed: bool


class Compiling(NamedTuple):
    """A worker begins to compile a kernel, or has finished."""

    begins: bool


Send = Callable[[Results | Step], None]


class Outbox:
    """Gathers the rows of quick fits into blocks, so that they do not cost a message each."""

    def __init__(
        self, task: Task, send: Send, cold: bool, used: Callable[[], Used | None] = lambda: None
    ) -> None:
        self.rows: list[tuple[Unit, Columns, float, float]] = []
        """Each with the seconds of its fit and of its score."""
        self.failures: dict[str, list[Unit]] = {}
        self.records: list[Record] = []
        self.sent: list[Values] = []
        """The values of the records that finished units."""
        self.witnesses: dict[int, int | None] = {}
        """What the target gave to the rows of each replicate."""
        self._task, self._send, self._used, self._cold = task, send, used, cold
        self._sent_at = self._finished_at = monotonic()

    def step(self, unit: Unit, timed: bool = True) -> None:
        """Called before anything that may take long, so that little finished work waits on it."""
        is_news = self._task.careful or self._cold or self.failures
        if is_news or monotonic() - self._sent_at > SEND_EVERY:
            self.flush()
        if self._task.careful:
            self._send(Step(unit, timed))

    def discount(self, seconds: float) -> None:
        """Leave time that has just been spent out of the next results, and so out of the pace."""
        self._finished_at = min(self._finished_at + seconds, monotonic())

    def discard(self) -> None:
        self.rows, self.failures, self.records = [], {}, []

    def flush(self) -> None:
        task, now = self._task, monotonic()
        records = [*self.records, *(task.failure(u, text) for text, u in self.failures.items())]
        records += [self._block(now - self._finished_at)] if self.rows else []
        if not records:
            return
        self.discard()
        self._sent_at, results = now, Results(records)
        # A state alone finishes nothing, so its time goes with the score.
        if finishing := [record.values for record in records if record.key == task.key]:
            results = Results(records, now - self._finished_at, self._cold)
            self._finished_at, self._cold = now, False
            self.sent += finishing
        self._send(results._replace(used=self._used()))

    def _block(self, seconds: float) -> Record:
        units, rows, fit_seconds, score_seconds = zip(*self.rows, strict=True)
        columns: dict[str, Any] = {}
        parts: list[Any] = [*self._task.problem.parts] or [None]
        for part in parts:
            lines = rows if part is None else [row.get(part, {}) for row in rows]
            for name in sorted(set().union(*lines)):
                columns[part_column(part, name)] = [line.get(name) for line in lines]
        columns["fit_seconds"], columns["score_seconds"] = np.round([fit_seconds, score_seconds], 6)
        values: Values = {"units": runs_of(units), "names": list(columns)}
        values |= {"machine": machine.processor()} | ({} if self._cold else {"seconds": seconds})
        if self.witnesses and all(digests := [self.witnesses.get(r) or 0 for r, _ in units]):
            values["witness"] = total_witness(digests)
        return Record(self._task.key, values, encode_columns(columns))
