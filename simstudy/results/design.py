"""What a study compares, in the user's order and words: from study.json and summary.csv."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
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
from simstudy.report import text


@dataclass(frozen=True)
class Labelled:
    """A target or a method."""

    name: str
    """Its label in the config and the tables."""
    stem: str
    """That label without the sweep."""
    swept: Mapping[str, Any] = field(default_factory=dict)
    plugin: bool = False
    """Whether it runs code that is not simstudy's."""
    part: str = ""
    """Which of the study's several parts, such as estimands, this target stands for."""

    @property
    def label(self) -> str:
        return f"{self.name}: {self.part}" if self.part else self.name


class Design:
    """Arrays are indexed by the places in `settings` and `methods`. A part is its own target."""

    def __init__(self, study: dict[str, Any], summary: pd.DataFrame) -> None:
        self.study = study
        self.config: dict[str, Any] = study["config"]
        described = study["kind"]
        self.kind = kinds.built_in(described["name"]) if described["name"] in kinds.KINDS else Kind
        self.part: str | None = described["part"]
        self.dimension_name: str = described["dimension_name"]
        self.dimension_symbol: str = described["dimension_symbol"]
        self.metrics = {entry["name"]: Metric(**entry) for entry in described["metrics"]}
        self.loss = next(iter(self.metrics.values()))
        """What `test_error` holds, to which baselines and exponents refer."""

        self.method_entries = list(self._entries("methods", summary["method"].unique()))
        self.methods = [entry.name for entry in self.method_entries]
        self.targets = self._targets(summary)
        place = {label: i for i, label in enumerate(self.targets)}
        self._several_parts = any(target.part for target in self.targets.values())
        keys = self.by_part(summary)[SETTING].drop_duplicates().itertuples(index=False, name=None)
        self.setting_keys = sorted(keys, key=lambda key: (place[key[0]], *key[1:]))
        self.settings = pd.MultiIndex.from_tuples(self.setting_keys, names=SETTING)
        self.sizes: Array = self.settings.get_level_values("sample_size").to_numpy()
        self.dimensions: Array = self.settings.get_level_values("dimension").to_numpy()
        self.has_dimension = set(self.dimensions) != {1} or (
            self.kind is not Kind and self.kind.dimensions != (1,)
        )

    def _entries(self, key: str, present: Iterable[str]) -> Iterable[Labelled]:
        listed = {entry["label"]: entry for entry in self.config.get(key, [])}
        present = dict.fromkeys(present)
        for label in filter(present.__contains__, listed | present):
            entry = listed.get(label, {})
            plugin = names_code([entry.get("name"), entry.get("options")])
            yield Labelled(label, entry.get("stem", label), entry.get("swept", {}), plugin)

    def _targets(self, summary: pd.DataFrame) -> dict[str, Labelled]:
        targets = list(self._entries("targets", summary["target"].unique()))
        if self.part and summary[self.part].nunique() > 1:
            parts = summary.groupby("target", observed=True)[self.part].unique()
            targets = [replace(t, part=part) for t in targets for part in parts[t.name]]
        return {target.label: target for target in targets}

    def by_part(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table with the labels of `targets`. A row of a whole target holds for each part."""
        if not self._several_parts:
            return table
        known = pd.DataFrame(
            [(t.name, t.part, t.label) for t in self.targets.values()],
            columns=["target", self.part, "_label"],
        )
        on = known.columns[:2].intersection(table.columns).tolist()
        table = table.astype(dict.fromkeys(on, str)).merge(known, how="left", on=on)
        return table.assign(target=table["_label"].fillna("")).drop(columns="_label")

    def places(self, table: pd.DataFrame) -> tuple[Array, Array]:
        """The places of each row's setting and method; -1 for one that the study lacks."""
        columns = [*SETTING, "method", *[self.part] * self._several_parts]
        groups = table.groupby(columns, observed=True, dropna=False, sort=False).ngroup().to_numpy()
        cells = self.by_part(table[columns].iloc[np.unique(groups, return_index=True)[1]])
        return (
            self.settings.get_indexer(pd.MultiIndex.from_frame(cells[SETTING]))[groups],
            pd.Index(self.methods).get_indexer(cells["method"])[groups],
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.settings), len(self.methods)

    @cached_property
    def sections(self) -> list[ModuleType]:
        return [import_module(name) for name in self.kind.report.sections]

    @cached_property
    def problems(self) -> dict[tuple[str, int], list[int]]:
        """The places in `settings` of each pair of target and dimension."""
        places: dict[tuple[str, int], list[int]] = {}
        for i, (target, dimension, _) in enumerate(self.setting_keys):
            places.setdefault((target, dimension), []).append(i)
        return places

    def metric(self, name: str | None) -> Metric:
        """The metric of this name, or else the one that the config leads with."""
        name = name or self.config["report"]["metric"] or self.loss.name
        return self.metrics[choose("metric", name, self.metrics)]

    def reference(self, label: str | None) -> int | None:
        """The place of this method, or else of the config's reference if it names one."""
        label = label or self.config["report"]["reference"]
        return self.methods.index(choose("method", label, self.methods)) if label else None

    def column(self, metric: Metric) -> str:
        return LOSS if metric == self.loss else metric.name

    def name_of(self, key: tuple[Any, ...]) -> str:
        """A target and dimension, and perhaps a sample size, in words."""
        words = [key[0], *[f"{self.dimension_symbol} = {key[1]}"] * self.has_dimension]
        return ", ".join([*words, *(f"n = {size}" for size in key[2:])])

    @cached_property
    def headers(self) -> tuple[list[str], str]:
        """The methods as short headers, without the names of swept options, and their key."""
        short = [
            " ".join([m.stem, *map(text.inline, m.swept.values())]) for m in self.method_entries
        ]
        if len(set(short)) < len(short):
            return self.methods, ""
        keys = {
            f" {m.stem} is followed by its {text.listing(list(m.swept))}.": None
            for m in self.method_entries
            if m.swept
        }
        return short, "".join(keys)


def choose(what: str, name: str, choices: Iterable[str]) -> str:
    """The choice of this name, in any letter case unless one matches exactly."""
    choices = list(choices)
    alike = [name] if name in choices else [c for c in choices if c.lower() == name.lower()]
    if len(alike) != 1:
        raise InputError(f"this study has no {what} '{name}'; {suggest(name, choices)}")
    return alike[0]


def names_code(value: Any) -> bool:
    """Whether part of a config holds a name such as file.py:Class or package:Class."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list):
        return any(map(names_code, value))
    return isinstance(value, str) and bool(re.search(r"\w:[^\W\d][\w.<>]*$", value))
