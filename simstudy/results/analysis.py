"""The statistics of a study that the findings, figures and tables share."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from simstudy.contracts import Array, Metric
from simstudy.results import inference
from simstudy.results.inference import Interval, Paired
from simstudy.results.reading import Results

MAX_METHODS = 12
"""The most methods that figures show and that are compared in all pairs."""

_BATCH = 500_000
"""How many replicates of several settings are worked on at once."""


class Risks:
    """One metric, by setting and method. A heavy-tailed risk counts as unknown."""

    def __init__(self, results: Results, metric: Metric) -> None:
        self.results, self.metric = results, metric
        self.heavy = results.summarised("heavy_tail", metric) == 1
        self.value, self.se = (
            np.where(self.heavy, np.nan, results.summarised(column, metric))
            for column in ("risk", "risk_se")
        )
        self.done = results.summarised("replicates_ok", metric)
        self.planned = np.where(results.runs, results.summarised("replicates", metric), 0)
        self.sign = {"lower": 1, "higher": -1, None: 0}[metric.better]
        """Times this, less is better."""
        self.losses: Array = results.errors[results.column(metric)].to_numpy()
        """The metric in each row of the errors."""

    @cached_property
    def _batches(self) -> list[tuple[Array, Array]]:
        """Settings with equally many replicates, and their answers: setting, method, replicate."""
        errors, (settings, methods) = self.results.errors, self.results.shape
        setting, method = errors["setting_place"].to_numpy(), errors["method_place"].to_numpy()
        chosen = errors["selected"].to_numpy() & ~self.heavy[setting, method]
        setting, method, replicate = (x[chosen] for x in (setting, method, errors["replicate"]))
        replicate = pd.factorize(replicate, sort=True)[0]
        counts = np.ones(settings, int)
        np.maximum.at(counts, setting, replicate + 1)
        order = np.argsort(counts, kind="stable")
        starts = np.empty(settings, int)
        starts[order] = methods * (counts[order].cumsum() - counts[order])
        flat = np.full(methods * counts.sum(), np.nan)
        flat[starts[setting] + method * counts[setting] + replicate] = self.losses[chosen]
        batches = []
        for count in np.unique(counts):
            alike = np.flatnonzero(counts == count)
            for places in np.array_split(alike, min(len(alike), len(alike) * count // _BATCH + 1)):
                answers = flat[starts[places[0]] :][: len(places) * methods * count]
                batches.append((places, answers.reshape(-1, methods, count)))
        return batches

    def against(self, rival: Array | int, methods: Iterable[int] | None = None) -> Paired:
        """All methods, or some, against a rival in each setting."""
        rival = np.broadcast_to(rival, len(self.value))
        fields = np.full((len(Paired._fields), *self.value.shape), np.nan)
        fields[0] = 0
        for m in range(self.value.shape[1]) if methods is None else methods:
            for places, answers in self._batches:
                if (rival[places] != m).any():
                    theirs = answers[np.arange(len(places)), rival[places]]
                    fields[:, places, m] = Paired.of(answers[:, m], theirs)
        return Paired(*fields)

    @cached_property
    def least(self) -> Array:
        """The least loss of any replicate."""
        least = np.empty(self.value.shape)
        for places, answers in self._batches:
            least[places] = np.fmin.reduce(answers, axis=-1)
        return least

    @cached_property
    def interval(self) -> Interval:
        with np.errstate(invalid="ignore"):  # A loss may be infinite.
            return inference.mean_interval(self.value, self.se, self.done, self.least)

    @cached_property
    def best(self) -> Array:
        """The method of the best risk in each setting."""
        return np.where(np.isnan(self.value), np.inf, (self.sign or 1) * self.value).argmin(axis=1)

    @cached_property
    def against_best(self) -> Paired:
        return self.against(self.best)

    @cached_property
    def winners(self) -> Array:
        """Where a method's paired difference from each of its rivals is significant.

        Only the best risk is tested, and it must pass every test, so the chance of a false winner
        needs no correction for the number of rivals.
        """
        is_best = np.arange(self.value.shape[1]) == self.best[:, None]
        rivals = self.results.runs & ~is_best
        _, low, high = self.against_best.difference()
        beaten = low > 0 if self.sign > 0 else high < 0
        clear = (beaten | ~rivals).all(axis=1) & rivals.any(axis=1)
        return is_best & clear[:, None] & np.isfinite(self.value) & bool(self.sign)


@dataclass(frozen=True)
class Standing:
    """One method against the reference, over the settings that they share."""

    place: int
    method: str
    settings: Array
    ratios: Array
    mean: Interval


class Analysis:
    """A study as seen by one metric. Each statistic is computed when it is first asked for."""

    def __init__(
        self, results: Results, metric: str | None = None, reference: str | None = None
    ) -> None:
        self.results = results
        self.metric = results.metric(metric)
        self.chosen_reference = results.reference(reference)
        self.risks = Risks(results, self.metric)
        self.exponents = results.exponents(self.metric)
        self.baselines = {
            name: results.baseline(name, self.metric) for name in ("zero", "constant")
        }

    @cached_property
    def reference(self) -> int:
        """The chosen one; or, of the methods that meet a rival most, the best by geometric mean."""
        if self.chosen_reference is not None:
            return self.chosen_reference
        usable = inference.has_logarithm(self.risks.value)
        contests = usable[usable.sum(axis=1) > 1].sum(axis=0)
        widest = np.flatnonzero(contests == contests.max())
        logs = np.log(pd.DataFrame(self.risks.value).where(usable)[widest]) * self.risks.sign
        # Centred in each setting, since these methods need not share all of theirs.
        return int(logs.sub(logs.mean(axis=1), axis=0).sum().idxmin())

    @cached_property
    def against_reference(self) -> Paired:
        return self.risks.against(self.reference)

    @cached_property
    def standings(self) -> list[Standing]:
        """The other methods that share a setting with the reference, the best first."""
        if not self.risks.sign or (self.risks.value < 0).any():
            return []
        means = inference.geometric_mean_ratio(Paired(*(x.T for x in self.against_reference)))
        ratios, rows = self.against_reference.ratio().value, []
        for m, method in enumerate(self.results.methods):
            settings = np.flatnonzero(inference.has_logarithm(ratios[:, m]))
            if m != self.reference and len(settings):
                mean = Interval(*(part[m] for part in means))
                rows.append(Standing(m, method, settings, ratios[settings, m], mean))
        return sorted(rows, key=lambda row: self.risks.sign * float(row.mean.value))

    @cached_property
    def slopes(self) -> dict[tuple[str, int], Interval]:
        """Each method's slope, for the targets and dimensions where any method has one."""
        found, risks = {}, self.risks
        for problem, places in self.results.problems.items():
            value, *rest = (x[places].T for x in (risks.value, risks.se, risks.done, risks.least))
            if risks.sign > 0 and (inference.has_logarithm(value).sum(axis=1) >= 2).any():
                found[problem] = inference.slope(self.results.sizes[places], value, *rest)
        return found

    @cached_property
    def typical(self) -> Array:
        """The row of each method's answer of median loss in each setting, or else its first row.

        It is -1 where there are no rows.
        """
        selected = self.results.errors["selected"].to_numpy()
        typical = np.full(self.results.shape, -1)
        for s, m in np.argwhere(self.results.runs):
            rows = self.results.rows_of(s, m)
            answers = rows[selected[rows]]
            if len(answers):
                middle = (len(answers) - 1) // 2
                rows = answers[np.argsort(self.risks.losses[answers], kind="stable")[middle:]]
            typical[s, m] = rows[0] if len(rows) else -1
        return typical
