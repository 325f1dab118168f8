"""The tables of an output folder. Long ones are read in blocks, and kept as a few small columns."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype, union_categoricals

from simstudy.columns import (
    COLUMNS,
    FIT,
    LOSS,
    PROBLEM,
    SETTING,
    STATUSES,
    TEXT_COLUMNS,
    read_table,
)
from simstudy.contracts import Array, Metric
from simstudy.errors import InputError
from simstudy.results.design import Design
from simstudy.storage.description import read_study

CELL = ["setting_place", "method_place"]

_BLOCK = 250_000
_SAMPLE = FIT[:-1]
_FILLED = {*_SAMPLE, "status", "selected", "metric"}
_NOTES = ["message", "warnings"]
_NEEDED = COLUMNS | {
    "errors": [*COLUMNS["errors"], LOSS],
    "summary": [*SETTING, "method", "metric", "risk", "risk_se", "replicates_ok", "replicates"],
    "timings": [*_SAMPLE, "fit_seconds"],
}


class Results(Design):
    """What a study left behind.

    `errors` has the rows of errors.csv with the columns `setting_place`, `method_place`,
    `replicate`, `network` (NaN for none), `status`, `selected`, `message`, `warnings`, the metrics
    and those that sections ask for.
    """

    def __init__(self, folder: Path) -> None:
        for name in ("errors.csv", "summary.csv"):
            if not (folder / name).exists():
                raise FileNotFoundError(f"{folder} has no {name}; is it a study's output folder?")
        self.folder = folder
        study = read_study(folder)
        self.part = study["kind"]["part"]
        summary = self._whole("summary", [self.part] * bool(self.part))
        if summary.empty:
            raise InputError(f"{folder / 'summary.csv'} has no rows")
        super().__init__(study, summary)
        self._tables = {"summary": self._placed(summary)}
        self.errors = self._read_errors()
        self.runs = self._cells()
        """Where a method has rows."""

    def _blocks(self, name: str, needed: Sequence[str], **options: Any) -> Iterator[pd.DataFrame]:
        path = self.folder / f"{name}.csv"
        needed = [*_NEEDED.get(name, [*SETTING, "method"]), *needed]
        words = {*TEXT_COLUMNS, self.part}
        filled = set() if name == "estimates" else {*_FILLED, self.part}
        if not path.exists():
            yield pd.DataFrame(columns=needed)
            return
        types = dict.fromkeys(words, object if options else str) | {"network": "float32"}
        try:
            with read_table(path, dtype=types, chunksize=_BLOCK, **options) as blocks:
                for block in blocks:
                    if options:  # Read as categories, a label such as 1 would become a number.
                        block = block.astype(dict.fromkeys(words & {*block}, "category"))
                    yield _checked(block, path, needed, words, filled)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{path} cannot be read as a table: {error}") from error

    def _whole(self, name: str, needed: Sequence[str] = ()) -> pd.DataFrame:
        return pd.concat(self._blocks(name, needed), ignore_index=True)

    def _placed(self, table: pd.DataFrame) -> pd.DataFrame:
        table = self.by_part(table)
        if "method" not in table:
            return table
        return table.assign(
            setting_place=self.settings.get_indexer(pd.MultiIndex.from_frame(table[SETTING])),
            method_place=pd.Index(self.methods).get_indexer(table["method"]),
        )

    def table(self, name: str) -> pd.DataFrame:
        """A short table, such as one of `Kind.tables`; without rows if the folder lacks it.

        One with settings and methods gets the columns `setting_place` and `method_place`.
        """
        if name not in self._tables:
            self._tables[name] = self._placed(self._whole(name, self.kind.tables.get(name, ())))
        return self._tables[name]

    def _read_errors(self) -> pd.DataFrame:
        path = self.folder / "errors.csv"
        numbers = [self.column(metric) for metric in self.metrics.values()]
        numbers += [column for module in self.sections for column in getattr(module, "COLUMNS", ())]
        wanted = {*_NEEDED["errors"], *_NOTES, *numbers, self.part}
        parts: dict[str, list[Any]] = {}
        needed = [self.part] if self.part else []
        for block in self._blocks("errors", needed, usecols=wanted.__contains__):
            if block.empty:
                raise InputError(f"{path} has no rows")
            for column, values in self._compact(block, numbers).items():
                parts.setdefault(column, []).append(values)
        join = dict.fromkeys(["status", *_NOTES], union_categoricals)
        columns = {name: join.get(name, np.concatenate)(parts.pop(name)) for name in list(parts)}
        errors = pd.DataFrame(columns, copy=False)
        if errors["status"].isna().any():
            raise InputError(f"{path} has a value that does not belong in the column status")
        return errors

    def _cells(self) -> Array:
        places = tuple(self.errors[name].to_numpy() for name in CELL)
        found, listed = np.zeros(self.shape, bool), self.summarised("replicates", self.loss) > 0
        found[places] = True
        # A method may answer for some parts only.
        odd = found & ~listed if self.part else found != listed
        if min(map(np.min, places)) < 0 or odd.any():
            path = self.folder / "errors.csv"
            raise InputError(f"{path} and summary.csv differ in their settings or methods")
        return found

    def _compact(self, block: pd.DataFrame, numbers: Sequence[str]) -> dict[str, Any]:
        columns: dict[str, Any] = {
            name: values.astype(np.int32)
            for name, values in zip(
                [*CELL, "replicate"],
                [*self.places(block), block["replicate"].to_numpy()],
                strict=True,
            )
        }
        columns["network"] = block["network"].to_numpy()
        columns["status"] = block["status"].cat.set_categories(STATUSES).array
        columns["selected"] = (
            block["selected"].astype(bool) & (block["status"] == "ok")
        ).to_numpy()
        absent = pd.Series(np.nan, block.index)
        for name in _NOTES:
            notes = block.get(name, absent).astype("category").cat
            columns[name] = pd.Categorical.from_codes(notes.codes, notes.categories.astype(object))
        for name in numbers:
            # A plug-in may use the name of a section's column for text of its own.
            columns[name] = pd.to_numeric(block.get(name, absent), errors="coerce").to_numpy(float)
        return columns

    def numbers(self, columns: Sequence[str]) -> dict[str, Array]:
        """Further numeric columns of errors.csv, for which the file is read again."""
        wanted = {*_NEEDED["errors"], *columns}
        blocks = self._blocks("errors", columns, usecols=wanted.__contains__)
        parts = [block[list(columns)].to_numpy(float) for block in blocks]
        return dict(zip(columns, np.concatenate(parts).T, strict=True))

    def keyed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Some rows of `errors`, with the columns that name their setting and method."""
        keys = self.settings.to_frame(index=False).iloc[rows["setting_place"]]
        methods = np.array(self.methods, object)[rows["method_place"]]
        return rows.assign(**{name: keys[name].to_numpy() for name in SETTING}, method=methods)

    def summarised(self, column: str, metric: Metric) -> Array:
        """A column of summary.csv by setting and method; NaN where it has no value."""
        rows = self.table("summary")
        rows = rows[rows["metric"] == metric.name]
        values = np.full(self.shape, np.nan)
        if column in rows:
            values[*rows[CELL].to_numpy().T] = rows[column].to_numpy(float)
        return values

    @cached_property
    def planned(self) -> Array:
        """The number of replicates in each setting."""
        return np.nan_to_num(self.summarised("replicates", self.loss)).max(axis=1).astype(int)

    @cached_property
    def replicates(self) -> int:
        """The most that any setting has."""
        return int(self.planned.max())

    @cached_property
    def _by_cell(self) -> tuple[Array, Array]:
        cells = self.errors["setting_place"] * len(self.methods) + self.errors["method_place"]
        counts = np.bincount(cells, minlength=self.runs.size)
        return np.argsort(cells.to_numpy(), kind="stable").astype(np.int32), np.r_[
            0, counts.cumsum()
        ]

    def rows_of(self, setting: int, method: int) -> Array:
        """The rows of `errors` of one method in one setting."""
        order, edges = self._by_cell
        cell = setting * len(self.methods) + method
        return order[edges[cell] : edges[cell + 1]]

    @cached_property
    def is_fit(self) -> Array:
        """Marks one row of each fit, which has a row for each part."""
        if not self.part:
            return np.ones(len(self.errors), bool)
        wholes = [(self.targets[target].name, *rest) for target, *rest in self.setting_keys]
        key = pd.factorize(pd.Series(wholes))[0][self.errors["setting_place"]]
        networks = (self.errors["network"].fillna(-1) + 1).astype(np.int32)
        for values in (self.errors["replicate"], self.errors["method_place"], networks):
            key *= int(values.max()) + 1
            key += values.to_numpy()
        first = np.zeros(len(key), bool)
        first[np.unique(key, return_index=True)[1]] = True
        return first

    @cached_property
    def with_networks(self) -> set[int]:
        """The places of the methods whose fits are networks."""
        return set(self.errors["method_place"][self.errors["network"].notna()].unique().tolist())

    @cached_property
    def averaged(self) -> set[int]:
        """Those of them whose answer combines their networks."""
        whole = self.errors["method_place"][self.errors["network"].isna()]
        return self.with_networks & set(whole.unique().tolist())

    def baseline(self, name: str, metric: Metric) -> Array:
        """The loss of a trivial estimate, "zero" or "constant", in each setting."""
        rows = self.table("baselines")
        rows = rows[(rows["baseline"] == name) & (metric == self.loss)]
        known = {(t, d): error for t, d, error in rows[[*PROBLEM, "error"]].to_numpy()}
        return np.array([known.get(key[:2], np.nan) for key in self.setting_keys], float)

    def exponents(self, metric: Metric) -> dict[tuple[str, int], list[tuple[str, float]]]:
        """The theoretical exponents of each target and dimension, with their labels."""
        found: dict[tuple[str, int], list[tuple[str, float]]] = {key: [] for key in self.problems}
        if metric == self.loss:
            for target, dimension, *exponent in self.table("rates")[_NEEDED["rates"]].to_numpy():
                found.setdefault((target, dimension), []).append(tuple(exponent))
        return found

    def seconds(self) -> dict[tuple[int, int, str], float]:
        """The median time to fit one sample, by dimension, sample size and method.

        Only whole answers count: a sample with networks still missing would look too fast.
        """
        by = ["dimension", "sample_size", "method"]
        names = [self.methods[m] for m in self.with_networks]
        times: dict[Any, list[Array]] = {}

        def add(rows: pd.DataFrame) -> None:
            for key, seconds in rows.groupby(by, observed=True)["fit_seconds"]:
                times.setdefault(key, []).append(seconds.to_numpy(np.float32))

        networks = []
        for block in self._blocks("timings", (), usecols=_NEEDED["timings"].__contains__):
            block = block.dropna(subset="fit_seconds")
            of_networks = block["method"].isin(names)
            networks.append(block[of_networks].astype({"target": str, "method": str}))
            add(block[~of_networks])
        if any(map(len, networks)):
            errors = self.errors
            done = self.keyed(errors[errors["selected"] & self.is_fit])[_SAMPLE]
            done["target"] = [self.targets[label].name for label in done["target"]]
            add(
                pd.concat(networks)
                .merge(done)
                .groupby(_SAMPLE, as_index=False)["fit_seconds"]
                .sum()
            )
        return {key: float(np.median(np.concatenate(parts))) for key, parts in times.items()}


def _checked(
    block: pd.DataFrame,
    path: Path,
    needed: Sequence[str],
    words: Collection[str | None],
    filled: Collection[str | None],
) -> pd.DataFrame:
    if lacking := [column for column in needed if column not in block]:
        raise InputError(f"{path} lacks the columns {', '.join(lacking)}")
    for column in _NEEDED.get(path.stem, SETTING):
        if column in filled and block[column].isna().any():
            raise InputError(f"{path} has an empty cell in the column {column}")
        if column not in words and len(block) and not is_numeric_dtype(block[column]):
            raise InputError(f"{path} has a value that does not belong in the column {column}")
    return block
