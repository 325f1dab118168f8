"""The program that a worker runs: tasks come on standard input, results go to standard output."""

import logging
import os
import pickle
import signal
import sys
from collections.abc import Callable
from typing import Any


class _Compiler(logging.Handler):
    """Tells when the outermost of the kernels that are being compiled begins and ends."""

    def __init__(self, tell: Callable[[bool], None]) -> None:
        super().__init__()
        self._tell, self._depth = tell, 0
        logger = logging.getLogger("simstudy.numerics.compiled")
        logger.setLevel(logging.INFO)
        logger.addHandler(self)
        logger.propagate = False

    def emit(self, record: Any) -> None:
        before, self._depth = self._depth, self._depth + (1 if record.compiling else -1)
        if not (before and self._depth):
            self._tell(record.compiling)


def main() -> None:
    # The channels move to descriptors of their own, so that plug-ins can print and cannot read.
    inward, outward = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(nothing := os.open(os.devnull, os.O_RDWR), 0)
    os.dup2(2, 1)
    # A plug-in's own processes must not hold them open, or nobody would notice our death.
    channels = inward.fileno(), outward.fileno()
    os.register_at_fork(after_in_child=lambda: [os.dup2(nothing, end) for end in channels])

    def send(message: Any) -> None:
        sys.stdout.flush()
        pickle.dump(message, outward)
        outward.flush()

    from simstudy.execute.cache import WorkerCache
    from simstudy.execute.fitter import WornOut, perform
    from simstudy.execute.tasks import Compiling
    from simstudy.plugins import imports

    imports.watch_worker()
    bench = WorkerCache()
    _Compiler(lambda begins: send(Compiling(begins)))
    try:
        send(None)
        while True:
            perform(pickle.load(inward), bench, send)
            send(None)
    except (EOFError, BrokenPipeError, WornOut):
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
