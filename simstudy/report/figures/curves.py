"""Curves that a target supplies, such as a margin (Bos and Schmidt-Hieber, Figure 4)."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.lines import Line2D

from simstudy.columns import PROBLEM
from simstudy.report import text
from simstudy.report.figures import scales
from simstudy.report.figures.sheet import WIDTH, Drawing, Plot, Sheet, axis_labels, headings
from simstudy.report.figures.subject import Subject

_LINES: list[Any] = ["-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.5, 1, 1.5))]


def figures(subject: Subject) -> Iterator[Drawing]:
    curves = subject.results.table("curves").dropna()
    groups = curves.groupby(PROBLEM).indices
    for target, stem, dimensions in subject.by_target(groups, len(_LINES)):
        rows = curves[(curves["target"] == target) & curves["dimension"].isin(dimensions)]
        yield partial(_figure, subject, target, stem, dimensions, rows)


def _figure(
    subject: Subject, target: str, stem: str, dimensions: list[int], rows: pd.DataFrame
) -> Plot:
    panels = dict(iter(rows.groupby("curve", sort=False)))
    dashes = dict(zip(dimensions, _LINES, strict=False))
    legend = [
        (subject.dimension_title(d), Line2D([], [], color="black", linestyle=dashes[d]))
        for d in dimensions
    ]
    columns, several = min(len(panels), 2), len(dimensions) > 1
    width = WIDTH if columns > 1 else 0.6 * WIDTH
    sheet = Sheet(math.ceil(len(panels) / columns), 1.9, legend * several, width=width)
    for entry in (t for box in sheet.figure.legends for t in box.get_texts()):
        entry.set_parse_math(True)
    for i, (title, points) in enumerate(panels.items()):
        axes = sheet.panel(i, columns)
        for dimension, line in points.groupby("dimension"):
            axes.plot(line["x"].to_numpy(), line["y"].to_numpy(), "k", ls=dashes[dimension])
        scales.set_scale(axes, "x", points["x"], log=False, pad=0.02)
        scales.set_scale(axes, "y", points["y"], log=False)
        headings(axes, target, "" if several else subject.dimension_title(dimensions[0]))
        axis_labels(
            axes,
            f"${subject.results.kind.report.point_symbol}$",
            text.one_line(text.sentence(title), 36),
        )
    caption = f"The true {text.listing(list(panels))}."
    return sheet.finish("Targets", f"curves_{stem}", f"The target {target}", caption)
