"""The share of collapsed networks, and their nonzero weights against the budget."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from simstudy.report.figures import scales
from simstudy.report.figures.context import FigureContext
from simstudy.report.figures.grid import FigureGrid
from simstudy.report.figures.method_styles import MethodStyle
from simstudy.report.figures.panel_text import (
    axis_labels,
)
from simstudy.report.figures.rendering import GREY, PAGE_WIDTH, Drawing, RenderedFigure

_MAX_COLUMNS = 3
_MAX_PANELS = 9
_MAX_POINTS = 200


def figures(context: FigureContext, table: pd.DataFrame) -> Iterator[Drawing]:
    styles = [style for style in context.styles if style.label in set(table["method"])]
    table = table[table["method"].isin([style.label for style in styles])]
    judged = table[table["judged"] > 0]
    dimensions = sorted(set(judged["dimension"]))
    counted = table[(table["nonzero"] > 0) & (table["budget"] > 0)]
    if len(dimensions) >= _MAX_PANELS:
        dimensions = dimensions[: _MAX_PANELS - 1]
        context.omissions.append(f"The plot of collapse stops at dimension {dimensions[-1]}.")
    if dimensions or not counted.empty:
        yield partial(_figure, context, styles, dimensions, judged, counted)


def _figure(
    context: FigureContext,
    styles: Sequence[MethodStyle],
    dimensions: Sequence[int],
    judged: pd.DataFrame,
    counted: pd.DataFrame,
) -> RenderedFigure:
    """A panel of collapse for each dimension, from `judged`, and of sparsity, from `counted`."""
    panels = len(dimensions) + (0 if counted.empty else 1)
    columns = min(panels, _MAX_COLUMNS)
    legend = [(style.short_label, Line2D([], [], **style.marker_options)) for style in styles]
    width = PAGE_WIDTH if panels > 1 else PAGE_WIDTH / 2
    grid = FigureGrid(math.ceil(panels / columns), 1.55, legend, width=width)
    captions = []
    for i, dimension in enumerate(dimensions):
        axes = grid.panel(i, columns, margin=0.48)
        _collapse_panel(axes, styles, judged[judged["dimension"] == dimension])
        axes.set_title(context.dimension_title(dimension), parse_math=True)
    if dimensions:
        captions.append("The share of networks that collapsed to a constant, over all targets.")
    if not counted.empty:
        _sparsity_panel(grid.panel(panels - 1, columns), styles, counted)
        captions.append(
            "The median count of nonzero weights in each setting; above the diagonal it exceeds "
            "the budget."
        )
    return grid.finish(
        "Collapse and sparsity", "networks", "Collapse and sparsity", " ".join(captions)
    )


def _collapse_panel(axes: Axes, styles: Sequence[MethodStyle], rows: pd.DataFrame) -> None:
    for style in styles:
        own = rows[rows["method"] == style.label]
        sums = own.groupby("sample_size")[["collapsed", "judged"]].sum()
        share = 100 * sums["collapsed"] / sums["judged"]
        axes.plot(share.index.to_numpy(), share.to_numpy(), **style.line_options)
    scales.set_x_values(axes, np.unique(rows["sample_size"]))
    scales.set_scale(axes, "y", np.array([0, 100]), log=False)
    axis_labels(axes, "Sample size $n$", "Collapsed (%)")


def _sparsity_panel(axes: Axes, styles: Sequence[MethodStyle], rows: pd.DataFrame) -> None:
    for style in styles:
        points = np.unique(rows.loc[rows["method"] == style.label, ["budget", "nonzero"]], axis=0)
        budget, nonzero = points[scales.thin_by_rank(points[:, 1], _MAX_POINTS)].T
        axes.plot(budget, nonzero, **style.marker_options)
    values = rows[["budget", "nonzero"]].to_numpy(float).ravel()
    scales.set_scale(axes, "x", values, log=True, pad=0.08)
    scales.set_scale(axes, "y", values, log=True, pad=0.08)
    axes.plot(axes.get_xlim(), axes.get_xlim(), color=GREY, lw=0.7, zorder=0)
    axes.set_title("Sparsity")
    axis_labels(axes, "Budget", "Nonzero weights")
