"""Draws figures in this process and in helpers at once.

A helper is a new interpreter, so it needs no main guard in the caller and is safe from any thread.
It is started before this process imports or reads anything, and so is ready as soon.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from threading import Thread, current_thread
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from simstudy.report.figures.rendering import Drawing, RenderedFigure


class Crew:
    def __init__(self, helpers: int) -> None:
        # The helper's path is this process's, and not its working folder, which a user fills.
        command = [sys.executable, "-P", "-m", __name__]
        paths = os.pathsep.join(path for path in sys.path if path)
        environment = os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._helpers: list[subprocess.Popen[bytes]] = []
        with suppress(OSError):
            for _ in range(helpers):
                self._helpers.append(subprocess.Popen(command, env=environment, **pipes))  # type: ignore[call-overload]
        self._threads: list[Thread] = []
        self._drawings: Sequence[Drawing] = ()
        self._left: deque[int] = deque()
        self._plots: dict[int, RenderedFigure] = {}
        self._busy: set[Thread] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for helper in self._helpers:
            helper.kill()
        for thread in self._threads:
            thread.join()
        for helper in self._helpers:
            with suppress(OSError), helper:
                pass

    def start(self, drawings: "Sequence[Drawing]") -> None:
        """Let the helpers begin."""
        self._drawings = drawings
        self._left.extend(range(len(drawings)))
        if self._helpers:
            import cloudpickle

            work = cloudpickle.dumps(drawings)
            self._threads = [Thread(target=self._feed, args=(h, work)) for h in self._helpers]
        for thread in self._threads:
            thread.start()

    def _feed(self, helper: "subprocess.Popen[bytes]", work: bytes) -> None:
        assert helper.stdin and helper.stdout
        with suppress(OSError, EOFError, IndexError, pickle.UnpicklingError):
            helper.stdin.write(work)
            helper.stdin.flush()
            pickle.load(helper.stdout)  # It is ready.
            self._busy.add(current_thread())
            while True:
                index = self._left.popleft()
                helper.stdin.write(pickle.dumps(index))
                helper.stdin.flush()
                self._plots[index] = pickle.load(helper.stdout)

    def finish(self) -> "list[RenderedFigure]":
        """Join in. A figure that a helper failed at is drawn here, where its error shows."""
        from simstudy.report.figures.rendering import draw

        while True:
            try:
                index = self._left.popleft()
            except IndexError:
                break
            self._plots[index] = draw(self._drawings[index])
        for thread in list(self._busy):
            thread.join()
        return [self._plots.get(i) or draw(drawing) for i, drawing in enumerate(self._drawings)]


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    from simstudy.report.figures.rendering import draw

    drawings, reply = pickle.load(requests), None
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        reply = draw(drawings[pickle.load(requests)])


if __name__ == "__main__":
    _serve()
