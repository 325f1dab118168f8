"""The statistics of `simstudy compare`: pairs the rows of two folders, and judges each method."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simstudy.contracts import Array, Metric
from simstudy.errors import InputError
from simstudy.results.changes import Change, LossTest, PairedValues, RateTest, judge
from simstudy.results.event_rates import Rate
from simstudy.results.reading import Results
from simstudy.results.risks import Risks


class CellKey(NamedTuple):
    """A method in a setting, in terms that mean the same in both folders."""

    target: str
    part: str
    dimension: int
    sample_size: int
    method: str


class _Replicates(NamedTuple):
    """One method's planned replicates in one setting."""

    answer_rows: Array
    """The row of `Results.errors` with each one's answer, or -1 if it has no finite loss."""
    finished: Array
    leaves_part_out: bool
    """Whether the method, where it does not fail, answers for other parts only."""


class ComparedFolder:
    """One of the two folders, with its cells by key."""

    def __init__(self, results: Results, metric: Metric) -> None:
        self.results = results
        self.risks = Risks(results, metric)
        self.rates: dict[str, Rate] = {
            rate.name: rate
            for section in results.sections
            if hasattr(section, "rates")
            for rate in section.rates(results)
        }
        self._planned = np.nan_to_num(results.summary_column("replicates", metric)).astype(int)
        self.cells = dict(self._cells())
        """The indices of each cell's setting and method."""

    def _cells(self) -> Iterator[tuple[CellKey, tuple[int, int]]]:
        results = self.results
        # The targets of a study with a single part do not name it.
        only_part = results.table("summary")[results.part].iloc[0] if results.part else ""
        for setting, method in np.argwhere(self._planned > 0).tolist():
            label, dimension, size = results.setting_keys[setting]
            target = results.targets[label]
            part = target.part or only_part
            key = CellKey(target.name, part, dimension, size, results.methods[method])
            yield key, (setting, method)

    def setting_key(self, key: CellKey) -> tuple[str, int, int]:
        return self.results.setting_keys[self.cells[key][0]]

    def is_heavy(self, key: CellKey) -> bool:
        return bool(self.risks.heavy[self.cells[key]])

    def replicates(self, key: CellKey) -> _Replicates:
        errors, rows = self.results.errors, self.results.rows_of(*self.cells[key])
        replicate = errors["replicate"].to_numpy()[rows]
        status = errors["status"].iloc[rows]
        count = max(self._planned[self.cells[key]], replicate.max(initial=-1) + 1)
        answers = errors["selected"].to_numpy()[rows] & np.isfinite(self.risks.losses[rows])
        answer_rows = np.full(count, -1)
        answer_rows[replicate[answers]] = rows[answers]
        finished = np.ones(count, bool)
        finished[replicate[(status == "missing").to_numpy()]] = False
        # A fit has no row for a part that it leaves out, but a failed fit has one for every part.
        has_gaps = len(np.unique(replicate)) < count
        leaves_part_out = bool(key.part) and has_gaps and not (status == "ok").any()
        return _Replicates(answer_rows, finished, leaves_part_out)


@dataclass(frozen=True)
class MeasureChange:
    """How one method's loss, or one of its rates, changed."""

    overall: Change
    by_cell: dict[CellKey, Change]


class Comparison:
    """What changed from a baseline to a new run of the same study."""

    def __init__(
        self, base: Results, new: Results, tolerance: float, metric: str | None = None
    ) -> None:
        self.tolerance = tolerance
        self.metric = _shared_metric(base, new, metric)
        self.base = ComparedFolder(base, base.metrics[self.metric.name])
        self.new = ComparedFolder(new, self.metric)
        self.only_in_base = _unshared(self.base, self.new)
        self.only_in_new = _unshared(self.new, self.base)
        self.unfinished = False
        """Whether the new run has yet to make a fit of a cell that the baseline has too."""
        self.losses: dict[str, MeasureChange] = {}
        """By method. Where fits have several parts, each part of a method has its own entry,
        since the parts of one fit are not independent."""
        self.rates: dict[str, dict[str, MeasureChange]] = {}
        """By method as in `losses`, and then by the rate's name."""
        self._judge(self._pair_rows())

    def _pair_rows(self) -> dict[str, dict[CellKey, PairedValues]]:
        """By method and cell, the answers' rows for the replicates that both runs finished."""
        methods: dict[str, dict[CellKey, PairedValues]] = {}
        for key in filter(self.base.cells.__contains__, self.new.cells):
            base, new = self.base.replicates(key), self.new.replicates(key)
            self.unfinished |= not new.finished.all()
            shared = np.intersect1d(np.flatnonzero(base.finished), np.flatnonzero(new.finished))
            rows = PairedValues(base.answer_rows[shared], new.answer_rows[shared])
            has_answers = (rows.base >= 0).any() or (rows.new >= 0).any()
            if has_answers or not (base.leaves_part_out or new.leaves_part_out):
                part = self.new.results.targets[self.new.setting_key(key)[0]].part
                label = f"{key.method}: {part}" if part else key.method
                methods.setdefault(label, {})[key] = rows
        if not any(len(rows.base) for cells in methods.values() for rows in cells.values()):
            raise InputError(
                f"{self.base.results.folder} and {self.new.results.folder} share no finished fit: "
                "none has the same target, dimension, sample size, replicate and method"
            )
        return methods

    def _judge(self, methods: dict[str, dict[CellKey, PairedValues]]) -> None:
        tests: dict[tuple[str, str | None], LossTest | RateTest] = {}
        keys: dict[tuple[str, str | None], list[CellKey]] = {}
        for label, cells in methods.items():
            losses = [
                _values(rows, self.base.risks.losses, self.new.risks.losses)
                for rows in cells.values()
            ]
            tests[label, None] = LossTest(losses, self.new.risks.sign)
            keys[label, None] = list(cells)
            for name, rate in self.new.rates.items():
                if events := _paired_events(cells, self.base.rates[name], rate):
                    tests[label, name] = RateTest(list(events.values()), rate.rule, rate.nominal)
                    keys[label, name] = list(events)
        for (label, rate_name), (overall, by_setting) in judge(tests, self.tolerance).items():
            by_cell = dict(zip(keys[label, rate_name], by_setting, strict=True))
            if rate_name is None:
                self.losses[label] = MeasureChange(overall, by_cell)
                self.rates[label] = {}
            else:
                self.rates[label][rate_name] = MeasureChange(overall, by_cell)


def _shared_metric(base: Results, new: Results, name: str | None) -> Metric:
    base_kind, new_kind = base.study["kind"]["name"], new.study["kind"]["name"]
    if base_kind != new_kind:
        raise InputError(
            f"{base.folder} holds a {base_kind} study, and {new.folder} a {new_kind} one"
        )
    metric = new.metric(name)
    if metric.better is None:
        raise InputError(f"{metric.name} ranks no method; choose another with --metric")
    if metric.name not in base.metrics:
        raise InputError(f"{base.folder} has no {metric.name}; choose another with --metric")
    return metric


def _unshared(folder: ComparedFolder, other: ComparedFolder) -> list[CellKey]:
    return [
        key
        for key in folder.cells
        if key not in other.cells and not folder.replicates(key).leaves_part_out
    ]


def _values(rows: PairedValues, base_column: Array, new_column: Array) -> PairedValues:
    """A column's values in these rows of each folder; NaN where the row is -1."""
    return PairedValues(
        np.where(rows.base >= 0, base_column[rows.base], np.nan),
        np.where(rows.new >= 0, new_column[rows.new], np.nan),
    )


def _paired_events(
    cells: dict[CellKey, PairedValues], base: Rate, new: Rate
) -> dict[CellKey, PairedValues]:
    """The events of the replicates that count towards a rate in both runs, if a cell has any."""
    found = {}
    for key, rows in cells.items():
        events = _values(rows, base.events, new.events)
        both = ~np.isnan(events.base + events.new)
        if both.any():
            found[key] = PairedValues(events.base[both] == 1, events.new[both] == 1)
    return found
