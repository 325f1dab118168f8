"""The work that the store lacks: put in order, and handed out in tasks of a good size."""

import heapq
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from simstudy.contracts import Array
from simstudy.execute.tasks import Results, Stage, Task, make_task
from simstudy.plan.model import NO_MEMBER, Cell, Plan
from simstudy.storage.index import MISSING, OK, Reach, ResultIndex
from simstudy.storage.store import Record, count_of

MOST_UNITS = 2**18
MOST_STATES = 5000
FEW_REPLICATES = 12
_SECONDS_PER_TEST_NUMBER = 1e-7


class Shard(NamedTuple):
    number: int
    """Counts from 1."""
    of: int


def share(plan: Plan, shard: Shard) -> dict[tuple[str, str], range]:
    """One shard's stretch of each cell's fits, counted by replicate and then member.

    Every shard works out the same cut by itself. Each gets as many fits of a cell; those left over
    go, from the dearest cell on, to the shards with the least so far. Members that are combined
    stay together.
    """
    pieces = {}
    for cell in plan.cells:
        together = cell.width if cell.combination else 1
        # Rounded, so that machines whose arithmetic differs in the last bit still agree.
        cost = float(f"{cell.cost.fit + cell.cost.score:.3g}") * together
        pieces[_stretch_key(cell)] = cost, cell.replicates * cell.width // together, together
    loads = [(0.0, number) for number in range(1, min(shard.of, plan.fits) + 1)]
    mine = {}
    for key, (cost, count, together) in sorted(pieces.items(), key=lambda x: (-x[1][0], x[0])):
        each, spare = divmod(count, shard.of)
        lucky = [heapq.heappop(loads) for _ in range(spare)]
        for load, number in lucky:
            heapq.heappush(loads, (load + cost, number))
        start, stop = (
            together * (each * before + sum(number <= before for _, number in lucky))
            for before in (shard.number - 1, shard.number)
        )
        mine[key] = range(start, stop)
    return mine


def _stretch_key(cell: Cell) -> tuple[str, str]:
    return cell.key, f"{cell.members}/{cell.combination}"


@dataclass
class Pace:
    """How the time that some work has taken compares with its cost in the plan."""

    planned: float = 0.0
    measured: float = 0.0
    units: int = 0


@dataclass(eq=False)
class Job:
    """The units of one stage in one cell. They cost the same, so any of them can share a task."""

    stage: Stage
    problem: int
    cell: Cell | None
    units: Array
    """Those that are not yet handed out."""
    cost: float
    """Seconds for each unit, by the plan or by the fits that are stored."""
    known: bool
    paces: list[Pace]
    """Its own; that of its method at its dimension and size; and that of its method."""
    open: int
    """Its units that have no record in the store yet."""
    portrays: bool = False
    """Whether it makes an estimate again for its portrait alone."""

    @property
    def makes_rows(self) -> bool:
        return self.cell is not None and not self.portrays

    @property
    def expected(self) -> float:
        """Seconds for each unit, by the nearest measurement."""
        ratios = (pace.measured / pace.planned for pace in self.paces if pace.units)
        return max(self.cost * next(ratios, 1.0), 1e-6)

    @property
    def is_guess(self) -> bool:
        return not (self.known or self.paces[1].units)


class Scheduler:
    def __init__(self, ledger: ResultIndex, shard: Shard | None = None, slots: int = 1) -> None:
        self.ledger, self.plan = ledger, ledger.plan
        self.total = self.fits_left = 0
        """Fits in the study, or in the shard, as far as the rounds have come."""
        self.jobs: dict[Job, None] = {}
        """Those that are open."""
        self.reach: dict[tuple[int, int], Reach] = {}
        self._mine = share(self.plan, shard) if shard else None
        self._slots = slots
        self._paces: dict[tuple[object, ...], Pace] = defaultdict(Pace)
        self._claimed: dict[str, Array] = {}
        """The units under each key that some job has; two labels may stand for one method."""
        self._open: Counter[object] = Counter()
        """Open jobs by setting, and those that make members by cell."""
        self._queue: list[Job] = []
        self._probes: deque[tuple[Job, Pace, int]] = deque()
        self._left, self._news = 0.0, math.inf
        self._with_facts: set[str] = set()
        for setting in self.plan.settings:
            self._add_setting(setting, 0)
        self._to_portray = [cell for cell in self.plan.cells if cell in self.plan.portrayed]
        self.add_portraits()
        self.order(slots)

    @property
    def seconds_left(self) -> float:
        """On one core, for the rounds that are under way."""
        if self._news > len(self.jobs) / 20:  # so that a large study does not sum for each task
            self._left, self._news = sum(job.open * job.expected for job in self.jobs), 0
        return self._left

    @property
    def memory(self) -> int:
        """The most that a remaining fit needs."""
        return max((job.cell.cost.memory for job in self.jobs if job.cell), default=0)

    def to_come(self) -> Iterator[tuple[Cell, int, float | None]]:
        """Each cell's fits in later rounds, if errors stay as they are, and the seconds of one."""
        precision = self.plan.precision
        for setting, reach in self.reach.items():
            assert precision is not None
            if reach.precision > precision.precision and reach.measured_at < reach.replicates:
                needed = reach.measured_at * (reach.precision / precision.precision) ** 2
                rounds = (count for count in precision.rounds() if count >= needed)
                more = max(0, next(rounds, precision.most) - reach.replicates)
                for cell in self.plan.settings[setting]:
                    planned = cell.cost.fit + cell.cost.score if cell.cost.known else None
                    yield cell, more * cell.rows, self.ledger.seconds(cell) or planned

    def _add_setting(self, setting: tuple[int, int], start: int) -> None:
        cells = self.plan.settings[setting]
        stop = cells[0].replicates
        if self.plan.precision:
            stop = (reach := self.ledger.reach(cells[0])).replicates
            self.reach[setting] = reach
        for cell in cells if stop > start else ():
            self._add_cell(cell, start, stop)
        self.total -= max(0, start - stop) * sum(cell.rows for cell in cells)

    def _add_cell(self, cell: Cell, start: int, stop: int) -> None:
        status = self.ledger.fits(cell, start, stop, ()).status
        mine = np.ones(status.shape, bool)
        if self._mine is not None:
            stretch, dealt = self._mine[_stretch_key(cell)], np.zeros(stop * cell.width, bool)
            dealt[stretch.start : stretch.stop] = True
            mine[:] = dealt.reshape(stop, -1)[:, :1]
            mine[:, : cell.width] = dealt.reshape(stop, -1)
        self.total += int(mine.sum())
        # A failure is tried again by each run, but not by each round.
        wanted = mine & ((status == MISSING) if start else (status != OK))
        if cell.combination:  # a member that succeeds now makes a new combination
            wanted[:, -1] |= wanted[:, :-1].any(axis=1)
        stored = np.zeros((stop - start, cell.width), bool)
        for replicate, member in self.ledger.states(cell):
            if start <= replicate < stop and member < cell.width:
                stored[replicate - start, max(member, 0)] = True
        todo = self._claim(cell.score_key, wanted[:, : cell.width], start)
        fit, score = cell.cost.fit, cell.cost.score + 1e-4
        self._add_job("fit", cell, todo & ~stored, start, fit + score)
        self._add_job("rescore", cell, todo & stored, start, score)
        if cell.combination:
            todo = self._claim(cell.combination_key(range(cell.members)), wanted[:, -1:], start)
            self._add_job("combine", cell, todo, start, score * cell.members)
        problem = self.plan.problems[cell.problem]
        if mine.any() and problem.facts_key not in self._with_facts:
            self._with_facts.add(problem.facts_key)
            if self.ledger.facts(problem) is None:
                cost = 1e-3 + problem.facts_size * problem.dimension * _SECONDS_PER_TEST_NUMBER
                units, paces = np.array([[0, NO_MEMBER]]), [self._paces["facts",]] * 3
                self._enter(Job("facts", cell.problem, None, units, cost, True, paces, 1))

    def add_portraits(self) -> bool:
        """Once all rows are there, each method's median fit is known. True if that makes work."""
        if self.jobs or self._mine is not None:
            return False
        ledger, cells, self._to_portray = self.ledger, self._to_portray, []
        for cell in {cell.score_key: cell for cell in cells}.values():
            drawable = ledger.portrait(self.plan.problems[cell.problem].portrait_key)
            unit = ledger.median(cell) if drawable else None
            if unit and not ledger.portrait(cell.portrait_key, unit):
                stage: Stage = "rescore" if unit in ledger.states(cell) else "fit"
                stage = "combine" if cell.combination else stage
                cost = (ledger.seconds(cell) or cell.cost.fit) if stage == "fit" else 1e-3
                paces = [self._paces["portrait",]] * 3
                self._enter(
                    Job(stage, cell.problem, cell, np.array([unit]), cost, True, paces, 1, True)
                )
        return bool(self.jobs)

    def _claim(self, key: str, wanted: Array, start: int) -> Array:
        """Leave out what another job has, and note the rest."""
        before = self._claimed.get(key, np.zeros((0, 0), bool))
        shape = np.maximum(before.shape, (start + len(wanted), wanted.shape[1]))
        claimed = self._claimed[key] = np.zeros(shape, bool)
        claimed[: len(before), : before.shape[1]] = before
        window = claimed[start : start + len(wanted), : wanted.shape[1]]
        free: Array = wanted & ~window
        window |= wanted
        return free

    def _add_job(self, stage: Stage, cell: Cell, todo: Array, start: int, cost: float) -> None:
        units = np.argwhere(todo).astype(np.int32)
        if not len(units):
            return
        units[:, 0] += start
        if stage == "combine" or not cell.members:
            units[:, 1] = NO_MEMBER
        dimension = self.plan.problems[cell.problem].dimension
        method = stage, cell.method
        paces = [Pace(), self._paces[*method, dimension, cell.sample_size], self._paces[method]]
        stored = self.ledger.seconds(cell) if stage == "fit" else None
        if stored:
            paces = [Pace(stored, stored, 1), *(Pace() for _ in paces[1:])]
        known = cell.cost.known or stored is not None
        self.fits_left += len(units)
        self._enter(Job(stage, cell.problem, cell, units, stored or cost, known, paces, len(units)))

    def _enter(self, job: Job) -> None:
        self.jobs[job] = None
        self._queue.append(job)
        self._open.update(self._groups(job))
        self._news = math.inf

    def _groups(self, job: Job) -> list[object]:
        if job.cell is None or job.portrays:
            return []
        return [job.cell.key] * (job.stage != "combine") + [self._twin_setting(job.cell)]

    def _twin_setting(self, cell: Cell) -> tuple[str, int]:
        """Two labels may stand for one target, and then share their jobs."""
        return self.plan.problems[cell.problem].facts_key, cell.sample_size

    def order(self, slots: int) -> None:
        """Fits that could hold up the end go first, the longest first. The rest go by target, so
        that workers seldom draw new test points.

        Ahead of all, for the time left, each method is timed at each dimension and size, and then
        on a small part of each long job.
        """
        short = self.seconds_left / (40 * slots)
        longest: dict[int, float] = defaultdict(float)
        for job in self._queue:
            longest[job.problem] = max(longest[job.problem], job.expected)

        def rank(job: Job) -> tuple[float, ...]:
            tier = round(4 * math.log2(max(1, job.expected / short)))
            return -tier, -longest[job.problem], job.problem, job.stage == "combine", -job.expected

        self._queue.sort(key=rank)
        self._slots = slots
        firsts = {id(job.paces[1]): job for job in reversed(self._queue) if job.stage == "fit"}
        probed = [job for job in self._queue if firsts.get(id(job.paces[1])) is job]
        self._probes = deque((job, job.paces[1], 1) for job in probed * 2 if len(job.units) > 2)
        long = (job for job in self._queue if job.stage == "fit" and len(job.units) >= 20)
        self._probes += ((job, job.paces[0], 3 if len(job.units) >= 50 else 1) for job in long)

    def take(self, slots: int, limits: tuple[float, float]) -> tuple[Job, Task] | None:
        """The next task; None if all must wait."""
        while self._probes:
            job, pace, count = self._probes.popleft()
            if len(job.units) > count > pace.units:
                return job, self._task(job, count - pace.units)
        if slots > 2 * self._slots:
            self.order(slots)
        for position, job in enumerate(self._queue):
            if job.stage != "combine" or not (job.cell and self._open[job.cell.key]):
                task = self._task(job, self._count(job, slots, limits))
                if not len(job.units):
                    del self._queue[position]
                return job, task
        return None

    def _count(self, job: Job, slots: int, limits: tuple[float, float]) -> int:
        """Tasks shrink with the work that is left (guided self-scheduling)."""
        if job.stage == "combine":
            return 1
        seconds = min(limits[1], max(limits[0], self.seconds_left / (4 * slots)))
        trusted = MOST_STATES * job.known + 1 + 30 * job.paces[0].units
        most = MOST_STATES if job.stage == "rescore" else MOST_UNITS
        return max(1, min(int(seconds / job.expected), trusted, most))

    def _task(self, job: Job, count: int) -> Task:
        plan, ledger, cell = self.plan, self.ledger, job.cell
        units, job.units = job.units[:count], job.units[count:]
        problem = plan.problems[job.problem]
        if cell is None:
            return Task("facts", problem.facts_key, units, problem, plan.scoring)
        task = make_task(ledger, job.stage, cell, units)
        if job.portrays:
            return replace(task, key=cell.portrait_key)
        # Among few replicates, it is cheaper to portray all than to fit one of them again.
        few = cell.replicates < FEW_REPLICATES and not cell.members
        task = replace(task, portray=few and cell in plan.portrayed)
        # A batch holds results back. That pays only for quick fits, or if test points are many.
        seconds = 0.5 * max(1.0, plan.scoring.test_size / 10**6) ** 2
        room = 2**28 // max(1, cell.cost.memory)
        return replace(task, batch=max(1, min(int(seconds / job.expected), room, 256)))

    def measure(self, job: Job, task: Task, results: Results) -> None:
        """Learn the pace from results that have just come in."""
        count = sum(count_of(r.values) for r in results.records if r.key == task.key)
        if count and results.seconds and not results.cold:
            self._news += 1
            for pace in {id(pace): pace for pace in job.paces}.values():
                pace.planned += job.cost * count
                pace.measured += results.seconds
                pace.units += count

    def close(self, job: Job, record: Record) -> None:
        """Strike off the units of a record that is now in the store. A round may then end."""
        count = count_of(record.values)
        job.open -= count
        self.fits_left -= count * job.makes_rows
        self._news += 1
        if job.open:
            return
        del self.jobs[job]
        self._open.subtract(self._groups(job))
        if (
            job.cell
            and not job.portrays
            and self.reach
            and not self._open[twin := self._twin_setting(job.cell)]
        ):
            for setting, reach in list(self.reach.items()):
                if self._twin_setting(self.plan.settings[setting][0]) == twin:
                    self._add_setting(setting, reach.replicates)
