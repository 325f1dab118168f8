"""A run from end to end: config, plan, the work that the store lacks, tables and report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from simstudy.config.resolve import Source, Study, load_study
from simstudy.report import write as write_report
from simstudy.runner import resources
from simstudy.runner.backlog import Backlog
from simstudy.runner.dispatch import Dispatcher
from simstudy.runner.executors import Executor, LocalExecutor
from simstudy.runner.folder import Folder
from simstudy.runner.plan import Plan
from simstudy.runner.planner import make_plan
from simstudy.runner.progress import Progress, counted, duration
from simstudy.runner.shards import Shard
from simstudy.runner.store import Store
from simstudy.runner.tables import Tables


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
        self.placement = placement or Placement()
        self.progress = Progress(quiet)
        study = load_study(source, overrides)
        self.plan = make_plan(
            study, None if self.placement.scheduler else resources.process_memory()
        )
        path = output or _default_output(study) or fallback
        assert path is not None
        self.keeps_files = path is not fallback
        self.folder = Folder(path.expanduser(), self.progress.say)
        self.folder.require_usable()
        for note in study.notes:
            self.progress.say(f"Note: {note}.")

    def preview(self) -> str:
        """What is stored, what is left, and roughly how long that will take."""
        backlog = Backlog(self.plan, self.folder.open_store(), self.placement.shard)
        lines = [self._heading(backlog)]
        left: Counter[str] = Counter()
        seconds: dict[str, float] = dict.fromkeys(self.plan.methods, 0.0)
        for job in backlog.open.values():
            if job.cell and job.makes_rows:
                left[job.cell.method] += 1
                seconds[job.cell.method] += job.cost
        width = max(map(len, self.plan.methods))
        for label in filter(left.get, self.plan.methods):
            cost = (
                "time unknown" if label in backlog.guessed else f"{duration(seconds[label])} of CPU"
            )
            lines.append(f"  {label:<{width}}  {counted(left[label], 'fit'):>14} to run, {cost}")
        if backlog.open:
            jobs = self._jobs(backlog)
            bound = "at least" if backlog.guessed else "roughly"
            time = duration(backlog.seconds_left / jobs)
            lines.append(f"That takes {bound} {time} with {counted(jobs, 'job')}.")
        return "\n".join(lines)

    def execute(self, report: bool = True) -> int:
        """Do the work, and give the number of failures."""
        cluster = self._connect()
        try:
            with self.folder.claim(self.plan) as store:
                return self._execute(store, cluster, report)
        finally:
            if cluster:
                cluster.close()

    def _execute(self, store: Store, cluster: Executor | None, report: bool) -> int:
        backlog = Backlog(self.plan, store, self.placement.shard)
        self.progress.say(self._heading(backlog))
        if backlog.open:
            self.folder.describe(self.plan)
            dispatcher = Dispatcher(
                backlog, cluster or LocalExecutor(self._jobs(backlog)), self.progress
            )
            try:
                self.progress.start()
                dispatcher.run()
            finally:
                self.progress.stop()
        if self.placement.shard:
            failures = self.progress.failures
        else:
            failures = publish(self.folder, self.plan, store, report)["failed"]
        done = f"{backlog.total - failures:,} of {counted(backlog.total, 'fit')} done"
        failed = f"; {failures:,} failed, and a rerun tries again" if failures else ""
        output = f" Output: {self.folder.path}" if self.keeps_files else ""
        self.progress.say(f"{done} in {duration(monotonic() - self.started)}{failed}.{output}")
        return failures or self.progress.faults

    def _connect(self) -> Executor | None:
        if self.placement.scheduler is None:
            return None
        from simstudy.runner.cluster import DaskExecutor

        return DaskExecutor(self.placement.scheduler)

    def _jobs(self, backlog: Backlog) -> int:
        """As many as asked for, or as there are processors; but no more than memory can hold."""
        wanted = min(self.placement.jobs or resources.cpus(), len(backlog.open))
        room = max(1, resources.memory() // (backlog.memory + resources.WORKER_BYTES))
        if room < wanted:
            self.progress.say(f"Note: memory allows {counted(room, 'job')}, not {wanted}.")
        return min(wanted, room)

    def _heading(self, backlog: Backlog) -> str:
        shard = self.placement.shard
        whole = f"Shard {shard.number} of {shard.of}" if shard else "The study"
        stored = backlog.total - backlog.fits_left
        where = f" in {self.folder.path}" if self.keeps_files else ""
        return (
            f"{whole} has {counted(backlog.total, 'fit')}: {stored:,} stored{where}, "
            f"{backlog.fits_left:,} to run."
        )


def _default_output(study: Study) -> Path | None:
    if study.settings.output:
        return Path(study.settings.output)
    return Path("results", study.name) if study.name else None


def publish(folder: Folder, plan: Plan, store: Store, report: bool) -> Counter[str]:
    """Write the tables and the report, and count the fits by status."""
    with folder.publishing():
        store.refresh()
        tables = Tables(plan, store)
        folder.write_tables(tables)
        if report:
            write_report(folder.path)
    return Counter(row["status"] for row in tables.rows)
