"""The rows of errors.csv that the page holds, and the parts of the commands that replay them.

templates/rows.js shows them when a reader selects a plotted point or a cell of a table.
"""

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from simstudy.columns import MEMBER
from simstudy.contracts import Array
from simstudy.report import text
from simstudy.report.figures.scales import thin_by_rank
from simstudy.report.labels import setting_name
from simstudy.results.analysis import Analysis
from simstudy.results.design import CELL, TargetOrMethod
from simstudy.results.reading import Results

_TOTAL_ROWS = 6000
"""About how many rows the page holds, beyond the linked ones."""
_MAX_ROWS_PER_CELL = 100


def page_data(analysis: Analysis, linked_rows: Iterable[int]) -> dict[str, Any]:
    """What the page's script needs to show these rows, among others of their cells.

    `cells` maps "setting,method" to the cell's number of rows, followed by the rows held. Each is
    its row number, replicate, member (-1 for none), loss, and the index of its entry in `notes`.
    """
    results = analysis.results
    linked = np.unique(np.fromiter(linked_rows, int))
    cells = np.unique(results.errors[CELL].iloc[linked].to_numpy(), axis=0).tolist()
    shown = results.errors.iloc[np.union1d(linked, _sample_rows(analysis, cells))]
    messages = shown["message"].astype(object).fillna(shown["warnings"].astype(object)).fillna("")
    is_selected_member = shown["selected"] & shown[MEMBER].notna()
    statuses = shown["status"].astype(object).mask(is_selected_member, "selected")

    notes: dict[tuple[str, str], int] = {}
    by_cell: dict[str, list[Any]] = {f"{s},{m}": [len(results.rows_of(s, m))] for s, m in cells}
    keys = shown[[*CELL, "replicate", MEMBER]].fillna(-1).to_numpy(int).tolist()
    for row, key, status, message in zip(
        shown.index.tolist(), keys, statuses, messages, strict=True
    ):
        setting, method, replicate, member = key
        note = notes.setdefault((status, message), len(notes))
        loss = text.number(analysis.risks.losses[row], 4)
        by_cell[f"{setting},{method}"].append([row, replicate, member, loss, note])
    return {
        "settings": {s: _setting_data(results, s) for s in sorted({s for s, _ in cells})},
        "methods": [
            [method.name, _option("method", method.name), _is_plugin(method)]
            for method in results.method_entries
        ],
        "notes": [[status, text.one_line(message, 300)] for status, message in notes],
        "cells": by_cell,
    }


def _sample_rows(analysis: Analysis, cells: list[list[int]]) -> Array:
    """Some rows of each cell: its first failures, its extreme losses and ranks between them."""
    results, losses = analysis.results, analysis.risks.losses
    limit = int(np.clip(_TOTAL_ROWS // max(len(cells), 1), 2, _MAX_ROWS_PER_CELL))
    is_ok = (results.errors["status"] == "ok").to_numpy()
    has_failed = (results.errors["status"] == "failed").to_numpy()
    chosen = [np.empty(0, int)]
    for setting, method in cells:
        rows = results.rows_of(setting, method)
        scored, failed = rows[is_ok[rows]], rows[has_failed[rows]]
        chosen += [scored[thin_by_rank(losses[scored], limit)], failed[:limit]]
    return np.concatenate(chosen)


def _setting_data(results: Results, setting: int) -> list[Any]:
    """Its name, its options for `simstudy replay`, and whether that needs `--trust-code`."""
    label, dimension, size = key = results.setting_keys[setting]
    target = results.targets[label]
    options = f"{_option('target', target.name)} --dimension {dimension} --sample-size {size}"
    study_has_code = _names_code([results.config.get("kind"), results.config.get("metrics", [])])
    return [setting_name(results, key), options, study_has_code or _is_plugin(target)]


def _option(name: str, label: str) -> str:
    separator = "=" if label.startswith("-") else " "
    return f"--{name}{separator}{shlex.quote(label)}"


def _is_plugin(entry: TargetOrMethod) -> bool:
    return _names_code([entry.definition.get("name"), entry.definition.get("options")])


def _names_code(value: Any) -> bool:
    """Whether part of a config holds a name such as file.py:Class or package:Class."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list):
        return any(map(_names_code, value))
    return isinstance(value, str) and bool(re.search(r"\w:[^\W\d][\w.<>]*$", value))
