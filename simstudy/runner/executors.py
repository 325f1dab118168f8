"""Where tasks run: the contract, and worker processes on this machine."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import LifoQueue
from typing import Protocol

from simstudy.runner.supervisor import Supervisor
from simstudy.runner.tasks import Results, Task

Notify = Callable[[Results | BaseException | None], None]
"""Called from any thread: with results, then with None at the task's end or with a fatal error."""


class Executor(Protocol):
    longest_task: float
    """Seconds of work that one task should hold at most."""

    @property
    def cores(self) -> int:
        """How many tasks can run at once."""

    @property
    def slots(self) -> int:
        """How many tasks should be in its hands at once."""

    def submit(self, task: Task, notify: Notify) -> None: ...

    def close(self) -> None:
        """Stop all work at once."""


class LocalExecutor:
    longest_task = 30.0  # results are sent as they come, so a long task puts nothing at risk

    def __init__(self, jobs: int) -> None:
        self.cores = self.slots = jobs
        self._threads = ThreadPoolExecutor(jobs)
        self._supervisors = [Supervisor() for _ in range(jobs)]
        self._idle: LifoQueue[Supervisor] = LifoQueue()
        for supervisor in self._supervisors:
            self._idle.put(supervisor)

    def submit(self, task: Task, notify: Notify) -> None:
        future = self._threads.submit(self._run, task, notify)
        future.add_done_callback(lambda done: notify(done.exception()))

    def _run(self, task: Task, notify: Notify) -> None:
        supervisor = self._idle.get()
        try:
            for results in supervisor.run(task):
                notify(results)
        finally:
            self._idle.put(supervisor)

    def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.close()
        self._threads.shutdown()
        for supervisor in self._supervisors:
            supervisor.release()
