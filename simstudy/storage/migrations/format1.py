"""Reads the plan and packs of a folder of format 1 in today's terms, and changes no file.

There, a record is one fit, under the key CELL/REPLICATE/MEMBER for its state and with /SCORING for
its row, and all replicates of a target share their test points and calibration.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from simstudy.columns import RESERVED, Layout
from simstudy.plan.model import NO_MEMBER
from simstudy.storage.description import complete_config
from simstudy.storage.store import Stored, Values, encode_columns, runs_of, succeeded

_TIMINGS = ("fit_seconds", "score_seconds")


def plan(old: dict[str, Any]) -> dict[str, Any]:
    config, kind = old["config"], old["config"]["kind"]

    def component(part: dict[str, Any]) -> dict[str, Any]:
        code, options, parts = part["code"], dict(part["options"]), []
        for option, inner in part["nested"].items():
            several = isinstance(inner, list)
            options[option] = [None] * len(inner) if several else None
            for index, item in enumerate(inner if several else [inner]):
                parts.append([[option, index] if several else [option], component(item)])
        built_in = ":" not in part["name"]
        return {
            "role": part["kind"] if part["kind"] in ("method", "object") else "truth",
            "name": part["name"],
            "version": code["version"],
            "kind": kind if built_in else "",
            "code": None if built_in else code,
            "options": options,
            "parts": parts,
        }

    return {
        "config": complete_config(config),
        "layout": asdict(Layout.of_format_1(config)),
        "scoring": {
            "kind": {"role": "kind", "name": kind, "version": "", "kind": kind},
            "settings": {},
            "test_size": old["test_size"],
            "metrics": old["metrics"],
            "own_metrics": {},
            "shared": True,
        },
        "precision": None,
        "problems": [
            truth
            | {"component": component(truth["component"]), "parts": []}
            | {"facts_size": old["test_size"]}
            for truth in old["truths"]
        ],
        "methods": {label: component(part) for label, part in old["methods"].items()},
        "cells": [
            cell
            | {"problem": cell["truth"], "replicates": old["replicates"]}
            | {"calibration": cell["calibration_key"]}
            for cell in old["cells"]
        ],
        "format": 1,
    }


def records(old: Iterable[tuple[str, Stored]]) -> Iterator[tuple[str, Stored]]:
    """Gather a pack's rows into blocks, and give its other records their units."""
    blocks: dict[tuple[str, str], list[tuple[tuple[int, int], Values]]] = defaultdict(list)
    for key, (values, payload) in old:
        cell, replicate, member, scoring = [*key.split("/"), "", "", ""][:4]
        unit = int(replicate or 0), int(member) if len(member) in range(1, 32) else NO_MEMBER
        marks = {"units": runs_of([unit]), "at": values.get("attempt", 0), "format": 1}
        if scoring:
            key = "/".join([cell, *[member] * (len(member) == 32), scoring])
        elif "/" in key:
            key, values = f"{cell}/state", values | {"columns": _renamed(values["columns"])}
        if scoring and succeeded(values):
            blocks[key, values["machine"]].append((unit, values))
        else:
            yield key, Stored(values | marks, payload)
    for (key, machine), fits in blocks.items():
        rows = [_renamed(fit["columns"]) | {t: fit[t] for t in _TIMINGS} for _, fit in fits]
        names = list(dict.fromkeys(name for row in rows for name in row))
        values = {"units": runs_of([unit for unit, _ in fits]), "at": 0, "format": 1}
        columns = {name: [row.get(name) for row in rows] for name in names}
        yield key, Stored(values | {"machine": machine, "names": names}, encode_columns(columns))


def _renamed(columns: Values) -> Values:
    return {
        f"diagnostic_{name}" if name in {*RESERVED, "zero_error"} or name[:1] in "=+-@" else name: x
        for name, x in columns.items()
    }
