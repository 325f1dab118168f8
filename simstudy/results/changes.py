"""Tests of whether a method got worse between two runs, beyond a tolerance and Monte Carlo error.

Both runs fitted the same samples, so every test is paired by replicate. A method is tested in each
setting, which finds a large change anywhere, and over all settings, which finds a small change
everywhere. Settings are independent.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import bdtr, bdtrc, betainc, stdtr

from simstudy.contracts import Array
from simstudy.results.event_rates import RateRule
from simstudy.results.inference import Paired, welch

STUDY_LEVEL = 0.04
"""The chance of any false alarm in a study, if all its methods are worse by just the tolerance."""

FAILS = "now fails"
WORSE = "worse"
UNJUDGED = "cannot be judged"
PERHAPS_WORSE = "perhaps worse"
BETTER = "better"
UNCLEAR = "no clear change"
UNTESTED = "changed, not tested"
IDENTICAL = "identical"
VERDICTS = (FAILS, WORSE, UNJUDGED, PERHAPS_WORSE, BETTER, UNCLEAR, UNTESTED, IDENTICAL)
"""The gravest first."""

_Name = TypeVar("_Name", bound=Hashable)


def gravest(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=VERDICTS.index)


class PairedValues(NamedTuple):
    """A method's values in one setting, by replicate, in the baseline and in the new run."""

    base: Array
    new: Array

    @property
    def differ(self) -> bool:
        return not np.array_equal(self.base, self.new, equal_nan=True)


class SignificanceLevels(NamedTuple):
    """The share of `STUDY_LEVEL` that one test gets."""

    overall: float
    single: float


@dataclass(frozen=True)
class Change:
    """How a risk or a rate changed, in one setting or over all."""

    base: float
    new: float
    pairs: int
    verdict: str
    growth: float = np.nan
    """The share by which a risk grew; over several settings, the mean share."""
    growth_se: float = np.nan
    newly_failed: int = 0


class MethodChanges(NamedTuple):
    overall: Change
    """Its verdict is the method's, which a single setting can decide."""
    by_setting: list[Change]


@dataclass(frozen=True)
class LossTest:
    """A one-sided t test of a method's risk. NaN marks a fit without a finite loss."""

    settings: Sequence[PairedValues]
    sign: int = 1
    """1 if lower is better, and -1 if higher is."""

    @property
    def changed_settings(self) -> int:
        return sum(losses.differ for losses in self.settings)

    @np.errstate(all="ignore")
    def run(self, tolerance: float, levels: SignificanceLevels) -> MethodChanges:
        differs = np.array([losses.differ for losses in self.settings])
        paired = Paired(*np.array([Paired.of(new, base) for base, new in self.settings]).T)
        has_pairs = paired.pairs > 0
        effect, variance, on_log_scale = self._effects(paired, differs)
        allowed = np.log1p(tolerance) if on_log_scale else tolerance
        # The variance of skewed losses is less certain, as if it came from fewer replicates.
        effective_pairs = 1 + (paired.pairs - 1) / (1 + paired.stretch_a + paired.stretch_b)
        lost = np.array([np.sum(np.isnan(new) > np.isnan(base)) for base, new in self.settings])
        gained = np.array([np.sum(np.isnan(new) < np.isnan(base)) for base, new in self.settings])
        fails_more = _more_lost_than_gained(lost.sum(), gained.sum(), levels.overall)

        def change(chosen: list[int], level: float) -> Change:
            weights = has_pairs[chosen] / has_pairs[chosen].sum()
            mean = float(effect[chosen] @ weights)
            mean_variance, degrees = welch(
                weights * differs[chosen], variance[chosen], effective_pairs[chosen]
            )
            se = float(np.sqrt(mean_variance))
            if fails_more and lost[chosen].any():
                verdict = FAILS
            elif not has_pairs[chosen].any():
                only_mended = gained[chosen].any() and not lost[chosen].any()
                verdict = BETTER if only_mended else UNJUDGED
            elif not differs[chosen].any():
                verdict = IDENTICAL
            else:
                verdict = _t_verdict(self.sign * mean, se, float(degrees), allowed, level)
            return Change(
                base=float(np.mean(paired.b[chosen])),
                new=float(np.mean(paired.a[chosen])),
                pairs=int(paired.pairs[chosen].sum()),
                verdict=verdict,
                growth=np.expm1(mean) if on_log_scale else mean,
                growth_se=np.exp(mean) * se if on_log_scale else se,
                newly_failed=int(lost[chosen].sum()),
            )

        indices = list(range(len(self.settings)))
        by_setting = [change([i], levels.single) for i in indices]
        return _combined(change(indices, levels.overall), by_setting, self.changed_settings)

    def _effects(self, paired: Paired, differs: Array) -> tuple[Array, Array, bool]:
        """Each setting's change, its variance, and whether they are on the logarithmic scale.

        The logarithm of the ratio of risks is preferred, since its error stays small even where a
        few replicates have exploded. Otherwise the change is a difference over the baseline's risk.
        """
        changed = differs & (paired.pairs > 0)
        effect, variance = np.log(paired.a / paired.b), paired.log_variance
        has_variance = np.isfinite(variance) | (paired.pairs == 1)
        has_logarithm = np.isfinite(effect) & (paired.b > 0) & has_variance
        on_log_scale = self.sign > 0 and bool(has_logarithm[changed].all())
        if not on_log_scale:
            scale = np.abs(np.where(paired.b == 0, paired.a, paired.b))
            effect = np.nan_to_num((paired.a - paired.b) / scale)
            variance = paired.variance / scale**2
        return np.where(changed, effect, 0), np.where(changed, variance, 0), on_log_scale


def _t_verdict(worsening: float, se: float, degrees: float, allowed: float, level: float) -> str:
    def p_value(effect: float) -> float:
        """For the hypothesis that the effect is no more than is allowed."""
        excess = effect - allowed
        return float(excess <= 0) if se == 0 else stdtr(degrees, -excess / se)

    if p_value(worsening) < level:
        return WORSE
    if worsening > allowed:
        return UNJUDGED if np.isnan(se) else PERHAPS_WORSE
    return BETTER if p_value(-worsening) < level else UNCLEAR


def _more_lost_than_gained(lost: int, gained: int, level: float) -> bool:
    """Any loss counts, unless results come and go at random: then a sign test decides."""
    return lost > 0 and (gained == 0 or bdtrc(lost - 1, lost + gained, 0.5) < level)


@dataclass(frozen=True)
class RateTest:
    """A test of how often a method's fits have an event. The values are booleans, without gaps."""

    settings: Sequence[PairedValues]
    rule: RateRule
    nominal: float = np.nan

    @property
    def changed_settings(self) -> int:
        return sum(events.differ for events in self.settings)

    def run(self, tolerance: float, levels: SignificanceLevels) -> MethodChanges:
        base, new = np.hstack(self.settings)
        fails_more = _more_lost_than_gained(np.sum(base > new), np.sum(base < new), levels.overall)

        def change(chosen: Sequence[PairedValues], level: float) -> Change:
            changed = [events for events in chosen if events.differ]
            if not changed:
                verdict = IDENTICAL
            elif self.rule is RateRule.SHOWN_ONLY:
                verdict = UNTESTED
            elif self.rule is RateRule.NEVER_LOST:
                verdict = _presence_verdict(changed, fails_more)
            else:
                verdict = self._nominal_verdict(changed, tolerance, level)
            base, new = np.hstack(chosen)
            return Change(base.mean(), new.mean(), len(base), verdict)

        by_setting = [change([events], levels.single) for events in self.settings]
        return _combined(change(self.settings, levels.overall), by_setting, self.changed_settings)

    def _nominal_verdict(
        self, settings: Sequence[PairedValues], tolerance: float, level: float
    ) -> str:
        errors, nominal, directions = settings, self.nominal, [1]
        if self.rule is RateRule.NEAR_NOMINAL:
            errors = [PairedValues(~base, ~new) for base, new in settings]
            nominal, directions, level = 1 - nominal, [1, -1], level / 2
        found = [_error_rate_verdict(errors, nominal, way, tolerance, level) for way in directions]
        if gravest(found) != UNCLEAR:
            return gravest(found)
        swapped = [PairedValues(new, base) for base, new in errors]
        back = [_error_rate_verdict(swapped, nominal, way, tolerance, level) for way in directions]
        return BETTER if WORSE in back else UNCLEAR


def _presence_verdict(settings: Sequence[PairedValues], fails_more: bool) -> str:
    """Whether an optional output was lost: on balance over all settings, or wholly in these."""
    base, new = np.hstack(settings)
    if not np.any(base > new):
        return BETTER
    return FAILS if fails_more or not new.any() else UNCLEAR


def _error_rate_verdict(
    settings: Sequence[PairedValues], nominal: float, direction: int, tolerance: float, level: float
) -> str:
    """Whether an error rate moved away from its nominal value, upwards (1) or downwards (-1).

    It must have passed both the baseline's rate, by McNemar's sign test on the pairs, and the
    nominal rate, by the binomial test. Since both tests must reject, each can have the whole level.
    """
    factor = (1 + tolerance) ** direction
    base, new = np.hstack(settings)
    base_counts = np.array([errors.base.sum() for errors in settings])
    nominal_counts = nominal * np.array([len(errors.base) for errors in settings])
    if direction > 0:
        bounds = np.maximum(base_counts, nominal_counts)
        p_nominal = bdtrc(new.sum() - 1, len(new), min(factor * nominal, 1))
    else:  # Fewer errors are worse only if they are further from the nominal count than before.
        bounds = nominal_counts - np.abs(base_counts - nominal_counts)
        p_nominal = bdtr(new.sum(), len(new), factor * nominal)
    excess = direction * (new.sum() - factor * bounds.sum())
    if excess <= 0:
        return UNCLEAR
    # With no tolerance, these are the number of pairs that disagree and of those that got worse.
    discordant = np.sum((new - factor * base) ** 2)
    worsened = min((discordant + excess) / 2, discordant)
    p_paired = betainc(worsened, discordant - worsened + 1, 0.5)
    if max(p_paired, p_nominal) < level:
        return WORSE
    too_few_pairs = len(new) == 1 or (p_nominal < level and 0.5 ** (len(new) - 1) >= level)
    return UNJUDGED if too_few_pairs else PERHAPS_WORSE


def _combined(overall: Change, by_setting: list[Change], changed_settings: int) -> MethodChanges:
    """Give the overall change the verdict of the method.

    If only one setting changed, it decides alone: the overall test would be that test again.
    """
    verdicts = [change.verdict for change in by_setting]
    if changed_settings > 1:
        verdicts = [overall.verdict, *{FAILS, WORSE, UNJUDGED}.intersection(verdicts)]
    return MethodChanges(replace(overall, verdict=gravest(verdicts)), by_setting)


def judge(
    tests: Mapping[_Name, LossTest | RateTest], tolerance: float
) -> dict[_Name, MethodChanges]:
    """Run all tests of a study, which share `STUDY_LEVEL`.

    Half of it goes to the tests over all settings, and half to those of single settings. Each half
    is shared equally (Bonferroni) by the tests whose values differ at all.
    """
    changed = [
        test.changed_settings
        for test in tests.values()
        if isinstance(test, LossTest) or test.rule is not RateRule.SHOWN_ONLY
    ]
    overall_tests = sum(count > 1 for count in changed)
    single_share = STUDY_LEVEL / 2 if overall_tests else STUDY_LEVEL
    levels = SignificanceLevels(
        overall=STUDY_LEVEL / 2 / max(overall_tests, 1), single=single_share / max(sum(changed), 1)
    )
    return {name: test.run(tolerance, levels) for name, test in tests.items()}
