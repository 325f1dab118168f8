"""Which stored records count: those made with the code and data that the latest run found.

Keys hold no source. Each record names a footprint, which has the digest of every file that its
making used, and the libraries' versions. The plan has the digests that its run saw. So judging
runs no code and reads no file of the user's, and going back to earlier code costs nothing.
"""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from simstudy.plan.model import Cell, Plan
from simstudy.plan.seeds import digest
from simstudy.storage.store import Store, Stored, Values, succeeded, units_of

FOOTPRINTS, VERDICTS = "footprints", "verdicts"
"""Keys in the store."""

Role = Literal["target", "method", "metrics", "libraries"]
"""The parts of a footprint. A user's kind counts with the method."""
ROLES: tuple[Role, ...] = ("target", "method", "metrics", "libraries")


class Item(NamedTuple):
    """What a digest is of. A footprint has it as text."""

    what: str
    """As in a `Use`, or "library"."""
    name: str
    folder: str = ""
    """From the config's folder if it starts with "=", and otherwise as in a `Use`."""
    owner: str = ""
    """Of a module, the version of the plug-in that imports it: another may find another file."""

    def __str__(self) -> str:
        return "\0".join(self)

    @classmethod
    def of(cls, text: str) -> "Item":
        return cls(*text.split("\0"))

    @property
    def title(self) -> str:
        folder = "" if self.what == "module" else self.folder.removeprefix("=")
        path = self.name if folder in ("", ".") else f"{folder}/{self.name}"
        return {"list": f"the list of {path}", "import": f"the module {path}"}.get(self.what, path)


def versions_name(libraries: dict[str, str]) -> str:
    return f"v{digest(libraries)[:7]}"


def total_witness(digests: Iterable[int]) -> int:
    return sum(digests) % 2**64


class Judge:
    def __init__(self, plan: Plan, store: Store, overlooked: Collection[str] = ()) -> None:
        """A change in an `overlooked` role counts for nothing."""
        self.plan, self.store, self._overlooked = plan, store, overlooked
        self.seen = dict(plan.seen.digests)
        """What the plan's run saw at its start, and what footprints have added since."""
        self.footprints: dict[str, Values] = {}
        self._cells = {cell.key: cell for cell in plan.cells}
        self._verdicts: dict[str, bool] = {}
        self._changes: dict[str, dict[Role, list[str]]] = {}
        self._witnesses: dict[str, dict[int, list[int]]] = {}
        self._assumed: set[tuple[Role, object]] = set()
        self._size = -1
        self._catch_up()

    def _catch_up(self) -> None:
        if self._size == self.store.size:
            return
        self._size, self._witnesses = self.store.size, {}
        # If shards met different files that the plan does not know, the first stands.
        for values, _ in self.store.records(FOOTPRINTS):
            if values["id"] not in self.footprints:
                self.footprints[values["id"]] = values
                found = {item: then for role in ROLES for item, then in values[role].items()}
                if not (values["odd"] or _differing(found, self.seen)):
                    self.seen |= found
        for values, _ in self.store.records(VERDICTS):
            if values["odd"] in ("", self.plan.seen.run):
                self._verdicts |= dict.fromkeys(values["cases"], values["kept"])

    def records(self, key: str) -> list[Stored]:
        """The records under a key that count."""
        return [record for record in self.all(key) if not self.objections(key, record)]

    def all(self, key: str) -> list[Stored]:
        """Those of any code, with the estimates of format 1 that this key has adopted."""
        self._catch_up()
        adopted = [
            Stored(old.values | {"footprint": values["footprint"]}, old.payload)
            for values, _ in self.store.records(adoption_key(key))[:1]
            for old in self.store.records(values["old"])
            if old.values.get("format") == 1
        ]
        return [*adopted, *self.store.records(key)] if adopted else self.store.records(key)

    def objections(self, key: str, record: Stored) -> dict[Role, list[str]]:
        """The items, by role, for whose change a record does not count."""
        name = record.values.get("footprint", "")
        if name not in self.footprints:
            is_older = record.values.get("format", self.plan.format) < self.plan.format
            return {"method": []} if is_older else {}
        changes = self.changes(name)
        return changes and {
            role: items
            for role, items in changes.items()
            if (role, record.payload) not in self._assumed
            and not (role == "libraries" and self.verdict(key, name))
            and not (role == "target" and self.is_recognised(key, record))
        }

    def assume(self, role: Role, records: Iterable[Stored]) -> None:
        """Take it that these records will pass the test for a change in this role."""
        self._assumed |= {(role, record.payload) for record in records}

    def footprints_in_use(self) -> set[str]:
        """Those of the rows that count."""
        blocks = (block for cell in self.plan.cells for block in self.records(cell.score_key))
        return {values["footprint"] for values, _ in blocks if "footprint" in values}

    def environments(self) -> dict[str, dict[str, str]]:
        """The versions under which the rows were made, by their names in timings.csv."""
        found = {}
        for name in self.footprints_in_use():
            libraries = self.footprints[name]["libraries"]
            releases = (release for text in libraries.values() for release in text.split(", "))
            found[versions_name(libraries)] = dict(sorted(r.partition(" ")[::2] for r in releases))
        return dict(sorted(found.items()))

    def changes(self, name: str) -> dict[Role, list[str]]:
        if name not in self._changes:
            footprint = self.footprints[name]
            roles = [] if footprint["odd"] == self.plan.seen.run else ROLES
            found = {role: _differing(footprint[role], self.seen) for role in roles}
            self._changes[name] = {
                role: items
                for role, items in found.items()
                if items and role not in self._overlooked
            }
        return self._changes[name]

    def case(self, key: str, name: str) -> str:
        """Stands for a cell's estimates, or its other records, across one change of libraries."""
        cell, footprint = self._cells.get(key.partition("/")[0]), self.footprints[name]
        subject = cell.score_key if cell and key != cell.state_key else key
        then = footprint["libraries"]
        change = {item: (then[item], self.seen[item]) for item in _differing(then, self.seen)}
        return digest(subject, footprint["method"], change)[:16]

    def verdict(self, key: str, name: str) -> bool | None:
        """Whether fits that were made again agreed; None if none has been."""
        return self._verdicts.get(self.case(key, name))

    def witnesses(self, cell: Cell) -> dict[int, list[int]]:
        """By replicate, digests of what today's target gives to a fit, and to a fit and a score."""
        self._catch_up()
        key = witness_key(self.plan, cell)
        if key not in self._witnesses:
            records = [values for values, _ in self.records(key) if succeeded(values)]
            self._witnesses[key] = {r: pair for values in records for r, *pair in values["digests"]}
        return self._witnesses[key]

    def is_recognised(self, key: str, record: Stored) -> bool | None:
        """Whether today's target gives the samples and values of this record; None if unknown."""
        cell = self._cells.get(key.partition("/")[0])
        if cell is None or "witness" not in record.values:
            return False
        known, replicates = self.witnesses(cell), units_of(record.values)[:, 0].tolist()
        if not all(replicate in known for replicate in replicates):
            return None
        today = total_witness(known[replicate][key != cell.state_key] for replicate in replicates)
        return bool(today == record.values["witness"])

    def conflicts(self, other: "Judge") -> str:
        """Name what two runs of a study found to be different; empty if nothing."""
        return titles(_differing(self.seen, other.seen))


def _differing(digests: dict[str, str], seen: dict[str, str]) -> list[str]:
    return [item for item, then in digests.items() if seen.get(item, then) != then]


def titles(items: Iterable[str], most: int = 3) -> str:
    names = sorted({Item.of(item).title for item in items})
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def witness_key(plan: Plan, cell: Cell) -> str:
    target = plan.problems[cell.problem].facts_key
    return f"witness/{target}/{cell.sample_size}/{cell.calibration}/{cell.scoring}"


def adoption_key(state_key: str) -> str:
    return f"adopted/{state_key}"
