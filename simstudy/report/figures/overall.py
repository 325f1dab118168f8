"""All settings at a glance: each method's risk as a multiple of the reference method's."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from simstudy.report import text
from simstudy.report.figures import scales
from simstudy.report.figures.sheet import GREY, WIDTH, Drawing, Plot, Sheet, axis_labels, text_width
from simstudy.report.figures.subject import Subject
from simstudy.results.analysis import Standing

SECTION = "Overall"


def figures(subject: Subject) -> Iterator[Drawing]:
    rows = [row for row in subject.analysis.standings if row.place < len(subject.looks)]
    if any(len(row.ratios) > 1 for row in rows):
        yield partial(_figure, subject, rows)


def _figure(subject: Subject, rows: Sequence[Standing]) -> Plot:
    reference = subject.results.methods[subject.analysis.reference]
    names = [subject.looks[row.place].name for row in rows]
    means = [
        f"{text.number(row.mean.value)} {text.bounds(*row.mean[1:])}".removesuffix(f" {text.NONE}")
        for row in rows
    ]
    sheet = Sheet(1, 0.1 + 0.27 * len(rows), above=0.22)
    axes = sheet.axes(0, text_width(names) + 0.16, WIDTH - max(text_width(means), 0.85) - 0.16)
    extent = [1.0]
    for y, (row, mean) in enumerate(zip(rows, means, strict=True)):
        look, (value, low, high) = subject.looks[row.place], row.mean
        drawn = scales.thinned(row.ratios, 300)
        ratios = row.ratios[drawn]
        # Steps of the golden ratio spread neighbours evenly, with no random numbers.
        jitter = 0.5 * ((0.5 + np.arange(len(ratios)) * 0.618034) % 1 - 0.5)
        axes.plot(ratios, y + jitter, ".", color=look.colour, ms=4.5, mew=0, alpha=0.4)
        sheet.link(
            axes, ratios, y + jitter, subject.analysis.typical[row.settings[drawn], row.place]
        )
        axes.plot([low, high], [y, y], color=look.colour, lw=1.2, marker="|", ms=11)
        axes.plot(value, y, **look.point)
        axes.text(1.02, y, mean, va="center", size=8.5, transform=axes.get_yaxis_transform())
        extent += [*ratios]
    axes.text(1.02, 1, "Geometric mean", transform=axes.transAxes, va="bottom", size=8.5)
    axes.axvline(1, color=GREY, lw=0.8, zorder=0)
    scales.set_scale(axes, "x", np.array(extent), log=True, pad=0.03)
    axes.set_yticks(range(len(rows)), names, size=9)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params("y", length=0, pad=5)
    axes.spines["left"].set_visible(False)
    axis_labels(axes)
    label = (
        f"{text.one_line(subject.loss, 40)} over that of {text.one_line(reference, 32)} (log scale)"
    )
    axes.set_xlabel(label, parse_math=False)
    interval = ", with its 95% interval" * any(np.isfinite(row.mean.low) for row in rows)
    caption = (
        f"A dot is a setting, and the open marker the geometric mean over settings{interval}. "
        f"Right of the line, {reference} has the lower {subject.analysis.metric.label}."
    )
    return sheet.finish(SECTION, "overall", f"Methods against {reference}", caption)
