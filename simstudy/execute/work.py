"""A piece of the work that is left, and what is known of the time that it takes."""

from dataclasses import dataclass, replace

from simstudy.contracts import Array
from simstudy.execute.messages import Task
from simstudy.execute.tasks import BaselineTask, GridTask, RowTask
from simstudy.plan.model import Cell
from simstudy.storage.index import ResultIndex

_BATCH_BYTES = 2**28
_LARGEST_BATCH = 256


@dataclass
class Pace:
    """How the time that some work has taken compares with its cost in the plan."""

    planned: float = 0.0
    measured: float = 0.0
    units: int = 0


@dataclass(eq=False)
class WorkItem:
    """The units of one cell that need the same sort of task. They all cost the same."""

    problem: int
    cell: Cell | None
    """None for a problem's baselines."""
    task_type: type[Task]
    units: Array
    """Those that are not yet handed out."""
    cost: float
    """Seconds for each unit, by the plan or by the fits that are stored."""
    paces: list[Pace]
    """Its own; that of its method at its dimension and size; and that of its method."""
    is_cost_known: bool = True
    is_for_grid: bool = False
    """Whether it makes an estimate again for the figures alone."""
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
        return self.cell is not None and not self.is_for_grid

    @property
    def expected(self) -> float:
        """Seconds for each unit, by the nearest measurement."""
        ratios = (pace.measured / pace.planned for pace in self.paces if pace.units)
        return max(self.cost * next(ratios, 1.0), 1e-6)

    @property
    def is_guess(self) -> bool:
        return not (self.is_cost_known or self.paces[1].units)

    def take(self, count: int, index: ResultIndex) -> Task:
        """Hand out the next units as a task."""
        units, self.units = self.units[:count], self.units[count:]
        plan = index.plan
        if self.cell is None:
            return BaselineTask.of(plan, plan.problems[self.problem])
        assert issubclass(self.task_type, RowTask)
        task = self.task_type.of(index, self.cell, units)
        if self.is_for_grid:
            return GridTask.of(task)
        # A batch holds results back. That pays only for quick fits, or if test points are many.
        seconds = 0.5 * max(1.0, plan.scoring.test_size / 10**6) ** 2
        room = _BATCH_BYTES // max(1, self.cell.cost.memory)
        return replace(task, batch=max(1, min(int(seconds / self.expected), room, _LARGEST_BATCH)))
