"""`Analysis`: the statistics of a study that its findings, figures and tables share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from simstudy.contracts import Array
from simstudy.results import inference
from simstudy.results.inference import Interval, Paired
from simstudy.results.reading import Results
from simstudy.results.risks import Risks


@dataclass(frozen=True)
class OverallRatio:
    """One method's risk over the reference's, in the settings that they share."""

    index: int
    method: str
    settings: Array
    ratios: Array
    """One for each of `settings`."""
    mean: Interval
    """Their geometric mean."""


class Analysis:
    """A study as judged by one metric. Each statistic is computed when it is first asked for."""

    def __init__(
        self, results: Results, metric: str | None = None, reference: str | None = None
    ) -> None:
        self.results = results
        self.metric = results.metric(metric)
        self.chosen_reference = results.reference(reference)
        """The index of the reference method, if the caller or the config names one."""
        self.risks = Risks(results, self.metric)
        self.exponents = results.exponents(self.metric)
        self.baselines = {
            name: results.baseline(name, self.metric) for name in ("zero", "constant")
        }

    @cached_property
    def reference(self) -> int:
        """The index of the method that the others are compared with.

        If none was chosen, it is the best by geometric mean, among the methods that can be compared
        with another in the most settings.
        """
        if self.chosen_reference is not None:
            return self.chosen_reference
        usable = inference.has_logarithm(self.risks.value)
        comparisons = usable[usable.sum(axis=1) > 1].sum(axis=0)
        candidates = np.flatnonzero(comparisons == comparisons.max())
        logs = np.log(pd.DataFrame(self.risks.value).where(usable)[candidates]) * self.risks.sign
        # Centred in each setting, since the candidates need not have the same settings.
        return int(logs.sub(logs.mean(axis=1), axis=0).sum().idxmin())

    @cached_property
    def against_reference(self) -> Paired:
        return self.risks.against(self.reference)

    @cached_property
    def overall_ratios(self) -> list[OverallRatio]:
        """Those of the methods that share a setting with the reference, the best first."""
        if not self.risks.sign or (self.risks.value < 0).any():
            return []
        by_method = Paired(*(field.T for field in self.against_reference))
        means = inference.geometric_mean_ratio(by_method)
        ratios = self.against_reference.ratio().value
        found = []
        for index, method in enumerate(self.results.methods):
            settings = np.flatnonzero(inference.has_logarithm(ratios[:, index]))
            if index != self.reference and len(settings):
                mean = means.at(index)
                found.append(OverallRatio(index, method, settings, ratios[settings, index], mean))
        return sorted(found, key=lambda ratio: self.risks.sign * float(ratio.mean.value))

    @cached_property
    def slopes(self) -> dict[tuple[str, int], Interval]:
        """Each method's slope of log risk on log n, by target and dimension, where any has one."""
        risks, found = self.risks, {}
        if risks.sign <= 0:
            return {}
        for problem, settings in self.results.problems.items():
            value, se, completed, least_loss = (
                array[settings].T
                for array in (risks.value, risks.se, risks.completed, risks.least_loss)
            )
            if (inference.has_logarithm(value).sum(axis=1) >= 2).any():
                sizes = self.results.sizes[settings]
                found[problem] = inference.slope(sizes, value, se, completed, least_loss)
        return found

    @cached_property
    def median_rows(self) -> Array:
        """By setting and method, the row of `Results.errors` with the answer of median loss.

        A cell without answers has its first row, and one without rows has -1.
        """
        found = np.full(self.results.shape, -1)
        for setting, method in np.argwhere(self.results.has_rows):
            answers = self.results.answer_rows(setting, method)
            if len(answers):
                by_loss = answers[np.argsort(self.risks.losses[answers], kind="stable")]
                found[setting, method] = by_loss[(len(answers) - 1) // 2]
            else:
                found[setting, method] = self.results.rows_of(setting, method)[0]
        return found
