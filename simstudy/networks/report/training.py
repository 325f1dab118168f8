"""Each network's test error against its training error (Bos and Schmidt-Hieber, Figures 8, 9)."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from simstudy.columns import PROBLEM
from simstudy.report import text
from simstudy.report.figures import scales
from simstudy.report.figures.sheet import (
    BOLD,
    WIDTH,
    Drawing,
    Plot,
    Sheet,
    axis_labels,
    headings,
    text_width,
)
from simstudy.report.figures.subject import SELECTED, Look, Subject
from simstudy.results import inference

_COLUMNS = 4
_ROWS = 5
_POINTS = 400
_LINKED = 60
_PANELS_PER_PROBLEM = 8
_MARKS: dict[str, dict[str, Any]] = {
    "network": {"ls": "", "marker": "o", "ms": 2.8, "mfc": "none", "mew": 0.6},
    "collapsed": {"ls": "", "marker": "x", "ms": 3.2, "mew": 0.6},
    "least training error": SELECTED,
}

Panel = tuple[Look, int, pd.DataFrame]


def figures(subject: Subject, rows: pd.DataFrame) -> Iterator[Drawing]:
    risks = subject.analysis.risks
    rows = rows.assign(loss=risks.losses[rows.index])
    heavy = risks.heavy[rows["setting_place"], rows["method_place"]]
    rows = rows[np.isfinite(rows["train_error"]) & np.isfinite(rows["loss"]) & ~heavy]
    groups = rows.groupby(PROBLEM).indices
    room = subject.limit * _PANELS_PER_PROBLEM
    for problem in filter(groups.__contains__, subject.problems):
        name = subject.results.name_of(problem)
        lines = list(_lines(subject, rows.iloc[groups[problem]]))
        for start in range(0, len(lines), _ROWS):
            if room <= 0:
                subject.omissions.append(f"Plots of training against test error stop at {name}.")
                return
            part = lines[start : start + _ROWS]
            room -= sum(map(len, part))
            stem = f"training_{subject.stems[problem[0]]}_d{problem[1]}"
            stem += f"_{start // _ROWS + 1}" if start else ""
            yield partial(_figure, subject, name, stem, part)


def _caption(subject: Subject, panels: list[pd.DataFrame]) -> str:
    source = ", from any replicate" * (subject.results.replicates > 1)
    caption = f"A point is a network{source}, and the line is the least-squares fit to them all."
    caption += f" At most {_POINTS} are drawn." * any(len(rows) > _POINTS for rows in panels)
    return caption + " Collapsed ones may coincide." * any(r["collapsed"].sum() > 1 for r in panels)


def _lines(subject: Subject, rows: pd.DataFrame) -> Iterator[list[Panel]]:
    """Rows of panels: one method to a row, unless all fit in one."""
    methods = dict(iter(rows.groupby("method")))
    lines = [
        [(look, size, part) for size, part in methods[look.label].groupby("sample_size")]
        for look in subject.looks
        if look.label in methods
    ]
    if all(len(line) == 1 for line in lines):
        lines = [[line[0] for line in lines]]
    for line in lines:
        yield from (line[i : i + _COLUMNS] for i in range(0, len(line), _COLUMNS))


def _figure(subject: Subject, name: str, stem: str, lines: list[list[Panel]]) -> Plot:
    columns = max(map(len, lines))
    width = WIDTH if columns > 2 else 0.4 * WIDTH * columns
    used = {
        mark
        for line in lines
        for *_, rows in line
        for mark, chosen in _kinds(rows).items()
        if chosen.any()
    }
    legend = [(f"{text.one_line(name, 32)}:", Line2D([], [], ls=""))]
    legend += [
        (mark, Line2D([], [], color="#444444", **style))
        for mark, style in _MARKS.items()
        if mark in used
    ]
    pitch = (width - 0.28) / columns
    stacked = BOLD * text_width([look.name for line in lines for look, *_ in line]) > pitch - 1.18
    height, above = 1.1 if columns > 2 else 1.5, 0.4 if stacked else 0.24
    sheet = Sheet(len(lines), height, legend, width=width, above=above)
    for row, line in enumerate(lines):
        for column, (look, size, rows) in enumerate(line):
            axes = sheet.axes(row, 0.56 + column * pitch, 0.08 + (column + 1) * pitch)
            _panel(sheet, axes, look, rows)
            headings(axes, look.label, f"$n = {size}$", stacked=stacked)
            axis_labels(axes, "Training error", "" if column else subject.loss)
    title = f"{subject.loss} against training error for {name}"
    caption = _caption(subject, [rows for line in lines for *_, rows in line])
    return sheet.finish("Training and test error", stem, title, caption)


def _kinds(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    selected, collapsed = rows["selected"].to_numpy(), rows["collapsed"].to_numpy() == 1
    return dict(zip(_MARKS, (~collapsed & ~selected, collapsed & ~selected, selected), strict=True))


def _panel(sheet: Sheet, axes: Axes, look: Look, rows: pd.DataFrame) -> None:
    x, y = rows["train_error"].to_numpy(), rows["loss"].to_numpy()
    drawn = scales.thinned(y, _POINTS)
    for mark, chosen in _kinds(rows).items():
        points = drawn[chosen[drawn]]
        axes.plot(x[points], y[points], color=look.colour, **_MARKS[mark])
    linked = scales.thinned(y[drawn], _LINKED)
    sheet.link(axes, x[drawn[linked]], y[drawn[linked]], rows.index[drawn[linked]])
    intercept, slope = inference.least_squares(x, y)
    if math.isfinite(slope):
        ends = np.array([x.min(), x.max()])
        axes.plot(ends, intercept + slope * ends, color="black", lw=0.8, zorder=1)
    scales.set_scale(axes, "x", x, log=False, pad=0.09)
    scales.set_scale(axes, "y", y, log=False, pad=0.09)
