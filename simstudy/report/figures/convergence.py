"""Risk against sample size on logarithmic axes, and the fitted slopes beside the theory's."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from simstudy.report import text
from simstudy.report.figures import scales
from simstudy.report.figures.sheet import (
    GREY,
    WIDTH,
    Drawing,
    Plot,
    Sheet,
    axis_labels,
    headings,
    text_width,
)
from simstudy.report.figures.subject import Look, Subject
from simstudy.results import inference

_DASHES = [(0, (5, 2)), (0, (1, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2.5, 2.5))]


def figures(subject: Subject) -> Iterator[Drawing]:
    slopes = subject.analysis.slopes
    looks = {
        problem: [look for look in subject.looks if np.isfinite(slopes[problem].value[look.place])]
        for problem in subject.problems
        if problem in slopes
    }
    looks = {problem: fitted for problem, fitted in looks.items() if fitted}
    for target, stem, dimensions in subject.by_target(looks, 3):
        yield partial(_figure, subject, stem, {(target, d): looks[target, d] for d in dimensions})


def _figure(subject: Subject, stem: str, looks: dict[tuple[str, int], list[Look]]) -> Plot:
    names = {problem: list(_names(subject, problem, some)) for problem, some in looks.items()}
    sheet = Sheet(len(names), max(1.75, 0.17 * max(map(len, names.values()))))
    end = WIDTH - 0.14 - text_width([name for some in names.values() for name in some])
    middle = 0.6 * end
    for row, (problem, some) in enumerate(looks.items()):
        _lines(sheet, sheet.axes(row, 0.58, middle), subject, problem, some)
        _slopes(sheet.axes(row, middle + 0.3, end), subject, problem, some, names[problem])
    caption = _caption(subject, any(subject.analysis.exponents[problem] for problem in looks))
    title = f"Convergence for {next(iter(looks))[0]}"
    return sheet.finish("Convergence", f"convergence_{stem}", title, caption)


def _caption(subject: Subject, theory: bool) -> str:
    loss = subject.analysis.metric.label
    left = f"Left: {loss} by sample size on log scales, with least-squares lines"
    right = "Right: their slopes"
    if subject.results.replicates > 1:
        left += " and 95% intervals"
        right += " with 95% intervals"
    else:
        right += ", for which one replicate gives no interval"
    return f"{left}. {right}{', and in grey the theoretical exponents' * theory}."


def _names(subject: Subject, problem: tuple[str, int], looks: Sequence[Look]) -> Iterator[str]:
    slopes = subject.analysis.slopes[problem].value
    fitted = [(look.name, slopes[look.place]) for look in looks]
    for label, slope in [*fitted, *subject.analysis.exponents[problem]]:
        yield f"{slope:+.2f}".replace("-", text.MINUS) + f"  {text.one_line(label, 40)}"


def _lines(
    sheet: Sheet, axes: Axes, subject: Subject, problem: tuple[str, int], looks: Sequence[Look]
) -> None:
    places, risks = subject.problems[problem], subject.analysis.risks
    sizes, extent = subject.results.sizes[places], []
    for look in looks:
        usable = np.array(places)[inference.has_logarithm(risks.value[places, look.place])]
        n = subject.results.sizes[usable]
        risk, low, high = (part[usable, look.place] for part in risks.interval)
        intercept, slope = inference.least_squares(np.log(n), np.log(risk))
        line = np.exp(intercept + slope * np.log(n[[0, -1]]))
        axes.plot(n[[0, -1]], line, color=look.colour, lw=0.9)
        axes.vlines(n, low, high, look.colour, lw=0.8)
        axes.plot(n, risk, **look.point, zorder=3)
        sheet.link(axes, n, risk, subject.analysis.typical[usable, look.place])
        # A bar that nears 0 runs off the axis, which would otherwise stretch without end.
        extent += [*risk, *line, *high, *np.maximum(low, risk / 3)]
    scales.set_values(axes, sizes)
    scales.set_scale(axes, "y", np.array(extent), log=True)
    headings(axes, problem[0], subject.dimension_title(problem[1]))
    axis_labels(axes, "Sample size $n$", subject.loss)


def _slopes(
    axes: Axes, subject: Subject, problem: tuple[str, int], looks: Sequence[Look], names: list[str]
) -> None:
    """A row for each method and each exponent, so this panel is also the other one's legend."""
    value, low, high = subject.analysis.slopes[problem]
    extent = [0.0]
    for row, look in enumerate(looks):
        m = look.place
        axes.plot([low[m], high[m]], [row, row], color=look.colour, lw=1.2)
        axes.plot(value[m], row, **look.point, zorder=3)
        extent += [value[m], max(low[m], value[m] - 1), min(high[m], value[m] + 1)]
    for i, (_, exponent) in enumerate(subject.analysis.exponents[problem]):
        row = len(looks) + i
        axes.plot([exponent] * 2, [-1, row], color=GREY, lw=0.7, ls=_DASHES[i % 4], zorder=1)
        axes.plot(exponent, row, "o", color=GREY, ms=3.2)
        extent.append(exponent)
    scales.set_scale(axes, "x", np.array(extent), log=False, pad=0.08)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params("y", length=0, pad=4, labelleft=False, labelright=True)
    axes.grid(axis="y", color="#e8e8e8", lw=0.5)
    axes.set_axisbelow(True)
    axes.spines["left"].set_visible(False)
    for label in axes.get_yticklabels()[len(looks) :]:
        label.set_color(GREY)
    axis_labels(axes, "Slope")
