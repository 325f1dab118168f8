"""The report's figures. Each module draws one kind, on the sheets of `sheet`."""

import warnings

import matplotlib.style

from simstudy.report.analysis import Analysis
from simstudy.report.figures import boxes, convergence, curves, networks, overall, training
from simstudy.report.figures.sheet import STYLE, Plot
from simstudy.report.figures.subject import Subject


def all_figures(analysis: Analysis, limit: int) -> tuple[list[Plot], list[str]]:
    """Draw the figures, for at most `limit` targets and dimensions, and say what is left out."""
    subject = Subject(analysis, limit)
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # A label in a script that the fonts lack is drawn as boxes; the caption still has it.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        kinds = (overall, boxes, convergence, networks, training, curves)
        plots = [plot for kind in kinds for plot in kind.draw(subject)]
    return plots, subject.omissions
