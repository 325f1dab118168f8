"""A piece of the work that is left, and what is known of the time that it takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from simstudy.contracts import Array
from simstudy.execute.tasks.base import Task
from simstudy.execute.tasks.fits import RowTask
from simstudy.plan.model import Cell

_BATCH_BYTES = 2**28
_LARGEST_BATCH = 256


@dataclass
class Pace:
    """How the time that some work has taken compares with its cost in the plan."""

    planned: float = 0.0
    measured: float = 0.0
    units: int = 0


class Paces(NamedTuple):
    """The measurements that bear on an item, the nearest first."""

    own: Pace
    same_size: Pace
    """Of its method at its dimension and sample size."""
    same_method: Pace


@dataclass(eq=False)
class WorkItem:
    """Units that need the same sort of task, and all cost the same."""

    problem: int
    cell: Cell | None
    """None for work on the problem itself."""
    task_type: type[Task]
    make_task: Callable[[Array], Task]
    """Makes the task for some of its units."""
    units: Array
    """The units that are not yet handed out."""
    cost: float
    """Seconds for each unit, by the plan or by the fits that are stored."""
    paces: Paces
    is_cost_known: bool = True
    held_back: int = 0
    """How many of its last units wait until the method has had a success."""

    def __post_init__(self) -> None:
        self.open = len(self.units)
        """Its units that have no record in the store yet."""

    @property
    def available(self) -> int:
        return len(self.units) - self.held_back

    @property
    def makes_rows(self) -> bool:
        return issubclass(self.task_type, RowTask)

    @property
    def expected(self) -> float:
        """Seconds for each unit, by the nearest measurement."""
        ratios = (pace.measured / pace.planned for pace in self.paces if pace.units)
        return max(self.cost * next(ratios, 1.0), 1e-6)

    @property
    def is_guess(self) -> bool:
        return not (self.is_cost_known or self.paces.same_size.units)

    def take(self, count: int) -> Task:
        """Hand out the next units as a task."""
        task, self.units = self.make_task(self.units[:count]), self.units[count:]
        if not isinstance(task, RowTask):
            return task
        # A batch holds results back. That pays only for quick fits, or if test points are many.
        seconds = 0.5 * max(1.0, task.scoring.test_size / 10**6) ** 2
        room = _BATCH_BYTES // max(1, task.cell.cost.memory)
        return replace(task, batch=max(1, min(int(seconds / self.expected), room, _LARGEST_BATCH)))
