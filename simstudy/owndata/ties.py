"""Equal numbers in data that should have a density: rounded values, and copies of whole rows.

An estimate that took them at face value would put spikes on them, and be rewarded for it by any
held-out row that shares a value with the fitted ones.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array

FEWEST_HEAPS = 4
FEWEST_COPIED = 30
"""Fewer distinct rows than this are the levels of something discrete."""


def is_atom(counts: Array) -> Array:
    """Whether each value is too frequent to be a slip."""
    return counts > max(10, 0.05 * counts.sum())


@dataclass(frozen=True, eq=False)
class Ties:
    """The distinct values of a column, and how it was rounded."""

    values: Array
    counts: Array

    @classmethod
    def of(cls, column: Array) -> Self:
        """Values that differ only as 0.1 + 0.2 does from 0.3 count as one."""
        y = np.sort(column)
        size = np.maximum(abs(y[1:]), abs(y[len(y) // 2])).clip(max=y[-1] - y[0])
        starts = np.flatnonzero(np.r_[True, np.diff(y) > 1e-12 * size])
        return cls(y[starts], np.diff(starts, append=len(y)))

    @cached_property
    def step(self) -> float:
        """The usual gap between frequent neighbours, so that stray values do not count; or 0."""
        if self.counts.max() == 1 or len(self.values) == 1:
            return 0.0
        weights = np.minimum(self.counts[:-1], self.counts[1:])
        gap = np.quantile(np.diff(self.values), 0.25, weights=weights, method="inverted_cdf")
        return float(f"{gap:.10g}")

    @cached_property
    def heaps(self) -> tuple[Array, float]:
        """The share of each value's rows that were rounded more coarsely, and that coarser step.

        Such values tower over both neighbours, as whole numbers do among tenths.
        """
        padded = np.pad(self.counts, 1, mode="reflect")
        around = np.maximum(padded[:-2], padded[2:])
        towers = self.counts > 2 * around + 2 * np.sqrt(around)
        if towers.sum() < FEWEST_HEAPS or self.counts[towers].sum() < 0.1 * self.counts.sum():
            return np.zeros(len(towers)), 0.0
        step = np.quantile(np.diff(self.values[towers]), 0.25, method="lower")
        return np.where(towers, 1 - around / self.counts, 0), float(step)

    def spread(self, column: Array, ends: Array, rng: Generator) -> Array:
        """Move each value to a random place in the interval that was rounded to it."""
        if not self.step:
            return column
        # A wider gap between tied values is a step too, if one beside it is much like it: as
        # after rounding to significant digits, or taking logarithms of counts.
        gaps, tied = np.diff(self.values), self.counts > 1
        padded = np.pad(gaps, 1, mode="reflect")
        even = tied[:-1] & tied[1:] & (gaps < 1.9 * np.maximum(padded[:-2], padded[2:]))
        steps = np.pad(np.where(even, gaps, 0).clip(min=self.step), 1, mode="edge")
        k = np.searchsorted(self.values, column, side="right") - 1
        shares, coarse = self.heaps
        heaped = rng.random(len(k)) < shares[k]
        low = np.maximum(column - np.where(heaped, coarse, steps[k]) / 2, ends[0])
        high = np.minimum(column + np.where(heaped, coarse, steps[k + 1]) / 2, ends[1])
        return low + (high - low) * _stratified(2 * k + heaped, rng)

    def counts_from(self, end: float) -> bool:
        """Whether the column counts steps from this bound, which is then one of its levels."""
        if not self.step or abs(self.values - end).min() > self.step / 2:
            return False
        levels = (self.values - end) / self.step
        whole = np.average(abs(levels - levels.round()) < 1e-3, weights=self.counts) > 0.9
        return bool(whole and (self.step == 1 or np.average(abs(levels), weights=self.counts) < 8))


def _stratified(groups: Array, rng: Generator) -> Array:
    """Uniform numbers that are evenly spaced, in random order, within each group."""
    order, sizes = np.argsort(groups + rng.random(len(groups))), np.bincount(groups)
    ranks = np.empty(len(groups))
    ranks[order] = np.arange(len(groups))
    return (ranks - (sizes.cumsum() - sizes)[groups] + rng.random(len(groups))) / sizes[groups]


def without_copies(x: Array) -> tuple[Array, Array]:
    """The rows in sorted order, each copied one once, and how many times each is to count."""
    order = np.argsort(x[:, -1])
    if np.diff(x[order, -1]).all():
        return x[order], np.ones(len(x), np.intp)
    x = x[np.lexsort(x.T)]
    starts = np.flatnonzero(np.r_[True, np.diff(x, axis=0).any(axis=1)])
    counts = np.diff(starts, append=len(x))
    if counts.max() == 1 or len(starts) < FEWEST_COPIED or _rounded_alike(x[starts], counts):
        return x, np.ones(len(x), np.intp)
    counts //= np.gcd.reduce(counts)
    units = np.where(is_atom(counts), counts, 1)
    return np.repeat(x[starts], units, axis=0), np.repeat(counts // units, units)


def _rounded_alike(rows: Array, counts: Array) -> bool:
    """Whether rounding explains the repeats: the levels next to a repeated row are then taken."""
    if rows.shape[1] == 1:
        ratios = np.diff(np.log(np.diff(rows[:, 0])))
        even = np.average(abs(ratios) < 0.6, weights=counts[1:-1])  # 0.29 for random points
        return bool(even > 0.55 or Ties(rows[:, 0], counts).heaps[1])
    from scipy.spatial import KDTree

    levels = np.column_stack([np.unique(column, return_inverse=True)[1] for column in rows.T])
    repeated = np.flatnonzero(counts > 1)
    repeated = repeated[:: 1 + len(repeated) // 1000]
    distances = KDTree(levels).query(levels[repeated], [2], p=np.inf, distance_upper_bound=1.5)[0]
    return bool(np.average(np.isfinite(distances[:, 0]), weights=counts[repeated]) > 0.8)
