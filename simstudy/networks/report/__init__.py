"""The report's section on networks: collapse, sparsity, and selection by training error."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from simstudy.columns import SETTING
from simstudy.report import text
from simstudy.report.section import Finding
from simstudy.report.table import (
    Table,
    TableCell,
    integer_cell,
    number_cell,
    setting_cells,
    setting_header,
)
from simstudy.results.analysis import Analysis
from simstudy.results.design import CELL
from simstudy.results.reading import Results

if TYPE_CHECKING:
    from simstudy.report.figures.context import FigureContext
    from simstudy.report.figures.rendering import Drawing

COLUMNS = ("train_error", "nonzero_weights", "weight_budget", "collapsed")


def findings(analysis: Analysis) -> Iterator[Finding]:
    if analysis.results.ensembles:
        yield from _collapse(analysis.results)
        yield from _sparsity(analysis.results)
        yield from _selection(analysis)


def notes(analysis: Analysis) -> Iterator[str]:
    if analysis.results.ensembles:
        yield (
            "A method with networks answers with the one of least training error, or with their "
            "average. The networks of a replicate share its sample, so their spread is never used "
            "as a standard error."
        )


def figures(context: "FigureContext") -> Iterator["Drawing"]:
    if context.results.ensembles:
        from simstudy.networks.report import collapse, training

        yield from collapse.figures(context, by_cell(context.results))
        yield from training.figures(context, trained(context.results))


def tables(analysis: Analysis) -> Iterator[Table]:
    results = analysis.results
    if not results.ensembles:
        return
    rows = [
        [
            *setting_cells(results, (row.target, row.dimension, row.sample_size)),
            TableCell(row.method),
            integer_cell(row.trained),
            _share_cell(row.collapsed, row.judged),
            integer_cell(row.nonzero),
            integer_cell(row.budget),
            number_cell(row.excess),
        ]
        for row in by_cell(results).itertuples()
    ]
    keys = [*setting_header(results), "Method"]
    header = [*keys, "Networks", "Collapsed", "Nonzero", "Budget", "Ratio"]
    caption = (
        "Trained networks, the share that collapsed to a constant, and the median number of "
        "nonzero weights beside its budget."
    )
    title = "Collapse and sparsity"
    yield Table("networks", title, caption, header, rows, len(keys), len(keys) - 2)


def _share_cell(part: float, whole: int) -> TableCell:
    return TableCell(text.percent(part, whole), part / whole) if whole else number_cell(np.nan)


def trained(results: Results) -> pd.DataFrame:
    """The rows of the networks that were trained and scored."""
    errors = results.errors
    return results.with_labels(errors[errors["network"].notna() & (errors["status"] == "ok")])


def by_cell(results: Results) -> pd.DataFrame:
    """A row for each setting and method that has trained networks, in the report's order.

    `judged` counts the networks of which it is known whether they collapsed. `nonzero`, `budget`
    and their ratio `excess` are medians.
    """
    rows = trained(results)
    rows = rows.assign(excess=rows["nonzero_weights"] / rows["weight_budget"])
    return rows.groupby(CELL, as_index=False).agg(
        **{key: (key, "first") for key in [*SETTING, "method"]},
        trained=("status", "size"),
        judged=("collapsed", "count"),
        collapsed=("collapsed", "sum"),
        nonzero=("nonzero_weights", "median"),
        budget=("weight_budget", "median"),
        excess=("excess", "median"),
    )


def _collapse(results: Results) -> Iterator[Finding]:
    table = by_cell(results)
    collapsed, judged = int(table["collapsed"].sum()), int(table["judged"].sum())
    if not judged:
        return
    if not collapsed:
        yield Finding(f"No network collapsed to a constant, out of {judged:,}.")
        return
    table = table[table["judged"] > 0]
    sentences = []
    symbol = results.dimension_symbol
    for column, form in (("method", "for {}"), ("dimension", f"at {symbol} = {{}}")):
        sums = table.groupby(column, sort=False)[["collapsed", "judged"]].sum()
        if len(sums) > 1:
            parts = [
                f"{text.percent(row.collapsed, row.judged)} {form.format(row.Index)}"
                for row in sums.itertuples()
            ]
            sentences.append(f"By {column}: {text.listing(parts)}.")
    rows = trained(results)
    chosen = rows["collapsed"][rows["selected"]].dropna()
    if len(chosen):
        sentences.append(f"Among the selected networks: {int(chosen.sum()):,} of {len(chosen):,}.")
    share = text.sentence(text.share(collapsed, judged, "network"))
    share += f" ({text.percent(collapsed, judged)})"
    yield Finding(f"{share} collapsed to a constant.", " ".join(sentences))


def _sparsity(results: Results) -> Iterator[Finding]:
    rows = trained(results).dropna(subset=["nonzero_weights", "weight_budget"])
    if rows.empty:
        return
    over = int((rows["nonzero_weights"] > rows["weight_budget"]).sum())
    spans = by_cell(results).groupby("method", sort=False)["excess"].agg(["min", "max"]).dropna()
    parts = [f"{text.span(ends)} for {method}" for method, *ends in spans.itertuples()]
    who = text.share(over, len(rows), "network").capitalize() if over else "No network"
    yield Finding(
        f"{who} kept more nonzero weights than the budget.",
        f"As a multiple of the budget, a setting's median count is {text.listing(parts)}.",
    )


def _selection(analysis: Analysis) -> Iterator[Finding]:
    """The selected against the median network, in each sample with three networks or more."""
    results, rows = analysis.results, trained(analysis.results)
    loss = analysis.risks.sign * rows[results.column(analysis.metric)]
    rows = rows.assign(loss=loss, chosen=loss.where(rows["selected"]))
    table = rows[~analysis.risks.heavy[rows["setting_index"], rows["method_index"]]]
    table = table.groupby(["setting_index", "replicate", "method"], as_index=False).agg(
        chosen=("chosen", "first"), median=("loss", "median"), count=("loss", "size")
    )
    table = table[table["chosen"].notna() & (table["count"] >= 3)]
    if table.empty or not analysis.risks.sign:
        return
    better = table["chosen"] < table["median"]
    counts = better.groupby(table["method"]).agg(["sum", "size"])
    counts = counts.loc[[m for m in results.methods if m in counts.index]]
    parts = [f"{wins:,} of {total:,} for {method}" for method, wins, total in counts.itertuples()]
    yield Finding(
        f"The network of least training error has a {analysis.metric.better} "
        f"{analysis.metric.label} than the median network of its sample in "
        f"{text.share(int(better.sum()), len(table), 'case')}.",
        f"By method: {text.listing(parts)}." if len(parts) > 1 else "",
    )
