"""Box plots of the fits' losses by sample size.

An ensemble's box holds its members, and any other method's its replicates. A single fit is a bar.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from simstudy.columns import MEMBER
from simstudy.contracts import Array
from simstudy.report import text
from simstudy.report.figures import line_plots, scales
from simstudy.report.figures.context import FigureContext
from simstudy.report.figures.grid import FigureGrid
from simstudy.report.figures.method_styles import AVERAGE_MARKER, SELECTED_MARKER, MethodStyle
from simstudy.report.figures.panel_text import axis_labels, panel_width, set_titles
from simstudy.report.figures.rendering import GREY, Drawing, RenderedFigure
from simstudy.results.design import CELL

_BASELINES: dict[str, tuple[str, dict[str, Any]]] = {
    "zero": ("zero function", {"color": "black", "ls": (0, (5, 3)), "lw": 0.8}),
    "constant": ("best constant", {"color": GREY, "ls": (0, (1, 1.6)), "lw": 1.0}),
}
_MAX_OUTLIERS = 30


def figures(context: FigureContext) -> Iterator[Drawing]:
    results, risks = context.results, context.analysis.risks
    sizes = len(set(results.sizes))
    # Over a single size, a box says less than a line plot against what does vary.
    if sizes == 1 and line_plots.varying_columns(results) and np.isfinite(risks.value).any():
        return
    scored = np.isfinite(risks.losses) & (results.errors["status"] == "ok").to_numpy()
    settings, methods = (results.errors[name].to_numpy()[scored] for name in CELL)
    has_box = np.zeros(results.shape, bool)
    has_box[settings, methods] = True
    has_box = (has_box & ~risks.heavy)[:, : len(context.styles)]
    problems = {problem for problem, indices in context.problems.items() if has_box[indices].any()}
    narrow = len(context.styles) * sizes <= 16
    for target, stem, dimensions in context.by_target(problems, 4 if narrow else 3):
        indices = [setting for d in dimensions for setting in context.problems[target, d]]
        styles = [style for style in context.styles if has_box[indices, style.index].any()]
        columns = 2 if narrow and len(dimensions) > 1 else 1
        yield partial(_figure, context, target, stem, dimensions, styles, columns)


def _figure(
    context: FigureContext,
    target: str,
    stem: str,
    dimensions: list[int],
    styles: list[MethodStyle],
    columns: int,
) -> RenderedFigure:
    first_setting = context.problems[target, dimensions[0]][0]
    legend = _legend(context, styles, first_setting)
    grid = FigureGrid(math.ceil(len(dimensions) / columns), 2.1, legend)
    for i, dimension in enumerate(dimensions):
        _panel(grid, grid.panel(i, columns), context, target, dimension)
    title = f"{context.loss_label} for {target}"
    return grid.finish("All fits", f"errors_{stem}", title, _caption(context, styles))


def _box_rows(context: FigureContext, setting: int, style: MethodStyle) -> Array:
    """The rows of one box. An ensemble's average is no member, and stays out."""
    rows, risks = context.results.rows_of(setting, style.index), context.analysis.risks
    is_member = ~np.isnan(context.results.errors[MEMBER].to_numpy()[rows])
    usable = np.isfinite(risks.losses[rows]) & ~risks.heavy[setting, style.index]
    return rows[usable & (is_member == style.is_ensemble)]


def _panel(
    grid: FigureGrid, axes: Axes, context: FigureContext, target: str, dimension: int
) -> None:
    results, analysis = context.results, context.analysis
    settings, losses = context.problems[target, dimension], analysis.risks.losses
    sizes = results.sizes[settings]
    styles = [style for style in context.styles if results.has_rows[settings, style.index].any()]
    inches_per_size = panel_width(axes) / len(sizes)
    spacing = min(0.84 / len(styles), 0.36 / inches_per_size)
    extent = []
    for slot, style in enumerate(styles):
        x = np.arange(len(sizes)) + (slot - (len(styles) - 1) / 2) * spacing
        boxes = [_box_rows(context, setting, style) for setting in settings]
        risk = analysis.risks.value[settings, style.index]
        for rows in filter(len, boxes):
            extent += [losses[rows].min(), losses[rows].max()]
        extent.extend(risk[np.isfinite(risk)])
        grid.link(axes, x, risk, analysis.median_rows[settings, style.index])
        if _is_bar(context, style):
            axes.hlines(risk, x - 0.46 * spacing, x + 0.46 * spacing, style.colour, lw=2, zorder=3)
        else:
            outlier_x, outliers = _draw_boxes(axes, style, x, losses, boxes, 0.38 * spacing)
            axes.plot(outlier_x, losses[outliers], ".", color=style.colour, ms=3.2, mew=0)
            grid.link(axes, outlier_x, losses[outliers], outliers)
        (markers,) = axes.plot(x, risk, **_risk_marker(context, style), zorder=4)
        if not _is_bar(context, style) and spacing * inches_per_size < 0.16:
            markers.set_markersize(0.75 * markers.get_markersize())  # It would hide a narrow box.

    for edge in range(1, len(sizes)):
        axes.axvline(edge - 0.5, color="#e3e3e3", lw=0.6, zorder=0)
    labels = scales.spaced_labels(sizes, np.arange(len(sizes)) * inches_per_size)
    axes.set_xticks(range(len(sizes)), labels)
    axes.set_xlim(-0.5, len(sizes) - 0.5)
    axes.tick_params("x", length=0, pad=4)
    baselines = {name: errors[settings[0]] for name, errors in analysis.baselines.items()}
    values = np.array(extent or [0.0])
    log = scales.wants_log(values)
    _set_y_axis(axes, values, log, baselines)
    set_titles(axes, target, context.dimension_title(dimension))
    axis_labels(axes, "Sample size $n$", context.loss_label + (" (log scale)" if log else ""))


def _draw_boxes(
    axes: Axes, style: MethodStyle, x: Array, losses: Array, boxes: Sequence[Array], half: float
) -> tuple[Array, Array]:
    """Draw Tukey's box plots of these rows, `half` wide on either side of each x.

    Return the x and the row of some outliers. The boxes are two collections, since `Axes.boxplot`
    would make seven artists for each.
    """
    outlines, whiskers, medians, outliers = [], [], [], []
    for centre, rows in zip(x, boxes, strict=True):
        sample = losses[rows]
        if not len(sample):
            continue
        q1, median, q3 = np.quantile(sample, [0.25, 0.5, 0.75])
        inside = np.abs(sample - (q1 + q3) / 2) <= 2 * (q3 - q1)
        left, right = centre - half, centre + half
        outlines.append([(left, q1), (right, q1), (right, q3), (left, q3)])
        medians.append([(left, median), (right, median)])
        lowest, highest = sample[inside].min(initial=q1), sample[inside].max(initial=q3)
        for edge, end in ((q1, lowest), (q3, highest)):
            whiskers.append([(centre, edge), (centre, end)])
            whiskers.append([(centre - half / 2, end), (centre + half / 2, end)])
        outside = rows[~inside]
        drawn = outside[scales.thin_by_rank(losses[outside], _MAX_OUTLIERS)]
        outliers += [(centre, row) for row in drawn]
    axes.add_collection(PolyCollection(outlines, **_box_options(style)), autolim=False)
    widths = [0.7] * len(whiskers) + [1.3] * len(medians)
    lines = LineCollection([*whiskers, *medians], colors=style.colour, linewidths=widths)
    axes.add_collection(lines, autolim=False)
    outlier_x, outlier_rows = np.reshape(outliers, (-1, 2)).T
    return outlier_x, outlier_rows.astype(int)


def _set_y_axis(axes: Axes, values: Array, log: bool, baselines: dict[str, float]) -> None:
    """Draw the baselines that leave the values a third of the axis, and name the others."""
    transform = np.log if log else np.asarray
    shown = [values.min(), values.max()]
    span = max(np.ptp(transform(shown)), 0 if log else 0.05 * values.max())
    above: list[str] = []
    below: list[str] = []
    for baseline, error in baselines.items():
        name, options = _BASELINES[baseline]
        if not np.isfinite(error):
            continue
        if (error > 0 or not log) and np.ptp(transform([*shown, error])) <= 3 * span:
            shown.append(error)
            axes.axhline(error, **options, zorder=1)
        else:
            (above if error > values.max() else below).append(f"{name} {text.number(error)}")
    scales.set_scale(axes, "y", np.array(shown), log, pad=0.12 if above or below else 0.06)
    for names, arrow, y, align in ((above, "↑", 0.995, "top"), (below, "↓", 0.015, "bottom")):
        if names:
            words = f"{arrow} {', '.join(names)}"
            axes.text(0.015, y, words, va=align, transform=axes.transAxes, color=GREY, size=8)


def _is_bar(context: FigureContext, style: MethodStyle) -> bool:
    return not style.is_ensemble and context.results.max_replicates == 1


def _box_options(style: MethodStyle) -> dict[str, Any]:
    return {
        "facecolor": style.pale_colour,
        "edgecolor": style.colour,
        "lw": 0.7,
        "hatch": style.hatch or None,
    }


def _risk_marker(context: FigureContext, style: MethodStyle) -> dict[str, Any]:
    if style.is_ensemble:
        averaged = style.index in context.results.averaged_ensembles
        return (AVERAGE_MARKER if averaged else SELECTED_MARKER) | {"color": style.colour}
    if _is_bar(context, style) and style.colour == "#000000":
        return {"ls": ""}  # One bar can do without a marker, and still be told from the others.
    return style.marker_options


def _legend(
    context: FigureContext, styles: Sequence[MethodStyle], setting: int
) -> list[tuple[str, Any]]:
    entries: list[tuple[str, Any]] = []
    for style in styles:
        bar = Line2D([], [], color=style.colour, lw=2, solid_capstyle="butt")
        shape = bar if _is_bar(context, style) else Patch(**_box_options(style))
        marker = Line2D([], [], **_risk_marker(context, style))
        entries.append((style.short_label, shape if style.is_ensemble else (shape, marker)))
    ensembles = {style.index for style in styles if style.is_ensemble}
    if ensembles - context.results.averaged_ensembles:
        entries.append(("least training error", Line2D([], [], color="#444444", **SELECTED_MARKER)))
    if ensembles & context.results.averaged_ensembles:
        entries.append((f"average of {MEMBER}s", Line2D([], [], color="#444444", **AVERAGE_MARKER)))
    for baseline, (name, options) in _BASELINES.items():
        if np.isfinite(context.analysis.baselines[baseline][setting]):
            entries.append((name, Line2D([], [], **options)))
    return entries


def _caption(context: FigureContext, styles: Sequence[MethodStyle]) -> str:
    loss = context.analysis.metric.label
    has_ensembles = any(style.is_ensemble for style in styles)
    has_replicates = context.results.max_replicates > 1
    sentences = []
    if has_replicates:
        members = f", or of its {MEMBER}s from all of them" if has_ensembles else ""
        sentences.append(f"A box holds the {loss} of a method's replicates{members}.")
        sentences.append("Its marker is the mean over the method's answers.")
    elif has_ensembles:
        sentences.append(f"A box holds the {loss} of the {MEMBER}s trained on one sample.")
    if any(_is_bar(context, style) for style in styles):
        sentences.append(f"A bar is the {loss} of a method's single fit.")
    if has_ensembles or has_replicates:
        sentences.append("Whiskers reach up to 1.5 interquartile ranges.")
    if context.analysis.risks.heavy.any():
        sentences.append("Heavy-tailed losses are left out.")
    if len(styles) > 3:
        sentences.append("Methods stand in the legend's order.")
    sentences.append("Each panel has its own vertical scale.")
    return " ".join(sentences)
