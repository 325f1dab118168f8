"""Gathers a worker's rows into blocks, so that quick fits do not cost a message each."""

from time import monotonic
from typing import Any

import numpy as np

from simstudy import machine
from simstudy.columns import TIMINGS
from simstudy.contracts import Columns
from simstudy.execute.messages import Send, StepStarted, TaskOutput
from simstudy.execute.tasks.base import Task
from simstudy.plan.model import Unit
from simstudy.storage.records import Record, Values, block_record, part_column

SEND_EVERY = 0.2  # seconds


TimedRow = tuple[Unit, Columns, float, float]
"""With the seconds of its fit and of its score. There is one for each of millions of fits."""


class Outbox:
    def __init__(self, task: Task, send: Send, cold: bool) -> None:
        """`cold` says that the worker has yet to import and compile what the task needs."""
        self.rows: list[TimedRow] = []
        self.failures: dict[str, list[Unit]] = {}
        """By message."""
        self.records: list[Record] = []
        self.finished: list[Values] = []
        """The values of the records that were sent under the task's key."""
        self._task, self._send, self._cold = task, send, cold
        self._sent_at = self._finished_at = monotonic()

    def step(self, unit: Unit, timed: bool = True) -> None:
        """Called before anything that may take long, so that little finished work waits on it."""
        is_urgent = self._task.stepwise or self._cold or self.failures
        if is_urgent or monotonic() - self._sent_at > SEND_EVERY:
            self.flush()
        if self._task.stepwise:
            self._send(StepStarted(unit, timed))

    def discount(self, seconds: float) -> None:
        """Leave these seconds out of the next output, by which the driver estimates the speed."""
        self._finished_at = min(self._finished_at + seconds, monotonic())

    def discard(self) -> None:
        self.rows, self.failures, self.records = [], {}, []

    def flush(self) -> None:
        task, now = self._task, monotonic()
        records = [*self.records, *(task.failure(u, text) for text, u in self.failures.items())]
        if self.rows:
            records.append(self._block(now - self._finished_at))
        if not records:
            return
        self.discard()
        self._sent_at = now
        finishing = [record.values for record in records if record.key == task.key]
        if finishing:
            self._send(TaskOutput(records, now - self._finished_at, self._cold))
            self._finished_at, self._cold = now, False
            self.finished += finishing
        else:  # a stored estimate alone, whose time goes with its score
            self._send(TaskOutput(records))

    def _block(self, seconds: float) -> Record:
        units, rows, *timings = zip(*self.rows, strict=True)
        columns: dict[str, Any] = {}
        for part in self._task.problem.parts_or_none:
            lines = rows if part is None else [row.get(part, {}) for row in rows]
            for name in sorted(set().union(*lines)):
                columns[part_column(part, name)] = [line.get(name) for line in lines]
        columns |= zip(TIMINGS, np.round(timings, 6), strict=True)
        pace = {} if self._cold else {"seconds": seconds}
        return block_record(self._task.key, units, columns, machine=machine.processor(), **pace)
