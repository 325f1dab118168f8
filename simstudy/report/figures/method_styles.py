"""Each method's colour, marker and hatching. Methods differ in shape too, so grey print works."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.colors import to_rgb

from simstudy.report import text
from simstudy.report.section import MAX_METHODS
from simstudy.results.reading import Results

_COLOURS = [
    *("#00875f", "#d98200", "#7b3fa0", "#2a9fd0", "#c9579c", "#7a5230"),
    *("#8a8f00", "#5f6b76", "#17307a", "#8c1030", "#00b3a4", "#f0623c"),
]
_MARKERS = ["o", "^", "v", "P", "X", "<", ">", "p", "*", "d", "H", "s"]
_HATCHES = ["", "//////", "......", "\\\\\\\\\\\\", "xxxxx", "-----", "|||||", "+++++"]

SELECTED_MARKER: dict[str, Any] = {"ls": "", "marker": "s", "ms": 4.6, "mec": "white", "mew": 0.5}
"""For the selected member of an ensemble. Unlike a method's marker, it is filled."""
AVERAGE_MARKER: dict[str, Any] = SELECTED_MARKER | {"marker": "D", "ms": 4.2}
"""For the average of an ensemble's members."""


@dataclass(frozen=True)
class MethodStyle:
    index: int
    """The method's index in `Results.methods`."""
    label: str
    colour: str
    marker: str
    hatch: str | None
    """That of an ensemble's boxes; None for any other method."""

    @property
    def is_ensemble(self) -> bool:
        return self.hatch is not None

    @property
    def short_label(self) -> str:
        return text.one_line(self.label, 32)

    @property
    def pale_colour(self) -> tuple[float, ...]:
        return tuple(0.78 + 0.22 * channel for channel in to_rgb(self.colour))

    @property
    def marker_options(self) -> dict[str, Any]:
        """The options of `Axes.plot` for this method's markers alone."""
        size = 6.5 if self.marker == "*" else 4.6
        return {"ls": "", "marker": self.marker, "ms": size, "color": self.colour, "mfc": "white"}

    @property
    def line_options(self) -> dict[str, Any]:
        """Those for its markers on a line."""
        return self.marker_options | {"ls": "-", "lw": 0.9}


def method_styles(results: Results, labels: Sequence[str]) -> list[MethodStyle]:
    """Styles for the first `MAX_METHODS` labels. The kind may reserve colours for some labels."""
    reserved = {label.lower(): colour for label, colour in results.kind.report.colours.items()}
    colours, hatches = iter(_COLOURS), iter(_HATCHES * 2)
    styles = []
    for index, label in enumerate(labels[:MAX_METHODS]):
        colour = reserved.pop(label.lower(), None) or next(colours)
        hatch = next(hatches) if index in results.ensembles else None
        styles.append(MethodStyle(index, label, colour, _MARKERS[index], hatch))
    return styles
