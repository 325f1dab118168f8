"""The tables of performance measures, with a row for each setting and method."""

from collections.abc import Iterator

import numpy as np

from simstudy.contracts import Array
from simstudy.report.section import Entry, Exhibit
from simstudy.report.tables import whole
from simstudy.scenarios.report.performance import GROUPS, Measured, Performance, with_error
from simstudy.scenarios.report.verdicts import judge

_ERRORS = "Monte Carlo standard errors are in parentheses."
_MEANINGS = {
    "relative_precision": "The gain in precision is over {reference}.",
    "coverage": "Nominal coverage is {nominal:.6g}%; bias-eliminated coverage is that of the mean "
    "estimate.",
    "type_i_error": "The nominal type I error is {nominal:.6g}%.",
}
_COMPARED = ("bias", "empirical_se", "mse", "coverage", "interval_length", "type_i_error", "power")


def by_group(performance: Performance) -> Iterator[Exhibit]:
    verdicts = judge(performance)
    for name, group in GROUPS.items():
        shown = [performance.measures[x] for x in group]
        if not (shown := [measure for measure in shown if np.isfinite(measure.fits).any()]):
            continue
        caption = [_ERRORS, *(meaning(performance, measure) for measure in shown)]
        if any((verdicts[x] == 1).any() for x in group if x in verdicts):
            caption.append("Bold: at fault beyond Monte Carlo error.")
        cells = np.argwhere(~np.isnan([measure.fits for measure in shown]).all(axis=0))
        rows = [[_entry(performance, x, (s, m), verdicts) for x in shown] for s, m in cells]
        if any("[" in entry.text for row in rows for entry in row):
            caption.append("In brackets: the fits counted, where some neither count nor failed.")
        words = " ".join(filter(None, caption))
        yield _exhibit(performance, name, name.capitalize(), words, shown, cells, rows)


def meaning(performance: Performance, measure: Measured) -> str:
    nominal = np.fmax.reduce(measure.nominal, axis=None)
    return _MEANINGS.get(measure.name, "").format(reference=performance.reference, nominal=nominal)


def _entry(
    performance: Performance, measure: Measured, cell: tuple[int, int], verdicts: dict[str, Array]
) -> Entry:
    value, fits = measure.value[cell], measure.fits[cell]
    if np.isnan(fits):
        return Entry("", np.nan)
    words = with_error(value, measure.se[cell], measure.is_share)
    if fits + performance.failed[cell] < performance.results.planned[cell[0]]:
        words += f" [{fits:.0f}]"
    at_fault = measure.name in verdicts and verdicts[measure.name][cell] == 1
    return Entry(words, float(value), bool(at_fault))


def differences(performance: Performance) -> Exhibit:
    shown = [performance.measures[name] for name in _COMPARED]
    shown = [measure for measure in shown if np.isfinite(measure.difference).any()]
    cells = np.argwhere(np.isfinite(performance.measures["bias"].difference))
    rows = [
        [
            Entry(
                with_error(x.difference[s, m], x.difference_se[s, m], x.is_share),
                float(x.difference[s, m]),
            )
            for x in shown
        ]
        for s, m in cells
    ]
    caption = (
        f"Each method's measure less that of {performance.reference}, on the replicates that both "
        f"completed. Paired {_ERRORS}"
    )
    title = f"Differences from {performance.reference}"
    return _exhibit(performance, "differences", title, caption, shown, cells, rows)


def _exhibit(
    performance: Performance,
    name: str,
    title: str,
    caption: str,
    shown: list[Measured],
    cells: Array,
    rows: list[list[Entry]],
) -> Exhibit:
    factors = performance.varying(slice(None))
    keys, methods = factors.to_numpy(), performance.results.methods
    failures = bool((performance.failed > 0).any())
    rows = [
        [
            *map(Entry, keys[s]),
            Entry(methods[m]),
            *row,
            *[whole(performance.failed[s, m])] * failures,
        ]
        for (s, m), row in zip(cells, rows, strict=True)
    ]
    header = [*factors, "Method", *(measure.label for measure in shown), *["Failed"] * failures]
    caption += " Failed fits are left out." * failures
    count = len(factors.columns)
    return Exhibit(name, title, caption, header, rows, count + 1, count - (len(methods) == 1))
