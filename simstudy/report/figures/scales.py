"""Axis limits and ticks, chosen once from the data."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator

from simstudy.contracts import Array
from simstudy.report import text
from simstudy.report.figures.sheet import panel_height, panel_width, shortened, tick_width

Side = Literal["x", "y"]


def wants_log(values: Array) -> bool:
    """Whether a linear axis would crowd the small values together."""
    return bool(values.min() > 0 and values.max() > 8 * values.min())


def set_scale(axes: Axes, side: Side, values: Array, log: bool, pad: float = 0.06) -> None:
    """Fit an axis around the finite values, with as many ticks as its length can label."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    low, high = np.log10([values.min(), values.max()]) if log else (values.min(), values.max())
    # Values that agree to four digits would need tick labels too long to fit.
    least = 1e-3 * (1 if log else max(abs(low), abs(high)) or 1)
    margin = pad * (high - low) if high - low >= least else 25 * least
    low, high = low - margin, high + margin
    room = max(3, int(panel_width(axes) / 0.42 if side == "x" else panel_height(axes) / 0.27))
    if log:
        low, high = 10**low, 10**high
    ticks = _log_ticks(low, high, room) if log and high > 5 * low else _even_ticks(low, high, room)
    labels = _labels(ticks, log)
    if side == "x" and len(ticks) > 1:
        places = (np.log if log else np.asarray)([low, *ticks, high])
        gap = np.diff(places[1:-1]).min() / np.ptp(places) * panel_width(axes)
        stride = math.ceil((tick_width(labels) + 0.05) / gap)
        labels = [label if i % stride == 0 else "" for i, label in enumerate(labels)]
    _apply(axes, side, (low, high), log, ticks, labels)


def set_values(axes: Axes, values: Array, log: bool = True) -> None:
    """An x axis with ticks at some sorted values, where their labels have room.

    It is logarithmic if that is asked for, or spaces the values more evenly.
    """
    if not log and len(values) > 2 and values[0] > 0:
        log = np.std(np.diff(np.log(values)) / np.ptp(np.log(values))) < np.std(
            np.diff(values) / np.ptp(values)
        )
    places = np.log(values) if log else values
    margin = 0.08 * np.ptp(places) or 1.0
    inches = (places - places[0]) / (np.ptp(places) + 2 * margin) * panel_width(axes)
    limits = np.array([places[0] - margin, places[-1] + margin])
    labels = spaced_labels(values, inches)
    _apply(axes, "x", tuple(np.exp(limits) if log else limits), log, values, labels)


def set_names(axes: Axes, names: Sequence[str]) -> None:
    """An x axis with these names at 0, 1, ..."""
    room = panel_width(axes) / len(names)
    axes.set_xticks(range(len(names)), [shortened(name, room - 0.03) for name in names])
    axes.set_xlim(-0.5, len(names) - 0.5)


def nudged(axes: Axes, x: Array, inches: float) -> Array:
    """Places on the x axis, whose limits are set, moved to the right."""
    low, high = axes.get_xlim()
    share = inches / panel_width(axes)
    return x * (high / low) ** share if axes.get_xscale() == "log" else x + share * (high - low)


def spaced_labels(values: Array, inches: Array) -> list[str]:
    """The values as text, but for any that would touch the label before it."""
    labels, end = [], -np.inf
    for value, centre in zip(values, inches, strict=True):
        label = f"{value:.{9 if value == round(value) else 4}g}".replace("-", text.MINUS)
        half = 0.031 * len(label) + 0.035
        fits = centre - half >= end
        labels.append(label if fits else "")
        end = centre + half if fits else end
    return labels


def _apply(
    axes: Axes,
    side: Side,
    limits: tuple[float, ...],
    log: bool,
    ticks: Array,
    labels: Sequence[str],
) -> None:
    axis = axes.xaxis if side == "x" else axes.yaxis
    if log:
        axes.set(**{f"{side}scale": "log"})
        axis.set_minor_locator(NullLocator())
    axis.set_major_locator(FixedLocator(list(ticks)))
    axis.set_ticklabels(labels, parse_math=True)
    (axes.set_xlim if side == "x" else axes.set_ylim)(*limits)


def _even_ticks(low: float, high: float, room: int) -> Array:
    ticks = np.asarray(MaxNLocator(min(room + 1, 7), steps=[1, 2, 5, 10]).tick_values(low, high))
    return ticks[(low <= ticks) & (ticks <= high)]


def _log_ticks(low: float, high: float, room: int) -> Array:
    powers = 10.0 ** np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ([1, 2, 5], [1, 3], [1]):
        ticks = np.outer(powers, steps).ravel()
        ticks = ticks[(low <= ticks) & (ticks <= high)]
        if len(ticks) <= room and (ticks[0] > 5e-5 or len(ticks) < 5):
            return ticks
    return ticks[:: math.ceil(len(ticks) / room)]


def _labels(ticks: Array, log: bool) -> list[str]:
    sizes = np.abs(ticks[ticks != 0])
    if sizes.min() < 9e-5 or sizes.max() > 99999:
        return [_scientific(tick) for tick in ticks]
    if log and ticks[-1] >= 4 * ticks[0]:
        return [f"{tick:g}" for tick in ticks]
    places = max(len(f"{tick:.8f}".rstrip("0").partition(".")[2]) for tick in ticks)
    return [text.decimal(tick, places) for tick in ticks]


def _scientific(x: float) -> str:
    if x == 0:
        return "0"
    mantissa, _, power = f"{x:.3e}".partition("e")
    factor = "" if float(mantissa) == 1 else rf"{float(mantissa):g}{{\cdot}}"
    return f"${factor}10^{{{int(power)}}}$"


def thinned(values: Array, limit: int) -> Array:
    """The places of at most so many values, evenly spaced by rank, the extremes included."""
    order = np.argsort(values, kind="stable")
    return (
        order if len(order) <= limit else order[np.linspace(0, len(order) - 1, limit).astype(int)]
    )
