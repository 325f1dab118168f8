"""What a worker sends to the driver while it runs a task."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from simstudy.plan.model import Unit
from simstudy.plugins.reads import FileList
from simstudy.storage.records import Record


class TaskOutput(NamedTuple):
    """Some of a task's records. They are sent as they are finished."""

    records: list[Record]
    seconds: float = 0.0
    """The wall time that they took."""
    cold: bool = False
    """Whether that includes a worker's first imports and compiling."""
    file_lists: Sequence[FileList] = ()
    """What the worker has read for the task's plug-ins, in this task or before."""
    versions: Mapping[str, str] = {}
    """Those of the libraries that it has imported."""


class StepStarted(NamedTuple):
    """A stepwise task is about to work on one unit."""

    unit: Unit
    timed: bool
    """Whether the task's timeout applies."""


Send = Callable[[TaskOutput | StepStarted], None]
