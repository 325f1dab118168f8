"""A model's margins and pairs, drawn over the data."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from simstudy.contracts import Array
from simstudy.owndata.model import Model

MAX_COLUMNS = 12
CHAINS = 2048
STEPS = 600
DATA, FIT = "#9aa5b1", "#c2410c"


def draw_from(model: Model, x: Array, rng: Generator) -> Array:
    """Draw from the model, of which only the density is known, by Metropolis chains in the cube.

    The chains start at data. Each step moves one coordinate, by a length that is itself random on
    a logarithmic scale, so that both narrow ridges and distant modes are within reach.
    """
    u = model.support.to_cube(x[rng.integers(len(x), size=CHAINS)])[0]
    u = np.clip(u, 1e-9, 1 - 1e-9)
    density, kept = model.cube_pdf(u), []
    for step in range(STEPS):
        moved, j = u.copy(), step % u.shape[1]
        moved[:, j] += rng.standard_normal(CHAINS) * 10 ** rng.uniform(-1.5, 0, CHAINS)
        moved[:, j] = np.clip(moved[:, j] % 1, 1e-9, 1 - 1e-9)
        proposed = model.cube_pdf(moved)
        accept = rng.random(CHAINS) * density < proposed
        u[accept], density[accept] = moved[accept], proposed[accept]
        if step >= STEPS // 3 and step % 4 == 0:
            kept.append(u[density > 0])
    return model.support.from_cube(np.concatenate(kept))


def pair_plot(model: Model, x: Array) -> Figure:
    """Margins on the diagonal, and below it contours that enclose 50%, 80% and 95% of each pair."""
    draws = draw_from(model, x, np.random.default_rng(0))
    count = min(len(model.columns), MAX_COLUMNS)
    margin = 0.1 * np.ptp(x, axis=0)
    ranges = np.clip([x.min(axis=0) - margin, x.max(axis=0) + margin], *model.support.limits).T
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


def _margin(axes: Any, data: Array, draws: Array, span: tuple[float, float]) -> None:
    bins = int(np.clip(2 * len(data) ** (1 / 3), 8, 60))
    axes.hist(data, bins, range=span, density=True, color=DATA)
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
