"""Reads a folder's CSV tables back into records, for a folder that has no store."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.columns import COLUMNS, EXCESS_TRAINING_LOSS, FIT, MEMBER, SWEPT, TIMINGS, inert
from simstudy.contracts import Columns, State
from simstudy.errors import InputError
from simstudy.plan.model import NO_MEMBER, Cell, CellLabels, Plan, Unit
from simstudy.storage import csv_text
from simstudy.storage.description import read_study
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import Record, block_record, encode_state, part_column, runs_of
from simstudy.storage.store import Store

_Row = dict[str, str]

_DERIVED = {*COLUMNS["errors"], EXCESS_TRAINING_LOSS, "message"}
_BLOCK = 2**14
_fit_of = itemgetter(*FIT)


def index_of_tables(folder: Path, plan: Plan, cells: Iterable[Cell]) -> ResultIndex:
    """An index of these cells' rows in the folder's own tables, held in memory."""
    by_labels: dict[Any, Cell] = {tuple(plan.labels(cell).values()): cell for cell in cells}
    store = Store()
    store.remember(record for _, record in row_records(folder, plan, by_labels))
    return ResultIndex(plan, store)


def row_records(
    folder: Path, plan: Plan, cells: Mapping[CellLabels, Cell]
) -> Iterator[tuple[CellLabels, Record]]:
    """The rows and failures that errors.csv has of these cells, with their timings."""
    blocks: dict[tuple[Any, ...], list[tuple[Unit, Columns]]] = defaultdict(list)
    booleans = read_study(folder)["booleans"]
    for labels, key, unit, rows, timing in _fits(folder, cells):
        if rows[0]["status"] == "failed":
            yield labels, Record(key, {"units": runs_of([unit]), "failure": rows[0]["message"]})
        elif rows[0]["status"] == "ok":
            columns = {name: csv_text.parse(timing.get(name, "")) for name in TIMINGS}
            columns |= _columns(plan, cells[labels], rows, booleans)
            origin = labels, key, timing.get("machine") or None, timing.get("versions") or None
            blocks[origin].append((unit, columns))
            if len(blocks[origin]) >= _BLOCK:
                yield _block(*origin, blocks.pop(origin))
    for origin, fits in blocks.items():
        yield _block(*origin, fits)


def _fits(
    folder: Path, cells: Mapping[CellLabels, Cell]
) -> Iterator[tuple[CellLabels, str, Unit, list[_Row], _Row]]:
    """Each fit with its key in the store, its rows, and its line of timings.csv if it has one."""
    timings = _rows(folder / "timings.csv")  # it has the order of errors.csv
    upcoming = next(timings, None)
    trained: dict[tuple[CellLabels, int], list[int]] = defaultdict(list)
    for fit, group in groupby(_rows(folder / "errors.csv"), _fit_of):
        rows, timing = list(group), {}
        if upcoming and _fit_of(upcoming) == fit:
            timing, upcoming = upcoming, next(timings, None)
        labels, unit = _labels(rows[0]), _unit(rows[0])
        if (cell := cells.get(labels)) is None or unit[0] >= cell.replicates:
            continue
        key = cell.score_key
        if cell.is_combination(unit):
            key = cell.combination_key(trained.pop((labels, unit[0]), []))
        elif cell.combination and rows[0]["status"] == "ok":
            trained[labels, unit[0]].append(unit[1])
        yield labels, key, unit, rows, timing


def _columns(plan: Plan, cell: Cell, rows: list[_Row], booleans: list[str]) -> Columns:
    """The cells of a fit's rows that its worker computed."""
    parts = {inert(part): part for part in plan.problems[cell.problem].parts}
    columns = {}
    for row in rows:
        part = row.get(plan.layout.part or "")
        for name, text in row.items():
            if text and not (
                name in _DERIVED or name == plan.layout.part or name.startswith(SWEPT)
            ):
                columns[part_column(parts.get(part, part), name)] = csv_text.parse(text, booleans)
    return columns


def _block(
    labels: CellLabels,
    key: str,
    machine: str | None,
    versions: str | None,
    fits: list[tuple[Unit, Columns]],
) -> tuple[CellLabels, Record]:
    units, rows = zip(*fits, strict=True)
    columns = {name: [row.get(name) for row in rows] for name in sorted(set().union(*rows))}
    return labels, block_record(key, units, columns, machine=machine, versions=versions)


def grid_records(
    folder: Path, cells: Mapping[CellLabels, Cell]
) -> Iterator[tuple[CellLabels, Record]]:
    """The values on the evaluation grid that estimates.csv has of these cells' answers."""
    grids: dict[tuple[CellLabels, str], dict[str, list[float]]] = {}
    for row in _rows(folder / "estimates.csv"):
        if row["method"] and _labels(row) in cells:
            arrays = grids.setdefault((_labels(row), row["replicate"]), defaultdict(list))
            for axis in filter(row.get, ("x", "y", "value")):
                arrays[f"{axis}:{row['panel']}"].append(float(row[axis]))
    for row in _rows(folder / "errors.csv") if grids else ():
        answer = (labels := _labels(row)), row["replicate"]
        if answer in grids and row["selected"].upper() == "TRUE":
            state: State = {name: np.array(x, np.float32) for name, x in grids.pop(answer).items()}
            values = {"units": runs_of([_unit(row)])}
            yield labels, Record(cells[labels].grid_key, values, encode_state(state))


def _unit(row: _Row) -> Unit:
    return int(row["replicate"]), int(row[MEMBER] or NO_MEMBER)


def _labels(row: _Row) -> CellLabels:
    return row["target"], int(row["dimension"]), int(row["sample_size"]), row["method"]


def _rows(path: Path) -> Iterator[_Row]:
    if not path.exists():
        return
    with path.open(encoding="utf-8", newline="") as file:
        try:
            yield from csv.DictReader(file)
        except (csv.Error, UnicodeError) as error:
            raise InputError(f"{path} cannot be read: {error}") from None
