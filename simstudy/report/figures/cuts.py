"""A quantity against a swept option, the dimension or any other column, with a line per method."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from simstudy import filenames
from simstudy.errors import InputError
from simstudy.report import text
from simstudy.report.figures import scales
from simstudy.report.figures.sheet import GREY, WIDTH, Drawing, Plot, Sheet, axis_labels, headings
from simstudy.report.figures.subject import Look, Subject
from simstudy.results.analysis import MAX_METHODS
from simstudy.results.design import Design, choose
from simstudy.results.inference import Interval

_PANELS = 12
"""The most in one figure of the report."""
_PANELS_PER_PROBLEM = 3
_MOST_PANELS = 120


@dataclass(frozen=True)
class Quantity:
    """What the vertical axis shows."""

    name: str
    """The start of its figures' file names."""
    label: str
    interval: Interval
    """By setting and method; NaN where there is nothing to draw."""
    guide: float | None = None
    """Where a horizontal line marks the ideal value. With one, the axis is linear."""


class _Point(NamedTuple):
    x: Any
    """None for a method that lacks the swept option, and so is level."""
    setting: int
    method: int


Key = tuple[tuple[str, Any], ...]
Panels = dict[Key, dict[str, list[_Point]]]
"""The points of each line in each panel, which its columns and their values name."""


def figures(subject: Subject) -> Iterator[Drawing]:
    risks = _risks(subject)
    for x in varying(subject.results):
        if x != "sample_size" or not subject.analysis.slopes:
            yield from along(subject, risks, x)


def _risks(subject: Subject) -> Quantity:
    return Quantity("risk", subject.loss, subject.analysis.risks.interval)


def varying(design: Design) -> list[str]:
    """The swept options, the dimension and the sample size, if they take several values."""
    values: dict[str, set[Any]] = {}
    for owner, entries in (("target", design.targets.values()), ("method", design.method_entries)):
        for entry in entries:
            for column, value in _swept(owner, entry.swept).items():
                values.setdefault(column, set()).add(value)
    values |= {"dimension": set(design.dimensions), "sample_size": set(design.sizes)}
    return [column for column, found in values.items() if len(found) > 1]


def _swept(owner: str, swept: Any) -> dict[str, Any]:
    return {
        f"{owner}.{option}": value if type(value) in (int, float) else text.inline(value)
        for option, value in swept.items()
    }


def _panels(subject: Subject, quantity: Quantity, x: str, across: str | None = None) -> Panels:
    """Nothing is averaged: each column that is not `x` tells lines or panels apart."""
    results, panels = subject.results, Panels()
    for s, m in np.argwhere(results.runs).tolist():
        label, dimension, size = results.setting_keys[s]
        target, method = results.targets[label], results.method_entries[m]
        panel: dict[str, Any] = {"target": target.name}
        if x != "target":
            panel = {"target": target.stem, **_swept("target", target.swept)}
        panel |= {results.part or "": target.part} if target.part else {}
        panel |= {"dimension": dimension} if results.has_dimension else {}
        panel["sample_size"] = size
        line, name = _swept("method", method.swept), method.name
        if across == "method":
            panel["method"] = method.stem
        elif across in line:
            panel[across] = line.pop(across)
        if x in panel or x.startswith("method."):
            value = panel.pop(x) if x in panel else line.pop(x, None)
            if len(line) < len(method.swept):
                name = method.stem + f"({_assignments(line.items())})" * bool(line)
            lines = panels.setdefault(tuple(panel.items()), {})
            lines.setdefault(name, []).append(_Point(value, s, m))
    known = np.isfinite(quantity.interval.value)
    for key, lines in panels.items():
        panels[key] = {name: x for name, x in lines.items() if any(known[p[1:]] for p in x)}
    return {key: lines for key, lines in panels.items() if _values(lines)}


def _assignments(items: Any) -> str:
    return ", ".join(f"{_option(column)}={value}" for column, value in items)


def _option(column: str) -> str:
    return column.partition(".")[2] or column


def _values(lines: dict[str, list[_Point]]) -> list[Any]:
    return list(dict.fromkeys(p.x for line in lines.values() for p in line if p.x is not None))


def along(subject: Subject, quantity: Quantity, x: str) -> Iterator[Drawing]:
    """The report's figures of a quantity against a column: one for each target."""
    groups: dict[str, Panels] = {}
    for key, lines in _panels(subject, quantity, x).items():
        if len(_values(lines)) > 1:
            groups.setdefault(key[0][1], {})[key] = lines
    stems, room = filenames.stems(list(groups)), subject.limit * _PANELS_PER_PROBLEM
    column = _stem(subject.results, x)
    for target, panels in groups.items():
        items = list(panels.items())
        for start in range(0, len(items), _PANELS):
            if room <= 0:
                what = f"{quantity.label} against {_name(subject.results, x)}"
                subject.omissions.append(f"{what} is drawn up to {target} only.")
                return
            some = dict(items[start : start + _PANELS])
            room -= len(some)
            name = f"{quantity.name}_{stems[target]}_by_{column}"
            name += f"_{start // _PANELS + 1}" * bool(start)
            sizes = len({dict(key).get("sample_size") for key in some})
            yield partial(_figure, subject, quantity, x, some, _columns(len(some), sizes), name)


def _stem(design: Design, x: str) -> str:
    columns = varying(design)
    words = [{"sample_size": "n"}.get(c, _option(c)) for c in columns]
    words = [c if words.count(w) > 1 else w for c, w in zip(columns, words, strict=True)]
    return dict(zip(columns, filenames.short_stems(columns, words), strict=True))[x]


def _columns(panels: int, across: int) -> int:
    """So that a row holds the values of one column, if they fit."""
    return across if 1 < across <= 3 else 2 if across == 4 or panels == 4 else min(panels, 3)


def chosen(subject: Subject, x: str, across: str | None) -> Plot:
    """The figure of `simstudy plot`."""
    results = subject.results
    columns = ["target", *[results.part] * any(t.part for t in results.targets.values())]
    columns += [*["dimension"] * results.has_dimension, "sample_size", *varying(results)]
    x = choose("column", x, map(str, dict.fromkeys(columns)))
    across = across and choose("column", across, map(str, dict.fromkeys([*columns, "method"])))
    if x == across:
        raise InputError(f"{x} cannot be both the axis and the panels")
    panels = _panels(subject, _risks(subject), x, across)
    if not panels:
        raise InputError(f"no setting has a sound and finite {subject.analysis.metric.label}")
    if len(panels) > _MOST_PANELS:
        raise InputError(f"that would take {len(panels):,} panels, and the most is {_MOST_PANELS}")
    rows: dict[Key, list[Key]] = {}
    for key in panels:
        rows.setdefault(tuple(item for item in key if item[0] != across), []).append(key)
    panels = {key: panels[key] for row in rows.values() for key in row}
    shape = _columns(len(panels), max(map(len, rows.values())))
    return _figure(subject, _risks(subject), x, panels, shape, "plot")


def _name(design: Design, x: str) -> str:
    names = {"dimension": design.dimension_symbol, "sample_size": "n"}
    return names.get(x, _option(x))


def _figure(
    subject: Subject, quantity: Quantity, x: str, panels: Panels, columns: int, name: str
) -> Plot:
    results = subject.results
    firsts = sorted((line[0].method, name) for x in panels.values() for name, line in x.items())
    labels: dict[str, int] = {}
    for method, label in firsts:
        labels.setdefault(label, method)
    looks = {look.label: look for look in subject.looks_of(labels)}
    legend = [(look.name, Line2D([], [], **look.line)) for look in looks.values()]
    width, stacked = WIDTH if columns > 1 else 0.65 * WIDTH, columns > 2
    rows, height = math.ceil(len(panels) / columns), 1.5 if stacked else 1.8
    sheet = Sheet(rows, height, legend, width=width, above=0.4 if stacked else 0.24)
    for i, (key, lines) in enumerate(panels.items()):
        axes = sheet.panel(i, columns)
        drawn = [(looks[label], points) for label, points in lines.items() if label in looks]
        if drawn:
            _panel(sheet, axes, subject, quantity, x, drawn, _values(lines))
        own = dict(key)
        formulas = [subject.dimension_title(own.pop("dimension"))] if "dimension" in own else []
        formulas += [f"$n = {own.pop('sample_size')}$"] if "sample_size" in own else []
        words = [str(v) if "." not in c else _assignments([(c, v)]) for c, v in own.items()]
        headings(axes, ", ".join(words), ", ".join(formulas), stacked=stacked)
        known = {"dimension": subject.dimension_label, "sample_size": "Sample size $n$"}
        label = known.get(x) or text.one_line(_option(x), 30)
        scale = " (log scale)" * (axes.get_yscale() == "log")
        axis_labels(axes, label, quantity.label + scale, formula=x in known)
    bars = np.isfinite(quantity.interval.low).any()
    caption = "Bars are 95% intervals." if bars else "One replicate gives no interval."
    if any(p.x is None for lines in panels.values() for line in lines.values() for p in line):
        caption += f" A method without the option {_option(x)} is a level line."
    if quantity.name == "risk" and subject.analysis.risks.heavy.any():
        caption += " Heavy-tailed risks are left out."
    if len(labels) > len(looks):
        caption += f" The first {MAX_METHODS} of {len(labels)} lines are drawn."
    title = f"{quantity.label} against {_name(results, x)}"
    whose = f" for {next(iter(panels))[0][1]}"
    return sheet.finish(title, name, title + whose, f"{caption} Each panel has its own scale.")


def _panel(
    sheet: Sheet,
    axes: Axes,
    subject: Subject,
    quantity: Quantity,
    x: str,
    lines: Sequence[tuple[Look, list[_Point]]],
    values: list[Any],
) -> None:
    ordered = not any(isinstance(value, str) for value in values)
    if ordered:
        values = sorted(values)
        scales.set_values(axes, np.array(values), log=x == "sample_size")
    else:
        scales.set_names(axes, [str(value) for value in values])
    place = {value: value if ordered else i for i, value in enumerate(values)}
    gap = min(0.025, 0.12 / len(lines)) * (subject.results.replicates > 1)
    centres, ends = [], []
    for slot, (look, points) in enumerate(lines):
        points = sorted(points, key=lambda point: place.get(point.x, 0))
        cells = tuple(np.array([point[1:] for point in points]).T)
        value, low, high = (part[cells] for part in quantity.interval)
        if points[0].x is None:
            xs = np.array([place[values[-1]]])
            axes.axhline(value[0], color=look.colour, lw=0.9, ls=(0, (4, 2)))
        else:
            xs = np.array([place[point.x] for point in points])
        # Side by side, so that no bar hides another.
        xs = scales.nudged(axes, xs, (slot - (len(lines) - 1) / 2) * gap)
        axes.vlines(xs, low, high, look.colour, lw=0.8)
        axes.plot(xs, value, **(look.line if ordered else look.point), zorder=3)
        sheet.link(axes, xs, value, subject.analysis.typical[cells])
        centres += [*value[np.isfinite(value)]]
        ends += [*low, *high]
    if quantity.guide is not None:
        axes.axhline(quantity.guide, color=GREY, lw=0.7, zorder=0)
        centres.append(quantity.guide)
    log = quantity.guide is None and scales.wants_log(np.array(centres))
    # A bar that nears 0 runs off a logarithmic axis, which would otherwise stretch without end.
    extent = np.maximum(ends, min(centres) / 3) if log else ends
    scales.set_scale(axes, "y", np.array([*centres, *extent]), log)
