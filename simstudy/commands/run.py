"""A run from end to end: config, plan, the work that the store lacks, tables and report."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

from simstudy import machine
from simstudy.commands.freshness.adoption import adoptions
from simstudy.commands.freshness.survey import Survey
from simstudy.commands.freshness.trials import Freshness
from simstudy.config.resolve import Source, Study, load_study
from simstudy.errors import InputError
from simstudy.execute.pool import LocalPool, Pool, WorkerError
from simstudy.execute.progress import Progress, counted, duration, precision_reached, time_left
from simstudy.execute.scheduler import Job, Scheduler, Shard
from simstudy.execute.tasks import Compiling, Results, Task
from simstudy.plan.planner import make_plan
from simstudy.storage import source
from simstudy.storage.folder import Folder
from simstudy.storage.index import ResultIndex
from simstudy.storage.store import Record, Store, count_of, succeeded

WRITE_EVERY = 0.5  # seconds: the most that a kill can lose, and the least between two packs
MOST_BYTES = 2**26


@dataclass(frozen=True)
class Placement:
    """Where a run's work is done, and which part of it."""

    jobs: int | None = None
    scheduler: str | None = None
    shard: Shard | None = None


class Run:
    """A checked config and its output folder. Making one does no work and writes nothing."""

    def __init__(
        self,
        source: Source,
        output: Path | None = None,
        overrides: Sequence[str] = (),
        placement: Placement | None = None,
        quiet: bool = False,
        fallback: Path | None = None,
    ) -> None:
        """`fallback` takes the output of a config that has no file and names no folder."""
        self.started = monotonic()
        self.placement = placement = placement or Placement()
        self.progress = Progress(quiet)
        self.study = study = load_study(source, overrides)
        if study.precision and placement.shard:
            raise InputError(
                "--shard needs a fixed number of replicates, since with a precision each round "
                "depends on all fits before it; use --jobs or --scheduler, or give a count"
            )
        self.plan = make_plan(study, None if placement.scheduler else machine.process_memory())
        path = output or _default_output(study) or fallback
        assert path is not None
        self.keeps_files = path is not fallback
        self.folder = Folder(path.expanduser(), self.progress.say)
        self.folder.require_usable()
        for note in study.notes:
            self.progress.say(f"Note: {note}.")

    def preview(self) -> str:
        """What is stored, what is left, and roughly how long that will take."""
        survey, store, adopted = self._survey()
        store.remember(adopted)
        ledger = ResultIndex(survey.plan, store)
        with closing(LocalPool(1)) as pool:
            reasons = Freshness(ledger, survey, self.progress, pool).preview()
        backlog = Scheduler(ledger, self.placement.shard)
        lines = [*reasons, self._heading(backlog)]
        if reached := precision_reached(backlog):
            lines.append(f"So far: {reached}. The fits below should be enough.")
        elif self.plan.precision:
            lines.append("That is the first round. Its errors will show how many more are needed.")
        work = [
            (j.cell, j.open, None if j.is_guess else j.expected)
            for j in backlog.jobs
            if j.makes_rows
        ]
        left: Counter[str] = Counter()
        seconds, guessed = dict.fromkeys(self.plan.methods, 0.0), set()
        for cell, fits, each in [*work, *backlog.to_come()]:
            assert cell is not None
            left[cell.method] += fits
            seconds[cell.method] += fits * (each or 0)
            guessed |= set() if each else {cell.method}
        width = max(map(len, self.plan.methods))
        for label in filter(left.get, self.plan.methods):
            cost = "time unknown" if label in guessed else f"{duration(seconds[label])} of CPU"
            lines.append(f"  {label:<{width}}  {counted(left[label], 'fit'):>14} to run, {cost}")
        if backlog.jobs:
            time, unknown = time_left(backlog, jobs := self._jobs(backlog))
            bound = "at least" if unknown else "roughly"
            lines.append(f"That takes {bound} {duration(time)} with {counted(jobs, 'job')}.")
        return "\n".join(lines)

    def execute(self, report: bool = True) -> int:
        """Do the work, and give the number of failures."""
        cluster = self._connect()
        try:
            survey, store, adopted = self._survey()
            with self.folder.claim(survey.plan, store):
                if adopted:
                    store.add(adopted)
                return self._execute(ResultIndex(survey.plan, store), survey, cluster, report)
        finally:
            if cluster:
                cluster.close()

    def _survey(self) -> tuple[Survey, Store, list[Record]]:
        """Look at the code and data. The records take over the estimates of format 1."""
        store = self.folder.open_store()
        survey = Survey(self.plan, self.study.base, store)
        if (earlier := self.folder.stored_plan()) and earlier.format == 1:
            self.progress.say(
                "The folder is of format 1, whose replicates shared their test points, so all is "
                "scored again. Its stored networks are reused where they still hold."
            )
        return survey, store, adoptions(self.study, survey, store, self.folder.plan_of_format_1())

    def _execute(
        self, ledger: ResultIndex, survey: Survey, cluster: Pool | None, report: bool
    ) -> int:
        backlog, progress = Scheduler(ledger, self.placement.shard), self.progress
        self._keep_source(ledger)
        with closing(cluster or LocalPool(self._jobs(backlog) if backlog.jobs else 1)) as pool:
            before = ledger.store.size
            Freshness(ledger, survey, progress, pool).settle()
            if ledger.store.size > before:
                backlog = Scheduler(ledger, self.placement.shard)
            progress.say(self._heading(backlog))
            if backlog.jobs:
                self.folder.describe(self.plan)
                try:
                    progress.start()
                    Dispatcher(backlog, pool, progress, survey).run()
                finally:
                    progress.stop()
        for note in survey.notes:
            progress.say(f"Note: {note}; timings.csv has each row's versions.")
        self._keep_source(ledger)  # now with all that the fits have used
        total, failures = backlog.total, progress.failures
        if not self.placement.shard:
            counts = self.folder.publish(ledger, report, self.placement.jobs)
            total, failures = counts.total(), counts["failed"]
        done = f"{total - failures:,} of {counted(total, 'fit')} done"
        failed = f"; {failures:,} failed, and a rerun tries again" if failures else ""
        reached = f"; {reached}" if (reached := precision_reached(backlog)) else ""
        output = f" Output: {self.folder.path}" if self.keeps_files else ""
        progress.say(f"{done} in {duration(monotonic() - self.started)}{reached}{failed}.{output}")
        return failures or progress.faults.total()

    def _keep_source(self, ledger: ResultIndex) -> None:
        """A study that runs from the folder's own copy must lose none of it."""
        from_copy = self.study.base.resolve().is_relative_to(self.folder.path.resolve())
        kept = self.folder.source() if from_copy else {}
        _, *own = (contents := source.files(self.study, ledger.judge)) or [""]
        new = (name for name in own if not (self.folder.path / name).exists())
        if self.keeps_files and (data := [name for name in new if not name.endswith(".py")]):
            listed = ", ".join(data[:3]) + ", ..." * (len(data) > 3)
            self.progress.say(f"Note: the output now holds a copy of your data, in {listed}.")
        self.folder.keep_source(kept | contents)

    def _connect(self) -> Pool | None:
        if self.placement.scheduler is None:
            return None
        from simstudy.execute.cluster import DaskPool

        return DaskPool(self.placement.scheduler)

    def _jobs(self, backlog: Scheduler) -> int:
        """As many as asked for, or as there are processors; but no more than memory can hold."""
        work = self.plan.fits if self.plan.precision else sum(job.open for job in backlog.jobs)
        wanted = min(self.placement.jobs or machine.cpus(), work)
        each = backlog.memory + machine.worker_bytes(self.plan.scoring.test_size)
        room = max(1, machine.memory() // each)
        if room < wanted:
            self.progress.say(f"Note: memory allows {counted(room, 'job')}, not {wanted}.")
        return min(wanted, room)

    def _heading(self, backlog: Scheduler) -> str:
        shard = self.placement.shard
        whole = f"Shard {shard.number} of {shard.of}" if shard else "The study"
        stored = backlog.total - backlog.fits_left
        where = f" in {self.folder.path}" if self.keeps_files else ""
        so_far = " so far" if backlog.reach and backlog.jobs else ""
        return (
            f"{whole} has {counted(backlog.total, 'fit')}{so_far}: {stored:,} stored{where}, "
            f"{backlog.fits_left:,} to run."
        )


def _default_output(study: Study) -> Path | None:
    if study.settings.output:
        return Path(study.settings.output)
    return Path("results", study.name) if study.name else None


class Dispatcher:
    """The driver's loop: hands out tasks, and writes to the store what comes back."""

    def __init__(self, backlog: Scheduler, pool: Pool, progress: Progress, survey: Survey) -> None:
        self.backlog, self.pool, self.progress, self.survey = backlog, pool, progress, survey
        self._events: SimpleQueue[tuple[Job, Task, Any]] = SimpleQueue()
        self._unwritten: list[tuple[Job, Task, Record]] = []
        self._bytes = self._running = 0
        self._written_at = monotonic()

    def run(self) -> None:
        """Work until nothing is left. On any exception, stop the workers and keep their results."""
        try:
            # A portrait may follow its row, so all tasks end before one is taken to be missing.
            while (
                self.backlog.jobs
                or self._running
                or self._unwritten
                or self.backlog.add_portraits()
            ):
                if self.survey.unsteady:
                    raise WorkerError(
                        f"{self.survey.unsteady} changed during the run, or differs between "
                        "machines; what used the earlier version will be fitted again"
                    )
                starved = self._hand_out()
                since = monotonic() - self._written_at
                # Free slots may wait for a record, but many workers must not cause a pack each.
                due = since > WRITE_EVERY * (min(self._running, 10) / 10 if starved else 1)
                if self._unwritten and (due or self._bytes > MOST_BYTES):
                    self._write()
                    continue
                with suppress(Empty):
                    self._receive(*self._events.get(timeout=WRITE_EVERY / 10))
                self.progress.update(self.backlog, self.pool.cores)
        finally:
            self.pool.close()
            while not self._events.empty():
                if isinstance((event := self._events.get())[2], Results):
                    self._receive(*event)
            self._write()

    def _hand_out(self) -> bool:
        """Fill the free slots. True if one stays free, perhaps for want of an unwritten record."""
        pool = self.pool
        while self._running < pool.slots:
            work = self.backlog.take(pool.slots, pool.task_seconds)
            if work is None:
                return True
            self._running += 1
            pool.submit(work[1], partial(self._notify, *work))
        return False

    def _notify(self, job: Job, task: Task, event: Any) -> None:
        self._events.put((job, task, event))

    def _receive(self, job: Job, task: Task, event: Any) -> None:
        if event is None:
            self._running -= 1
        elif isinstance(event, BaseException):
            raise event
        elif isinstance(event, Compiling):
            self.progress.compiles(event.begins)
        else:
            self._unwritten += [(job, task, record) for record in self.survey.stamp(task, event)]
            self._bytes += sum(len(record.payload) for record in event.records)
            self.backlog.measure(job, task, event)

    def _write(self) -> None:
        """Work counts as done only once it is on disk."""
        if not self._unwritten:
            return
        self.backlog.ledger.store.add([record for *_, record in self._unwritten])
        written, self._unwritten = self._unwritten, []
        self._bytes, self._written_at = 0, monotonic()
        for job, task, record in written:
            if record.key == task.key:
                self.backlog.close(job, record)
                if not (succeeded(record.values) or job.portrays):
                    self._report(task, record)

    def _report(self, task: Task, record: Record) -> None:
        problem, message = task.problem, record.values["failure"]
        setting = (
            f"{problem.label}, {self.backlog.plan.layout.dimension_symbol}={problem.dimension}"
        )
        if task.cell is None:
            self.progress.failed("the baselines", f"of {setting}", message, 0)
            return
        member, replicate, _ = record.values["units"][0]
        where = f"on {setting}, n={task.cell.sample_size}, replicate {replicate}"
        where += f", network {member}" if member >= 0 else ""
        self.progress.failed(task.cell.method, where, message, count_of(record.values))
