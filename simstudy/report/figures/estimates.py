"""Each method's fit of median loss beside the truth: as curves, contours or slices."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from simstudy.columns import PROBLEM
from simstudy.report.figures import scales
from simstudy.report.figures.sheet import (
    WIDTH,
    Drawing,
    Plot,
    Sheet,
    axis_labels,
    headings,
    panel_width,
    shortened,
)
from simstudy.report.figures.subject import Look, Subject

_TRUTH = "#b4b4b4"
_PANELS = 15
"""The most in one figure."""
_MARKERS = 5
"""How many a curve has."""


class _Panel(NamedTuple):
    """A slice with all methods' curves, or a surface with one method's contours."""

    dimension: int
    name: str
    truth: pd.DataFrame
    fits: list[tuple[Look, pd.DataFrame]]

    @property
    def is_surface(self) -> bool:
        return bool(self.truth["y"].notna().all())


def figures(subject: Subject) -> Iterator[Drawing]:
    table = subject.results.table("estimates")
    groups, targets = table.groupby(PROBLEM).indices, dict[str, list[_Panel]]()
    for target, dimension in filter(groups.__contains__, subject.problems):
        for name, rows in table.iloc[groups[target, dimension]].groupby("panel", sort=False):
            methods = dict(iter(rows.groupby("method")))
            fits = [(look, methods[look.label]) for look in subject.looks if look.label in methods]
            panel = _Panel(dimension, str(name), rows[rows["method"].isna()], fits)
            if fits and np.isfinite(panel.truth["value"]).any():
                apart = [panel._replace(fits=[fit]) for fit in fits]
                targets.setdefault(target, []).extend(apart if panel.is_surface else [panel])
    for target, panels in targets.items():
        for start in range(0, len(panels), _PANELS):
            number = f"_{start // _PANELS + 1}" * bool(start)
            name = f"estimates_{subject.stems[target]}{number}"
            yield partial(_figure, subject, target, name, panels[start : start + _PANELS])


def _figure(subject: Subject, target: str, name: str, panels: Sequence[_Panel]) -> Plot:
    curves = {look for panel in panels if not panel.is_surface for look, _ in panel.fits}
    legend = [("truth", Line2D([], [], color=_TRUTH, lw=2.4))]
    legend += [(x.name, Line2D([], [], **x.line)) for x in subject.looks if x in curves]
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows, stacked = math.ceil(len(panels) / columns), columns > 2
    width, above = WIDTH if columns > 1 else 0.7 * WIDTH, 0.4 if stacked else 0.24
    sheet = Sheet(rows, 1.45 if stacked else 2.0, legend, width=width, above=above)
    for i, panel in enumerate(panels):
        axes = sheet.panel(i, columns, margin=0.5)
        sizes = sorted({int(fit["sample_size"].iloc[0]) for _, fit in panel.fits})
        size = f"$n {'=' if len(sizes) == 1 else '≤'} {sizes[-1]}$"
        formula = ", ".join(filter(None, [subject.dimension_title(panel.dimension), size]))
        if panel.is_surface:
            _contours(axes, panel.truth, *panel.fits[0])
        else:
            _curves(sheet, axes, subject, panel.truth, panel.fits)
        label = panel.fits[0][0].label if panel.is_surface else target
        headings(axes, label, formula, stacked=stacked)
        points = 7.5 if stacked else 9
        room = (panel_width(axes) + 0.18) * 9 / points
        axis_labels(axes, shortened(panel.name, room), formula=False)
        axes.xaxis.label.set_fontsize(points)
    caption = (
        f"Each method's fit of median {subject.results.loss.label} at its largest sample size."
    )
    if any(panel.is_surface for panel in panels):
        caption += " Its contours are at the levels of the truth's."
    return sheet.finish("Estimates", name, f"Estimates and truth for {target}", caption)


def _curves(
    sheet: Sheet,
    axes: Axes,
    subject: Subject,
    truth: pd.DataFrame,
    fits: Sequence[tuple[Look, pd.DataFrame]],
) -> None:
    axes.plot(truth["x"].to_numpy(), truth["value"].to_numpy(), color=_TRUTH, lw=2.4)
    values = truth["value"][np.isfinite(truth["value"])]
    low, high = values.quantile([0.01, 0.99]) if len(values) else (0, 0)
    reach = 0.75 * max(high - low, abs(high)) or np.inf
    extent = [0.0] if values.empty else [*values.clip(low - reach, high + reach)]
    for slot, (look, rows) in enumerate(fits):
        x, y = rows["x"].to_numpy(), rows["value"].to_numpy()
        step = max(1, len(x) // _MARKERS)
        marked = slice((2 * slot + 1) * step // (2 * len(fits)), None, step)
        axes.plot(x, y, **look.line, markevery=marked)[0].set_markersize(3.6)
        if (row := _row(subject, rows.iloc[0])) is not None:
            sheet.link(axes, x[marked], y[marked], np.full(len(x[marked]), row))
        # A pole or a wild estimate leaves the panel, and does not flatten the others.
        extent += [*np.clip(y, low - reach, high + reach)]
    scales.set_scale(axes, "x", truth["x"], log=False, pad=0.02)
    scales.set_scale(axes, "y", np.array(extent), log=False)


def _row(subject: Subject, fit: pd.Series) -> int | None:
    errors = subject.results.errors
    rows = errors.iloc[subject.results.rows_of(fit["setting_place"], fit["method_place"])]
    return next(iter(rows.index[rows["selected"] & (rows["replicate"] == fit["replicate"])]), None)


def _contours(axes: Axes, truth: pd.DataFrame, look: Look, fit: pd.DataFrame) -> None:
    values = truth["value"][np.isfinite(truth["value"])]
    # Quantiles, since the extremes of an unbounded truth would leave one small ring.
    low, high = values.quantile([0.01, 0.995])
    levels = np.unique(np.linspace(low, high, 6)[1:-1])
    for rows, colour, width in ((truth, _TRUTH, 1.5), (fit, look.colour, 0.8)):
        grid = rows.pivot_table("value", "y", "x", dropna=False)
        if min(grid.shape) > 1 and np.isfinite(grid).any(axis=None):
            z = np.ma.masked_invalid(grid.to_numpy())
            axes.contour(
                grid.columns, grid.index, z, levels, colors=colour, linewidths=width, linestyles="-"
            )
    scales.set_scale(axes, "x", truth["x"], log=False, pad=0.01)
    scales.set_scale(axes, "y", truth["y"], log=False, pad=0.01)
