"""`Results`: the tables of an output folder, in memory.

errors.csv may have ten million rows, so only a few of its columns are kept, in compact types.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from simstudy.columns import COLUMNS, MEMBER, PROBLEM, SETTING, STATUSES
from simstudy.contracts import Array, Metric
from simstudy.errors import InputError
from simstudy.results.csv_blocks import read_blocks
from simstudy.results.design import CELL, StudyDesign
from simstudy.storage.description import read_study

_MESSAGE_COLUMNS = ["message", "warnings"]


class Results(StudyDesign):
    """A study's design, and the tables that its run wrote.

    `errors` has the rows of errors.csv, with the columns `CELL`, `replicate`, `MEMBER` (NaN for a
    row that is no member's), `status`, `selected` (the row is its method's answer to the sample),
    `message`, `warnings`, the metrics, and those that the kind's sections name in `COLUMNS`.
    """

    def __init__(self, folder: Path) -> None:
        for name in ("errors.csv", "summary.csv"):
            if not (folder / name).exists():
                raise FileNotFoundError(f"{folder} has no {name}; is it a study's output folder?")
        self.folder = folder
        study = read_study(folder)
        self.part = study["kind"]["part"]
        self._part_columns = [self.part] if self.part else []
        summary = self._read_short_table("summary", self._part_columns)
        if summary.empty:
            raise InputError(f"{folder / 'summary.csv'} has no rows")
        super().__init__(study, summary)
        self._tables = {"summary": self.with_cell_indices(self.label_parts(summary))}
        self.errors = self._read_errors()
        self.has_rows = self._cells_with_rows()
        """By setting and method, whether errors.csv has rows for the cell."""

    def _read_short_table(self, name: str, required: Sequence[str]) -> pd.DataFrame:
        blocks = read_blocks(self.folder / f"{name}.csv", self.part, required)
        return pd.concat(blocks, ignore_index=True)

    def table(self, name: str) -> pd.DataFrame:
        """A short table, such as one of `Kind.tables`; without rows if the folder lacks it.

        One with settings and methods gets the columns `CELL`.
        """
        if name not in self._tables:
            table = self.label_parts(self._read_short_table(name, self.kind.tables.get(name, ())))
            self._tables[name] = self.with_cell_indices(table) if "method" in table else table
        return self._tables[name]

    def _read_errors(self) -> pd.DataFrame:
        path = self.folder / "errors.csv"
        numeric = [self.column(metric) for metric in self.metrics.values()]
        numeric += [column for module in self.sections for column in getattr(module, "COLUMNS", ())]
        pieces: dict[str, list[Any]] = {}
        for block in read_blocks(
            path, self.part, self._part_columns, [*_MESSAGE_COLUMNS, *numeric]
        ):
            if block.empty:
                raise InputError(f"{path} has no rows")
            for name, values in self._compact_columns(block, numeric).items():
                pieces.setdefault(name, []).append(values)
        columns = {}
        for name in list(pieces):
            join = union_categoricals if name in ("status", *_MESSAGE_COLUMNS) else np.concatenate
            columns[name] = join(pieces.pop(name))  # Popped, so only one column is held twice.
        errors = pd.DataFrame(columns, copy=False)
        if errors["status"].isna().any():
            raise InputError(f"{path} has a value that does not belong in the column status")
        return errors

    def _compact_columns(self, block: pd.DataFrame, numeric: Sequence[str]) -> dict[str, Any]:
        """The columns of `errors` for one block of errors.csv."""
        # A block has many rows and few cells, so each cell is looked up once.
        keys = [*SETTING, "method", *self._part_columns]
        groups = block.groupby(keys, observed=True, dropna=False, sort=False).ngroup().to_numpy()
        _, first_rows = np.unique(groups, return_index=True)
        cells = self.with_cell_indices(self.label_parts(block[keys].iloc[first_rows]))
        columns: dict[str, Any] = {name: cells[name].to_numpy(np.int32)[groups] for name in CELL}
        columns["replicate"] = block["replicate"].to_numpy().astype(np.int32)
        columns[MEMBER] = block[MEMBER].to_numpy()
        columns["status"] = block["status"].cat.set_categories(STATUSES).array
        is_answer = block["selected"].astype(bool) & (block["status"] == "ok")
        columns["selected"] = is_answer.to_numpy()
        absent = pd.Series(np.nan, block.index)
        for name in _MESSAGE_COLUMNS:
            # The blocks can be joined only if their categories have one type, even where empty.
            texts = block.get(name, absent).astype("category").cat
            columns[name] = pd.Categorical.from_codes(texts.codes, texts.categories.astype(object))
        for name in numeric:
            # A plug-in may use the name of a section's column for text of its own.
            columns[name] = pd.to_numeric(block.get(name, absent), errors="coerce").to_numpy(float)
        return columns

    def _cells_with_rows(self) -> Array:
        settings, methods = (self.errors[name].to_numpy() for name in CELL)
        has_rows = np.zeros(self.shape, bool)
        has_rows[settings, methods] = True
        in_summary = self.summary_column("replicates", self.loss) > 0
        # A method that answers for some parts only has no rows for the others.
        mismatched = has_rows & ~in_summary if self.part else has_rows != in_summary
        if settings.min() < 0 or methods.min() < 0 or mismatched.any():
            path = self.folder / "errors.csv"
            raise InputError(f"{path} and summary.csv differ in their settings or methods")
        return has_rows

    def read_columns(self, names: Sequence[str]) -> dict[str, Array]:
        """Further numeric columns of errors.csv, for which the file is read again."""
        blocks = read_blocks(self.folder / "errors.csv", self.part, names, only=())
        values = np.concatenate([block[list(names)].to_numpy(float) for block in blocks])
        return dict(zip(names, values.T, strict=True))

    def summary_column(self, column: str, metric: Metric) -> Array:
        """A column of summary.csv by setting and method; NaN where it has no value."""
        summary = self.table("summary")
        return self.to_array(summary[summary["metric"] == metric.name], column)

    @cached_property
    def planned_replicates(self) -> Array:
        """The number of replicates in each setting."""
        return np.nan_to_num(self.summary_column("replicates", self.loss)).max(axis=1).astype(int)

    @cached_property
    def max_replicates(self) -> int:
        return int(self.planned_replicates.max())

    @cached_property
    def _rows_by_cell(self) -> tuple[Array, Array]:
        """The row numbers of `errors` sorted by cell, and where each cell's rows start."""
        cells = self.errors["setting_index"] * len(self.methods) + self.errors["method_index"]
        order = np.argsort(cells.to_numpy(), kind="stable").astype(np.int32)
        counts = np.bincount(cells, minlength=self.has_rows.size)
        return order, np.append(0, counts.cumsum())

    def rows_of(self, setting: int, method: int) -> Array:
        """The row numbers in `errors` of one method in one setting."""
        order, starts = self._rows_by_cell
        cell = setting * len(self.methods) + method
        return order[starts[cell] : starts[cell + 1]]

    def answer_rows(self, setting: int, method: int) -> Array:
        """Those of `rows_of` that hold the method's answers: one for each completed replicate."""
        rows = self.rows_of(setting, method)
        return rows[self.errors["selected"].to_numpy()[rows]]

    @cached_property
    def first_row_of_fit(self) -> Array:
        """A mask on `errors` by which to count fits, since a fit has a row for each part."""
        if not self.part:
            return np.ones(len(self.errors), bool)
        without_part = [(self.targets[label].name, *rest) for label, *rest in self.setting_keys]
        setting_ids, _ = pd.factorize(pd.Series(without_part))
        members = (self.errors[MEMBER].fillna(-1) + 1).astype(np.int32)
        # One integer for each fit, whose digits are its setting, replicate, method and member.
        fit_ids = setting_ids[self.errors["setting_index"]]
        for digits in (self.errors["replicate"], self.errors["method_index"], members):
            fit_ids *= int(digits.max()) + 1
            fit_ids += digits.to_numpy()
        _, first_rows = np.unique(fit_ids, return_index=True)
        mask = np.zeros(len(fit_ids), bool)
        mask[first_rows] = True
        return mask

    @cached_property
    def ensembles(self) -> set[int]:
        """The indices of the methods that fit several members to each sample."""
        return set(self.errors["method_index"][self.errors[MEMBER].notna()].unique().tolist())

    @cached_property
    def averaged_ensembles(self) -> set[int]:
        """The ensembles whose answer is the average of their members, and so a row of its own."""
        methods = self.errors["method_index"][self.errors[MEMBER].isna()]
        return self.ensembles & set(methods.unique().tolist())

    def baseline(self, name: str, metric: Metric) -> Array:
        """The loss of a trivial estimate, "zero" or "constant", in each setting; NaN if unknown."""
        rows = self.table("baselines")
        rows = rows[(rows["baseline"] == name) & (metric == self.loss)]
        errors = {(t, d): error for t, d, error in rows[[*PROBLEM, "error"]].to_numpy()}
        return np.array([errors.get((t, d), np.nan) for t, d, _ in self.setting_keys], float)

    def exponents(self, metric: Metric) -> dict[tuple[str, int], list[tuple[str, float]]]:
        """The theoretical exponents of each target and dimension, with their labels."""
        found: dict[tuple[str, int], list[tuple[str, float]]] = {key: [] for key in self.problems}
        if metric == self.loss:
            rows = self.table("rates")[COLUMNS["rates"]]
            for target, dimension, label, exponent in rows.to_numpy():
                found.setdefault((target, dimension), []).append((label, exponent))
        return found
