"""The program that a worker runs: tasks come on standard input, results go to standard output."""

import os
import pickle
import queue
import signal
import sys
import threading
from typing import IO, Any


def _listen(channel: IO[bytes], tasks: "queue.SimpleQueue[bytes]") -> None:
    """Pass tasks on. The channel closes when the driver dies, however it dies; then so do we."""
    try:
        while True:
            tasks.put(pickle.load(channel))
    finally:
        os.killpg(0, signal.SIGKILL)


def main() -> None:
    # The channels move to descriptors of their own, so that plug-ins can print and cannot read.
    inward, outward = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    tasks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(inward, tasks), daemon=True).start()

    def send(message: Any) -> None:
        sys.stdout.flush()
        pickle.dump(message, outward)
        outward.flush()

    from simstudy.runner.work import Bench

    bench = Bench()
    try:
        send(None)
        while True:
            bench.perform(pickle.loads(tasks.get()), send)
            send(None)
    except BrokenPipeError:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
