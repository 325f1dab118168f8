"""A quantity against a swept option, the dimension or any other column, with a line per method.

Columns are named as `simstudy plot` names them: `sample_size`, `dimension`, `target`, the kind's
part, `target.<option>` and `method.<option>`. Nothing is averaged, so each column that is not on
the x axis tells lines or panels apart.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from simstudy import label_stems
from simstudy.errors import InputError
from simstudy.report import text
from simstudy.report.figures import scales
from simstudy.report.figures.context import FigureContext, pages
from simstudy.report.figures.grid import FigureGrid
from simstudy.report.figures.method_styles import MethodStyle, method_styles
from simstudy.report.figures.panel_text import axis_labels, set_titles
from simstudy.report.figures.rendering import GREY, PAGE_WIDTH, Drawing, RenderedFigure
from simstudy.report.section import MAX_METHODS
from simstudy.results.design import StudyDesign, TargetOrMethod, match_name
from simstudy.results.inference import Interval

_PANELS_PER_FIGURE = 12
_PANELS_PER_PROBLEM = 3
"""Times the report's figure limit, the most panels that it draws against one column."""
_MAX_CUSTOM_PANELS = 120


@dataclass(frozen=True)
class Quantity:
    """What the vertical axis shows."""

    name: str
    """The start of its figures' file names."""
    label: str
    interval: Interval
    """By setting and method; NaN where there is nothing to draw."""
    nominal: float | None = None
    """The ideal value, which a horizontal line marks. With one, the axis is linear."""


class _LinePoint(NamedTuple):
    x: Any
    """None for a method that lacks the swept option, and so is a level line."""
    setting: int
    method: int


_PanelKey = tuple[tuple[str, Any], ...]
"""The columns that are fixed in a panel, with their values."""
_Lines = dict[str, list[_LinePoint]]
"""A panel's lines, by label."""
_LinesByPanel = dict[_PanelKey, _Lines]


def figures(context: FigureContext) -> Iterator[Drawing]:
    for x in varying_columns(context.results):
        # Where there are slopes, the figures of convergence show the risk against n.
        if x != "sample_size" or not context.analysis.slopes:
            yield from figures_against(context, _risk(context), x)


def figures_against(context: FigureContext, quantity: Quantity, x: str) -> Iterator[Drawing]:
    """The report's figures of a quantity against the column `x`: one for each target."""
    by_target: dict[str, _LinesByPanel] = {}
    for key, lines in _group_points(context, quantity, x).items():
        if len(_x_values(lines)) > 1:
            by_target.setdefault(_first_value(key), {})[key] = lines
    stems = label_stems.stems(list(by_target))
    x_stem = _column_stem(context.results, x)
    panels_left = context.limit * _PANELS_PER_PROBLEM
    for target, all_panels in by_target.items():
        for suffix, keys in pages(list(all_panels), _PANELS_PER_FIGURE):
            if panels_left <= 0:
                title = _title(context.results, quantity, x)
                context.omissions.append(f"{title} is drawn up to {target} only.")
                return
            panels_left -= len(keys)
            panels = {key: all_panels[key] for key in keys}
            sizes = {dict(key).get("sample_size") for key in keys}
            columns = _grid_columns(len(keys), len(sizes))
            name = f"{quantity.name}_{stems[target]}_by_{x_stem}{suffix}"
            yield partial(_figure, context, quantity, x, panels, columns, name)


def custom_figure(context: FigureContext, x: str, across: str | None) -> RenderedFigure:
    """The figure of `simstudy plot`: risks against `x`. Panels side by side differ in `across`."""
    results = context.results
    choices = ["target"]
    if results.has_several_parts:
        choices.append(str(results.part))
    if results.has_dimension:
        choices.append("dimension")
    choices = text.distinct([*choices, "sample_size", *varying_columns(results)])
    x = match_name("column", x, choices)
    if across:
        across = match_name("column", across, [*choices, "method"])
    if x == across:
        raise InputError(f"{x} cannot be both the axis and the panels")
    panels = _group_points(context, _risk(context), x, across)
    if not panels:
        raise InputError(f"no setting has a sound and finite {context.analysis.metric.label}")
    if len(panels) > _MAX_CUSTOM_PANELS:
        raise InputError(
            f"that would take {len(panels):,} panels, and the most is {_MAX_CUSTOM_PANELS}"
        )
    rows: dict[_PanelKey, list[_PanelKey]] = {}
    for key in panels:
        other_columns = tuple((column, value) for column, value in key if column != across)
        rows.setdefault(other_columns, []).append(key)
    panels = {key: panels[key] for row in rows.values() for key in row}
    columns = _grid_columns(len(panels), max(map(len, rows.values())))
    return _figure(context, _risk(context), x, panels, columns, "plot")


def varying_columns(design: StudyDesign) -> list[str]:
    """The swept options, the dimension and the sample size, if they take several values."""
    values: dict[str, set[Any]] = {}
    for owner, entries in (("target", design.targets.values()), ("method", design.method_entries)):
        for entry in entries:
            for column, value in _swept_columns(owner, entry).items():
                values.setdefault(column, set()).add(value)
    values |= {"dimension": set(design.dimensions), "sample_size": set(design.sizes)}
    return [column for column, found in values.items() if len(found) > 1]


def _risk(context: FigureContext) -> Quantity:
    return Quantity("risk", context.loss_label, context.analysis.risks.interval)


def _swept_columns(owner: str, entry: TargetOrMethod) -> dict[str, Any]:
    """Its swept options as columns. Any value but a number becomes text."""
    return {
        f"{owner}.{option}": value if type(value) in (int, float) else text.inline(value)
        for option, value in entry.swept.items()
    }


def _setting_columns(design: StudyDesign, setting: int, x: str) -> dict[str, Any]:
    label, dimension, size = design.setting_keys[setting]
    target = design.targets[label]
    columns: dict[str, Any]
    if x == "target":
        columns = {"target": target.name}
    else:
        columns = {"target": target.stem, **_swept_columns("target", target)}
    if target.part:
        columns[str(design.part)] = target.part
    if design.has_dimension:
        columns["dimension"] = dimension
    return columns | {"sample_size": size}


def _group_points(
    context: FigureContext, quantity: Quantity, x: str, across: str | None = None
) -> _LinesByPanel:
    """Give each cell its panel and line. Lines and panels with nothing to draw are left out."""
    results = context.results
    panels: _LinesByPanel = {}
    for setting, index in np.argwhere(results.has_rows).tolist():
        method = results.method_entries[index]
        panel_columns = _setting_columns(results, setting, x)
        line_columns = _swept_columns("method", method)
        if across == "method":
            panel_columns["method"] = method.stem
        elif across in line_columns:
            panel_columns[across] = line_columns.pop(across)
        if x in panel_columns:
            value = panel_columns.pop(x)
        elif x.startswith("method."):
            value = line_columns.pop(x, None)
        else:
            continue  # This target lacks the swept option.
        if len(line_columns) == len(method.swept):
            label = method.name
        else:
            label = f"{method.stem}({_assignments(line_columns)})" if line_columns else method.stem
        lines = panels.setdefault(tuple(panel_columns.items()), {})
        lines.setdefault(label, []).append(_LinePoint(value, setting, index))
    known = np.isfinite(quantity.interval.value)
    for key, lines in panels.items():
        panels[key] = {
            label: points
            for label, points in lines.items()
            if any(known[point.setting, point.method] for point in points)
        }
    return {key: lines for key, lines in panels.items() if _x_values(lines)}


def _x_values(lines: _Lines) -> list[Any]:
    return text.distinct(
        point.x for line in lines.values() for point in line if point.x is not None
    )


def _first_value(key: _PanelKey) -> Any:
    """The value of a panel's first column: its target, unless the targets are on the x axis."""
    _, value = key[0]
    return value


def _option(column: str) -> str:
    """`order` for `method.order`."""
    return column.partition(".")[2] or column


def _assignments(columns: Mapping[str, Any]) -> str:
    return ", ".join(f"{_option(column)}={value}" for column, value in columns.items())


def _column_stem(design: StudyDesign, x: str) -> str:
    """What stands for a column in file names: its option alone, unless two columns share it."""
    columns = varying_columns(design)
    short = ["n" if column == "sample_size" else _option(column) for column in columns]
    names = [
        column if short.count(name) > 1 else name
        for column, name in zip(columns, short, strict=True)
    ]
    return label_stems.short_stems(columns, names)[columns.index(x)]


def _title(design: StudyDesign, quantity: Quantity, x: str) -> str:
    symbols = {"dimension": design.dimension_symbol, "sample_size": "n"}
    return f"{quantity.label} against {symbols.get(x, _option(x))}"


def _grid_columns(panels: int, side_by_side: int) -> int:
    """How many panels a row has. Those that belong side by side fill one row, or two if four."""
    if side_by_side in (2, 3):
        return side_by_side
    return 2 if side_by_side == 4 or panels == 4 else min(panels, 3)


def _line_styles(context: FigureContext, panels: _LinesByPanel) -> tuple[list[MethodStyle], int]:
    """The styles of the lines to draw, and the number of all lines.

    A line takes the style of its first method, so that it looks as in the other figures. If some
    of those methods have no style, all lines get new ones.
    """
    lines = [(points[0].method, label) for x in panels.values() for label, points in x.items()]
    first_methods: dict[str, int] = {}
    for method, label in sorted(lines):
        first_methods.setdefault(label, method)
    if max(first_methods.values()) >= len(context.styles):
        styles = method_styles(context.results, list(first_methods))
    else:
        styles = [replace(context.styles[m], label=label) for label, m in first_methods.items()]
    return styles, len(first_methods)


def _figure(
    context: FigureContext,
    quantity: Quantity,
    x: str,
    panels: _LinesByPanel,
    columns: int,
    name: str,
) -> RenderedFigure:
    styles, line_count = _line_styles(context, panels)
    by_label = {style.label: style for style in styles}
    legend = [(style.short_label, Line2D([], [], **style.line_options)) for style in styles]
    stacked = columns > 2
    grid = FigureGrid(
        math.ceil(len(panels) / columns),
        1.5 if stacked else 1.8,
        legend,
        width=PAGE_WIDTH if columns > 1 else 0.65 * PAGE_WIDTH,
        above=0.4 if stacked else 0.24,
    )
    formulas = {"dimension": context.dimension_label, "sample_size": "Sample size $n$"}
    x_label = formulas.get(x) or text.one_line(_option(x), 30)
    for i, (key, lines) in enumerate(panels.items()):
        axes = grid.panel(i, columns)
        drawn = [(by_label[label], points) for label, points in lines.items() if label in by_label]
        if drawn:
            _panel(grid, axes, context, quantity, x, drawn, _x_values(lines))
        set_titles(axes, *_panel_titles(context, key), stacked=stacked)
        scale = " (log scale)" if axes.get_yscale() == "log" else ""
        axis_labels(axes, x_label, quantity.label + scale, formula=x in formulas)

    has_bars = np.isfinite(quantity.interval.low).any()
    caption = "Bars are 95% intervals." if has_bars else "One replicate gives no interval."
    if any(p.x is None for lines in panels.values() for line in lines.values() for p in line):
        caption += f" A method without the option {_option(x)} is a level line."
    if quantity.name == "risk" and context.analysis.risks.heavy.any():
        caption += " Heavy-tailed risks are left out."
    if line_count > len(styles):
        caption += f" The first {MAX_METHODS} of {line_count} lines are drawn."
    caption += " Each panel has its own scale."
    heading = _title(context.results, quantity, x)
    return grid.finish(heading, name, f"{heading} for {_first_value(next(iter(panels)))}", caption)


def _panel_titles(context: FigureContext, key: _PanelKey) -> tuple[str, str]:
    """The panel's fixed columns: the user's labels as text, and d and n as mathematics."""
    words, formulas = [], []
    for column, value in key:
        if column == "dimension":
            formulas.append(context.dimension_title(value))
        elif column == "sample_size":
            formulas.append(f"$n = {value}$")
        else:
            words.append(_assignments({column: value}) if "." in column else str(value))
    return ", ".join(words), ", ".join(formulas)


def _panel(
    grid: FigureGrid,
    axes: Axes,
    context: FigureContext,
    quantity: Quantity,
    x: str,
    lines: Sequence[tuple[MethodStyle, list[_LinePoint]]],
    x_values: list[Any],
) -> None:
    is_numeric = not any(isinstance(value, str) for value in x_values)
    if is_numeric:
        x_values = sorted(x_values)
        scales.set_x_values(axes, np.array(x_values), log=x == "sample_size")
    else:
        scales.set_x_names(axes, [str(value) for value in x_values])
    position = {value: value if is_numeric else i for i, value in enumerate(x_values)}
    # Lines are set a little apart, so that no error bar hides another.
    gap = min(0.025, 0.12 / len(lines)) if context.results.max_replicates > 1 else 0
    centres: list[float] = []
    ends: list[float] = []
    for slot, (style, points) in enumerate(lines):
        points = sorted(points, key=lambda point: position.get(point.x, 0))
        settings, methods = np.array([(point.setting, point.method) for point in points]).T
        value, low, high = quantity.interval.at(settings, methods)
        if points[0].x is None:
            xs = np.array([position[x_values[-1]]])
            axes.axhline(value[0], color=style.colour, lw=0.9, ls=(0, (4, 2)))
        else:
            xs = np.array([position[point.x] for point in points])
        xs = scales.shifted_right(axes, xs, (slot - (len(lines) - 1) / 2) * gap)
        axes.vlines(xs, low, high, style.colour, lw=0.8)
        axes.plot(
            xs, value, **(style.line_options if is_numeric else style.marker_options), zorder=3
        )
        grid.link(axes, xs, value, context.analysis.median_rows[settings, methods])
        centres.extend(value[np.isfinite(value)])
        ends += [*low, *high]
    if quantity.nominal is not None:
        axes.axhline(quantity.nominal, color=GREY, lw=0.7, zorder=0)
        centres.append(quantity.nominal)
    log = quantity.nominal is None and scales.wants_log(np.array(centres))
    # A bar that nears 0 runs off a logarithmic axis, which would otherwise stretch without end.
    extent = np.maximum(ends, min(centres) / 3) if log else ends
    scales.set_scale(axes, "y", np.array([*centres, *extent]), log)
