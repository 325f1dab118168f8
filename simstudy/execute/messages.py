"""What the driver and a worker say to each other: a task goes out, and its records come back."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from simstudy.config.catalog import Component
from simstudy.contracts import Array
from simstudy.plan.model import Cell, Problem, Scoring, Unit
from simstudy.plugins.code import Code
from simstudy.plugins.reads import FileList
from simstudy.storage.records import Record, Values, runs_of, units_of

if TYPE_CHECKING:
    from simstudy.execute.cache import WorkerCache
    from simstudy.execute.outbox import Outbox


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """All that a worker needs for some work, so that it reads nothing of the output folder."""

    most_units: ClassVar[int] = 1
    """In one task."""

    key: str
    """A unit is finished when a record about it comes back under this key."""
    units: Array
    """Shape (k, 2), in the order of the replicates."""
    problem: Problem
    scoring: Scoring
    timeout: float | None = None
    stepwise: bool = False
    """Announce every step, so that a crash or a hang can be traced to one unit."""

    @abstractmethod
    def run(self, cache: "WorkerCache", outbox: "Outbox") -> None:
        """Do the work in a worker, and put a record about each unit into the outbox."""

    @property
    def components(self) -> list[Component]:
        """What it needs, apart from the user's metrics, in the order of their import."""
        return [self.scoring.kind, self.problem.component]

    @property
    def metrics(self) -> list[Component]:
        return []

    @property
    def plugins(self) -> list[Code]:
        return [code for part in (*self.components, *self.metrics) for code in part.plugins]

    @property
    def inherited_dependencies(self) -> list[str]:
        """The dependency sets of the stored work on which it builds."""
        return []

    def units_of_step(self, unit: Unit) -> Array:
        """The units that fail if the worker dies in a step that it announced for this one."""
        return self.units[(self.units == unit).all(axis=1)]

    def failure(self, units: Array | Sequence[Unit], message: str) -> Record:
        return Record(self.key, {"units": runs_of(units), "failure": without_addresses(message)})


@dataclass(frozen=True, kw_only=True)
class CellTask(Task):
    """Work on the fits of one cell."""

    cell: Cell
    method: Component

    @property
    def components(self) -> list[Component]:
        return [*super().components, self.method]

    @property
    def metrics(self) -> list[Component]:
        return list(self.scoring.own_metrics.values())


class TaskOutput(NamedTuple):
    """Some of a task's records. They are sent as they are finished."""

    records: list[Record]
    seconds: float = 0.0
    """The wall time that they took."""
    cold: bool = False
    """Whether that includes a worker's first imports and compiling."""
    file_lists: Sequence[FileList] = ()
    """What the worker has read for the task's plug-ins, in this task or before."""
    versions: Mapping[str, str] = {}
    """Those of the libraries that it has imported."""


class Step(NamedTuple):
    """A stepwise task is about to work on one unit."""

    unit: Unit
    timed: bool
    """Whether the task's timeout applies."""


Send = Callable[[TaskOutput | Step], None]


def unfinished(units: Array, records: Sequence[Values]) -> Array:
    """The units that none of these records is about."""
    done = np.concatenate([units[:0], *map(units_of, records)])
    as_number = [2**32, 1]
    return units[~np.isin(units.astype(np.int64) @ as_number, done.astype(np.int64) @ as_number)]


def without_addresses(message: str) -> str:
    """Memory addresses differ from run to run, and the tables must not."""
    return re.sub(r"\b0x[0-9a-fA-F]{6,}", "0x...", message)
