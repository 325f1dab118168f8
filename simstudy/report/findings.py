"""What any study's tables show, in sentences. Each says no more than its numbers."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from simstudy.contracts import Array
from simstudy.report import text
from simstudy.report.section import Finding
from simstudy.results.analysis import Analysis, Standing
from simstudy.results.inference import has_logarithm
from simstudy.results.reading import Results

_NAMED = 4
"""The most methods whose numbers one sentence gives; the tables have the others."""


def findings(analysis: Analysis) -> Iterator[Finding]:
    if np.isfinite(analysis.risks.value).any():
        for part in (_ranking, _winners, _baselines, _convergence):
            yield from part(analysis)


def notes(analysis: Analysis) -> Iterator[str]:
    results = analysis.results
    dimension = f", a value of {results.dimension_symbol}" * results.has_dimension
    part = f" Each {results.part} counts as a target of its own." if results.part else ""
    yield (
        f"A setting is a target{dimension} and a sample size.{part} A replicate is one sample from "
        f"it, which all methods share. A method's {analysis.metric.label} is the mean over the "
        "replicates that it completed."
    )
    if results.replicates == 1:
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


def _which(results: Results, chosen: Any, among: Any) -> str:
    """Name some of the settings, if one or two of their columns tell them from the others."""
    frame = results.settings.to_frame(index=False)[among]
    chosen = chosen[among]
    if chosen.all():
        return ""
    symbols = {
        "dimension": f"{results.dimension_symbol} =",
        "sample_size": "n =",
        "target": "target",
    }
    for columns in (*combinations(symbols, 1), *combinations(symbols, 2)):
        values = {column: frame[column][chosen].unique().tolist() for column in columns}
        if np.array_equal(frame[list(columns)].isin(values).all(axis=1), chosen):
            parts = [f"{symbols[c]} {text.listing(v, joint='or')}" for c, v in values.items()]
            return f" ({'those' if chosen.sum() > 1 else 'that'} with {', and '.join(parts)})"
    return ""


def _times(row: Standing) -> str:
    value, low, high = row.mean
    interval = "" if np.isnan(low) else f" ({text.number(low)} to {text.number(high)})"
    return f"{text.number(value)}{interval} for {row.method}"


def _ranking(analysis: Analysis) -> Iterator[Finding]:
    results, rows, value = analysis.results, analysis.standings, analysis.risks.value
    if not rows:
        spans = [
            f"{text.span(value[:, m])} for {method}"
            for m, method in enumerate(results.methods)
            if np.isfinite(value[:, m]).any()
        ]
        yield Finding(f"The {analysis.metric.label} is {text.listing(spans)}.")
        return
    reference = results.methods[analysis.reference]
    usable = has_logarithm(value)
    settings = int((usable[:, analysis.reference] & (usable.sum(axis=1) > 1)).sum())
    scope = f"by geometric mean over {settings} settings"
    if settings == 1:
        scope = "in the one setting" + " with a comparison" * (len(results.settings) > 1)
    apart = [m for m in results.methods if m not in {reference, *(row.method for row in rows)}]
    scope += ", of the methods that can be compared" * bool(apart)
    scope += ", with errors of exactly 0 left out" * bool((value == 0).any())
    tied = [row.method for row in rows if row.mean.value == 1]
    sign, better = analysis.risks.sign, str(analysis.metric.better)
    claim = f"{text.listing([reference, *tied])} {'share' if tied else 'has'} the {better[:-1]}st"
    claim += f" {analysis.metric.label} {scope}."
    if ahead := [row.method for row in rows if sign * (row.mean.value - 1) < 0]:
        claim = (
            f"{text.listing(ahead)} {'has' if len(ahead) == 1 else 'have'} a {better} "
            f"{analysis.metric.label} than {reference}, by geometric mean over the "
            "settings and replicates that they share."
        )

    named = rows if len(rows) <= _NAMED else [*rows[: _NAMED - 1], rows[-1]]
    intervals = " (with 95% intervals)" * any(np.isfinite(row.mean.low) for row in named)
    detail = f"The ratio to that of {reference}{intervals} is "
    if len(named) < len(rows):
        way = "up" if sign > 0 else "down"
        detail += f"{', '.join(map(_times, named[:-1]))} and {way} to {_times(named[-1])}."
    else:
        detail += f"{text.listing([_times(row) for row in named])}."
    if close := [row.method for row in rows if row.mean.low < 1 < row.mean.high]:
        rivals = text.listing(close, joint="or")
        claim = f"{claim[:-1]}, but the replicates do not tell {reference} from {rivals}."
    if fewer := [f"{r.method} ({len(r.ratios)})" for r in rows if len(r.ratios) < settings]:
        detail += f" Compared on fewer settings: {text.listing(fewer)}."
    if apart:
        detail += f" There is no ratio for {text.listing(apart, joint='or')}."
    yield Finding(claim, detail)


def _tally(results: Results, marks: Array) -> str:
    counts = marks.sum(axis=0)
    order = np.argsort(-counts, kind="stable")
    return text.listing([f"{results.methods[m]} in {counts[m]}" for m in order if counts[m]])


def _winners(analysis: Analysis) -> Iterator[Finding]:
    results, risks = analysis.results, analysis.risks
    contested = (np.isfinite(risks.value).sum(axis=1) > 1) & bool(risks.sign)
    side = "below" if risks.sign > 0 else "above"
    total = int(contested.sum())
    which = "" if contested.all() else " with results for several methods"
    if results.replicates == 1:
        detail = "Any difference may be the luck of one sample."
        if results.with_networks:
            detail += (
                " The networks of a setting share that sample, so their spread is no substitute."
            )
        if total > 1:
            least = risks.value == risks.value[np.arange(len(risks.best)), risks.best, None]
            alone = least & (contested & (least.sum(axis=1) == 1))[:, None]
            if alone.any():
                tally = _tally(results, alone)
                detail += f" Of {total} settings{which}, the best is {tally}."
        yield Finding("With one replicate, no standard error exists.", detail)
    elif clear := int(risks.winners.sum()):
        yield Finding(
            f"Paired tests find a clear winner in {text.share(clear, total, 'setting')}{which}.",
            f"The method whose {risks.metric.label} is {side} every other's at the 5% level is "
            f"{_tally(results, risks.winners)}.",
        )
    elif total:
        yield Finding(
            "Paired tests find no clear winner in any setting.",
            f"No method's {risks.metric.label} is {side} all the others' at the 5% level; more "
            "replicates may separate them.",
        )


def _baselines(analysis: Analysis) -> Iterator[Finding]:
    results, value = analysis.results, analysis.risks.value
    constant = analysis.baselines["constant"]
    known = np.isfinite(value) & np.isfinite(constant)[:, None]
    among = known.any(axis=1)
    if not (among.any() and analysis.risks.sign):
        return
    worse = known & (analysis.risks.sign * (value - constant[:, None]) > 0)
    beats_all = among & (worse == known).all(axis=1)
    if not worse.any():
        yield Finding(
            f"No method's {analysis.metric.label} is worse than the best constant's in any setting."
        )
        return
    counts = [
        f"{method} in {worse[:, m].sum()} of {known[:, m].sum()}"
        for m, method in enumerate(results.methods)
        if worse[:, m].any()
    ]
    losers, chosen = (
        ("every method", beats_all) if beats_all.any() else ("some method", worse.any(axis=1))
    )
    losers += " with a result" * bool((results.runs & ~known)[among].any())
    where = text.share(int(chosen.sum()), int(among.sum()), "setting") + _which(
        results, chosen, among
    )
    yield Finding(
        f"The best constant has a {analysis.metric.better} {analysis.metric.label} than {losers} "
        f"in {where}.",
        f"It is ahead of {text.listing(counts)}. The constant is chosen with the truth known, "
        "and these counts compare estimates without a test.",
    )


def _convergence(analysis: Analysis) -> Iterator[Finding]:
    results = analysis.results
    if not analysis.slopes:
        return
    value, low, high = np.array(list(analysis.slopes.values())).swapaxes(0, 1)
    places = partial(text.decimal, places=2)
    fitted = np.flatnonzero(np.isfinite(value).any(axis=0))
    if len(fitted) <= _NAMED:
        spans = [f"{text.span(value[:, m], places)} for {results.methods[m]}" for m in fitted]
        detail = f"The log-log slope is {text.listing(spans)}."
    else:
        medians = np.nanmedian(value[:, fitted], axis=0)
        ends = [
            f"{places(medians[i])} for {results.methods[fitted[i]]}"
            for i in (medians.argmin(), medians.argmax())
        ]
        detail = f"The median log-log slope of a method runs from {ends[0]} to {ends[1]}."
    if exponents := [x for problem in analysis.slopes for _, x in analysis.exponents[problem]]:
        theory = text.span(exponents, places)
        covered = dict.fromkeys(p[0] for p in analysis.slopes if analysis.exponents[p])
        if len(covered) < len(results.targets):
            theory += f" for {text.listing(list(covered))}"
        detail += f" Theory, which is asymptotic, gives {theory}."
    tested = np.isfinite(low).any()
    falling, lines = (high < 0, np.isfinite(low)) if tested else (value < 0, np.isfinite(value))
    share = text.share(int(falling.sum()), int(lines.sum()), "fitted line")
    beyond = ", beyond Monte Carlo error," * bool(tested)
    yield Finding(f"The {analysis.metric.label} falls with n{beyond} in {share}.", detail)
