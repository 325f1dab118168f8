"""Runs tasks in child processes, so that a crash or a hang costs one fit and nothing else.

Local jobs and dask workers both go through a `Supervisor`.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from queue import LifoQueue
from typing import Protocol

from simstudy.execute.tasks import Compiling, Results, Step, Task, Unit, unfinished

_ONE_THREAD = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "LOKY_MAX_CPU_COUNT",
)
_DEATH = (EOFError, BrokenPipeError, pickle.UnpicklingError)


class WorkerError(OSError):
    """No work can be done at all, through no fault of any one fit."""


Notify = Callable[[Results | Compiling | BaseException | None], None]
"""Called from any thread: with news, then with None at the task's end or with a fatal error."""


class Pool(Protocol):
    """Where tasks run."""

    task_seconds: tuple[float, float]
    """The work that one task should hold at least, and at most."""

    @property
    def cores(self) -> int:
        """How many tasks can run at once."""

    @property
    def slots(self) -> int:
        """How many tasks should be in its hands at once."""

    def submit(self, task: Task, notify: Notify) -> None: ...

    def close(self) -> None:
        """Stop all work at once."""


class LocalPool:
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

    def _run(self, task: Task, notify: Notify) -> None:
        supervisor = self._idle.get()
        try:
            for news in supervisor.run(task):
                notify(news)
        finally:
            self._idle.put(supervisor)

    def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.close()
        self._threads.shutdown()
        for supervisor in self._supervisors:
            supervisor.release()


class Supervisor:
    """Owns one worker process, which it starts when needed and replaces when it dies."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._closed = False
        self._fresh = True
        """Whether the worker has finished nothing yet."""

    def run(self, task: Task) -> Iterator[Results | Compiling]:
        """Yield results as they come, until each unit has a record or the supervisor is closed."""
        left = task.units
        # A death is held against a unit only if it was announced as the first of a fresh worker. So
        # a worker that was killed from outside, or filled up by earlier fits, spoils no row.
        suspicious = False
        while len(left) and (process := self._start()):
            careful = suspicious or task.timeout is not None
            watch, finished = _Watch(process, task.timeout), []
            try:
                for news in _exchange(process, replace(task, units=left, careful=careful), watch):
                    if isinstance(news, Results):
                        finished += [r.values for r in news.records if r.key == task.key]
                        self._fresh &= not finished
                    yield news
                left = left[:0]
            except _DEATH:
                cause, left = self._bury(process), unfinished(left, finished)
                if watch.expired:
                    cause = f"it took longer than the timeout of {task.timeout:g} s"
                if (watch.expired or (suspicious and self._fresh)) and not self._closed:
                    # Before the first step, the fault is in what all the units need.
                    blamed = left[left[:, 0] == watch.unit[0]] if watch.unit else left
                    if watch.unit and task.stage != "combine":
                        blamed = blamed[blamed[:, 1] == watch.unit[1]]
                    if len(blamed):
                        record = task.failure(blamed, cause)
                        left = unfinished(left, [record.values])
                        yield Results([record])
                suspicious = suspicious or not watch.expired
            finally:
                watch.stop()
            if watch.expired and self._process:  # the time ran out just as the task ended
                self._bury(process)

    def close(self) -> None:
        """Kill the worker at once, from any thread."""
        with self._lock:
            self._closed = True
            if self._process:
                _kill(self._process)
                self._process.wait()

    def release(self) -> None:
        """Close, and free the pipes. No thread may be running a task."""
        self.close()
        if self._process:
            self._bury(self._process)

    def _start(self) -> "subprocess.Popen[bytes] | None":
        for _ in range(3):
            with self._lock:
                if self._closed:
                    return None
                if self._process:
                    return self._process
                process = self._process = _spawn()
                self._lifeline = _lifeline(process)
                self._fresh = True
            assert process.stdout is not None
            try:
                pickle.load(process.stdout)
            except _DEATH:
                cause = self._bury(process)
            else:
                return process
        raise WorkerError(f"a worker process cannot start: {cause}")

    def _bury(self, process: "subprocess.Popen[bytes]") -> str:
        with suppress(subprocess.TimeoutExpired):  # let it finish dying of its own cause
            process.wait(2)
        _kill(process)
        status = process.wait()
        self._lifeline.communicate()
        for pipe in (process.stdin, process.stdout):
            with suppress(BrokenPipeError):
                assert pipe is not None
                pipe.close()
        with self._lock:
            self._process = None
        if status >= 0:
            return f"the worker exited with status {status}"
        hint = ", perhaps for want of memory" if -status == signal.SIGKILL else ""
        return f"the worker was killed by signal {-status} ({signal.strsignal(-status)}){hint}"


def _spawn() -> "subprocess.Popen[bytes]":
    environment = {
        **os.environ,
        **dict.fromkeys(_ONE_THREAD, "1"),
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": os.pathsep.join(path or os.curdir for path in sys.path),
    }
    # dask's nanny sets this, and then each large array is fetched from the system anew.
    environment.pop("MALLOC_TRIM_THRESHOLD_", None)
    # In a group of its own, Ctrl-C does not reach it, and its children can be killed with it.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "simstudy.execute.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        process_group=0,
    )


def _lifeline(worker: "subprocess.Popen[bytes]") -> "subprocess.Popen[bytes]":
    """Kills the worker's group when this process ends, however it ends and whatever a fit does."""
    command = ["/bin/sh", "-c", "read line; kill -s KILL 0"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, process_group=worker.pid)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


class _Watch:
    """Knows the step that a careful worker is on, and kills the worker if that takes too long."""

    def __init__(self, process: "subprocess.Popen[bytes]", timeout: float | None) -> None:
        self.unit: Unit | None = None
        self.expired = False
        self._process, self._timeout = process, timeout
        self._timer: threading.Timer | None = None
        self._timed = False

    def begin(self, step: Step) -> None:
        self.unit, self._timed = self.unit if self.expired else step.unit, step.timed
        self.start()

    def start(self) -> None:
        if self._timed and self._timeout:
            self._timer = threading.Timer(self._timeout, self._expire)
            self._timer.daemon = True
            self._timer.start()

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
            self._timer = None

    def _expire(self) -> None:
        self.expired = True
        _kill(self._process)


def _exchange(
    process: "subprocess.Popen[bytes]", task: Task, watch: _Watch
) -> Iterator[Results | Compiling]:
    assert process.stdin is not None
    assert process.stdout is not None
    pickle.dump(task, process.stdin)
    process.stdin.flush()
    while (message := pickle.load(process.stdout)) is not None:
        watch.stop()
        if isinstance(message, Step):
            watch.begin(message)
            continue
        if (
            isinstance(message, Compiling) and not message.begins
        ):  # compiling is no part of a fit's time
            watch.start()
        yield message
