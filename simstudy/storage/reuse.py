"""What a run does about stored work whose dependencies have changed: say why, or keep it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from simstudy.files import Json
from simstudy.plan.model import Cell, Plan, Snapshot
from simstudy.plan.seeds import digest
from simstudy.storage import dependencies
from simstudy.storage.cell_results import OK
from simstudy.storage.dependencies import CurrentDigests, DependencySet
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import Record, StoredRecord, units_of
from simstudy.storage.store import Store
from simstudy.storage.validator import KEPT, REFUTED, refutations

FROM_TABLES = "tables without a store"
"""The item that makes rows stale which were read from a folder's tables."""


def with_snapshot(plan: Plan, store: Store, current: CurrentDigests, output: Path) -> Plan:
    """Add to a plan which of the store's dependency sets are unchanged now."""
    base = str(current.base)
    items = {"library python", "library simstudy"}
    items |= {dependencies.file_item(code.path, base) for code in plan.plugins if code.path}
    items |= set(map(dependencies.input_item, plan.input_patterns))
    snapshot = Snapshot(
        str(Path.cwd()),
        base,
        str(output.resolve()),
        {item: current[item] for item in sorted(items)},
    )
    for set_id, found in sorted(dependencies.read_sets(store).items()):
        is_unchanged = not current.changed(found.digests)
        by_default = found.snapshot == snapshot.id
        if is_unchanged != by_default:
            snapshot.verdicts[set_id] = is_unchanged
    return replace(plan, snapshot=snapshot)


class StaleWork:
    """The stored work that a study lacks only because of a known change."""

    def __init__(self, index: ResultIndex, current: CurrentDigests, receipt: Json) -> None:
        """The `receipt` says which sets the latest tables were made from, and when."""
        self._published = set(receipt.get("dependencies", ())), receipt.get("at", 0)
        self.index, self.validator, self.current = index, index.validator, current
        stale = {cell: self._stale_records(cell) for cell in index.plan.cells}
        self._ids = {
            cell: self._latest_ids(cell, [record for _, record in records])
            for cell, records in stale.items()
            if self._fills_a_gap(cell, records)
        }
        self.cells = list(self._ids)
        self._versions = {
            (cell.key, set_id): self.validator.latest_version(cell.key, set_id)
            for cell, ids in self._ids.items()
            for set_id in ids
        }

    def reasons(self) -> Iterator[tuple[str, str]]:
        """Lists of methods, each with what has changed for them, in words."""
        methods: dict[str, dict[str, None]] = defaultdict(dict)
        for cell, ids in self._ids.items():
            changes = sorted({change for i in ids for change in self._changes(cell, i)})
            more = f", and {len(changes) - 3:,} more changes" if len(changes) > 3 else ""
            methods[", ".join(changes[:3]) + more][cell.method] = None
        for reason, labels in methods.items():
            yield ", ".join(labels), reason

    def keep(
        self, observed: Callable[[Cell], DependencySet], refuted: Collection[str] = ()
    ) -> Iterator[Record]:
        """The records by which this work counts as if today's code and data had made it.

        `observed` gives what a cell's fits are now known to depend on, beside what they did then.
        The cells with the keys `refuted` are left out.
        """
        written = set()
        for cell, ids in self._ids.items():
            for set_id in () if cell.key in refuted else ids:
                new_id, new = self._as_now(cell, set_id, observed(cell))
                if new_id not in written:
                    written.add(new_id)
                    yield new.record(new_id)
                changes = sorted(self._changes(cell, set_id))
                yield Record(
                    KEPT, {"owner": cell.key, "id": set_id, "as": new_id, "changes": changes}
                )

    def _as_now(
        self, cell: Cell, set_id: str, observed: DependencySet
    ) -> tuple[str, DependencySet]:
        plan = self.index.plan
        if dependencies.is_inputs_id(set_id):
            inputs = dependencies.declared_inputs(plan, cell.key)
            return dependencies.inputs_id(inputs), DependencySet(plan.snapshot.id, inputs)
        then = self._versions[cell.key, set_id]
        now = replace(then, digests={item: self.current[item] for item in then.digests})
        joined = replace(dependencies.union([now, observed]), snapshot=plan.snapshot.id)
        return digest(joined.digests, joined.snapshot)[:16], joined

    def _changes(self, cell: Cell, set_id: str) -> Iterator[str]:
        then = self._versions[cell.key, set_id].digests
        if dependencies.is_inputs_id(set_id):
            now = dependencies.declared_inputs(self.index.plan, cell.key)
            changed = {item for item, _ in then.items() ^ now.items()}
        else:
            changed = set(self.current.changed(then))
        if FROM_TABLES in changed:
            yield "the rows come from tables without a store"
            return
        for item in changed:
            sort, _, name = item.partition(" ")
            if sort == "library":
                yield f"{name} {then[item]} is now {self.current[item] or 'gone'}"
            else:
                yield f"{name} changed"

    def _stale_records(self, cell: Cell) -> list[tuple[str, StoredRecord]]:
        store = self.index.store
        return [
            (key, record)
            for key in store.keys_of(cell.key)
            for record in store.records(key)
            if self.validator.stale_ids(cell.key, record)
        ]

    def _fills_a_gap(self, cell: Cell, records: list[tuple[str, StoredRecord]]) -> bool:
        """Whether one of these holds a row that the cell lacks, or the estimate for one."""
        useful = [r for key, r in records if key == cell.state_key or key.endswith(cell.scoring)]
        if not useful:
            return False
        lacking = self.index.status(cell) != OK
        units = np.concatenate([units_of(record.values) for record in useful])
        inside = (units[:, 0] < len(lacking)) & (units[:, 1] < cell.width)
        return bool(lacking[*units[inside].T].any())

    def _latest_ids(self, cell: Cell, records: list[StoredRecord]) -> list[str]:
        """The stale sets of the cell's latest work, and all others that saw the same versions.

        The user vouches for the latest change, and not for those that were fitted again before.
        """
        published, published_at = self._published

        def last_used(record: StoredRecord) -> float:
            is_published = published.issuperset(record.values["dependencies"])
            return float(max(record.values["at"], published_at if is_published else 0))

        newest_first = sorted(records, key=last_used, reverse=True)
        ids = [i for record in newest_first for i in self.validator.stale_ids(cell.key, record)]
        chosen: list[str] = []
        for set_id in dict.fromkeys(ids):
            versions = [self.validator.latest_version(cell.key, i) for i in (*chosen, set_id)]
            if not chosen or not dependencies.conflicts(versions):
                chosen.append(set_id)
        return chosen


def refute(
    index: ResultIndex, owners: Iterable[str], for_this_run: bool = False
) -> Iterator[Record]:
    """The records by which all that these cells or problems now have stops counting.

    Work that was kept only stops being kept, and counts again if the change is undone.
    """
    validator = index.validator
    for owner in owners:
        records = (record for key in index.store.keys_of(owner) for record in index.records(key))
        ids: set[str] = set()
        for named in filter(None, (record.values.get("dependencies") for record in records)):
            kept = [i for i in named if validator.counts_as(owner, i) != i]
            ids.update(kept or named[:1])  # the first is a worker's own, which no later work shares
        for set_id in sorted(ids):
            for other in validator.ways_to_count(owner, set_id):
                values = {"owner": owner, "id": set_id, "as": other, "for_this_run": for_this_run}
                yield Record(REFUTED, values)


def lift_refutations(store: Store) -> list[Record]:
    """The records that end the refutations which were meant for one run."""
    ending = (values for values in refutations(store).values() if values["for_this_run"])
    return [
        Record(REFUTED, {k: v[k] for k in ("owner", "id", "as")} | {"lifted": True}) for v in ending
    ]
