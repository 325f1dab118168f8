"""Curves that a target supplies, such as a margin, with a line for each dimension."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.lines import Line2D

from simstudy.columns import PROBLEM
from simstudy.report import text
from simstudy.report.figures import scales
from simstudy.report.figures.context import FigureContext
from simstudy.report.figures.grid import FigureGrid
from simstudy.report.figures.panel_text import (
    axis_labels,
    set_titles,
)
from simstudy.report.figures.rendering import PAGE_WIDTH, Drawing, RenderedFigure

_DASHES: list[Any] = ["-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.5, 1, 1.5))]


def figures(context: FigureContext) -> Iterator[Drawing]:
    curves = context.results.table("curves").dropna()
    problems = curves.groupby(PROBLEM).indices
    for target, stem, dimensions in context.by_target(problems, len(_DASHES)):
        rows = curves[(curves["target"] == target) & curves["dimension"].isin(dimensions)]
        yield partial(_figure, context, target, stem, dimensions, rows)


def _figure(
    context: FigureContext, target: str, stem: str, dimensions: list[int], rows: pd.DataFrame
) -> RenderedFigure:
    panels = dict(iter(rows.groupby("curve", sort=False)))
    dashes = dict(zip(dimensions, _DASHES, strict=False))
    legend = [
        (context.dimension_title(d), Line2D([], [], color="black", linestyle=dashes[d]))
        for d in dimensions
    ]
    columns, several = min(len(panels), 2), len(dimensions) > 1
    width = PAGE_WIDTH if columns > 1 else 0.6 * PAGE_WIDTH
    grid = FigureGrid(math.ceil(len(panels) / columns), 1.9, legend if several else [], width=width)
    if several:
        for label in grid.figure.legends[0].get_texts():
            label.set_parse_math(True)
    for i, (title, points) in enumerate(panels.items()):
        axes = grid.panel(i, columns)
        for dimension, line in points.groupby("dimension"):
            axes.plot(line["x"].to_numpy(), line["y"].to_numpy(), "k", ls=dashes[dimension])
        scales.set_scale(axes, "x", points["x"], log=False, pad=0.02)
        scales.set_scale(axes, "y", points["y"], log=False)
        set_titles(axes, target, "" if several else context.dimension_title(dimensions[0]))
        symbol = context.results.kind.report.point_symbol
        axis_labels(axes, f"${symbol}$", text.one_line(text.sentence(title), 36))
    caption = f"The true {text.listing(list(panels))}."
    return grid.finish("Targets", f"curves_{stem}", f"The target {target}", caption)
