"""What the tables show, in sentences. Each is computed, and says no more than its numbers."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from simstudy.contracts import Array
from simstudy.report import text
from simstudy.report.analysis import Analysis, Standing
from simstudy.report.inference import has_logarithm
from simstudy.report.results import Results

_NAMED = 4
"""The most methods whose numbers one sentence gives; the tables have the others."""


class Finding(NamedTuple):
    claim: str
    detail: str = ""
    warning: bool = False


def all_findings(analysis: Analysis) -> list[Finding]:
    found = list(completeness(analysis))
    if np.isfinite(analysis.risks.value).any():
        for part in (_ranking, _winners, _baselines, _convergence):
            found += part(analysis)
    for part in (_collapse, _sparsity, _selection):
        found += part(analysis)
    return found


def _error(results: Results) -> str:
    """One replicate gives a test error; only a mean over several estimates the risk."""
    return "risk" if results.replicates > 1 else "test error"


def _share(part: int, whole: int, noun: str) -> str:
    if part == whole:
        return f"the only {noun}" if whole == 1 else f"all {text.count(whole, noun)}"
    return f"{part:,} of {text.count(whole, noun)}"


def _which(results: Results, chosen: Any, among: Any) -> str:
    """Name some of the settings, if one or two of their columns tell them from the others."""
    frame = results.settings.to_frame(index=False)[among]
    chosen = chosen[among]
    if chosen.all():
        return ""
    symbols = {
        "dimension": f"{text.dimension_symbol(results)} =",
        "sample_size": "n =",
        "target": "target",
    }
    for columns in (*combinations(symbols, 1), *combinations(symbols, 2)):
        values = {column: frame[column][chosen].unique().tolist() for column in columns}
        if np.array_equal(frame[list(columns)].isin(values).all(axis=1), chosen):
            parts = [f"{symbols[c]} {text.listing(v, joint='or')}" for c, v in values.items()]
            return f" ({'those' if chosen.sum() > 1 else 'that'} with {', and '.join(parts)})"
    return ""


def completeness(analysis: Analysis) -> Iterator[Finding]:
    errors = analysis.results.errors
    status = errors["status"]
    if missing := int((status == "missing").sum()):
        yield Finding(
            f"The study is unfinished, with {_share(missing, len(errors), 'fit')} still to run.",
            "All that follows rests on the finished fits, and may change.",
            warning=True,
        )
    if failed := int((status == "failed").sum()):
        counts = (status == "failed").groupby(errors["method"]).agg(["sum", "size"])
        parts = [
            f"{bad:,} of {total:,} for {method}"
            for method, bad, total in counts.loc[analysis.results.methods].itertuples(name=None)
            if bad
        ]
        claim = f"{_share(failed, len(errors), 'fit').capitalize()} failed."
        detail = f"By method: {text.listing(parts)}."
        if (status == "ok").any():
            detail += (
                " They are left out of the results, which can flatter a method that fails on "
                "hard samples."
            )
        yield Finding(claim, detail, warning=True)


def _times(row: Standing) -> str:
    value, low, high = row.mean
    interval = "" if np.isnan(low) else f" ({text.number(low)} to {text.number(high)})"
    return f"{text.number(value)}{interval} for {row.method}"


def _span(values: Array, form: Callable[[Any], str] = text.number) -> str:
    return " to ".join(dict.fromkeys(map(form, (np.nanmin(values), np.nanmax(values)))))


def _ranking(analysis: Analysis) -> Iterator[Finding]:
    results, rows, value = analysis.results, analysis.standings, analysis.risks.value
    if not rows:
        spans = [
            f"{_span(value[:, m])} for {method}"
            for m, method in enumerate(results.methods)
            if np.isfinite(value[:, m]).any()
        ]
        yield Finding(f"The {_error(results)} is {text.listing(spans)}.")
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
    claim = f"{text.listing([reference, *tied])} {'share' if tied else 'has'} the lowest"
    claim += f" {_error(results)} {scope}."
    if ahead := [row.method for row in rows if row.mean.value < 1]:
        claim = (
            f"{text.listing(ahead)} {'has' if len(ahead) == 1 else 'have'} a lower "
            f"{_error(results)} than {reference}, by geometric mean over the settings and "
            "replicates that they share."
        )

    named = rows if len(rows) <= _NAMED else [*rows[: _NAMED - 1], rows[-1]]
    intervals = " (with 95% intervals)" * any(np.isfinite(row.mean.low) for row in named)
    detail = f"The ratio to the {_error(results)} of {reference}{intervals} is "
    if len(named) < len(rows):
        detail += f"{', '.join(map(_times, named[:-1]))} and up to {_times(named[-1])}."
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
    contested = np.isfinite(risks.value).sum(axis=1) > 1
    total = int(contested.sum())
    which = "" if contested.all() else " with results for several methods"
    if results.replicates == 1:
        detail = "Any difference may be the luck of one sample."
        if not results.networks.empty:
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
            f"Paired tests find a clear winner in {_share(clear, total, 'setting')}{which}.",
            "The method that is below every other at the 5% level is "
            f"{_tally(results, risks.winners)}.",
        )
    elif total:
        yield Finding(
            "Paired tests find no clear winner in any setting.",
            "No method is below all the others at the 5% level; more replicates may separate them.",
        )


def _baselines(analysis: Analysis) -> Iterator[Finding]:
    results, value = analysis.results, analysis.risks.value
    constant = results.baseline("constant")
    known = np.isfinite(value) & np.isfinite(constant)[:, None]
    among = known.any(axis=1)
    if not among.any():
        return
    worse = known & (value > constant[:, None])
    beats_all = among & (worse == known).all(axis=1)
    if not worse.any():
        yield Finding(
            f"No method's {_error(results)} exceeds that of the best constant in any setting."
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
    losers += " with a result" * bool((analysis.risks.runs & ~known)[among].any())
    where = _share(int(chosen.sum()), int(among.sum()), "setting") + _which(results, chosen, among)
    yield Finding(
        f"The best constant has a lower {_error(results)} than {losers} in {where}.",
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
        spans = [f"{_span(value[:, m], places)} for {results.methods[m]}" for m in fitted]
        detail = f"The log-log slope is {text.listing(spans)}."
    else:
        medians = np.nanmedian(value[:, fitted], axis=0)
        ends = [
            f"{places(medians[i])} for {results.methods[fitted[i]]}"
            for i in (medians.argmin(), medians.argmax())
        ]
        detail = f"The median log-log slope of a method runs from {ends[0]} to {ends[1]}."
    if exponents := [x for problem in analysis.slopes for _, x in results.exponents(problem)]:
        theory = _span(np.array(exponents), places)
        covered = dict.fromkeys(p[0] for p in analysis.slopes if results.exponents(p))
        if len(covered) < len(results.targets):
            theory += f" for {text.listing(list(covered))}"
        detail += f" Theory, which is asymptotic, gives {theory}."
    tested = np.isfinite(low).any()
    falling, lines = (high < 0, np.isfinite(low)) if tested else (value < 0, np.isfinite(value))
    share = _share(int(falling.sum()), int(lines.sum()), "fitted line")
    beyond = ", beyond Monte Carlo error," * bool(tested)
    yield Finding(f"The {_error(results)} falls with n{beyond} in {share}.", detail)


def _collapse(analysis: Analysis) -> Iterator[Finding]:
    table = analysis.networks
    collapsed, judged = int(table["collapsed"].sum()), int(table["judged"].sum())
    if not judged:
        return
    if not collapsed:
        yield Finding(f"No network collapsed to a constant, out of {judged:,}.")
        return
    table = table[table["judged"] > 0]
    sentences = []
    symbol = text.dimension_symbol(analysis.results)
    for column, form in (("method", "for {}"), ("dimension", f"at {symbol} = {{}}")):
        sums = table.groupby(column, sort=False)[["collapsed", "judged"]].sum()
        if len(sums) > 1:
            parts = [f"{text.percent(a, b)} {form.format(key)}" for key, a, b in sums.itertuples()]
            sentences.append(f"By {column}: {text.listing(parts)}.")
    rows = analysis.results.networks
    chosen = rows["collapsed"][rows["selected"]].dropna()
    if len(chosen):
        sentences.append(f"Among the selected networks: {int(chosen.sum()):,} of {len(chosen):,}.")
    share = (
        f"{_share(collapsed, judged, 'network').capitalize()} ({text.percent(collapsed, judged)})"
    )
    yield Finding(f"{share} collapsed to a constant.", " ".join(sentences))


def _sparsity(analysis: Analysis) -> Iterator[Finding]:
    rows = analysis.results.networks.dropna(subset=["nonzero_weights", "weight_budget"])
    if rows.empty:
        return
    over = int((rows["nonzero_weights"] > rows["weight_budget"]).sum())
    spans = analysis.networks.groupby("method", sort=False)["excess"].agg(["min", "max"]).dropna()
    parts = [f"{_span(np.array(ends))} for {method}" for method, *ends in spans.itertuples()]
    who = _share(over, len(rows), "network").capitalize() if over else "No network"
    yield Finding(
        f"{who} kept more nonzero weights than the budget.",
        f"As a multiple of the budget, a setting's median count is {text.listing(parts)}.",
    )


def _selection(analysis: Analysis) -> Iterator[Finding]:
    table = analysis.selection
    if table.empty:
        return
    better = table["chosen"] < table["median"]
    counts = better.groupby(table["method"]).agg(["sum", "size"])
    counts = counts.loc[[m for m in analysis.results.methods if m in counts.index]]
    parts = [f"{a:,} of {b:,} for {method}" for method, a, b in counts.itertuples()]
    yield Finding(
        "The network of least training error tests better than the median network of its sample "
        f"in {_share(int(better.sum()), len(table), 'case')}.",
        f"By method: {text.listing(parts)}." * (len(parts) > 1),
    )
