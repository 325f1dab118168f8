"""Tasks on a dask cluster.

Each dask thread supervises a worker process, just as a local job does. So a fit that crashes or
hangs never takes a dask worker with it, and threads, seeds and timeouts behave as they do locally.
"""

import json
import logging
import pickle
import secrets
import threading
from collections import defaultdict
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from simstudy.errors import InputError
from simstudy.execute.messages import TaskOutput
from simstudy.execute.pool import Notify
from simstudy.execute.supervisor import Supervisor, WorkerError
from simstudy.execute.tasks.base import Task
from simstudy.plugins.code import describe

CONNECT_SECONDS = 3
IDLE_SECONDS = 120
MOST_STARTS = 4
_LOST = "the connection to the dask scheduler was lost"


class DaskPool:
    # dask spends milliseconds on a task. But results come only at its end, and are lost with it.
    task_seconds = (1.0, 5.0)

    def __init__(self, address: str) -> None:
        self._client = _connect(address)
        self._run = secrets.token_hex(8)
        self._version = version("simstudy")
        self._futures: dict[str, Any] = {}
        self._starts: dict[str, int] = {}
        self._client.subscribe_topic(self._run, self._started)
        self._cores, self._counted_at = 0, -float("inf")
        self._closed = False

    @property
    def cores(self) -> int:
        """Workers come and go with the queue of a batch system, so they are counted often."""
        if monotonic() - self._counted_at > 2:
            try:
                self._cores = sum(self._client.nthreads().values())
            except Exception as error:
                raise WorkerError(_LOST) from error
            self._counted_at = monotonic()
        return self._cores

    @property
    def slots(self) -> int:
        """Waiting tasks hide the network's delay, and tell an adaptive cluster to grow."""
        return self.cores + self.cores // 4 + 1

    def submit(self, task: Task, notify: Notify) -> None:
        threading.Thread(target=self._run_and_notify, args=(task, notify), daemon=True).start()

    def _run_and_notify(self, task: Task, notify: Notify) -> None:
        try:
            self._perform(task, notify)
        except WorkerError as error:
            notify(error)
        except CancelledError:
            notify(WorkerError(_LOST))
        except BaseException as error:  # the driver must hear of every ending, or it would wait
            notify(WorkerError(f"the dask cluster could not run a task: {describe(error)}"))
        else:
            notify(None)

    def _perform(self, task: Task, notify: Notify) -> None:
        """A task that no worker lives to finish is halved, until the unit at fault is found."""
        from distributed import KilledWorker

        name = f"simstudy-{secrets.token_hex(8)}"
        arguments = self._run, self._version, name, pickle.dumps(task)
        self._starts[name] = 0
        future = self._futures[name] = self._client.submit(perform_remotely, *arguments, key=name)
        try:
            for output in pickle.loads(future.result()):
                notify(output)
            return
        except KilledWorker:  # dask has tried several workers, and each of them died
            cause = "it killed every dask worker it ran on"
        except CancelledError:
            if self._starts[name] <= MOST_STARTS:
                raise
            cause = (
                f"{MOST_STARTS} dask workers were retired before it finished; "
                "give them a longer lifetime or walltime"
            )
        finally:
            del self._futures[name], self._starts[name]
        if len(task.units) == 1:
            notify(TaskOutput([task.failure(task.units, cause)]))
            return
        for half in np.array_split(task.units, 2):
            self._perform(replace(task, units=half), notify)

    def _started(self, event: tuple[float, str]) -> None:
        """dask starts a task again without end if its workers leave in good order."""
        name = event[1]
        with suppress(KeyError):
            self._starts[name] += 1
            if self._starts[name] > MOST_STARTS:
                threading.Thread(target=self._futures[name].cancel, daemon=True).start()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            # A cluster that does not answer must not hold up Ctrl-C.
            leaving = threading.Thread(target=self._leave, daemon=True)
            leaving.start()
            leaving.join(1.2)

    def _leave(self) -> None:
        with suppress(Exception):
            self._client.cancel(list(self._futures.values()))
            self._client.run(stop_run, self._run, on_error="ignore")
        with suppress(Exception):
            self._client.close(timeout=1)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs dask: pip install 'simstudy[dask]'") from None
    # With no address, Client would start a cluster and a dashboard of its own.
    if not address.strip():
        raise InputError("--scheduler needs an address, such as tcp://127.0.0.1:8786")
    if address.endswith(".json"):
        try:
            address = json.loads(Path(file := address).read_bytes())["address"]
        except OSError:
            raise InputError(f"there is no scheduler file {file}") from None
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{file} names no scheduler; has `dask scheduler` started?") from None
    # We report what matters, once.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"no dask scheduler answers at {address}; check the address and that it is running"
        ) from error


class _Supervisors:
    """One dask worker's supervisors, by run. They stay between tasks, for their test points."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[str, list[Supervisor]] = defaultdict(list)
        self._busy: dict[Supervisor, str] = {}
        self._timers: dict[str, threading.Timer] = {}
        self._stopped: set[str] = set()

    def perform(self, run: str, task: Task) -> list[TaskOutput]:
        with self._lock:
            if run in self._stopped:
                return []
            supervisor = self._idle[run].pop() if self._idle[run] else Supervisor()
            self._busy[supervisor] = run
        try:
            return [found for found in supervisor.run(task) if isinstance(found, TaskOutput)]
        finally:
            with self._lock:
                del self._busy[supervisor]
                self._idle[run].append(supervisor)
                self._release_later(run, 0 if run in self._stopped else IDLE_SECONDS)

    def stop(self, run: str) -> None:
        with self._lock:
            self._stopped.add(run)
            for supervisor, owner in self._busy.items():
                if owner == run:
                    supervisor.close()
        self._release(run)

    def _release_later(self, run: str, seconds: float) -> None:
        """A driver that was killed never says stop."""
        if timer := self._timers.get(run):
            timer.cancel()
        timer = self._timers[run] = threading.Timer(seconds, self._release, [run])
        timer.daemon = True
        timer.start()

    def _release(self, run: str) -> None:
        with self._lock:
            idle = self._idle.pop(run, [])
            if timer := self._timers.pop(run, None):
                timer.cancel()
        for supervisor in idle:
            supervisor.release()


_supervisors = _Supervisors()


def perform_remotely(run: str, driver_version: str, name: str, task: bytes) -> bytes:
    """Bytes go both ways, so that dask does not search through a task's thousands of units."""
    from distributed import get_worker

    get_worker().log_event(run, name)
    if (here := version("simstudy")) != driver_version:
        raise WorkerError(f"a dask worker has simstudy {here}, and this run {driver_version}")
    return pickle.dumps(_supervisors.perform(run, pickle.loads(task)))


def stop_run(run: str) -> None:
    _supervisors.stop(run)
