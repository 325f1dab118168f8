"""Gives footprints to the stored estimates of format 1, so that no network is trained again.

Their keys hold a version of each plug-in's source, which today's keys do not. The old plan has
those versions with the source. Where that is unchanged, planning with them gives the old keys.
"""

import sys
from copy import copy
from dataclasses import replace
from typing import Any

from simstudy.commands.freshness.evidence import codes
from simstudy.commands.freshness.footprints import Role, adoption_key
from simstudy.commands.freshness.survey import Survey
from simstudy.config.catalog import Component
from simstudy.config.resolve import Study
from simstudy.execute.cache import WorkerCache
from simstudy.execute.tasks import Used
from simstudy.plan.model import Plan
from simstudy.plan.planner import make_plan
from simstudy.plugins import libraries, usage
from simstudy.plugins.code import Code
from simstudy.storage.store import Record, Store

_FINGERPRINT = 20
"""The length of a version that rests on a plug-in's own text alone."""


def adoptions(study: Study, survey: Survey, store: Store, old: Plan | None) -> list[Record]:
    """Say of each cell whose estimates these are, as if today's code and data had made them."""
    plan, records, bench = survey.plan, list[Record](), WorkerCache()
    earlier = codes(*old.methods.values(), *(p.component for p in old.problems)) if old else []
    then = make_plan(_with_versions(study, earlier)) if earlier else plan
    for cell, old_cell in zip(plan.cells, then.cells, strict=True):
        key, states = adoption_key(cell.state_key), store.records(old_cell.state_key)
        is_old = any(state.values.get("format") == 1 for state in states) and not store.records(key)
        # In format 1, a method was told nothing of its target.
        if is_old and not bench.target(plan.problems[cell.problem], plan.scoring).target.is_news:
            files: dict[Role, Any] = {
                "target": _files(plan.problems[cell.problem].component),
                "method": _files(plan.methods[cell.method]),
            }
            names = "python", "simstudy", "numpy", "numba"
            parts = survey.parts(Used(files, {name: libraries.version(name) for name in names}))
            name = survey.footprint(parts, False, records)
            records.append(Record(key, {"old": old_cell.state_key, "footprint": name}))
    return records


def _files(component: Component) -> dict[str, dict[usage.Use, str]]:
    return {code.version: usage.uses(code.importer) for code in codes(component)}


def _with_versions(study: Study, earlier: list[Code]) -> Study:
    def restored(component: Component) -> Component:
        code = component.code
        same = (old.version for old in earlier if code and _is_unchanged(old, code))
        parts = [(place, restored(part)) for place, part in component.parts]
        return replace(component, version=next(same, component.version), parts=parts)

    study = copy(study)
    study.targets, study.methods = (
        [replace(entry, component=restored(entry.component)) for entry in entries]
        for entries in (study.targets, study.methods)
    )
    return study


def _is_unchanged(old: Code, new: Code) -> bool:
    if (old.module, old.attribute) != (new.module, new.attribute):
        return False
    if new.is_own:
        same = old.files.items() <= new.files.items() if new.files else old.version in new.version
        return same and len(old.version) == _FINGERPRINT
    library = sys.modules[new.module.partition(".")[0]]
    return old.version.partition("/")[0] == str(getattr(library, "__version__", ""))
