"""Notices changes that no key shows, by making stored fits again before they are reused.

A fit that differs is made once more. If it gives yet another answer, its method is not
reproducible, and is from then on kept on its key alone. Otherwise something has changed, and the
method's stored fits are refuted, or those of all methods on the target if that seems to be it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from simstudy.columns import LOSS
from simstudy.config.catalog import Component
from simstudy.contracts import Array
from simstudy.errors import ChangedError
from simstudy.execute import spot_sample
from simstudy.execute.agreement import (
    AGREEMENT_WORDS,
    Agreement,
    FitComparison,
    compare_estimates,
    compare_rows,
    varying_columns,
)
from simstudy.execute.dispatcher import Dispatcher
from simstudy.execute.progress import counted, duration
from simstudy.execute.spot_sample import StoredFits
from simstudy.execute.tasks.fits import FitTask
from simstudy.plan.model import Cell
from simstudy.plugins.scopes import scope_key
from simstudy.storage import dependencies, reuse
from simstudy.storage.dependencies import DependencySet
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import Record, succeeded

REPEATS = 5
"""The most fits of a method that are made a second time, to see whether it is reproducible."""

Sampled = Mapping[StoredFits, Array]
"""Some units of each."""
Compared = list[tuple[StoredFits, FitComparison]]


class SpotCheck:
    def __init__(self, index: ResultIndex, dispatcher: Dispatcher) -> None:
        self.index, self.plan, self.dispatcher = index, index.plan, dispatcher
        self._say, self._log = dispatcher.progress.say, dispatcher.log
        self._checked_methods: set[str] = set()
        self._observed: dict[Hashable, set[str]] = defaultdict(set)
        """The dependency sets of the fits that were made again, by scope."""

    def check(self, cells: Iterable[Cell], kept: Collection[Cell], shards: int) -> list[Record]:
        """Check the stored work of these cells. Return the records that refute what differs."""
        varying = self.index.not_reproducible()
        distinct = {(c.score_key, c.members, c.combination): c for c in cells}.values()
        judged = [cell for cell in distinct if LOSS not in varying.get(cell.method, ())]
        unjudged = [cell for cell in distinct if LOSS in varying.get(cell.method, ())]
        stored = [fits for cell in judged for fits in spot_sample.stored_fits(self.index, cell)]
        seconds, rng = spot_sample.time_allowed(stored, shards), np.random.default_rng()
        sampled = spot_sample.choose(stored, seconds, lambda fits: self._groups(fits, kept), rng)
        if (expected := sum(fits.seconds * len(units) for fits, units in sampled.items())) > 5:
            self._say(f"Making some stored fits again, for about {duration(expected)} of CPU.")

        compared = self._compare(sampled)
        different = self._without_irreproducible(_different(compared))
        others = self._compare(self._on_same_samples(stored, sampled, different, seconds))
        different += self._without_irreproducible(_different(others))
        if stored or unjudged:
            self._say_counts([*compared, *others], sum(len(fits.units) for fits in stored))

        self._checked_methods = {fits.cell.method for fits in sampled}
        suspects = self._suspects(stored, sampled, different, unjudged)
        # A method that now fails throughout may only lack a program, so the next run looks again.
        working = {fits.cell.method for fits, found in compared if succeeded(found.record.values)}
        is_transient = working.isdisjoint(fits.cell.method for fits, _ in different)
        return [
            *reuse.refute(self.index, [cell.key for cell in suspects], is_transient),
            *reuse.refute(self.index, self._unconfirmed_baselines(sampled, different)),
        ]

    def repeat_new_fits(self, cells: Iterable[Cell]) -> None:
        """Make a new fit of each plug-in method twice more, to see whether it is reproducible: once
        after another fit, and once with its plug-ins imported anew.

        That is left out for a method that the check has met, or whose fits are few and slow.
        """
        skipped = self._checked_methods | self.index.not_reproducible().keys()
        cheapest: dict[str, Cell] = {}
        for cell in sorted(cells, key=lambda c: self.index.seconds(c) or c.cost.fit + c.cost.score):
            is_plugin = not self.plan.methods[cell.method].built_in
            if is_plugin and cell.method not in skipped and self.index.blocks(cell):
                cheapest.setdefault(cell.method, cell)
        stored = [spot_sample.stored_fits(self.index, cell)[0] for cell in cheapest.values()]
        stored = [fits for fits in stored if 3 * fits.seconds <= spot_sample.time_allowed([fits])]
        used = self._compare({fits: fits.units[-2:] for fits in stored})
        anew = self._compare({fits: fits.units[-1:] for fits in stored}, import_anew=True)
        for (fits, first), (other, second) in product(used, anew):
            if fits is other and succeeded(first.record.values):
                self._name_irreproducible(second, varying_columns(first.record, second.record))
        varying = self.index.not_reproducible()
        for _, found in _different(anew):
            if not found.columns <= varying.get(found.cell.method, set()):
                self._stop_for_change(found)

    def _stop_for_change(self, found: FitComparison) -> None:
        """Two new answers agree with each other, and not with that from earlier in this run."""
        own = [cell.key for cell in self.plan.cells if cell.method == found.cell.method]
        self.index.store.add(reuse.refute(self.index, own))
        raise ChangedError(
            f"{self.plan.describe_fit(found.cell, found.differing[0])} {found.difference}, so "
            "something that it reads changed during the run; run the study again"
        )

    def observed(self, cell: Cell) -> DependencySet:
        """What the fits that were made again with this cell's plug-ins have depended on."""
        ids = sorted(self._observed[self._scope(cell)])
        return dependencies.union(self._log.sets[set_id] for set_id in ids)

    def _groups(self, fits: StoredFits, kept: Collection[Cell]) -> Iterator[Hashable]:
        """The groups of which at least one fit is made again.

        They are each method; each target; each scope with kept fits, to learn which files it reads
        now; and each pair of a method and a target whose stored estimates are about to be scored.
        """
        if fits.task_type is not FitTask:
            return
        cell, target = fits.cell, self._target(fits.cell)
        yield from (("method", cell.method), ("target", target))
        if cell in kept:
            yield "scope", self._scope(cell)
        if not fits.has_rows:
            yield "estimates", cell.method, target

    def _target(self, cell: Cell) -> str:
        return self.plan.problems[cell.problem].label

    def _scope(self, cell: Cell) -> Hashable:
        return scope_key(self.plan.plugins_of(cell))

    def _compare(self, sampled: Sampled, import_anew: bool = False) -> Compared:
        """Make these fits again, and compare them with the store."""
        tasks = [
            (fits, replace(task, stores_grids=False, import_anew=import_anew))
            for fits, units in sampled.items()
            for task in fits.tasks(self.index, units)
        ]
        varying, compared = self.index.not_reproducible(), []
        results = self.dispatcher.gather([task for _, task in tasks])
        for (fits, task), records in zip(tasks, results, strict=True):
            cell = fits.cell
            state = next((record for record in records if record.key == cell.state_key), None)
            for row in (record for record in records if record.key == task.key):
                self._observed[self._scope(cell)].update(row.values.get("dependencies", ())[:1])
                if state and not fits.has_rows:
                    stored = self.index.states(cell)[int(task.units[0, 0]), int(task.units[0, 1])]
                    comparison = compare_estimates(cell, stored, state, row)
                else:
                    comparison = compare_rows(self.index, cell, row, varying.get(cell.method, ()))
                compared.append((fits, comparison))
        return compared

    def _without_irreproducible(self, different: Compared) -> Compared:
        """Make some of these once more, and leave out the differences that chance explains."""
        first_of_method = {fits.cell.method: (fits, found) for fits, found in reversed(different)}
        again = {}
        for fits, first in first_of_method.values():
            again[fits] = np.array(first.differing[-REPEATS if fits.seconds < 1 else -1 :])
        transient_failures = []
        for fits, second in self._compare(again, import_anew=True):
            _, first = first_of_method[fits.cell.method]
            if not succeeded(first.record.values):
                transient_failures += [] if second.differing else [first]  # such as a timeout
            elif columns := varying_columns(first.record, second.record):
                self._name_irreproducible(second, columns)
        varying = self.index.not_reproducible()

        def is_chance(found: FitComparison) -> bool:
            columns = varying.get(found.cell.method, set())
            is_explained = LOSS in columns or (bool(found.columns) and found.columns <= columns)
            return is_explained or any(found is failure for failure in transient_failures)

        return [(fits, found) for fits, found in different if not is_chance(found)]

    def _name_irreproducible(self, found: FitComparison, columns: Collection[str]) -> None:
        cell = found.cell
        if self.index.not_reproducible().get(cell.method, set()).issuperset(columns):
            return
        values = {"columns": sorted(columns), "dependencies": found.record.values["dependencies"]}
        self._log.write([Record(cell.not_reproducible_key, values)])

    def _on_same_samples(
        self, stored: Sequence[StoredFits], sampled: Sampled, different: Compared, seconds: float
    ) -> Sampled:
        """Where a user's target may be what has changed, the other methods' fits on the samples
        that showed a difference. If they agree, it is not the target."""
        samples: dict[tuple[int, int], set[int]] = defaultdict(set)
        for fits, found in different:
            if not self.plan.problems[fits.cell.problem].component.built_in:
                samples[fits.cell.problem, fits.cell.sample_size] |= {r for r, _ in found.differing}
        methods, problems = {fits.cell.method for fits, _ in different}, {p for p, _ in samples}
        candidates = [
            fits
            for fits in stored
            if fits.cell.problem in problems and fits.cell.method not in methods
            if fits.task_type is FitTask and not _is_whole(fits, sampled)
        ]
        chosen, met = {}, set()
        # A method that has none of these sample sizes is tried on one sample of its cheapest.
        for fits in sorted(
            candidates, key=lambda fits: (_setting(fits) not in samples, fits.seconds)
        ):
            units = fits.units[np.isin(fits.units[:, 0], list(samples.get(_setting(fits), ())))]
            count = int(seconds / len(candidates) / fits.seconds)
            if (pair := (fits.cell.method, fits.cell.problem)) not in met:
                units, count = units if len(units) else fits.units[:1], max(count, 1)
            met.add(pair)
            chosen[fits] = units[:count]
        return chosen

    def _suspects(
        self,
        stored: Sequence[StoredFits],
        sampled: Sampled,
        different: Compared,
        unjudged: list[Cell],
    ) -> list[Cell]:
        """The cells to fit again. One that was checked whole and agreed is spared. Says why.

        A user's target is blamed if a built-in method differs on it, or two of the user's do. The
        `unjudged` cells, which are not reproducible, go too unless another method clears it.
        """
        plan = self.plan
        differing_on: dict[Hashable, set[Hashable]] = defaultdict(set)
        blamed_methods, blamed_targets = set(), set()
        for cell in (fits.cell for fits, _ in different):
            method, target = plan.methods[cell.method], plan.problems[cell.problem].component
            if not target.built_in:
                differing_on[_code(target)].add(_code(method))
                if method.built_in or len(differing_on[_code(target)]) > 1:
                    blamed_targets.add(_code(target))
            if not method.built_in or target.built_in:
                blamed_methods.add(_code(method))
        suspects = {fits.cell: None for fits, _ in different}
        for fits in stored:
            method, target = (
                plan.methods[fits.cell.method],
                plan.problems[fits.cell.problem].component,
            )
            is_blamed = _code(method) in blamed_methods or _code(target) in blamed_targets
            if is_blamed and not _is_whole(fits, sampled):
                suspects[fits.cell] = None
        cleared = {fits.cell.problem for fits in stored if fits.cell not in suspects}
        for cell in unjudged:
            code = _code(plan.problems[cell.problem].component)
            if code in blamed_targets or (code in differing_on and cell.problem not in cleared):
                suspects[cell] = None
        if different:
            found = different[0][1]
            self._say(
                f"Fitting {', '.join(dict.fromkeys(cell.method for cell in suspects))} again: "
                f"{plan.describe_fit(found.cell, found.differing[0])} {found.difference}. "
                "If it reads something that simstudy cannot see, list that under `inputs`."
            )
        return list(suspects)

    def _unconfirmed_baselines(self, sampled: Sampled, different: Compared) -> list[str]:
        """A user's target keeps its baselines only if fits on it were checked, and all agreed."""
        confirmed = {self._target(fits.cell) for fits in sampled}
        doubted = {_code(self.plan.problems[fits.cell.problem].component) for fits, _ in different}
        is_own_kind = not self.plan.scoring.kind.built_in
        own = (p for p in self.plan.problems if is_own_kind or not p.component.built_in)
        return [p.key for p in own if p.label not in confirmed or _code(p.component) in doubted]

    def _say_counts(self, compared: Compared, total: int) -> None:
        counts: Counter[int] = Counter()
        for _, comparison in compared:
            counts.update(dict(enumerate(np.bincount(comparison.agreements).tolist())))
        outcomes = [
            f"{n:,} {AGREEMENT_WORDS[Agreement(a)]}" for a, n in sorted(counts.items()) if n
        ]
        checked = f"Checked {min(counts.total(), total):,} of {counted(total, 'stored fit')}"
        self._say(f"{checked} by making them again: {'; '.join(outcomes) or 'none can be'}.")


def _different(compared: Compared) -> Compared:
    return [pair for pair in compared if (pair[1].agreements == Agreement.DIFFERENT).any()]


def _code(component: Component) -> Hashable:
    """Equal for the entries that run the same code, such as those of a sweep."""
    return tuple(code.version for code in component.plugins) or component.name


def _is_whole(fits: StoredFits, sampled: Sampled) -> bool:
    return len(sampled.get(fits, ())) == len(fits.units)


def _setting(fits: StoredFits) -> tuple[int, int]:
    return fits.cell.problem, fits.cell.sample_size
