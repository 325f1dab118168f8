"""Judges fits that were made again against their stored rows. The spot check and `verify` use it.

On the processor type that made a row, every cell must agree bit for bit. Elsewhere, rounding may
send an iterative fit another way, so its loss need only be like those of the same cell.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from simstudy.columns import LOSS, TIMINGS
from simstudy.contracts import Array
from simstudy.files import Json
from simstudy.plan.model import Cell, Unit
from simstudy.plugins import libraries
from simstudy.storage import csv_text
from simstudy.storage.cell_results import CellResults
from simstudy.storage.index import ResultIndex, loss_columns
from simstudy.storage.records import (
    Record,
    StoredRecord,
    decode_columns,
    decode_state,
    succeeded,
    units_of,
    without_part,
)

ROUNDING = 1e-6
LEAST_PEERS = 5
_NOT_COMPARED = {*TIMINGS, "warnings", "machine", "versions", "message"}


class Agreement(IntEnum):
    EXACT = 0
    ROUNDING = 1
    DISTRIBUTION = 2
    UNKNOWN = 3
    DIFFERENT = 4


_ELSEWHERE = "came from another processor type or other libraries, and"
AGREEMENT_WORDS = {
    Agreement.EXACT: "gave the same row, bit for bit",
    Agreement.ROUNDING: f"{_ELSEWHERE} agreed up to rounding",
    Agreement.DISTRIBUTION: f"{_ELSEWHERE} could be checked in distribution only: the loss lies "
    "among those of the same method and setting",
    Agreement.UNKNOWN: f"{_ELSEWHERE} could not be checked: the loss differs, and there are too "
    "few like it to tell whether by chance",
    Agreement.DIFFERENT: "came out differently",
}


@dataclass(frozen=True)
class FitComparison:
    """Of the fits of one new record."""

    cell: Cell
    record: Record
    agreements: Array
    columns: frozenset[str] = frozenset()
    """Those in which a fit is different."""
    difference: str = ""
    """How the first such fit is, in words that follow its name."""

    @property
    def differing(self) -> list[Unit]:
        units = units_of(self.record.values)[self.agreements == Agreement.DIFFERENT]
        return [(replicate, member) for replicate, member in units.tolist()]


def compare_rows(
    index: ResultIndex,
    cell: Cell,
    new: Record,
    ignored: Collection[str] = (),
    has_same_libraries: Callable[[str | None], bool] = lambda versions: True,
) -> FitComparison:
    """`has_same_libraries` can excuse the rows of an entry of `environments` from exactness."""
    units = units_of(new.values)
    agreements = np.full(len(units), Agreement.EXACT)
    if not succeeded(new.values):
        agreements[:] = Agreement.DIFFERENT
        return FitComparison(
            cell, new, agreements, difference=f"now fails: {new.values['failure']}"
        )
    start = int(units[:, 0].min())
    stored = index.read(cell, start, int(units[:, 0].max()) + 1)
    where = units[:, 0] - start, units[:, 1]  # NO_MEMBER picks the last entry of a line
    then = {name: cells[where] for name, cells in stored.columns.items()}
    now, gaps = decode_columns(new.payload), np.full(len(units), None)
    differs = {
        name: _differs(then.get(name, gaps), now.get(name, gaps))
        for name in sorted(then.keys() | now.keys())
        if without_part(name) not in {*_NOT_COMPARED, *ignored}
    }
    losses = loss_columns(index.plan.problems[cell.problem])
    peers = None
    for i in np.flatnonzero(np.any(list(differs.values()), axis=0)):
        is_same_processor = then.get("machine", gaps)[i] == new.values["machine"]
        if is_same_processor and has_same_libraries(then.get("versions", gaps)[i]):
            agreements[i] = Agreement.DIFFERENT
            continue
        peers = peers or index.read(cell, 0, index.replicates(cell), losses)
        pairs = {name: (then.get(name, gaps)[i], now.get(name, gaps)[i]) for name in losses}
        agreements[i] = max(
            _judge_loss(*pair, _peer_losses(peers, name, cell, int(units[i, 1])))
            for name, pair in pairs.items()
        )
    different = agreements == Agreement.DIFFERENT
    if not different.any():
        return FitComparison(cell, new, agreements)
    columns = frozenset(without_part(name) for name in differs if differs[name][different].any())
    first = int(different.argmax())
    name = next(name for name in (*losses, *differs) if name in differs and differs[name][first])
    before, after = (
        csv_text.text(cells.get(name, gaps)[first]) or "empty" for cells in (then, now)
    )
    difference = f"has {without_part(name)} {before} in errors.csv, and {after} when made again"
    return FitComparison(cell, new, agreements, columns, difference)


def compare_with_tables(index: ResultIndex, study: Json, cell: Cell, new: Record) -> FitComparison:
    """The same for a folder's published rows, which other libraries may have made.

    A diagnostic that is known to vary from fit to fit, such as a time, is left out.
    """

    def has_same_libraries(versions: str | None) -> bool:
        stated = study["environments"].get(versions) or study.get("versions", {})
        # After a plus comes the digest of a library's source. An edit to that is no excuse.
        pairs = ((libraries.version(name) or then, then) for name, then in stated.items())
        return all(now.split("+")[0] == then.split("+")[0] for now, then in pairs)

    varying = {entry["method"]: entry["columns"] for entry in study["not_reproducible"]}
    columns = varying.get(cell.method, [])
    return compare_rows(index, cell, new, [] if LOSS in columns else columns, has_same_libraries)


def compare_estimates(cell: Cell, stored: StoredRecord, new: Record, row: Record) -> FitComparison:
    """For a stored estimate without a row. From another processor type, only its form is known."""
    if stored.read() == new.payload:
        agreement = Agreement.EXACT
    elif stored.values.get("machine") == new.values["machine"]:
        agreement = Agreement.DIFFERENT
    else:
        has_same_form = decode_state(stored.read()).keys() == decode_state(new.payload).keys()
        agreement = Agreement.UNKNOWN if has_same_form else Agreement.DIFFERENT
    return FitComparison(
        cell, row, np.array([agreement]), difference="is another estimate when made again"
    )


def varying_columns(first: Record, second: Record) -> set[str]:
    """The columns in which two new blocks from one processor type differ on the fits they share."""
    if not succeeded(second.values) or first.values["machine"] != second.values["machine"]:
        return set()
    first_units, second_units = (units_of(record.values).tolist() for record in (first, second))
    shared = [unit for unit in second_units if unit in first_units]
    if not shared:
        return set()
    gaps = np.full(len(shared), None)
    then, now = (
        {n: x[[*map(units.index, shared)]] for n, x in decode_columns(record.payload).items()}
        for record, units in ((first, first_units), (second, second_units))
    )
    names = then.keys() | now.keys()
    differing = (
        name for name in names if _differs(then.get(name, gaps), now.get(name, gaps)).any()
    )
    return set(map(without_part, differing)) - _NOT_COMPARED


def _differs(then: Array, now: Array) -> Array:
    """Marks the cells that the tables would show differently."""
    if then.dtype != object and now.dtype != object:
        return np.asarray((then != now) & ~(np.isnan(then) & np.isnan(now)))
    pairs = zip(then.tolist(), now.tolist(), strict=True)
    return np.array([csv_text.text(a) != csv_text.text(b) for a, b in pairs])


def _peer_losses(results: CellResults, name: str, cell: Cell, member: int) -> Array:
    """The losses of all members, or else of all answers without one."""
    losses = results.numbers(name)
    losses = losses[:, : cell.members] if member >= 0 else losses[:, -1]
    return losses[~np.isnan(losses)]


def _judge_loss(then: float | None, now: float | None, peers: Array) -> Agreement:
    before, after = np.array([then, now], float)
    if np.isclose(before, after, rtol=ROUNDING, atol=0, equal_nan=True):
        return Agreement.ROUNDING
    if np.isnan(before) or np.isnan(after):
        return Agreement.DIFFERENT
    if len(peers) < LEAST_PEERS:
        return Agreement.UNKNOWN
    # Accept the peers' range, extended by its width on each side; on the log scale if positive.
    values = np.array([peers.min(), peers.max(), after])
    low, high, value = np.log(values) if values.min() > 0 else values
    return (
        Agreement.DISTRIBUTION if 2 * low - high <= value <= 2 * high - low else Agreement.DIFFERENT
    )
