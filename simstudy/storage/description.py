"""study.json, which describes an output folder's study and where its rows come from."""

import json
import math
import os
import platform
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import numpy as np

from simstudy import machine
from simstudy.columns import SETTING
from simstudy.errors import InputError
from simstudy.files import Json
from simstudy.plan.model import Cell, Plan
from simstudy.plugins.digests import ABSENT
from simstudy.storage import dependencies, migrations
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import runs_of, units_of

NAME = "study.json"
_LIBRARIES = ["simstudy", "numpy", "scipy", "numba", "scikit-learn", "tensorflow", "tf-keras"]
_LIBRARIES += ["tensorflow-model-optimization", "pyvinecopulib"]


def read_study(folder: Path) -> Json:
    """Read study.json, in today's shape whatever its format."""
    path = folder / NAME
    try:
        study = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    lists: Json = {key: [] for key in ("dependencies", "kept", "not_reproducible", "imprecise")}
    return (
        lists
        | {"environments": {}, "shares_test_points": False, "booleans": ["FALSE", "TRUE"]}
        | migrations.study(study)
    )


def of_plan(plan: Plan) -> Json:
    """What is known before any work: the study, and this machine's versions and hardware."""
    hardware = {
        "processor": machine.processor(),
        "cpus": os.cpu_count(),
        "memory_gib": round(machine.memory() / 2**30, 1),
        "system": f"{platform.system()} {platform.machine()}",
    }
    study = {"format": plan.format, "config": plan.config, "kind": asdict(plan.layout)}
    return study | {"versions": versions(), "hardware": hardware}


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found


def of_results(index: ResultIndex) -> Json:
    """What is known once there are rows."""
    plan = index.plan
    everything = dependencies.union(index.dependency_sets(plan.cells))
    found: Json = {
        "environments": _environments(index),
        "libraries": dict(sorted(everything.named("library").items())),
        "dependencies": _dependencies(index),
        "kept": list(_kept(index)),
        "not_reproducible": _not_reproducible(index),
        "imprecise": list(_imprecise(index)),
    }
    uses_files = found["dependencies"] or any(code.path for code in plan.plugins)
    if uses_files and plan.snapshot.working_directory:
        directory = plan.snapshot.working_directory
        found["project"] = {
            "working_directory": os.path.relpath(directory, plan.snapshot.output_folder),
            "config_folder": os.path.relpath(plan.snapshot.config_folder, directory),
            "import_path": sorted(everything.import_path),
        }
    return found


def dependencies_of(study: Json, target: str | None = None, method: str | None = None) -> Json:
    """The digests of the files and inputs that the rows depend on: all, or those of two labels."""
    return {
        item: digest
        for group in study["dependencies"]
        if target is None or (target in group["targets"] and method in group["methods"])
        for item, digest in group["digests"].items()
    }


def _environments(index: ResultIndex) -> Json:
    """The library versions under which the rows were made, by their names in timings.csv."""
    used = {b.values.get("versions") for cell in index.plan.cells for b in index.blocks(cell)}
    stored = (values for values, _ in index.store.records(dependencies.ENVIRONMENTS))
    known = {values["name"]: values["versions"] for values in stored}
    return {name: known[name] for name in sorted(known) if name in used}


def _dependencies(index: ResultIndex) -> list[Json]:
    """Groups of targets and methods, each with the digests of the files and inputs of its rows."""
    cells: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in index.plan.cells:
        cells[index.plan.problems[cell.problem].label, cell.method].append(cell)
    groups: dict[str, Json] = {}
    for (target, method), own in sorted(cells.items()):
        joined = dependencies.union(index.dependency_sets(own))
        inputs = joined.named("input")
        digests = {dependencies.input_item(pattern): then for pattern, then in inputs.items()}
        for name, then in sorted(joined.named("file").items()):
            if then != ABSENT and f"file {name}" not in joined.generated:
                digests[f"file {name}"] = then
        if digests:
            empty = {"targets": [], "methods": [], "digests": digests}
            group = groups.setdefault(json.dumps(digests), empty)
            group["targets"] = sorted({*group["targets"], target})
            group["methods"] = sorted({*group["methods"], method})
    return list(groups.values())


def _kept(index: ResultIndex) -> Iterator[Json]:
    """Each cell with rows that count only by the user's `--keep`."""
    for cell in index.plan.cells:
        blocks = [(b, index.validator.kept_changes(cell.key, b)) for b in index.blocks(cell)]
        if not any(changes for _, changes in blocks):
            continue
        is_kept = np.zeros((index.replicates(cell), cell.rows), bool)
        for block, changes in reversed(blocks):  # the first block that has a fit is the one in use
            units = units_of(block.values)
            inside = (units[:, 0] < len(is_kept)) & (units[:, 1] < cell.width)
            is_kept[*units[inside].T] = bool(changes)
        if is_kept.any():
            runs = runs_of(np.argwhere(is_kept.any(axis=1, keepdims=True)))
            yield index.plan.labels(cell) | {
                "fits": int(is_kept.sum()),
                "replicates": [[first, stop] for _, first, stop in runs],
                "changes": sorted({change for _, changes in blocks for change in changes}),
            }


def _not_reproducible(index: ResultIndex) -> list[Json]:
    found = index.not_reproducible()
    return [{"method": method, "columns": sorted(found[method])} for method in sorted(found)]


def _imprecise(index: ResultIndex) -> Iterator[Json]:
    """The settings that stopped at the most replicates, short of the precision."""
    plan = index.plan
    if plan.precision is None:
        return
    for first, *_ in plan.settings.values():
        last = index.round(first)
        if (
            last.measured_at == plan.precision.most
            and not last.precision <= plan.precision.precision
        ):
            reached = last.precision if math.isfinite(last.precision) else None
            setting = {key: plan.labels(first)[key] for key in SETTING}
            yield setting | {"replicates": last.replicates, "precision": reached}
