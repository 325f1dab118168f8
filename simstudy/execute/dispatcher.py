"""The driver's side of a run: hands tasks to a pool, and stores what comes back."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

from simstudy.errors import ChangedError
from simstudy.execute.messages import TaskOutput
from simstudy.execute.pool import Event, Pool
from simstudy.execute.process import Compiling
from simstudy.execute.progress import Progress
from simstudy.execute.scheduler import Scheduler
from simstudy.execute.tasks.base import Task
from simstudy.execute.work import WorkItem
from simstudy.storage import dependencies
from simstudy.storage.dependencies import DependencyLog
from simstudy.storage.records import Record, count_of, owner_of, succeeded, units_of

WRITE_EVERY = 0.5  # seconds: the most that a kill can lose, and the least between two packs
MOST_BYTES = 2**26


class Dispatcher:
    def __init__(self, pool: Pool, log: DependencyLog, progress: Progress) -> None:
        self.pool, self.log, self.progress = pool, log, progress
        self._events: SimpleQueue[tuple[Any, Task, Event]] = SimpleQueue()
        self._running = 0
        self._unwritten: list[tuple[WorkItem, Task, Record]] = []
        self._written_at = monotonic()

    def gather(self, tasks: Sequence[Task]) -> list[list[Record]]:
        """Run these tasks, and return the records of each without storing them."""
        found: list[list[Record]] = [[] for _ in tasks]
        submitted = 0
        while submitted < len(tasks) or self._running:
            while submitted < len(tasks) and self._running < self.pool.slots:
                self._submit(submitted, tasks[submitted])
                submitted += 1
            number, task, event = self._events.get()
            if output := self._output_of(task, event):
                found[number] += output.records
        return found

    def run(self, scheduler: Scheduler) -> None:
        """Do and store all the scheduler's work. After an interruption, store what has come."""
        try:
            # A grid may arrive after its row, so missing grids are looked for last of all.
            while scheduler.items or self._running or self._unwritten or scheduler.add_grids():
                is_starved = self._fill_slots(scheduler)
                if self._is_write_due(is_starved):
                    self._write(scheduler)
                    self._refuse_changed_files()
                    continue
                with suppress(Empty):
                    self._receive(scheduler, *self._events.get(timeout=WRITE_EVERY / 10))
                self.progress.update(scheduler, self.pool.cores)
        except BaseException:
            self.pool.close()
            while not self._events.empty():
                item, task, event = self._events.get()
                if isinstance(event, TaskOutput):
                    self._receive(scheduler, item, task, event)
            self._write(scheduler)
            raise

    def _submit(self, tag: Any, task: Task) -> None:
        self._running += 1
        self.pool.submit(task, partial(self._notify, tag, task))

    def _notify(self, tag: Any, task: Task, event: Event) -> None:
        self._events.put((tag, task, event))

    def _output_of(self, task: Task, event: Event) -> TaskOutput | None:
        """Deal with an event. If it is output, return that with its dependencies named."""
        if event is None:
            self._running -= 1
        elif isinstance(event, BaseException):
            raise event
        elif isinstance(event, Compiling):
            self.progress.compiles(event.begins)
        elif not event.file_lists:  # a failure that no worker lived to report
            return event
        else:
            sources = event.file_lists, dict(event.versions), task.inherited_dependencies
            return event._replace(
                records=self.log.label(event.records, owner_of(task.key), *sources)
            )
        return None

    def _fill_slots(self, scheduler: Scheduler) -> bool:
        """True if a slot stays free, perhaps for want of a record that is not yet written."""
        while self._running < self.pool.slots:
            work = scheduler.take(self.pool.slots, self.pool.task_seconds)
            if work is None:
                return True
            self._submit(*work)
        return False

    def _is_write_due(self, is_starved: bool) -> bool:
        """Free slots may wait for a record, but many workers must not cause a pack each."""
        interval = WRITE_EVERY * (min(self._running, 10) / 10 if is_starved else 1)
        size = sum(len(record.payload) for *_, record in self._unwritten)
        is_late = monotonic() - self._written_at > interval
        return bool(self._unwritten) and (is_late or size > MOST_BYTES)

    def _receive(self, scheduler: Scheduler, item: WorkItem, task: Task, event: Event) -> None:
        if (output := self._output_of(task, event)) is None:
            return
        scheduler.measure(item, task, output)
        for record in output.records:
            self._unwritten.append((item, task, record))
            if record.key == task.key:
                for stopped, message in scheduler.early_stop.observe(item, record):
                    rest = scheduler.abandon(stopped)
                    self._unwritten.append((stopped, rest, rest.failure(rest.units, message)))

    def _write(self, scheduler: Scheduler) -> None:
        """Work counts as done only once it is on disk."""
        if not self._unwritten:
            return
        written, self._unwritten = self._unwritten, []
        self.log.write([record for *_, record in written])
        self._written_at = monotonic()
        for item, task, record in written:
            if record.key == task.key:
                scheduler.close(item, record)
                if not succeeded(record.values):
                    self._show_failure(item, task, record)

    def _show_failure(self, item: WorkItem, task: Task, record: Record) -> None:
        replicate, member = units_of(record.values)[0].tolist()
        if described := task.describe(self.log.plan, (replicate, member)):
            fits = count_of(record.values) if item.makes_rows else 0
            self.progress.failed(*described, record.values["failure"], fits)

    def _refuse_changed_files(self) -> None:
        if changed := self.log.changed_files():
            raise ChangedError(
                f"{dependencies.names(changed)} changed during the run, or differs between "
                "machines; run the study again, which fits anew what read an earlier version"
            )
