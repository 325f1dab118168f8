"""Each measure with its interval, by setting and method, against its nominal value."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from simstudy.report.figures import line_plots, scales
from simstudy.report.figures.context import FigureContext, pages
from simstudy.report.figures.grid import FigureGrid
from simstudy.report.figures.panel_text import (
    shortened,
    text_width,
)
from simstudy.report.figures.rendering import GREY, PAGE_WIDTH, Drawing, RenderedFigure
from simstudy.scenarios.report.measure_tables import meaning
from simstudy.scenarios.report.performance import GROUPS, MeasureValues, Performance

_POINTS_PER_PANEL = 72
_SETTINGS_PER_PROBLEM = 4
"""Times the report's figure limit, the most settings that are drawn."""
_GAP = 0.17


def figures(context: FigureContext, performance: Performance) -> Iterator[Drawing]:
    estimands = performance.estimands[: context.limit]
    most = math.ceil(_SETTINGS_PER_PROBLEM * context.limit / len(estimands))
    for estimand in estimands:
        if len(estimand.settings) > most:
            context.omissions.append(
                f"Measures{estimand.title_suffix} are drawn with their intervals for the first "
                f"{most} of {len(estimand.settings):,} settings."
            )
        names = performance.setting_names(estimand.settings)
        rows = list(zip(estimand.settings, names, strict=True))[:most]
        for name, group in GROUPS.items():
            for suffix, page in pages(rows, _POINTS_PER_PANEL // len(context.styles)):
                shown = performance.with_values(group, [setting for setting, _ in page])
                if shown:
                    stem = name + estimand.file_suffix + suffix
                    title = name.capitalize() + estimand.title_suffix
                    yield partial(_figure, context, performance, dict(page), shown, stem, title)
    yield from _power_curves(context, performance)


def _power_curves(context: FigureContext, performance: Performance) -> Iterator[Drawing]:
    """Rejection rates against each swept option of three or more values, if a null ever holds."""
    rejection = performance.measures["rejection"]
    size = np.fmax.reduce(rejection.nominal, axis=None)
    if np.isnan(size):
        return
    quantity = line_plots.Quantity("rejection", rejection.label, rejection.interval, size)
    swept = [target.swept for target in context.results.targets.values()]
    for option in dict.fromkeys(name for options in swept for name in options):
        if len({repr(options[option]) for options in swept if option in options}) > 2:
            yield from line_plots.figures_against(context, quantity, f"target.{option}")


def _figure(
    context: FigureContext,
    performance: Performance,
    page: dict[int, str],
    shown: list[MeasureValues],
    name: str,
    title: str,
) -> RenderedFigure:
    settings, labels = list(page), [shortened(label, 2.1) for label in page.values()]
    left = text_width(labels) + 0.1
    column_width = min((PAGE_WIDTH - left) / len(shown), 3)
    height = max(0.6, len(settings) * (0.1 + 0.075 * len(context.styles)))
    legend = [
        (style.short_label, Line2D([], [], **style.marker_options)) for style in context.styles
    ]
    grid = FigureGrid(1, height, legend, width=left + column_width * len(shown), below=0.25)
    for i, measure in enumerate(shown):
        axes = grid.axes(0, left + i * column_width, left + (i + 1) * column_width - _GAP)
        axes.set_title(measure.label, size=9)
        axes.set_ylim(len(settings) - 0.5, -0.5)
        axes.set_yticks(range(len(settings)) if i == 0 else [], labels if i == 0 else [])
        axes.tick_params("y", length=0)
        axes.spines["left"].set_visible(False)
        rules = np.arange(len(settings)) - 0.5
        axes.hlines(rules, 0, 1, "#dddddd", lw=0.5, transform=axes.get_yaxis_transform(), zorder=-1)
        _panel(axes, context, measure, settings)
    caption = ["Bars are 95% intervals for Monte Carlo error, and grey lines nominal values."]
    if shown[0].name == "model_se":
        caption.append("That of the model SE is the empirical SE.")
    caption += filter(None, (meaning(performance, measure) for measure in shown))
    return grid.finish("Performance", name, title, " ".join(caption))


def _panel(axes: Axes, context: FigureContext, measure: MeasureValues, settings: list[int]) -> None:
    count = len(context.styles)
    value, low, high, nominal = (
        np.where(np.isfinite(x), x, np.nan)[settings, :count]
        for x in (*measure.interval, measure.nominal)
    )
    step = 0.8 / count
    y = np.arange(len(settings))[:, None] + step * (np.arange(count) - (count - 1) / 2)
    known = np.unique(nominal[np.isfinite(nominal)])
    if len(known) == 1:
        axes.axvline(known[0], color=GREY, lw=0.7, zorder=0)
    else:
        axes.vlines(nominal, y - step / 2, y + step / 2, GREY, lw=1.2, zorder=4)
    for m, style in enumerate(context.styles):
        axes.hlines(y[:, m], low[:, m], high[:, m], style.colour, lw=0.9)
        (markers,) = axes.plot(value[:, m], y[:, m], **style.marker_options, zorder=3)
        markers.set_markersize(3.6)
    centres = np.r_[value[np.isfinite(value)], known]
    if len(centres):
        log = measure.name in ("mse", "empirical_se", "model_se") and scales.wants_log(centres)
        ends = np.fmax([low, high], centres.min() / 3 if log else -np.inf)
        scales.set_scale(axes, "x", np.r_[centres, ends.ravel()], log)
