"""Runs tasks in a child process, so that a crash or a hang costs one fit and nothing else.

Local jobs and dask workers both go through this.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from simstudy.runner.tasks import Results, Step, Task, failure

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


class Supervisor:
    """Owns one worker process, which it starts when needed and replaces when it dies."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._closed = False

    def run(self, task: Task) -> Iterator[Results]:
        """Yield results as they come, until each item has a record or the supervisor is closed."""
        left = {item.key: item for item in task.items}
        # A death is held against an item only on the second go, when steps are announced. So a
        # worker that was killed from outside, say for want of memory, spoils no row.
        suspicious = False
        while left and (process := self._start()):
            careful = suspicious or task.timeout is not None
            watch = _Watch(process, task.timeout)
            try:
                attempt = replace(task, items=[*left.values()], careful=careful)
                for results in _exchange(process, attempt, watch):
                    for record in results.records:
                        left.pop(record.key, None)
                    yield results
            except _DEATH:
                cause = self._bury(process)
                if watch.expired:
                    cause = f"it took longer than the timeout of {task.timeout:g} s"
                if (suspicious or watch.expired) and not self._closed:
                    # Before the first step, the fault is in what all the items need.
                    keys = [key for key in ([watch.key] if watch.key else left) if key in left]
                    left = {key: item for key, item in left.items() if key not in keys}
                    yield Results([failure(key, cause) for key in keys])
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
    # In a group of its own, Ctrl-C does not reach it, and its children can be killed with it.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "simstudy.runner.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        process_group=0,
    )


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


class _Watch:
    """Knows the step that a careful worker is on, and kills the worker if that takes too long."""

    def __init__(self, process: "subprocess.Popen[bytes]", timeout: float | None) -> None:
        self.key: str | None = None
        self.expired = False
        self._process, self._timeout = process, timeout
        self._timer: threading.Timer | None = None

    def begin(self, step: Step) -> None:
        self.key = self.key if self.expired else step.key
        if step.timed and self._timeout:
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


def _exchange(process: "subprocess.Popen[bytes]", task: Task, watch: _Watch) -> Iterator[Results]:
    assert process.stdin is not None
    assert process.stdout is not None
    # Pickled twice: the worker's listening thread takes bytes, and so imports nothing.
    pickle.dump(pickle.dumps(task), process.stdin)
    process.stdin.flush()
    while (message := pickle.load(process.stdout)) is not None:
        watch.stop()
        if isinstance(message, Step):
            watch.begin(message)
        else:
            yield message
