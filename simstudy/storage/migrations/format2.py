"""Format 2, of version 0.2.0.

There, a record names a *footprint*: the digests of the files and libraries that it used, by role.
The plan has the digests that its run had *seen*. A record counted if these agreed; if a *verdict*
had kept it across a change of libraries; or if *witnesses*, digests of samples, showed that an
edited target still gave the same. Those that counted are converted, and the others are left out.
"""

from collections import defaultdict
from collections.abc import Iterator

from simstudy.files import Json
from simstudy.plan.model import Snapshot
from simstudy.plan.seeds import digest
from simstudy.storage import dependencies
from simstudy.storage.dependencies import DependencySet
from simstudy.storage.records import (
    KeyedRecord,
    StoredRecord,
    Values,
    owner_of,
    succeeded,
    units_of,
)

_SET = "format-2"
_ROLES = ("target", "method", "metrics", "libraries")
_NO_PLAN: Json = {"seen": {"digests": {}, "run": ""}, "cells": []}


def plan(old: Json) -> Json:
    problems = [
        problem | {"key": problem["facts_key"], "baseline_size": problem["facts_size"]}
        for problem in old["problems"]
    ]
    cells = [cell | {"tuning": cell["calibration"]} for cell in old["cells"]]
    return old | {"problems": problems, "cells": cells, "snapshot": {"digests": _digests(old)}}


def _digests(old_plan: Json) -> dict[str, str]:
    """An item was its sort, name, folder and importer, joined by NUL."""
    seen = old_plan["seen"]["digests"]
    return {" ".join(item.split("\0")[:2]): then for item, then in seen.items()}


def records(
    old: list[KeyedRecord], old_plan: Json | None, of_format_1: list[KeyedRecord]
) -> Iterator[KeyedRecord]:
    if not old:
        return
    old_plan = old_plan or _NO_PLAN
    old = sorted([*old, *_adopted(old, of_format_1)], key=lambda keyed: keyed[1].values["at"])
    judge = _Judge(old, old_plan)
    snapshot = Snapshot(digests=_digests(old_plan))
    notes = [DependencySet(snapshot.id, {"library simstudy": "0.2.0"}).record(_SET)]
    notes += [dependencies.environment_record(*pair) for pair in judge.environments().items()]
    for note in notes:
        yield note.key, StoredRecord(note.values | {"at": 0}, b"")
    machines = {owner_of(key): r.values["machine"] for key, r in old if "machine" in r.values}
    for key, (values, payload) in old:
        if not succeeded(values):
            yield key, StoredRecord(values, payload)
        elif "units" in values and judge.counts(key, values):
            added: Values = {"dependencies": [_SET, dependencies.inputs_id({})]}
            added["machine"] = machines.get(owner_of(key))
            if key.endswith("/portrait"):
                cell = judge.cells.get(owner := owner_of(key))
                key = f"{owner}/{cell['scoring']}/grid" if cell else f"{owner}/grid"
            yield key, StoredRecord(added | values, payload)


def _adopted(old: list[KeyedRecord], of_format_1: list[KeyedRecord]) -> Iterator[KeyedRecord]:
    """The estimates of format 1 to which a run of format 2 had given a footprint and a new key."""
    adoptions = {r.values["old"]: (key, r) for key, r in old if key.startswith("adopted/")}
    for old_key, (values, payload) in of_format_1:
        if old_key in adoptions:
            key, adoption = adoptions[old_key]
            values = {name: value for name, value in values.items() if name != "dependencies"}
            values["footprint"] = adoption.values["footprint"]
            yield key.removeprefix("adopted/"), StoredRecord(values, payload)


class _Judge:
    """Which records the latest run of format 2 accepted."""

    def __init__(self, old: list[KeyedRecord], old_plan: Json) -> None:
        self.plan, self.run = old_plan, old_plan["seen"]["run"]
        self.seen = dict(old_plan["seen"]["digests"])
        self.cells = {cell["key"]: cell for cell in old_plan["cells"]}
        self.footprints = {r.values["id"]: r.values for key, r in old if key == "footprints"}
        for footprint in self.footprints.values():
            items = {item: then for role in _ROLES for item, then in footprint[role].items()}
            if not footprint["odd"] and not self._changed(items):
                self.seen |= items
        self.verdicts: dict[str, bool] = {}
        self.witnesses: dict[str, dict[int, list[int]]] = defaultdict(dict)
        for key, (values, _) in old:
            if key == "verdicts" and values["odd"] in ("", self.run):
                self.verdicts |= dict.fromkeys(values["cases"], values["kept"])
        for key, (values, _) in old:
            if key.startswith("witness/") and succeeded(values) and self.counts(key, values):
                self.witnesses[key] |= {replicate: pair for replicate, *pair in values["digests"]}

    def environments(self) -> dict[str, dict[str, str]]:
        found = {}
        for libraries in (footprint["libraries"] for footprint in self.footprints.values()):
            releases = (release for text in libraries.values() for release in text.split(", "))
            versions = dict(sorted(release.partition(" ")[::2] for release in releases))
            found[f"v{digest(libraries)[:7]}"] = versions
        return found

    def counts(self, key: str, values: Values) -> bool:
        footprint = self.footprints.get(values.get("footprint", ""))
        if footprint is None or footprint["odd"] == self.run:
            return True
        if self._changed(footprint["method"] | footprint["metrics"]):
            return False
        if self._changed(footprint["target"]) and not self._has_same_samples(key, values):
            return False
        return not self._changed(footprint["libraries"]) or self._was_kept(key, footprint)

    def _changed(self, items: dict[str, str]) -> list[str]:
        return [item for item, then in items.items() if self.seen.get(item, then) != then]

    def _was_kept(self, key: str, footprint: Values) -> bool:
        cell, then = self.cells.get(owner_of(key)), footprint["libraries"]
        subject = f"{cell['key']}/{cell['scoring']}" if cell and not key.endswith("/state") else key
        change = {item: (then[item], self.seen[item]) for item in self._changed(then)}
        return self.verdicts.get(digest(subject, footprint["method"], change)[:16], False)

    def _has_same_samples(self, key: str, values: Values) -> bool:
        cell = self.cells.get(owner_of(key))
        if cell is None or "witness" not in values:
            return False
        target = self.plan["problems"][cell["problem"]]["facts_key"]
        setting = f"{target}/{cell['sample_size']}/{cell['calibration']}/{cell['scoring']}"
        known, replicates = self.witnesses[f"witness/{setting}"], units_of(values)[:, 0].tolist()
        if not known.keys() >= set(replicates):
            return False
        which = 0 if key.endswith("/state") else 1  # of the sample, or of it and the test points
        return bool(sum(known[r][which] for r in replicates) % 2**64 == values["witness"])
