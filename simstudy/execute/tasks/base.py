"""What all tasks have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from simstudy.config.catalog import Component
from simstudy.contracts import Array
from simstudy.plan.model import Cell, Plan, Problem, Scoring, Unit
from simstudy.plugins.code import Code
from simstudy.storage.records import Record, Values, runs_of, units_of

if TYPE_CHECKING:
    from simstudy.execute.cache import WorkerCache
    from simstudy.execute.outbox import Outbox


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """All that a worker needs for some work, so that it reads nothing of the output folder."""

    most_units: ClassVar[int] = 1
    """The limit for one task."""

    key: str
    """A unit is finished when a record about it comes back under this key."""
    units: Array
    """Shape (k, 2), in the order of the replicates."""
    problem: Problem
    scoring: Scoring
    timeout: float | None = None
    import_anew: bool = False
    """Import the plug-ins afresh, so that nothing of earlier fits is left in their modules."""
    stepwise: bool = False
    """Announce every step, so that a crash or a hang can be traced to one unit."""

    @abstractmethod
    def run(self, cache: "WorkerCache", outbox: "Outbox") -> None:
        """Do the work in a worker, and put a record about each unit into the outbox."""

    @property
    def components(self) -> list[Component]:
        """The kind, the target and any method, in the order in which they are imported."""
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

    @abstractmethod
    def describe(self, plan: Plan, unit: Unit) -> tuple[str, str] | None:
        """For the message about a failure: whose work it was, and where. None to show none."""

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


def unfinished(units: Array, records: Sequence[Values]) -> Array:
    """The units that none of these records is about."""
    done = np.concatenate([units[:0], *map(units_of, records)])
    return units[~np.isin(_packed(units), _packed(done))]


def _packed(units: Array) -> Array:
    """Each pair of a replicate and a member as one integer."""
    return units[:, 0].astype(np.int64) * 2**32 + units[:, 1]


def without_addresses(message: str) -> str:
    """Memory addresses differ from run to run, and the tables must not."""
    return re.sub(r"\b0x[0-9a-fA-F]{6,}", "0x...", message)
