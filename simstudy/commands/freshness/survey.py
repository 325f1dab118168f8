"""The driver's view of the code and data of a study: at the start, and as results come in."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from simstudy.commands.freshness.evidence import codes
from simstudy.commands.freshness.footprints import (
    FOOTPRINTS,
    ROLES,
    VERDICTS,
    Item,
    Judge,
    titles,
    versions_name,
)
from simstudy.config.catalog import Component
from simstudy.execute.tasks import Results, Task, Used
from simstudy.plan.model import Plan, Seen
from simstudy.plan.seeds import digest
from simstudy.plugins import imports, libraries, usage
from simstudy.plugins.code import Code
from simstudy.plugins.usage import ABSENT, Use
from simstudy.storage.store import Record, Store, Values, succeeded


def plan_codes(plan: Plan) -> dict[str, Code]:
    """The plug-ins of a study, by their versions."""
    named = [plan.scoring.kind, *plan.scoring.own_metrics.values(), *plan.methods.values()]
    found = codes(*named, *(problem.component for problem in plan.problems))
    return {code.version: code for code in found}


def items(base: str, owner: str, uses: dict[Use, str]) -> dict[str, str]:
    """Name uses so that a project can move: from the config's folder, `base`."""
    found: dict[str, str] = {}
    for (what, folder, name), then in uses.items():
        folders = [folder]
        if Path(folder).is_absolute():
            way = os.path.relpath(folder, base)
            # Code may reach data elsewhere from its own file, or by a full path. Both must hold.
            outside = way.split("/")[0] == ".."
            folders = [f"={way}"] * (not outside or what != "module") + folders * outside
        importer = owner if what in ("module", "import") else ""
        found |= {str(Item(what, name, place, importer)): then for place in folders}
    return found


def use_of(base: str, item: Item) -> Use:
    folder = item.folder
    return Use(
        item.what,
        os.path.normpath(f"{base}/{folder[1:]}") if folder[:1] == "=" else folder,
        item.name,
    )


class Survey:
    """Takes the digests of all that stored work has used, and gives new work its footprints."""

    def __init__(self, plan: Plan, base: Path, store: Store) -> None:
        libraries.forget()
        self.base, self._codes = str(base.resolve()), plan_codes(plan)
        self.notes: list[str] = []
        self.unsteady = ""
        """Names what has changed during the run, whose results must then stop."""
        self._store, self._footprints = store, dict[str, Values]()
        self._read_footprints()
        self._first: dict[str, str] = {}
        """What the workers of this run met first."""
        self._seen: dict[str, str] = {}
        for version, code in self._codes.items():
            self._seen |= items(self.base, version, usage.uses(code.importer))
        digests = dict(self._seen)
        for footprint in self._footprints.values():
            for text, then in (pair for role in ROLES for pair in footprint[role].items()):
                if Item.of(text).owner in ("", *self._codes) and self._present(text) != then:
                    digests[text] = self._seen[text]
        odd = [v["id"] for key in (FOOTPRINTS, VERDICTS) for v, _ in store.records(key) if v["odd"]]
        seen = Seen(self.base, dict(sorted(digests.items())), digest(sorted({*odd})))
        self.plan = replace(plan, seen=seen)

    def _read_footprints(self) -> None:
        self._footprints |= {values["id"]: values for values, _ in self._store.records(FOOTPRINTS)}

    def _present(self, text: str) -> str:
        if text not in self._seen:
            self._seen[text] = self._now(Item.of(text))
        return self._seen[text]

    def _now(self, item: Item) -> str:
        if item.what == "library":
            return libraries.version(item.name)
        code = self._codes.get(item.owner)
        return imports.now(use_of(self.base, item), code.importer if code else None)

    def stamp(self, task: Task, results: Results) -> list[Record]:
        """Name their footprints in some results, and add those that are new."""
        if results.used is None:
            return results.records
        inputs = [*task.calibrations.values(), *(r.values for r in task.states.values() if r)]
        if not (names := {values["footprint"] for values in inputs}) <= self._footprints.keys():
            self._read_footprints()  # another shard has written them
        parts = self.parts(results.used, names)
        odd = self.is_odd(parts)
        if self.unsteady:
            return []
        stamped: list[Record] = []
        for record in results.records:
            if succeeded(record.values):
                is_row = "names" in record.values
                name = self.footprint(parts if is_row else parts | {"metrics": {}}, odd, stamped)
                versions = {"versions": versions_name(parts["libraries"])} if is_row else {}
                record = record._replace(values=record.values | {"footprint": name} | versions)
            stamped.append(record)
        return stamped

    def parts(self, used: Used, inputs: Iterable[str] = ()) -> Values:
        """`inputs` are the footprints of stored work on which this builds, and so depends on."""
        parts: Values = {role: {} for role in ROLES}
        parts["libraries"] = {str(Item("library", n)): v for n, v in used.libraries.items()}
        for role, owners in used.files.items():
            for name in inputs:
                parts[role] |= {text: self._present(text) for text in self._footprints[name][role]}
            for owner, uses in owners.items():
                parts[role] |= items(self.base, owner, uses)
        return parts

    def footprint(self, parts: Values, odd: bool, records: list[Record]) -> str:
        """Give its name, and add its record to `records` unless the store has it."""
        values = parts | {"odd": self.plan.seen.run if odd else ""}
        if (name := digest(values)[:16]) not in self._footprints:
            self._footprints[name] = values
            records.append(Record(FOOTPRINTS, values | {"id": name}))
        return name

    def is_foreign(self, record: Record) -> bool:
        return bool(self._footprints.get(record.values.get("footprint", ""), {}).get("odd"))

    def is_odd(self, parts: Values) -> bool:
        """Whether a worker's machine differs from this one. Such work counts for this run only."""
        odd = False
        for text, then in (pair for role in ROLES for pair in parts[role].items()):
            item, differs = Item.of(text), self._present(text) != then
            odd |= differs
            if item.what == "library":
                note = f"a worker has {then}, and this machine {self._seen[text] or 'none'}"
                self.notes += [note] if differs and note not in self.notes else []
            elif self._first.setdefault(text, then) != then or (
                differs and self._is_edit(item, then)
            ):
                self.unsteady = self.unsteady or item.title
        return odd

    def _is_edit(self, item: Item, then: str) -> bool:
        """Not if a worker has what this machine lacks, or its import finds another file."""
        here = imports.now(use_of(self.base, item), None)
        return ABSENT not in (then, here) and here == self._now(item)


def changed_since(judge: Judge, *components: Component) -> str:
    """Name what these have used in this process that was different in the study."""
    found: dict[str, str] = {}
    for code in codes(*components):
        found |= items(judge.plan.seen.base, code.version, usage.uses(code.importer))
    return titles(text for text, now in found.items() if judge.seen.get(text, now) != now)
