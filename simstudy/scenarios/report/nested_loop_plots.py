"""The nested loop plot: all settings of a factorial design along one axis."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from simstudy.report import text
from simstudy.report.figures import scales
from simstudy.report.figures.context import FigureContext
from simstudy.report.figures.grid import FigureGrid
from simstudy.report.figures.panel_text import (
    axis_labels,
    shortened,
)
from simstudy.report.figures.rendering import GREY, PAGE_WIDTH, Drawing, RenderedFigure
from simstudy.scenarios.report.performance import EstimandSettings, MeasureValues, Performance

_SHOWN = ("bias", "mse", "coverage", "rejection")
_DASHES = ["-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2))]


def figures(context: FigureContext, performance: Performance) -> Iterator[Drawing]:
    for estimand in performance.estimands[: context.limit]:
        factors = performance.varying_factors(estimand.settings)
        shown = performance.with_values(_SHOWN, estimand.settings)
        if len(factors.columns) > 1 and shown:
            yield partial(_figure, context, estimand, factors, shown)


def _figure(
    context: FigureContext,
    estimand: EstimandSettings,
    factors: pd.DataFrame,
    shown: list[MeasureValues],
) -> RenderedFigure:
    line_options: list[dict[str, Any]] = [
        {"color": style.colour, "ls": _DASHES[style.index % 4]} for style in context.styles
    ]
    legend = [
        (style.short_label, Line2D([], [], **line_options[style.index])) for style in context.styles
    ]
    height = max(1.1, 0.28 * len(factors.columns))
    grid = FigureGrid(len(shown) + 1, height, legend, above=0.05, below=0.1)
    edges = np.arange(len(factors) + 1)
    first_factor = factors.iloc[:, 0].to_numpy()
    panels = [grid.axes(row, 0.62, PAGE_WIDTH - 0.1) for row in range(len(shown) + 1)]
    for axes in panels:
        axes.set(xlim=(0, len(factors)), xticks=[])
    for axes, measure in zip(panels, shown, strict=False):
        values = measure.value[estimand.settings, : len(line_options)]
        values = np.where(np.isfinite(values), values, np.nan)
        for steps, options in zip(values.T, line_options, strict=True):
            axes.stairs(steps, edges, baseline=None, lw=1.1, **options)
        extent = np.r_[values.ravel(), measure.nominal[estimand.settings].ravel()]
        extent = extent[np.isfinite(extent)]
        nominal = np.fmax.reduce(measure.nominal[estimand.settings], axis=None)
        if np.isfinite(nominal):
            axes.axhline(nominal, color=GREY, lw=0.7, zorder=0)
        for edge in np.flatnonzero(first_factor[1:] != first_factor[:-1]).tolist():
            axes.axvline(edge + 1, color="#dddddd", lw=0.6, zorder=-1)
        if len(extent):
            scales.set_scale(axes, "y", extent, measure.name == "mse" and scales.wants_log(extent))
        axis_labels(axes, y=measure.label)
    _factor_panel(panels[-1], factors)
    caption = (
        "Each step is a setting, and the grey steps at the foot give its factors, whose values "
        "rise in the order listed. Level grey lines are nominal values."
    )
    title = f"Nested loop plot{estimand.title_suffix}"
    return grid.finish("Performance", f"nested_loop{estimand.file_suffix}", title, caption)


def _factor_panel(axes: Axes, factors: pd.DataFrame) -> None:
    """For each factor, a line of steps that shows its value in each setting."""
    axes.set_axis_off()
    axes.set_ylim(-len(factors.columns), 0)
    for row, (name, values) in enumerate(factors.items(), 1):
        levels, names = pd.factorize(values.where(values != ""))
        steps = np.where(levels < 0, np.nan, 0.05 + 0.4 * levels / max(1, len(names) - 1))
        axes.stairs(steps - row, range(len(levels) + 1), baseline=None, color=GREY, lw=0.9)
        words = f"{name}: {text.listing(list(names), limit=12)}"
        axes.text(0, 0.58 - row, shortened(words, PAGE_WIDTH - 0.8), size=8.5)
