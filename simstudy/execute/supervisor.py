"""Runs tasks in a worker process, so that a crash or a hang costs one fit and nothing else.

Local jobs and dask workers both go through a `Supervisor`.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from simstudy.execute.messages import StepStarted, TaskOutput
from simstudy.execute.perform import perform
from simstudy.execute.process import Compiling, WorkerDied, WorkerProcess
from simstudy.execute.tasks.base import Task, unfinished
from simstudy.plan.model import Unit

_MOST_STARTS = 3


class WorkerError(OSError):
    """No work can be done at all, through no fault of any one fit."""


class Supervisor:
    """Owns one worker process, which it starts when needed and replaces when it dies."""

    def __init__(self) -> None:
        self._process: WorkerProcess | None = None
        self._lock = threading.Lock()
        self._closed = False
        self._is_fresh = True
        """Whether the worker has finished nothing yet."""

    def run(self, task: Task) -> Iterator[TaskOutput | Compiling]:
        """Yield output as it comes, until each unit has a record or the supervisor is closed.

        After a death, the rest of the task goes to a fresh worker, step by step. A unit is blamed
        only if it is that worker's first. So a worker that was killed from outside, or filled up
        by earlier fits, spoils no row.
        """
        has_crashed = False
        while len(task.units) and (process := self._start()):
            task = replace(task, stepwise=has_crashed or task.timeout is not None)
            timer, finished = _StepTimer(process, task.timeout), []
            try:
                for message in timer.watch(process.call(partial(perform, task))):
                    if isinstance(message, TaskOutput):
                        finished += [r.values for r in message.records if r.key == task.key]
                        self._is_fresh = self._is_fresh and not finished
                    yield message
                if timer.expired:  # the time ran out just as the task ended
                    self._end_process()
                return
            except WorkerDied:
                cause = self._end_process()
            task = replace(task, units=unfinished(task.units, finished))
            if timer.expired:
                cause = f"it took longer than the timeout of {task.timeout:g} s"
            if (timer.expired or (has_crashed and self._is_fresh)) and not self._closed:
                # Before the first step, the fault is in what all the units need.
                blamed = task.units_of_step(timer.unit) if timer.unit else task.units
                if len(blamed):
                    record = task.failure(blamed, cause)
                    task = replace(task, units=unfinished(task.units, [record.values]))
                    yield TaskOutput([record])
            has_crashed = has_crashed or not timer.expired

    def call(self, function: Callable[[], Any]) -> Any:
        """Return what a function returns in the worker. If it raises, WorkerDied is raised here."""
        if (process := self._start()) is None:
            raise WorkerDied
        try:
            [(result,)] = process.call(partial(_send_result, function))
        except WorkerDied:
            self._end_process()
            raise
        return result

    def close(self) -> None:
        """Kill the worker at once, from any thread."""
        with self._lock:
            self._closed = True
            if self._process:
                self._process.kill()

    def release(self) -> None:
        """Close, and free the pipes. No thread may be running a task."""
        self.close()
        if self._process:
            self._end_process()

    def _start(self) -> WorkerProcess | None:
        for _ in range(_MOST_STARTS):
            with self._lock:
                if self._closed:
                    return None
                if self._process:
                    return self._process
                process = self._process = WorkerProcess()
                self._is_fresh = True
            try:
                process.wait_until_ready()
                return process
            except WorkerDied:
                cause = self._end_process()
        raise WorkerError(f"a worker process cannot start: {cause}")

    def _end_process(self) -> str:
        assert self._process is not None
        cause = self._process.end()
        with self._lock:
            self._process = None
        return cause


def _send_result(function: Callable[[], Any], send: Callable[[Any], None]) -> None:
    send((function(),))


class _StepTimer:
    """Knows the step that a worker is on, and kills the worker if that takes too long."""

    def __init__(self, process: WorkerProcess, timeout: float | None) -> None:
        self.unit: Unit | None = None
        self.expired = False
        self._process, self._timeout = process, timeout
        self._timer: threading.Timer | None = None

    def watch(self, messages: Iterator[Any]) -> Iterator[TaskOutput | Compiling]:
        """Take the steps out of a worker's messages. Compiling is no part of a step's time."""
        is_timed = False
        try:
            for message in messages:
                self._stop()
                if isinstance(message, StepStarted):
                    self.unit = self.unit if self.expired else message.unit
                    is_timed = message.timed
                if is_timed and (
                    isinstance(message, StepStarted) or message == Compiling(begins=False)
                ):
                    self._start()
                if not isinstance(message, StepStarted):
                    yield message
        finally:
            self._stop()

    def _start(self) -> None:
        if self._timeout:
            self._timer = threading.Timer(self._timeout, self._expire)
            self._timer.daemon = True
            self._timer.start()

    def _stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
            self._timer = None

    def _expire(self) -> None:
        self.expired = True
        self._process.kill()
