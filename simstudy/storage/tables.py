"""Turns stored results into the text of the CSV tables, a few replicates at a time.

Equal records give equal bytes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from simstudy.columns import (
    COLUMNS,
    EXCESS_TRAINING_LOSS,
    FIT,
    LOSS,
    MEMBER,
    PROBLEM,
    SETTING,
    STATUSES,
)
from simstudy.contracts import Array, Columns
from simstudy.plan.model import Cell
from simstudy.storage import csv_text, summaries
from simstudy.storage.cell_results import OK, CellResults
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import StoredRecord, decode_state, part_column, without_part

CHUNK = 2**16
"""About how many fits are turned into text at a time."""
_TIMING_COLUMNS = COLUMNS["timings"][len(FIT) :]
_STATUS_TEXT = np.array(STATUSES, object)


class Tables:
    def __init__(self, index: ResultIndex) -> None:
        self.index, self.plan, self.layout = index, index.plan, index.plan.layout
        self._part_column = [self.layout.part] if self.layout.part else []
        self._swept = {side: self._swept_options(side) for side in ("target", "method")}
        self._swept_columns = [
            name for side in self._swept.values() for name in sorted(set().union(*side.values()))
        ]
        by_method = (sorted(c, key=lambda cell: cell.method) for c in self.plan.settings.values())
        in_order = sorted(by_method, key=lambda cells: [*self.plan.labels(cells[0]).values()])
        self._settings = [(cells, index.replicates(cells[0])) for cells in in_order]
        """The cells of each setting, in the order of the tables, with its number of replicates."""
        self.counts: Counter[str] = Counter()
        """Fits by status, once errors.csv is written."""

    def files(self) -> Iterator[tuple[str, Iterable[str]]]:
        """Each table's name, and its text in pieces."""
        yield "errors", self._errors()
        yield "timings", self._timings()
        yield from self.summary_files()
        for name in ("baselines", "rates", "curves"):
            yield name, csv_text.table(COLUMNS[name], self._problem_rows(name))
        if self.plan.plotted:
            yield "estimates", self._estimates()

    def summary_files(self) -> Iterator[tuple[str, Iterable[str]]]:
        """The same for summary.csv and the kind's own tables, which follow from errors.csv."""
        rows: dict[str, list[Columns]] = defaultdict(list)
        for cells, replicates in self._settings:
            for name, cell, part, row in summaries.of_setting(self.index, cells, replicates):
                rows[name].append(self._labels(cell, part) | row)
        keys = [*SETTING, "method", *self._part_column]
        for name, columns in summaries.table_columns(self.plan).items():
            yield name, csv_text.table([*keys, *columns, *self._swept_columns], rows[name])

    def _swept_options(self, side: str) -> dict[str, Columns]:
        """For each label of a target or a method, the columns of its swept options."""
        return {
            entry["label"]: {f"{side}.{name}": value for name, value in entry["swept"].items()}
            for entry in self.plan.config[f"{side}s"]
        }

    def _labels(self, cell: Cell, part: str | None) -> Columns:
        """The columns that are equal in all rows of a cell and a part."""
        labels: Columns = self.plan.labels(cell) | dict.fromkeys(self._part_column, part)
        return labels | self._swept["target"][labels["target"]] | self._swept["method"][cell.method]

    def _chunks(self) -> Iterator[tuple[list[Cell], int, int]]:
        """The cells of each setting, with ranges of replicates."""
        for cells, replicates in self._settings:
            step = max(1, CHUNK // sum(cell.rows for cell in cells))
            for start in range(0, replicates, step):
                yield cells, start, min(start + step, replicates)

    def _errors(self) -> Iterator[str]:
        yield csv_text.line(header := self._error_header())
        for cells, start, stop in self._chunks():
            yield _by_replicate([self._error_lines(header, cell, start, stop) for cell in cells])

    def _timings(self) -> Iterator[str]:
        yield csv_text.line(header := COLUMNS["timings"])
        for cells, start, stop in self._chunks():
            lines = []
            for cell in cells:
                results = self.index.read(cell, start, stop, _TIMING_COLUMNS)
                lines.append(
                    [self._lines(header, cell, results, start, None, results.status == OK)]
                )
            yield _by_replicate(lines)

    def _error_header(self) -> list[str]:
        layout, metrics = self.layout, []
        for metric in layout.metrics[1:]:
            is_own = metric.name in self.plan.scoring.own_metrics
            metrics += [metric.name] if is_own else [metric.name, f"{metric.name}_se"]
        found = self._filled_columns(beside={*layout.columns, *metrics, *_TIMING_COLUMNS})
        if any(cell.members for cell in self.plan.cells):
            found.add(EXCESS_TRAINING_LOSS)
        first = [name for name in layout.diagnostics if name in found]
        diagnostics = [*first, *sorted(found - {*first, "warnings"})]
        last = [*self._swept_columns, *(found & {"warnings"}), "message"]
        keys = [*FIT, *self._part_column, *COLUMNS["errors"][len(FIT) :]]
        return [*keys, *layout.columns, *diagnostics, *metrics, *last]

    def _filled_columns(self, beside: set[str]) -> set[str]:
        """The further columns for which one of the study's own rows has a value."""
        stored = {cell: self.index.names(cell) for cell in self.plan.cells}
        found: set[str] = set()
        for cells, start, stop in self._chunks():
            for cell in cells:
                if names := {n for n in stored[cell] if without_part(n) not in beside | found}:
                    columns = self.index.read(cell, start, stop, names).columns
                    found |= {without_part(n) for n, x in columns.items() if _has_a_value(x)}
        return found

    def _error_lines(self, header: list[str], cell: Cell, start: int, stop: int) -> list[Array]:
        """The lines of each part."""
        results = self.index.read(cell, start, stop)
        counts = np.bincount(results.status.ravel(), minlength=len(STATUSES)).tolist()
        self.counts.update(dict(zip(STATUSES, counts, strict=True)))
        of_whole_fit = {"status": _STATUS_TEXT[results.status], "selected": results.selected()}
        if cell.members:
            of_whole_fit[EXCESS_TRAINING_LOSS] = results.excess_training_losses()
        if "message" in results.columns:
            of_whole_fit["message"] = results.columns["message"]
        lines = []
        for part in self.plan.problems[cell.problem].parts_or_none:
            results.columns.update({part_column(part, n): x for n, x in of_whole_fit.items()})
            # A method may answer for some parts only.
            wanted = (results.status != OK) | ~np.isnan(results.numbers(part_column(part, LOSS)))
            lines.append(self._lines(header, cell, results, start, part, wanted))
        return lines

    def _lines(
        self,
        header: list[str],
        cell: Cell,
        results: CellResults,
        start: int,
        part: str | None,
        wanted: Array,
    ) -> Array:
        """The line of each fit, in the shape of its status; empty where it is not wanted."""
        labels = self._labels(cell, part)
        lines, rows = np.nonzero(wanted)
        own = {"replicate": lines + start}
        if cell.members:
            own[MEMBER] = np.array([*range(cell.members), None], object)[rows]
        columns: list[str | list[str]] = []
        for name in header:
            if name in own:
                columns.append(csv_text.texts(own[name]))
            elif (stored := results.columns.get(part_column(part, name))) is not None:
                columns.append(csv_text.texts(stored[wanted]))
            else:
                columns.append(csv_text.text(labels.get(name)))
        result = np.full(wanted.shape, "", object)
        result[wanted] = np.fromiter(_joined(columns, len(lines)), object, len(lines))
        return result

    def _problem_rows(self, name: str) -> Iterator[Columns]:
        """The rows of baselines.csv, rates.csv or curves.csv."""
        for problem in sorted(self.plan.problems, key=lambda p: (p.label, p.dimension)):
            for title, value in (self.index.baselines(problem) or {}).get(name, {}).items():
                for numbers in zip(*value, strict=True) if name == "curves" else [[value]]:
                    cells = [problem.label, problem.dimension, title, *numbers]
                    yield dict(zip(COLUMNS[name], cells, strict=True))

    def _estimates(self) -> Iterator[str]:
        """Each truth, and then each method's fit of median loss, on the evaluation grid."""
        yield csv_text.line(COLUMNS["estimates"])
        begun = set()
        for cell in (c for cells, _ in self._settings for c in cells if c in self.plan.plotted):
            labels = self.plan.labels(cell)
            if cell.problem not in begun:
                begun.add(cell.problem)
                truth = self.index.grid(self.plan.problems[cell.problem].grid_key)
                yield from _grid_lines({key: labels[key] for key in PROBLEM}, truth)
            if unit := self.index.median(cell):
                estimate = self.index.grid(cell.grid_key, unit)
                yield from _grid_lines(labels | {"replicate": unit[0]}, estimate)


def _grid_lines(labels: Columns, grid: StoredRecord | None) -> Iterator[str]:
    content = grid.read() if grid else b""
    arrays = decode_state(content) if content else {}
    for panel in (name.removeprefix("x:") for name in arrays if name.startswith("x:")):
        row = labels | {"panel": panel}
        columns: list[str | list[str]] = []
        for name in COLUMNS["estimates"]:
            if (values := arrays.get(f"{name}:{panel}")) is None:
                columns.append(csv_text.text(row.get(name)))
            else:
                columns.append([f"{value:.5g}" for value in values.tolist()])
        yield "".join(_joined(columns, len(arrays[f"x:{panel}"])))


def _joined(columns: Sequence[str | list[str]], count: int) -> Iterator[str]:
    """The lines with these columns. Neighbours that are one text for all lines are joined once."""
    pieces: list[Any] = [""]
    for column, end in zip(columns, [*[","] * (len(columns) - 1), "\n"], strict=True):
        if isinstance(column, str):
            pieces[-1] += column + end
        else:
            pieces += [column, end]
    streams = (repeat(piece, count) if isinstance(piece, str) else piece for piece in pieces)
    return map("".join, zip(*streams, strict=True))


def _by_replicate(lines: list[list[Array]]) -> str:
    """Join the lines of each cell and part in the order of replicate, method, member and part."""
    cells = [np.stack(parts, axis=2).reshape(len(parts[0]), -1) for parts in lines]
    return "".join(np.hstack(cells).ravel().tolist())


def _has_a_value(cells: Array) -> bool:
    return bool(((cells == cells) & np.not_equal(cells, None)).any())  # type: ignore[call-overload]
