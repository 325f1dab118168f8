"""Where tasks run: the interface of a pool, and the pool of processes on this machine."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import LifoQueue
from typing import Any, Protocol

from simstudy.execute.messages import TaskOutput
from simstudy.execute.process import Compiling
from simstudy.execute.supervisor import Supervisor
from simstudy.execute.tasks.base import Task

Event = TaskOutput | Compiling | BaseException | None
"""What a pool reports of a task: its messages, and then None at its end or else a fatal error."""
Notify = Callable[[Event], None]
"""It may be called from any thread."""


class Pool(Protocol):
    task_seconds: tuple[float, float]
    """The work that one task should hold at least, and at most."""

    @property
    def cores(self) -> int:
        """How many tasks can run at once."""

    @property
    def slots(self) -> int:
        """How many tasks should be submitted at once, running or waiting."""

    def submit(self, task: Task, notify: Notify) -> None: ...

    def close(self) -> None:
        """Stop all work at once."""


class LocalPool:
    """Each job is a thread with a supervisor, whose process starts when it is first needed."""

    task_seconds = (0.2, 30.0)  # results are sent as they come, so a long task risks nothing

    def __init__(self, jobs: int) -> None:
        # With many workers, a few waiting tasks keep them busy while the driver writes.
        self.cores, self.slots = jobs, jobs + jobs // 8
        self._threads = ThreadPoolExecutor(jobs)
        self._supervisors = [Supervisor() for _ in range(jobs)]
        self._idle: LifoQueue[Supervisor] = LifoQueue()
        for supervisor in self._supervisors:
            self._idle.put(supervisor)

    def submit(self, task: Task, notify: Notify) -> None:
        future = self._threads.submit(self._run, task, notify)
        future.add_done_callback(lambda done: notify(done.exception()))

    def call(self, function: Callable[[], Any]) -> Future[Any]:
        """Have a worker call a function that can be pickled."""
        return self._threads.submit(self._call, function)

    def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.close()
        self._threads.shutdown()
        for supervisor in self._supervisors:
            supervisor.release()

    def _run(self, task: Task, notify: Notify) -> None:
        with self._supervisor() as supervisor:
            for message in supervisor.run(task):
                notify(message)

    def _call(self, function: Callable[[], Any]) -> Any:
        with self._supervisor() as supervisor:
            return supervisor.call(function)

    @contextmanager
    def _supervisor(self) -> Iterator[Supervisor]:
        supervisor = self._idle.get()
        try:
            yield supervisor
        finally:
            self._idle.put(supervisor)
