"""The risks of one metric, by setting and method: their intervals, paired tests and winners."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from simstudy.contracts import Array, Metric
from simstudy.results import inference
from simstudy.results.design import CELL
from simstudy.results.inference import Interval, Paired
from simstudy.results.reading import Results

_BATCH_REPLICATES = 500_000
"""About how many replicates, of all its settings together, a batch has. It bounds the memory."""


class Risks:
    """Arrays are by setting and method. A heavy-tailed risk counts as unknown, and is NaN."""

    def __init__(self, results: Results, metric: Metric) -> None:
        self.results, self.metric = results, metric
        self.heavy = results.summary_column("heavy_tail", metric) == 1
        self.value = np.where(self.heavy, np.nan, results.summary_column("risk", metric))
        self.se = np.where(self.heavy, np.nan, results.summary_column("risk_se", metric))
        self.completed = results.summary_column("replicates_ok", metric)
        self.planned = np.where(results.has_rows, results.summary_column("replicates", metric), 0)
        self.sign = {"lower": 1, "higher": -1, None: 0}[metric.better]
        """1 if lower is better, -1 if higher is, and 0 if the metric ranks no method."""
        self.losses: Array = results.errors[results.column(metric)].to_numpy()
        """The metric in each row of `Results.errors`."""

    @cached_property
    def _batches(self) -> list[tuple[Array, Array]]:
        """The answers' losses as arrays by setting, method and replicate, with NaN for a gap.

        Settings may differ in their number of replicates, so those with the same number form a
        batch. Each item is the indices of a batch's settings, and its array.
        """
        errors = self.results.errors
        n_settings, n_methods = self.results.shape
        setting, method = (errors[name].to_numpy() for name in CELL)
        usable = errors["selected"].to_numpy() & ~self.heavy[setting, method]
        setting, method = setting[usable], method[usable]
        replicate, _ = pd.factorize(errors["replicate"][usable], sort=True)
        counts = np.ones(n_settings, int)
        np.maximum.at(counts, setting, replicate + 1)

        # All batches are views of one flat array, which has the settings in order of their counts.
        order = np.argsort(counts, kind="stable")
        starts = np.empty(n_settings, int)
        starts[order] = n_methods * (counts[order].cumsum() - counts[order])
        flat = np.full(n_methods * counts.sum(), np.nan)
        flat[starts[setting] + method * counts[setting] + replicate] = self.losses[usable]
        batches = []
        for count in np.unique(counts):
            alike = np.flatnonzero(counts == count)
            n_batches = min(len(alike), len(alike) * count // _BATCH_REPLICATES + 1)
            for settings in np.array_split(alike, n_batches):
                start = starts[settings[0]]
                losses = flat[start : start + len(settings) * n_methods * count]
                batches.append((settings, losses.reshape(-1, n_methods, count)))
        return batches

    def against(self, rival: Array | int, methods: Iterable[int] | None = None) -> Paired:
        """All methods, or some, paired with a rival: one method, or one for each setting."""
        n_settings, n_methods = self.results.shape
        rival = np.broadcast_to(rival, n_settings)
        fields = np.full((len(Paired._fields), n_settings, n_methods), np.nan)
        fields[Paired._fields.index("pairs")] = 0
        for method in range(n_methods) if methods is None else methods:
            for settings, losses in self._batches:
                if (rival[settings] != method).any():
                    rival_losses = losses[np.arange(len(settings)), rival[settings]]
                    fields[:, settings, method] = Paired.of(losses[:, method], rival_losses)
        return Paired(*fields)

    @cached_property
    def least_loss(self) -> Array:
        """The least loss of any replicate, which tells whether the losses can be negative."""
        least = np.empty(self.results.shape)
        for settings, losses in self._batches:
            least[settings] = np.fmin.reduce(losses, axis=-1)
        return least

    @cached_property
    def interval(self) -> Interval:
        with np.errstate(invalid="ignore"):  # A loss may be infinite.
            return inference.mean_interval(self.value, self.se, self.completed, self.least_loss)

    @cached_property
    def best(self) -> Array:
        """For each setting, the index of the method with the best risk."""
        return np.where(np.isnan(self.value), np.inf, (self.sign or 1) * self.value).argmin(axis=1)

    @cached_property
    def against_best(self) -> Paired:
        return self.against(self.best)

    @cached_property
    def winners(self) -> Array:
        """Whether a method's paired difference from each of its rivals is significant.

        Only the best risk is tested, and it must pass every test, so the chance of a false winner
        needs no correction for the number of rivals.
        """
        if not self.sign:
            return np.zeros(self.results.shape, bool)
        is_best = np.arange(len(self.results.methods)) == self.best[:, None]
        is_rival = self.results.has_rows & ~is_best
        _, low, high = self.against_best.difference()
        is_beaten = low > 0 if self.sign > 0 else high < 0
        has_winner = (is_beaten | ~is_rival).all(axis=1) & is_rival.any(axis=1)
        return is_best & has_winner[:, None] & np.isfinite(self.value)
