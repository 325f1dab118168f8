"""Decides which stored records count for a plan. It reads no file of the user's, and runs no code.

A record counts if each of its dependency sets does. A set counts if it was unchanged when the
plan's run began, or if `--keep` has mapped it to an unchanged set. It stops counting for a cell
once a spot check has refuted it there.
"""

from collections import defaultdict

from simstudy.plan.model import Plan
from simstudy.storage import dependencies
from simstudy.storage.dependencies import DependencySet
from simstudy.storage.records import StoredRecord, Values, owner_of, succeeded
from simstudy.storage.store import Store

KEPT, REFUTED = "kept", "refuted"
"""Keys in the store. Each record says that for its `owner`, the set with this `id` counts `as`
another, or may no longer count `as` another or itself. A later one may have `lifted` that."""


def refutations(store: Store) -> dict[tuple[str, str, str], Values]:
    """The ones in force, by owner, id and `as`."""
    latest = {(v["owner"], v["id"], v["as"]): v for v, _ in store.records(REFUTED)}
    return {about: values for about, values in latest.items() if not values.get("lifted")}


class Validator:
    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self.store = plan, store
        self.sets: dict[str, DependencySet] = {}
        self._kept: dict[tuple[str, str], list[Values]] = {}
        self._refuted: dict[tuple[str, str, str], Values] = {}
        self._counts_as: dict[tuple[str, str], str | None] = {}
        self._records_read = -1
        self.refresh()

    def refresh(self) -> None:
        """Take in what the store has gained."""
        sets, kept, refuted = map(self.store.records, (dependencies.SETS, KEPT, REFUTED))
        if self._records_read == (count := len(sets) + len(kept) + len(refuted)):
            return
        self._records_read, self._counts_as = count, {}
        self.sets = dependencies.read_sets(self.store)
        self._refuted = refutations(self.store)
        self._kept = defaultdict(list)
        for values, _ in kept:
            self._kept[values["owner"], values["id"]].append(values)

    def accepted(self, key: str) -> list[StoredRecord]:
        """The records under a key that count. Those that were kept come after current ones."""
        self.refresh()
        owner = owner_of(key)
        current, kept, failures = [], [], []
        for record in self.store.records(key):
            ids = record.values.get("dependencies", [])
            counted = [self.counts_as(owner, set_id) for set_id in ids]
            if not all(counted):
                continue
            if not succeeded(record.values):
                failures.append(record)
            elif counted == ids:
                current.append(record)
            else:
                kept.append(record)
        return [*current, *kept, *failures]

    def stale_ids(self, owner: str, record: StoredRecord) -> list[str]:
        """The record's sets that have changed; none for a failure, or once it is refuted."""
        ids = record.values.get("dependencies", [])
        if not succeeded(record.values) or any((owner, i, i) in self._refuted for i in ids):
            return []
        return [set_id for set_id in ids if not self.counts_as(owner, set_id)]

    def counts_as(self, owner: str, set_id: str) -> str | None:
        """The id itself if the set is unchanged, or the id that it is kept as, or else None."""
        pair = owner, set_id
        if pair not in self._counts_as:
            self._counts_as[pair] = next(iter(self.ways_to_count(owner, set_id)), None)
        return self._counts_as[pair]

    def ways_to_count(self, owner: str, set_id: str) -> list[str]:
        """All unchanged sets that this one counts as: itself, and then the latest kept first."""
        kept_as = [values["as"] for values in reversed(self._kept.get((owner, set_id), []))]
        return [
            other
            for other in dict.fromkeys([set_id, *kept_as])
            if self._is_unchanged(owner, other) and (owner, set_id, other) not in self._refuted
        ]

    def latest_version(self, owner: str, set_id: str) -> DependencySet:
        """The set as it was when it last counted."""
        kept = self._kept.get((owner, set_id))
        return self.sets.get(kept[-1]["as"] if kept else set_id, DependencySet(""))

    def kept_changes(self, owner: str, record: StoredRecord) -> set[str]:
        """The changes across which a record that counts was kept; none if it is current."""
        return {
            change
            for set_id in record.values.get("dependencies", ())
            if self.counts_as(owner, set_id) != set_id
            for values in self._kept[owner, set_id]
            for change in values["changes"]
        }

    def _is_unchanged(self, owner: str, set_id: str) -> bool:
        if dependencies.is_inputs_id(set_id):
            return set_id == dependencies.inputs_id(dependencies.declared_inputs(self.plan, owner))
        snapshot, found = self.plan.snapshot, self.sets.get(set_id)
        return found is not None and snapshot.verdicts.get(set_id, found.snapshot == snapshot.id)
