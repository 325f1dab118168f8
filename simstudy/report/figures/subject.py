"""What the figures show: which methods and targets, and how each method looks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from matplotlib.colors import to_rgb

from simstudy import filenames
from simstudy.report import text
from simstudy.results.analysis import MAX_METHODS, Analysis

_COLOURS = [
    *("#00875f", "#d98200", "#7b3fa0", "#2a9fd0", "#c9579c", "#7a5230"),
    *("#8a8f00", "#5f6b76", "#17307a", "#8c1030", "#00b3a4", "#f0623c"),
]
# Filled squares and diamonds are kept for the selected network and the networks' average.
_MARKERS = ["o", "^", "v", "P", "X", "<", ">", "p", "*", "d", "H", "s"]
_HATCHES = ["", "//////", "......", "\\\\\\\\\\\\", "xxxxx", "-----", "|||||", "+++++"]
SELECTED: dict[str, Any] = {"ls": "", "marker": "s", "ms": 4.6, "mec": "white", "mew": 0.5}
AVERAGE = SELECTED | {"marker": "D", "ms": 4.2}


@dataclass(frozen=True)
class Look:
    """A method differs from the others in colour and in shape, so it also shows in grey."""

    place: int
    label: str
    colour: str
    marker: str
    hatch: str | None
    """None for a method without networks."""

    @property
    def name(self) -> str:
        return text.one_line(self.label, 32)

    @property
    def tint(self) -> tuple[float, ...]:
        return tuple(0.78 + 0.22 * part for part in to_rgb(self.colour))

    @property
    def point(self) -> dict[str, Any]:
        """The keywords of a line that has only this method's markers."""
        size = 6.5 if self.marker == "*" else 4.6
        return {"ls": "", "marker": self.marker, "ms": size, "color": self.colour, "mfc": "white"}

    @property
    def line(self) -> dict[str, Any]:
        return self.point | {"ls": "-", "lw": 0.9}


class Subject:
    def __init__(self, analysis: Analysis, limit: int) -> None:
        self.analysis = analysis
        self.results = analysis.results
        self.limit = limit
        self.problems = dict(islice(self.results.problems.items(), limit))
        words = [
            " ".join(filter(None, [t.stem, *map(text.inline, t.swept.values()), t.part]))
            for t in self.results.targets.values()
        ]
        labels = list(self.results.targets)
        self.stems = dict(zip(labels, filenames.short_stems(labels, words), strict=True))
        self.loss = text.sentence(analysis.metric.label)
        self.looks = list(self._looks(self.results.methods))
        self._symbol = "".join(filter(str.isalnum, self.results.dimension_symbol)) or "d"
        name = text.sentence(self.results.dimension_name).replace("$", "")
        self.dimension_label = f"{name}{'s' * (name != 'Dimension')} ${self._symbol}$"
        self.omissions = [
            f"Figures show the first {len(shown)} of {len(whole)} {noun}."
            for shown, whole, noun in (
                (self.problems, self.results.problems, "pairs of target and dimension"),
                (self.looks, self.results.methods, "methods"),
            )
            if len(shown) < len(whole)
        ]

    def _looks(self, labels: Sequence[str]) -> Iterator[Look]:
        reserved = {
            label.lower(): colour for label, colour in self.results.kind.report.colours.items()
        }
        colours, hatches = iter(_COLOURS), iter(_HATCHES * 2)
        for place, label in enumerate(labels[:MAX_METHODS]):
            colour = reserved.pop(label.lower(), None) or next(colours)
            hatch = next(hatches) if place in self.results.with_networks else None
            yield Look(place, label, colour, _MARKERS[place], hatch)

    def looks_of(self, lines: Mapping[str, int]) -> list[Look]:
        """For labelled lines, the looks of these methods, or new ones if some have none."""
        if max(lines.values()) >= len(self.looks):
            return list(self._looks(list(lines)))
        return [replace(self.looks[place], label=label) for label, place in lines.items()]

    def by_target(
        self, among: Collection[tuple[str, int]], panels: int
    ) -> Iterator[tuple[str, str, list[int]]]:
        """Each target with its part of a file name and its dimensions, so many to a figure."""
        dimensions: dict[str, list[int]] = {}
        for target, dimension in self.problems:
            if (target, dimension) in among:
                dimensions.setdefault(target, []).append(dimension)
        for target, values in dimensions.items():
            for start in range(0, len(values), panels):
                stem = self.stems[target] + (f"_{start // panels + 1}" if start else "")
                yield target, stem, values[start : start + panels]

    def dimension_title(self, dimension: int) -> str:
        return f"${self._symbol} = {dimension}$" * self.results.has_dimension
