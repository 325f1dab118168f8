"""All settings at a glance: each method's risk as a multiple of the reference method's."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from simstudy.report import text
from simstudy.report.figures import scales
from simstudy.report.figures.context import FigureContext
from simstudy.report.figures.grid import FigureGrid
from simstudy.report.figures.panel_text import (
    axis_labels,
    text_width,
)
from simstudy.report.figures.rendering import GREY, PAGE_WIDTH, Drawing, RenderedFigure
from simstudy.results.analysis import OverallRatio
from simstudy.results.inference import Interval

HEADING = "Overall"

_MAX_DOTS = 300


def figures(context: FigureContext) -> Iterator[Drawing]:
    rows = [row for row in context.analysis.overall_ratios if row.index < len(context.styles)]
    if any(len(row.ratios) > 1 for row in rows):
        yield partial(_figure, context, rows)


def _figure(context: FigureContext, rows: Sequence[OverallRatio]) -> RenderedFigure:
    reference = context.results.methods[context.analysis.reference]
    names = [context.styles[row.index].short_label for row in rows]
    means = [_mean_label(row.mean) for row in rows]
    grid = FigureGrid(1, 0.1 + 0.27 * len(rows), above=0.22)
    axes = grid.axes(0, text_width(names) + 0.16, PAGE_WIDTH - max(text_width(means), 0.85) - 0.16)
    extent = [1.0]
    for y, (row, mean) in enumerate(zip(rows, means, strict=True)):
        style = context.styles[row.index]
        drawn = scales.thin_by_rank(row.ratios, _MAX_DOTS)
        ratios, settings = row.ratios[drawn], row.settings[drawn]
        # Steps of the golden ratio spread neighbours evenly, with no random numbers.
        jitter = 0.5 * ((0.5 + np.arange(len(ratios)) * 0.618034) % 1 - 0.5)
        axes.plot(ratios, y + jitter, ".", color=style.colour, ms=4.5, mew=0, alpha=0.4)
        grid.link(axes, ratios, y + jitter, context.analysis.median_rows[settings, row.index])
        value, low, high = row.mean
        axes.plot([low, high], [y, y], color=style.colour, lw=1.2, marker="|", ms=11)
        axes.plot(value, y, **style.marker_options)
        axes.text(1.02, y, mean, va="center", size=8.5, transform=axes.get_yaxis_transform())
        extent.extend(ratios)
    axes.text(1.02, 1, "Geometric mean", transform=axes.transAxes, va="bottom", size=8.5)
    axes.axvline(1, color=GREY, lw=0.8, zorder=0)
    scales.set_scale(axes, "x", np.array(extent), log=True, pad=0.03)
    axes.set_yticks(range(len(rows)), names, size=9)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params("y", length=0, pad=5)
    axes.spines["left"].set_visible(False)
    loss = text.one_line(context.loss_label, 40)
    x_label = f"{loss} over that of {text.one_line(reference, 32)} (log scale)"
    axis_labels(axes, x_label, formula=False)
    has_intervals = any(np.isfinite(row.mean.low) for row in rows)
    interval = ", with its 95% interval" if has_intervals else ""
    caption = (
        f"A dot is a setting, and the open marker the geometric mean over settings{interval}. "
        f"Right of the line, {reference} has the lower {context.analysis.metric.label}."
    )
    return grid.finish(HEADING, "overall", f"Methods against {reference}", caption)


def _mean_label(mean: Interval) -> str:
    bounds = text.bounds(mean.low, mean.high)
    return text.number(mean.value) + ("" if bounds == text.NONE else f" {bounds}")
