"""The share of collapsed networks, and their nonzero weights against the budget."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from simstudy.report.figures import scales
from simstudy.report.figures.sheet import GREY, WIDTH, Drawing, Plot, Sheet, axis_labels
from simstudy.report.figures.subject import Look, Subject

_COLUMNS = 3
_PANELS = 9


def figures(subject: Subject, table: pd.DataFrame) -> Iterator[Drawing]:
    looks = [look for look in subject.looks if look.label in set(table["method"])]
    table = table[table["method"].isin([look.label for look in looks])]
    judged = table[table["judged"] > 0]
    dimensions = sorted(set(judged["dimension"]))
    counted = table[(table["nonzero"] > 0) & (table["budget"] > 0)]
    if len(dimensions) >= _PANELS:
        dimensions = dimensions[: _PANELS - 1]
        subject.omissions.append(f"The plot of collapse stops at dimension {dimensions[-1]}.")
    if dimensions or not counted.empty:
        yield partial(_figure, subject, looks, dimensions, judged, counted)


def _figure(
    subject: Subject,
    looks: Sequence[Look],
    dimensions: Sequence[int],
    judged: pd.DataFrame,
    counted: pd.DataFrame,
) -> Plot:
    panels = len(dimensions) + (not counted.empty)
    columns = min(panels, _COLUMNS)
    legend = [(look.name, Line2D([], [], **look.point)) for look in looks]
    width = WIDTH if panels > 1 else WIDTH / 2
    sheet = Sheet(math.ceil(panels / columns), 1.55, legend, width=width)
    captions = []
    for i, dimension in enumerate(dimensions):
        axes = sheet.panel(i, columns, margin=0.48)
        _collapse(axes, looks, judged[judged["dimension"] == dimension])
        axes.set_title(subject.dimension_title(dimension), parse_math=True)
    if dimensions:
        captions.append("The share of networks that collapsed to a constant, over all targets.")
    if not counted.empty:
        _sparsity(sheet.panel(panels - 1, columns), looks, counted)
        captions.append(
            "The median count of nonzero weights in each setting; above the diagonal it exceeds "
            "the budget."
        )
    return sheet.finish(
        "Collapse and sparsity", "networks", "Collapse and sparsity", " ".join(captions)
    )


def _collapse(axes: Axes, looks: Sequence[Look], rows: pd.DataFrame) -> None:
    for look in looks:
        sums = (
            rows[rows["method"] == look.label].groupby("sample_size")[["collapsed", "judged"]].sum()
        )
        share = 100 * sums["collapsed"] / sums["judged"]
        axes.plot(share.index.to_numpy(), share.to_numpy(), **look.line)
    scales.set_values(axes, np.unique(rows["sample_size"]))
    scales.set_scale(axes, "y", np.array([0, 100]), log=False)
    axis_labels(axes, "Sample size $n$", "Collapsed (%)")


def _sparsity(axes: Axes, looks: Sequence[Look], rows: pd.DataFrame) -> None:
    for look in looks:
        points = np.unique(rows.loc[rows["method"] == look.label, ["budget", "nonzero"]], axis=0)
        axes.plot(*points[scales.thinned(points[:, 1], 200)].T, **look.point)
    values = rows[["budget", "nonzero"]].to_numpy(float).ravel()
    scales.set_scale(axes, "x", values, log=True, pad=0.08)
    scales.set_scale(axes, "y", values, log=True, pad=0.08)
    axes.plot(axes.get_xlim(), axes.get_xlim(), color=GREY, lw=0.7, zorder=0)
    axes.set_title("Sparsity")
    axis_labels(axes, "Budget", "Nonzero weights")
