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
from simstudy.report.figures.context import FigureContext, pages
from simstudy.report.figures.grid import FigureGrid
from simstudy.report.figures.method_styles import MethodStyle
from simstudy.report.figures.panel_text import (
    axis_labels,
    panel_width,
    set_titles,
    shortened,
)
from simstudy.report.figures.rendering import PAGE_WIDTH, Drawing, RenderedFigure
from simstudy.results.reading import Results

_TRUTH_COLOUR = "#b4b4b4"
_PANELS_PER_FIGURE = 15
_MARKERS_PER_CURVE = 5


class _EstimatePanel(NamedTuple):
    """A slice with all methods' curves, or a surface with one method's contours.

    The tables are rows of estimates.csv: values on an evaluation grid.
    """

    dimension: int
    name: str
    truth: pd.DataFrame
    fits: list[tuple[MethodStyle, pd.DataFrame]]

    @property
    def is_surface(self) -> bool:
        return bool(self.truth["y"].notna().all())


def figures(context: FigureContext) -> Iterator[Drawing]:
    table = context.results.table("estimates")
    rows_by_problem = table.groupby(PROBLEM).indices
    by_target: dict[str, list[_EstimatePanel]] = {}
    for target, dimension in context.problems:
        if (target, dimension) in rows_by_problem:
            rows = table.iloc[rows_by_problem[target, dimension]]
            by_target.setdefault(target, []).extend(_panels(context, dimension, rows))
    for target, panels in by_target.items():
        for suffix, page in pages(panels, _PANELS_PER_FIGURE):
            name = f"estimates_{context.stems[target]}{suffix}"
            yield partial(_figure, context, target, name, page)


def _panels(
    context: FigureContext, dimension: int, table: pd.DataFrame
) -> Iterator[_EstimatePanel]:
    for name, rows in table.groupby("panel", sort=False):
        methods = dict(iter(rows.groupby("method")))
        fits = [(style, methods[style.label]) for style in context.styles if style.label in methods]
        panel = _EstimatePanel(dimension, str(name), rows[rows["method"].isna()], fits)
        if not fits or not np.isfinite(panel.truth["value"]).any():
            continue
        if panel.is_surface:
            yield from (panel._replace(fits=[fit]) for fit in fits)
        else:
            yield panel


def _figure(
    context: FigureContext, target: str, name: str, panels: Sequence[_EstimatePanel]
) -> RenderedFigure:
    with_curves = {style for panel in panels if not panel.is_surface for style, _ in panel.fits}
    legend = [("truth", Line2D([], [], color=_TRUTH_COLOUR, lw=2.4))]
    for style in context.styles:
        if style in with_curves:
            legend.append((style.short_label, Line2D([], [], **style.line_options)))
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    stacked = columns > 2
    grid = FigureGrid(
        math.ceil(len(panels) / columns),
        1.45 if stacked else 2.0,
        legend,
        width=PAGE_WIDTH if columns > 1 else 0.7 * PAGE_WIDTH,
        above=0.4 if stacked else 0.24,
    )
    for i, panel in enumerate(panels):
        axes = grid.panel(i, columns, margin=0.5)
        if panel.is_surface:
            [(style, fit)] = panel.fits
            _contours(axes, panel.truth, style, fit)
            label = style.label
        else:
            _curves(grid, axes, context, panel)
            label = target
        sizes = {int(fit["sample_size"].iloc[0]) for _, fit in panel.fits}
        size = f"$n {'=' if len(sizes) == 1 else '≤'} {max(sizes)}$"
        formula = ", ".join(filter(None, [context.dimension_title(panel.dimension), size]))
        set_titles(axes, label, formula, stacked=stacked)
        font_size = 7.5 if stacked else 9
        room = (panel_width(axes) + 0.18) * 9 / font_size
        axis_labels(axes, shortened(panel.name, room), formula=False)
        axes.xaxis.label.set_fontsize(font_size)
    caption = (
        f"Each method's fit of median {context.results.loss.label} at its largest sample size."
    )
    if any(panel.is_surface for panel in panels):
        caption += " Its contours are at the levels of the truth's."
    return grid.finish("Estimates", name, f"Estimates and truth for {target}", caption)


def _curves(grid: FigureGrid, axes: Axes, context: FigureContext, panel: _EstimatePanel) -> None:
    truth = panel.truth
    axes.plot(truth["x"].to_numpy(), truth["value"].to_numpy(), color=_TRUTH_COLOUR, lw=2.4)
    # The axis stays near the truth, so that a pole or a wild estimate does not flatten the rest.
    values = truth["value"][np.isfinite(truth["value"])]
    low, high = values.quantile([0.01, 0.99])
    reach = 0.75 * max(high - low, abs(high)) or np.inf
    extent = list(values.clip(low - reach, high + reach))
    for slot, (style, rows) in enumerate(panel.fits):
        x, y = rows["x"].to_numpy(), rows["value"].to_numpy()
        # Each method's markers start at another offset, so that they do not coincide.
        step = max(1, len(x) // _MARKERS_PER_CURVE)
        marked = slice((2 * slot + 1) * step // (2 * len(panel.fits)), None, step)
        (line,) = axes.plot(x, y, **style.line_options, markevery=marked)
        line.set_markersize(3.6)
        row = _errors_row(context.results, rows.iloc[0])
        grid.link(axes, x[marked], y[marked], np.full(len(x[marked]), row))
        extent.extend(np.clip(y, low - reach, high + reach))
    scales.set_scale(axes, "x", truth["x"], log=False, pad=0.02)
    scales.set_scale(axes, "y", np.array(extent), log=False)


def _errors_row(results: Results, point: pd.Series) -> int:
    """The row of `Results.errors` with the fit that a row of estimates.csv is from; -1 if none."""
    rows = results.answer_rows(point["setting_index"], point["method_index"])
    rows = rows[results.errors["replicate"].to_numpy()[rows] == point["replicate"]]
    return int(rows[0]) if len(rows) else -1


def _contours(axes: Axes, truth: pd.DataFrame, style: MethodStyle, fit: pd.DataFrame) -> None:
    values = truth["value"][np.isfinite(truth["value"])]
    # Quantiles, since the extremes of an unbounded truth would leave one small ring.
    low, high = values.quantile([0.01, 0.995])
    levels = np.unique(np.linspace(low, high, 6)[1:-1])
    for rows, colour, width in ((truth, _TRUTH_COLOUR, 1.5), (fit, style.colour, 0.8)):
        surface = rows.pivot_table("value", "y", "x", dropna=False)
        if min(surface.shape) > 1 and np.isfinite(surface).any(axis=None):
            z = np.ma.masked_invalid(surface.to_numpy())
            axes.contour(
                surface.columns,
                surface.index,
                z,
                levels,
                colors=colour,
                linewidths=width,
                linestyles="-",
            )
    scales.set_scale(axes, "x", truth["x"], log=False, pad=0.01)
    scales.set_scale(axes, "y", truth["y"], log=False, pad=0.01)
