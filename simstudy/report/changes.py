"""Whether methods got worse from one run to another, beyond a tolerance and Monte Carlo error."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtrc, stdtr

from simstudy.contracts import Array
from simstudy.results.inference import Paired, welch

LEVEL = 0.04
"""The chance of any false alarm in a study, if all its methods are worse by just the tolerance."""

FAILS, WORSE, UNJUDGED = "now fails", "worse", "cannot be judged"
VERDICTS = (FAILS, WORSE, UNJUDGED, "perhaps worse", "better", "no clear change", "identical")
"""The gravest first."""


class Losses(NamedTuple):
    """One method in one setting, on the replicates that both runs finished. NaN is a failure."""

    base: Array
    new: Array


@dataclass(frozen=True)
class Change:
    """Of one method, in one setting or over all."""

    base: float
    new: float
    share: float
    """By which the risk grew; over several settings, the mean."""
    se: float
    pairs: int
    broken: int
    """Fits that had a result, and now have none."""
    verdict: str


class _Test(NamedTuple):
    """How much worse a method is, on the scale on which it is tested."""

    loss: float
    se: float
    degrees: float
    allowed: float

    def p(self, sign: int) -> float:
        """For the method being worse (1) or better (-1) by more than is allowed."""
        excess = sign * self.loss - self.allowed
        return float(excess <= 0) if self.se == 0 else stdtr(self.degrees, -excess / self.se)

    def verdict(self, level: float) -> str:
        if self.p(1) < level:
            return WORSE
        if self.loss > self.allowed:
            return UNJUDGED if np.isnan(self.se) else "perhaps worse"
        return "better" if self.p(-1) < level else "no clear change"


def judge(
    methods: Mapping[Hashable, Sequence[Losses]], sign: int, tolerance: float
) -> dict[Hashable, tuple[Change, list[Change]]]:
    """Each method's change over all its settings, which are independent, and in each of them.

    Half of the level goes to the tests over all settings, which find a small loss everywhere, and
    half to those of single settings, which find a large loss anywhere. Each half is shared
    equally (Bonferroni) by the tests whose rows differ at all.
    """
    differs = {
        key: [not np.array_equal(*cell, equal_nan=True) for cell in cells]
        for key, cells in methods.items()
    }
    singles = sum(map(sum, differs.values()))
    pooled = sum(sum(marks) > 1 for marks in differs.values())
    levels = LEVEL / 2 / max(pooled, 1), LEVEL / (2 if pooled else 1) / max(singles, 1)
    return {
        key: _method(cells, np.array(differs[key]), sign, tolerance, levels)
        for key, cells in methods.items()
    }


@np.errstate(all="ignore")
def _method(
    cells: Sequence[Losses], differs: Array, sign: int, tolerance: float, levels: tuple[float, ...]
) -> tuple[Change, list[Change]]:
    paired = Paired(*np.array([Paired.of(cell.new, cell.base) for cell in cells]).T)
    n, known = paired.pairs, paired.pairs > 0
    value, variance = np.log(paired.a / paired.b), paired.log_variance
    # A ratio's logarithm has a small error even where a few replicates have exploded.
    regular = np.isfinite(value) & (paired.b > 0) & (np.isfinite(variance) | (n == 1))
    logs = sign > 0 and bool(regular[known & differs].all())
    if not logs:
        scale = np.abs(np.where(paired.b == 0, paired.a, paired.b))
        value, variance = np.nan_to_num((paired.a - paired.b) / scale), paired.variance / scale**2
    value, variance = np.where(differs, value, 0), np.where(differs, variance, 0)
    # The variance of skewed losses is less certain, as if it came from fewer replicates.
    worth = 1 + (n - 1) / (1 + paired.stretch_a + paired.stretch_b)
    allowed = np.log1p(tolerance) if logs else tolerance
    broken, mended = np.array(
        [[(np.isnan(x) & ~np.isnan(y)).sum() for x, y in (cell[::-1], cell)] for cell in cells]
    ).T
    # Where failures come and go at random, there must be clearly more of them.
    moved = broken.sum() + mended.sum()
    fails = not mended.any() or bdtrc(broken.sum() - 1, moved, 0.5) < levels[0]

    def change(chosen: Any, level: float) -> Change:
        weights = known[chosen] / known[chosen].sum()
        mean = float(np.where(known, value, 0)[chosen] @ weights)
        spread, degrees = welch(weights * differs[chosen], variance[chosen], worth[chosen])
        se = float(np.sqrt(spread))
        verdict = _Test(sign * mean, se, float(degrees), allowed).verdict(level)
        if fails and broken[chosen].any():
            verdict = FAILS
        elif not differs[chosen].any():
            verdict = "identical"
        base, new = (float(np.mean(x[chosen])) for x in (paired.b, paired.a))
        share, se = (np.expm1(mean), np.exp(mean) * se) if logs else (mean, se)
        return Change(base, new, share, se, int(n[chosen].sum()), broken[chosen].sum(), verdict)

    singles = [change([i], levels[1]) for i in range(len(cells))]
    whole = change(slice(None), levels[0] if differs.sum() > 1 else 0)
    grave = {c.verdict for c in singles} & {WORSE, UNJUDGED}
    if differs.sum() == 1:
        grave = {singles[differs.argmax()].verdict}
    verdict = min({whole.verdict, *grave}, key=VERDICTS.index)
    return replace(whole, verdict=verdict), singles
