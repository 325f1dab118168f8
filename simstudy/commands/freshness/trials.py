"""Before a run, saves what can be saved of the stored work that other code or data has made.

After an edit to a target's files, the target is asked for its samples and values again. After a
change of simstudy or of a library, some stored fits are made again. Whatever fails these tests, and
whatever a method's own files have changed under, is left for the run to fit again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from simstudy.commands.freshness.evidence import codes
from simstudy.commands.freshness.footprints import (
    FOOTPRINTS,
    ROLES,
    VERDICTS,
    Role,
    titles,
    witness_key,
)
from simstudy.commands.freshness.survey import Survey
from simstudy.contracts import Array
from simstudy.errors import InputError
from simstudy.execute.pool import Pool
from simstudy.execute.progress import Progress, counted
from simstudy.execute.tasks import Compiling, Results, Task, make_task
from simstudy.plan.model import NO_MEMBER, Cell
from simstudy.plan.seeds import digest
from simstudy.storage.index import ResultIndex
from simstudy.storage.store import Record, Stored, count_of, decode_columns, succeeded, units_of

PROBE_SECONDS, PROBE_SHARE = 5.0, 0.05
"""Beyond those that must be, a method's fits are made again for this long, or this share."""
WITNESSES_PER_TASK = 500
_UNSTEADY_COLUMNS = ("fit_seconds", "score_seconds", "warnings")


class Doubt(NamedTuple):
    """A stored record that does not count, though the study lacks some of its fits."""

    cell: Cell
    key: str
    record: Stored
    objections: dict[Role, list[str]]

    @property
    def footprint(self) -> str:
        return str(self.record.values["footprint"])

    @property
    def unit(self) -> Array:
        return units_of(self.record.values)[:1]

    @property
    def is_state(self) -> bool:
        return self.key == self.cell.state_key

    @property
    def combines(self) -> bool:
        return self.key not in (self.cell.state_key, self.cell.score_key)


class Freshness:
    def __init__(self, ledger: ResultIndex, survey: Survey, progress: Progress, pool: Pool) -> None:
        self.ledger, self.judge, self.plan = ledger, ledger.judge, ledger.plan
        self.survey, self.progress, self.pool = survey, progress, pool

    def settle(self) -> None:
        """Test what is in doubt, keep the outcomes in the store, and say why work is done again."""
        self._refuse_fickle_targets()
        self._recognise(self._likely_same(self.ledger.store.add), self.ledger.store.add)
        self._probe()
        for line in self._reasons(self._doubts()):
            self.progress.say(line)

    def preview(self) -> list[str]:
        """Say the same with no fit and no writing. What is likely to be kept then counts."""
        likely, lines = self._likely_same(self.ledger.store.remember), []
        self.judge.assume("target", [doubt.record for doubt in likely])
        if likely:
            files = titles(item for doubt in likely for item in doubt.objections["target"])
            lines.append(
                f"{files} changed. Targets that still give the same values keep their fits."
            )
        if untested := self._untested():
            self.judge.assume("libraries", [doubt.record for doubt in untested])
            lines.append(
                f"{self._upgrades(untested)}. Some stored fits would be made again, "
                "and the rest kept if these agree."
            )
        return [*lines, *self._reasons(self._doubts())]

    def _doubts(self) -> list[Doubt]:
        judge = self.judge
        if not any(map(judge.changes, judge.footprints)):
            return []
        anything = ResultIndex(self.plan, self.ledger.store, ROLES)
        found = []
        for cell in self.plan.cells:
            keys = [cell.score_key, cell.state_key]
            if cell.combination:
                status = anything.fits(cell, 0, anything.replicates(cell), ()).status
                keys += [key for key, _ in anything.combinations(cell, status)]
            found += [doubt for key in keys for doubt in self._doubts_under(cell, key)]
        return found

    def _doubts_under(self, cell: Cell, key: str) -> Iterator[Doubt]:
        records = [record for record in self.judge.all(key) if "footprint" in record.values]
        doubts = [Doubt(cell, key, r, self.judge.objections(key, r)) for r in records]
        if not any(doubt.objections for doubt in doubts):
            return
        lacking = np.ones((cell.replicates, cell.width), bool)
        for doubt in sorted(doubts, key=lambda doubt: bool(doubt.objections)):
            units = np.maximum(units_of(doubt.record.values), 0)
            places = tuple(units[(units < lacking.shape).all(axis=1)].T)
            if not doubt.objections:
                lacking[places] = False
            elif lacking[places].any():
                yield doubt

    def _perform(self, tasks: list[Task]) -> list[list[Record]]:
        """The records that each task gives, with their footprints."""
        events: SimpleQueue[tuple[int, Any]] = SimpleQueue()
        found: list[list[Record]] = [[] for _ in tasks]
        begun = ended = 0
        while ended < len(tasks):
            while begun < min(len(tasks), ended + self.pool.slots):
                self.pool.submit(tasks[begun], partial(_put, events, begun))
                begun += 1
            number, event = events.get()
            if isinstance(event, BaseException):
                raise event
            if isinstance(event, Results):
                found[number] += self.survey.stamp(tasks[number], event)
            elif isinstance(event, Compiling):
                self.progress.compiles(event.begins)
            ended += event is None
        return found

    def _refuse_fickle_targets(self) -> None:
        """Each worker builds a target for itself. One that has its facts has passed before."""
        sizes: dict[int, int] = {}
        for number, size in sorted(self.plan.settings):
            problem = self.plan.problems[number]
            if any(c.is_own for c in codes(problem.component)) and not self.ledger.facts(problem):
                sizes.setdefault(number, size)
        if not (problems := [(self.plan.problems[number], n) for number, n in sizes.items()]):
            return
        unit = np.array([[0, NO_MEMBER]])
        task = Task("vet", "vet", unit, problems[0][0], self.plan.scoring, vetted=problems)
        for record in self._perform([task])[0]:
            for place in record.values.get("fickle", ()):
                raise InputError(
                    f"{problems[place][0].label}: built twice, it gave two different targets; "
                    "seed the generator that draws its parameters, and draw them in `__init__`"
                )

    def _likely_same(self, keep: Callable[[list[Record]], None]) -> list[Doubt]:
        """The records of those targets, changed in their files, that pass on one small record."""
        groups: dict[tuple[int, str], list[Doubt]] = defaultdict(list)
        for doubt in self._doubts():
            alone = doubt.objections.keys() - {"libraries"} == {"target"}
            if alone and "witness" in doubt.record.values:
                earlier = digest(self.judge.footprints[doubt.footprint]["target"])
                groups[doubt.cell.problem, earlier].append(doubt)
        firsts = [
            min(group, key=lambda d: count_of(d.record.values) * d.cell.sample_size)
            for group in groups.values()
        ]
        self._recognise(firsts, keep)
        return [
            doubt
            for first, group in zip(firsts, groups.values(), strict=True)
            if self.judge.is_recognised(first.key, first.record)
            for doubt in group
        ]

    def _recognise(self, doubts: list[Doubt], keep: Callable[[list[Record]], None]) -> None:
        wanted: dict[str, tuple[Cell, set[int]]] = {}
        for doubt in doubts:
            _, replicates = wanted.setdefault(
                witness_key(self.plan, doubt.cell), (doubt.cell, set())
            )
            replicates.update(units_of(doubt.record.values)[:, 0].tolist())
        tasks = []
        for key, (cell, replicates) in wanted.items():
            unknown = sorted(replicates - self.judge.witnesses(cell).keys())
            for start in range(0, len(unknown), WITNESSES_PER_TASK):
                units = np.array([[r, NO_MEMBER] for r in unknown[start:][:WITNESSES_PER_TASK]])
                task = make_task(self.ledger, "witness", replace(cell, timeout=None), units)
                tasks.append(replace(task, key=key, calibrations={}))
        if tasks:
            keep([record for records in self._perform(tasks) for record in records])

    def _untested(self) -> list[Doubt]:
        return [
            doubt
            for doubt in self._doubts()
            if doubt.objections.keys() == {"libraries"}
            and self.judge.verdict(doubt.key, doubt.footprint) is None
        ]

    def _upgrades(self, doubts: Iterable[Doubt]) -> str:
        found = {
            f"{self.judge.footprints[doubt.footprint]['libraries'][item]} is now "
            f"{self.judge.seen[item].rpartition(' ')[2] or 'gone'}"
            for doubt in doubts
            for item in doubt.objections["libraries"]
        }
        return ", ".join(sorted(found))

    def _probe(self) -> None:
        """Make some fits of each method again. One that differs speaks against all the others."""
        if not (untested := self._untested()):
            return
        groups: dict[tuple[str, str], list[Doubt]] = defaultdict(list)
        for doubt in untested:
            groups[doubt.cell.method, self._upgrades([doubt])].append(doubt)
        anything = ResultIndex(self.plan, self.ledger.store, ["libraries"])
        probes = [(name, d) for name, group in groups.items() for d in self._probes(group)]
        tasks = [self._probe_task(anything, doubt) for _, doubt in probes]
        self.progress.say(
            f"{self._upgrades(untested)}; checking {counted(len(tasks), 'stored fit')}."
        )
        outcomes: dict[tuple[str, str], list[tuple[Doubt, list[Record]]]] = defaultdict(list)
        for (name, doubt), records in zip(probes, self._perform(tasks), strict=True):
            outcomes[name].append((doubt, records))
        verdicts = [
            v for name, group in groups.items() for v in self._verdicts(group, outcomes[name])
        ]
        self.ledger.store.add(verdicts)

    def _probes(self, group: list[Doubt]) -> list[Doubt]:
        """The cheapest fits that meet every target, dimension, size and stage; then others."""
        with_rows = {doubt.cell.key for doubt in group if not doubt.is_state}
        by_cell: dict[tuple[str, bool], list[Doubt]] = defaultdict(list)
        for doubt in group:
            if not (doubt.is_state and doubt.cell.key in with_rows):
                by_cell[doubt.cell.key, doubt.combines].append(doubt)
        costs = {d.cell.key: self._seconds(d) for d, *_ in by_cell.values()}
        whole = sum(costs[d.cell.key] * count_of(d.record.values) for d in group if not d.is_state)
        left = max(PROBE_SECONDS, PROBE_SHARE * whole)
        chosen, met = [], set[object]()
        for (key, combines), (first, *_) in sorted(by_cell.items(), key=lambda x: costs[x[0][0]]):
            problem, size = self.plan.problems[first.cell.problem], first.cell.sample_size
            facets = {("target", problem.label), ("d", problem.dimension), ("n", size)}
            facets = {("combination", "")} if combines else facets
            if not facets <= met or (costs[key] <= left and not combines):
                chosen.append(first)
                left -= costs[key]
                met |= facets
        return chosen

    @staticmethod
    def _seconds(doubt: Doubt) -> float:
        if doubt.is_state:
            return float(doubt.record.values["fit_seconds"])
        timings = decode_columns(doubt.record.read(), _UNSTEADY_COLUMNS[:2]).values()
        return float(sum(map(np.median, timings)))

    def _probe_task(self, anything: ResultIndex, doubt: Doubt) -> Task:
        task = make_task(anything, "combine" if doubt.combines else "fit", doubt.cell, doubt.unit)
        return replace(task, calibrations={})

    def _verdicts(
        self, group: list[Doubt], outcomes: list[tuple[Doubt, list[Record]]]
    ) -> Iterator[Record]:
        """Estimates may stand where their scores do not, so each has a verdict of its own."""
        states = {(d.cell.key, d.unit.tobytes()): d.record for d in group if d.is_state}
        agreed: dict[bool, list[bool]] = {False: [], True: []}
        for doubt, records in outcomes:
            new = {record.key: record for record in records if succeeded(record.values)}
            same = not doubt.is_state and _same_row(doubt.record, new.get(doubt.key))
            if not doubt.is_state:
                agreed[False].append(same)
            if not doubt.combines:
                state = states.get((doubt.cell.key, doubt.unit.tobytes()))
                agreed[True].append(same or _same_state(state, new.get(doubt.cell.state_key)))
        made = [record for _, records in outcomes for record in records]
        yield from (record for record in made if record.key == FOOTPRINTS)
        # A failure may pass, and a worker with other libraries says nothing of this machine's.
        passing = any(not succeeded(r.values) or self.survey.is_foreign(r) for r in made)
        for of_states, same_ones in agreed.items():
            cases = {self.judge.case(d.key, d.footprint) for d in group if d.is_state == of_states}
            values = {"cases": sorted(cases), "kept": bool(same_ones) and all(same_ones)}
            values["odd"] = self.plan.seen.run if passing else ""
            yield Record(VERDICTS, values | {"id": digest(values)})

    def _reasons(self, doubts: list[Doubt]) -> Iterator[str]:
        """Each reason, with the methods that it holds for. The latest earlier version counts."""
        latest = {
            d.cell.key: d
            for d in sorted(doubts, key=lambda d: d.record.values["at"])
            if not d.is_state
        }
        methods: dict[str, dict[str, None]] = defaultdict(dict)
        for doubt in latest.values():
            methods[self._reason(doubt)][doubt.cell.method] = None
        for reason, labels in methods.items():
            yield f"Fitting {', '.join(labels)} again: {reason}."

    def _reason(self, doubt: Doubt) -> str:
        found = doubt.objections
        if own := [*found.get("method", ()), *found.get("metrics", ())]:
            return f"{titles(own)} changed"
        if "target" in found:
            return f"{titles(found['target'])} changed, which a target uses"
        return f"{self._upgrades([doubt])}, and a stored fit came out differently"


def _put(events: "SimpleQueue[tuple[int, Any]]", number: int, event: Any) -> None:
    events.put((number, event))


def _same_row(old: Stored, new: Record | None) -> bool:
    """Whether the first rows of two blocks are equal, bit for bit."""
    if new is None:
        return False
    first, second = (
        {
            name: cell
            for name, cells in decode_columns(block).items()
            if name.rpartition("\0")[2] not in _UNSTEADY_COLUMNS
            if (cell := cells[0]) is not None and cell == cell
        }
        for block in (old.read(), new.payload)
    )
    return first == second


def _same_state(old: Stored | None, new: Record | None) -> bool:
    if old is None or new is None:
        return False
    return old.read() == new.payload and old.values["columns"] == new.values["columns"]
