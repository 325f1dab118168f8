"""Each network's test error against its training error (Bos and Schmidt-Hieber, Figures 8, 9)."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from simstudy.columns import PROBLEM
from simstudy.contracts import Array
from simstudy.report import text
from simstudy.report.figures import scales
from simstudy.report.figures.context import FigureContext, pages
from simstudy.report.figures.grid import FigureGrid
from simstudy.report.figures.method_styles import SELECTED_MARKER, MethodStyle
from simstudy.report.figures.panel_text import (
    BOLD_WIDTH,
    axis_labels,
    set_titles,
    text_width,
)
from simstudy.report.figures.rendering import PAGE_WIDTH, Drawing, RenderedFigure
from simstudy.report.labels import setting_name
from simstudy.results import inference

_MAX_COLUMNS = 4
_MAX_ROWS = 5
_MAX_POINTS = 400
_MAX_LINKS = 60
_PANELS_PER_PROBLEM = 8
"""Times the report's figure limit, the most panels that it draws."""
_MARKERS: dict[str, dict[str, Any]] = {
    "network": {"ls": "", "marker": "o", "ms": 2.8, "mfc": "none", "mew": 0.6},
    "collapsed": {"ls": "", "marker": "x", "ms": 3.2, "mew": 0.6},
    "least training error": SELECTED_MARKER,
}


class _ScatterPanel(NamedTuple):
    """The networks of one method at one sample size."""

    style: MethodStyle
    size: int
    networks: pd.DataFrame


def figures(context: FigureContext, networks: pd.DataFrame) -> Iterator[Drawing]:
    risks = context.analysis.risks
    networks = networks.assign(loss=risks.losses[networks.index])
    heavy = risks.heavy[networks["setting_index"], networks["method_index"]]
    networks = networks[
        np.isfinite(networks["train_error"]) & np.isfinite(networks["loss"]) & ~heavy
    ]
    by_problem = networks.groupby(PROBLEM).indices
    panels_left = context.limit * _PANELS_PER_PROBLEM
    for target, dimension in context.problems:
        if (target, dimension) not in by_problem:
            continue
        name = setting_name(context.results, (target, dimension))
        rows = _panel_rows(context, networks.iloc[by_problem[target, dimension]])
        for suffix, page in pages(rows, _MAX_ROWS):
            if panels_left <= 0:
                context.omissions.append(f"Plots of training against test error stop at {name}.")
                return
            panels_left -= sum(map(len, page))
            stem = f"training_{context.stems[target]}_d{dimension}{suffix}"
            yield partial(_figure, context, name, stem, page)


def _panel_rows(context: FigureContext, networks: pd.DataFrame) -> list[list[_ScatterPanel]]:
    """Each method starts a new row, unless all have a single sample size."""
    methods = dict(iter(networks.groupby("method")))
    rows = [
        [_ScatterPanel(style, *group) for group in methods[style.label].groupby("sample_size")]
        for style in context.styles
        if style.label in methods
    ]
    if all(len(row) == 1 for row in rows):
        rows = [[panel for row in rows for panel in row]]
    return [part for row in rows for _, part in pages(row, _MAX_COLUMNS)]


def _figure(
    context: FigureContext, name: str, stem: str, rows: list[list[_ScatterPanel]]
) -> RenderedFigure:
    panels = [panel for row in rows for panel in row]
    columns = max(map(len, rows))
    width = PAGE_WIDTH if columns > 2 else 0.4 * PAGE_WIDTH * columns
    legend = [(f"{text.one_line(name, 32)}:", Line2D([], [], ls=""))]
    for marker, options in _MARKERS.items():
        if any(_marker_masks(panel.networks)[marker].any() for panel in panels):
            legend.append((marker, Line2D([], [], color="#444444", **options)))
    column_width = (width - 0.28) / columns
    title_width = BOLD_WIDTH * text_width([panel.style.short_label for panel in panels])
    stacked = title_width > column_width - 1.18
    height = 1.1 if columns > 2 else 1.5
    grid = FigureGrid(len(rows), height, legend, width=width, above=0.4 if stacked else 0.24)
    for i, row in enumerate(rows):
        for column, (style, size, networks) in enumerate(row):
            axes = grid.axes(i, 0.56 + column * column_width, 0.08 + (column + 1) * column_width)
            _panel(grid, axes, style, networks)
            set_titles(axes, style.label, f"$n = {size}$", stacked=stacked)
            axis_labels(axes, "Training error", "" if column else context.loss_label)
    title = f"{context.loss_label} against training error for {name}"
    return grid.finish("Training and test error", stem, title, _caption(context, panels))


def _caption(context: FigureContext, panels: list[_ScatterPanel]) -> str:
    source = ", from any replicate" if context.results.max_replicates > 1 else ""
    caption = f"A point is a network{source}, and the line is the least-squares fit to them all."
    if any(len(panel.networks) > _MAX_POINTS for panel in panels):
        caption += f" At most {_MAX_POINTS} are drawn."
    if any(panel.networks["collapsed"].sum() > 1 for panel in panels):
        caption += " Collapsed ones may coincide."
    return caption


def _marker_masks(networks: pd.DataFrame) -> dict[str, Array]:
    """For each of `_MARKERS`, the networks that get it."""
    selected, collapsed = networks["selected"].to_numpy(), networks["collapsed"].to_numpy() == 1
    return {
        "network": ~collapsed & ~selected,
        "collapsed": collapsed & ~selected,
        "least training error": selected,
    }


def _panel(grid: FigureGrid, axes: Axes, style: MethodStyle, networks: pd.DataFrame) -> None:
    x, y = networks["train_error"].to_numpy(), networks["loss"].to_numpy()
    drawn = scales.thin_by_rank(y, _MAX_POINTS)
    for marker, mask in _marker_masks(networks).items():
        points = drawn[mask[drawn]]
        axes.plot(x[points], y[points], color=style.colour, **_MARKERS[marker])
    linked = drawn[scales.thin_by_rank(y[drawn], _MAX_LINKS)]
    grid.link(axes, x[linked], y[linked], networks.index[linked])
    intercept, slope = inference.least_squares(x, y)
    if math.isfinite(slope):
        ends = np.array([x.min(), x.max()])
        axes.plot(ends, intercept + slope * ends, color="black", lw=0.8, zorder=1)
    scales.set_scale(axes, "x", x, log=False, pad=0.09)
    scales.set_scale(axes, "y", y, log=False, pad=0.09)
