"""What stored work depends on: files, libraries and declared inputs, each with its digest.

Keys hold the config's values only. Everything else that went into a record is in the *dependency
sets* that it names: one for each list of files that its worker has read, and one for its `inputs`.
A set holds digests and never content. Its items are text: "file data/x.csv", with the path from the
config's folder; "library numpy"; and "input $SEED".
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from simstudy.plan.model import STATE_SUFFIX, Plan
from simstudy.plan.seeds import digest
from simstudy.plugins import digests, libraries
from simstudy.plugins.reads import CHANGED, FileList
from simstudy.storage.records import Record, Values
from simstudy.storage.store import Store

SETS, ENVIRONMENTS = "dependencies", "environments"
"""Keys in the store."""
_INPUTS_PREFIX = "inputs-"


@dataclass
class DependencySet:
    snapshot: str
    """The id of the snapshot of the run that made it."""
    digests: dict[str, str] = field(default_factory=dict)
    generated: set[str] = field(default_factory=set)
    """The items for files that the run itself wrote."""
    import_path: set[str] = field(default_factory=set)

    def named(self, sort: str) -> dict[str, str]:
        """The digests of its files, libraries or inputs, by name."""
        items = ((item.partition(" "), found) for item, found in self.digests.items())
        return {name: found for (its_sort, _, name), found in items if its_sort == sort}

    def record(self, set_id: str, stored: "DependencySet | None" = None) -> Record:
        """A record of this set, or of how it differs from the version that is stored."""
        before = stored.digests if stored else {}
        changed = dict(sorted(self.digests.items() - before.items()))
        values: Values = {"id": set_id, "snapshot": self.snapshot, "digests": changed}
        values["removed"] = sorted(before.keys() - self.digests.keys())
        values["generated"] = sorted(self.generated - (stored.generated if stored else set()))
        values["import_path"] = sorted(self.import_path)
        return Record(SETS, values)


def read_sets(store: Store) -> dict[str, DependencySet]:
    sets: dict[str, DependencySet] = {}
    for values, _ in store.records(SETS):
        found = sets.setdefault(values["id"], DependencySet(values["snapshot"]))
        found.digests |= values["digests"]
        found.generated.update(values["generated"])
        found.import_path.update(values["import_path"])
        for item in values["removed"]:
            found.digests.pop(item, None)
    return sets


def union(sets: Iterable[DependencySet]) -> DependencySet:
    joined = DependencySet("")
    for one in sets:
        joined.digests |= one.digests
        joined.generated |= one.generated
        joined.import_path |= one.import_path
    return joined


def conflicts(
    sets: Sequence[DependencySet], sorts: tuple[str, ...] = ("file", "library", "input")
) -> set[str]:
    """The items of these sorts that the sets have in two versions.

    Workers may each generate a file in their own version, so that alone is no conflict.
    """
    found = {item: then for one in sets for item, then in one.digests.items() - _generated(one)}
    return {
        item
        for one in sets
        for item, then in one.digests.items()
        if (then == CHANGED or found.get(item, then) != then) and item.startswith(sorts)
    }


def _generated(one: DependencySet) -> set[tuple[str, str | None]]:
    return {(item, one.digests.get(item)) for item in one.generated}


def inputs_id(inputs: Mapping[str, str]) -> str:
    return _INPUTS_PREFIX + digest(inputs)[:16]


def is_inputs_id(set_id: str) -> bool:
    return set_id.startswith(_INPUTS_PREFIX)


def declared_inputs(plan: Plan, owner: str) -> dict[str, str]:
    """The digests that the `inputs` of a cell or a problem had when the plan's run began."""
    items = map(input_item, plan.inputs.get(owner, ()))
    return {item: plan.snapshot.digests.get(item, digests.ABSENT) for item in items}


def names(items: Iterable[str]) -> str:
    """The first few items, for a message."""
    found = sorted({item.partition(" ")[2] for item in items})
    return ", ".join(found[:3]) + (f" and {len(found) - 3:,} more" if len(found) > 3 else "")


class CurrentDigests(dict[str, str]):
    """The digest that each item has now, computed when it is first asked for."""

    def __init__(self, base: Path, output: Path, sources: Mapping[str, str]) -> None:
        """`base` is the config's folder, and `sources` is text that stands for files on disk."""
        self.base, self._output, self._sources = base, output.resolve(), sources

    def __missing__(self, item: str) -> str:
        sort, _, name = item.partition(" ")
        if sort == "library":
            now = libraries.version(name)
        elif sort == "input":
            now = digests.of_input(name, self.base, self._output)
        elif sort != "file":
            now = digests.ABSENT
        elif (path := os.path.normpath(self.base / name)) in self._sources:
            now = digests.of_source(self._sources[path])
        else:
            now = digests.of_file(path)
        self[item] = now
        return now

    def changed(self, then: Mapping[str, str]) -> list[str]:
        return [item for item, found in then.items() if self[item] != found]


@lru_cache(maxsize=2**16)
def file_item(path: str, base: str) -> str:
    return f"file {os.path.relpath(path, base)}"


def input_item(pattern: str) -> str:
    return f"input {pattern}"


class DependencyLog:
    """Collects the dependency sets of a run from what its workers report, and stores them."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self.store = plan, store
        self.sets: dict[str, DependencySet] = {}
        self.environments: dict[str, dict[str, str]] = {}
        """The library versions of the workers, by the name that timings.csv gives them."""
        self._stored: dict[str, DependencySet] = {}
        self._stored_environments: set[str] = set()

    def label(
        self,
        records: Iterable[Record],
        owner: str,
        file_lists: Sequence[FileList],
        versions: dict[str, str],
        inherited: Iterable[str] = (),
    ) -> list[Record]:
        """Name in each record its dependency sets, the first of which is its worker's.

        `inherited` has those of the stored estimates that were read back for these records.
        """
        environment = f"v{digest(versions)[:7]}"
        self.environments[environment] = versions
        for files in file_lists:
            self.sets[files.id] = self._as_set(files, versions)
        inputs = declared_inputs(self.plan, owner)
        self.sets[inputs_id(inputs)] = DependencySet(self.plan.snapshot.id, inputs)
        of_fits = list(dict.fromkeys([file_lists[0].id, inputs_id(inputs), *inherited]))
        of_scores = [*of_fits, *(files.id for files in file_lists[1:])]
        labelled = []
        for key, values, payload in records:
            added: Values = {"dependencies": of_fits if key.endswith(STATE_SUFFIX) else of_scores}
            if "names" in values:
                added["versions"] = environment
            labelled.append(Record(key, values | added, payload))
        return labelled

    def _as_set(self, files: FileList, versions: Mapping[str, str]) -> DependencySet:
        base = self.plan.snapshot.config_folder
        found = {file_item(path, base): then for path, then in files.digests.items()}
        found |= {f"library {name}": version for name, version in versions.items()}
        generated = {file_item(path, base) for path in files.generated}
        import_path = {os.path.relpath(folder, base) for folder in files.import_path}
        return DependencySet(self.plan.snapshot.id, found, generated, import_path)

    def changed_files(self) -> set[str]:
        """The files that the stored work of this run has read in two versions."""
        return conflicts(list(self._stored.values()), ("file",))

    def write(self, records: Sequence[Record]) -> None:
        """Store labelled records in one pack, with what the store lacks of their sets."""
        named = {set_id for record in records for set_id in record.values.get("dependencies", ())}
        news = []
        for set_id in sorted((named | self._stored.keys()) & self.sets.keys()):
            if self.sets[set_id] != self._stored.get(set_id):
                news.append(self.sets[set_id].record(set_id, self._stored.get(set_id)))
                self._stored[set_id] = self.sets[set_id]
        used = {record.values.get("versions") for record in records} - self._stored_environments
        for name in used & self.environments.keys():
            news.append(environment_record(str(name), self.environments[str(name)]))
            self._stored_environments.add(str(name))
        self.store.add([*news, *records])


def environment_record(name: str, versions: Mapping[str, str]) -> Record:
    return Record(ENVIRONMENTS, {"name": name, "versions": dict(versions)})
