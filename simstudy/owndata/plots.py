"""A model's margins and pairs, drawn over the data."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from simstudy.contracts import Array
from simstudy.owndata.model import Model

MAX_COLUMNS = 12
DRAWS = 2**16
DATA, FIT = "#9aa5b1", "#c2410c"


def pair_plot(model: Model, x: Array) -> Figure:
    """Margins on the diagonal, and below it contours that enclose 50%, 80% and 95% of each pair."""
    draws = model.estimate.sample(DRAWS, np.random.default_rng(0))
    count = min(len(model.columns), MAX_COLUMNS)
    ranges = _ranges(x).clip(*model.box).T
    side = max(5, 2 * count)
    figure = Figure(figsize=(side, side), layout="constrained")
    grid = figure.add_gridspec(count, count)
    for i in range(count):
        for j in range(i + 1):
            axes = figure.add_subplot(grid[i, j], xlim=tuple(ranges[j]))
            if i == j:
                _margin(axes, x[:, j], draws[:, j], tuple(ranges[j]))
            else:
                _pair(axes, x[:, [j, i]], draws[:, [j, i]], ranges[[j, i]])
            if i == count - 1:
                axes.set_xlabel(model.columns[j], parse_math=False)
            if j == 0:
                axes.set_ylabel(model.columns[i] if i else "density", parse_math=False)
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize=8)
    shown = f"; first {count} of {len(model.columns)} columns" if count < len(model.columns) else ""
    figure.suptitle(f"{model.choice.name} (lines) and the data (grey){shown}")
    return figure


def _ranges(x: Array) -> Array:
    """The axes' ends (2, d): around the data, but for those far out in a heavy tail."""
    low, high = np.quantile(x, [0.05, 0.95], axis=0)
    ends = np.clip([x.min(axis=0), x.max(axis=0)], 2 * low - high, 2 * high - low)
    ends = np.where(low < high, ends, [x.min(axis=0), x.max(axis=0)])
    return ends + [[-0.1], [0.1]] * (ends[1] - ends[0])


def _margin(axes: Any, data: Array, draws: Array, span: tuple[float, float]) -> None:
    bins = int(np.clip(2 * len(data) ** (1 / 3), 8, 60))
    weights = np.full(len(data), bins / (len(data) * (span[1] - span[0])))
    axes.hist(data, bins, range=span, weights=weights, color=DATA)
    counts, edges = np.histogram(draws, 80, span)
    density = gaussian_filter(counts / (len(draws) * np.diff(edges)), 0.7)  # evens out the draws
    axes.plot(_centres(edges), density, color=FIT)


def _pair(axes: Any, data: Array, draws: Array, spans: Array) -> None:
    axes.scatter(*data[:2000].T, s=4, color=DATA, linewidths=0, rasterized=True)
    counts, across, up = np.histogram2d(draws[:, 0], draws[:, 1], 48, spans)
    shares = gaussian_filter(counts, 0.8) / len(draws)
    falling = np.sort(shares, axis=None)[::-1]
    ranks = np.searchsorted(falling.cumsum(), [0.95, 0.8, 0.5]).clip(max=falling.size - 1)
    levels = np.unique(falling[ranks])
    axes.contour(_centres(across), _centres(up), shares.T, levels, colors=FIT, linewidths=1)
    axes.set_ylim(*spans[1])


def _centres(edges: Array) -> Array:
    return (edges[:-1] + edges[1:]) / 2
