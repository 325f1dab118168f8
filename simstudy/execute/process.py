"""One worker process, as the driver sees it: how it is started, spoken to and ended."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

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
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
    "SLURM_CPUS_ON_NODE",  # the only variable that DuckDB heeds
)
_NUMBA_CACHE_LOCATORS = (
    "simstudy.numerics.compiled.PluginCacheLocator",
    *("UserProvidedCacheLocator", "InTreeCacheLocator", "UserWideCacheLocator", "ZipCacheLocator"),
)


class Compiling(NamedTuple):
    """A worker begins to compile a kernel, or has finished."""

    begins: bool


class WorkerDied(Exception):
    """The process ended before it had answered."""


class WorkerProcess:
    def __init__(self) -> None:
        environment = {
            **os.environ,
            **dict.fromkeys(_ONE_THREAD, "1"),
            "NUMBA_CACHE_LOCATOR_CLASSES": ",".join(_NUMBA_CACHE_LOCATORS),
            "PYTHONHASHSEED": "0",
            "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        }
        # dask's nanny sets this, and then each large array is fetched from the system anew.
        environment.pop("MALLOC_TRIM_THRESHOLD_", None)
        # In a group of its own, Ctrl-C does not reach it, and its children can be killed with it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "simstudy.execute.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            process_group=0,
        )
        # This shell kills the group when the driver ends, however it ends and whatever a fit does.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", "read line; kill -s KILL 0"],
            stdin=subprocess.PIPE,
            process_group=self._process.pid,
        )

    def wait_until_ready(self) -> None:
        self._receive()

    def call(self, function: Callable[[Any], None]) -> Iterator[Any]:
        """Have the worker call `function(send)`, and yield the messages that it sends."""
        assert self._process.stdin is not None
        try:
            pickle.dump(function, self._process.stdin)
            self._process.stdin.flush()
        except BrokenPipeError:
            raise WorkerDied from None
        while (message := self._receive()) is not None:
            yield message

    def kill(self) -> None:
        """At once, from any thread."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def end(self) -> str:
        """Free what the process held, and say how it ended."""
        with suppress(subprocess.TimeoutExpired):  # let it finish dying of its own cause
            self._process.wait(2)
        self.kill()
        self._watchdog.communicate()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(BrokenPipeError):
                pipe.close()
        if (status := self._process.returncode) >= 0:
            return f"the worker exited with status {status}"
        hint = ", perhaps for want of memory" if -status == signal.SIGKILL else ""
        return f"the worker was killed by signal {-status} ({signal.strsignal(-status)}){hint}"

    def _receive(self) -> Any:
        assert self._process.stdout is not None
        try:
            return pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise WorkerDied from None
