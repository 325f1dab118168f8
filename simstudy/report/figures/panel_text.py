"""The titles and axis labels of a panel, and the room that text takes. Lengths are in inches."""

import re
from collections.abc import Sequence
from functools import lru_cache

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from simstudy.report import text
from simstudy.report.figures.rendering import DPI

BOLD_WIDTH = 1.13
"""How much wider a title is than plain text."""


def panel_width(axes: Axes) -> float:
    return axes.bbox.width / DPI


def panel_height(axes: Axes) -> float:
    return axes.bbox.height / DPI


def text_width(labels: Sequence[str]) -> float:
    """The width of the widest of these."""
    return max(map(_width, labels), default=0.0)


def tick_width(labels: Sequence[str]) -> float:
    """The same for tick labels, which may hold a power of ten as mathematics."""
    return text_width([re.sub("[$^{}]", "", label.replace(r"\cdot", ".")) for label in labels])


@lru_cache(maxsize=1024)
def _width(label: str) -> float:
    points, _, _ = text_to_path.get_text_width_height_descent(label, FontProperties(), False)
    return points / 72


def shortened(label: str, inches: float) -> str:
    """The label, with as much of its middle left out as this width demands."""
    limit = min(len(label), 100)
    while limit > 4 and text_width([text.one_line(label, limit)]) > inches:
        limit -= 1
    return text.one_line(label, limit)


def set_titles(axes: Axes, label: str, formula: str, *, stacked: bool = False) -> None:
    """Put a user's label at the top left of a panel, and our own mathematics at the top right.

    If they are `stacked`, the label has a line of its own and may reach into the next gap.
    """
    room = panel_width(axes) + (0.35 if stacked else -text_width([formula.replace("$", "")]) - 0.1)
    label = shortened(label, room / BOLD_WIDTH)
    axes.set_title(f"{label}\n" if stacked else label, loc="left", weight="bold")
    axes.set_title(formula, loc="right", parse_math=True)


def axis_labels(axes: Axes, x: str = "", y: str = "", *, formula: bool = True) -> None:
    """Only `x` may hold mathematics. A long `y` shrinks, and `FigureGrid.finish` positions it."""
    axes.set_xlabel(x, parse_math=formula)
    room = panel_height(axes) + 0.3
    y = shortened(y, room / 0.75)  # The font shrinks by a quarter at most.
    axes.set_ylabel(y, size=9 * room / max(text_width([y]), room))
    axes.xaxis.set_label_coords(0.5, -0.23 / panel_height(axes))
