"""The rows of summary.csv and of a kind's own tables, computed from a setting's results."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from simstudy import kinds
from simstudy.columns import COLUMNS, LOSS, MEMBERS, MEMBERS_OK, SETTING, TRAINING_LOSS
from simstudy.contracts import Answers, Array, Columns, Kind
from simstudy.plan.model import Cell, Plan
from simstudy.scoring import is_heavy
from simstudy.storage.cell_results import MISSING, OK
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import part_column


class SummaryRow(NamedTuple):
    table: str
    cell: Cell
    part: str | None
    columns: Columns


def table_columns(plan: Plan) -> dict[str, Sequence[str]]:
    """The columns of each table, after those that name a setting, a method and a part."""
    summary = [name for name in COLUMNS["summary"] if name not in (*SETTING, "method")]
    return {"summary": summary, **_kind(plan).tables}


def _kind(plan: Plan) -> type[Kind]:
    """Tables are written without running a user's code, so a plug-in's kind adds none."""
    return kinds.built_in(plan.layout.name) if plan.scoring.kind.built_in else Kind


def of_setting(index: ResultIndex, cells: list[Cell], replicates: int) -> list[SummaryRow]:
    """In the order of the cells, and within each by part."""
    plan, kind = index.plan, _kind(index.plan)
    reference_label = plan.config["report"]["reference"] or next(iter(plan.methods))
    reference_first = sorted(cells, key=lambda cell: cell.method != reference_label)
    rows = []
    for part in plan.problems[cells[0].problem].parts_or_none:
        reference: Mapping[str, Array] = {}
        for cell in reference_first:
            tables = {"summary": list(_risks(index, cell, replicates, part))}
            if kind.tables:
                columns, failed = _answers(index, cell, replicates, part)
                if cell.method == reference_label:
                    reference = columns
                settings = plan.scoring.settings
                tables |= kind.summarise(
                    Answers(columns, replicates, failed, settings, reference, reference_label)
                )
            rows += [SummaryRow(name, cell, part, row) for name in tables for row in tables[name]]
    position = {cell.method: number for number, cell in enumerate(cells)}
    return sorted(rows, key=lambda row: position[row.cell.method])


def _answers(
    index: ResultIndex, cell: Cell, replicates: int, part: str | None
) -> tuple[dict[str, Array], int]:
    """The kind's columns of a method's answers, and the number of replicates that have none."""
    stored_as = {name: part_column(part, name) for name in index.plan.layout.columns}
    results = index.read(cell, 0, replicates, [*stored_as.values(), TRAINING_LOSS])
    selected = results.selected()
    failed = ~selected.any(axis=1) & (results.status != MISSING).all(axis=1)
    chosen = selected & ~np.isnan(results.numbers(stored_as[LOSS]))
    columns = {"replicate": np.nonzero(chosen)[0]}
    absent = np.broadcast_to(np.nan, len(columns["replicate"]))
    for name, stored in stored_as.items():
        columns[name] = results.numbers(stored)[chosen] if stored in results.columns else absent
        results.columns.pop(stored, None)  # so that a long column is never held twice
    return columns, int(failed.sum())


def _risks(index: ResultIndex, cell: Cell, replicates: int, part: str | None) -> Iterator[Columns]:
    """A row for each metric."""
    layout = index.plan.layout
    columns = [part_column(part, layout.column(metric.name)) for metric in layout.metrics]
    names = [column + end for column in columns for end in ("", "_se", "_tail")]
    results = index.read(cell, 0, replicates, [*names, TRAINING_LOSS])
    selected, trained = results.selected(), results.status[:, : cell.members] == OK
    for metric, column in zip(layout.metrics, columns, strict=True):
        values = results.numbers(column)
        chosen = selected & ~np.isnan(values)
        losses = spread = values[chosen]
        row = {"metric": metric.name, "replicates": replicates, "replicates_ok": len(losses)}
        if cell.members:
            spread = values[:, : cell.members][trained]
            row |= {MEMBERS_OK: len(spread), MEMBERS: trained.size}
        if len(losses):
            errors, tails = (results.numbers(column + end)[chosen] for end in ("_se", "_tail"))
            row["heavy_tail"] = is_heavy(losses, errors, tails)
        yield row | _statistics(losses, spread[~np.isnan(spread)])


def _statistics(losses: Array, spread: Array) -> Columns:
    """Only replicates give a standard error: the members of one replicate share its sample."""
    found = {}
    with np.errstate(invalid="ignore", over="ignore"):  # a divergence may be infinite
        if len(losses):
            found["risk"] = np.mean(losses)
        if len(losses) > 1:
            found["risk_se"] = np.std(losses, ddof=1) / math.sqrt(len(losses))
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
