"""The tables of any study: risks, comparisons, slopes and times."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from simstudy import label_stems
from simstudy.columns import MEMBER
from simstudy.report import text
from simstudy.report.labels import method_headers
from simstudy.report.table import (
    HEAVY_TAIL,
    INTERVAL_HEADER,
    Table,
    TableCell,
    integer_cell,
    interval_cell,
    number_cell,
    setting_cells,
    setting_header,
)
from simstudy.results.analysis import Analysis
from simstudy.results.inference import Interval
from simstudy.results.reading import Results
from simstudy.results.risks import Risks
from simstudy.results.timings import median_seconds


def tables(analysis: Analysis) -> Iterator[Table]:
    results = analysis.results
    yield overall_table(analysis)
    yield risk_table(analysis, analysis.risks)
    yield _comparison_table(analysis)
    yield _slope_table(analysis)
    for metric in results.metrics.values():
        if metric != analysis.metric:
            yield risk_table(analysis, Risks(results, metric))
    yield _timing_table(results)


def overall_table(analysis: Analysis) -> Table:
    reference = analysis.results.methods[analysis.reference]
    has_intervals = analysis.results.max_replicates > 1
    header = ["Method", "Geometric mean"]
    if has_intervals:
        header.append(INTERVAL_HEADER)
    header += ["Least", "Greatest", "Below 1", "Settings"]
    rows = []
    for overall in analysis.overall_ratios:
        row = [TableCell(overall.method), number_cell(overall.mean.value)]
        if has_intervals:
            row.append(interval_cell(overall.mean))
        row += [number_cell(overall.ratios.min()), number_cell(overall.ratios.max())]
        row += [integer_cell((overall.ratios < 1).sum()), integer_cell(len(overall.ratios))]
        rows.append(row)
    side = "below" if analysis.risks.sign > 0 else "above"
    caption = (
        f"Each method's {analysis.metric.label} divided by that of {reference}, over the settings "
        f"and replicates that both completed. A ratio {side} 1 favours the method of the row."
    )
    return Table("overall", f"Methods against {reference}", caption, header, rows, key_columns=1)


def risk_table(analysis: Analysis, risks: Risks) -> Table:
    """One metric's risks, with a row for each setting and a column for each method."""
    results, metric = analysis.results, risks.metric
    if metric == analysis.metric:
        name, links = "risks", analysis.median_rows
    else:
        name = f"risks_{label_stems.stems(list(results.metrics))[metric.name]}"
        links = np.full(results.shape, -1)
    baselines = {title: results.baseline(title.lower(), metric) for title in ("Constant", "Zero")}
    baselines = {title: errors for title, errors in baselines.items() if np.isfinite(errors).any()}
    replicates_differ = bool(np.ptp(results.planned_replicates))
    rows = []
    for setting, key in enumerate(results.setting_keys):
        row = setting_cells(results, key)
        if replicates_differ:
            row.append(integer_cell(results.planned_replicates[setting]))
        row += [_risk_cell(risks, (setting, m), link) for m, link in enumerate(links[setting])]
        row += [number_cell(errors[setting]) for errors in baselines.values()]
        rows.append(row)
    keys = setting_header(results)
    methods, explanation = method_headers(results)
    header = [*keys, *(["Replicates"] if replicates_differ else []), *methods, *baselines]
    caption = _risk_caption(risks, replicates_differ)
    if baselines:
        caption += " Constant and Zero are the errors of the best constant and the zero function."
    title = text.sentence(metric.label)
    return Table(name, title, caption + explanation, header, rows, len(keys), len(keys) - 1)


def _risk_cell(risks: Risks, cell: tuple[int, int], link: int) -> TableCell:
    if not risks.results.has_rows[cell]:
        return TableCell("", np.nan)
    words = HEAVY_TAIL if risks.heavy[cell] else text.with_error(risks.value[cell], risks.se[cell])
    if risks.completed[cell] < risks.planned[cell]:
        words += f" [{risks.completed[cell]:.0f} of {risks.planned[cell]:.0f}]"
    bold = bool(risks.winners[cell])
    return TableCell(words, float(risks.value[cell]), bold, int(link) if link >= 0 else None)


def _risk_caption(risks: Risks, replicates_differ: bool) -> str:
    results = risks.results
    if results.max_replicates == 1:
        caption = "One replicate, for which no standard error exists."
    else:
        count = "the" if replicates_differ else f"{results.max_replicates:,}"
        caption = (
            f"The mean over {count} replicates, with its Monte Carlo standard error in parentheses."
        )
        if len(results.methods) > 1 and risks.sign:
            side = "below" if risks.sign > 0 else "above"
            caption += f" Bold: {side} every other method of the row by paired tests at 5%."
    if (risks.completed < risks.planned).any():
        caption += " In brackets: how many replicates have a result, where some have none."
    if risks.heavy.any():
        caption += f" {text.sentence(HEAVY_TAIL)}: a few test points rule the loss."
    return caption


def _comparison_table(analysis: Analysis) -> Table:
    results, risks = analysis.results, analysis.risks
    if analysis.chosen_reference is None:
        paired, rivals = risks.against_best, risks.best
        rival_name = "the best of its setting"
    else:
        paired, rivals = analysis.against_reference, np.full_like(risks.best, analysis.reference)
        rival_name = results.methods[analysis.reference]
    difference, ratio = paired.difference(), paired.ratio()
    rows = [
        [
            *setting_cells(results, results.setting_keys[setting]),
            TableCell(results.methods[method]),
            TableCell(results.methods[rivals[setting]]),
            integer_cell(paired.pairs[setting, method]),
            number_cell(difference.value[setting, method]),
            interval_cell(difference.at(setting, method)),
            number_cell(ratio.value[setting, method]),
            interval_cell(ratio.at(setting, method)),
        ]
        for setting, method in np.argwhere(paired.pairs > 1)
        if method != rivals[setting] and risks.sign
    ]
    keys = [*setting_header(results), "Method", "Against", "Pairs"]
    header = [*keys, "Difference", INTERVAL_HEADER, "Ratio", INTERVAL_HEADER]
    caption = (
        f"Each method's {analysis.metric.label} against that of {rival_name}, on the replicates "
        "that both completed (Pairs). No interval is adjusted for multiplicity."
    )
    groups = len(setting_header(results)) - 1
    return Table("comparisons", "Paired comparisons", caption, header, rows, len(keys), groups)


def _slope_table(analysis: Analysis) -> Table:
    results, exponents = analysis.results, analysis.exponents
    theories = text.distinct(name for problem in analysis.slopes for name, _ in exponents[problem])
    has_slope = np.isfinite([slopes.value for slopes in analysis.slopes.values()]).any(axis=0)
    methods = np.flatnonzero(has_slope).tolist()
    two_decimals = partial(text.decimal, decimals=2)
    rows = []
    for problem, slopes in analysis.slopes.items():
        theory = dict(exponents[problem])
        row = setting_cells(results, problem)
        row += [_slope_cell(slopes.at(method)) for method in methods]
        row += [number_cell(theory.get(name, np.nan), two_decimals) for name in theories]
        rows.append(row)
    keys = setting_header(results)[:-1]  # A slope is over all sample sizes.
    names, explanation = method_headers(results)
    header = [*keys, *(names[m] for m in methods), *(f"Theory: {name}" for name in theories)]
    caption = f"Least-squares slope of the {analysis.metric.label} against n on log scales"
    if results.max_replicates > 1:
        caption += ", with a 95% interval for its Monte Carlo error."
    else:
        caption += ". One replicate gives no interval."
    if theories:
        caption += " The theoretical exponents are asymptotic, and leave out logarithmic factors."
    return Table("slopes", "Convergence slopes", caption + explanation, header, rows, len(keys))


def _slope_cell(slope: Interval) -> TableCell:
    words = text.decimal(slope.value, 2)
    if not np.isnan(slope.low):
        words += f" {text.bounds(slope.low, slope.high, 2)}"
    return TableCell(words, float(slope.value))


def _timing_table(results: Results) -> Table:
    seconds = median_seconds(results)
    two_digits = partial(text.number, digits=2)
    rows = []
    for dimension, size in sorted({(dimension, size) for dimension, size, _ in seconds}):
        _, *row = setting_cells(results, ("", dimension, size))  # Times are over all targets.
        for method in results.methods:
            row.append(number_cell(seconds.get((dimension, size, method), np.nan), two_digits))
        rows.append(row)
    _, *keys = setting_header(results)
    names, explanation = method_headers(results)
    members = f", with all its {MEMBER}s where a method has them" if results.ensembles else ""
    caption = f"Seconds to fit one sample{members}: the median over targets and replicates."
    return Table("timings", "Time to fit", caption + explanation, [*keys, *names], rows, len(keys))
