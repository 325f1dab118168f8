"""Risk against sample size on logarithmic axes, and the fitted slopes beside the theory's."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from simstudy.report import text
from simstudy.report.figures import scales
from simstudy.report.figures.context import FigureContext
from simstudy.report.figures.grid import FigureGrid
from simstudy.report.figures.method_styles import MethodStyle
from simstudy.report.figures.panel_text import (
    axis_labels,
    set_titles,
    text_width,
)
from simstudy.report.figures.rendering import GREY, PAGE_WIDTH, Drawing, RenderedFigure
from simstudy.results import inference

_DASHES = [(0, (5, 2)), (0, (1, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2.5, 2.5))]


def figures(context: FigureContext) -> Iterator[Drawing]:
    slopes = context.analysis.slopes
    with_slope = {
        problem: [x for x in context.styles if np.isfinite(slopes[problem].value[x.index])]
        for problem in context.problems
        if problem in slopes
    }
    problems = [problem for problem, styles in with_slope.items() if styles]
    for target, stem, dimensions in context.by_target(problems, 3):
        rows = {(target, d): with_slope[target, d] for d in dimensions}
        yield partial(_figure, context, target, stem, rows)


def _figure(
    context: FigureContext, target: str, stem: str, rows: dict[tuple[str, int], list[MethodStyle]]
) -> RenderedFigure:
    """A row of two panels for each problem, with these methods: their risks, and their slopes."""
    labels = {problem: _slope_labels(context, problem, styles) for problem, styles in rows.items()}
    grid = FigureGrid(len(rows), max(1.75, 0.17 * max(map(len, labels.values()))))
    end = PAGE_WIDTH - 0.14 - max(map(text_width, labels.values()))
    middle = 0.6 * end
    for row, (problem, styles) in enumerate(rows.items()):
        _risk_panel(grid, grid.axes(row, 0.58, middle), context, problem, styles)
        _slope_panel(grid.axes(row, middle + 0.3, end), context, problem, styles, labels[problem])
    caption = _caption(context, any(context.analysis.exponents[problem] for problem in rows))
    return grid.finish("Convergence", f"convergence_{stem}", f"Convergence for {target}", caption)


def _caption(context: FigureContext, has_theory: bool) -> str:
    loss = context.analysis.metric.label
    left = f"Left: {loss} by sample size on log scales, with least-squares lines"
    right = "Right: their slopes"
    if context.results.max_replicates > 1:
        left += " and 95% intervals"
        right += " with 95% intervals"
    else:
        right += ", for which one replicate gives no interval"
    if has_theory:
        right += ", and in grey the theoretical exponents"
    return f"{left}. {right}."


def _slope_labels(
    context: FigureContext, problem: tuple[str, int], styles: Sequence[MethodStyle]
) -> list[str]:
    slopes = context.analysis.slopes[problem].value
    fitted = [(style.short_label, slopes[style.index]) for style in styles]
    return [
        f"{slope:+.2f}".replace("-", text.MINUS) + f"  {text.one_line(label, 40)}"
        for label, slope in [*fitted, *context.analysis.exponents[problem]]
    ]


def _risk_panel(
    grid: FigureGrid,
    axes: Axes,
    context: FigureContext,
    problem: tuple[str, int],
    styles: Sequence[MethodStyle],
) -> None:
    settings, risks = np.array(context.problems[problem]), context.analysis.risks
    extent = []
    for style in styles:
        usable = settings[inference.has_logarithm(risks.value[settings, style.index])]
        sizes = context.results.sizes[usable]
        risk, low, high = risks.interval.at(usable, style.index)
        intercept, slope = inference.least_squares(np.log(sizes), np.log(risk))
        ends = sizes[[0, -1]]
        line = np.exp(intercept + slope * np.log(ends))
        axes.plot(ends, line, color=style.colour, lw=0.9)
        axes.vlines(sizes, low, high, style.colour, lw=0.8)
        axes.plot(sizes, risk, **style.marker_options, zorder=3)
        grid.link(axes, sizes, risk, context.analysis.median_rows[usable, style.index])
        # A bar that nears 0 runs off the axis, which would otherwise stretch without end.
        extent += [*risk, *line, *high, *np.maximum(low, risk / 3)]
    scales.set_x_values(axes, context.results.sizes[settings])
    scales.set_scale(axes, "y", np.array(extent), log=True)
    target, dimension = problem
    set_titles(axes, target, context.dimension_title(dimension))
    axis_labels(axes, "Sample size $n$", context.loss_label)


def _slope_panel(
    axes: Axes,
    context: FigureContext,
    problem: tuple[str, int],
    styles: Sequence[MethodStyle],
    labels: list[str],
) -> None:
    """A row for each method and each exponent, so this panel is also the other one's legend."""
    extent = [0.0]
    for row, style in enumerate(styles):
        slope, low, high = context.analysis.slopes[problem].at(style.index)
        axes.plot([low, high], [row, row], color=style.colour, lw=1.2)
        axes.plot(slope, row, **style.marker_options, zorder=3)
        extent += [float(slope), float(max(low, slope - 1)), float(min(high, slope + 1))]
    for i, (_, exponent) in enumerate(context.analysis.exponents[problem]):
        row = len(styles) + i
        axes.plot([exponent] * 2, [-1, row], color=GREY, lw=0.7, ls=_DASHES[i % 4], zorder=1)
        axes.plot(exponent, row, "o", color=GREY, ms=3.2)
        extent.append(exponent)
    scales.set_scale(axes, "x", np.array(extent), log=False, pad=0.08)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params("y", length=0, pad=4, labelleft=False, labelright=True)
    axes.grid(axis="y", color="#e8e8e8", lw=0.5)
    axes.set_axisbelow(True)
    axes.spines["left"].set_visible(False)
    for label in axes.get_yticklabels()[len(styles) :]:
        label.set_color(GREY)
    axis_labels(axes, "Slope")
