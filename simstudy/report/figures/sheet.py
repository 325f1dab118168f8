"""A figure as a grid of panels, laid out in inches, and its PDF and PNG.

The layout is fixed beforehand, since matplotlib's automatic one would draw each figure again.
"""

import io
import math
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from PIL import Image

from simstudy.contracts import Array
from simstudy.report import text

WIDTH = 6.3
"""Inches: a text width of 16 cm."""
DPI = 220
BOLD = 1.13
"""How much wider a heading is than plain text."""
GREY = "#666666"

_LOCK = threading.RLock()
_STYLE: dict[str, Any] = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 9,
    "mathtext.fontset": "stix",
    "text.parse_math": False,  # Users' labels stay text; our own ask for mathematics one by one.
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "axes.titlepad": 4,
    "axes.titley": 1.0,
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.pad": 2.5,
    "ytick.major.pad": 2,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.0,
    "lines.markeredgewidth": 0.8,
    "hatch.linewidth": 0.4,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}


@dataclass(frozen=True)
class Plot:
    section: str
    name: str
    title: str
    caption: str
    pdf: bytes
    png: bytes
    pixels: tuple[int, int]
    spots: list[tuple[int, int, int]]
    """Points in thousandths of the image from its top left, each with its row of the errors."""


Drawing = Callable[[], Plot]


@contextmanager
def styled() -> Iterator[None]:
    """Matplotlib's settings are global, so threads take turns."""
    with _LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # A label in a script that the fonts lack is drawn as boxes; the caption still has it.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def draw(drawing: Drawing) -> Plot:
    with styled():
        return drawing()


def text_width(words: Sequence[str]) -> float:
    """The width in inches of the widest of these."""
    return max(map(_width, words), default=0.0)


def tick_width(labels: Sequence[str]) -> float:
    """The same for tick labels, which may hold a power of ten."""
    return text_width([re.sub("[$^{}]", "", label.replace(r"\cdot", ".")) for label in labels])


@lru_cache(maxsize=1024)
def _width(words: str) -> float:
    return text_to_path.get_text_width_height_descent(words, FontProperties(), False)[0] / 72


class Sheet:
    """Rows of panels under a legend. Each row has room for a title and for its axis labels."""

    def __init__(
        self,
        rows: int,
        height: float,
        legend: Sequence[tuple[str, Any]] = (),
        *,
        width: float = WIDTH,
        above: float = 0.24,
        below: float = 0.44,
    ) -> None:
        entries = list(legend)
        lines, columns = _legend_shape([label for label, _ in entries], width)
        self._width, self._height = width, height
        self._pitch = above + height + below
        self._top = above + (0.06 + 0.185 * lines if entries else 0)
        self._total = self._top - above + rows * self._pitch
        self._links: list[tuple[Axes, Array, Array]] = []
        self.figure = Figure((width, self._total), DPI)
        if entries:
            # Matplotlib fills a legend by columns; this order makes it read by lines.
            entries = [entry for j in range(columns) for entry in entries[j::columns]]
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
        """A panel between two distances from the sheet's left edge."""
        bottom = self._total - self._top - row * self._pitch - self._height
        box = np.divide([left, bottom, right - left, self._height], [self._width, self._total] * 2)
        return self.figure.add_axes(tuple(box))

    def panel(self, index: int, columns: int, margin: float = 0.62) -> Axes:
        """The next panel of a regular grid, with a margin for its y axis."""
        row, column = divmod(index, columns)
        pitch = self._width / columns
        return self.axes(row, column * pitch + margin, (column + 1) * pitch - 0.1)

    def link(self, axes: Axes, x: Array, y: Array, rows: Array) -> None:
        """Let the page lead from these points to their rows of the errors."""
        self._links.append((axes, np.column_stack([x, y]), np.asarray(rows)))

    def _spots(self) -> Iterator[tuple[int, int, int]]:
        width, height = self.figure.bbox.size
        for axes, points, rows in self._links:
            for (x, y), row in zip(axes.transData.transform(points), rows.tolist(), strict=True):
                if row >= 0 and axes.bbox.contains(x, y):
                    yield round(1000 * x / width), round(1000 * (1 - y / height)), row

    def _place_y_labels(self) -> None:
        """Put them clear of the tick labels, in line down each column, which may have to narrow."""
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

    def finish(self, section: str, name: str, title: str, caption: str) -> Plot:
        self._place_y_labels()
        canvas = FigureCanvasAgg(self.figure)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba()))
        spots, pdf = list(self._spots()), io.BytesIO()
        self.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Creator": None})
        return Plot(section, name, title, caption, pdf.getvalue(), _png(image), image.size, spots)


def _legend_shape(labels: Sequence[str], width: float) -> tuple[int, int]:
    """The fewest lines that hold the labels, and the number of columns."""
    widths = [text_width([label]) + 0.47 for label in labels]
    for lines in range(1, len(labels)):
        columns = math.ceil(len(labels) / lines)
        if sum(max(widths[j::columns]) for j in range(columns)) <= width:
            return lines, columns
    return len(labels), 1


def _png(image: Image.Image) -> bytes:
    """A palette makes the file a third of the size, and faster to write."""
    image = image.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
    # The quantiser averages white with its neighbours.
    image.putpalette([255 if part >= 252 else part for part in image.getpalette() or []])
    png = io.BytesIO()
    image.save(png, "PNG", dpi=(DPI, DPI))
    return png.getvalue()


def shortened(label: str, inches: float) -> str:
    limit = min(len(label), 100)
    while limit > 4 and text_width([text.one_line(label, limit)]) > inches:
        limit -= 1
    return text.one_line(label, limit)


def headings(axes: Axes, label: str, formula: str, *, stacked: bool = False) -> None:
    """A user's label at the top left of a panel, and our own mathematics at the top right.

    Stacked, the label has a line of its own and may reach into the gap between panels.
    """
    room = panel_width(axes) + (0.35 if stacked else -text_width([formula.replace("$", "")]) - 0.1)
    axes.set_title(shortened(label, room / BOLD) + "\n" * stacked, loc="left", weight="bold")
    axes.set_title(formula, loc="right", parse_math=True)


def axis_labels(axes: Axes, x: str = "", y: str = "", *, formula: bool = True) -> None:
    """Only `x` may hold mathematics. A long `y` shrinks, and `Sheet.finish` puts it in place."""
    axes.set_xlabel(x, parse_math=formula)
    room = panel_height(axes) + 0.3
    y = shortened(y, room / 0.75)
    axes.set_ylabel(y, size=9 * room / max(text_width([y]), room))
    axes.xaxis.set_label_coords(0.5, -0.23 / panel_height(axes))


def panel_width(axes: Axes) -> float:
    return axes.bbox.width / DPI


def panel_height(axes: Axes) -> float:
    return axes.bbox.height / DPI
