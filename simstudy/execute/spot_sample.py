"""Chooses the stored fits that a spot check makes again."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from simstudy.columns import TIMINGS
from simstudy.contracts import Array
from simstudy.execute.tasks.fits import CombineTask, FitTask, RowTask
from simstudy.plan.model import NO_MEMBER, Cell
from simstudy.storage.cell_results import OK
from simstudy.storage.index import ResultIndex

SECONDS, SHARE = 10.0, 0.01
"""Time allowed for the spot check: 10 seconds or 1% of the stored fits' time, whichever is more."""
_TASK_SECONDS = 1.0
_TIMED_REPLICATES = 1000


@dataclass(frozen=True, eq=False)
class StoredFits:
    """The fits of one cell that are stored alike, and so are checked alike."""

    cell: Cell
    task_type: type[RowTask]
    units: Array
    """By member and then by replicate, so that neighbours have different samples."""
    seconds: float
    """The time to make one again."""
    has_rows: bool = True
    """If not, only their estimates are stored, and the run would score these."""

    @property
    def total_seconds(self) -> float:
        return self.seconds * len(self.units)

    def tasks(self, index: ResultIndex, units: Array) -> Iterator[RowTask]:
        """The tasks that make some of them again."""
        units = units[np.argsort(units[:, 0], kind="stable")]
        size = min(self.task_type.most_units, int(_TASK_SECONDS / self.seconds) + 1)
        size = size if self.has_rows else 1
        for start in range(0, len(units), size):
            yield self.task_type.of(index, self.cell, units[start : start + size])


def stored_fits(index: ResultIndex, cell: Cell) -> list[StoredFits]:
    """All that a run would reuse of a cell."""
    has_row, states = index.status(cell) == OK, index.states(cell)
    only_state = index.has_state(cell, len(has_row)) & ~has_row[:, : cell.width]

    def units(marks: Array, has_members: bool = bool(cell.members)) -> Array:
        members, replicates = np.nonzero(marks.T)
        members = members if has_members else np.broadcast_to(NO_MEMBER, len(members))
        return np.stack([replicates, members], axis=1, dtype=np.int32)

    found = []
    if has_row.any():
        seconds = _seconds_of_a_row(index, cell, has_row)
        found.append(StoredFits(cell, FitTask, units(has_row[:, : cell.width]), seconds))
        if cell.combination:  # members that are not stored must be fitted again for it
            each = max(cell.cost.score, 1e-4) if states else seconds
            combined = units(has_row[:, -1:], has_members=False)
            found.append(StoredFits(cell, CombineTask, combined, each * cell.members))
    if only_state.any():
        fitting = np.mean([state.values["fit_seconds"] for state in states.values()])
        seconds = float(fitting) + cell.cost.score + 1e-4
        found.append(StoredFits(cell, FitTask, units(only_state), seconds, has_rows=False))
    return [fits for fits in found if len(fits.units)]


def _seconds_of_a_row(index: ResultIndex, cell: Cell, has_row: Array) -> float:
    if seconds := index.seconds(cell):
        return seconds
    first = int(has_row.any(axis=1).argmax())
    results = index.read(cell, first, min(len(has_row), first + _TIMED_REPLICATES), TIMINGS)
    times = np.nan_to_num(results.numbers(TIMINGS[0]) + results.numbers(TIMINGS[1]))
    return float(times[results.status == OK].mean()) or cell.cost.fit + cell.cost.score


def time_allowed(stored: Sequence[StoredFits], shards: int = 1) -> float:
    return max(SECONDS, SHARE * sum(fits.total_seconds for fits in stored) / shards)


def choose(
    stored: Sequence[StoredFits],
    seconds: float,
    groups: Callable[[StoredFits], Iterable[Hashable]],
    rng: Generator,
) -> dict[StoredFits, Array]:
    """A random sample worth about `seconds`, and beyond that the cheapest fit of each of the
    `groups` that it misses. All methods get equal time, as far as they can use it."""
    by_method: dict[Hashable, list[StoredFits]] = defaultdict(list)
    for fits in stored:
        by_method[fits.cell.method, fits.task_type].append(fits)
    totals = {key: sum(fits.total_seconds for fits in own) for key, own in by_method.items()}
    counts: dict[StoredFits, int] = {}
    for done, key in enumerate(sorted(totals, key=totals.__getitem__)):
        share = min(1.0, seconds / (len(totals) - done) / totals[key])
        seconds -= share * totals[key]
        counts |= {fits: int(share * len(fits.units) + rng.random()) for fits in by_method[key]}
    covered = {group for fits in stored if counts[fits] for group in groups(fits)}
    for fits in sorted(stored, key=lambda fits: fits.seconds):
        if not covered.issuperset(groups(fits)):
            covered.update(groups(fits))
            counts[fits] = 1
    # Replicates are independent, so neighbours from a random start are as good as any, and quicker.
    starts = {fits: rng.integers(len(fits.units) - count + 1) for fits, count in counts.items()}
    return {fits: fits.units[starts[fits] :][:count] for fits, count in counts.items() if count}
