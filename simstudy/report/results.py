"""The tables of an output folder, read once and put in the user's order."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from simstudy.contracts import Array
from simstudy.report.files import TABLES
from simstudy.tablefiles import TEXT_COLUMNS, read_table

PROBLEM = ["target", "dimension"]
SETTING = [*PROBLEM, "sample_size"]
MAIN_METRIC = "mse"

_COLUMNS = {
    "errors": [*SETTING, "replicate", "method", "network", "status", "selected", "test_error"],
    "summary": [*SETTING, "method", "metric", "risk", "risk_se", "replicates_ok", "replicates"],
    "timings": [*SETTING, "replicate", "method", "fit_seconds"],
    "baselines": [*PROBLEM, "baseline", "error"],
    "rates": [*PROBLEM, "label", "exponent"],
    "curves": [*PROBLEM, "curve", "x", "y"],
}
_NEVER_EMPTY = {*SETTING, "replicate", "method", "status", "selected", "metric"}
_DIAGNOSTICS = ["train_error", "nonzero_weights", "weight_budget", "collapsed"]


@dataclass(frozen=True)
class Results:
    """What a study left behind. Arrays are indexed by the places in `settings` and `methods`."""

    study: dict[str, Any]
    errors: pd.DataFrame
    summary: pd.DataFrame
    timings: pd.DataFrame
    baselines: pd.DataFrame
    rates: pd.DataFrame
    curves: pd.DataFrame

    @classmethod
    def read(cls, folder: Path) -> Self:
        tables = {name: _read(folder, name) for name in TABLES}
        errors = tables["errors"]
        if errors.empty:
            raise ValueError(f"{folder / 'errors.csv'} has no rows")
        cells = [tables[x][[*SETTING, "method"]].drop_duplicates() for x in ("errors", "summary")]
        if not len(cells[0]) == len(cells[1]) == len(pd.merge(*cells)):
            raise ValueError(
                f"{folder / 'errors.csv'} and summary.csv differ in their settings or methods"
            )
        for column in _DIAGNOSTICS:
            # A plug-in may use one of these names for text of its own.
            values = errors.get(column, pd.Series(np.nan, errors.index))
            errors[column] = pd.to_numeric(values, errors="coerce").astype(float)
        errors["message"] = errors["message"].fillna("") if "message" in errors else ""
        return cls(_read_study(folder / "study.json"), **tables)

    @property
    def config(self) -> dict[str, Any]:
        return self.study.get("config", {})

    def _in_order(self, key: str, column: str) -> list[str]:
        present = dict.fromkeys(self.errors[column].unique())
        listed = [entry["label"] for entry in self.config.get(key, [])]
        return [label for label in dict.fromkeys([*listed, *present]) if label in present]

    @cached_property
    def methods(self) -> list[str]:
        return self._in_order("methods", "method")

    @cached_property
    def targets(self) -> list[str]:
        return self._in_order("targets", "target")

    @cached_property
    def metrics(self) -> list[str]:
        others = [name for name in self.summary["metric"].unique() if name != MAIN_METRIC]
        return [MAIN_METRIC, *(name for name in others if name in self.errors)]

    @cached_property
    def settings(self) -> pd.MultiIndex:
        place = {label: i for i, label in enumerate(self.targets)}
        rows = self.errors[SETTING].drop_duplicates().itertuples(index=False, name=None)
        ordered = sorted(rows, key=lambda row: (place[row[0]], *row[1:]))
        return pd.MultiIndex.from_tuples(ordered, names=SETTING)

    @cached_property
    def problems(self) -> dict[tuple[str, int], list[int]]:
        """The places in `settings` of each pair of target and dimension."""
        places: dict[tuple[str, int], list[int]] = {}
        for i, (target, dimension, _) in enumerate(self.settings):
            places.setdefault((target, dimension), []).append(i)
        return places

    @cached_property
    def sizes(self) -> Array:
        return self.settings.get_level_values("sample_size").to_numpy()

    @cached_property
    def replicates(self) -> int:
        return int(self.errors["replicate"].nunique())

    @cached_property
    def on_grid(self) -> bool:
        """Whether `dimension` counts the grid cells of a path."""
        return self.config.get("kind") == "functional"

    def places(self, table: pd.DataFrame) -> tuple[Array, Array]:
        """The places of each row's setting and method."""
        return (
            self.settings.get_indexer(pd.MultiIndex.from_frame(table[SETTING])),
            pd.Index(self.methods).get_indexer(table["method"]),
        )

    def summarised(self, column: str, metric: str = MAIN_METRIC) -> Array:
        """A column of summary.csv by setting and method; NaN where a method does not run."""
        rows = self.summary[self.summary["metric"] == metric]
        values = np.full((len(self.settings), len(self.methods)), np.nan)
        values[self.places(rows)] = rows[column].to_numpy(float)
        return values

    def answers(self, metric: str = MAIN_METRIC) -> Array:
        """The selected errors by setting, method and replicate; NaN where there is none."""
        replicate, _ = pd.factorize(self.errors["replicate"], sort=True)
        chosen = (self.errors["selected"] & (self.errors["status"] == "ok")).to_numpy()
        rows = self.errors[chosen]
        values = np.full((len(self.settings), len(self.methods), self.replicates), np.nan)
        column = "test_error" if metric == MAIN_METRIC else metric
        values[*self.places(rows), replicate[chosen]] = rows[column].to_numpy(float)
        return values

    def baseline(self, kind: str) -> Array:
        """The error of a trivial estimate, "zero" or "constant", in each setting."""
        rows = self.baselines[self.baselines["baseline"] == kind]
        known = {(t, d): error for t, d, error in rows[[*PROBLEM, "error"]].to_numpy()}
        return np.array([known.get(setting[:2], np.nan) for setting in self.settings], float)

    def exponents(self, problem: tuple[str, int]) -> list[tuple[str, float]]:
        """The theoretical exponents of a target in a dimension, with their labels."""
        return self._exponents.get(problem, [])

    @cached_property
    def _exponents(self) -> dict[tuple[str, int], list[tuple[str, float]]]:
        found: dict[tuple[str, int], list[tuple[str, float]]] = {}
        for target, dimension, label, exponent in self.rates[_COLUMNS["rates"]].to_numpy():
            found.setdefault((target, dimension), []).append((label, exponent))
        return found

    @cached_property
    def networks(self) -> pd.DataFrame:
        """The rows of the networks that were trained and scored."""
        return self.errors[self.errors["network"].notna() & (self.errors["status"] == "ok")]

    @cached_property
    def averaged(self) -> set[str]:
        """The methods whose answer combines their networks."""
        has_network = self.errors["network"].notna()
        return set(self.errors["method"][has_network]) & set(self.errors["method"][~has_network])


def _read_study(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error


def _read(folder: Path, name: str) -> pd.DataFrame:
    path = folder / f"{name}.csv"
    if not path.exists():
        if name in ("errors", "summary"):
            raise FileNotFoundError(f"{folder} has no {path.name}; is it a study's output folder?")
        return pd.DataFrame(columns=_COLUMNS[name])
    try:
        table = read_table(path)
    except ValueError as error:
        raise ValueError(f"{path} cannot be read as a table: {error}") from error
    if lacking := [column for column in _COLUMNS[name] if column not in table]:
        raise ValueError(f"{path} lacks the columns {', '.join(lacking)}")
    for column in _COLUMNS[name]:
        if column in _NEVER_EMPTY and table[column].isna().any():
            raise ValueError(f"{path} has an empty cell in the column {column}")
        numeric = column not in TEXT_COLUMNS and len(table)
        if numeric and not pd.api.types.is_numeric_dtype(table[column]):
            raise ValueError(f"{path} has a value that does not belong in the column {column}")
    return table
