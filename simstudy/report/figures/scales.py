"""Axis limits and ticks, chosen once from the data."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator

from simstudy.contracts import Array
from simstudy.report import text
from simstudy.report.figures.panel_text import (
    panel_height,
    panel_width,
    shortened,
    tick_width,
)

_Side = Literal["x", "y"]


def wants_log(values: Array) -> bool:
    """Whether a linear axis would crowd the small values together."""
    return bool(values.min() > 0 and values.max() > 8 * values.min())


def set_scale(axes: Axes, side: _Side, values: Array, log: bool, pad: float = 0.06) -> None:
    """Fit an axis around the finite values, with as many ticks as its length can label.

    `pad` is the margin at either end, as a share of the values' range.
    """
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    low, high = np.log10([values.min(), values.max()]) if log else (values.min(), values.max())
    # Values that agree to four digits would need tick labels too long to fit.
    least_range = 1e-3 * (1 if log else max(abs(low), abs(high)) or 1)
    margin = pad * (high - low) if high - low >= least_range else 25 * least_range
    low, high = low - margin, high + margin
    room = panel_width(axes) / 0.42 if side == "x" else panel_height(axes) / 0.27
    max_ticks = max(3, int(room))
    if log:
        low, high = 10**low, 10**high
    choose_ticks = _log_ticks if log and high > 5 * low else _even_ticks
    ticks = choose_ticks(low, high, max_ticks)
    labels = _tick_labels(ticks, log)
    if side == "x" and len(ticks) > 1:  # Where labels would touch, only some ticks keep theirs.
        positions = np.log([low, *ticks, high]) if log else np.array([low, *ticks, high])
        gap = np.diff(positions[1:-1]).min() / np.ptp(positions) * panel_width(axes)
        stride = math.ceil((tick_width(labels) + 0.05) / gap)
        labels = [label if i % stride == 0 else "" for i, label in enumerate(labels)]
    _set_axis(axes, side, (low, high), log, ticks, labels)


def set_x_values(axes: Axes, values: Array, log: bool = True) -> None:
    """An x axis with ticks at some sorted values, where their labels have room.

    It is logarithmic if that is asked for, or spaces the values more evenly.
    """
    if not log and len(values) > 2 and values[0] > 0:
        log = _unevenness(np.log(values)) < _unevenness(values)
    positions = np.log(values) if log else values
    margin = 0.08 * np.ptp(positions) or 1.0
    inches = (positions - positions[0]) / (np.ptp(positions) + 2 * margin) * panel_width(axes)
    limits = np.array([positions[0] - margin, positions[-1] + margin])
    labels = spaced_labels(values, inches)
    _set_axis(axes, "x", tuple(np.exp(limits) if log else limits), log, values, labels)


def _unevenness(positions: Array) -> float:
    return np.std(np.diff(positions) / np.ptp(positions))


def set_x_names(axes: Axes, names: Sequence[str]) -> None:
    """An x axis with these names at 0, 1, ..."""
    room = panel_width(axes) / len(names)
    axes.set_xticks(range(len(names)), [shortened(name, room - 0.03) for name in names])
    axes.set_xlim(-0.5, len(names) - 0.5)


def shifted_right(axes: Axes, x: Array, inches: float) -> Array:
    """Values on the x axis, moved by a distance on paper. The axis must have its limits."""
    low, high = axes.get_xlim()
    share = inches / panel_width(axes)
    return x * (high / low) ** share if axes.get_xscale() == "log" else x + share * (high - low)


def spaced_labels(values: Array, inches: Array) -> list[str]:
    """Labels for values at these positions; empty where one would touch the label before it."""
    labels, end = [], -np.inf
    for value, centre in zip(values, inches, strict=True):
        digits = 9 if value == round(value) else 4
        label = f"{value:.{digits}g}".replace("-", text.MINUS)
        half_width = 0.031 * len(label) + 0.035
        if centre - half_width >= end:
            labels.append(label)
            end = centre + half_width
        else:
            labels.append("")
    return labels


def _set_axis(
    axes: Axes,
    side: _Side,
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


def _even_ticks(low: float, high: float, max_ticks: int) -> Array:
    ticks = np.asarray(
        MaxNLocator(min(max_ticks + 1, 7), steps=[1, 2, 5, 10]).tick_values(low, high)
    )
    return ticks[(low <= ticks) & (ticks <= high)]


def _log_ticks(low: float, high: float, max_ticks: int) -> Array:
    """The finest of the usual series that fits. Tiny values have long labels, so get fewer."""
    powers = 10.0 ** np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ([1, 2, 5], [1, 3], [1]):
        ticks = np.outer(powers, steps).ravel()
        ticks = ticks[(low <= ticks) & (ticks <= high)]
        if len(ticks) <= max_ticks and (ticks[0] > 5e-5 or len(ticks) < 5):
            return ticks
    return ticks[:: math.ceil(len(ticks) / max_ticks)]


def _tick_labels(ticks: Array, log: bool) -> list[str]:
    sizes = np.abs(ticks[ticks != 0])
    if sizes.min() < 9e-5 or sizes.max() > 99999:
        return [_scientific(tick) for tick in ticks]
    if log and ticks[-1] >= 4 * ticks[0]:
        return [f"{tick:g}" for tick in ticks]
    decimals = max(len(f"{tick:.8f}".rstrip("0").partition(".")[2]) for tick in ticks)
    return [text.decimal(tick, decimals) for tick in ticks]


def _scientific(x: float) -> str:
    if x == 0:
        return "0"
    mantissa, _, power = f"{x:.3e}".partition("e")
    factor = "" if float(mantissa) == 1 else rf"{float(mantissa):g}{{\cdot}}"
    return f"${factor}10^{{{int(power)}}}$"


def thin_by_rank(values: Array, limit: int) -> Array:
    """The indices of at most so many values, evenly spaced by rank, the extremes included."""
    order = np.argsort(values, kind="stable")
    if len(order) <= limit:
        return order
    return order[np.linspace(0, len(order) - 1, limit).astype(int)]
