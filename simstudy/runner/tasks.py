"""What the driver and a worker say to each other."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from simstudy.config.catalog import Component
from simstudy.runner.plan import Cell, Truth
from simstudy.runner.store import Record, Values

Stage = Literal["facts", "calibrate", "fit", "rescore", "combine"]


class Item(NamedTuple):
    """One piece of a task. It is finished when a record with its key comes back."""

    key: str
    replicate: int = 0
    member: int | None = None
    stored: dict[int | None, Record | None] | None = None
    """The fits that it builds on, by member: None for one that must be fitted again."""


@dataclass(frozen=True)
class Task:
    """All that a worker needs, which therefore reads no file."""

    stage: Stage
    truth: Truth
    test_size: int
    metrics: list[str]
    items: list[Item]
    cell: Cell | None = None
    method: Component | None = None
    calibration: Values = field(default_factory=dict)
    batch: int = 1
    """How many estimates may be scored in one pass over the test points."""
    careful: bool = False
    """Announce every step, so that a crash or a hang can be laid at one item's door."""

    @property
    def timeout(self) -> float | None:
        return self.cell.timeout if self.cell else None


class Results(NamedTuple):
    records: list[Record]
    seconds: float = 0.0
    """The wall time that they took."""


class Step(NamedTuple):
    """A careful worker is about to work on one item."""

    key: str
    timed: bool


def failure(key: str, message: str) -> Record:
    """Addresses differ from run to run, and the tables must not."""
    return Record(key, {"failure": re.sub(r"\b0x[0-9a-fA-F]{6,}", "0x...", message)})
