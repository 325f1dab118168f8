"""What a study compares: its settings, methods and metrics, in the config's order.

A setting is a target, a dimension and a sample size. A cell is one method in one setting. An array
"by setting and method" has a value for each cell, at the indices of `StudyDesign.settings` and
`StudyDesign.methods`. Where a fit has several parts, such as estimands, each part of a target
counts as a target of its own.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from simstudy import kinds
from simstudy.columns import LOSS, SETTING
from simstudy.contracts import Array, Kind, Metric
from simstudy.errors import InputError, suggest

CELL = ["setting_index", "method_index"]
"""The columns that place a row in the arrays by setting and method."""


@dataclass(frozen=True)
class TargetOrMethod:
    name: str
    """Its label in the config and the tables, such as `KDE(order=2)`."""
    stem: str
    """That label without the swept options, such as `KDE`."""
    swept: Mapping[str, Any]
    """The values of its swept options."""
    definition: Mapping[str, Any]
    """Its entry in study.json's config."""
    part: str = ""
    """For a target in a study with several parts, the one that it stands for."""

    @property
    def label(self) -> str:
        return f"{self.name}: {self.part}" if self.part else self.name


class StudyDesign:
    """Made from study.json and summary.csv."""

    def __init__(self, study: dict[str, Any], summary: pd.DataFrame) -> None:
        self.study = study
        self.config: dict[str, Any] = study["config"]
        layout = study["kind"]
        self.kind = kinds.built_in(layout["name"]) if layout["name"] in kinds.KINDS else Kind
        """A user's kind is not loaded, since reading a folder runs no user's code."""
        self.part: str | None = layout["part"]
        """The column that names a row's part, if the kind has parts."""
        self.dimension_name: str = layout["dimension_name"]
        self.dimension_symbol: str = layout["dimension_symbol"]
        self.metrics = {entry["name"]: Metric(**entry) for entry in layout["metrics"]}
        self.loss = next(iter(self.metrics.values()))
        """The metric in `test_error`, to which baselines and theoretical exponents refer."""

        self.method_entries = list(self._entries("methods", summary["method"].unique()))
        self.methods = [entry.name for entry in self.method_entries]
        self.targets = self._targets(summary)
        self.has_several_parts = any(target.part for target in self.targets.values())

        position = {label: i for i, label in enumerate(self.targets)}
        settings = self.label_parts(summary)[SETTING].drop_duplicates()
        keys = settings.itertuples(index=False, name=None)
        self.setting_keys = sorted(keys, key=lambda key: (position[key[0]], *key[1:]))
        self.settings = pd.MultiIndex.from_tuples(self.setting_keys, names=SETTING)
        self.sizes: Array = self.settings.get_level_values("sample_size").to_numpy()
        self.dimensions: Array = self.settings.get_level_values("dimension").to_numpy()
        kind_has_dimension = self.kind is not Kind and self.kind.dimensions != (1,)
        self.has_dimension = kind_has_dimension or set(self.dimensions) != {1}

    def _entries(self, key: str, labels: Iterable[str]) -> Iterator[TargetOrMethod]:
        """The targets or methods with these labels: in the config's order, and then any others."""
        listed = {entry["label"]: entry for entry in self.config.get(key, [])}
        present = dict.fromkeys(labels)
        for label in listed | present:
            if label in present:
                entry = listed.get(label, {})
                yield TargetOrMethod(label, entry.get("stem", label), entry.get("swept", {}), entry)

    def _targets(self, summary: pd.DataFrame) -> dict[str, TargetOrMethod]:
        targets = list(self._entries("targets", summary["target"].unique()))
        if self.part and summary[self.part].nunique() > 1:
            parts = summary.groupby("target", observed=True)[self.part].unique()
            targets = [replace(t, part=part) for t in targets for part in parts[t.name]]
        return {target.label: target for target in targets}

    def label_parts(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with each row's part added to its target, as in the labels of `targets`.

        In a table without a column for the part, a row is repeated for each part of its target.
        """
        if not self.has_several_parts:
            return table
        labels = pd.DataFrame(
            [(target.name, target.part, target.label) for target in self.targets.values()],
            columns=["target", self.part, "_label"],
        )
        keys = [column for column in ("target", self.part) if column in table]
        table = table.astype(dict.fromkeys(keys, str)).merge(labels, how="left", on=keys)
        return table.assign(target=table["_label"].fillna("")).drop(columns="_label")

    def with_cell_indices(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table from `label_parts` with the columns `CELL`; -1 for what the study lacks."""
        return table.assign(
            setting_index=self.settings.get_indexer(pd.MultiIndex.from_frame(table[SETTING])),
            method_index=pd.Index(self.methods).get_indexer(table["method"]),
        )

    def with_labels(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Rows that have the columns `CELL`, with the setting and method that those stand for."""
        settings = self.settings.to_frame(index=False).iloc[rows["setting_index"]]
        methods = np.array(self.methods, object)[rows["method_index"]]
        return rows.assign(**{name: settings[name].to_numpy() for name in SETTING}, method=methods)

    def to_array(self, rows: pd.DataFrame, column: str) -> Array:
        """By setting and method, a column of rows that have the columns `CELL`; NaN elsewhere."""
        values = np.full(self.shape, np.nan)
        if column in rows:
            settings, methods = rows[CELL].to_numpy(int).T
            values[settings, methods] = rows[column].to_numpy(float)
        return values

    @property
    def shape(self) -> tuple[int, int]:
        """That of an array by setting and method."""
        return len(self.settings), len(self.methods)

    @cached_property
    def sections(self) -> list[ModuleType]:
        """The modules in which the kind says what else to read, to report and to compare."""
        return [import_module(name) for name in self.kind.report.sections]

    @cached_property
    def problems(self) -> dict[tuple[str, int], list[int]]:
        """Each pair of target and dimension, with the indices of its settings."""
        indices: dict[tuple[str, int], list[int]] = {}
        for index, (target, dimension, _) in enumerate(self.setting_keys):
            indices.setdefault((target, dimension), []).append(index)
        return indices

    def metric(self, name: str | None) -> Metric:
        """The metric of this name, or else the one that the config leads with."""
        name = name or self.config["report"]["metric"] or self.loss.name
        return self.metrics[match_name("metric", name, self.metrics)]

    def reference(self, label: str | None) -> int | None:
        """The index of this method, or else of the config's reference if it names one."""
        label = label or self.config["report"]["reference"]
        return self.methods.index(match_name("method", label, self.methods)) if label else None

    def column(self, metric: Metric) -> str:
        """The metric's column in errors.csv."""
        return LOSS if metric == self.loss else metric.name


def match_name(what: str, name: str, choices: Iterable[str]) -> str:
    """The choice that a user means by this name. Letter case counts only if it has to."""
    choices = list(choices)
    if name in choices:
        return name
    matches = [choice for choice in choices if choice.lower() == name.lower()]
    if len(matches) != 1:
        raise InputError(f"this study has no {what} '{name}'; {suggest(name, choices)}")
    return matches[0]
