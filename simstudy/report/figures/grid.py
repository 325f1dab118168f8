"""A figure as a grid of panels under a legend, laid out in inches.

The layout is fixed beforehand, since matplotlib's automatic one would draw each figure again.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simstudy.contracts import Array
from simstudy.report.figures.panel_text import panel_width, text_width, tick_width
from simstudy.report.figures.rendering import DPI, PAGE_WIDTH, RenderedFigure, to_pdf, to_png


class FigureGrid:
    """Rows of panels of one `height`, with room `above` for titles and `below` for axis labels.

    `legend` has the label and the artist of each entry.
    """

    def __init__(
        self,
        rows: int,
        height: float,
        legend: Sequence[tuple[str, Any]] = (),
        *,
        width: float = PAGE_WIDTH,
        above: float = 0.24,
        below: float = 0.44,
    ) -> None:
        legend_lines, legend_columns = _legend_shape([label for label, _ in legend], width)
        self._width, self._panel_height = width, height
        self._row_height = above + height + below
        self._top_margin = above + (0.06 + 0.185 * legend_lines if legend else 0)
        self._height = self._top_margin - above + rows * self._row_height
        self._links: list[tuple[Axes, Array, Array]] = []
        self.figure = Figure((width, self._height), DPI)
        if legend:
            self._add_legend(legend, legend_columns)

    def _add_legend(self, entries: Sequence[tuple[str, Any]], columns: int) -> None:
        # Matplotlib fills a legend by columns; this order makes it read by lines.
        entries = [entry for column in range(columns) for entry in entries[column::columns]]
        labels, handles = zip(*entries, strict=True)
        self.figure.legend(
            handles,
            labels,
            loc="upper center",
            ncols=columns,
            borderaxespad=0.1,
            columnspacing=1.4,
            handlelength=1.8,
            handleheight=0.9,
            handletextpad=0.5,
            labelspacing=0.4,
        )

    def axes(self, row: int, left: float, right: float) -> Axes:
        """A panel between two distances from the figure's left edge."""
        bottom = self._height - self._top_margin - row * self._row_height - self._panel_height
        width, height = (right - left) / self._width, self._panel_height / self._height
        return self.figure.add_axes((left / self._width, bottom / self._height, width, height))

    def panel(self, index: int, columns: int, margin: float = 0.62) -> Axes:
        """A panel of a grid with equal columns, counted row by row. `margin` is for its y axis."""
        row, column = divmod(index, columns)
        width = self._width / columns
        return self.axes(row, column * width + margin, (column + 1) * width - 0.1)

    def link(self, axes: Axes, x: Array, y: Array, rows: Array) -> None:
        """Let the page lead from these points to their rows of `Results.errors`."""
        self._links.append((axes, np.column_stack([x, y]), np.asarray(rows)))

    def finish(self, heading: str, name: str, title: str, caption: str) -> RenderedFigure:
        self._align_y_labels()
        png, pixels = to_png(self.figure)
        links = list(self._visible_links())
        return RenderedFigure(
            heading, name, title, caption, to_pdf(self.figure), png, pixels, links
        )

    def _visible_links(self) -> Iterator[tuple[int, int, int]]:
        width, height = self.figure.bbox.size
        for axes, points, rows in self._links:
            for (x, y), row in zip(axes.transData.transform(points), rows.tolist(), strict=True):
                if row >= 0 and axes.bbox.contains(x, y):
                    yield round(1000 * x / width), round(1000 * (1 - y / height)), row

    def _align_y_labels(self) -> None:
        """Put each column's y labels in line, clear of its tick labels.

        A column is narrowed where they would reach into the column to its left.
        """
        columns: dict[float, list[Axes]] = {}
        for axes in filter(Axes.get_ylabel, self.figure.axes):
            columns.setdefault(axes.bbox.x0, []).append(axes)
        for start, column in columns.items():
            ticks = [label.get_text() for axes in column for label in axes.get_yticklabels()]
            margin = 0.11 + tick_width(ticks)
            neighbour = max((a.bbox.x1 for a in self.figure.axes if a.bbox.x1 < start), default=0)
            shift = max(0, margin + 0.16 - (start - neighbour) / DPI) / self._width
            for axes in column:
                x, y, width, height = axes.get_position().bounds
                axes.set_position((x + shift, y, width - shift, height))
                axes.yaxis.set_label_coords(-margin / panel_width(axes), 0.5)


def _legend_shape(labels: Sequence[str], width: float) -> tuple[int, int]:
    """The fewest lines that hold the labels, and the number of columns."""
    widths = [text_width([label]) + 0.47 for label in labels]
    for lines in range(1, len(labels)):
        columns = math.ceil(len(labels) / lines)
        if sum(max(widths[column::columns]) for column in range(columns)) <= width:
            return lines, columns
    return len(labels), 1
