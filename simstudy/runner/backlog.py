"""The work that the store lacks: put in order, and handed out in tasks of a good size."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from simstudy.runner.plan import Cell, Plan
from simstudy.runner.shards import Shard, share, unit_of
from simstudy.runner.store import Record, Store, succeeded
from simstudy.runner.tasks import Item, Results, Stage, Task, failure

SHORTEST_TASK = 0.2  # seconds
MOST_ITEMS = 5000
_CALIBRATION_SECONDS = 0.3
_SECONDS_PER_TEST_NUMBER = 1e-7


@dataclass(eq=False)
class Job:
    """The items of one stage in one cell. They cost the same, so any of them can share a task."""

    stage: Stage
    truth: int
    cell: Cell | None
    cost: float
    """Seconds for each item, by the plan."""
    pace: "Pace"
    items: deque[Item] = field(default_factory=deque)
    finished: int = 0
    seconds: float = 0.0

    @property
    def makes_rows(self) -> bool:
        return self.stage not in ("facts", "calibrate")

    @property
    def expected(self) -> float:
        """Seconds for each item, by what has been measured."""
        measured = self.seconds / self.finished if self.finished else self.cost * self.pace.ratio
        return max(measured, 1e-6)


@dataclass
class Pace:
    """How the time that one kind of work takes compares with its cost in the plan."""

    left: float = 0.0
    planned: float = 0.0
    measured: float = 0.0

    @property
    def ratio(self) -> float:
        # The first seconds go to imports and compiling, so the plan keeps some weight.
        return (self.measured + 1) / (self.planned + 1)


class Backlog:
    def __init__(self, plan: Plan, store: Store, shard: Shard | None = None) -> None:
        self.plan, self.store = plan, store
        self.total = 0
        """Fits in the study, or in the shard."""
        self.open: dict[str, Job] = {}
        """The job of each item that has no record from this run yet."""
        self.fits_left = 0
        self._paces: dict[tuple[str, str], Pace] = defaultdict(Pace)
        self._members_left: Counter[str] = Counter()
        self._jobs: list[Job] = []
        mine = share(plan, shard) if shard else None
        for cell in plan.cells:
            self._add_cell(cell, mine)
        self._order()

    @property
    def seconds_left(self) -> float:
        """On one core."""
        return max(0.0, sum(pace.left * pace.ratio for pace in self._paces.values()))

    @property
    def memory(self) -> int:
        """The most that a remaining fit needs."""
        return max((job.cell.cost.memory for job in self._jobs if job.cell), default=0)

    @property
    def guessed(self) -> list[str]:
        """The methods with work left whose cost is not known."""
        return sorted({j.cell.method for j in self._jobs if j.cell and not j.cell.cost.known})

    def _add_cell(self, cell: Cell, mine: set[str] | None) -> None:
        todo: dict[Stage, list[Item]] = {"fit": [], "rescore": [], "combine": []}
        before = self.total
        for replicate in range(self.plan.replicates):
            members = [
                m for m in cell.networks if mine is None or unit_of(cell, replicate, m) in mine
            ]
            self.total += len(members)
            for member in members:
                key = cell.score_key(replicate, member)
                if not self.store.has(key) and key not in self.open:
                    stored = self.store.has(cell.state_key(replicate, member))
                    todo["rescore" if stored else "fit"].append(Item(key, replicate, member))
            if cell.combination and members:
                self.total += 1
                key = cell.combination_key(replicate, range(cell.members))
                if not self.store.has(key) and key not in self.open:
                    todo["combine"].append(Item(key, replicate))
        fit, score = cell.cost.fit, cell.cost.score + 1e-4
        costs = {"fit": fit + score, "rescore": score, "combine": score * cell.members}
        for stage, items in todo.items():
            self._add_job(stage, cell.truth, cell, costs[stage], items)
            self.fits_left += len(items)
        self._members_left[cell.key] += len(todo["fit"]) + len(todo["rescore"])
        if cell.calibration_key and any(todo.values()):
            self._add_single(
                "calibrate", cell.truth, cell, _CALIBRATION_SECONDS, cell.calibration_key
            )
        if self.total > before:
            truth = self.plan.truths[cell.truth]
            cost = self.plan.test_size * truth.dimension * _SECONDS_PER_TEST_NUMBER
            self._add_single("facts", cell.truth, None, cost, truth.facts_key)

    def _add_single(
        self, stage: Stage, truth: int, cell: Cell | None, cost: float, key: str
    ) -> None:
        if not self.store.has(key) and key not in self.open:
            self._add_job(stage, truth, cell, cost, [Item(key)])

    def _add_job(
        self, stage: Stage, truth: int, cell: Cell | None, cost: float, items: list[Item]
    ) -> None:
        if items:
            pace = self._paces[stage, self.plan.methods[cell.method].name if cell else ""]
            pace.left += cost * len(items)
            job = Job(stage, truth, cell, cost, pace, deque(items))
            self._jobs.append(job)
            self.open.update((item.key, job) for item in items)

    def _order(self) -> None:
        """Keep each target's work together, so that workers seldom draw new test points.

        Within a target and among them, long fits go first: all cores then stay busy to the end.
        """
        longest: dict[int, float] = defaultdict(float)
        for job in self._jobs:
            longest[job.truth] = max(longest[job.truth], job.cost)
        rank = {"calibrate": 0, "facts": 1, "fit": 2, "rescore": 2, "combine": 3}
        self._jobs.sort(key=lambda j: (-longest[j.truth], j.truth, rank[j.stage], -j.cost))

    def take(self, slots: int, longest: float) -> Task | list[Record] | None:
        """The next task; or failures, for work whose input failed; or None if all must wait."""
        for position, job in enumerate(self._jobs):
            if self._is_ready(job):
                items = [job.items.popleft() for _ in range(self._count(job, slots, longest))]
                if not job.items:
                    del self._jobs[position]
                return self._task(job, items)
        return None

    def _is_ready(self, job: Job) -> bool:
        if job.cell is None or not job.makes_rows:
            return True
        waits_for_members = job.stage == "combine" and self._members_left[job.cell.key] > 0
        return job.cell.calibration_key not in self.open and not waits_for_members

    def _count(self, job: Job, slots: int, longest: float) -> int:
        """Tasks shrink with the work that is left (guided self-scheduling)."""
        if job.stage == "combine" or job.cell is None:
            return 1
        seconds = min(longest, max(SHORTEST_TASK, self.seconds_left / (4 * slots)))
        trusted = MOST_ITEMS if job.cell.cost.known else 1 + 10 * job.finished
        return max(1, min(int(seconds / job.expected), trusted, MOST_ITEMS, len(job.items)))

    def _task(self, job: Job, items: list[Item]) -> Task | list[Record]:
        plan, cell = self.plan, job.cell
        task = Task(job.stage, plan.truths[job.truth], plan.test_size, plan.metrics, items)
        if cell is None:
            return task
        task = replace(task, cell=cell, method=plan.methods[cell.method], batch=self._batch(job))
        if job.makes_rows and cell.calibration_key:
            calibration = self.store.get(cell.calibration_key) or {}
            if not succeeded(calibration):
                message = f"the calibration failed: {calibration['failure']}"
                return [failure(item.key, message) for item in items]
            task = replace(task, calibration=calibration["values"])
        if job.stage == "rescore":
            return replace(task, items=[self._with_states(cell, i, [i.member]) for i in items])
        if job.stage == "combine":
            return self._combination(task, cell, items[0])
        return task

    def _batch(self, job: Job) -> int:
        """A batch holds results back. That pays only for quick fits, or if test points are many."""
        seconds = 0.5 * max(1.0, self.plan.test_size / 10**6) ** 2
        room = 2**28 // max(1, job.cell.cost.memory if job.cell else 1)
        return max(1, min(int(seconds / job.expected), room, 256))

    def _with_states(self, cell: Cell, item: Item, members: Sequence[int | None]) -> Item:
        stored = {m: self.store.record(cell.state_key(item.replicate, m)) for m in members}
        return item._replace(stored=stored)

    def _combination(self, task: Task, cell: Cell, item: Item) -> Task | list[Record]:
        """Combine the members that succeeded, under the key that names just those."""
        replicate = item.replicate
        trained = [m for m in range(cell.members) if self.store.has(cell.score_key(replicate, m))]
        key = cell.combination_key(replicate, trained)
        self.open[key] = self.open.pop(item.key)
        if not trained:
            return [failure(key, "no member was trained, so there is nothing to combine")]
        return replace(task, items=[self._with_states(cell, Item(key, replicate), trained)])

    def measure(self, results: Results) -> None:
        """Learn the pace from results that have just come in."""
        jobs = [self.open[record.key] for record in results.records if record.key in self.open]
        if jobs and results.seconds:
            job = jobs[0]
            job.finished += len(jobs)
            job.seconds += results.seconds
            job.pace.planned += job.cost * len(jobs)
            job.pace.measured += results.seconds

    def close(self, key: str) -> Job | None:
        """Strike off the item whose record is now in the store, and give its job."""
        job = self.open.pop(key, None)
        if job:
            job.pace.left -= job.cost
            self.fits_left -= job.makes_rows
            if job.cell and job.stage in ("fit", "rescore"):
                self._members_left[job.cell.key] -= 1
        return job
