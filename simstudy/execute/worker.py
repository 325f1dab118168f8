"""The program that a worker runs: it calls each function that comes on standard input.

The function gets `send`, which writes a message to standard output. None follows when it returns.
"""

import logging
import os
import pickle
import signal
import sys
from collections.abc import Callable
from typing import Any

from simstudy.errors import NeedsFreshWorker
from simstudy.execute.process import Compiling


class _CompilerListener(logging.Handler):
    """Tells when the outermost of the kernels that are being compiled begins and ends."""

    def __init__(self, send: Callable[[Compiling], None]) -> None:
        super().__init__()
        self._send, self._depth = send, 0
        logger = logging.getLogger("simstudy.numerics.compiled")
        logger.setLevel(logging.INFO)
        logger.addHandler(self)
        logger.propagate = False

    def emit(self, record: Any) -> None:
        was_idle = self._depth == 0
        self._depth += 1 if record.compiling else -1
        if was_idle or self._depth == 0:
            self._send(Compiling(begins=record.compiling))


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

    _CompilerListener(send)
    try:
        send(None)  # it is ready
        while True:
            pickle.load(inward)(send)
            send(None)
    except (EOFError, BrokenPipeError, NeedsFreshWorker):
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
