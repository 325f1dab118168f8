"""Zip plots: a method's intervals, stacked by how near each comes to missing the truth."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from simstudy.contracts import Array
from simstudy.report.figures import scales
from simstudy.report.figures.sheet import WIDTH, Drawing, Plot, Sheet, axis_labels, shortened
from simstudy.report.figures.subject import Subject
from simstudy.scenarios.report.performance import Estimand, Performance

_PANELS = 12
_LINES = 200
_COVERS, _MISSES = "#a9c6e3", "#b3261e"


def figures(subject: Subject, performance: Performance) -> Iterator[Drawing]:
    coverage = performance.measures["coverage"].value[:, : len(subject.looks)]
    lowest = np.fmin.reduce(coverage, axis=1)
    for estimand in performance.estimands[: subject.limit]:
        if settings := [s for s in estimand.settings if np.isfinite(lowest[s])]:
            methods = np.flatnonzero(np.isfinite(coverage[settings]).any(axis=0)).tolist()
            worst = sorted(sorted(settings, key=lowest.__getitem__)[: _PANELS // len(methods)])
            yield partial(_figure, subject, performance, estimand, worst, methods)


@np.errstate(all="ignore")
def ranked(truth: Array, estimate: Array, lower: Array, upper: Array) -> Array:
    """The order of intervals by the error as a share of the interval's reach on that side.

    For symmetric intervals that is the order of |z|. Those that miss always come last.
    """
    reach = np.where(truth > estimate, upper, lower) - estimate
    return np.lexsort(((truth - estimate) / reach, (truth < lower) | (upper < truth)))


def _figure(
    subject: Subject,
    performance: Performance,
    estimand: Estimand,
    settings: list[int],
    methods: list[int],
) -> Plot:
    count = len(settings) * len(methods)
    columns = min(count, 3 if len(methods) % 3 == 0 else 4)
    legend = [("Covers", Line2D([], [], c=_COVERS)), ("Misses", Line2D([], [], c=_MISSES))]
    width = min(WIDTH, 0.45 + 2.3 * columns)
    sheet = Sheet(math.ceil(count / columns), 1.4, legend, width=width, above=0.4, below=0.25)
    pitch = (width - 0.45) / columns
    names = dict(zip(estimand.settings, performance.names(estimand.settings), strict=True))
    coverage, place = performance.measures["coverage"], 0
    for s in settings:
        lines = {m: _lines(performance, s, m) for m in methods}
        # The methods of a setting share a scale, which a few wild intervals must not stretch.
        ends = np.concatenate([part.ravel() for part in lines.values()])
        extent = np.quantile(ends[np.isfinite(ends)], [0.002, 0.998])
        for m in methods:
            row, column = divmod(place, columns)
            place += 1
            if not lines[m].size:
                continue
            axes = sheet.axes(row, 0.45 + column * pitch, 0.3 + (column + 1) * pitch)
            scales.set_scale(axes, "x", extent, log=False)
            _panel(axes, lines[m], coverage.nominal[s, m])
            first = shortened(subject.looks[m].name, pitch - 0.65)
            title = f"{first}: {coverage.value[s, m]:.1f}%\n{shortened(names[s], pitch)}"
            axes.set_title(title, size=8.5)
            axes.tick_params(labelleft=column == 0)
            axis_labels(axes, y="Centile" * (column == 0))
    caption = (
        "Intervals, ranked by how near they come to missing the truth (black). With nominal "
        "coverage, the misses start at the dashed line. Misses on one side point to bias or "
        f"skewness. A panel has its coverage on top, and at most {_LINES} intervals, evenly spaced "
        "by rank."
    )
    if len(settings) < len(estimand.settings):
        caption += " These are the settings of lowest coverage."
    return sheet.finish(
        "Performance", f"zip{estimand.suffix}", f"Zip plot{estimand.words}", caption
    )


def _lines(performance: Performance, setting: int, method: int) -> Array:
    """The truth, lower end and upper end of the intervals to draw, in order."""
    errors, rows = performance.results.errors, performance.answers(setting, method)
    rows = rows[~np.isnan(errors["lower"].to_numpy()[rows])]
    truth, estimate, lower, upper = (
        errors[column].to_numpy()[rows] for column in ("truth", "estimate", "lower", "upper")
    )
    count = min(len(rows), _LINES)
    middles = ((np.arange(count) + 0.5) * len(rows) / count).astype(int)
    drawn = ranked(truth, estimate, lower, upper)[middles]
    return np.array([truth[drawn], lower[drawn], upper[drawn]])


def _panel(axes: Axes, lines: Array, nominal: float) -> None:
    truth, lower, upper = lines
    colours = np.where((lower <= truth) & (truth <= upper), _COVERS, _MISSES)
    lower, upper = np.clip([lower, upper], *axes.get_xlim())
    centiles = 100 * (np.arange(len(truth)) + 0.5) / len(truth)
    axes.hlines(centiles, lower, upper, list(colours), lw=min(1.5, 110 / len(truth)))
    axes.axvline(truth[0], color="black", lw=0.7)
    axes.axhline(nominal, color="black", lw=0.6, ls=(0, (4, 2)))
    axes.set(ylim=(0, 100), yticks=[0, 25, 50, 75, 100])
