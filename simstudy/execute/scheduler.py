"""The work that the store lacks: put in order, and handed out in tasks of a good size."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from functools import partial

import numpy as np

from simstudy.contracts import Array
from simstudy.execute.early_stop import EarlyStop
from simstudy.execute.messages import TaskOutput
from simstudy.execute.tasks.base import Task
from simstudy.execute.tasks.fits import CombineTask, FitTask, GridTask, RescoreTask, RowTask
from simstudy.execute.tasks.problems import BaselineTask
from simstudy.execute.work import Pace, Paces, WorkItem
from simstudy.plan.model import NO_MEMBER, WHOLE_PROBLEM, Cell, Unit
from simstudy.plan.shards import Shard, share
from simstudy.storage.cell_results import OK
from simstudy.storage.index import ResultIndex, Round
from simstudy.storage.records import Record, count_of

Setting = tuple[int, int]
"""A problem's position in the plan, and a sample size."""

_SECONDS_PER_TEST_NUMBER = 1e-7
_FIRST_TASK_UNITS = 5000
"""The most in a task before any is timed, if the method states its cost; otherwise, one."""
_GROWTH = 30
"""A task may hold so many more units for each that has been timed."""


class Scheduler:
    def __init__(self, index: ResultIndex, shard: Shard | None = None) -> None:
        self.index, self.plan = index, index.plan
        self.total = self.fits_left = 0
        """Fits in the study, or in the shard, as far as the rounds have come."""
        self.items: dict[WorkItem, None] = {}
        """Those that are open."""
        self.rounds: dict[Setting, Round] = {}
        self._share = share(self.plan, shard) if shard else None
        self._slots = 1
        self._paces: dict[Hashable, Pace] = defaultdict(Pace)
        self._claimed: dict[str, Array] = {}
        """The units under each key that some item has; two labels may stand for one method."""
        self._open: Counter[Hashable] = Counter()
        """How many items are unfinished: for each setting, and for each cell's members."""
        self._queue: list[WorkItem] = []
        self._probes: deque[tuple[WorkItem, Pace, int]] = deque()
        """Small tasks that come first. Each is left out once its pace rests on so many units."""
        self._seconds_left, self._changes = 0.0, math.inf
        self._with_baselines: set[str] = set()
        self._successful: set[str] = set()
        for setting in self.plan.settings:
            self._add_setting(setting, 0)
        fitting = [item for item in self.items if item.task_type is FitTask]
        self.early_stop = EarlyStop(
            item for item in fitting if item.cell and item.cell.method not in self._successful
        )
        self._to_plot = [cell for cell in self.plan.cells if cell in self.plan.plotted]
        self.add_grids()
        self._order(self._slots)

    # What is left

    @property
    def seconds_left(self) -> float:
        """On one core, for the rounds that are under way."""
        if self._changes > len(self.items) / 20:  # so that a large study does not sum for each task
            self._seconds_left = sum(item.open * item.expected for item in self.items)
            self._changes = 0
        return self._seconds_left

    def later_rounds(self) -> Iterator[tuple[Cell, int, float | None]]:
        """Each cell's fits in later rounds, if errors stay as they are, and the seconds of one."""
        wanted = self.plan.precision
        for setting, current in self.rounds.items():
            assert wanted is not None
            if current.precision > wanted.precision and current.measured_at < current.replicates:
                needed = current.measured_at * (current.precision / wanted.precision) ** 2
                enough = (count for count in wanted.rounds() if count >= needed)
                more = max(0, next(enough, wanted.most) - current.replicates)
                for cell in self.plan.settings[setting]:
                    planned = cell.cost.fit + cell.cost.score if cell.cost.known else None
                    yield cell, more * cell.rows, self.index.seconds(cell) or planned

    def _add_setting(self, setting: Setting, start: int) -> None:
        """Add the setting's replicates from `start` to the end of its present round."""
        cells = self.plan.settings[setting]
        stop = cells[0].replicates
        if self.plan.precision:
            self.rounds[setting] = self.index.round(cells[0])
            stop = self.rounds[setting].replicates
        if stop > start:
            for cell in cells:
                self._add_cell(cell, start, stop)
        else:  # a retried fit has made an earlier round precise enough
            self.total -= (start - stop) * sum(cell.rows for cell in cells)

    def _add_cell(self, cell: Cell, start: int, stop: int) -> None:
        status = self.index.read(cell, start, stop, ()).status
        if (status == OK).any():
            self._successful.add(cell.method)
        mine = self._own_fits(cell, status.shape)
        self.total += int(mine.sum())
        wanted = mine & (status != OK)  # each run tries a failure again, and `_claim` only once
        if cell.combination:  # a member that succeeds now makes a new combination
            wanted[:, -1] |= wanted[:, :-1].any(axis=1)
        has_state = self.index.has_state(cell, stop)[start:]
        todo = self._claim(cell.score_key, wanted[:, : cell.width], start)
        fit, score = cell.cost.fit, cell.cost.score + 1e-4
        self._add_rows(FitTask, cell, todo & ~has_state, start, fit + score)
        self._add_rows(RescoreTask, cell, todo & has_state, start, score)
        if cell.combination:
            todo = self._claim(cell.combination_key(range(cell.members)), wanted[:, -1:], start)
            self._add_rows(CombineTask, cell, todo, start, score * cell.members)
        if mine.any():
            self._add_baselines(cell.problem)

    def _own_fits(self, cell: Cell, shape: tuple[int, ...]) -> Array:
        """Marks this shard's fits. A combination goes with its replicate's first member."""
        if self._share is None:
            return np.ones(shape, bool)
        own, marks = self._share[cell], np.zeros(shape[0] * cell.width, bool)
        marks[own.start : own.stop] = True
        by_replicate = marks.reshape(-1, cell.width)
        return np.hstack([by_replicate, by_replicate[:, :1]]) if cell.combination else by_replicate

    def _claim(self, key: str, wanted: Array, start: int) -> Array:
        """Leave out what another item has, and note the rest."""
        before = self._claimed.get(key, np.zeros((0, 0), bool))
        shape = np.maximum(before.shape, (start + len(wanted), wanted.shape[1]))
        claimed = self._claimed[key] = np.zeros(shape, bool)
        claimed[: len(before), : before.shape[1]] = before
        window = claimed[start : start + len(wanted), : wanted.shape[1]]
        free: Array = wanted & ~window
        window |= wanted
        return free

    def _add_rows(
        self, task_type: type[RowTask], cell: Cell, todo: Array, start: int, cost: float
    ) -> None:
        units = np.argwhere(todo).astype(np.int32)
        if not len(units):
            return
        units[:, 0] += start
        if task_type is CombineTask or not cell.members:
            units[:, 1] = NO_MEMBER
        method = task_type, cell.method
        size = self.plan.problems[cell.problem].dimension, cell.sample_size
        paces = Paces(Pace(), self._paces[method, size], self._paces[method])
        is_known = cell.cost.known
        if task_type is FitTask and (stored := self.index.seconds(cell)):
            cost, is_known, paces = stored, True, Paces(Pace(stored, stored, 1), Pace(), Pace())
        self.fits_left += len(units)
        make = partial(task_type.of, self.index, cell)
        self._enter(WorkItem(cell.problem, cell, task_type, make, units, cost, paces, is_known))

    def _add_baselines(self, position: int) -> None:
        problem = self.plan.problems[position]
        if problem.key not in self._with_baselines and self.index.baselines(problem) is None:
            cost = 1e-3 + problem.baseline_size * problem.dimension * _SECONDS_PER_TEST_NUMBER
            make = partial(BaselineTask.of, self.plan, problem)
            self._add_single(position, None, BaselineTask, make, WHOLE_PROBLEM, cost)
        self._with_baselines.add(problem.key)

    def add_grids(self) -> bool:
        """Once all rows are there, each method's median fit is known. True if that makes work."""
        if self.items or self._share is not None:
            return False
        index, cells, self._to_plot = self.index, self._to_plot, []
        for cell in {cell.score_key: cell for cell in cells}.values():
            has_grid = index.grid(self.plan.problems[cell.problem].grid_key)
            unit = index.median(cell) if has_grid else None
            if unit is None or index.grid(cell.grid_key, unit):
                continue
            task_type: type[RowTask]
            if cell.combination:
                task_type, cost = CombineTask, 1e-3
            elif unit in index.states(cell):
                task_type, cost = RescoreTask, 1e-3
            else:
                task_type, cost = FitTask, index.seconds(cell) or cell.cost.fit
            make = partial(GridTask.of, task_type, index, cell)
            self._add_single(cell.problem, cell, GridTask, make, unit, cost)
        return bool(self.items)

    def _add_single(
        self,
        problem: int,
        cell: Cell | None,
        task_type: type[Task],
        make_task: Callable[[Array], Task],
        unit: Unit,
        cost: float,
    ) -> None:
        """Add an item of one unit that makes no row. All of one type share their pace."""
        paces = Paces(Pace(), Pace(), self._paces[task_type])
        self._enter(WorkItem(problem, cell, task_type, make_task, np.array([unit]), cost, paces))

    def _enter(self, item: WorkItem) -> None:
        self.items[item] = None
        self._queue.append(item)
        self._open.update(self._groups(item))
        self._changes = math.inf

    def _groups(self, item: WorkItem) -> list[Hashable]:
        """The entries of `_open` that count this item."""
        if item.cell is None or not item.makes_rows:
            return []
        setting = self._setting_key(item.cell)
        return [setting] if item.task_type is CombineTask else [setting, item.cell.key]

    def _setting_key(self, cell: Cell) -> tuple[str, int]:
        """Two labels may stand for one target, and then share their items."""
        return self.plan.problems[cell.problem].key, cell.sample_size

    # In which order

    def _order(self, slots: int) -> None:
        """Fits that could hold up the end go first, the longest first. The rest go by problem, so
        that workers seldom draw new test points."""
        short = self.seconds_left / (40 * slots)
        longest: dict[int, float] = defaultdict(float)
        for item in self._queue:
            longest[item.problem] = max(longest[item.problem], item.expected)

        def rank(item: WorkItem) -> tuple[float, ...]:
            # Long fits whose times lie within a fifth of each other count as equally long.
            tier = round(4 * math.log2(max(1, item.expected / short)))
            combines = item.task_type is CombineTask
            return -tier, -longest[item.problem], item.problem, combines, -item.expected

        self._queue.sort(key=rank)
        self._slots = slots
        self._plan_probes([item for item in self._queue if item.task_type is FitTask])

    def _plan_probes(self, items: list[WorkItem]) -> None:
        """For the time left, each method is first timed at each dimension and size, and then on a
        small part of each long item. The first timing is tried twice, as a cold one is not used."""
        firsts: dict[int, WorkItem] = {}
        for item in items:
            firsts.setdefault(id(item.paces.same_size), item)
        probed = [item for item in firsts.values() if len(item.units) > 2]
        self._probes = deque((item, item.paces.same_size, 1) for item in probed * 2)
        for item in items:
            if len(item.units) >= 20:
                self._probes.append((item, item.paces.own, 3 if len(item.units) >= 50 else 1))

    def take(self, slots: int, limits: tuple[float, float]) -> tuple[WorkItem, Task] | None:
        """The next task, of about `limits` seconds at least and at most; None if all must wait."""
        while self._probes:
            item, pace, wanted = self._probes.popleft()
            needs_more_timings = pace.units < wanted
            if needs_more_timings and len(item.units) > wanted and item.available:
                return item, item.take(min(wanted - pace.units, item.available))
        if slots > 2 * self._slots:
            self._order(slots)
        for item in self._queue:
            awaits_members = (
                item.task_type is CombineTask and item.cell and self._open[item.cell.key]
            )
            if item.available and not awaits_members:
                return item, self._take_from(item, self._task_size(item, slots, limits))
        return None

    def _take_from(self, item: WorkItem, count: int) -> Task:
        task = item.take(count)
        if not len(item.units):
            self._queue.remove(item)
        return task

    def _task_size(self, item: WorkItem, slots: int, limits: tuple[float, float]) -> int:
        """Tasks shrink with the work that is left (guided self-scheduling)."""
        seconds = min(limits[1], max(limits[0], self.seconds_left / (4 * slots)))
        trusted = (_FIRST_TASK_UNITS if item.is_cost_known else 1) + _GROWTH * item.paces.own.units
        most = min(trusted, item.task_type.most_units, item.available)
        return max(1, min(int(seconds / item.expected), most))

    def abandon(self, item: WorkItem) -> Task:
        """The task for the units that an item has held back, which will not be run."""
        item.held_back = 0
        return self._take_from(item, len(item.units))

    # What comes back

    def measure(self, item: WorkItem, task: Task, output: TaskOutput) -> None:
        """Learn the pace from output that has just come in."""
        count = sum(count_of(r.values) for r in output.records if r.key == task.key)
        if count and output.seconds and not output.cold:
            self._changes += 1
            for pace in item.paces:
                pace.planned += item.cost * count
                pace.measured += output.seconds
                pace.units += count

    def close(self, item: WorkItem, record: Record) -> None:
        """Strike off the units of a record that is now in the store. A round may then end."""
        count = count_of(record.values)
        item.open -= count
        self.fits_left -= count if item.makes_rows else 0
        self._changes += 1
        if item.open:
            return
        del self.items[item]
        self._open.subtract(self._groups(item))
        if item.cell and item.makes_rows and not self._open[self._setting_key(item.cell)]:
            for setting, current in list(self.rounds.items()):
                if self._setting_key(self.plan.settings[setting][0]) == self._setting_key(
                    item.cell
                ):
                    self._add_setting(setting, current.replicates)
