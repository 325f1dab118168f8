"""Zip plots: a method's intervals, stacked by how near each comes to missing the truth."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from simstudy.contracts import Array
from simstudy.report.figures import scales
from simstudy.report.figures.context import FigureContext
from simstudy.report.figures.grid import FigureGrid
from simstudy.report.figures.panel_text import (
    axis_labels,
    shortened,
)
from simstudy.report.figures.rendering import PAGE_WIDTH, Drawing, RenderedFigure
from simstudy.scenarios.report.performance import EstimandSettings, Performance

_MAX_PANELS = 12
_MAX_INTERVALS = 200
_COVERS, _MISSES = "#a9c6e3", "#b3261e"


def figures(context: FigureContext, performance: Performance) -> Iterator[Drawing]:
    coverage = performance.measures["coverage"].value[:, : len(context.styles)]
    lowest = np.fmin.reduce(coverage, axis=1)
    for estimand in performance.estimands[: context.limit]:
        settings = [setting for setting in estimand.settings if np.isfinite(lowest[setting])]
        if settings:
            methods = np.flatnonzero(np.isfinite(coverage[settings]).any(axis=0)).tolist()
            by_coverage = sorted(settings, key=lambda setting: lowest[setting])
            worst = sorted(by_coverage[: _MAX_PANELS // len(methods)])
            yield partial(_figure, context, performance, estimand, worst, methods)


@np.errstate(all="ignore")
def ranked(truth: Array, estimate: Array, lower: Array, upper: Array) -> Array:
    """The order of intervals by the error as a share of the interval's reach on that side.

    For symmetric intervals that is the order of |z|. Those that miss always come last.
    """
    reach = np.where(truth > estimate, upper, lower) - estimate
    return np.lexsort(((truth - estimate) / reach, (truth < lower) | (upper < truth)))


def _figure(
    context: FigureContext,
    performance: Performance,
    estimand: EstimandSettings,
    settings: list[int],
    methods: list[int],
) -> RenderedFigure:
    count = len(settings) * len(methods)
    columns = min(count, 3 if len(methods) % 3 == 0 else 4)
    legend = [("Covers", Line2D([], [], c=_COVERS)), ("Misses", Line2D([], [], c=_MISSES))]
    width = min(PAGE_WIDTH, 0.45 + 2.3 * columns)
    grid = FigureGrid(math.ceil(count / columns), 1.4, legend, width=width, above=0.4, below=0.25)
    column_width = (width - 0.45) / columns
    names = dict(zip(estimand.settings, performance.setting_names(estimand.settings), strict=True))
    coverage = performance.measures["coverage"]
    for i, setting in enumerate(settings):
        intervals = {method: _intervals(performance, setting, method) for method in methods}
        # The methods of a setting share a scale, which a few wild intervals must not stretch.
        ends = np.concatenate([part.ravel() for part in intervals.values()])
        extent = np.quantile(ends[np.isfinite(ends)], [0.002, 0.998])
        for j, method in enumerate(methods):
            row, column = divmod(i * len(methods) + j, columns)
            if not intervals[method].size:
                continue
            axes = grid.axes(row, 0.45 + column * column_width, 0.3 + (column + 1) * column_width)
            scales.set_scale(axes, "x", extent, log=False)
            _panel(axes, intervals[method], coverage.nominal[setting, method])
            label = shortened(context.styles[method].short_label, column_width - 0.65)
            first_line = f"{label}: {coverage.value[setting, method]:.1f}%"
            axes.set_title(f"{first_line}\n{shortened(names[setting], column_width)}", size=8.5)
            axes.tick_params(labelleft=column == 0)
            axis_labels(axes, y="Centile" if column == 0 else "")
    caption = (
        "Intervals, ranked by how near they come to missing the truth (black). With nominal "
        "coverage, the misses start at the dashed line. Misses on one side point to bias or "
        f"skewness. A panel has its coverage on top, and at most {_MAX_INTERVALS} intervals, "
        "evenly spaced by rank."
    )
    if len(settings) < len(estimand.settings):
        caption += " These are the settings of lowest coverage."
    return grid.finish(
        "Performance", f"zip{estimand.file_suffix}", f"Zip plot{estimand.title_suffix}", caption
    )


def _intervals(performance: Performance, setting: int, method: int) -> Array:
    """The truth, lower end and upper end of the intervals to draw, in order."""
    errors, rows = performance.results.errors, performance.results.answer_rows(setting, method)
    rows = rows[~np.isnan(errors["lower"].to_numpy()[rows])]
    truth, estimate, lower, upper = (
        errors[column].to_numpy()[rows] for column in ("truth", "estimate", "lower", "upper")
    )
    count = min(len(rows), _MAX_INTERVALS)
    middles = ((np.arange(count) + 0.5) * len(rows) / count).astype(int)
    drawn = ranked(truth, estimate, lower, upper)[middles]
    return np.array([truth[drawn], lower[drawn], upper[drawn]])


def _panel(axes: Axes, intervals: Array, nominal: float) -> None:
    truth, lower, upper = intervals
    colours = np.where((lower <= truth) & (truth <= upper), _COVERS, _MISSES)
    lower, upper = np.clip([lower, upper], *axes.get_xlim())
    centiles = 100 * (np.arange(len(truth)) + 0.5) / len(truth)
    axes.hlines(centiles, lower, upper, list(colours), lw=min(1.5, 110 / len(truth)))
    axes.axvline(truth[0], color="black", lw=0.7)
    axes.axhline(nominal, color="black", lw=0.6, ls=(0, (4, 2)))
    axes.set(ylim=(0, 100), yticks=[0, 25, 50, 75, 100])
