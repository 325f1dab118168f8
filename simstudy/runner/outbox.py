"""What a worker has finished and not yet sent to the driver."""

from collections.abc import Callable
from time import monotonic

from simstudy.runner.store import Record, succeeded
from simstudy.runner.tasks import Item, Results, Step, Task

Send = Callable[[Results | Step], None]
SEND_EVERY = 0.02  # seconds


class Outbox:
    """Gathers the records of quick fits, so that they do not cost a message each."""

    def __init__(self, task: Task, send: Send) -> None:
        self.unfinished = dict.fromkeys(item.key for item in task.items)
        self._careful, self._send = task.careful, send
        self._records: list[Record] = []
        self._sent_at = self._finished_at = monotonic()
        self._finishes = self._urgent = False

    def add(self, record: Record) -> None:
        self._records.append(record)
        self._urgent |= not succeeded(record.values)
        if record.key in self.unfinished:
            del self.unfinished[record.key]
            self._finishes = True

    def step(self, item: Item, timed: bool = True) -> None:
        """Called before anything that may take long, so that little finished work waits on it."""
        if self._careful or self._urgent or monotonic() - self._sent_at > SEND_EVERY:
            self.flush()
        if self._careful:
            self._send(Step(item.key, timed))

    def flush(self) -> None:
        if not self._records:
            return
        self._sent_at, seconds = monotonic(), 0.0
        if self._finishes:  # a state alone finishes nothing, so its time goes with the score
            seconds, self._finished_at = self._sent_at - self._finished_at, self._sent_at
        self._send(Results(self._records, seconds))
        self._records, self._finishes, self._urgent = [], False, False
