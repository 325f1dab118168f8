"""Each measure with its interval, by setting and method, against its nominal value."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from simstudy.report.figures import cuts, scales
from simstudy.report.figures.sheet import GREY, WIDTH, Drawing, Plot, Sheet, shortened, text_width
from simstudy.report.figures.subject import Subject
from simstudy.scenarios.report.exhibits import meaning
from simstudy.scenarios.report.performance import GROUPS, Measured, Performance

_POINTS = 72
"""The most in one panel."""
_SETTINGS_PER_PROBLEM = 4
_GAP = 0.17


def figures(subject: Subject, performance: Performance) -> Iterator[Drawing]:
    estimands = performance.estimands[: subject.limit]
    most = math.ceil(_SETTINGS_PER_PROBLEM * subject.limit / len(estimands))
    for estimand in estimands:
        if len(estimand.settings) > most:
            subject.omissions.append(
                f"Measures{estimand.words} are drawn with their intervals for the first {most} of "
                f"{len(estimand.settings):,} settings."
            )
        rows = list(zip(estimand.settings, performance.names(estimand.settings), strict=True))[
            :most
        ]
        each = _POINTS // len(subject.looks)
        for (name, group), start in product(GROUPS.items(), range(0, len(rows), each)):
            page = dict(rows[start : start + each])
            if shown := performance.drawn(group, list(page)):
                stem = name + estimand.suffix + f"_{start // each + 1}" * bool(start)
                title = name.capitalize() + estimand.words
                yield partial(_figure, subject, performance, page, shown, stem, title)
    yield from _power_curves(subject, performance)


def _power_curves(subject: Subject, performance: Performance) -> Iterator[Drawing]:
    """Rejection rates against each swept option of three or more values, if a null ever holds."""
    rejection = performance.measures["rejection"]
    if np.isnan(size := np.fmax.reduce(rejection.nominal, axis=None)):
        return
    quantity = cuts.Quantity("rejection", rejection.label, rejection.interval, size)
    swept = [target.swept for target in subject.results.targets.values()]
    for option in dict.fromkeys(name for options in swept for name in options):
        if len({repr(options[option]) for options in swept if option in options}) > 2:
            yield from cuts.along(subject, quantity, f"target.{option}")


def _figure(
    subject: Subject,
    performance: Performance,
    page: dict[int, str],
    shown: list[Measured],
    name: str,
    title: str,
) -> Plot:
    settings, labels = list(page), [shortened(label, 2.1) for label in page.values()]
    left = text_width(labels) + 0.1
    pitch = min((WIDTH - left) / len(shown), 3)
    height = max(0.6, len(settings) * (0.1 + 0.075 * len(subject.looks)))
    legend = [(look.name, Line2D([], [], **look.point)) for look in subject.looks]
    sheet = Sheet(1, height, legend, width=left + pitch * len(shown), below=0.25)
    for i, measure in enumerate(shown):
        axes = sheet.axes(0, left + i * pitch, left + (i + 1) * pitch - _GAP)
        axes.set_title(measure.label, size=9)
        axes.set_ylim(len(settings) - 0.5, -0.5)
        axes.set_yticks(range(len(settings)) if i == 0 else [], labels if i == 0 else [])
        axes.tick_params("y", length=0)
        axes.spines["left"].set_visible(False)
        rules = np.arange(len(settings)) - 0.5
        axes.hlines(rules, 0, 1, "#dddddd", lw=0.5, transform=axes.get_yaxis_transform(), zorder=-1)
        _panel(axes, subject, measure, settings)
    caption = ["Bars are 95% intervals for Monte Carlo error, and grey lines nominal values."]
    caption += ["That of the model SE is the empirical SE."] * (shown[0].name == "model_se")
    caption += filter(None, (meaning(performance, measure) for measure in shown))
    return sheet.finish("Performance", name, title, " ".join(caption))


def _panel(axes: Axes, subject: Subject, measure: Measured, settings: list[int]) -> None:
    count = len(subject.looks)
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
    for m, look in enumerate(subject.looks):
        axes.hlines(y[:, m], low[:, m], high[:, m], look.colour, lw=0.9)
        axes.plot(value[:, m], y[:, m], **look.point, zorder=3)[0].set_markersize(3.6)
    centres = np.r_[value[np.isfinite(value)], known]
    if len(centres):
        log = measure.name in ("mse", "empirical_se", "model_se") and scales.wants_log(centres)
        ends = np.fmax([low, high], centres.min() / 3 if log else -np.inf)
        scales.set_scale(axes, "x", np.r_[centres, ends.ravel()], log)
