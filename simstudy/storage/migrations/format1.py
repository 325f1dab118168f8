"""Format 1, of version 0.1.0.

There, a record is one fit, under the key CELL/REPLICATE/MEMBER for its estimate and with /SCORING
for its row. All replicates of a target share their test points and pilot samples.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict

from simstudy import kinds
from simstudy.columns import FORMULA, RESERVED, TIMINGS, Layout
from simstudy.files import Json
from simstudy.plan.matching import matching_cells
from simstudy.plan.model import NO_MEMBER, Plan, Snapshot, Unit
from simstudy.storage import dependencies
from simstudy.storage.dependencies import DependencySet
from simstudy.storage.records import (
    KeyedRecord,
    StoredRecord,
    Values,
    block_record,
    runs_of,
    succeeded,
)

_SET = "format-1"
_DIGEST_LENGTH = 32


def study(old: Json) -> Json:
    config = _config(old.get("config", {}))
    return {"kind": _layout(config)} | old | {"config": config, "shares_test_points": True}


def _config(old: Json) -> Json:
    entries = {
        key: [{"stem": entry["label"], "swept": {}} | entry for entry in old[key]]
        for key in ("targets", "methods")
        if key in old
    }
    return old | entries | {"report": old.get("report", {"metric": None, "reference": None})}


def _layout(config: Json) -> Json:
    kind = kinds.built_in(config.get("kind", "density"))
    metrics = [kind.loss, *map(kind.metric, config.get("metrics", []))]
    return asdict(Layout.of(kind, kind.name, metrics))


def plan(old: Json) -> Json:
    kind = old["config"]["kind"]
    problems = [
        truth
        | {"component": _component(truth["component"], kind), "key": truth["facts_key"]}
        | {"parts": [], "baseline_size": old["test_size"]}
        for truth in old["truths"]
    ]
    cells = [
        cell
        | {"problem": cell["truth"], "replicates": old["replicates"]}
        | {"tuning": cell["calibration_key"]}
        for cell in old["cells"]
    ]
    return {
        "config": _config(old["config"]),
        "layout": _layout(old["config"]),
        "scoring": {
            "kind": {"role": "kind", "name": kind, "version": "", "kind": kind},
            "settings": {},
            "test_size": old["test_size"],
            "metrics": old["metrics"],
            "own_metrics": {},
            "shares_test_points": True,
        },
        "precision": None,
        "problems": problems,
        "methods": {label: _component(part, kind) for label, part in old["methods"].items()},
        "cells": cells,
        "format": 1,
    }


def _component(old: Json, kind: str) -> Json:
    options, parts = dict(old["options"]), []
    for option, inner in old["nested"].items():
        if isinstance(inner, list):
            options[option] = [None] * len(inner)
            parts += [[[option, i], _component(item, kind)] for i, item in enumerate(inner)]
        else:
            options[option] = None
            parts.append([[option], _component(inner, kind)])
    is_built_in = ":" not in old["name"]
    return {
        "role": old["kind"] if old["kind"] in ("method", "object") else "truth",
        "name": old["name"],
        "version": old["code"]["version"],
        "kind": kind if is_built_in else "",
        "code": None if is_built_in else old["code"],
        "options": options,
        "parts": parts,
    }


def records(old: list[KeyedRecord], old_plan: Json, current: Plan) -> Iterator[KeyedRecord]:
    """All of them for the folder's own plan; for a later one, the estimates that still hold."""
    dependency_set = DependencySet(Snapshot().id, {"library simstudy": "0.1.0"}).record(_SET)
    yield dependency_set.key, StoredRecord(dependency_set.values | {"at": 0}, b"")
    converted = list(_with_units(old))
    if current.format == 1:
        yield from _with_blocks(converted, old_plan)
    else:
        yield from _estimates(converted, old_plan, current)


def _with_units(old: Iterable[KeyedRecord]) -> Iterator[KeyedRecord]:
    """Move each record's replicate and member from its key to its values."""
    for key, (values, payload) in old:
        cell, replicate, member, scoring = [*key.split("/"), "", "", ""][:4]
        is_combination = len(member) == _DIGEST_LENGTH
        unit = int(replicate or 0), int(member) if member and not is_combination else NO_MEMBER
        if scoring:
            key = f"{cell}/{member}/{scoring}" if is_combination else f"{cell}/{scoring}"
        elif "/" in key:
            key = f"{cell}/state"
        values = values | {"units": runs_of([unit]), "at": values.get("attempt", 0)}
        if "columns" in values:
            values["columns"] = _renamed(values["columns"])
        if succeeded(values):
            values["dependencies"] = [_SET, dependencies.inputs_id({})]
        yield key, StoredRecord(values, payload)


def _renamed(columns: Values) -> Values:
    taken = {*RESERVED, "zero_error"}
    return {
        f"diagnostic_{name}" if name in taken or name.startswith(FORMULA) else name: value
        for name, value in columns.items()
    }


def _with_blocks(converted: list[KeyedRecord], old_plan: Json) -> Iterator[KeyedRecord]:
    """Gather the rows into blocks. They took their `zero_error` from the target's baselines."""
    baselines = {key: r.values["baselines"] for key, r in converted if "baselines" in r.values}
    zero_errors = {
        cell["key"]: baselines.get(old_plan["truths"][cell["truth"]]["facts_key"], {}).get("zero")
        for cell in old_plan["cells"]
    }
    blocks: dict[tuple[str, str], dict[Unit, Values]] = defaultdict(dict)
    for key, (values, payload) in converted:
        if "score_seconds" not in values:
            yield key, StoredRecord(values, payload)
            continue
        member, replicate, _ = values["units"][0]
        row = values["columns"] | {name: values[name] for name in TIMINGS}
        row["zero_error"] = zero_errors.get(key.partition("/")[0])
        blocks[key, values["machine"]][replicate, member] = row
    for (key, machine), rows in blocks.items():
        names = dict.fromkeys(name for row in rows.values() for name in row)
        columns = {name: [row.get(name) for row in rows.values()] for name in names}
        block = block_record(key, list(rows), columns, machine=machine, at=0, dependencies=[_SET])
        yield key, StoredRecord(block.values, block.payload)


def _estimates(
    converted: list[KeyedRecord], old_plan: Json, current: Plan
) -> Iterator[KeyedRecord]:
    """Under today's keys, which differ for plug-ins: the old ones held a digest of their source."""
    matches, new_keys, tuned = matching_cells(old_plan["config"], current), {}, set()
    for cell in old_plan["cells"]:
        truth, key = old_plan["truths"][cell["truth"]], f"{cell['key']}/state"
        match = matches.get(
            (truth["label"], truth["dimension"], cell["sample_size"], cell["method"])
        )
        if match and current.format > 2:
            new_keys[key] = match.state_key
        if cell["calibration_key"]:
            tuned.add(key)
    for key, record in converted:
        # Today, each replicate is tuned on pilot samples of its own.
        is_tuned_otherwise = key in tuned and record.values["units"][0][1] > 0
        if key.endswith("/state") and not is_tuned_otherwise:
            yield new_keys.get(key, key), record
