"""Box plots of the fits' losses by sample size."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from simstudy.contracts import Array
from simstudy.report import text
from simstudy.report.figures import cuts, scales
from simstudy.report.figures.sheet import (
    GREY,
    Drawing,
    Plot,
    Sheet,
    axis_labels,
    headings,
    panel_width,
)
from simstudy.report.figures.subject import AVERAGE, SELECTED, Look, Subject
from simstudy.results.reading import CELL

_BASELINES: dict[str, tuple[str, dict[str, Any]]] = {
    "zero": ("zero function", {"color": "black", "ls": (0, (5, 3)), "lw": 0.8}),
    "constant": ("best constant", {"color": GREY, "ls": (0, (1, 1.6)), "lw": 1.0}),
}
_OUTLIERS = 30


def figures(subject: Subject) -> Iterator[Drawing]:
    results, risks = subject.results, subject.analysis.risks
    # Over a single size, a box says less than a figure against what does vary.
    if len(set(results.sizes)) == 1 and cuts.varying(results) and np.isfinite(risks.value).any():
        return
    scored = np.isfinite(risks.losses) & (results.errors["status"] == "ok").to_numpy()
    cells = np.zeros(results.shape, bool)
    cells[*(results.errors[name].to_numpy()[scored] for name in CELL)] = True
    cells = (cells & ~risks.heavy)[:, : len(subject.looks)]
    among = {problem for problem, places in subject.problems.items() if cells[places].any()}
    narrow = len(subject.looks) * len(set(results.sizes)) <= 16
    for target, stem, dimensions in subject.by_target(among, 4 if narrow else 3):
        present = cells[[s for d in dimensions for s in subject.problems[target, d]]].any(axis=0)
        looks = [look for look in subject.looks if present[look.place]]
        columns = 2 if narrow and len(dimensions) > 1 else 1
        yield partial(_figure, subject, target, stem, dimensions, looks, columns)


def _figure(
    subject: Subject, target: str, stem: str, dimensions: list[int], looks: list[Look], columns: int
) -> Plot:
    legend = _legend(subject, looks, subject.problems[target, dimensions[0]][0])
    sheet = Sheet(math.ceil(len(dimensions) / columns), 2.1, legend)
    for i, dimension in enumerate(dimensions):
        _panel(sheet, sheet.panel(i, columns), subject, (target, dimension))
    title = f"{subject.loss} for {target}"
    return sheet.finish("All fits", f"errors_{stem}", title, _caption(subject, looks))


def _boxed(subject: Subject, setting: int, look: Look) -> Array:
    """The rows of one box. The average of a method's networks is no network, and stays out."""
    rows, risks = subject.results.rows_of(setting, look.place), subject.analysis.risks
    plain = np.isnan(subject.results.errors["network"].to_numpy()[rows])
    sound = np.isfinite(risks.losses[rows]) & ~risks.heavy[setting, look.place]
    return rows[sound & (plain == (look.hatch is None))]


def _panel(sheet: Sheet, axes: Axes, subject: Subject, problem: tuple[str, int]) -> None:
    places = subject.problems[problem]
    sizes, risks = subject.results.sizes[places], subject.analysis.risks
    looks = [look for look in subject.looks if subject.results.runs[places, look.place].any()]
    values = []
    inches = panel_width(axes) / len(sizes)
    pitch = min(0.84 / len(looks), 0.36 / inches)
    for slot, look in enumerate(looks):
        x = np.arange(len(sizes)) + (slot - (len(looks) - 1) / 2) * pitch
        boxed = [_boxed(subject, s, look) for s in places]
        risk = risks.value[places, look.place]
        values += [
            end(risks.losses[rows]) for rows in boxed if len(rows) for end in (np.min, np.max)
        ]
        values += [*risk[np.isfinite(risk)]]
        sheet.link(axes, x, risk, subject.analysis.typical[places, look.place])
        if _is_bar(subject, look):
            axes.hlines(risk, x - 0.46 * pitch, x + 0.46 * pitch, look.colour, lw=2, zorder=3)
        else:
            centres, outliers = _boxes(axes, look, x, risks.losses, boxed, 0.38 * pitch)
            axes.plot(centres, risks.losses[outliers], ".", color=look.colour, ms=3.2, mew=0)
            sheet.link(axes, centres, risks.losses[outliers], outliers)
        (marks,) = axes.plot(x, risk, **_answer(subject, look), zorder=4)
        if not _is_bar(subject, look) and pitch * inches < 0.16:
            marks.set_markersize(0.75 * marks.get_markersize())  # It would hide a narrow box.

    for edge in range(1, len(sizes)):
        axes.axvline(edge - 0.5, color="#e3e3e3", lw=0.6, zorder=0)
    labels = scales.spaced_labels(sizes, np.arange(len(sizes)) * inches)
    axes.set_xticks(range(len(sizes)), labels)
    axes.set_xlim(-0.5, len(sizes) - 0.5)
    axes.tick_params("x", length=0, pad=4)
    baselines = {name: errors[places[0]] for name, errors in subject.analysis.baselines.items()}
    log = _scale(axes, np.array(values or [0.0]), baselines)
    headings(axes, problem[0], subject.dimension_title(problem[1]))
    axis_labels(axes, "Sample size $n$", subject.loss + " (log scale)" * log)


def _boxes(
    axes: Axes, look: Look, x: Array, losses: Array, boxed: Sequence[Array], half: float
) -> tuple[Array, Array]:
    """Draw Tukey's box plots, and return the places and the rows of some outliers.

    They are two collections; `Axes.boxplot` would make seven artists a box.
    """
    boxes, whiskers, medians, outliers = [], [], [], []
    for centre, rows in zip(x, boxed, strict=True):
        sample = losses[rows]
        if not len(sample):
            continue
        q1, median, q3 = np.quantile(sample, [0.25, 0.5, 0.75])
        inside = np.abs(sample - (q1 + q3) / 2) <= 2 * (q3 - q1)
        left, right = centre - half, centre + half
        boxes.append([(left, q1), (right, q1), (right, q3), (left, q3)])
        medians.append([(left, median), (right, median)])
        for edge, end in (
            (q1, sample[inside].min(initial=q1)),
            (q3, sample[inside].max(initial=q3)),
        ):
            whiskers.append([(centre, edge), (centre, end)])
            whiskers.append([(centre - half / 2, end), (centre + half / 2, end)])
        outside = rows[~inside]
        outliers += [(centre, row) for row in outside[scales.thinned(losses[outside], _OUTLIERS)]]
    axes.add_collection(PolyCollection(boxes, **_box_style(look)), autolim=False)
    widths = [0.7] * len(whiskers) + [1.3] * len(medians)
    lines = LineCollection([*whiskers, *medians], colors=look.colour, linewidths=widths)
    axes.add_collection(lines, autolim=False)
    centres, rows = np.reshape(outliers, (-1, 2)).T
    return centres, rows.astype(int)


def _scale(axes: Axes, values: Array, baselines: dict[str, float]) -> bool:
    """Draw the baselines that leave the errors a third of the axis, and name the others."""
    log = scales.wants_log(values)
    warp = np.log if log else np.asarray
    shown = [values.min(), values.max()]
    notes: dict[bool, list[str]] = {True: [], False: []}
    span = max(np.ptp(warp(shown)), 0 if log else 0.05 * values.max())
    for kind, error in baselines.items():
        name, style = _BASELINES[kind]
        if not np.isfinite(error):
            continue
        if (error > 0 or not log) and np.ptp(warp([*shown, error])) <= 3 * span:
            shown.append(error)
            axes.axhline(error, **style, zorder=1)
        else:
            notes[bool(error > values.max())].append(f"{name} {text.number(error)}")
    scales.set_scale(axes, "y", np.array(shown), log, pad=0.12 if any(notes.values()) else 0.06)
    for above, names in notes.items():
        if names:
            words = f"{'↑' if above else '↓'} {', '.join(names)}"
            y, align = (0.995, "top") if above else (0.015, "bottom")
            axes.text(0.015, y, words, va=align, transform=axes.transAxes, color=GREY, size=8)
    return log


def _is_bar(subject: Subject, look: Look) -> bool:
    return look.hatch is None and subject.results.replicates == 1


def _box_style(look: Look) -> dict[str, Any]:
    return {
        "facecolor": look.tint,
        "edgecolor": look.colour,
        "lw": 0.7,
        "hatch": look.hatch or None,
    }


def _answer(subject: Subject, look: Look) -> dict[str, Any]:
    """The marker of a method's answer. One bar, the black one, needs none to be told apart."""
    if look.hatch is not None:
        averaged = look.place in subject.results.averaged
        return (AVERAGE if averaged else SELECTED) | {"color": look.colour}
    return {"ls": ""} if _is_bar(subject, look) and look.colour == "#000000" else look.point


def _legend(subject: Subject, looks: Sequence[Look], setting: int) -> list[tuple[str, Any]]:
    entries: list[tuple[str, Any]] = []
    for look in looks:
        bar = Line2D([], [], color=look.colour, lw=2, solid_capstyle="butt")
        shape = bar if _is_bar(subject, look) else Patch(**_box_style(look))
        marker = Line2D([], [], **_answer(subject, look))
        entries.append((look.name, (shape, marker) if look.hatch is None else shape))
    kinds = {look.place in subject.results.averaged for look in looks if look.hatch is not None}
    for averaged in sorted(kinds):
        name, style = (
            ("average of networks", AVERAGE) if averaged else ("least training error", SELECTED)
        )
        entries.append((name, Line2D([], [], color="#444444", **style)))
    for kind, (name, style) in _BASELINES.items():
        if np.isfinite(subject.analysis.baselines[kind][setting]):
            entries.append((name, Line2D([], [], **style)))
    return entries


def _caption(subject: Subject, looks: Sequence[Look]) -> str:
    networks = any(look.hatch is not None for look in looks)
    loss = subject.analysis.metric.label
    plain = any(look.hatch is None for look in looks)
    if subject.results.replicates == 1:
        parts = [f"A box holds the {loss} of the networks trained on one sample."] * networks
        parts += [f"A bar is the {loss} of a method's single fit."] * plain
    else:
        pooled = ", or of its networks from all of them" * networks
        parts = [f"A box holds the {loss} of a method's replicates{pooled}."]
        parts += ["Its marker is the mean over the method's answers."]
    if networks or subject.results.replicates > 1:
        parts.append("Whiskers reach up to 1.5 interquartile ranges.")
    parts += ["Heavy-tailed losses are left out."] * bool(subject.analysis.risks.heavy.any())
    parts += ["Methods stand in the legend's order."] * (len(looks) > 3)
    return " ".join([*parts, "Each panel has its own vertical scale."])
