"""The driver's loop: hands out tasks, and writes to the store what comes back."""

from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic

from simstudy.runner.backlog import Backlog, Job
from simstudy.runner.executors import Executor
from simstudy.runner.progress import Progress
from simstudy.runner.store import Record, succeeded
from simstudy.runner.tasks import Results, Task

WRITE_EVERY = 0.5  # seconds: the most that a kill can lose, and the least between two packs
MOST_BYTES = 2**26


class Dispatcher:
    def __init__(self, backlog: Backlog, executor: Executor, progress: Progress) -> None:
        self.backlog, self.executor, self.progress = backlog, executor, progress
        self._events: SimpleQueue[Results | BaseException | None] = SimpleQueue()
        self._unwritten: list[Record] = []
        self._bytes = 0
        self._written_at = monotonic()
        self._running = 0

    def run(self) -> None:
        """Work until nothing is left. On any exception, stop the workers and keep their results."""
        try:
            while self.backlog.open:
                starved = self._hand_out()
                due = monotonic() - self._written_at > WRITE_EVERY or self._bytes > MOST_BYTES
                if self._unwritten and (starved or due):
                    self._write()
                    continue
                with suppress(Empty):
                    self._receive(self._events.get(timeout=WRITE_EVERY / 2))
                self.progress.update(self.backlog, self.executor.cores)
        finally:
            self.executor.close()
            while not self._events.empty():
                if isinstance(event := self._events.get(), Results):
                    self._receive(event)
            self._write()

    def _hand_out(self) -> bool:
        """Fill the free slots. True if one stays free, perhaps for want of an unwritten record."""
        executor = self.executor
        while self._running < executor.slots:
            work = self.backlog.take(executor.slots, executor.longest_task)
            if work is None:
                return True
            if isinstance(work, Task):
                self._running += 1
                executor.submit(work, self._events.put)
            else:
                self._receive(Results(work))
        return False

    def _receive(self, event: Results | BaseException | None) -> None:
        if event is None:
            self._running -= 1
        elif isinstance(event, BaseException):
            raise event
        else:
            self._unwritten += event.records
            self._bytes += sum(len(record.state) for record in event.records)
            self.backlog.measure(event)

    def _write(self) -> None:
        """Work counts as done only once it is on disk."""
        if not self._unwritten:
            return
        self.backlog.store.add(self._unwritten)
        written, self._unwritten = self._unwritten, []
        self._bytes, self._written_at = 0, monotonic()
        for key, values, _ in written:
            if (job := self.backlog.close(key)) and not succeeded(values):
                self.progress.failed(
                    f"{self._title(job, key)}: {values['failure']}", job.makes_rows
                )

    def _title(self, job: Job, key: str) -> str:
        truth = self.backlog.plan.truths[job.truth]
        setting = f"{truth.label}, d={truth.dimension}"
        if job.cell is None:
            return f"the baselines of {setting}"
        if job.stage == "calibrate":
            return f"the calibration of {job.cell.method} on {setting}"
        _, replicate, member, _ = key.split("/")
        network = f", network {member}" if member and job.stage != "combine" else ""
        size = job.cell.sample_size
        return f"{job.cell.method} on {setting}, n={size}, replicate {replicate}{network}"
