"""What a reader must know before any result: missing, failed, kept and unsound fits."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from simstudy.columns import LOSS, SETTING
from simstudy.report import text
from simstudy.report.labels import setting_name
from simstudy.report.section import Finding
from simstudy.report.table import (
    Table,
    TableCell,
    integer_cell,
    setting_cells,
    setting_header,
)
from simstudy.results.analysis import Analysis
from simstudy.results.design import CELL
from simstudy.results.reading import Results
from simstudy.results.risks import Risks

_MAX_MESSAGES = 300
"""The most rows of a table of messages."""


def findings(analysis: Analysis) -> Iterator[Finding]:
    results = analysis.results
    yield from _fit_statuses(results)
    yield from _kept_fits(results)
    yield from _not_reproducible(results)
    yield from _heavy_tails(analysis)
    yield from _missed_precision(results)


def tables(analysis: Analysis) -> Iterator[Table]:
    results = analysis.results
    failed, warned = results.errors["status"] == "failed", results.errors["warnings"].notna()
    yield _message_table(results, failed, "message", "failures", "Failed fits")
    yield _message_table(results, warned, "warnings", "warnings", "Warnings")
    yield _kept_table(results)


def _fit_statuses(results: Results) -> Iterator[Finding]:
    status = results.errors["status"]
    missing, failed = status == "missing", status == "failed"
    warned = results.errors["warnings"].notna()
    if missing.any():
        share, _ = _count_fits(results, missing)
        yield Finding(
            f"The study is unfinished, with {share} still to run.",
            "All that follows rests on the finished fits, and may change.",
            warning=True,
        )
    if failed.any():
        share, detail = _count_fits(results, failed)
        if (status == "ok").any():
            detail += (
                " They are left out of the results, which can flatter a method that fails on "
                "hard samples."
            )
        yield Finding(f"{text.sentence(share)} failed.", detail, warning=True)
    if warned.any():
        share, detail = _count_fits(results, warned)
        detail += " A warning leaves a fit in the results."
        yield Finding(f"{text.sentence(share)} gave a warning.", detail, warning=True)


def _count_fits(results: Results, mask: pd.Series) -> tuple[str, str]:
    """How many fits a mask on the errors holds: as a share of all, and in a sentence by method."""
    methods, fits = results.errors["method_index"].to_numpy(), results.first_row_of_fit
    counts = np.bincount(methods[fits & mask.to_numpy()], minlength=len(results.methods))
    totals = np.bincount(methods[fits], minlength=len(results.methods))
    parts = [
        f"{counts[m]:,} of {totals[m]:,} for {results.methods[m]}" for m in np.flatnonzero(counts)
    ]
    share = text.share(int(counts.sum()), int(totals.sum()), "fit")
    return share, f"By method: {text.listing(parts)}."


def _kept_fits(results: Results) -> Iterator[Finding]:
    kept = results.study["kept"]
    if not kept:
        return
    fits = sum(entry["fits"] for entry in kept)
    methods = text.distinct(entry["method"] for entry in kept)
    settings = {tuple(entry[column] for column in SETTING) for entry in kept}
    changes = text.distinct(change for entry in kept for change in entry["changes"])
    claim = (
        f"{text.count(fits, 'fit')} of {text.listing(methods)} in "
        f"{text.count(len(settings), 'setting')} {'was' if fits == 1 else 'were'} kept with "
        "--keep, and not made again"
    )
    if changes:
        claim += f" after these changes: {text.listing(changes, 4, separator=';')}"
    detail = "A fresh run may give other numbers. The table of kept fits lists them all."
    yield Finding(f"{claim}.", detail, warning=True)


def _not_reproducible(results: Results) -> Iterator[Finding]:
    methods_by_columns: dict[tuple[str, ...], list[str]] = {}
    for entry in results.study["not_reproducible"]:
        methods_by_columns.setdefault(tuple(entry["columns"]), []).append(entry["method"])
    for columns, methods in methods_by_columns.items():
        who = f"{text.listing(methods, len(methods))} {'is' if len(methods) == 1 else 'are'}"
        names = text.listing(columns, len(columns))
        if LOSS in columns:
            claim = f"{who} not reproducible."
            consequence = "A fresh run or a replay will give other results."
        else:
            claim = f"{who} not reproducible in {names} only."
            consequence = f"The other columns were the same, the {results.loss.label} among them."
        detail = f"Two fits to the same sample, with the same random stream, differed in {names}."
        yield Finding(claim, f"{detail} {consequence}", warning=True)


def _heavy_tails(analysis: Analysis) -> Iterator[Finding]:
    results = analysis.results
    all_risks = [Risks(results, metric) for metric in results.metrics.values()]
    for risks in all_risks:
        if not risks.heavy.any():
            continue
        settings, methods = np.nonzero(risks.heavy)
        targets = text.distinct(results.setting_keys[s][0] for s in settings)
        yield Finding(
            f"The {risks.metric.label} has too heavy a tail to be estimated in "
            f"{text.share(len(settings), int(results.has_rows.sum()), 'case')}; "
            f"{_remedy(analysis, risks, all_risks)}.",
            "A few test points rule the loss of "
            f"{text.listing([results.methods[m] for m in np.unique(methods)])} on "
            f"{text.listing(targets)}. Its mean may be infinite, and another seed would give "
            "quite another number, so the report gives no risk, winner, ratio or slope for it.",
            warning=True,
        )


def _remedy(analysis: Analysis, risks: Risks, all_risks: Sequence[Risks]) -> str:
    """What to go by where these risks have a heavy tail."""
    sound = [x.metric for x in all_risks if x.sign and np.isfinite(x.value[risks.heavy]).all()]
    if analysis.metric in sound:
        return f"the {analysis.metric.label} is sound there"
    if sound:
        return f"{sound[0].name} is sound there, and --metric {sound[0].name} leads with it"
    robust = analysis.results.kind.report.robust_metrics
    if any(name in analysis.results.metrics for name in robust):
        return "even a robust loss needs a larger test_size there"
    proposal = text.listing(robust, conjunction="or") or "a bounded loss of your own"
    return f"add {proposal} to the config's metrics"


def _missed_precision(results: Results) -> Iterator[Finding]:
    names = []
    for entry in results.study["imprecise"]:
        name = setting_name(results, [entry[column] for column in SETTING])
        if entry["precision"] is not None:
            name += f" ({text.number(100 * entry['precision'], 2)}%)"
        names.append(name)
    if names:
        yield Finding(
            f"{text.count(len(names), 'setting')} reached the most replicates allowed before the "
            "precision that was asked for.",
            f"With the relative standard error reached: {text.listing(names, 24, separator=';')}.",
            warning=True,
        )


def _kept_table(results: Results) -> Table:
    rows = []
    for entry in results.study["kept"]:
        ranges = [
            f"{start} to {stop - 1}" if stop - start > 1 else str(start)
            for start, stop in entry["replicates"]
        ]
        rows.append(
            [
                *setting_cells(results, [entry[column] for column in SETTING]),
                TableCell(entry["method"]),
                integer_cell(entry["fits"]),
                TableCell(", ".join(ranges)),
                TableCell("; ".join(entry["changes"]) or text.NONE),
            ]
        )
    keys = [*setting_header(results), "Method"]
    header = [*keys, "Fits", "Replicates", "Changes"]
    caption = "These were kept with --keep, on the user's word that the changes do not matter."
    return Table("kept", "Kept fits", caption, header, rows, len(keys))


def _message_table(results: Results, mask: pd.Series, column: str, name: str, title: str) -> Table:
    """The fits of a mask on the errors, counted by target, dimension, method and `column`."""
    fits = results.errors.loc[mask & results.first_row_of_fit, [*CELL, column]]
    by_cell = fits.reset_index(names="row").groupby([*CELL, column], observed=True, dropna=False)
    cells = results.with_labels(by_cell["row"].agg(first_row="first", fits="size").reset_index())
    groups = cells.groupby(["target", "dimension", "method", column], observed=True, dropna=False)
    counts, group_of_cell = groups["fits"].sum().to_numpy(), groups.ngroup().to_numpy()
    rows = []
    for group in np.argsort(-counts, kind="stable")[:_MAX_MESSAGES]:
        alike = cells[group_of_cell == group]
        first = alike.iloc[0]
        message = "" if pd.isna(first[column]) else text.one_line(first[column], 300)
        rows.append(
            [
                *setting_cells(
                    results, (results.targets[first["target"]].name, first["dimension"])
                ),
                TableCell(text.listing(alike["sample_size"].tolist())),
                TableCell(first["method"]),
                integer_cell(counts[group])._replace(link=int(first["first_row"])),
                TableCell(message),
            ]
        )
    header = [*setting_header(results), "Method", "Fits", "Message"]
    caption = "Counted by message, the commonest first."
    if len(counts) > _MAX_MESSAGES:
        caption += f" errors.csv has {len(counts) - _MAX_MESSAGES:,} more."
    return Table(name, title, caption, header, rows, key_columns=len(header) - 1)
