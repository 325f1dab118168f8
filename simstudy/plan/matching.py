"""Finds the cells of an earlier study in today's plan, from the config that study.json shows.

This runs none of the earlier study's code, so its keys cannot be computed again.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import product
from typing import Any

from simstudy.files import Json
from simstudy.plan.model import Cell, CellLabels, Plan
from simstudy.plan.seeds import digest

_NOT_OF_SCORING = {
    "name",
    "dimensions",
    "sample_sizes",
    "replicates",
    "report",
    "targets",
    "methods",
}


def scoring_differences(earlier: Json, today: Json) -> list[str]:
    """The keys, such as `seed` or `test_size`, whose change alters every row."""
    keys = (earlier.keys() | today.keys()) - _NOT_OF_SCORING
    return sorted(key for key in keys if earlier.get(key) != today.get(key))


def matching_cells(earlier: Json, plan: Plan) -> dict[CellLabels, Cell]:
    """Each earlier cell that has the same fits as one of the plan's, with the plan's keys.

    The number of replicates and of members may differ.
    """
    if any(earlier.get(key) != plan.config[key] for key in ("kind", "seed")):
        return {}
    unkeyed = {cell.method: cell.unkeyed for cell in plan.cells}
    targets = {
        entry["label"]: _alike(entry, earlier["targets"]) for entry in plan.config["targets"]
    }
    methods = {
        entry["label"]: _alike(entry, earlier["methods"], unkeyed[entry["label"]])
        for entry in plan.config["methods"]
    }
    found = {}
    for cell in plan.cells:
        problem = plan.problems[cell.problem]
        for target, method in product(targets[problem.label], methods[cell.method]):
            labels = target["label"], problem.dimension, cell.sample_size, method["label"]
            combination = digest(method["options"]) if cell.members else None
            found[labels] = replace(cell, combination=combination)
    return found


def _alike(entry: Json, others: list[Json], ignored: Collection[str] = ()) -> list[Json]:
    """Two plug-ins may have one name and lie in two folders, so an entry that holds one, at any
    depth, must match in its label too."""

    def identity(one: Json) -> Any:
        options = {key: value for key, value in one["options"].items() if key not in ignored}
        whole = {"name": one["name"], "version": one["version"], "options": options}
        bare = _without_plugin_versions(whole)
        return bare, one["label"] if bare != whole else None

    wanted = identity(entry)
    return [
        other for other in others if other["name"] == entry["name"] and identity(other) == wanted
    ]


def _without_plugin_versions(value: Any) -> Any:
    """A plug-in's version stands for its code, and a change of code is for the user to judge."""
    if isinstance(value, list):
        return [_without_plugin_versions(item) for item in value]
    if not isinstance(value, dict):
        return value
    is_plugin = value.keys() == {"name", "version", "options"} and ":" in str(value["name"])
    kept = value.keys() - {"version"} if is_plugin else value.keys()
    return {key: _without_plugin_versions(value[key]) for key in kept}
