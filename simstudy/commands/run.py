"""A run from end to end: config, plan, the work that the store lacks, tables and report."""

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from simstudy import machine
from simstudy.commands.report import write_up
from simstudy.config.resolve import ConfigSource, Study, load_study
from simstudy.errors import ChangedError, InputError
from simstudy.execute.dispatcher import Dispatcher
from simstudy.execute.pool import LocalPool, Pool
from simstudy.execute.progress import Progress, counted, duration, precision_reached, time_left
from simstudy.execute.scheduler import Scheduler
from simstudy.execute.spot_check import SpotCheck
from simstudy.execute.tasks.fits import RescoreTask
from simstudy.execute.tasks.problems import SamplingTestTask
from simstudy.plan.model import Problem
from simstudy.plan.planner import make_plan
from simstudy.plan.shards import Shard
from simstudy.plugins import digests, imports
from simstudy.plugins.scopes import scope_key
from simstudy.storage import reuse, source, takeover
from simstudy.storage.dependencies import CurrentDigests, DependencyLog, DependencySet, input_item
from simstudy.storage.folder import Folder
from simstudy.storage.index import ResultIndex
from simstudy.storage.reuse import StaleWork

_KEEP_HINT = (
    "If that does not affect the results, stop and run with --keep, which keeps those fits."
)


@dataclass(frozen=True)
class RunOptions:
    output: Path | None = None
    overrides: Sequence[str] = ()
    jobs: int | None = None
    scheduler: str | None = None
    """The address of a dask cluster."""
    shard: Shard | None = None
    keep: bool = False
    quiet: bool = False


class Run:
    """A checked config and its output folder. Making one does no work and writes nothing."""

    def __init__(
        self, config: ConfigSource, options: RunOptions, scratch: Path | None = None
    ) -> None:
        """`scratch` takes the output of a config that has no file and names no folder."""
        self.started, self.options = monotonic(), options
        self.progress = Progress(options.quiet)
        with imports.isolated():
            self.study = study = load_study(config, options.overrides)
            if study.precision and options.shard:
                raise InputError(
                    "--shard needs a fixed number of replicates, since with a precision each round "
                    "depends on all fits before it; use --jobs or --scheduler, or give a count"
                )
            plan = make_plan(study, None if options.scheduler else machine.process_memory())
        path = options.output or _default_output(study) or scratch
        assert path is not None
        self.keeps_files = path is not scratch
        self.folder = Folder(path.expanduser(), self.progress.say)
        self.folder.require_usable()

        # Decide what the store holds of this study, with the code and data as they are now.
        texts = {f"{c.folder}/{name}": text for c in plan.plugins for name, text in c.files.items()}
        self.current = CurrentDigests(study.project.base, self.folder.path, texts)
        store = self.folder.open_store(plan)
        # These count at once, and are written when the folder is claimed.
        self._first_records = takeover.records(self.folder, plan, store, options.keep)
        self._first_records += reuse.lift_refutations(store)
        store.remember(self._first_records)
        self.plan = reuse.with_snapshot(plan, store, self.current, self.folder.path)
        self.index = ResultIndex(self.plan, store)
        self.stale = StaleWork(self.index, self.current, self.folder.written.receipt())
        if options.keep:  # for now in memory: it is stored once the spot check has run
            store.remember(self.stale.keep(lambda cell: DependencySet("")))
        for note in (*study.notes, *self._notes_on_inputs()):
            self.progress.say(f"Note: {note}.")

    def preview(self) -> str:
        """What is stored, what is left, and roughly how long that will take."""
        scheduler = Scheduler(self.index, self.options.shard)
        lines = [*self._known_changes(), self._heading(scheduler)]
        if scheduler.total > scheduler.fits_left and (self.options.keep or self.plan.plugins):
            lines.append("A run first makes some of the stored fits again, to check them.")
        if reached := precision_reached(scheduler):
            lines.append(f"So far: {reached}. The fits below should be enough.")
        elif self.plan.precision:
            lines.append("That is the first round. Its errors will show how many more are needed.")
        lines += _work_by_method(scheduler)
        if scheduler.items:
            seconds, is_incomplete = time_left(scheduler, jobs := self._jobs())
            bound = "at least" if is_incomplete else "roughly"
            lines.append(f"That takes {bound} {duration(seconds)} with {counted(jobs, 'job')}.")
        return "\n".join(lines)

    def execute(self, report: bool = True) -> int:
        """Do the work, and return the number of failures."""
        for line in self._known_changes():
            self.progress.say(line)
        with closing(self._pool()) as pool:
            dispatcher = Dispatcher(pool, DependencyLog(self.plan, self.index.store), self.progress)
            self._refuse_faulty_targets(dispatcher)
            copies = source.contents(self.study, self.plan)
            with self.folder.claim(self.index, copies, self._first_records):
                self._name_other_copies()
                scheduler = self._do_the_work(dispatcher)
                pool.close()
                return self._finish(scheduler, report)

    def _do_the_work(self, dispatcher: Dispatcher) -> Scheduler:
        spot_check = SpotCheck(self.index, dispatcher)
        self._check_stored_work(spot_check)
        scheduler = Scheduler(self.index, self.options.shard)
        self.progress.say(self._heading(scheduler))
        if scheduler.items:
            self.folder.describe(self.plan)
            fitted = {item.cell: None for item in scheduler.items if item.cell and item.makes_rows}
            input_files = self._input_files()
            try:
                self.progress.start()
                dispatcher.run(scheduler)
            finally:
                self.progress.stop()
            self._refuse_changed_inputs(input_files)
            spot_check.repeat_new_fits(fitted)
        for note in self._notes_on_workers(dispatcher.log):
            self.progress.say(f"Note: {note}.")
        return scheduler

    def _check_stored_work(self, spot_check: SpotCheck) -> None:
        """Without `--keep`, built-in code on built-in targets is trusted on its key alone."""
        keep, shard = self.options.keep, self.options.shard
        cells = [cell for cell in self.plan.cells if keep or self.plan.plugins_of(cell)]
        kept = set(self.stale.cells) if keep else set()
        refutations = spot_check.check(cells, kept, shard.of if shard else 1)
        refuted = {record.values["owner"] for record in refutations}
        keeping = self.stale.keep(spot_check.observed, refuted) if keep else ()
        self.index.store.add([*keeping, *refutations])
        if refutations:
            with self.folder.turn():
                self.folder.written.retire(self.index.store)

    def _finish(self, scheduler: Scheduler, report: bool) -> int:
        total, failures = scheduler.total, self.progress.failures
        if not self.options.shard:
            counts = write_up(self.folder, self.index, report, self.options.jobs)
            total, failures = counts.total(), counts["failed"]
        line = f"{total - failures:,} of {counted(total, 'fit')} done"
        line += f" in {duration(monotonic() - self.started)}"
        if reached := precision_reached(scheduler):
            line += f"; {reached}"
        if failures:
            line += f"; {failures:,} failed, and a rerun tries again"
        self.progress.say(f"{line}. Output: {self.folder.path}" if self.keeps_files else f"{line}.")
        return failures or self.progress.faults.total()

    def _refuse_faulty_targets(self, dispatcher: Dispatcher) -> None:
        """Test the sampling of the user's targets. One that has its baselines has passed before."""
        smallest: dict[int, int] = {}
        for position, size in sorted(self.plan.settings):
            smallest.setdefault(position, size)
        by_scope: dict[Hashable, list[tuple[Problem, int]]] = defaultdict(list)
        for position, size in smallest.items():
            problem = self.plan.problems[position]
            if problem.component.plugins and not self.index.baselines(problem):
                by_scope[scope_key(problem.component.plugins)].append((problem, size))
        tasks = [SamplingTestTask.of(self.plan, problems) for problems in by_scope.values()]
        for task, (record, *_) in zip(tasks, dispatcher.gather(tasks), strict=True):
            for (problem, _), fault in zip(
                task.problems, record.values.get("faults", ()), strict=False
            ):
                if fault:
                    raise InputError(f"{problem.label}: {fault}")

    def _known_changes(self) -> list[str]:
        if self.options.keep:
            return [
                f"Keeping the fits of {who}, although {why}." for who, why in self.stale.reasons()
            ]
        lines = [f"Fitting {who} again: {why}." for who, why in self.stale.reasons()]
        return [*lines, _KEEP_HINT] if lines else []

    def _notes_on_inputs(self) -> Iterator[str]:
        for pattern in self.plan.input_patterns:
            if self.current[input_item(pattern)] == digests.ABSENT:
                problem = "is not set" if digests.variable_name(pattern) else "matches no file"
                yield f"the input {pattern} {problem}"

    def _input_files(self) -> dict[Path, tuple[int, int]]:
        """The size and the time of the latest change of each file among the declared inputs."""
        patterns = [p for p in self.plan.input_patterns if not digests.variable_name(p)]
        base, output = self.study.project.base, self.folder.path.resolve()
        found = (path for p in patterns for path in digests.files_of_input(p, base, output))
        return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in found}

    def _refuse_changed_inputs(self, before: dict[Path, tuple[int, int]]) -> None:
        """A file that only appears, or is only touched, is no reason to stop."""
        changed = sorted(path for path, _ in before.items() - self._input_files().items())
        now = CurrentDigests(self.study.project.base, self.folder.path, {})
        items = map(input_item, self.plan.input_patterns)
        if changed and now.changed({item: self.current[item] for item in items}):
            raise ChangedError(
                f"the input {os.path.relpath(changed[0])} changed during the run; run the study "
                "again, which fits anew what may have read an earlier version"
            )

    def _notes_on_workers(self, log: DependencyLog) -> Iterator[str]:
        used = {pair for versions in log.environments.values() for pair in versions.items()}
        for name, version in sorted(used):
            if (here := self.current[f"library {name}"]) != version:
                yield (
                    f"a worker has {name} {version}, and this machine {here or 'none'}; "
                    "timings.csv has each row's versions"
                )
        for method, columns in sorted(self.index.not_reproducible().items()):
            yield (
                f"{method} is not reproducible: the same sample and stream gave two values of "
                f"{', '.join(sorted(columns))}; draw only from `rng`, and keep nothing between fits"
            )

    def _name_other_copies(self) -> None:
        if self.folder.holds_config_of(self.plan):  # then they may be the only ones, and in use
            return
        if others := source.other_files(self.folder.path):
            self.progress.say(
                "Note: the folder holds copies of files that the config does not name, as version "
                "0.2.0 made them. They may be private. If you have the originals, delete them:"
            )
            for path in others:
                self.progress.say(f"  {path}")

    def _pool(self) -> Pool:
        if self.options.scheduler is None:
            return LocalPool(self._jobs())
        from simstudy.execute.cluster import DaskPool

        return DaskPool(self.options.scheduler)

    def _jobs(self) -> int:
        """As many as asked for, or as there are processors; but no more than memory can hold."""
        wanted = min(self.options.jobs or machine.cpus(), self.plan.fits)
        largest_fit = max(cell.cost.memory for cell in self.plan.cells)
        each = largest_fit + machine.worker_bytes(self.plan.scoring.has_test_points)
        room = max(1, machine.memory() // each)
        if room < wanted:
            self.progress.say(f"Note: memory allows {counted(room, 'job')}, not {wanted}.")
        return min(wanted, room)

    def _heading(self, scheduler: Scheduler) -> str:
        shard = self.options.shard
        whole = f"Shard {shard.number} of {shard.of}" if shard else "The study"
        stored = scheduler.total - scheduler.fits_left
        where = f" in {self.folder.path}" if self.keeps_files else ""
        so_far = " so far" if scheduler.rounds and scheduler.items else ""
        rescored = sum(item.open for item in scheduler.items if item.task_type is RescoreTask)
        of_which = f", of which {rescored:,} are only scored again" if rescored else ""
        return (
            f"{whole} has {counted(scheduler.total, 'fit')}{so_far}: {stored:,} stored{where}, "
            f"{scheduler.fits_left:,} to run{of_which}."
        )


def _default_output(study: Study) -> Path | None:
    if study.settings.output:
        return Path(study.settings.output)
    return Path("results", study.name) if study.name else None


def _work_by_method(scheduler: Scheduler) -> Iterator[str]:
    work = list(scheduler.later_rounds())
    for item in scheduler.items:
        if item.cell and item.makes_rows:
            work.append((item.cell, item.open, None if item.is_guess else item.expected))
    fits: Counter[str] = Counter()
    seconds: dict[str, float] = defaultdict(float)
    for cell, count, each in work:
        fits[cell.method] += count
        seconds[cell.method] += count * (each or 0)
    guessed = {cell.method for cell, _, each in work if not each}
    width = max(map(len, scheduler.plan.methods))
    for label in filter(fits.get, scheduler.plan.methods):
        cost = "time unknown" if label in guessed else f"{duration(seconds[label])} of CPU"
        yield f"  {label:<{width}}  {counted(fits[label], 'fit'):>14} to run, {cost}"
