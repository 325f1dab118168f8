"""What any study's tables show, in sentences. Each says no more than its numbers."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np

from simstudy.columns import MEMBER
from simstudy.contracts import Array
from simstudy.report import text
from simstudy.report.section import Finding
from simstudy.results.analysis import Analysis, OverallRatio
from simstudy.results.inference import has_logarithm
from simstudy.results.reading import Results

_MAX_NAMED = 4
"""The most methods whose numbers one sentence gives; the tables have the others."""

_two_decimals = partial(text.decimal, decimals=2)


def findings(analysis: Analysis) -> Iterator[Finding]:
    if np.isfinite(analysis.risks.value).any():
        yield _ranking(analysis) if analysis.overall_ratios else _ranges(analysis)
        yield from _winners(analysis)
        yield from _against_constant(analysis)
        yield from _convergence(analysis)


def notes(analysis: Analysis) -> Iterator[str]:
    results = analysis.results
    dimension = f", a value of {results.dimension_symbol}" if results.has_dimension else ""
    part = f" Each {results.part} counts as a target of its own." if results.part else ""
    yield (
        f"A setting is a target{dimension} and a sample size.{part} A replicate is one sample from "
        f"it, which all methods share. A method's {analysis.metric.label} is the mean over the "
        "replicates that it completed."
    )
    if results.max_replicates == 1:
        yield (
            "With one replicate there is no standard error, interval or test, and no table marks "
            "a winner."
        )
        return
    yield (
        "Standard errors and intervals measure the variation between replicates, and refer to the "
        "sizes and settings of this study only. Intervals are t intervals (paired for "
        "differences, and on the logarithmic scale for ratios, their geometric means and "
        "slopes), stretched on one side where a method's losses are skewed."
    )


def _ranges(analysis: Analysis) -> Finding:
    """Each method's range of risks, for a study whose methods cannot be ranked."""
    spans = [
        f"{text.span(risks)} for {method}"
        for method, risks in zip(analysis.results.methods, analysis.risks.value.T, strict=True)
        if np.isfinite(risks).any()
    ]
    return Finding(f"The {analysis.metric.label} is {text.listing(spans)}.")


def _ranking(analysis: Analysis) -> Finding:
    """Which method is best by geometric mean, and by how much."""
    results, ratios = analysis.results, analysis.overall_ratios
    reference = results.methods[analysis.reference]
    usable = has_logarithm(analysis.risks.value)
    settings = int((usable[:, analysis.reference] & (usable.sum(axis=1) > 1)).sum())
    compared = {reference, *(ratio.method for ratio in ratios)}
    uncompared = [method for method in results.methods if method not in compared]

    claim = _leader(analysis, settings, all_compared=not uncompared)
    if close := [ratio.method for ratio in ratios if ratio.mean.low < 1 < ratio.mean.high]:
        rivals = text.listing(close, conjunction="or")
        claim += f", but the replicates do not tell {reference} from {rivals}"
    detail = _ratio_sentence(analysis)
    if fewer := [f"{r.method} ({len(r.ratios)})" for r in ratios if len(r.ratios) < settings]:
        detail += f" Compared on fewer settings: {text.listing(fewer)}."
    if uncompared:
        detail += f" There is no ratio for {text.listing(uncompared, conjunction='or')}."
    return Finding(f"{claim}.", detail)


def _leader(analysis: Analysis, settings: int, all_compared: bool) -> str:
    """Name the methods that beat the reference, or else the reference itself. No full stop."""
    results, ratios, sign = analysis.results, analysis.overall_ratios, analysis.risks.sign
    reference, metric = results.methods[analysis.reference], analysis.metric
    if ahead := [ratio.method for ratio in ratios if sign * (ratio.mean.value - 1) < 0]:
        return (
            f"{text.listing(ahead)} {'has' if len(ahead) == 1 else 'have'} a {metric.better} "
            f"{metric.label} than {reference}, by geometric mean over the settings and replicates "
            "that they share"
        )
    if settings != 1:
        scope = f"by geometric mean over {settings} settings"
    elif len(results.settings) > 1:
        scope = "in the one setting with a comparison"
    else:
        scope = "in the one setting"
    if not all_compared:
        scope += ", of the methods that can be compared"
    if (analysis.risks.value == 0).any():
        scope += ", with errors of exactly 0 left out"
    tied = [ratio.method for ratio in ratios if ratio.mean.value == 1]
    who = f"{text.listing([reference, *tied])} {'share' if tied else 'has'}"
    return f"{who} the {'lowest' if sign > 0 else 'highest'} {metric.label} {scope}"


def _ratio_sentence(analysis: Analysis) -> str:
    ratios = analysis.overall_ratios
    if len(ratios) <= _MAX_NAMED:
        named = ratios
        values = text.listing([_ratio_words(ratio) for ratio in ratios])
    else:
        best, worst = ratios[: _MAX_NAMED - 1], ratios[-1]
        named = [*best, worst]
        way = "up" if analysis.risks.sign > 0 else "down"
        values = f"{', '.join(map(_ratio_words, best))} and {way} to {_ratio_words(worst)}"
    has_intervals = any(np.isfinite(ratio.mean.low) for ratio in named)
    intervals = " (with 95% intervals)" if has_intervals else ""
    reference = analysis.results.methods[analysis.reference]
    return f"The ratio to that of {reference}{intervals} is {values}."


def _ratio_words(ratio: OverallRatio) -> str:
    value, low, high = ratio.mean
    interval = "" if np.isnan(low) else f" ({text.number(low)} to {text.number(high)})"
    return f"{text.number(value)}{interval} for {ratio.method}"


def _winners(analysis: Analysis) -> Iterator[Finding]:
    """Which methods are best in single settings."""
    results, risks = analysis.results, analysis.risks
    contested = (np.isfinite(risks.value).sum(axis=1) > 1) & bool(risks.sign)
    total, clear = int(contested.sum()), int(risks.winners.sum())
    which = "" if contested.all() else " with results for several methods"
    side = "below" if risks.sign > 0 else "above"
    if results.max_replicates == 1:
        detail = "Any difference may be the luck of one sample."
        if results.ensembles:
            detail += (
                f" The {MEMBER}s of a setting share that sample, so their spread is no substitute."
            )
        is_best = risks.value == np.take_along_axis(risks.value, risks.best[:, None], axis=1)
        is_sole_best = is_best & (contested & (is_best.sum(axis=1) == 1))[:, None]
        if total > 1 and is_sole_best.any():
            detail += f" Of {total} settings{which}, the best is {_wins(results, is_sole_best)}."
        yield Finding("With one replicate, no standard error exists.", detail)
    elif clear:
        yield Finding(
            f"Paired tests find a clear winner in {text.share(clear, total, 'setting')}{which}.",
            f"The method whose {risks.metric.label} is {side} every other's at the 5% level is "
            f"{_wins(results, risks.winners)}.",
        )
    elif total:
        yield Finding(
            "Paired tests find no clear winner in any setting.",
            f"No method's {risks.metric.label} is {side} all the others' at the 5% level; more "
            "replicates may separate them.",
        )


def _wins(results: Results, is_winner: Array) -> str:
    """In how many settings each method wins, as in `FD in 3 and KDE in 1`."""
    counts = is_winner.sum(axis=0)
    order = np.argsort(-counts, kind="stable")
    return text.listing([f"{results.methods[m]} in {counts[m]}" for m in order if counts[m]])


def _against_constant(analysis: Analysis) -> Iterator[Finding]:
    """Where the best constant, which uses no data, beats the methods."""
    results, risks, metric = analysis.results, analysis.risks, analysis.metric
    constant = analysis.baselines["constant"][:, None]
    comparable = np.isfinite(risks.value) & np.isfinite(constant)
    settings = np.asarray(comparable.any(axis=1))
    if not (settings.any() and risks.sign):
        return
    is_worse = comparable & (risks.sign * (risks.value - constant) > 0)
    if not is_worse.any():
        yield Finding(
            f"No method's {metric.label} is worse than the best constant's in any setting."
        )
        return
    all_are_worse = settings & (is_worse == comparable).all(axis=1)
    if all_are_worse.any():
        losers, lost = "every method", all_are_worse
    else:
        losers, lost = "some method", is_worse.any(axis=1)
    if (results.has_rows & ~comparable)[settings].any():
        losers += " with a result"
    where = text.share(int(lost.sum()), int(settings.sum()), "setting")
    where += _which_settings(results, lost, settings)
    counts = [
        f"{method} in {is_worse[:, m].sum()} of {comparable[:, m].sum()}"
        for m, method in enumerate(results.methods)
        if is_worse[:, m].any()
    ]
    yield Finding(
        f"The best constant has a {metric.better} {metric.label} than {losers} in {where}.",
        f"It is ahead of {text.listing(counts)}. The constant is chosen with the truth known, "
        "and these counts compare estimates without a test.",
    )


def _which_settings(results: Results, chosen: Array, among: Array) -> str:
    """Such as ` (those with d = 12)`, if one or two columns tell the chosen settings from the rest.

    Both arrays are masks on the settings.
    """
    settings = results.settings.to_frame(index=False)[among]
    chosen = chosen[among]
    if chosen.all():
        return ""
    prefixes = {
        "dimension": f"{results.dimension_symbol} =",
        "sample_size": "n =",
        "target": "target",
    }
    for columns in (*combinations(prefixes, 1), *combinations(prefixes, 2)):
        values = {column: settings[column][chosen].unique().tolist() for column in columns}
        if np.array_equal(settings[list(columns)].isin(values).all(axis=1), chosen):
            conditions = [
                f"{prefixes[column]} {text.listing(values[column], conjunction='or')}"
                for column in columns
            ]
            return f" ({'those' if chosen.sum() > 1 else 'that'} with {', and '.join(conditions)})"
    return ""


def _convergence(analysis: Analysis) -> Iterator[Finding]:
    """How often the risk falls with n, and how fast."""
    if not analysis.slopes:
        return
    # Each is by problem and method.
    value, low, high = np.array(list(analysis.slopes.values())).swapaxes(0, 1)
    if np.isfinite(low).any():
        falling, lines, qualifier = high < 0, np.isfinite(low), ", beyond Monte Carlo error,"
    else:
        falling, lines, qualifier = value < 0, np.isfinite(value), ""
    share = text.share(int(falling.sum()), int(lines.sum()), "fitted line")
    yield Finding(
        f"The {analysis.metric.label} falls with n{qualifier} in {share}.",
        _slope_sentence(analysis.results, value) + _theory_sentence(analysis),
    )


def _slope_sentence(results: Results, slopes: Array) -> str:
    fitted = np.flatnonzero(np.isfinite(slopes).any(axis=0))
    if len(fitted) <= _MAX_NAMED:
        spans = [
            f"{text.span(slopes[:, m], _two_decimals)} for {results.methods[m]}" for m in fitted
        ]
        return f"The log-log slope is {text.listing(spans)}."
    medians = np.nanmedian(slopes[:, fitted], axis=0)
    least, greatest = (
        f"{_two_decimals(medians[i])} for {results.methods[fitted[i]]}"
        for i in (medians.argmin(), medians.argmax())
    )
    return f"The median log-log slope of a method runs from {least} to {greatest}."


def _theory_sentence(analysis: Analysis) -> str:
    problems = [problem for problem in analysis.slopes if analysis.exponents[problem]]
    if not problems:
        return ""
    exponents = [exponent for problem in problems for _, exponent in analysis.exponents[problem]]
    theory = text.span(exponents, _two_decimals)
    targets = text.distinct(target for target, _ in problems)
    if len(targets) < len(analysis.results.targets):
        theory += f" for {text.listing(targets)}"
    return f" Theory, which is asymptotic, gives {theory}."
