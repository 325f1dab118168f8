"""What `simstudy compare` prints, as Markdown, and its exit status."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from simstudy.report import markdown, text
from simstudy.report.labels import setting_name
from simstudy.report.table import (
    HEAVY_TAIL,
    Table,
    TableCell,
    integer_cell,
    number_cell,
    setting_cells,
    setting_header,
)
from simstudy.results.changes import FAILS, IDENTICAL, UNJUDGED, VERDICTS, WORSE, Change, gravest
from simstudy.results.reading import Results
from simstudy.results.run_comparison import CellKey, ComparedFolder, Comparison

_MAX_ROWS = 20
"""The most rows of a table of changes by setting."""
_LOSS_HEADER = ["Pairs", "Change", "Newly failed", "Verdict"]


def compare(base: Path, new: Path, tolerance: float, metric: str | None = None) -> tuple[str, int]:
    """The comparison as Markdown, and the exit status."""
    comparison = Comparison(Results(base), Results(new), tolerance, metric)
    faults, gaps = list(_faults(comparison)), list(_gaps(comparison))
    headline = " ".join(faults + gaps) or "No method got worse."
    tables = [_method_table(comparison), _loss_table(comparison), _rate_table(comparison)]
    paragraphs = [f"**{markdown.escape(headline)}**\n"]
    paragraphs += [markdown.render(table) for table in tables if table.rows]
    paragraphs += [f"{markdown.escape(note)}\n" for note in _notes(comparison)]
    status = 1 if faults else 2 if gaps else 0
    return "\n".join(paragraphs).replace(text.MINUS, "-"), status


def _faults(comparison: Comparison) -> Iterator[str]:
    """Sentences that name the methods that got worse, each with the rates that did."""
    for verdict, opening in ((FAILS, "Now failing"), (WORSE, "Worse")):
        names = []
        for method, loss in comparison.losses.items():
            rates = comparison.rates[method]
            measures = [name for name, rate in rates.items() if rate.overall.verdict == verdict]
            if measures:
                if loss.overall.verdict == verdict:
                    measures.insert(0, comparison.metric.label)
                names.append(f"{method} ({text.listing(measures)})")
            elif loss.overall.verdict == verdict:
                names.append(method)
        if names:
            yield f"{opening}: {text.listing(names)}."


def _gaps(comparison: Comparison) -> Iterator[str]:
    """Sentences on what could not be judged."""
    if comparison.unfinished:
        yield "The new study is unfinished."
    if comparison.only_in_base:
        cells = _describe(comparison.base, comparison.only_in_base)
        yield f"Only in the baseline, and so not compared: {cells}."
        yield "If that is intended, make the baseline again."
    unpaired, unjudged_rates = [], []
    for method, loss in comparison.losses.items():
        unjudged = {key: x for key, x in loss.by_cell.items() if x.verdict == UNJUDGED}
        without_pairs = [key for key, change in unjudged.items() if not change.pairs]
        unpaired += without_pairs
        if loss.overall.verdict == UNJUDGED and not without_pairs:
            yield f"One replicate cannot tell the loss of {method} from chance; run two or more."
        for name, rate in comparison.rates[method].items():
            if rate.overall.verdict == UNJUDGED:
                unjudged_rates.append(f"the {name} of {method}")
    if unpaired:
        yield (
            f"No replicate has a finite {comparison.metric.label} in both folders for "
            f"{_describe(comparison.new, unpaired)}."
        )
    if unjudged_rates:
        yield f"There are too few replicates to judge {text.listing(unjudged_rates)}; run more."


def _notes(comparison: Comparison) -> Iterator[str]:
    base, new = comparison.base.results, comparison.new.results
    if comparison.only_in_new:
        cells = _describe(comparison.new, comparison.only_in_new)
        yield f"Only in the new study, and so not compared: {cells}."
    if new.study["kept"]:
        methods = text.listing(text.distinct(kept["method"] for kept in new.study["kept"]))
        yield f"The new study has rows of {methods} that were kept with --keep, not fitted again."
    if base.config.get("seed") != new.config.get("seed"):
        yield "The seeds differ. With the same seed, a smaller change would show."


def _describe(folder: ComparedFolder, keys: Sequence[CellKey]) -> str:
    methods = text.distinct(key.method for key in keys)
    settings = text.distinct(map(folder.setting_key, keys))
    names = text.listing([setting_name(folder.results, key) for key in settings], 3, separator=";")
    return f"{text.listing(methods)} in {text.count(len(settings), 'setting')} ({names})"


def _verdict_cell(verdict: str) -> TableCell:
    return TableCell(verdict, bold=verdict in (FAILS, WORSE, UNJUDGED))


def _growth_cell(change: Change) -> TableCell:
    if not np.isfinite(change.growth):
        return TableCell(text.NONE, change.growth)
    error = f" ({change.growth_se:.1%})" if change.growth_se > 0 else ""
    return TableCell(f"{change.growth:+z.1%}{error}", change.growth)


def _is_heavy(comparison: Comparison, keys: Iterable[CellKey]) -> bool:
    return any(comparison.base.is_heavy(key) or comparison.new.is_heavy(key) for key in keys)


def _method_table(comparison: Comparison) -> Table:
    rows = []
    for method, loss in comparison.losses.items():
        change, growth = loss.overall, _growth_cell(loss.overall)
        if change.verdict != IDENTICAL and _is_heavy(comparison, loss.by_cell):
            growth = TableCell(HEAVY_TAIL, np.nan)
        measures = [loss, *comparison.rates[method].values()]
        verdict = gravest(measure.overall.verdict for measure in measures)
        counts = integer_cell(len(loss.by_cell)), integer_cell(change.pairs)
        failed = integer_cell(change.newly_failed)
        rows.append([TableCell(method), *counts, growth, failed, _verdict_cell(verdict)])
    caption = (
        "Its change from the baseline over all settings, with the standard error in parentheses. "
        f"The tolerance is {100 * comparison.tolerance:g}%."
    )
    if _changed_rates(comparison):
        caption += " The verdict takes in the rates below."
    header = ["Method", "Settings", *_LOSS_HEADER]
    return Table(
        "methods", text.sentence(comparison.metric.label), caption, header, rows, key_columns=1
    )


def _loss_table(comparison: Comparison) -> Table:
    base, new = comparison.base, comparison.new
    changed = [
        (key, change)
        for loss in comparison.losses.values()
        for key, change in loss.by_cell.items()
        if change.verdict != IDENTICAL
    ]
    changed.sort(key=lambda item: (VERDICTS.index(item[1].verdict), -abs(item[1].growth)))
    rows = [
        [
            *setting_cells(new.results, new.setting_key(key)),
            TableCell(key.method),
            TableCell(HEAVY_TAIL, np.nan) if base.is_heavy(key) else number_cell(change.base),
            TableCell(HEAVY_TAIL, np.nan) if new.is_heavy(key) else number_cell(change.new),
            integer_cell(change.pairs),
            TableCell(text.NONE, np.nan) if _is_heavy(comparison, [key]) else _growth_cell(change),
            integer_cell(change.newly_failed),
            _verdict_cell(change.verdict),
        ]
        for key, change in changed[:_MAX_ROWS]
    ]
    keys = [*setting_header(new.results), "Method"]
    caption = f"The {comparison.metric.label} on the paired replicates, the gravest first."
    caption += _left_out(len(changed))
    header = [*keys, "Baseline", "New", *_LOSS_HEADER]
    return Table("settings", "Settings that changed", caption, header, rows, len(keys))


def _changed_rates(comparison: Comparison) -> list[tuple[str, str, str, Change]]:
    """The setting, method, rate and change. Where several settings changed, their total too."""
    new, found = comparison.new, []
    for method, rates in comparison.rates.items():
        for name, rate in rates.items():
            changed = {key: x for key, x in rate.by_cell.items() if x.verdict != IDENTICAL}
            if len(changed) > 1:
                found.append((f"all {len(rate.by_cell):,}", method, name, rate.overall))
            for key, change in changed.items():
                found.append(
                    (setting_name(new.results, new.setting_key(key)), key.method, name, change)
                )
    return found


def _rate_table(comparison: Comparison) -> Table:
    changed = _changed_rates(comparison)
    changed.sort(key=lambda item: VERDICTS.index(item[-1].verdict))
    rows = [
        [
            TableCell(setting),
            TableCell(method),
            TableCell(name),
            number_cell(change.base, "{:.1%}".format),
            number_cell(change.new, "{:.1%}".format),
            integer_cell(change.pairs),
            _verdict_cell(change.verdict),
        ]
        for setting, method, name, change in changed[:_MAX_ROWS]
    ]
    caption = "Shares of the paired replicates, the gravest first." + _left_out(len(changed))
    header = ["Setting", "Method", "Rate", "Baseline", "New", "Pairs", "Verdict"]
    return Table("rates", "Rates that changed", caption, header, rows, key_columns=3)


def _left_out(rows: int) -> str:
    return f" {rows - _MAX_ROWS:,} more are left out." if rows > _MAX_ROWS else ""
