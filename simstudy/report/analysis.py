"""The statistics of a study that the findings, figures and tables share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from simstudy.contracts import Array
from simstudy.report import inference
from simstudy.report.inference import Interval, Paired
from simstudy.report.results import MAIN_METRIC, PROBLEM, SETTING, Results

MAX_METHODS = 12
"""The most methods that figures show and that are compared in all pairs."""

_NOT_LOSSES = {"mass"}


@dataclass(frozen=True)
class Risks:
    """One metric, by setting and method."""

    metric: str
    value: Array
    se: Array
    done: Array
    planned: Array
    answers: Array

    @property
    def is_loss(self) -> bool:
        return self.metric not in _NOT_LOSSES

    @cached_property
    def runs(self) -> Array:
        """Where the config has the method."""
        return self.planned > 0

    @cached_property
    def best(self) -> Array:
        """The method of least risk in each setting."""
        return np.where(np.isnan(self.value), np.inf, self.value).argmin(axis=1)

    @cached_property
    def against_best(self) -> Paired:
        best = self.answers[np.arange(len(self.best)), self.best]
        return inference.paired(self.answers, best[:, None])

    @cached_property
    def winners(self) -> Array:
        """Where a method's paired difference from each of its rivals is significant.

        Only the least risk is tested, and it must pass every test, so the chance of a false winner
        needs no correction for the number of rivals.
        """
        is_best = np.arange(self.value.shape[1]) == self.best[:, None]
        rivals = self.runs & ~is_best
        beaten = self.against_best.difference.low > 0
        clear = (beaten | ~rivals).all(axis=1) & rivals.any(axis=1)
        return is_best & clear[:, None] & np.isfinite(self.value) & self.is_loss


@dataclass(frozen=True)
class Standing:
    """One method against the reference, over the settings that they share."""

    method: str
    ratios: Array
    mean: Interval


class Analysis:
    """Each statistic is computed when it is first asked for."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.risks = self.risks_of(MAIN_METRIC)

    def risks_of(self, metric: str) -> Risks:
        columns = ("risk", "risk_se", "replicates_ok", "replicates")
        value, se, done, planned = (self.results.summarised(name, metric) for name in columns)
        return Risks(metric, value, se, done, planned, self.results.answers(metric))

    def against(self, method: int) -> Paired:
        """Every method against this one, by method and setting."""
        answers = self.risks.answers.swapaxes(0, 1)
        return inference.paired(answers, answers[method])

    def all_pairs(self) -> Iterator[tuple[int, Paired]]:
        return ((m, self.against(m)) for m in range(min(len(self.results.methods), MAX_METHODS)))

    @cached_property
    def reference(self) -> int:
        """Of the methods that meet a rival in the most settings, the best by geometric mean."""
        usable = inference.has_logarithm(self.risks.value)
        contests = usable[usable.sum(axis=1) > 1].sum(axis=0)
        widest = np.flatnonzero(contests == contests.max())
        logs = np.log(pd.DataFrame(self.risks.value).where(usable)[widest])
        # Centred in each setting, since these methods need not share all of theirs.
        return int(logs.sub(logs.mean(axis=1), axis=0).sum().idxmin())

    @cached_property
    def standings(self) -> list[Standing]:
        """The other methods that share a setting with the reference, the best first."""
        comparison = self.against(self.reference)
        means = inference.geometric_mean_ratio(comparison)
        rows = []
        for m, method in enumerate(self.results.methods):
            ratios = comparison.ratio.value[m]
            ratios = ratios[inference.has_logarithm(ratios)]
            if m != self.reference and len(ratios):
                rows.append(Standing(method, ratios, Interval(*(part[m] for part in means))))
        return sorted(rows, key=lambda row: float(row.mean.value))

    @cached_property
    def slopes(self) -> dict[tuple[str, int], Interval]:
        """Each method's slope, for the targets and dimensions where any method has one."""
        found = {}
        for problem, places in self.results.problems.items():
            value, se, done = (
                x[places].T for x in (self.risks.value, self.risks.se, self.risks.done)
            )
            if (inference.has_logarithm(value).sum(axis=1) >= 2).any():
                found[problem] = inference.slope(self.results.sizes[places], value, se, done)
        return found

    @cached_property
    def networks(self) -> pd.DataFrame:
        """A row for each setting and method that has trained networks, in the report's order."""
        rows = self.results.networks
        setting, method = self.results.places(rows)
        rows = rows.assign(excess=rows["nonzero_weights"] / rows["weight_budget"])
        groups = rows.groupby([setting, method])
        table = groups.agg(
            **{key: (key, "first") for key in [*SETTING, "method"]},
            trained=("status", "size"),
            judged=("collapsed", "count"),
            collapsed=("collapsed", "sum"),
            nonzero=("nonzero_weights", "median"),
            budget=("weight_budget", "median"),
            excess=("excess", "median"),
        )
        return table.reset_index(drop=True)

    @cached_property
    def selection(self) -> pd.DataFrame:
        """The selected and the median test error, for each sample with three networks or more."""
        rows = self.results.networks
        rows = rows.assign(chosen=rows["test_error"].where(rows["selected"]))
        table = rows.groupby([*SETTING, "replicate", "method"]).agg(
            chosen=("chosen", "first"), median=("test_error", "median"), count=("status", "size")
        )
        return table[table["chosen"].notna() & (table["count"] >= 3)].reset_index()

    @cached_property
    def failures(self) -> pd.DataFrame:
        """Failed fits, counted by target, dimension, method and message; the commonest first."""
        failed = self.results.errors[self.results.errors["status"] == "failed"]
        groups = failed.groupby([*PROBLEM, "method", "message"])["sample_size"]
        table = groups.agg(fits="size", sizes=lambda sizes: sorted(set(sizes))).reset_index()
        return table.sort_values("fits", ascending=False, kind="stable")
