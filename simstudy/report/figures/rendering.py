"""Matplotlib's settings for the report, and a finished figure as PDF and PNG."""

import io
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

PAGE_WIDTH = 6.3
"""Inches: a text width of 16 cm."""
DPI = 220
GREY = "#666666"

_LOCK = threading.RLock()
_STYLE: dict[str, Any] = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 9,
    "mathtext.fontset": "stix",
    "text.parse_math": False,  # Users' labels stay text; each of ours asks for mathematics.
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
class RenderedFigure:
    heading: str
    """The heading of the page under which it stands."""
    name: str
    """Its file name without the suffix."""
    title: str
    caption: str
    pdf: bytes
    png: bytes
    pixels: tuple[int, int]
    links: list[tuple[int, int, int]]
    """The points that a reader can select: x and y, in thousandths of the image from its top left,
    and the point's row of `Results.errors`."""


Drawing = Callable[[], RenderedFigure]
"""A figure that is planned but not yet drawn. It can be sent to another process."""


@contextmanager
def report_style() -> Iterator[None]:
    """Matplotlib's settings are global, so threads take turns."""
    with _LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # A label in a script that the fonts lack is drawn as boxes; the caption still has it.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def draw(drawing: Drawing) -> RenderedFigure:
    with report_style():
        return drawing()


def to_png(figure: Figure) -> tuple[bytes, tuple[int, int]]:
    """The file's content, and its width and height in pixels."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba()))
    # A palette makes the file a third of the size, and faster to write.
    image = image.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
    # The quantiser averages white with its neighbours, so make it white again.
    image.putpalette([255 if channel >= 252 else channel for channel in image.getpalette() or []])
    file = io.BytesIO()
    image.save(file, "PNG", dpi=(DPI, DPI))
    return file.getvalue(), image.size


def to_pdf(figure: Figure) -> bytes:
    """Without a date, so that equal figures give equal bytes."""
    file = io.BytesIO()
    figure.savefig(file, format="pdf", metadata={"CreationDate": None, "Creator": None})
    return file.getvalue()
