"""The tables of a study, from its plan and its store. Equal records give equal bytes."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from simstudy.contracts import Array
from simstudy.runner.plan import Cell, Plan, Truth
from simstudy.runner.store import Store, Values, succeeded

Row = dict[str, Any]

KEYS = ["target", "dimension", "sample_size", "replicate", "method", "network"]
_OWN = {*KEYS, "status", "selected", "zero_error", "message"}
_ERRORS = ["status", "selected", "test_error", "test_error_se", "train_error", "zero_error"]
_TIMINGS = ["fit_seconds", "score_seconds", "machine"]
_SUMMARY = ["target", "dimension", "sample_size", "method", "metric", "risk", "risk_se"]
_SUMMARY += ["replicates_ok", "replicates", "networks_ok", "networks", "q25", "q50", "q75"]
_FIRST_DIAGNOSTICS = ["bandwidth", "penalty", "nonzero_weights", "weight_budget"]
_FIRST_DIAGNOSTICS += ["weights_above_one", "collapsed"]
_FORMULA = tuple("=+-@")

NAMES = ("errors.csv", "summary.csv", "timings.csv", "baselines.csv", "rates.csv", "curves.csv")


class Tables:
    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self.store = plan, store
        self.timings: list[Row] = []
        self.cells = [(cell, list(self._rows(cell))) for cell in plan.cells]

    @property
    def rows(self) -> Iterator[Row]:
        return (row for _, rows in self.cells for row in rows)

    def files(self) -> dict[str, bytes]:
        """The CSV files, by name."""
        plan = self.plan
        metrics = [metric + end for metric in plan.metrics for end in ("", "_se")]
        found = {column for row in self.rows for column in row} - {*_OWN, *_ERRORS, *metrics}
        diagnostics = [column for column in _FIRST_DIAGNOSTICS if column in found]
        diagnostics += sorted(found - set(diagnostics))
        summary = [row for cell, rows in self.cells for row in self._summary(cell, rows)]
        summary.sort(key=lambda row: [row[column] for column in _SUMMARY[:4]])
        contents = [
            _csv(
                [*KEYS, *_ERRORS, *diagnostics, *metrics, "message"], sorted(self.rows, key=_order)
            ),
            _csv(_SUMMARY, summary),
            _csv(KEYS + _TIMINGS, sorted(self.timings, key=_order)),
            self._facts_table("baselines", ["baseline", "error"]),
            self._facts_table("rates", ["label", "exponent"]),
            self._facts_table("curves", ["curve", "x", "y"]),
        ]
        return dict(zip(NAMES, contents, strict=True))

    def _facts(self, truth: Truth, part: str) -> Values:
        return dict((self.store.get(truth.facts_key) or {}).get(part, {}))

    def _facts_table(self, part: str, columns: list[str]) -> bytes:
        header = ["target", "dimension", *columns]
        rows = [
            dict(zip(header, [truth.label, truth.dimension, _as_text(name), *numbers], strict=True))
            for truth in sorted(self.plan.truths, key=lambda truth: (truth.label, truth.dimension))
            for name, value in self._facts(truth, part).items()
            for numbers in (zip(*value, strict=True) if part == "curves" else [[value]])
        ]
        return _csv(header, rows)

    def _rows(self, cell: Cell) -> Iterator[Row]:
        truth = self.plan.truths[cell.truth]
        shared = {
            "target": truth.label,
            "dimension": truth.dimension,
            "sample_size": cell.sample_size,
            "method": cell.method,
            "selected": False,
            "zero_error": self._facts(truth, "baselines").get("zero"),
        }
        for replicate in range(self.plan.replicates):
            rows = [
                self._row(
                    shared, replicate, member, self.store.get(cell.score_key(replicate, member))
                )
                for member in cell.networks
            ]
            complete = all(row["status"] != "missing" for row in rows)
            answers = [row for row in rows if row["status"] == "ok"]
            if cell.combination:
                key = cell.combination_key(replicate, [row["network"] for row in answers])
                values = self.store.get(key) if complete else None
                rows.append(self._row(shared, replicate, None, values))
                rows[-1]["selected"] = succeeded(values)
            elif complete and answers:
                min(answers, key=lambda row: row.get("train_error", 0))["selected"] = True
            yield from rows

    def _row(self, shared: Row, replicate: int, network: int | None, values: Values | None) -> Row:
        row = shared | {"replicate": replicate, "network": network}
        if values is None:
            return row | {"status": "missing"}
        if not succeeded(values):
            return row | {"status": "failed", "message": _as_text(values["failure"])}
        self.timings.append(row | values)
        for column, value in values["columns"].items():
            if column == "zero_error":
                continue
            if column in _OWN or column.startswith(_FORMULA):
                column = f"diagnostic_{column}"
            if value == value:  # NaN is an absent value
                row[column] = _as_text(value) if isinstance(value, str) else value
        row["status"] = "ok"
        return row

    def _summary(self, cell: Cell, rows: list[Row]) -> Iterator[Row]:
        selected = [row for row in rows if row["selected"]]
        networks = [row for row in rows if row["network"] is not None and row["status"] == "ok"]
        for metric in ["mse", *self.plan.metrics]:
            column = "test_error" if metric == "mse" else metric
            errors = [row[column] for row in selected if column in row]
            spread = [row[column] for row in networks if column in row] if cell.members else errors
            summary = {key: rows[0][key] for key in _SUMMARY[:4]} | {"metric": metric}
            summary |= {"replicates_ok": len(errors), "replicates": self.plan.replicates}
            if cell.members:
                summary["networks_ok"] = len(networks)
                summary["networks"] = cell.members * self.plan.replicates
            yield summary | _statistics(errors, spread)


def _statistics(errors: list[float], spread: list[float]) -> Row:
    """Only replicates give a standard error: the networks of one replicate share its sample."""
    found = {}
    with np.errstate(invalid="ignore", over="ignore"):  # a divergence may be infinite
        if errors:
            found["risk"] = np.mean(errors)
        if len(errors) > 1:
            found["risk_se"] = np.std(errors, ddof=1) / math.sqrt(len(errors))
        if spread:
            found |= zip(("q25", "q50", "q75"), _quartiles(spread), strict=True)
    return {name: float(value) for name, value in found.items() if not np.isnan(value)}


def _quartiles(values: list[float]) -> Array:
    """Next to an infinite value NumPy interpolates to NaN; the limit is the upper neighbour."""
    levels = [0.25, 0.5, 0.75]
    between = np.quantile(values, levels)
    return np.where(np.isnan(between), np.quantile(values, levels, method="higher"), between)


def _as_text(text: str) -> str:
    """Keep a spreadsheet from running a plug-in's text as a formula."""
    return "'" + text if text.lstrip().startswith(_FORMULA) else text


def _order(row: Row) -> tuple[Any, ...]:
    network = math.inf if row["network"] is None else row["network"]
    return (
        row["target"],
        row["dimension"],
        row["sample_size"],
        row["replicate"],
        row["method"],
        network,
    )


def _csv(columns: Sequence[str], rows: Iterable[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([*map(row.get, columns)] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")
