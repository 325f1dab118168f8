"""What is biased, undercovers or rejects too often, beyond Monte Carlo error."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simstudy.contracts import Array
from simstudy.report import text
from simstudy.report.labels import setting_name
from simstudy.report.section import Finding
from simstudy.scenarios.report.performance import MeasureValues, Performance, with_error

_FAMILY_WISE_LEVEL = 0.05
"""The chance of any false finding in a whole report."""
_MAX_NAMED = 6
"""The most findings on one measure; the tables mark all."""


class _Wording(NamedTuple):
    measure: str
    fault: str
    predicate: str
    """What is said of a method that has the fault."""


_TESTED = {
    "bias": _Wording("bias", "bias", "is biased"),
    "coverage": _Wording("coverage", "undercoverage", "undercovers"),
    "type_i_error": _Wording(
        "type I error", "excess of type I errors", "has too high a type I error"
    ),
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


def share_p_values(share: MeasureValues, too_high: bool) -> Array:
    """The exact binomial test, on one side."""
    from scipy.special import betainc

    p, nominal = ((x if too_high else 100 - x) / 100 for x in (share.value, share.nominal))
    events = np.rint(p * share.fits)
    return np.where(events == 0, 1, betainc(events, share.fits - events + 1, nominal))


def holm(p: Array) -> Array:
    """Marks the p-values that Holm's method rejects. NaN is no test."""
    ranked = np.sort(p[~np.isnan(p)])
    accepted = ranked[ranked * np.arange(len(ranked), 0, -1) > _FAMILY_WISE_LEVEL]
    return p < accepted.min(initial=np.inf)


def judge(performance: Performance) -> dict[str, Array]:
    """For each tested measure: 1 where it is at fault, 0 where not, NaN where there is no test."""
    bias, coverage, size = (performance.measures[name] for name in _TESTED)
    errors, truths = performance.results.errors, np.zeros(len(bias.value))
    np.fmax.at(truths, errors["setting_index"], errors["truth"].abs())
    # A bias that is tiny beside its setting's true value is rounding error.
    beyond_rounding = np.where(np.abs(bias.value) <= 1e-12 * truths[:, None], 0, bias.value)
    p = np.array(
        [
            bias_p_values(beyond_rounding, bias.se, bias.fits),
            share_p_values(coverage, too_high=False),
            share_p_values(size, too_high=True),
        ]
    )
    return dict(zip(_TESTED, np.where(np.isnan(p), np.nan, holm(p)), strict=True))


def findings(performance: Performance) -> Iterator[Finding]:
    methods = np.array(performance.results.methods)
    for name, verdicts in judge(performance).items():
        measure, words = performance.measures[name], _TESTED[name]
        faults = list(_faults(performance, measure, verdicts))
        yield from faults[:_MAX_NAMED]
        if len(faults) > _MAX_NAMED:
            more = text.count(len(faults) - _MAX_NAMED, "more case")
            yield Finding(f"The tables mark {more} of {words.fault}.", warning=True)
        sound = (verdicts == 0).any(axis=0) & ~(verdicts == 1).any(axis=0)
        if sound.any():
            span = text.span(measure.value[(verdicts == 0) & sound])
            unit = "%" if measure.is_share else ""
            yield Finding(
                f"No {words.fault} beyond Monte Carlo error shows for "
                f"{text.listing(list(methods[sound]), conjunction='or')}.",
                f"Over the settings, the {words.measure} is {span}{unit}.",
            )


def _faults(performance: Performance, measure: MeasureValues, verdicts: Array) -> Iterator[Finding]:
    """A warning for each method and estimand that is at fault in some setting."""
    results, words = performance.results, _TESTED[measure.name]
    unit = 1 if measure.is_share else performance.measures["empirical_se"].value
    with np.errstate(all="ignore"):
        distance = np.abs(measure.value - measure.nominal) / unit
    for m, method in enumerate(results.methods):
        for estimand in performance.estimands:
            tested = [s for s in estimand.settings if not np.isnan(verdicts[s, m])]
            at_fault = [s for s in tested if verdicts[s, m]]
            if not at_fault:
                continue
            setting = max(at_fault, key=lambda s: distance[s, m])
            worst = setting, m
            value = with_error(measure.value[worst], measure.se[worst], measure.is_share)
            if measure.is_share:
                value = value.replace(" ", "% ")
                value += f" against a nominal {measure.nominal[worst]:.6g}%"
            elif np.isfinite(distance[worst]):
                value += f", or {text.number(distance[worst], 2)} empirical standard errors"
            name = setting_name(results, results.setting_keys[setting])
            detail = f"At worst, for {name}, the {words.measure} is {value}."
            if measure.name == "coverage":
                detail += _causes(performance, worst)
            share = text.share(len(at_fault), len(tested), "setting")
            claim = f"{method} {words.predicate}{estimand.title_suffix} in {share}."
            yield Finding(claim, detail, warning=True)


def _causes(performance: Performance, cell: tuple[int, int]) -> str:
    """The two numbers that tell bias and too small a standard error from other causes."""
    unbiased, model = (performance.measures[x] for x in ("bias_eliminated_coverage", "model_se"))
    words = f" With the bias taken out it is {text.decimal(unbiased.value[cell], 1)}%"
    if model.nominal[cell] > 0:
        ratio = text.number(model.value[cell] / model.nominal[cell])
        words += f", and the model standard error is {ratio} times the empirical one"
    return f"{words}."
