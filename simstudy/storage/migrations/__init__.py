"""Converts what earlier formats stored into today's form, when a folder is opened.

Packs are never rewritten: their records are converted in memory, for which the store keeps the last
plan of each format.
"""

import json
from pathlib import Path
from typing import Any

from simstudy import files
from simstudy.files import Json
from simstudy.plan.model import Plan
from simstudy.storage.migrations import format1, format2
from simstudy.storage.store import Store


def study(content: Json) -> Json:
    """Convert the content of study.json."""
    number = content.get("format", 1)
    if number in (1, 2):
        content = content | {"booleans": ["False", "True"]}  # as its tables spell them
    return format1.study(content) if number == 1 else content


def receipt(content: Json) -> Json:
    """Convert the content of store/tables.json."""
    return {"tables": {"errors.csv": content.get("errors", [])}} | content


def plan(content: Json) -> Json:
    """Convert the content of store/plan.json."""
    convert = {1: format1.plan, 2: format2.plan}.get(_format_of_plan(content))
    return convert(content) if convert else content


def convert_records(store: Store, private: Path, current: Plan) -> None:
    """Give a store the records of its older packs. `private` is the folder `store/`."""
    old_plans = _old_plans(private) if store.older else {}
    of_format_1 = []
    if 1 in old_plans:
        of_format_1 = list(format1.records(store.older[1], old_plans[1], current))
    of_format_2 = format2.records(store.older[2], old_plans.get(2), of_format_1)
    if current.format == 2:  # which used the estimates of format 1 only as it had adopted them
        of_format_1 = []
    for key, record in [*of_format_1, *of_format_2]:
        store.insert(key, record)


def keep_old_plans(private: Path, destination: Path) -> None:
    """Save the plans that older packs need, without the users' source that they held."""
    for number, content in _old_plans(private).items():
        text = json.dumps(_without_source(content))
        files.update(destination / f"plan-of-format-{number}.json", text.encode())


def _old_plans(private: Path) -> dict[int, Json]:
    paths = [*sorted(private.glob("plan-of-format-*.json")), private / "plan.json"]
    plans = {_format_of_plan(content): content for content in map(files.read_json, paths)}
    return {number: plans[number] for number in (1, 2) if number in plans}


def _format_of_plan(content: Json) -> int:
    """1 or 2 for a plan in the shape of that format, and otherwise 0."""
    return 1 if "truths" in content else 2 if "seen" in content else 0


def _without_source(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_source(item) for item in value]
    if not isinstance(value, dict):
        return value
    dropped = "files" if "attribute" in value else None
    return {key: _without_source(item) for key, item in value.items() if key != dropped}
