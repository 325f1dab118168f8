"""The report's tables as cells of text, for any markup."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simstudy.report import files, text
from simstudy.report.analysis import Analysis, Risks
from simstudy.report.inference import Interval
from simstudy.report.results import MAIN_METRIC, SETTING, Results

INTERVAL = "95% interval"


class Cell(NamedTuple):
    text: str
    value: float | None = None
    """What a numeric cell sorts by; None in a cell of text."""
    bold: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    keys: int
    """How many leading columns say what a row is about."""

    @property
    def full_caption(self) -> str:
        return f"{self.title}. {self.caption}"

    @property
    def numeric(self) -> list[bool]:
        return [cell.value is not None for cell in self.rows[0]]

    def starts_group(self, row: int) -> bool:
        """Whether a row is about another target or dimension than the row above."""
        return self.keys > 2 and row > 0 and self.rows[row][:2] != self.rows[row - 1][:2]


def all_tables(analysis: Analysis) -> list[Table]:
    metrics = analysis.results.metrics[1:]
    tables = [
        overall_table(analysis),
        risk_table(analysis.results, analysis.risks),
        _comparisons(analysis),
        _slopes(analysis),
        *(risk_table(analysis.results, analysis.risks_of(metric)) for metric in metrics),
        _networks(analysis),
        _timings(analysis.results),
        _failures(analysis),
    ]
    return [table for table in tables if table.rows]


def _cell(x: Any, form: Callable[[Any], str] = text.number) -> Cell:
    return Cell(form(x), float(x))


def _whole(x: Any) -> Cell:
    return _cell(x, lambda value: text.decimal(value, 0))


def _bounds(interval: Interval, *place: int) -> Cell:
    low, high = interval.low[place], interval.high[place]
    return Cell(text.bounds(low, high), float(low))


def _key_header(results: Results) -> list[str]:
    return ["Target", text.dimension_symbol(results), "n"]


def _key_cells(key: Sequence[Any]) -> list[Cell]:
    return [Cell(key[0]), *map(_whole, key[1:])]


def overall_table(analysis: Analysis) -> Table:
    reference = analysis.results.methods[analysis.reference]
    intervals = analysis.results.replicates > 1
    rows = [
        [
            Cell(row.method),
            _cell(row.mean.value),
            *[_bounds(row.mean)] * intervals,
            _cell(row.ratios.min()),
            _cell(row.ratios.max()),
            _whole((row.ratios < 1).sum()),
            _whole(len(row.ratios)),
        ]
        for row in analysis.standings
    ]
    header = ["Method", "Geometric mean", *[INTERVAL] * intervals]
    header += ["Least", "Greatest", "Below 1", "Settings"]
    caption = (
        f"Each method's {'risk' if intervals else 'test error'} divided by that of {reference}, "
        "over the settings and replicates that both completed. A ratio below 1 favours the method "
        "of the row."
    )
    return Table("overall", f"Methods against {reference}", caption, header, rows, keys=1)


def _risk_cell(risks: Risks, place: tuple[int, int]) -> Cell:
    if not risks.runs[place]:
        return Cell("", np.nan)
    words = text.with_error(risks.value[place], risks.se[place])
    if risks.done[place] < risks.planned[place]:
        words += f" [{risks.done[place]:.0f} of {risks.planned[place]:.0f}]"
    return Cell(words, float(risks.value[place]), bool(risks.winners[place]))


def risk_table(results: Results, risks: Risks) -> Table:
    main = risks.metric == MAIN_METRIC
    baselines = {"Constant": results.baseline("constant"), "Zero": results.baseline("zero")}
    baselines = {name: x for name, x in baselines.items() if main and np.isfinite(x).any()}
    rows = [
        [
            *_key_cells(setting),
            *(_risk_cell(risks, (s, m)) for m in range(len(results.methods))),
            *(_cell(errors[s]) for errors in baselines.values()),
        ]
        for s, setting in enumerate(results.settings)
    ]
    title = text.sentence(text.metric_name(risks.metric))
    if results.replicates == 1:
        caption = "One replicate, for which no standard error exists."
    else:
        caption = (
            f"The mean over {results.replicates} replicates, with its Monte Carlo standard error "
            "in parentheses."
        )
        if len(results.methods) > 1 and risks.is_loss:
            caption += " Bold: below every other method of the row by paired t tests at 5%."
    if (risks.done < risks.planned).any():
        caption += " In brackets: how many replicates have a result, where some have none."
    if baselines:
        caption += " Constant and Zero are the errors of the best constant and the zero function."
    stem = "risks" if main else f"risks_{files.stems(results.metrics)[risks.metric]}"
    header = [*_key_header(results), *results.methods, *baselines]
    return Table(stem, title, caption, header, rows, keys=3)


def _comparisons(analysis: Analysis) -> Table:
    results, risks = analysis.results, analysis.risks
    paired, settings = risks.against_best, list(results.settings)
    rows = [
        [
            *_key_cells(settings[s]),
            Cell(results.methods[m]),
            Cell(results.methods[risks.best[s]]),
            _whole(paired.pairs[s, m]),
            _cell(paired.difference.value[s, m]),
            _bounds(paired.difference, s, m),
            _cell(paired.ratio.value[s, m]),
            _bounds(paired.ratio, s, m),
        ]
        for s, m in np.argwhere(paired.pairs > 1)
        if m != risks.best[s]
    ]
    header = [*_key_header(results), "Method", "Against", "Pairs"]
    header += ["Difference", INTERVAL, "Ratio", INTERVAL]
    caption = (
        "Each method against the one of least risk in its setting, on the replicates that both "
        "completed (Pairs). Differences have paired t intervals, and ratios Fieller's; none is "
        "adjusted for multiplicity."
    )
    return Table("comparisons", "Paired comparisons", caption, header, rows, keys=6)


def all_pairs(analysis: Analysis) -> pd.DataFrame:
    """Every pair of methods in every setting."""
    results = analysis.results
    settings = results.settings.to_frame(index=False)

    def frames() -> Iterator[pd.DataFrame]:
        for other, paired in analysis.all_pairs():
            m, s = np.nonzero(
                (paired.pairs > 0) & (np.arange(len(results.methods)) > other)[:, None]
            )
            columns = {
                f"{name}{suffix}": part[m, s]
                for name, interval in (("difference", paired.difference), ("ratio", paired.ratio))
                for suffix, part in zip(("", "_low", "_high"), interval, strict=True)
            }
            yield settings.iloc[s].assign(
                method=np.array(results.methods, object)[m],
                against=results.methods[other],
                pairs=paired.pairs[m, s],
                **columns,
            )

    return pd.concat(frames()).sort_index(kind="stable")


def _slopes(analysis: Analysis) -> Table:
    results = analysis.results
    labels = list(
        dict.fromkeys(label for p in analysis.slopes for label, _ in results.exponents(p))
    )
    shown = np.isfinite([slopes.value for slopes in analysis.slopes.values()]).any(axis=0)

    def fitted(slopes: Interval, m: int) -> Cell:
        value, low, high = (part[m] for part in slopes)
        interval = "" if np.isnan(low) else f" {text.bounds(low, high, 2)}"
        return Cell(text.decimal(value, 2) + interval, float(value))

    def theory(problem: tuple[str, int]) -> list[Cell]:
        known = dict(results.exponents(problem))
        return [_cell(known.get(x, np.nan), lambda e: text.decimal(e, 2)) for x in labels]

    methods = np.flatnonzero(shown).tolist()
    rows = [
        [*_key_cells(problem), *(fitted(slopes, m) for m in methods), *theory(problem)]
        for problem, slopes in analysis.slopes.items()
    ]
    header = [*_key_header(results)[:2], *(results.methods[m] for m in methods)]
    header += [f"Theory: {label}" for label in labels]
    caption = (
        "Least-squares slope of log risk on log n, with a 95% interval for its Monte Carlo error."
        if results.replicates > 1
        else "Least-squares slope of log test error on log n. One replicate gives no interval."
    )
    if labels:
        caption += " The theoretical exponents are asymptotic, and leave out logarithmic factors."
    return Table("slopes", "Convergence slopes", caption, header, rows, keys=2)


def _networks(analysis: Analysis) -> Table:
    rows = [
        [
            *_key_cells((row.target, row.dimension, row.sample_size)),
            Cell(row.method),
            _whole(row.trained),
            Cell(text.percent(row.collapsed, row.judged), row.collapsed / row.judged)
            if row.judged
            else _cell(np.nan),
            _whole(row.nonzero),
            _whole(row.budget),
            _cell(row.excess),
        ]
        for row in analysis.networks.itertuples()
    ]
    header = [*_key_header(analysis.results), "Method"]
    header += ["Networks", "Collapsed", "Nonzero", "Budget", "Ratio"]
    caption = (
        "Trained networks, the share that collapsed to a constant, and the median number of "
        "nonzero weights beside its budget."
    )
    return Table("networks", "Collapse and sparsity", caption, header, rows, keys=4)


def _timings(results: Results) -> Table:
    """Only whole answers count: a sample with networks still missing would look too fast."""
    sample = [*SETTING, "replicate", "method"]
    complete = results.errors.loc[results.errors["selected"], sample]
    timings = results.timings.dropna(subset="fit_seconds")
    rows: list[list[Cell]] = []
    if not timings.empty:
        totals = timings.merge(complete).groupby(sample)["fit_seconds"].sum()
        medians = totals.groupby(["dimension", "sample_size", "method"]).median().unstack()
        rows = [
            [*map(_whole, key), *(_cell(x, lambda s: text.number(s, 2)) for x in seconds)]
            for key, *seconds in medians.reindex(columns=results.methods).itertuples(name=None)
        ]
    header = [*_key_header(results)[1:], *results.methods]
    caption = (
        "Seconds to fit one sample, with all its networks where a method has them: the median "
        "over targets and replicates."
    )
    return Table("timings", "Time to fit", caption, header, rows, keys=2)


def _failures(analysis: Analysis) -> Table:
    rows = [
        [
            *_key_cells((row.target, row.dimension)),
            Cell(text.listing(row.sizes)),
            Cell(row.method),
            _whole(row.fits),
            Cell(text.one_line(row.message, 300)),
        ]
        for row in analysis.failures.itertuples()
    ]
    header = [*_key_header(analysis.results), "Method", "Fits", "Message"]
    return Table(
        "failures", "Failed fits", "Counted by message, the commonest first.", header, rows, keys=5
    )
