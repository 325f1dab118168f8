"""The tables of performance measures, with a row for each setting and method."""

from collections.abc import Iterator

import numpy as np

from simstudy.contracts import Array
from simstudy.report.table import (
    Table,
    TableCell,
    integer_cell,
)
from simstudy.scenarios.report.performance import GROUPS, MeasureValues, Performance, with_error
from simstudy.scenarios.report.verdicts import judge

_ERRORS_NOTE = "Monte Carlo standard errors are in parentheses."
_MEANINGS = {
    "relative_precision": "The gain in precision is over {reference}.",
    "coverage": "Nominal coverage is {nominal:.6g}%; bias-eliminated coverage is that of the mean "
    "estimate.",
    "type_i_error": "The nominal type I error is {nominal:.6g}%.",
}
_COMPARED = ("bias", "empirical_se", "mse", "coverage", "interval_length", "type_i_error", "power")


def by_group(performance: Performance) -> Iterator[Table]:
    """A table for each of `GROUPS` in which some method has a measure."""
    verdicts = judge(performance)
    for name, group in GROUPS.items():
        measures = [performance.measures[x] for x in group]
        shown = [measure for measure in measures if np.isfinite(measure.fits).any()]
        if not shown:
            continue
        caption = [_ERRORS_NOTE, *(meaning(performance, measure) for measure in shown)]
        if any((verdicts[x] == 1).any() for x in group if x in verdicts):
            caption.append("Bold: at fault beyond Monte Carlo error.")
        cells = np.argwhere(~np.isnan([measure.fits for measure in shown]).all(axis=0))
        rows = [[_measure_cell(performance, x, (s, m), verdicts) for x in shown] for s, m in cells]
        if any("[" in cell.text for row in rows for cell in row):
            caption.append("In brackets: the fits counted, where some neither count nor failed.")
        words = " ".join(filter(None, caption))
        yield _table(performance, name, name.capitalize(), words, shown, cells, rows)


def meaning(performance: Performance, measure: MeasureValues) -> str:
    """What a caption must say of a measure, if anything."""
    nominal = np.fmax.reduce(measure.nominal, axis=None)
    return _MEANINGS.get(measure.name, "").format(reference=performance.reference, nominal=nominal)


def _measure_cell(
    performance: Performance,
    measure: MeasureValues,
    cell: tuple[int, int],
    verdicts: dict[str, Array],
) -> TableCell:
    value, fits = measure.value[cell], measure.fits[cell]
    if np.isnan(fits):
        return TableCell("", np.nan)
    words = with_error(value, measure.se[cell], measure.is_share)
    if fits + performance.failed[cell] < performance.results.planned_replicates[cell[0]]:
        words += f" [{fits:.0f}]"
    at_fault = measure.name in verdicts and verdicts[measure.name][cell] == 1
    return TableCell(words, float(value), bool(at_fault))


def differences(performance: Performance) -> Table:
    shown = [performance.measures[name] for name in _COMPARED]
    shown = [measure for measure in shown if np.isfinite(measure.difference).any()]
    cells = np.argwhere(np.isfinite(performance.measures["bias"].difference))
    rows = [
        [
            TableCell(
                with_error(x.difference[s, m], x.difference_se[s, m], x.is_share),
                float(x.difference[s, m]),
            )
            for x in shown
        ]
        for s, m in cells
    ]
    caption = (
        f"Each method's measure less that of {performance.reference}, on the replicates that both "
        f"completed. Paired {_ERRORS_NOTE}"
    )
    title = f"Differences from {performance.reference}"
    return _table(performance, "differences", title, caption, shown, cells, rows)


def _table(
    performance: Performance,
    name: str,
    title: str,
    caption: str,
    shown: list[MeasureValues],
    cells: Array,
    rows: list[list[TableCell]],
) -> Table:
    """Put the factors and the method before each row, and the number of failed fits after it."""
    factors = performance.varying_factors(slice(None))
    factor_values, methods = factors.to_numpy(), performance.results.methods
    has_failures = bool((performance.failed > 0).any())
    full_rows = []
    for (setting, method), row in zip(cells, rows, strict=True):
        row = [*map(TableCell, factor_values[setting]), TableCell(methods[method]), *row]
        if has_failures:
            row.append(integer_cell(performance.failed[setting, method]))
        full_rows.append(row)
    header = [*factors, "Method", *(measure.label for measure in shown)]
    if has_failures:
        header.append("Failed")
        caption += " Failed fits are left out."
    n_factors = len(factors.columns)
    # The rows of one setting form a group. With one method, the last factor varies within a group.
    group_columns = n_factors if len(methods) > 1 else n_factors - 1
    return Table(name, title, caption, header, full_rows, n_factors + 1, group_columns)
