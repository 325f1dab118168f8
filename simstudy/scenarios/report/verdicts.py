"""What is biased, undercovers or rejects too often, beyond Monte Carlo error."""

from collections.abc import Iterator

import numpy as np

from simstudy.contracts import Array
from simstudy.report import text
from simstudy.report.section import Finding
from simstudy.scenarios.report.performance import Measured, Performance, with_error

FALSE_FINDINGS = 0.05
"""The chance of any, in a whole report."""
_NAMED = 6
"""The most findings on one measure; the tables mark all."""
_WORDS = {
    "bias": ("is biased", "bias"),
    "coverage": ("undercovers", "undercoverage"),
    "type_i_error": ("has too high a type I error", "excess of type I errors"),
}


@np.errstate(all="ignore")
def bias_p_values(bias: Array, se: Array, fits: Array) -> Array:
    """A two-sided t test, made stricter so that it keeps its size far in the tail.

    Skewness g moves the quantile z of the statistic by about g (2 z^2 + 1) / (6 sqrt(R)). Near
    z = 3, the divisor makes up for g = 2.5. Estimates that never vary count from 100 fits on, as
    fewer may all have missed a rare event.
    """
    from scipy.special import stdtr

    t = np.where(bias == 0, 0, np.abs(bias) / se) / (1 + 3 / np.sqrt(fits))
    return np.where((se > 0) | (fits >= 100), 2 * stdtr(fits - 1, -t), np.nan)


def share_p_values(share: Measured, too_high: bool) -> Array:
    """The exact binomial test, on one side."""
    from scipy.special import betainc

    p, nominal = ((x if too_high else 100 - x) / 100 for x in (share.value, share.nominal))
    events = np.rint(p * share.fits)
    return np.where(events == 0, 1, betainc(events, share.fits - events + 1, nominal))


def holm(p: Array) -> Array:
    """Marks the p-values that Holm's method rejects. NaN is no test."""
    ranked = np.sort(p[~np.isnan(p)])
    accepted = ranked[ranked * np.arange(len(ranked), 0, -1) > FALSE_FINDINGS]
    return p < accepted.min(initial=np.inf)


def judge(performance: Performance) -> dict[str, Array]:
    """For each tested measure: 1 where it is at fault, 0 where not, NaN where there is no test."""
    bias, coverage, size = (performance.measures[name] for name in _WORDS)
    errors, truths = performance.results.errors, np.zeros((len(bias.value), 1))
    np.fmax.at(truths[:, 0], errors["setting_place"], errors["truth"].abs())
    beyond_rounding = np.where(np.abs(bias.value) <= 1e-12 * truths, 0, bias.value)
    p = np.array(
        [
            bias_p_values(beyond_rounding, bias.se, bias.fits),
            share_p_values(coverage, too_high=False),
            share_p_values(size, too_high=True),
        ]
    )
    return dict(zip(_WORDS, np.where(np.isnan(p), np.nan, holm(p)), strict=True))


def findings(performance: Performance) -> Iterator[Finding]:
    methods = np.array(performance.results.methods)
    for name, verdicts in judge(performance).items():
        faults = list(_faults(performance, performance.measures[name], verdicts))
        yield from faults[:_NAMED]
        if len(faults) > _NAMED:
            more = text.count(len(faults) - _NAMED, "more case")
            yield Finding(f"The tables mark {more} of {_WORDS[name][1]}.", warning=True)
        sound = (verdicts == 0).any(axis=0) & ~(verdicts == 1).any(axis=0)
        if sound.any():
            measure = performance.measures[name]
            values = measure.value[(verdicts == 0) & sound]
            yield Finding(
                f"No {_WORDS[name][1]} beyond Monte Carlo error shows for "
                f"{text.listing(list(methods[sound]), joint='or')}.",
                f"Over the settings, the {_noun(measure)} is "
                f"{text.span(values)}{'%' * measure.is_share}.",
            )


def _noun(measure: Measured) -> str:
    return "type I error" if measure.name == "type_i_error" else measure.name


def _faults(performance: Performance, measure: Measured, verdicts: Array) -> Iterator[Finding]:
    results, spread = performance.results, performance.measures["empirical_se"].value
    with np.errstate(all="ignore"):
        sizes = np.abs(measure.value - measure.nominal) / (1 if measure.is_share else spread)
    for m, method in enumerate(results.methods):
        for estimand in performance.estimands:
            tested = [s for s in estimand.settings if verdicts[s, m] >= 0]
            if not (at_fault := [s for s in tested if verdicts[s, m]]):
                continue
            worst = (max(at_fault, key=lambda s: sizes[s, m]), m)
            value = with_error(measure.value[worst], measure.se[worst], measure.is_share)
            detail = f"At worst, for {results.name_of(results.setting_keys[worst[0]])}, the "
            detail += f"{_noun(measure)} is {value.replace(' ', '% ' if measure.is_share else ' ')}"
            if measure.is_share:
                detail += f" against a nominal {measure.nominal[worst]:.6g}%"
            elif np.isfinite(sizes[worst]):
                detail += f", or {text.number(sizes[worst], 2)} empirical standard errors"
            share = text.share(len(at_fault), len(tested), "setting")
            yield Finding(
                f"{method} {_WORDS[measure.name][0]}{estimand.words} in {share}.",
                f"{detail}.{_causes(performance, worst) * (measure.name == 'coverage')}",
                warning=True,
            )


def _causes(performance: Performance, cell: tuple[int, int]) -> str:
    """The two numbers that tell bias and too small a standard error from other causes."""
    unbiased, model = (performance.measures[x] for x in ("bias_eliminated_coverage", "model_se"))
    words = f" With the bias taken out it is {text.decimal(unbiased.value[cell], 1)}%"
    if model.nominal[cell] > 0:
        ratio = text.number(model.value[cell] / model.nominal[cell])
        words += f", and the model standard error is {ratio} times the empirical one"
    return f"{words}."
