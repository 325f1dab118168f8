"""The rows of errors.csv that the page holds, and the parts of the commands that replay them."""

import shlex
from collections.abc import Iterable
from typing import Any

import numpy as np

from simstudy.report import text
from simstudy.report.figures.scales import thinned
from simstudy.results.analysis import Analysis
from simstudy.results.design import names_code
from simstudy.results.reading import CELL

_ROWS = 6000
"""About how many it holds, beyond those that a point or an entry leads to."""
_ROWS_OF_A_CELL = 100


def _option(name: str, label: str) -> str:
    return f"--{name}{'=' if label.startswith('-') else ' '}{shlex.quote(label)}"


def for_page(analysis: Analysis, linked: Iterable[int]) -> dict[str, Any]:
    """The linked rows, and others of their settings and methods: failures, extremes and between."""
    results, losses = analysis.results, analysis.risks.losses
    errors, links = results.errors, np.unique(np.fromiter(linked, int))
    cells = np.unique(errors[CELL].iloc[links].to_numpy(), axis=0).tolist()
    each = int(np.clip(_ROWS // max(len(cells), 1), 2, _ROWS_OF_A_CELL))
    ok, failed = ((errors["status"] == status).to_numpy() for status in ("ok", "failed"))
    chosen, counts = [links], {}
    for s, m in cells:
        rows = results.rows_of(s, m)
        counts[f"{s},{m}"], scored = len(rows), rows[ok[rows]]
        chosen += [scored[thinned(losses[scored], each)], rows[failed[rows]][:each]]
    shown = errors.iloc[np.unique(np.concatenate(chosen))]
    note = shown["message"].astype(object).fillna(shown["warnings"].astype(object)).fillna("")
    states = (
        shown["status"]
        .astype(object)
        .mask(shown["selected"] & shown["network"].notna(), "selected")
    )
    notes: dict[tuple[str, str], int] = {}
    grouped: dict[str, list[Any]] = {cell: [count] for cell, count in counts.items()}
    columns = (shown[name].tolist() for name in [*CELL, "replicate", "network"])
    for row, s, m, replicate, network, *state in zip(
        shown.index.tolist(), *columns, states, note, strict=True
    ):
        grouped[f"{s},{m}"].append(
            [
                row,
                replicate,
                -1 if np.isnan(network) else int(network),
                text.number(losses[row], 4),
                notes.setdefault(tuple(state), len(notes)),
            ]
        )
    own_code = names_code([results.config.get("kind"), results.config.get("metrics", [])])
    settings = {}
    for s in sorted({s for s, _ in cells}):
        label, dimension, size = key = results.setting_keys[s]
        target = results.targets[label]
        options = f"{_option('target', target.name)} --dimension {dimension} --sample-size {size}"
        settings[s] = [results.name_of(key), options, own_code or target.plugin]
    return {
        "settings": settings,
        "methods": [[m.name, _option("method", m.name), m.plugin] for m in results.method_entries],
        "notes": [[status, text.one_line(message, 300)] for status, message in notes],
        "cells": grouped,
    }
