"""What a reader must know before any result: missing, failed and warning fits, unsound risks."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from simstudy.columns import LOSS, SETTING
from simstudy.report import text
from simstudy.report.section import Entry, Exhibit, Finding
from simstudy.report.tables import key_entries, key_header, whole
from simstudy.results.analysis import Analysis, Risks
from simstudy.results.reading import CELL, Results

_MESSAGES = 300
"""The most rows of a table of messages."""


def findings(analysis: Analysis) -> Iterator[Finding]:
    results = analysis.results
    yield from _fits(results)
    yield from _kept_fits(results)
    yield from _not_reproducible(results)
    yield from _heavy_tails(analysis)
    if imprecise := results.study["imprecise"]:
        names = [
            f"{results.name_of((x['target'], x['dimension'], x['sample_size']))}"
            + ("" if x["precision"] is None else f" ({text.number(100 * x['precision'], 2)}%)")
            for x in imprecise
        ]
        yield Finding(
            f"{text.count(len(names), 'setting')} reached the most replicates allowed before the "
            "precision that was asked for.",
            f"With the relative standard error reached: {text.listing(names, 24, separator=';')}.",
            warning=True,
        )


def _fits(results: Results) -> Iterator[Finding]:
    status, fits = results.errors["status"], results.is_fit
    place, total = results.errors["method_place"].to_numpy(), int(fits.sum())

    def counted(marks: pd.Series) -> tuple[str, str]:
        some, every = (
            np.bincount(place[rows], minlength=len(results.methods))
            for rows in (marks.to_numpy() & fits, fits)
        )
        parts = [f"{some[m]:,} of {every[m]:,} for {results.methods[m]}" for m in some.nonzero()[0]]
        return text.share(int(some.sum()), total, "fit"), f"By method: {text.listing(parts)}."

    if (missing := status == "missing").any():
        yield Finding(
            f"The study is unfinished, with {counted(missing)[0]} still to run.",
            "All that follows rests on the finished fits, and may change.",
            warning=True,
        )
    if (failed := status == "failed").any():
        share, detail = counted(failed)
        if (status == "ok").any():
            detail += (
                " They are left out of the results, which can flatter a method that fails on "
                "hard samples."
            )
        yield Finding(f"{text.sentence(share)} failed.", detail, warning=True)
    if (warned := results.errors["warnings"].notna()).any():
        share, detail = counted(warned)
        detail += " A warning leaves a fit in the results."
        yield Finding(f"{text.sentence(share)} gave a warning.", detail, warning=True)


def _kept_fits(results: Results) -> Iterator[Finding]:
    kept = results.study["kept"]
    if not kept:
        return
    fits = sum(entry["fits"] for entry in kept)
    methods = list(dict.fromkeys(entry["method"] for entry in kept))
    settings = {tuple(entry[column] for column in SETTING) for entry in kept}
    changes = list(dict.fromkeys(change for entry in kept for change in entry["changes"]))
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
        subject = f"{text.listing(methods, len(methods))} {'is' if len(methods) == 1 else 'are'}"
        names = text.listing(columns, len(columns))
        if LOSS in columns:
            claim = f"{subject} not reproducible."
            consequence = "A fresh run or a replay will give other results."
        else:
            claim = f"{subject} not reproducible in {names} only."
            consequence = f"The other columns were the same, the {results.loss.label} among them."
        detail = f"Two fits to the same sample, with the same random stream, differed in {names}."
        yield Finding(claim, f"{detail} {consequence}", warning=True)


def _heavy_tails(analysis: Analysis) -> Iterator[Finding]:
    results = analysis.results
    metrics = [Risks(results, metric) for metric in results.metrics.values()]
    for risks in metrics:
        if not risks.heavy.any():
            continue
        settings, methods = np.nonzero(risks.heavy)
        targets = list(dict.fromkeys(results.setting_keys[s][0] for s in settings))
        yield Finding(
            f"The {risks.metric.label} has too heavy a tail to be estimated in "
            f"{text.share(len(settings), int(results.runs.sum()), 'case')}; "
            f"{_remedy(analysis, risks, metrics)}.",
            "A few test points rule the loss of "
            f"{text.listing([results.methods[m] for m in np.unique(methods)])} on "
            f"{text.listing(targets)}. Its mean may be infinite, and another seed would give "
            "quite another number, so the report gives no risk, winner, ratio or slope for it.",
            warning=True,
        )


def _remedy(analysis: Analysis, risks: Risks, metrics: Sequence[Risks]) -> str:
    results = analysis.results
    sound = [x.metric for x in metrics if x.sign and np.isfinite(x.value[risks.heavy]).all()]
    if analysis.metric in sound:
        return f"the {analysis.metric.label} is sound there"
    if sound:
        return f"{sound[0].name} is sound there, and --metric {sound[0].name} leads with it"
    if any(name in results.metrics for name in results.kind.report.robust_metrics):
        return "even a robust loss needs a larger test_size there"
    robust = (
        text.listing(results.kind.report.robust_metrics, joint="or") or "a bounded loss of your own"
    )
    return f"add {robust} to the config's metrics"


def tables(analysis: Analysis) -> Iterator[Exhibit]:
    results = analysis.results
    errors = results.errors
    yield _messages(results, errors["status"] == "failed", "message", "failures", "Failed fits")
    yield _messages(results, errors["warnings"].notna(), "warnings", "warnings", "Warnings")
    yield _kept_table(results)


def _kept_table(results: Results) -> Exhibit:
    rows = []
    for entry in results.study["kept"]:
        ranges = [
            f"{start} to {stop - 1}" if stop - start > 1 else str(start)
            for start, stop in entry["replicates"]
        ]
        rows.append(
            [
                *key_entries(results, [entry[column] for column in SETTING]),
                Entry(entry["method"]),
                whole(entry["fits"]),
                Entry(", ".join(ranges)),
                Entry("; ".join(entry["changes"]) or text.NONE),
            ]
        )
    keys = [*key_header(results), "Method"]
    header = [*keys, "Fits", "Replicates", "Changes"]
    caption = "These were kept with --keep, on the user's word that the changes do not matter."
    return Exhibit("kept", "Kept fits", caption, header, rows, len(keys))


def _messages(results: Results, marks: pd.Series, column: str, name: str, title: str) -> Exhibit:
    rows = results.errors.loc[marks & results.is_fit, [*CELL, column]].reset_index(names="row")
    cells = rows.groupby([*CELL, column], observed=True, dropna=False)["row"].agg(["first", "size"])
    cells = results.keyed(cells.reset_index())
    groups = cells.groupby(["target", "dimension", "method", column], observed=True, dropna=False)
    counts = groups["size"].sum().to_numpy()
    number, entries = groups.ngroup().to_numpy(), []
    for group in np.argsort(-counts, kind="stable")[:_MESSAGES]:
        alike = cells[number == group]
        first = alike.iloc[0]
        message = "" if pd.isna(first[column]) else text.one_line(first[column], 300)
        entries.append(
            [
                *key_entries(results, (results.targets[first["target"]].name, first["dimension"])),
                Entry(text.listing(alike["sample_size"].tolist())),
                Entry(first["method"]),
                whole(counts[group])._replace(row=int(first["first"])),
                Entry(message),
            ]
        )
    header = [*key_header(results), "Method", "Fits", "Message"]
    caption = "Counted by message, the commonest first."
    caption += f" errors.csv has {len(counts) - _MESSAGES:,} more." * (len(counts) > _MESSAGES)
    return Exhibit(name, title, caption, header, entries, keys=len(header) - 1)
