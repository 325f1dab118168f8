"""The report's figures. Each module draws one kind, on the sheets of `sheet`."""

import warnings

import matplotlib.style

from simstudy.report import text
from simstudy.report.analysis import MAX_METHODS, Analysis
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
    results, omissions = analysis.results, subject.omissions
    if len(results.problems) > limit:
        omissions.insert(
            0,
            f"Figures show the first {limit} of {len(results.problems)} pairs of target and dimension.",
        )
    if len(results.methods) > MAX_METHODS:
        omissions.insert(
            0,
            f"Figures show the first {MAX_METHODS} of {text.count(len(results.methods), 'method')}.",
        )
    return plots, omissions
