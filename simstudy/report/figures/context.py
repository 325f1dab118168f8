"""What all figures of a report share: the targets and methods shown, their labels and styles."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from simstudy import label_stems
from simstudy.report import text
from simstudy.report.figures.method_styles import method_styles
from simstudy.report.labels import short_label
from simstudy.results.analysis import Analysis

_Item = TypeVar("_Item")


class FigureContext:
    def __init__(self, analysis: Analysis, limit: int) -> None:
        self.analysis = analysis
        self.results = results = analysis.results
        self.limit = limit
        self.problems = dict(islice(results.problems.items(), limit))
        """The pairs of target and dimension to draw, with the indices of their settings."""
        self.styles = method_styles(results, results.methods)
        """One for each method to draw."""
        labels = list(results.targets)
        stems = label_stems.short_stems(labels, list(map(short_label, results.targets.values())))
        self.stems = dict(zip(labels, stems, strict=True))
        """What stands for each target in file names."""
        self.loss_label = text.sentence(analysis.metric.label)

        # The symbol is set as mathematics, so only its letters and digits are safe.
        self._symbol = "".join(filter(str.isalnum, results.dimension_symbol)) or "d"
        name = text.sentence(results.dimension_name).replace("$", "")
        plural = "" if name == "Dimension" else "s"  # As in "Grid cells".
        self.dimension_label = f"{name}{plural} ${self._symbol}$"

        self.omissions = [
            f"Figures show the first {len(shown)} of {len(every)} {noun}."
            for shown, every, noun in (
                (self.problems, results.problems, "pairs of target and dimension"),
                (self.styles, results.methods, "methods"),
            )
            if len(shown) < len(every)
        ]
        """Sentences on what is not drawn. A module that stops early adds one."""

    def by_target(
        self, problems: Collection[tuple[str, int]], per_figure: int
    ) -> Iterator[tuple[str, str, list[int]]]:
        """Share these problems among figures: yield each one's target, file stem and dimensions."""
        dimensions: dict[str, list[int]] = {}
        for target, dimension in self.problems:
            if (target, dimension) in problems:
                dimensions.setdefault(target, []).append(dimension)
        for target, values in dimensions.items():
            for suffix, page in pages(values, per_figure):
                yield target, self.stems[target] + suffix, page

    def dimension_title(self, dimension: int) -> str:
        return f"${self._symbol} = {dimension}$" if self.results.has_dimension else ""


def pages(items: Sequence[_Item], size: int) -> Iterator[tuple[str, list[_Item]]]:
    """Share items among figures of this size, each with the end of its name: none, _2, _3..."""
    for number, start in enumerate(range(0, len(items), size), 1):
        yield f"_{number}" if number > 1 else "", list(items[start : start + size])
