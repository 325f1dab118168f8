"""Writes the tables of a study from its ledger, a few replicates at a time.

Equal records give equal bytes.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np

from simstudy import kinds
from simstudy.columns import COLUMNS, FIT, LOSS, PROBLEM, SETTING, STATUSES, inert
from simstudy.contracts import Answers, Array, Columns
from simstudy.plan.model import NO_MEMBER, Cell
from simstudy.scoring import is_heavy
from simstudy.storage.index import MISSING, OK, Fits, ResultIndex, part_column
from simstudy.storage.store import decode_state

CHUNK = 2**16
"""About how many fits are turned into text at a time."""
_TIMINGS = COLUMNS["timings"][len(FIT) :]
_STATUS_TEXT = np.array(STATUSES, object)


class Tables:
    def __init__(self, ledger: ResultIndex) -> None:
        self.ledger, self.plan, self.layout = ledger, ledger.plan, ledger.plan.layout
        plan, built_in = self.plan, self.plan.scoring.kind.built_in
        self.kind = kinds.built_in(plan.layout.name) if built_in else None
        self.part = [self.layout.part] if self.layout.part else []
        self.swept = {
            side: {
                entry["label"]: {f"{side}.{name}": x for name, x in entry["swept"].items()}
                for entry in plan.config[f"{side}s"]
            }
            for side in ("target", "method")
        }
        self.swept_columns = [
            name for side in self.swept.values() for name in sorted(set().union(*side.values()))
        ]
        self.settings = sorted(
            (sorted(cells, key=lambda cell: cell.method) for cells in plan.settings.values()),
            key=lambda cells: [self._shared(cells[0])[key] for key in SETTING],
        )
        self.replicates = [ledger.replicates(cells[0]) for cells in self.settings]
        self.counts: Counter[str] = Counter()
        """Fits by status, once errors.csv is written."""

    def files(self) -> Iterator[tuple[str, Iterable[str]]]:
        """Each table's name, and its text in pieces."""
        yield "errors", self._fit_table(self._error_columns(), timings=False)
        yield "timings", self._fit_table([*FIT, *_TIMINGS], timings=True)
        rows: dict[str, list[Columns]] = defaultdict(list)
        for cells, replicates in zip(self.settings, self.replicates, strict=True):
            for name, row in self._summaries(cells, replicates):
                rows[name].append(row)
        keys = [*SETTING, "method", *self.part]
        summary = [name for name in COLUMNS["summary"] if name not in keys]
        if self.plan.format == 1:  # its rows hold no tail indices
            summary.remove("heavy_tail")
        further = {"summary": summary, **(self.kind.tables if self.kind else {})}
        for name, columns in further.items():
            yield name, _table([*keys, *columns, *self.swept_columns], rows[name])
        for name in ("baselines", "rates", "curves"):
            yield name, _table(COLUMNS[name], self._facts(name))
        if self.plan.portrayed and self.plan.format > 1:
            yield "estimates", self._estimates()

    def _shared(self, cell: Cell) -> Columns:
        keys = self.plan.keys(cell)
        return keys | self.swept["target"][keys["target"]] | self.swept["method"][cell.method]

    def _parts(self, cell: Cell) -> Sequence[Any]:
        return self.plan.problems[cell.problem].parts or [None]

    def _facts(self, name: str) -> Iterator[Columns]:
        for problem in sorted(self.plan.problems, key=lambda p: (p.label, p.dimension)):
            for title, value in (self.ledger.facts(problem) or {}).get(name, {}).items():
                for numbers in zip(*value, strict=True) if name == "curves" else [[value]]:
                    cells = [problem.label, problem.dimension, title, *numbers]
                    yield dict(zip(COLUMNS[name], cells, strict=True))

    def _estimates(self) -> Iterator[str]:
        """Each truth, and then each method's fit of median loss, along lines or on a grid."""
        header, ledger, begun = COLUMNS["estimates"], self.ledger, set()
        yield _line(header)
        for cell in (c for cells in self.settings for c in cells if c in self.plan.portrayed):
            keys, unit = self.plan.keys(cell), ledger.median(cell)
            portraits = [(keys | {"replicate": unit[0]}, cell.portrait_key, unit)] if unit else []
            if cell.problem not in begun:
                begun.add(cell.problem)
                truth = self.plan.problems[cell.problem].portrait_key
                portraits.insert(0, ({key: keys[key] for key in PROBLEM}, truth, (0, NO_MEMBER)))
            for row, key, about in portraits:
                content = (found := ledger.portrait(key, about)) and found.read()
                state = decode_state(content) if content else {}
                for panel in (name[2:] for name in state if name.startswith("x:")):
                    start = _line([*map(row.get, header[:5]), panel]).rstrip("\n")
                    axes = (state.get(f"{axis}:{panel}") for axis in header[6:])
                    texts = (
                        repeat("") if a is None else (f"{x:.5g}" for x in a.tolist()) for a in axes
                    )
                    yield "".join(f"{start},{x},{y},{z}\n" for x, y, z in zip(*texts, strict=False))

    def _chunks(self, cells: list[Cell], replicates: int) -> Iterator[tuple[int, int]]:
        step = max(1, CHUNK // sum(cell.rows for cell in cells))
        return ((start, min(start + step, replicates)) for start in range(0, replicates, step))

    def _error_columns(self) -> list[str]:
        """A diagnostic has a column if one of the study's own rows has a value for it."""
        layout = self.layout
        further = [metric.name for metric in layout.metrics[1:]]
        own = self.plan.scoring.own_metrics
        metrics = [name + end for name in further for end in ("", "_se")[: 2 - (name in own)]]
        fixed = {*layout.columns, *metrics, *_TIMINGS}
        found: set[str] = set()
        for cells, replicates in zip(self.settings, self.replicates, strict=True):
            for cell in cells:
                names = {n for n in self.ledger.names(cell) if _bare(n) not in fixed | found}
                for start, stop in self._chunks(cells, replicates):
                    if names := {name for name in names if _bare(name) not in found}:
                        columns = self.ledger.fits(cell, start, stop, names).columns
                        found |= {_bare(n) for n, x in columns.items() if _filled(x).any()}
        if self.plan.format > 1 and any(cell.members for cell in self.plan.cells):
            found.add("optimisation_error")
        first = [name for name in layout.diagnostics if name in found]
        diagnostics = [*first, *sorted(found - {*first, "warnings"})]
        last = [*self.swept_columns, *found & {"warnings"}, "message"]
        keys = [*FIT, *self.part, *COLUMNS["errors"][len(FIT) :]]
        return [*keys, *layout.columns, *diagnostics, *metrics, *last]

    def _fit_table(self, header: list[str], timings: bool) -> Iterator[str]:
        yield _line(header)
        for cells, replicates in zip(self.settings, self.replicates, strict=True):
            for start, stop in self._chunks(cells, replicates):
                blocks = []
                for cell in cells:
                    fits = self.ledger.fits(cell, start, stop, _TIMINGS if timings else None)
                    if timings:
                        lines = [self._lines(header, cell, fits, start, None, fits.status == OK)]
                    else:
                        lines = list(self._error_lines(header, cell, fits, start))
                    blocks.append(np.stack(lines, axis=2).reshape(stop - start, -1))
                yield "".join(np.hstack(blocks).ravel().tolist())

    def _error_lines(
        self, header: list[str], cell: Cell, fits: Fits, start: int
    ) -> Iterator[Array]:
        counts = np.bincount(fits.status.ravel(), minlength=len(STATUSES)).tolist()
        self.counts.update(dict(zip(STATUSES, counts, strict=True)))
        parts = self._parts(cell)
        own = {"status": _STATUS_TEXT[fits.status], "selected": fits.selected()}
        if cell.members:
            own["optimisation_error"] = fits.optimisation_errors()
        for part in parts:
            fits.columns.update({part_column(part, name): x for name, x in own.items()})
            if "message" in fits.columns:
                fits.columns[part_column(part, "message")] = fits.columns["message"]
            # A method may answer for some parts only.
            wanted = (fits.status != OK) | ~np.isnan(fits.numbers(part_column(part, LOSS)))
            yield self._lines(header, cell, fits, start, part, wanted)

    def _lines(
        self, header: list[str], cell: Cell, fits: Fits, start: int, part: Any, wanted: Array
    ) -> Array:
        """The line of each fit, in the shape of its status; empty where it is not wanted."""
        shared = self._shared(cell) | dict.fromkeys(self.part, part)
        lines, rows = np.nonzero(wanted)
        columns = {"replicate": lines + start}
        if cell.members:
            columns["network"] = np.array([*range(cell.members), None], object)[rows]
        # Neighbouring cells that all lines have in common are joined once.
        pieces: list[Any] = [""]
        for name, end in zip(header, [*[","] * (len(header) - 1), "\n"], strict=True):
            cells = columns.get(name)
            if cells is None and (held := fits.columns.get(part_column(part, name))) is not None:
                cells = held[wanted]
            texts = _text(shared.get(name)) if cells is None else _texts(cells)
            if isinstance(texts, str):
                pieces[-1] += texts + end
            else:
                pieces += [texts, end]
        streams = (
            repeat(piece, len(lines)) if isinstance(piece, str) else piece for piece in pieces
        )
        result = np.full(wanted.shape, "", object)
        result[wanted] = np.fromiter(map("".join, zip(*streams, strict=True)), object, len(lines))
        return result

    def _summaries(self, cells: list[Cell], replicates: int) -> Iterator[tuple[str, Columns]]:
        """The rows of summary.csv and of the kind's tables for one setting, each with its table."""
        wanted = self.plan.config["report"]["reference"] or next(iter(self.plan.methods))
        leader = next((cell for cell in cells if cell.method == wanted), None)
        found: dict[str, list[tuple[str, Columns]]] = {cell.method: [] for cell in cells}
        for part in self._parts(cells[0]):
            reference: Mapping[str, Array] = {}
            for cell in sorted(cells, key=lambda cell: cell is not leader):
                keys = self._shared(cell) | dict.fromkeys(self.part, part)
                rows = [("summary", row) for row in self._risks(cell, replicates, part)]
                if self.kind and self.kind.tables:
                    columns, failed = self._answers(cell, replicates, part)
                    reference = columns if cell is leader else reference
                    settings = self.plan.scoring.settings
                    answers = Answers(columns, replicates, failed, settings, reference, wanted)
                    tables = self.kind.summarise(answers)
                    rows += [(name, row) for name, table in tables.items() for row in table]
                found[cell.method] += [(name, keys | row) for name, row in rows]
        return (item for items in found.values() for item in items)

    def _answers(self, cell: Cell, replicates: int, part: Any) -> tuple[dict[str, Array], int]:
        names = {name: part_column(part, name) for name in self.layout.columns}
        fits = self.ledger.fits(cell, 0, replicates, [*names.values(), "train_error"])
        selected = fits.selected()
        failed = ~selected.any(axis=1) & (fits.status != MISSING).all(axis=1)
        chosen = selected & ~np.isnan(fits.numbers(names[LOSS]))
        columns = {"replicate": np.nonzero(chosen)[0]}
        for name, held in names.items():
            absent = np.broadcast_to(np.nan, len(columns["replicate"]))
            columns[name] = fits.numbers(held)[chosen] if held in fits.columns else absent
            fits.columns.pop(held, None)
        return columns, int(failed.sum())

    def _risks(self, cell: Cell, replicates: int, part: Any) -> Iterator[Columns]:
        columns = [part_column(part, self.layout.column(m.name)) for m in self.layout.metrics]
        names = [
            *columns,
            *(column + end for column in columns for end in ("_se", "_tail")),
            "train_error",
        ]
        fits = self.ledger.fits(cell, 0, replicates, names)
        selected, trained = fits.selected(), fits.status[:, : cell.members] == OK
        for metric, column in zip(self.layout.metrics, columns, strict=True):
            values = fits.numbers(column)
            chosen = selected & ~np.isnan(values)
            errors = values[chosen]
            row: Columns = {"metric": metric.name, "replicates": replicates}
            row["replicates_ok"], spread = len(errors), errors
            if cell.members:
                spread = values[:, : cell.members][trained]
                row |= {"networks_ok": len(spread), "networks": trained.size}
            if len(errors):
                beside = (fits.numbers(column + end)[chosen] for end in ("_se", "_tail"))
                row["heavy_tail"] = is_heavy(errors, *beside)
            yield row | _statistics(errors, spread[~np.isnan(spread)])


def _statistics(errors: Array, spread: Array) -> Columns:
    """Only replicates give a standard error: the networks of one replicate share its sample."""
    found = {}
    with np.errstate(invalid="ignore", over="ignore"):  # a divergence may be infinite
        if len(errors):
            found["risk"] = np.mean(errors)
        if len(errors) > 1:
            found["risk_se"] = np.std(errors, ddof=1) / math.sqrt(len(errors))
        if len(spread):
            found |= zip(("q25", "q50", "q75"), _quartiles(spread), strict=True)
    return found


def _quartiles(values: Array) -> Array:
    """Next to an infinite value NumPy interpolates to NaN; the limit is the upper neighbour."""
    levels = [0.25, 0.5, 0.75]
    between = np.quantile(values, levels)
    if not np.isnan(between).any():
        return between
    return np.where(np.isnan(between), np.quantile(values, levels, method="higher"), between)


def _bare(name: str) -> str:
    return name.rpartition("\0")[2]


def _filled(cells: Array) -> Array:
    return (cells == cells) & np.not_equal(cells, None)  # type: ignore[call-overload]


def _table(header: Sequence[str], rows: Iterable[Columns]) -> list[str]:
    return [_line(header), *(_line(map(row.get, header)) for row in rows)]


def _line(cells: Iterable[Any]) -> str:
    return ",".join(map(_text, cells)) + "\n"


def _texts(cells: Array) -> str | list[str]:
    """The text of each cell, or the one text that all have."""
    values = cells.tolist()
    if not values or (
        cells.dtype != object and cells.tobytes() == cells[:1].tobytes() * len(cells)
    ):
        return _text(values[0] if values else None)
    if cells.dtype == object:
        if isinstance(values[0], str) and values.count(values[0]) == len(values):
            return _text(values[0])
        return [*map(_text, values)]
    texts = [*map(repr, values)]
    for gap in np.flatnonzero(cells != cells).tolist():
        texts[gap] = ""
    return texts


def _text(value: Any) -> str:
    if isinstance(value, str):
        return _quoted(value)
    return "" if value is None or value != value else str(value)


@lru_cache(maxsize=4096)
def _quoted(text: str) -> str:
    text = inert(text)
    return '"' + text.replace('"', '""') + '"' if re.search('[",\r\n]', text) else text
